# shellcheck shell=bash
# The MPI libraries that run over the channel. Source it after harness.sh.
# shellcheck source=../lib/conda.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/conda.sh"
# shellcheck source=../dat/device.sh
source "$(dirname "${BASH_SOURCE[0]}")/../dat/device.sh"

export SOFTHCA_MPI=dat
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# use_library NAME: sets $launcher, which has no word about transports, $programs, the folder of the
# programs that were built for that library, and $banner, how it calls itself.
# shellcheck disable=SC2034 # the tests read them
use_library() {
	local abi=mpich

	prefix=''
	case $1 in
	openmpi4) abi=openmpi banner='Open MPI v4' launcher=(mpirun.openmpi) ;;
	openmpi5) abi=openmpi banner='Open MPI v5' && conda_env prefix openmpi=5 ;;
	mpich) banner='MPICH Version:\s+5' && conda_env prefix mpich=5 ;;
	mvapich) banner='MVAPICH Version:\s+4' && conda_env prefix mvapich=4 ;;
	intel) banner='Intel.* MPI' && conda_env prefix impi_rt ;;
	*) fail "no such MPI: $1" ;;
	esac
	programs=$SHCA_BUILD/tests/mpi/$abi
	need "$programs/hello"
	if [[ $prefix ]]; then
		# Each has the ABI of one of Debian's two, whose MPICH has a file name of its own.
		[[ $abi != mpich || -e $prefix/lib/libmpich.so.12 ]] ||
			ln -s libmpi.so "$prefix/lib/libmpich.so.12"
		launcher=(env "LD_LIBRARY_PATH=$prefix/lib:$SHCA_BUILD/lib/softhca" "$prefix/bin/mpiexec")
	fi
	[[ $1 != intel ]] || export I_MPI_ROOT=$prefix
	[[ $abi != openmpi ]] || launcher+=(--oversubscribe --bind-to none)
	need "${launcher[0]}"
}

# expect_checked RANKS [ELSEWHERE]: the device has carried every byte that `job` says it checked,
# but for ELSEWHERE bytes.
expect_checked() {
	expect_output job "^$1 ranks checked [1-9][0-9]* bytes$"
	expect_carried $(($(awk '/ranks checked/ { print $4 }' "${work:?}/job.out") - ${2:-0}))
	expect_silence
}
