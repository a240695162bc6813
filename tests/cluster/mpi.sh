#!/usr/bin/env bash
# mpi.sh LIBRARY brief|full: with no option of its own, MPI uses every node, and the device.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=../mpi/lib.sh
source "$(dirname "$0")/../mpi/lib.sh"

time_limit=200
unset SOFTHCA_MPI
export SOFTHCA_NODES=koa,jatoba,raki=connectx3

use_library "$1"
[[ $1 != openmpi* ]] || launcher=("${launcher[@]:0:${#launcher[@]}-3}")
[[ $1 != intel ]] || export FI_PROVIDER_PATH=$prefix/lib

# checked_job [dat]
checked_job() {
	local node

	start_cluster "$SOFTHCA_NODES"
	SOFTHCA_MPI=${1-} run job "${launcher[@]}" -n 3 "$programs/mpi_check" 65536
	expect_output job '^3 ranks checked [1-9][0-9]* bytes$'
	expect_silence
	for node in koa jatoba raki; do
		(($(sent_by $node) >= 2 * 65536)) || fail "$node has sent only $(sent_by $node) B"
	done
}

# placed NODE WANTED OPTION...: a launcher on NODE puts its ranks there.
#
# Open MPI 5's launcher can hang, also without softhca, if a rank ends before it is marked as running.
placed() {
	SOFTHCA_NODE=$1 run job "${launcher[@]}" "${@:3}" sh -c 'hostname && sleep 1'
	expect_equal "$(grep -Ex 'koa|jatoba|raki' "$work/job.out" | sort | xargs)" "$2"
}

open_mpi_can_be_told_to_use_tcp() {
	start_cluster "$SOFTHCA_NODES"
	run job "${launcher[@]}" --mca btl self,tcp --mca pml ob1 -n 3 "$programs/cpi"
	expect_output job '^pi is about'
	expect_equal "$(sent_by jatoba)" 0
}

a_setting_of_the_user_is_kept() {
	mkdir "$work/.openmpi"
	echo 'pml = ob1' >"$work/.openmpi/mca-params.conf"
	HOME=$work UCX_TLS=tcp run job env
	expect_output job '^UCX_TLS=tcp$'
	! has_printed job '^OMPI_MCA_(pml|osc)=' || fail "the user's file is overridden"
	run job sh -c env --mca btl self,tcp
	! has_printed job '^OMPI_MCA_pml=' || fail "the user's option is overridden"
}

check checked_job
check a_setting_of_the_user_is_kept
if [[ $2 == full ]]; then
	check checked_job dat
	[[ $1 != openmpi* ]] || check open_mpi_can_be_told_to_use_tcp
	check placed jatoba 'jatoba jatoba koa koa raki raki' -n 6
	check placed koa 'jatoba raki' -host jatoba,raki -n 2
fi
finish
