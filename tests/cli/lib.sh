# shellcheck shell=bash
# What the tests of the `softhca` command share.
# shellcheck source=../lib/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/harness.sh"

# exits STATUS COMMAND...: COMMAND ends with STATUS. Its output is that of the program `last`.
exits() {
	local expected=$1 status=0
	shift
	timeout "$time_limit" "$@" </dev/null >"$work/last.out" 2>&1 || status=$?
	((status == expected)) || fail "ended with $status, not $expected: $*"
}

# expect_equal GOT WANTED
expect_equal() {
	[[ $1 == "$2" ]] || fail "got '$1', not '$2'"
}

# status FILTER: prints that part of `softhca status --json`.
status() {
	timeout "$time_limit" "$softhca" status --json | jq --raw-output "$1"
}

# status_is FILTER VALUE
status_is() {
	[[ $(status "$1") == "$2" ]]
}

# hold_fabric: starts `holder`, which uses the fabric until it is stopped.
hold_fabric() {
	start holder bash -c 'cd /sys/class/infiniband && echo ready && read -r -t 60 <> <(:)'
	await_ready holder has_printed holder ready
}

need jq
