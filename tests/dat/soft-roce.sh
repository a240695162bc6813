#!/usr/bin/env bash
# The same binaries with `--provider hardware`, on the kernel's Soft-RoCE; see enter_vm.
set -euo pipefail
# shellcheck source=device.sh
source "$(dirname "$0")/device.sh"

enter_vm "$@"
status=0
for program in "$SHCA_BUILD"/tests/dat/behaviour/dat_*; do
	[[ $program =~ ${SHCA_ONLY:-.} ]] || continue
	timeout 300 "$SHCA_BUILD/bin/softhca" run -- "$program" || status=1
done
"$(dirname "$0")/programs.sh" --all || status=1
exit $status
