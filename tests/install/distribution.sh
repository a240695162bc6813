#!/usr/bin/env bash
# distribution.sh oldest|newest: softhca builds without a warning, and passes its C tests, on Debian 11
# or 13. Debian 11 has the oldest release of each library that softhca accepts. Only OpenSSL 3.0 is
# conda-forge's, which like RHEL's has no static library. The compiler gets Ubuntu's default flags.
# shellcheck source=../cli/lib.sh
source "$(dirname "$0")/../cli/lib.sh"
# shellcheck source=../lib/conda.sh
source "$(dirname "$0")/../lib/conda.sh"
# shellcheck source=podman.sh
source "$(dirname "$0")/podman.sh"

time_limit=3400
image=builder-$1
build=$SHCA_BUILD/$1
options=()
# Some tests need an interface besides loopback.
add_interface='ip link add ens5 up type veth peer ens6 && ip link set ens6 up &&
	ip address add 198.18.0.1/24 dev ens5'

# The build folder is kept, so that a second run compiles only what has changed.
there() {
	exits 0 podman run --rm --network none --security-opt seccomp=unconfined \
		--cap-add NET_ADMIN,SYS_ADMIN "${options[@]}" \
		--volume "$top:/source:ro" --volume "$build:/build" --workdir /build \
		--env CMAKE_BUILD_PARALLEL_LEVEL "$image" tini -- bash -ec "$add_interface"' && exec "$@"' - "$@"
}

every_stated_minimum_is_what_is_installed() {
	local name minimum count=0

	while read -r name minimum; do
		there pkg-config --modversion "$name"
		expect_output last "^$minimum(\.|$)"
		count=$((count + 1))
	done < <(sed -nE 's/.* (lib[a-z]+)(>=| )([0-9][0-9.]+)[ )].*/\1 \3/p' "$top/cmake/Dependencies.cmake")
	expect_equal $count 8
}

# it_builds FORTIFY_LEVEL
it_builds() {
	there cmake -S /source -B . -G Ninja -DSOFTHCA_TESTS=ON -DSOFTHCA_WERROR=ON \
		"-DCMAKE_C_FLAGS=-D_FORTIFY_SOURCE=$1 -fstack-protector-strong"
	there bash -c 'cmake --build . -- -k 0 >build.log || ! grep -E "error|undefined|FAILED" build.log'
}

it_passes() {
	there ctest --output-on-failure --no-tests=error --label-regex suite --label-exclude slow \
		--output-log suite.log
	there ctest --output-on-failure --no-tests=error -R '^(programs\.pingpong|net\.key)$'
	! has_printed last Skipped || fail "a stock program was skipped"
	# Debian 13's Open MPI has no one-sided operations over libfabric; see docs/mpi.md.
	there env "SHCA_ONLY=$mpi_checks" ctest --output-on-failure --no-tests=error -R '^mpi\.jobs$'
	! has_printed last Skipped || fail "MPI was skipped"
}

use_podman "$@"
packages=$(grep -v '^#' "$top/tools/packages/build.txt" | xargs)
if [[ $1 == oldest ]]; then
	suite=bullseye fortify=2 mpi_checks=. packages=${packages/libssl-dev/} openssl=
	conda_env openssl openssl=3.0
	options=(--volume "$openssl:$openssl:ro" --env "PKG_CONFIG_PATH=$openssl/lib/pkgconfig")
else
	suite=trixie fortify=3 mpi_checks='hello|cpi|threads'
fi
debian_image $suite
mkdir -p "$build/empty"
build_image "$image" --file - "$build/empty" <<-EOF
	FROM localhost/debian-$suite
	RUN apt-get update && apt-get install -y --no-install-recommends $packages \
		libcmocka-dev ibverbs-utils rdmacm-utils iproute2 jq procps openmpi-bin libopenmpi-dev \
		tcpdump tini
EOF
[[ $1 != oldest ]] || check every_stated_minimum_is_what_is_installed
check it_builds $fortify
((failed)) || check it_passes
finish
