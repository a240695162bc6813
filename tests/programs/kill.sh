#!/usr/bin/env bash
# kill -9 in the middle of a transfer.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

both_sides_send() {
	local sent

	sent=$(timeout "$time_limit" "$softhca" run -- \
		cat /sys/class/infiniband/softhca0/ports/1/counters/port_xmit_data)
	((sent > 1 << 24))
}

# the_survivor_is_told VICTIM SURVIVOR PROGRAM: both sides send, so both have a request that fails.
the_survivor_is_told() {
	local command=("$3" -p "$port" --bidirectional --iters 100000000 --qp-timeout 12 --noPeak)
	local agent

	export XDG_RUNTIME_DIR=$work/run TMPDIR=$work/run
	mkdir -m 700 "$work/run"
	start_server "${command[@]}"
	start client "${command[@]}" 127.0.0.1
	await_ready client both_sides_send
	agent=$(timeout "$time_limit" "$softhca" status --json | jq -e .agent_pid)
	[[ -n $(find "$work/run" -name port_xmit_data) ]] || fail "the fabric's files are elsewhere"

	kill -KILL "$(program_pid "$1")"
	await "$1" $((128 + 9))
	await "$2" any
	expect_output "$2" 'Failed status 12:'
	expect_output "$2" '^softhca: .*retr'

	wait_until 30 has_ended "$agent" || fail "the agent is still there"
	[[ -z $(ls -A "$work/run") ]] || fail "left behind: $(find "$work/run")"
}

need ib_write_bw ib_read_bw jq pgrep
check the_survivor_is_told server client ib_write_bw
check the_survivor_is_told client server ib_read_bw
finish
