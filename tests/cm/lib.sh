# shellcheck shell=bash
# What the tests of programs that use rdma_cm share.
# shellcheck source=../lib/harness.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lib/harness.sh"

# isolate: runs this script again in a network namespace that has only loopback. Returns if there is
# no way to make one, or if that has been done, which $SHCA_ISOLATED then shows.
isolate() {
	if [[ -z ${SHCA_ISOLATED-} ]] && unshare --map-root-user --net true 2>/dev/null; then
		# shellcheck disable=SC2016
		SHCA_ISOLATED=1 exec unshare --map-root-user --net sh -c 'ip link set lo up && exec "$0"' "$0"
	fi
}

need jq ip unshare
