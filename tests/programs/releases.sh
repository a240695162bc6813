#!/usr/bin/env bash
# releases.sh SPEC...: one build of softhca under the first of these conda-forge releases of
# rdma-core, alone and in one fabric with each of the others and with the system's.
# shellcheck source=stock.sh
source "$(dirname "$0")/stock.sh"
# shellcheck source=../lib/conda.sh
source "$(dirname "$0")/../lib/conda.sh"

release='' other=''
conda_env release "$1"
under_release=(env "LD_LIBRARY_PATH=$release/lib" "PATH=$release/bin:$release/sbin:$PATH:/usr/sbin")

the_release_is_what_programs_load() {
	run ldd "${under_release[@]}" ldd "$(command -v ib_send_lat)"
	expect_output ldd "libibverbs.so.1 => $release/"
}

the_release_sees_the_device() {
	run devinfo "${under_release[@]}" ibv_devinfo -v
	expect_output devinfo 'state:\s+PORT_ACTIVE'
	run ibstat "${under_release[@]}" ibstat
	expect_output ibstat 'State: Active'
	expect_silence
}

the_release_works_through_dlopen() {
	run program "$SHCA_BUILD/tests/programs/dlopen_verbs" "$release/lib/libibverbs.so.1"
	expect_traffic 4096
	expect_silence
}

# The behaviour tests call every verb, so they show any that the plug-in has bound wrongly.
behaviour() {
	case $1 in
	*roce) export SOFTHCA_LINK_LAYER=roce ;;
	*two_devices) export SOFTHCA_PROFILE=generic,generic ;;
	esac
	run tests "${under_release[@]}" "$SHCA_BUILD/tests/verbs/$1"
	expect_output tests 'PASSED.* [1-9][0-9]* test'
}

# mixed_with system|SPEC CHECK...
mixed_with() {
	on_server=()
	if [[ $1 != system ]]; then
		conda_env other "$1"
		on_server=(env "LD_LIBRARY_PATH=$other/lib" "PATH=$other/bin:$PATH")
	fi
	"${@:2}"
}

need ib_send_lat ibv_rc_pingpong
on_server=("${under_release[@]}") on_client=("${under_release[@]}")
check the_release_is_what_programs_load
check the_release_sees_the_device
check the_release_works_through_dlopen
all_pingpongs
all_perftests send write read atomic
for peer in system "${@:2}"; do
	for type in rc uc ud srq; do
		check mixed_with "$peer" pingpong $type -c
	done
	for verb in send write read atomic; do
		check mixed_with "$peer" perftest "ib_${verb}_bw" 100 -b
	done
done
for program in "$SHCA_BUILD"/tests/verbs/test_*; do
	check behaviour "${program##*/}"
done
finish
