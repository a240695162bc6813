# shellcheck shell=bash
# Programs from conda-forge, for tests with the label `slow`. Source it after harness.sh.

# conda_env VARIABLE SPEC...: sets VARIABLE to a folder with those packages installed. The folder is
# made once and kept; parallel tests wait for each other. Skips if it cannot be made.
conda_env() {
	local -n conda_prefix=$1
	shift
	local cache=${XDG_CACHE_HOME:-$HOME/.cache}/softhca specs="$*"

	conda_prefix=$cache/${specs//[^A-Za-z0-9.-]/_}
	[[ ! -e $conda_prefix/.complete ]] || return 0
	need micromamba flock
	mkdir -p "$cache" || skip "$cache cannot be made"
	(
		flock 9
		[[ ! -e $conda_prefix/.complete ]] || exit 0
		rm -rf "$conda_prefix"
		timeout 900 micromamba create --yes --quiet --root-prefix "$cache/micromamba" \
			--prefix "$conda_prefix" --override-channels --channel conda-forge "$@" >&2 &&
			touch "$conda_prefix/.complete"
	) 9>"$cache/lock" || skip "conda-forge did not supply $specs"
}

# conda_programs [SPEC...]: puts the programs of those packages first in PATH, if there are any.
conda_programs() {
	local prefix

	(($#)) || return 0
	conda_env prefix "$@"
	PATH=$prefix/bin:$PATH
}
