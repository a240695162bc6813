#!/usr/bin/env bash
# isolated.sh COMMAND...: runs it in a network namespace that has only loopback, if one can be made.
set -euo pipefail

if command -v ip >/dev/null && unshare --map-root-user --net true 2>/dev/null; then
	SHCA_ISOLATED=1 exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
exec "$@"
