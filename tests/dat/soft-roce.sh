#!/usr/bin/env bash
# The same binaries with `--provider hardware`, on the kernel's Soft-RoCE.
#
# SHCA_VM_RUNNER names a program that runs its argument with bash in a machine that sees this one's
# files, and has an RDMA device on the address SHCA_DAT_ADDRESS (192.0.2.1 by default).
set -euo pipefail

if [[ ${1-} != inside ]]; then
	if [[ -z ${SHCA_VM_RUNNER-} ]]; then
		echo "SKIP: SHCA_VM_RUNNER is not set" >&2
		exit 77
	fi
	exec "$SHCA_VM_RUNNER" "$(printf '%q ' env "SHCA_BUILD=$SHCA_BUILD" "SHCA_ONLY=${SHCA_ONLY-}" \
		"SHCA_DAT_ADDRESS=${SHCA_DAT_ADDRESS:-192.0.2.1}" "$(realpath "$0")" inside)"
fi

export SOFTHCA_PROVIDER=hardware
status=0
for program in "$SHCA_BUILD"/tests/dat/behaviour/dat_*; do
	[[ $program =~ ${SHCA_ONLY:-.} ]] || continue
	timeout 300 "$SHCA_BUILD/bin/softhca" run -- "$program" || status=1
done
"$(dirname "$0")/programs.sh" --all || status=1
exit $status
