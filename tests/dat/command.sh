#!/usr/bin/env bash
# What `softhca` does for DAT, the IA parameters, the example, and that no entry goes untested.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

here=$(dirname "$0")
example=$SHCA_BUILD/dat/examples/hello_dat

# decodes CODE REGEX...
decodes() {
	local regex

	"$softhca" decode "$1" >"$work/decode.out"
	for regex in "${@:2}" '^  - '; do
		expect_output decode "$regex"
	done
}

# undecodable STATUS REGEX ARG...
undecodable() {
	local status=0

	"$softhca" decode "${@:3}" 2>"$work/decode.out" || status=$?
	((status == $1)) || fail "decode ended with $status, not $1"
	expect_output decode "$2"
}

users_file_and_libraries_come_first() {
	DAT_OVERRIDE=/own.conf LD_LIBRARY_PATH=/own run env env
	expect_output env '^DAT_OVERRIDE=/own.conf$'
	expect_output env '^LD_LIBRARY_PATH=/own:.*/lib/softhca$'
}

example_runs() {
	run example "$example" "$@"
	expect_output example 'received "hello, DAT"'
	expect_traffic 8
	expect_silence
}

use_params() {
	export DAT_OVERRIDE=$work/dat.conf
	echo "x u2.0 nonthreadsafe default libdaplsofthca.so.2 dapl.2.0 \"$1\" \"\"" >"$DAT_OVERRIDE"
}

# opens_at PARAMETERS ADDRESS
opens_at() {
	use_params "$1"
	example_runs x
	expect_output example "^softhca0 at $2\$"
}

# does_not_open PARAMETERS REGEX
does_not_open() {
	use_params "$1"
	start example "$example" x
	await example 1
	expect_output example "^softhca: dat_ia_open: .*$2"
}

opens_on_ipv6() {
	grep -qs '^0*1 ' /proc/net/if_inet6 || skip "there is no IPv6"
	opens_at '::1 0' ::1
}

ib0_is_preferred_where_there_is_one() {
	[[ -n ${SHCA_ISOLATED-} ]] || skip "no network namespace can be made"
	ip link add ib0 type veth peer name eth0 || skip "no interface can be made"
	ip address add 10.0.0.1/24 dev eth0
	ip address add 10.1.0.1/24 dev ib0
	ip link set eth0 up
	example_runs ofa-v2-ib0
	expect_output example ' at 10.0.0.1$'
	ip link set ib0 up
	example_runs ofa-v2-ib0
	expect_output example ' at 10.1.0.1$'
	ip link delete ib0
}

every_table_entry_is_tested_for_success_and_failure() {
	local call count=0 tests

	tests=$(cat "$here"/*.c | tr -d ' \t\n')
	for call in ia_open ia_ha_related extension_op \
		$(grep -o '\bX([a-z_]*)' "$here/../../dat/include/dat2/dat_registry.h" | tr -d 'X()'); do
		[[ $tests == *"shca_ok(dat_$call("* ]] || fail "no test sees dat_$call succeed"
		[[ $tests == *"shca_refused(dat_$call("* ]] || fail "no test sees dat_$call fail"
		count=$((count + 1))
	done
	((count == 79)) || fail "the table has 79 entries, not $count"
}

check decodes 4008 '^0x4008 .*DAT_CONNECTION_EVENT_UNREACHABLE' 'address resolution'
check decodes 16392 '^0x4008 .*DAT_CONNECTION_EVENT_UNREACHABLE'
check decodes 0x60029 'DAT 1.2: DAT_INVALID_PARAMETER, DAT_INVALID_ARG6' 'max_rdma_read_in' \
	'DAT 2.0: DAT_INVALID_PARAMETER, DAT_INVALID_ARG5'
check decodes -2147287038 '1.2 and 2.0: DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY' uninitialised
check decodes 800a0062 '1.2: DAT_PROVIDER_NOT_FOUND, DAT_NAME_NOT_REGISTERED'
check undecodable 1 'no code that softhca knows' 77777
check undecodable 2 'not a 32-bit number' 0x100000000
check undecodable 2 'not a 32-bit number' ''
check undecodable 2 usage
check users_file_and_libraries_come_first
check example_runs
SOFTHCA_LINK_LAYER=roce check example_runs OpenIB-cma
check opens_at 'lo 0' 127.0.0.1
check opens_at '127.0.0.1' 127.0.0.1
check opens_at 'absent0,softhca0 1' '[0-9.]+'
check opens_on_ipv6
check does_not_open 'absent0 1' "'absent0' is no interface, RDMA device or address"
check does_not_open 'softhca0 2' 'no active port of softhca0'
check does_not_open '198.51.100.1 0' 'no RDMA device has the address 198.51.100.1'
check does_not_open 'lo one' 'the IA parameters in dat.conf are "lo one"'
check ib0_is_preferred_where_there_is_one
check every_table_entry_is_tested_for_success_and_failure
finish
