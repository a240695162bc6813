#!/usr/bin/env bash
# The stock tools that only look at a device.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
PATH=$PATH:/usr/sbin

devinfo_shows_an_active_port() {
	run devinfo ibv_devinfo -v
	expect_output devinfo '^hca_id:\s+softhca0$'
	expect_output devinfo 'state:\s+PORT_ACTIVE'
	expect_output devinfo 'active_mtu:\s+4096'
	expect_output devinfo "link_layer:\s+$1"
	expect_output devinfo 'GID\[ *0\]:\s+[0-9a-f:]+'
	expect_silence
}

ibstat_agrees_with_devinfo() {
	local lid guid

	run devinfo ibv_devinfo
	lid=$(awk '/port_lid:/ { print $2 }' "$work/devinfo.out")
	guid=$(awk '/node_guid:/ { gsub(":", ""); print $2 }' "$work/devinfo.out")
	((lid > 0)) || fail "the port has no LID"
	run ibstat ibstat
	expect_output ibstat "^CA 'softhca0'"
	expect_output ibstat 'State: Active'
	expect_output ibstat 'Rate: 100$'
	expect_output ibstat "Base lid: $lid$"
	expect_output ibstat "Node GUID: 0x$guid$"
	expect_silence
}

each_profile_is_a_device() {
	run devices ibv_devices
	expect_output devices 'softhca0'
	expect_output devices 'softhca1'
	(($(awk '/softhca/ { print $2 }' "$work/devices.out" | sort -u | wc -l) == 2)) ||
		fail "the devices share a GUID"
	expect_silence
}

need ibv_devinfo ibv_devices ibstat
check devinfo_shows_an_active_port InfiniBand
SOFTHCA_LINK_LAYER=roce check devinfo_shows_an_active_port Ethernet
check ibstat_agrees_with_devinfo
SOFTHCA_PROFILE=generic,generic check each_profile_is_a_device
finish
