#!/usr/bin/env bash
# programs.sh [all]: stock programs on the built-in cards.
# shellcheck source=../programs/stock.sh
source "$(dirname "$0")/../programs/stock.sh"

# on PROFILE COMMAND...
on() {
	export SOFTHCA_PROFILE=$1
	"${@:2}"
}

# perftest decides both by the part id, and prints what it has decided.
perftest_uses_inline_and_builders() {
	perftest ib_write_lat 100
	expect_output client 'Max inline data *: [1-9][0-9]+'
	expect_output client "ibv_wr\* API *: $1"
}

a_missing_feature_ends_a_program_with_its_cause() {
	start server ibv_srq_pingpong -p "$port"
	await server 1
	expect_output server 'softhca: .*ibv_create_srq: softhca0 \(profile e810\) has no shared receive'
}

need ib_write_lat ibv_srq_pingpong
check on connectx5 perftest_uses_inline_and_builders ON
check on e810 a_missing_feature_ends_a_program_with_its_cause
check on infinipath pingpong rc -c
if [[ ${1-} == all ]]; then
	check on connectx6 perftest_uses_inline_and_builders ON
	check on connectx3 perftest_uses_inline_and_builders OFF
	for profile in connectx3 connectx5 connectx6 infinihost3 infinipath e810; do
		check on $profile pingpong ud
		for verb in send write read; do
			check on $profile perftest "ib_${verb}_bw" 100
		done
	done
fi
finish
