#!/usr/bin/env bash
# The demo, the example, and a program that loads libibverbs by itself.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

the_demo_shows_the_device_and_its_traffic() {
	need ibv_devinfo ib_send_lat ib_write_bw
	timeout "$time_limit" "$(dirname "$0")/../../tools/demo.sh" >"$work/demo.out" 2>&1
	expect_output demo 'hca_id:\s+softhca0'
	expect_output demo 'port_xmit_data:[1-9][0-9]{6}'
	expect_silence
}

the_example_writes_its_greeting() {
	run example "$SHCA_BUILD/examples/hello_rdma"
	expect_output example '^success; the inbox holds "hello, RDMA"$'
	expect_traffic 12
	expect_silence
}

the_example_is_told_why_its_overrun_fails() {
	start example "$SHCA_BUILD/examples/hello_rdma" overrun
	await example 1
	expect_output example '^remote access error; the inbox holds ""$'
	expect_output example '^softhca: .* 4 B'
}

libibverbs_works_through_dlopen() {
	local program=$SHCA_BUILD/tests/programs/dlopen_verbs

	[[ $(ldd "$program") != *libibverbs* ]] || fail "the program is linked with libibverbs"
	run program "$program" libibverbs.so.1 "$@"
	expect_traffic 4096
	expect_silence
}

check the_demo_shows_the_device_and_its_traffic
check the_example_writes_its_greeting
SOFTHCA_LINK_LAYER=roce check the_example_writes_its_greeting
check the_example_is_told_why_its_overrun_fails
check libibverbs_works_through_dlopen
check libibverbs_works_through_dlopen twice
finish
