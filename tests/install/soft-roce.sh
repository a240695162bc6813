#!/usr/bin/env bash
# One binary each for verbs, DAT and MPI under every --provider, beside the kernel's Soft-RoCE.
#
# SHCA_VM_RUNNER is as in tests/dat/soft-roce.sh. The device there must be the only real one.
if [[ ${1-} != inside ]]; then
	if [[ -z ${SHCA_VM_RUNNER-} ]]; then
		echo "SKIP: SHCA_VM_RUNNER is not set" >&2
		exit 77
	fi
	exec "$SHCA_VM_RUNNER" "$(printf '%q ' env "SHCA_BUILD=$SHCA_BUILD" "SHCA_ONLY=${SHCA_ONLY-}" \
		"$(realpath "$0")" inside)"
fi
# shellcheck source=../cli/lib.sh
source "$(dirname "$0")/../cli/lib.sh"

# A virtual machine with an emulated CPU is slow.
time_limit=400
real=$(basename /sys/class/infiniband/*)
port_files=/sys/class/infiniband/$real/ports/1

# Only an idle fabric would lose its counters between a program and the look at them.
hold_emulated_fabric() {
	# shellcheck disable=SC2016 # the inner shell expands it
	start holder bash -c 'cd /sys/class/infiniband && echo ready && read -r -t "$0" <> <(:)' $time_limit
	await_ready holder has_printed holder ready
}

verbs() {
	local command=("$softhca" run --provider "$1" -- ibv_rc_pingpong -p "$port" -g "$gid" -n 20 -c -e)

	timeout $time_limit "${command[@]}" >"$work/server.out" 2>&1 &
	pid_of[server]=$!
	await_ready server is_listening "$port"
	exits 0 "${command[@]}" 127.0.0.1
	await server
	expect_output last '^20 iters in'
}

dat() {
	exits 0 "$softhca" run --provider "$1" -- "$SHCA_BUILD/dat/examples/hello_dat"
	expect_output last "^$device at "
	expect_output last 'received "hello, DAT"'
}

mpi() {
	exits 0 "$softhca" run --provider "$1" --mpi dat -- mpirun.openmpi --allow-run-as-root \
		--oversubscribe --bind-to none -n 2 "$SHCA_BUILD/tests/mpi/openmpi/cpi" 100000
	expect_output last '^pi is about 3.1415926536 '
}

# runs PROGRAM PROVIDER: the one device has carried its packets, and the other none.
runs() {
	local device=$real gid=1 before on_real on_emulated

	[[ $2 != emulated ]] || device=softhca0 gid=0
	hold_emulated_fabric
	before=$(<"$port_files/hw_counters/sent_pkts")
	LD_DEBUG=libs LD_DEBUG_OUTPUT=$work/loaded "$1" "$2"
	on_real=$(($(<"$port_files/hw_counters/sent_pkts") - before))
	on_emulated=$(status '.devices[0].xmit_packets')
	echo "$on_real packets on $real, $on_emulated on softhca0"
	cat "$work"/loaded.* >"$work/libraries"
	grep -q 'calling init: .*libibverbs' "$work/libraries" || fail "the loader kept no record"
	if [[ $2 == emulated ]]; then
		((on_real == 0 && on_emulated > 0)) || fail "it did not run on softhca0 alone"
		grep -q 'calling init: .*libsofthca-verbs' "$work/libraries"
	else
		((on_real > 0 && on_emulated == 0)) || fail "it did not run on $real alone"
		! grep -E 'calling init: .*libsofthca-(preload|verbs)' "$work/libraries" ||
			fail "a part of the emulator was loaded"
	fi
	if [[ $2 == auto ]]; then
		expect_output last "^softhca: --provider auto chose hardware: $real port 1 is active"
	else
		expect_silence
	fi
}

emulated_hides_the_real_device() {
	exits 0 "$softhca" run -- ibv_devices
	expect_output last softhca0
	! has_printed last "$real" || fail "$real shows through"
	exits 0 "$softhca" doctor
	expect_output last '1 real ones are hidden'
}

doctor_tests_the_real_device() {
	exits 0 "$softhca" doctor --provider hardware
	expect_output last '^ok +self-test'
}

# As in a container on a host that has a card.
auto_emulates_without_the_nodes() {
	exits 0 unshare --mount sh -c 'mount -t tmpfs none /dev/infiniband && exec "$@"' sh \
		"$softhca" run --provider auto -- "$SHCA_BUILD/examples/hello_rdma"
	expect_output last "auto chose emulated: $real cannot be opened"
}

need ibv_rc_pingpong mpirun.openmpi
# Open MPI refuses the name that a kernel starts with.
[[ $HOSTNAME != '(none)' ]] || hostname localhost
check emulated_hides_the_real_device
check doctor_tests_the_real_device
check auto_emulates_without_the_nodes
for program in verbs dat mpi; do
	for provider in emulated hardware auto; do
		check runs $program $provider
	done
done
finish
