# shellcheck shell=bash
# What the four scripts share. SHCA_BUILD names the build folder, if that is not build/.
set -euo pipefail

build=${SHCA_BUILD:-$(dirname "${BASH_SOURCE[0]}")/../../build}
PATH=$build/bin:$build/examples/classic-failures:$PATH
runs=0

if [[ ! -x $build/examples/classic-failures/classic_job ]]; then
	echo "classic_job is not in $build; run ./dev build first" >&2
	exit 2
fi

# show STATUS TITLE COMMAND...: runs COMMAND on a new fabric. It must end with STATUS.
show() {
	local status=0

	printf '\n== %s\n$ %s\n' "$2" "${*:3}"
	SOFTHCA_FABRIC=classic-$$-$((++runs)) "${@:3}" 2>&1 || status=$?
	if ((status != $1)); then
		echo "That ended with $status, and should have ended with $1." >&2
		exit 1
	fi
}

fails() {
	show 1 "$@"
}

works() {
	show 0 "$@"
}
