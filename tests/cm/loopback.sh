#!/usr/bin/env bash
# A host with no interface but loopback, such as a container with no network.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

# fabric_pingpong ENDPOINT
fabric_pingpong() {
	local command=(fi_pingpong -p verbs -e "$1" -S 4096 -I 100 -c)

	start_server "${command[@]}" -B "$port"
	run client "${command[@]}" -P "$port" 127.0.0.1
	await server
	expect_traffic $((2 * 100 * 4096))
	expect_silence
}

the_device_is_paired_with_loopback() {
	SOFTHCA_LINK_LAYER=roce run gids bash -c 'cd /sys/class/infiniband/softhca0 &&
		ls device/net && cat ports/1/gid_attrs/ndevs/3 ports/1/gids/3'
	[[ $(<"$work/gids.out") == lo$'\n'lo$'\n'*:ffff:7f00:0001 ]] || fail "GID 3 is not 127.0.0.1"
}

need fi_pingpong
isolate
[[ -n ${SHCA_ISOLATED-} ]] || skip "no network namespace can be made"
check the_device_is_paired_with_loopback
check fabric_pingpong msg
check fabric_pingpong rdm
SOFTHCA_LINK_LAYER=roce check fabric_pingpong msg
finish
