#!/usr/bin/env bash
# on-own-fabric.sh [OPTION...] -- COMMAND...: `softhca run` on a fabric that nothing else uses.
set -euo pipefail
softhca=${SHCA_BUILD:?must name the build folder}/bin/softhca

if [[ " $* " == *" --io uring "* ]] && ! "$softhca" run --io uring -- true; then
	echo "SKIP: io_uring is not available here" >&2
	exit 77
fi
exec "$softhca" run --fabric "test-$$-$SRANDOM" "$@"
