#!/usr/bin/env bash
# The behaviour tests of rdma_cm under newer releases of librdmacm, from conda-forge.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=../lib/conda.sh
source "$(dirname "$0")/../lib/conda.sh"

# behaviour SPEC
behaviour() {
	local prefix='' name program

	conda_env prefix "$1"
	export SOFTHCA_PROFILE=generic,generic
	for name in addresses channels connections datagrams; do
		program=$SHCA_BUILD/tests/cm/test_cm_$name
		[[ $(LD_LIBRARY_PATH=$prefix/lib ldd "$program") == *"$prefix"/lib/librdmacm* ]] ||
			fail "the system's librdmacm would be used"
		SOFTHCA_FABRIC+=-$name run "$name" env "LD_LIBRARY_PATH=$prefix/lib" "$program"
	done
}

for spec in rdma-core=53 rdma-core=59 rdma-core; do
	check behaviour "$spec"
done
finish
