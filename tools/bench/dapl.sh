#!/usr/bin/env bash
# dapltest on our registry and provider, beside Debian's with its cma provider, on the same device.
#
# With SOFTHCA_PROVIDER=hardware it measures a real device, whose IP address SHCA_DAT_ADDRESS gives.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=lib/pairs.sh
source "$(dirname "$0")/lib/pairs.sh"

address=${SHCA_DAT_ADDRESS:-127.0.0.1}
scale=${SHCA_SCALE:-1} # divides the number of operations, for a slow device
mode=p # polling, or b for blocking
# Each run takes the next port, which must not be one that rdma_cm hands out by itself.
declare -A qualifier=([ours]=62000 [stock]=63000)
servers=()
# The speed of a copy depends on the buffers' offsets in their pages, by more than the stacks differ.
# This gives each large buffer a mapping of its own, wherever a stack's own data has left the heap.
export MALLOC_MMAP_THRESHOLD_=131072

type -P dapltest >/dev/null || fail "dapltest (dapl2-utils) is not installed"
work=$(mktemp -d)
trap 'stop_servers; rm -rf "$work"' EXIT
export DAT_OVERRIDE=$work/dat.conf
cat >"$DAT_OVERRIDE" <<TEXT
ours u2.0 nonthreadsafe default libdaplsofthca.so.2 dapl.2.0 "$address 0" ""
stock u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "$address 0" ""
TEXT

# on_cpu CPU STACK TEST ARG...: without our library path, the program finds the system's registry.
on_cpu() {
	local words=(stdbuf -oL)

	[[ $2 == ours ]] || words+=(env -u LD_LIBRARY_PATH)
	timeout "$time_limit" taskset --cpu-list "$1" "$softhca" run -- "${words[@]}" \
		dapltest -T "$3" -D "$2" "${@:4}"
}

# One server of each stack serves all runs, and sleeps between its own.
start_server() {
	on_cpu "${cpus[0]}" "$1" S -n "${qualifier[$1]}" >"$work/$1.out" &
	wait_until 30 grep -qs 'Service Point Ready' "$work/$1.out" || fail "no $1 server started"
	servers+=("$1")
}

# session STACK TEST ARG...: prints what the client does.
session() {
	on_cpu "${cpus[-1]}" "$1" "$2" -n "${qualifier[$1]}" -s "$address" "${@:3}" ||
		fail "the $1 client failed, or took over $time_limit s"
}

stop_servers() {
	local stack

	for stack in "${servers[@]}"; do
		(session "$stack" Q) >/dev/null 2>&1 || true
	done
	# The stock registry can unload its provider under a running thread, so no status counts.
	wait 2>/dev/null
}

# dapltest's own latency is in whole microseconds, so these come from its rates.
send_latency() {
	session "$1" T -P -i $((40000 / scale)) client SR 8 server SR 8 |
		awk '/^Total WQE/ { printf "%.3f\n", 1e6 / $4 }'
}

write_latency() {
	session "$1" P -m "$mode" -i $((10000 / scale)) -p 1 RW 8 1 |
		awk '/Operation Throughput/ { printf "%.3f\n", 1e6 / $4 }'
}

write_bandwidth() {
	session "$1" P -m p -i $((1000 / scale)) -p 16 RW 262144 1 | awk '/Bandwidth/ { print $3 }'
}

ours() {
	"$metric" ours
}

stock() {
	"$metric" stock
}

# versus TITLE lower|higher UNIT METRIC
versus() {
	metric=$4
	echo "dapltest, $1: median of $pairs pairs ($2 is better)"
	compare_in_pairs "$3" "softhca's registry and provider" ours "stock registry and cma provider" stock
}

time_limit=3600 start_server ours
time_limit=3600 start_server stock
versus "one way of an 8-byte ping-pong" lower us send_latency
versus "8-byte RDMA write, polling" lower us write_latency
mode=b versus "8-byte RDMA write, blocking" lower us write_latency
versus "256 KiB RDMA writes, 16 in flight" higher MiB/s write_bandwidth
