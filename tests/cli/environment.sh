#!/usr/bin/env bash
# What `softhca run` and `softhca env` give a program, and what shell tools then see.
# shellcheck disable=SC2016 # the quoted commands are for an inner shell
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

run_is_the_command_itself() {
	"$softhca" run -- sh -c 'echo $$; exit 42' >"$work/pid" &
	local pid=$! status=0

	wait $pid || status=$?
	expect_equal "$(<"$work/pid") $status" "$pid 42"
	exits 127 "$softhca" run -- "$work/missing"
	expect_output last 'cannot run .*/missing: No such file'
	exits 126 "$softhca" run -- "$work/pid"
}

a_program_that_ignores_rdma_starts_no_agent() {
	exits 0 "$softhca" run -- ls /sys/class /dev
	expect_equal "$(status .running)" false
}

the_users_variables_are_kept_and_nesting_adds_nothing() {
	local show=(printenv LD_PRELOAD ASAN_OPTIONS SOFTHCA_LINK_LAYER) once

	export LD_PRELOAD='libm.so.6 libc.so.6' ASAN_OPTIONS=verbosity=0
	once=$("$softhca" run --link-layer roce -- "${show[@]}")
	[[ $once == libm.so.6:libc.so.6:/*/libsofthca-preload.so$'\n'* ]] || fail "got: $once"
	[[ $once == *$'\nverbosity=0:verify_asan_link_order=0\nroce' ]] || fail "got: $once"
	expect_equal "$("$softhca" run --link-layer roce "$softhca" run "${show[@]}")" "$once"
}

env_is_safe_for_eval() {
	local hostile="a='\"; touch $work/ran; \$(touch $work/ran)"$'\n'"b"

	expect_equal "$(
		eval "$(ASAN_OPTIONS=$hostile "$softhca" env --profile generic,generic)"
		echo "$ASAN_OPTIONS"
		env -u ASAN_OPTIONS ls /sys/class/infiniband
	)" "$hostile:verify_asan_link_order=0"$'\nsofthca0\nsofthca1'
	[[ ! -e $work/ran ]] || fail "eval ran a part of a value"
}

# install_copy FOLDER
install_copy() {
	mkdir -p "$1/bin" "$1/lib"
	cp "$softhca" "$1/bin"
	cp -r "$SHCA_BUILD/lib/softhca" "$1/lib"
}

a_moved_installation_works_under_a_path_with_a_space() {
	install_copy "$work/my tools"
	ln -s "$work/my tools/bin/softhca" "$work/link"
	exits 0 "$work/link" run -- "$work/link" run -- ibv_devices
	expect_output last '^\s+softhca0\s'
	expect_silence
	expect_equal "$(readlink "/proc/$(status .agent_pid)/exe")" "$work/my tools/bin/softhca"
}

a_broken_installation_says_what_is_missing() {
	install_copy "$work/a:b"
	exits 1 "$work/a:b/bin/softhca" run -- true
	expect_output last "cannot preload .* no ':'"

	install_copy "$work/copy"
	exits 2 "$work/copy/bin/softhca" run -- sh -c 'rm "$0"; ls /dev/infiniband' \
		"$work/copy/bin/softhca"
	expect_output last '^softhca: cannot start the agent, .*/bin/softhca: No such file'

	install_copy "$work/copy"
	rm "$work/copy/lib/softhca/libsofthca-verbs.so"
	exits 0 "$work/copy/bin/softhca" run -- ibv_devices
	expect_output last '^softhca: cannot load the plug-in: .*libsofthca-verbs.so'
	rm "$work/copy/lib/softhca/libsofthca-preload.so"
	exits 1 "$work/copy/bin/softhca" run -- true
	expect_output last 'the installation is incomplete: .*libsofthca-preload.so'
}

shell_tools_see_the_tree() {
	exits 0 "$softhca" run --profile generic,generic -- bash -ec '
		echo /sys/class/infiniband/*/ports/1/lid
		ls -l /dev/infiniband/ /sys/class/infiniband/
		find /sys/class/infiniband/softhca1/ -name node_type -exec cat {} +
		cat "$(realpath -e /sys/class/infiniband/softhca1/device)/numa_node"
		test -c /dev/infiniband/rdma_cm -a -w /dev/infiniband/uverbs1
		cd /sys//class/./infiniband/softhca1/ports/1
		cat state rate pkeys/0 ../../device/vendor'
	expect_output last '^\S+/softhca0/ports/1/lid \S+/softhca1/ports/1/lid$'
	expect_output last '^crw.* uverbs1$'
	expect_output last '^l.* softhca1 -> \.\./\.\./devices/pci.*/infiniband/softhca1$'
	expect_output last '^1: CA$'
	expect_output last '^-1$'
	expect_output last '^100 Gb/sec \(4X EDR\)$'
	expect_output last '^0xffff$'
}

sysfs_cannot_be_written() {
	exits 1 "$softhca" run -- bash -c 'echo 9 >/sys/class/infiniband/softhca0/ports/1/lid'
	expect_output last 'Permission denied'
	exits 0 "$softhca" run -- cat /sys/class/infiniband/softhca0/ports/1/lid
	expect_output last '^0x2$'
}

need ibv_devices
check run_is_the_command_itself
check a_program_that_ignores_rdma_starts_no_agent
check the_users_variables_are_kept_and_nesting_adds_nothing
check env_is_safe_for_eval
check a_moved_installation_works_under_a_path_with_a_space
check a_broken_installation_says_what_is_missing
check shell_tools_see_the_tree
check sysfs_cannot_be_written
finish
