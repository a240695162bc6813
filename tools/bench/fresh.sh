#!/usr/bin/env bash
# MPI with a fresh buffer for each message, which is the worst case for mapping registered memory.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

program=$SHCA_BUILD/tools/bench/fresh_buffers
[[ -x $program ]] || fail "$program was not built: it needs Open MPI's headers"
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# per_message auto|off: the MPI's own shared memory is off, so the device carries everything.
per_message() {
	local options=(--map-memory "$1") launcher=(mpirun.openmpi -n 2 --oversubscribe --bind-to hwthread)

	case $transport in
	UCX)
		launcher+=(-x 'UCX_TLS=rc_v,ud_v,self' --mca pml ucx --mca btl self
			--mca pml_ucx_tls any --mca pml_ucx_devices any)
		;;
	DAT) options+=(--mpi dat) ;;
	esac
	timeout "$time_limit" "$softhca" run "${options[@]}" -- "${launcher[@]}" \
		"$program" $((kib << 10)) "$round_trips"
}

mapped() { per_message auto; }
unmapped() { per_message off; }

# versus KIB ROUND_TRIPS
versus() {
	kib=$1 round_trips=$2
	echo "Open MPI over $transport, a fresh buffer of $kib KiB for each message: the mean," \
		"best of $rounds rounds (the goal is a ratio of 1.1 or less)"
	compare lower us "--map-memory auto" mapped "--map-memory off" unmapped
}

for transport in UCX DAT; do
	versus 64 1000
	versus 4096 30
done
