# shellcheck shell=bash
# What the benchmarks share. A result is a ratio to a peer that was measured in the same run.
set -euo pipefail
export LC_ALL=C

# shellcheck source=../../tests/lib/host.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../tests/lib/host.sh"

softhca=${SHCA_BUILD:?must name the build folder}/bin/softhca
export SOFTHCA_FABRIC=bench-$$
rounds=${SHCA_ROUNDS:-5}
time_limit=120
# A benchmark between hosts sets these two.
client_host=()
server_address=127.0.0.1

fail() {
	echo "bench: $*" >&2
	exit 1
}

mapfile -t cpus < <(allowed_cpus)
((${#cpus[@]} >= 2)) || fail "a server and a client need a CPU each"

# pinned CPU COMMAND...: replaces the shell with COMMAND, which gets that CPU, and a second thread as
# real programs have.
pinned() {
	exec timeout "$time_limit" "${host[@]}" taskset --cpu-list "$1" \
		env "LD_PRELOAD=$SHCA_BUILD/tools/bench/libsecond_thread.so" "${@:2}"
}

# pinned_pair COMMAND...: runs a server and a client on a CPU each, and prints what the client does.
# COMMAND must take `-p PORT`, and the server's address as its last word.
pinned_pair() {
	local port server host=()

	port=$(free_port)
	pinned "${cpus[0]}" "$@" -p "$port" >/dev/null &
	server=$!
	host=("${client_host[@]}")
	if ! wait_until 30 is_listening "$port" ||
		! (pinned "${cpus[-1]}" "$@" -p "$port" "$server_address"); then
		kill "$server" 2>/dev/null
		fail "the client failed: $*"
	fi
	wait "$server" || fail "the server failed: $*"
}

# softhca_pair COMMAND...: the same, on the emulated device.
softhca_pair() {
	pinned_pair "$softhca" run -- "$@"
}

# Put these words before a perftest command to give it a buffer in shared memory, which peers map.
# shellcheck disable=SC2016,SC2034 # the inner shell expands them; the benchmarks use it
on_tmpfs=(bash -c 'file=$(mktemp -p /dev/shm) && trap "rm $file" EXIT && truncate -s 16M "$file" &&
	"$0" --mmap="$file" "$@"')

# measure FUNCTION: prints the one number that FUNCTION prints.
measure() {
	local value

	value=$("$1") || exit
	[[ $value =~ ^[0-9.]+$ ]] || fail "$1 gave no result"
	echo "$value"
}

# best lower|higher VALUE...
best() {
	local line=\$p

	[[ $1 == higher ]] || line=1p
	printf '%s\n' "${@:2}" | sort --general-numeric-sort | sed -n "$line"
}

# compare lower|higher UNIT LABEL FUNCTION PEER_LABEL PEER_FUNCTION
#
# The functions run in turns, so that both meet the same load. Prints the best round of each, all of
# its rounds, and the ratio of the first to the peer.
compare() {
	local ours=() theirs=() round our_best their_best

	for ((round = 0; round < rounds; round++)); do
		ours+=("$(measure "$4")")
		theirs+=("$(measure "$6")")
	done
	our_best=$(best "$1" "${ours[@]}")
	their_best=$(best "$1" "${theirs[@]}")
	printf '  %-44s %8s %s   (%s)\n' "$3" "$our_best" "$2" "${ours[*]}" \
		"$5" "$their_best" "$2" "${theirs[*]}"
	awk -v a="$our_best" -v b="$their_best" 'BEGIN { printf "  %-44s %8.2f\n", "ratio", a / b }'
}
