#!/usr/bin/env bash
# rdma-core's own test suite, which Debian's python3-pyverbs installs, compressed, among the docs.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

installed=/usr/share/doc/rdma-core/tests
time_limit=500

# suite LEAST_PASSES
suite() {
	local passes

	cp -r "$installed" "$work/tests"
	gunzip "$work"/tests/*.gz
	rm "$work"/tests/test_{mlx5,efa,cuda}*
	run suite env -C "$work" /usr/bin/python3 tests/run_tests.py -v --dev softhca0
	expect_output suite '^OK'
	passes=$(awk '/^Ran [0-9]+ tests/ { ran = $2 }
		/^OK/ { gsub(/[^0-9]/, ""); print ran - $0 }' "$work/suite.out")
	echo "$passes passed; $(grep -E '^(Ran|OK)' "$work/suite.out" | xargs)"
	((passes >= $1)) || fail "only $passes tests passed, and $1 must"
	expect_traffic $((1 << 20))
}

[[ -e $installed/run_tests.py ]] || skip "$installed is not installed"
check suite 135
SOFTHCA_LINK_LAYER=roce check suite 135
finish
