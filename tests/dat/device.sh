# shellcheck shell=bash
# What lets a test run on a kernel's device as well as on the emulated one.

# enter_vm [inside]: runs this script anew with the argument `inside`, where it returns.
#
# SHCA_VM_RUNNER names a program that runs its argument with bash in a machine that sees this one's
# files, and has an RDMA device on the address SHCA_DAT_ADDRESS (192.0.2.1 by default).
enter_vm() {
	if [[ ${1-} == inside ]]; then
		export SOFTHCA_PROVIDER=hardware
		return
	fi
	if [[ -z ${SHCA_VM_RUNNER-} ]]; then
		echo "SKIP: SHCA_VM_RUNNER is not set" >&2
		exit 77
	fi
	exec "$SHCA_VM_RUNNER" "$(printf '%q ' env "SHCA_BUILD=$SHCA_BUILD" "SHCA_ONLY=${SHCA_ONLY-}" \
		"SHCA_DAT_ADDRESS=${SHCA_DAT_ADDRESS:-192.0.2.1}" "$(realpath "$0")" inside)"
}

packets_sent() {
	cat /sys/class/infiniband/*/ports/1/{hw_counters/sent_pkts,counters/port_xmit_packets} \
		2>/dev/null | awk '{ sum += $1 } END { print sum + 0 }' || true
}

# expect_carried BYTES: as expect_traffic. A real device's packets count from $packets_before.
expect_carried() {
	if [[ ${SOFTHCA_PROVIDER-} == hardware ]]; then
		(($(packets_sent) - ${packets_before:?} > $1 / 4096)) || fail "the device sent too little"
	else
		expect_traffic "$1"
	fi
}
