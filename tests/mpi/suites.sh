#!/usr/bin/env bash
# suites.sh pingpong|netpipe|imb: other people's test programs, over the channel.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

time_limit=300

# pingpong ENDPOINT SIZE: libfabric's own, which also uses the channel without ofi_rxm.
pingpong() {
	local command=(fi_pingpong -p dat -e "$1" -S "$2" -I 300 -c)

	start_server "${command[@]}" -B "$port"
	run client "${command[@]}" -P "$port" 127.0.0.1
	await server
	expect_output client '^[0-9.]+[km]? +300 +=300 '
	expect_traffic $((2 * 300 * $2))
	expect_silence
}

netpipe() {
	run job "${launcher[@]}" -n 2 NPopenmpi -i -n 5 -u $((4 << 20)) -o "$work/np.txt"
	expect_output job '[0-9]{7} bytes .*Integrity check passed'
	! has_printed job 'Integrity check failed' || fail "NetPIPE found wrong bytes"
	expect_traffic $((2 * 5 * (3 << 20)))
	expect_silence
}

# imb SUITE RANKS LAST_BENCHMARK: all of the suite's benchmarks, up to 256 KiB.
imb() {
	printf '%s\n' 0 8 4096 65536 262144 >"$work/lengths"
	run job "${launcher[@]}" -n "$2" "$prefix/bin/$1" -npmin "$2" -iter 4 -iter_policy off \
		-msglen "$work/lengths"
	expect_output job "^# Benchmarking $3"
	expect_output job '^# All processes entering MPI_Finalize'
	expect_traffic $((20 * 262144))
	expect_silence
}

case $1 in
pingpong)
	need fi_pingpong
	check pingpong msg 64
	check pingpong msg 65536
	check pingpong rdm 262144
	;;
netpipe)
	use_library openmpi4
	need NPopenmpi
	check netpipe
	;;
imb)
	use_library intel
	check imb IMB-MPI1 2 Barrier
	check imb IMB-NBC 2 Ibarrier
	check imb IMB-RMA 2 Compare_and_swap
	;;
*) fail "no such suite: $1" ;;
esac
finish
