#!/usr/bin/env bash
# Debian's unmodified DAPL programs, judged by their output: they exit with 0 after a failure too.
#
# --all adds the slow checks.
# With SOFTHCA_PROVIDER=hardware it tests a real device, whose IP address SHCA_DAT_ADDRESS gives.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=device.sh
source "$(dirname "$0")/device.sh"

address=${SHCA_DAT_ADDRESS:-127.0.0.1}
provider=$SHCA_BUILD/lib/softhca/libdaplsofthca.so.2
# A virtual machine with an emulated CPU is slow.
[[ ${SOFTHCA_PROVIDER-} != hardware ]] || time_limit=300
readonly EXCHANGE_PORT=15828
readonly TURNED_AWAY='nothing listens|NON_PEER_REJECTED|non-consumer REJ'

# launch NAME STACK COMMAND...: STACK says whose registry and whose provider the program gets.
launch() {
	local name=$1 stack=$2 library=$provider words=(stdbuf -oL)
	shift 2

	[[ $stack != *stock-provider* ]] || library=libdaplofa.so.2
	[[ $stack != *stock-registry* ]] || words+=(env -u LD_LIBRARY_PATH)
	if [[ $stack != ours ]]; then
		echo "ofa-v2-ib0 u2.0 nonthreadsafe default $library dapl.2.0 \"$address 0\" \"\"" \
			>"$work/$name.conf"
		words+=(env "DAT_OVERRIDE=$work/$name.conf")
	fi
	# The loader's record of what it started is the proof of the stack.
	rm -f "$work/$name".loaded.*
	: >"$work/$name.out"
	words+=(env LD_DEBUG=libs "LD_DEBUG_OUTPUT=$work/$name.loaded")
	# The stock registry unloads the stock provider under its own thread, which now and then
	# crashes the program. A preloaded library stays.
	# shellcheck disable=SC2016
	[[ $stack != stock-registry,stock-provider ]] ||
		words+=(sh -c 'LD_PRELOAD="$LD_PRELOAD $0" exec "$@"' "$library")
	start "$name" "${words[@]}" "$@"
}

# expect_clean NAME STACK: it ran on that stack, and complained of nothing.
expect_clean() {
	local loaded registry='/softhca/libdat2' library=libdaplsofthca

	loaded=$(grep -h 'calling init' "$work/$1".loaded.*)
	if [[ $2 == *stock-provider* ]]; then
		[[ $loaded != *$library* ]] || fail "$1 loaded our provider"
		library=libdaplofa
	fi
	[[ $loaded == *$library* ]] || fail "$1 did not load $library"
	if [[ $2 == *stock-registry* ]]; then
		[[ $loaded != *$registry* ]] || fail "$1 loaded our registry"
	else
		[[ $loaded == *$registry* ]] || fail "$1 did not load our registry"
	fi
	# dtestx closes its IA twice, and dapltest knocks until its server listens. Both are told so.
	! grep -Ei 'error|fail|unexpected|softhca: ' "$work/$1.out" |
		grep -Ev "dat_ia_close: argument 1 is the number of no open IA|$TURNED_AWAY" >&2 ||
		fail "$1 reported trouble"
}

# converse PROGRAM SUCCESS BYTES [OPTION...], on the stacks $server and $client.
#
# These servers give out their address before they listen, so on a busy machine a client can be
# turned away. Only that is tried again.
converse() {
	local program=$1 success=$2 bytes=$3 packets_before as_client=(-h "$address")
	shift 3

	[[ $program != dtestx ]] || as_client+=(-c)
	packets_before=$(packets_sent)
	for _ in 1 2 3 4 5; do
		launch server "${server:-ours}" "$program" -P ofa-v2-ib0 -s "$@"
		if [[ $program == dtestsrq ]]; then
			await_ready server has_printed server 'Accepting'
		else
			await_ready server is_listening $EXCHANGE_PORT
		fi
		launch client "${client:-ours}" "$program" -P ofa-v2-ib0 "${as_client[@]}" "$@"
		# Over UD, dtestx goes on waiting after it has been turned away.
		[[ $program != dtestx ]] ||
			wait_until "$time_limit" holds_or_has_ended client has_printed client "$TURNED_AWAY"
		if has_printed client "$TURNED_AWAY"; then
			stop client
		else
			await client any
		fi
		has_printed client "$TURNED_AWAY" || break
		stop server
	done
	expect_output client "$success"
	await server
	expect_output server "$success"
	expect_clean client "${client:-ours}"
	expect_clean server "${server:-ours}"
	((bytes == 0)) || expect_carried "$bytes"
}

dtest() {
	converse dtest 'DAPL Test Complete. PASSED' $((2 * 10 * 4096)) -b 4096 -B 10 "$@"
}

dtestcm() {
	converse dtestcm 'DAPL Connection Test Complete' 0 -c 10 "$@"
}

dtestsrq() {
	converse dtestsrq 'SRQ Test Complete' $((2 * 3 * 1024)) -b 1024 "$@"
}

# Over UD, dtestx frees its buffers, addresses and endpoint without waiting for its own sends. A card
# has sent them by then, but Soft-RoCE leaves them to a kernel thread, which may not have had the CPU
# yet. That thread preempts a program of the idle class at once.
let_soft_roce_go_first() {
	[[ ${SOFTHCA_PROVIDER-} == hardware && -d /sys/module/rdma_rxe ]] || return 0
	chrt --idle --pid 0 $BASHPID
}

dtestx() {
	[[ $* != *-U* ]] || let_soft_roce_go_first
	converse dtestx 'IB extension test - .* test PASSED' 32 "$@"
}

# dapltest_pair BYTES TEST ARG...
dapltest_pair() {
	local to=(-D ofa-v2-ib0 -s "$address") packets_before

	packets_before=$(packets_sent)
	launch server "${server:-ours}" dapltest -T S -D ofa-v2-ib0
	await_ready server has_printed server 'Service Point Ready'
	launch client "${client:-ours}" dapltest -T "$2" "${to[@]}" "${@:3}"
	await client
	launch quit "${client:-ours}" dapltest -T Q "${to[@]}"
	await quit
	await server
	expect_output server 'Exiting'
	expect_clean client "${client:-ours}"
	expect_clean server "${server:-ours}"
	expect_carried "$1"
}

transactions() {
	dapltest_pair $((4 * 20 * 6 * 4096)) T -i 20 -t 2 -w 2 -V "$@" \
		client SR 4096 2 server RW 4096 1 server RR 4096 1 server SR 4096 2
	expect_output client '^Total RDMA Read +: +0.32 MB'
	expect_output client '^Total RDMA Write +: +0.32 MB'
}

# performance MODE OPERATION
performance() {
	dapltest_pair $((64 * 2 * 4096)) P -i 64 -p 4 -m "$1" "$2" 4096 2
	expect_output client 'Total Data Exchanged : 0.50 MB'
	expect_output client 'Bandwidth +: [0-9]'
}

limits() {
	local what

	launch limits ours dapltest -T L -D ofa-v2-ib0 -w 4 -m 16 limit_{ia,pz,cno,evd,ep,rsp,psp,lmr,rpost}
	await limits
	for what in 'IAs opened' {PZ,CNO,EVD,EP,RSP,PSP,LMR}'s created' 'recv buffers posted per EP'; do
		expect_output limits "$what: 16\$"
	done
	expect_clean limits ours
}

query_only() {
	launch query "$1" dtestx -q -P ofa-v2-ib0
	await query
	expect_output query 'DAT_IB_FETCH_AND_ADD=TRUE'
	expect_clean query "$1"
}

# between SERVER_STACK CLIENT_STACK CHECK...
between() {
	server=$1 client=$2 "${@:3}"
}

unroutable_peer_is_event_4008() {
	[[ -n ${SHCA_ISOLATED-} ]] || skip "no network namespace can be made"
	launch client ours dapltest -T Q -D ofa-v2-ib0 -s 198.51.100.1
	await_ready client has_printed client \
		'to 198.51.100.1:62000 failed in address resolution.*0x4008 DAT_CONNECTION_EVENT_UNREACHABLE'
}

type -P dapltest >/dev/null || skip "dapl2-utils is not installed"
slow=()
[[ ${1-} != --all ]] || slow=(dtestx) # it sleeps for six seconds
check dtest
check dtest -c
check dtest -p
check dtest -w
check dtest -D
check dtestcm -w
check dtestcm -u
check dtestsrq -c 3 -B 4
check dtestsrq -c 3 -u
check dtestx -p
check dtestx -U 2
check transactions
check transactions -P
check performance b RW
check performance p RR
check limits
for stack in stock-registry stock-provider; do
	check query_only $stack
done
check between stock-registry stock-provider dtest
# With more than one connection, the stock side of dtestsrq fails on Soft-RoCE against itself too.
for pair in 'ours stock-registry,stock-provider' 'stock-registry,stock-provider ours'; do
	for program in dtest 'dtestcm -w' 'dtest -w' 'dtestsrq -c 1' transactions "${slow[@]}"; do
		# shellcheck disable=SC2086
		check between $pair $program
	done
done
if [[ ${SOFTHCA_PROVIDER-} != hardware ]]; then
	SOFTHCA_LINK_LAYER=roce check dtestx -U 2
	check unroutable_peer_is_event_4008
fi
finish
