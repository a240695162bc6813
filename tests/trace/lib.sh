# shellcheck shell=bash
# Reading the capture $SOFTHCA_TRACE with tshark, after the harness has been loaded.
# shellcheck disable=SC2154 # the harness sets them

tshark_options=()

# dissect FIELD...: `packets` gets a line for each packet. None may be malformed.
dissect() {
	local field fields=()

	for field in "$@" infiniband.bth.destqp _ws.malformed; do
		fields+=(-e "$field")
	done
	timeout "$time_limit" tshark -n -r "$SOFTHCA_TRACE" "${tshark_options[@]}" -T fields \
		-E separator=';' "${fields[@]}" >"$work/packets.out" 2>"$work/tshark.out" ||
		fail "tshark cannot read the capture"
	[[ -s $work/packets.out ]] || fail "the capture is empty"
	! grep -Ev ';0x[0-9a-f]+;$' "$work/packets.out" >&2 ||
		fail "those packets are malformed, or have no BTH"
}

# expect_whole_rping ROUNDS: both directions and the connection's set-up, with nothing twice.
expect_whole_rping() {
	local kind wanted

	dissect _ws.col.Info data.data
	for kind in "CM: ConnectRequest=1" "CM: ConnectReply=1" "CM: ReadyToUse=1" \
		"RC Send Only=$((4 * $1))" "RC RDMA Read Request=$1" \
		"RC RDMA Read Response Last=$1" "RC RDMA Write First=$1" "RC RDMA Write Last=$1"; do
		wanted=${kind#*=}
		[[ $(grep -c "^${kind%=*}" "$work/packets.out") == "$wanted" ]] ||
			fail "$SOFTHCA_TRACE does not have $wanted of ${kind%=*}"
	done
	# The last one may come after the disconnection, and is then of no use to its requester.
	wanted=$((5 * $1 - $(grep -c '^RC Acknowledge' "$work/packets.out")))
	((wanted == 0 || wanted == 1)) || fail "$SOFTHCA_TRACE lacks $wanted acknowledgements"
	# "rdma-ping-0"
	expect_output packets '^RC RDMA Read Response First.*;72646d612d70696e672d30'
	expect_output packets '^RC RDMA Write First.*;72646d612d70696e672d30'
}
