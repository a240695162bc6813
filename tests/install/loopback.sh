#!/usr/bin/env bash
# loopback.sh [MPI...]: MPI on verbs, on a host with no interface but loopback. Each MPI is one of
# tests/programs/mpi.sh. fi_pingpong is in tests/cm/loopback.sh, and `--mpi dat` in tests/mpi.
if [[ -z ${SHCA_HAS_ONLY_LOOPBACK-} ]]; then
	isolate=(unshare --map-root-user --net --mount)
	set_up='mount -t sysfs sysfs /sys && ip link set lo up'
	if ! "${isolate[@]}" sh -c "$set_up" 2>/dev/null; then
		echo "SKIP: needs ip, and root or user namespaces" >&2
		exit 77
	fi
	SHCA_HAS_ONLY_LOOPBACK=1 exec "${isolate[@]}" sh -c "$set_up"' && exec "$@"' sh "$0" "$@"
fi
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

# libfabric leaves loopback out, so the ranks have only InfiniBand addresses.
open_mpi_runs_on_libfabric() {
	local program=$SHCA_BUILD/tests/programs/mpi_check_openmpi

	need mpirun.openmpi "$program"
	run job mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca pml cm \
		--mca mtl ofi --mca mtl_ofi_provider_include verbs --mca btl self --mca osc pt2pt \
		-n 2 "$program" 65536
	expect_output job '^2 ranks checked [1-9][0-9]* bytes$'
	expect_traffic "$(awk '/ranks checked/ { print $4 }' "$work/job.out")"
	expect_silence
}

mpi_runs() {
	SHCA_ONLY='job 4' "$(dirname "$0")/../programs/mpi.sh" "$1" >"$work/mpi.out" 2>&1
}

check open_mpi_runs_on_libfabric
for library; do
	check mpi_runs "$library"
done
finish
