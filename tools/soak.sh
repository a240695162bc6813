#!/usr/bin/env bash
# The soak: checked traffic among all of many processes, while kills, stops, forks and execs strike.
# shellcheck source=../tests/lib/harness.sh
source "$(dirname "$0")/../tests/lib/harness.sh"

usage() {
	cat <<'TEXT'
usage: ./dev soak [--seed N] [--strikes N] [--processes N] [LINK...]
  --seed N        repeats an earlier run's strikes; by default it is drawn, and printed
  --strikes N     1000 by default; with 0, the processes only start together and all talk to all
  --processes N   from 6 to 64; 16 by default
  LINK            direct, copied (direct, with --map-memory off), uring, epoll, or confined (what
                  is left when seccomp refuses the others); the first four by default
TEXT
}

refuse() {
	echo "soak: $*" >&2
	usage >&2
	exit 2
}

seed=$SRANDOM strikes=1000 processes=16 links=()
while (($#)); do
	case $1 in
	--seed | --strikes | --processes)
		[[ ${2-} =~ ^(0|[1-9][0-9]*)$ ]] || refuse "$1 needs a number"
		declare "${1#--}=$2"
		shift
		;;
	direct | copied | uring | epoll | confined) links+=("$1") ;;
	-h | --help) usage && exit ;;
	*) refuse "'$1' is neither an option nor a link" ;;
	esac
	shift
done
((processes >= 6 && processes <= 64)) || refuse "--processes must be from 6 to 64"
((${#links[@]})) || links=(direct copied uring epoll)

# The conductor finds hangs by itself, and says where they are.
time_limit=$((600 + strikes))

soak() {
	local confine=() agent

	case $1 in
	direct) export SOFTHCA_LINK=direct ;;
	copied) export SOFTHCA_LINK=direct SOFTHCA_MAP_MEMORY=off ;;
	confined) confine=("$SHCA_BUILD/tests/lib/confined") ;;
	*) export SOFTHCA_LINK=socket SOFTHCA_IO=$1 ;;
	esac
	"${confine[@]}" "$softhca" run -- true || skip "this machine does not allow that link"
	# Failed requests are the order of the day. If the soak fails, the log's end is shown.
	export SOFTHCA_EXPLAIN=off XDG_RUNTIME_DIR=$work/runtime
	mkdir "$XDG_RUNTIME_DIR"
	(($(ulimit -n) <= 1024)) || ulimit -n 1024

	run soak "${confine[@]}" "$SHCA_BUILD/tests/soak/soak" "$seed" "$processes" "$strikes"
	cat "$work/soak.out"
	expect_traffic $((processes * (processes - 1) * 100))

	agent=$("$softhca" status --json | jq .agent_pid)
	[[ $agent == null ]] || kill -TERM "$agent" 2>/dev/null || true # it may just have left
	wait_until 20 has_ended "$agent" || fail "the agent stays"
	rmdir "$XDG_RUNTIME_DIR" || fail "files are left: $(ls "$XDG_RUNTIME_DIR")"
}

need jq
echo "soak: --seed $seed --strikes $strikes --processes $processes"
for link in "${links[@]}"; do
	check soak "$link"
done
finish
