#!/usr/bin/env bash
# What `--mpi dat` refuses, and where it needs no help.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

# is_stopped LAUNCHER... PROGRAM
is_stopped() {
	need "$1" "${@: -1}"
	start job "$@"
	! wait "${pid_of[job]}" || fail "the job succeeded"
	expect_output job 'softhca: --mpi dat: .*libmpi.* is not using the DAT channel'
	! has_printed job Hello || fail "the job ran over another transport"
}

a_library_without_libfabric_is_stopped() {
	need mpichversion
	[[ $(mpichversion) != *ch4:ofi* ]] || skip "this MPICH has libfabric"
	is_stopped mpiexec.mpich -n 2 "$SHCA_BUILD/tests/mpi/mpich/hello"
}

another_transport_is_stopped() {
	is_stopped "${launcher[@]}" --mca pml ob1 -n 2 "$programs/hello"
}

only_dat_is_a_channel() {
	"$softhca" run --mpi tcp -- true 2>"$work/job.out" && fail "--mpi tcp was accepted"
	expect_output job "--mpi 'tcp': must be dat"
}

a_nested_run_adds_nothing() {
	[[ $("$softhca" env) == "$("$softhca" run -- "$softhca" env)" ]] ||
		fail "the second run changed the environment"
}

an_ia_of_another_dat_version_is_passed_over() {
	need fi_info
	export DAT_OVERRIDE=$work/dat.conf
	cat >"$DAT_OVERRIDE" <<-EOF
		old u1.2 threadsafe default libdaplcma.so.1 dapl.1.2 "ib0 0" ""
		new u2.0 threadsafe default libdaplsofthca.so.2 dapl.2.0 "auto 0" ""
	EOF
	run info fi_info -p dat -t FI_EP_RDM
	expect_output info 'domain: dat-softhca0'
	expect_silence
}

loopback_is_enough() {
	local isolate=(unshare --net)

	((EUID == 0)) || isolate+=(--map-root-user)
	"${isolate[@]}" ip link set lo up || skip "needs ip, and root or user namespaces"
	# shellcheck disable=SC2016 # the inner shell expands it
	timeout "$time_limit" "${isolate[@]}" sh -c 'ip link set lo up && exec "$@"' sh \
		"$softhca" run -- "${launcher[@]}" -n 2 "$programs/mpi_check" 65536 \
		</dev/null >"$work/job.out" 2>&1
	expect_output job '^2 ranks checked [1-9]'
	expect_silence
}

use_library "$1"
check loopback_is_enough
if [[ $1 == openmpi4 ]]; then
	check a_library_without_libfabric_is_stopped
	check another_transport_is_stopped
	check only_dat_is_a_channel
	check a_nested_run_adds_nothing
	check an_ia_of_another_dat_version_is_passed_over
fi
finish
