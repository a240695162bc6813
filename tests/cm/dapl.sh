#!/usr/bin/env bash
# Debian's own DAPL, with each of its providers.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

use_provider() {
	export DAT_OVERRIDE=$work/dat.conf DAPL_SCM_NETDEV=lo
	cat >"$DAT_OVERRIDE" <<-TEXT
		cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 "127.0.0.1 0" ""
		scm u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 "softhca0 1" ""
		ucm u2.0 nonthreadsafe default libdaploucm.so.2 dapl.2.0 "softhca0 1" ""
	TEXT
}

# dtest_pair PROVIDER [OPTION...]: it has fixed ports, and moves 100 messages each way at least.
dtest_pair() {
	use_provider
	start server stdbuf -oL dtest -b 4096 -P "$@"
	await_ready server has_printed server 'waiting for client connection'
	await_ready server is_listening 15828
	run client dtest -b 4096 -h 127.0.0.1 -P "$@"
	await server
	expect_output client 'DAPL Test Complete. PASSED'
	expect_output server 'DAPL Test Complete. PASSED'
	expect_traffic $((2 * 100 * 4096))
	expect_silence
}

# dapltest_pair PROVIDER: not ucm, whose addresses hold a LID that dapltest has no way to take.
dapltest_pair() {
	local client=(dapltest -D "$1" -n "$port" -s 127.0.0.1)

	use_provider
	start server stdbuf -oL dapltest -T S -D "$1" -n "$port"
	await_ready server has_printed server 'Service Point Ready'
	run client "${client[0]}" -T T "${client[@]:1}" -i 100 -V -t 2 -w 2 \
		client SR 4096 server RW 4096 client RR 4096 server SR 256
	run quit "${client[0]}" -T Q "${client[@]:1}"
	await server
	expect_output client '^Total RDMA Read +: +1.63 MB'
	! has_printed client 'FAIL|Error' || fail "the client found an error"
	expect_traffic $((4 * 100 * 3 * 4096))
	expect_silence
}

need dtest dapltest
isolate
for provider in cma scm ucm; do
	check dtest_pair $provider
done
check dapltest_pair cma
check dapltest_pair scm
finish
