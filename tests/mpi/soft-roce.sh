#!/usr/bin/env bash
# The same channel with `--provider hardware`, on the kernel's Soft-RoCE; see enter_vm.
set -euo pipefail
# shellcheck source=../dat/device.sh
source "$(dirname "$0")/../dat/device.sh"

enter_vm "$@"
exec "$(dirname "$0")/jobs.sh" openmpi4 brief
