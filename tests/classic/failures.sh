#!/usr/bin/env bash
# Each script of examples/classic-failures shows its symptom and its cause, and then a silent job.
# shellcheck source=../cli/lib.sh
source "$(dirname "$0")/../cli/lib.sh"

examples=$(dirname "$0")/../../examples/classic-failures

# shows SCRIPT REGEX...
shows() {
	local regex

	exits 0 "$examples/$1"
	for regex in "${@:2}"; do
		expect_output last "$regex"
	done
	sed -n '/^== Mended/,$p' "$work/last.out" >"$work/mended.out"
	expect_output mended '^\[1\] .* is connected$'
	! has_printed mended '^softhca: ' || fail "the mended job is not silent"
}

check shows event-4008.sh '^\[1\] unexpected DAPL event 4008$' '^\[2\] unexpected DAPL event 4008$' \
	'^softhca: .*address resolution'
check shows invalid-arg6.sh 'Could not create EP: 0x8006002a' \
	'max_rdma_read_in is 4, but softhca0 allows 1 \(max_qp_rd_atom\)' 'max_rdma_read_out is 4'
check shows could-not-create-ep.sh 'Could not create EP: ' 'DAT_RESOURCE_MEMORY' \
	'max_rdma_write_iov is 2139062143, .*uninitialised'
check shows name-lengths.sh 'rank 1 on jatoba published 16 bytes, rank 0 on koa 13'
finish
