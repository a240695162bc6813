#!/usr/bin/env bash
# clang builds the project and its tests with no warning, and the result runs.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

here=$(realpath "$(dirname "$0")")

clang_builds_what_works() {
	local build=$SHCA_BUILD/clang

	cmake -S "$here/../.." -B "$build" -G Ninja -DCMAKE_C_COMPILER=clang -DSOFTHCA_WERROR=ON \
		-DSOFTHCA_TESTS=ON >"$work/cmake.out" 2>&1
	cmake --build "$build" --parallel "$(nproc)" >"$work/build.out" 2>&1
	cmake --install "$build" --prefix "$work/prefix" >/dev/null
	readelf -p .comment "$work/prefix/lib/softhca/libsofthca-verbs.so" | grep -q clang
	SHCA_ONLY='' SHCA_BUILD=$work/prefix "$here/job.sh"
	ctest --test-dir "$build" --output-on-failure --no-tests=error -R '^verbs\.[a-z_]+$' \
		>"$work/ctest.out" 2>&1
}

need clang ninja
check clang_builds_what_works
finish
