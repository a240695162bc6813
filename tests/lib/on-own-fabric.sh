#!/usr/bin/env bash
# on-own-fabric.sh [OPTION...] -- COMMAND...: `softhca run` on a fabric that nothing else uses.
set -euo pipefail
exec "${SHCA_BUILD:?must name the build folder}/bin/softhca" run --fabric "test-$$-$SRANDOM" "$@"
