#!/usr/bin/env bash
# The same channel with `--provider hardware`, on the kernel's Soft-RoCE; see enter_vm.
set -euo pipefail
# shellcheck source=../dat/device.sh
source "$(dirname "$0")/../dat/device.sh"

enter_vm "$@"
# A guest may have no name, and Open MPI refuses what the kernel then reports.
[[ $HOSTNAME != "(none)" ]] || hostname guest
exec "$(dirname "$0")/jobs.sh" openmpi4 brief
