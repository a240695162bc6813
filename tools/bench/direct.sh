#!/usr/bin/env bash
# The direct link, beside what moves the same bytes with no device to emulate: UCX's shared-memory
# transports, and the bare system call. SHCA_ONLY is a regular expression that picks rows by title.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=lib/pairs.sh
source "$(dirname "$0")/lib/pairs.sh"

pairs=$((2 * rounds - 1))
mib=$((1 << 20))
buffer=()

# perftest PROGRAM [OPTION...]
perftest() {
	softhca_pair "${buffer[@]}" "$1" -F -n "$count" "${@:2}" 2> >(grep -v 'inline feature' >&2)
}

# perftest_column PROGRAM COLUMN [OPTION...]
perftest_column() {
	perftest "$1" "${@:3}" | awk -v size="$size" -v column="$2" '$1 == size { print $column }'
}

# perftest_latency PROGRAM [OPTION...]: the mean, which its table would round to 10 ns.
perftest_latency() {
	perftest "$@" --output=latency | grep -E '^[0-9.]+$'
}

# ucx_column COLUMN COMMAND...: COMMAND runs a pair of ucx_perftest, whose last row has the result.
ucx_column() {
	"${@:2}" -s "$size" -n "$count" -w $((count / 10)) -f |
		awk -v n="$count" -v column="$1" '$1 == n { print $column }'
}

# scaled EXPRESSION: of x, the number that is read.
scaled() {
	awk -v size="$size" "{ x = \$1; printf \"%.4f\\n\", $1 }"
}

# perftest reports half of a round trip, but the whole of an atomic's. UCX's mean has more digits
# than its median. Both programs mean 2^20 bytes by MB.
send_latency() { perftest_latency ib_send_lat -s "$size"; }
write_latency() { perftest_latency ib_write_lat -s "$size"; }
atomic_latency() { perftest_latency ib_atomic_lat; }
write_bandwidth() { perftest_column ib_write_bw 4 -s "$size" --noPeak; }
read_bandwidth() { perftest_column ib_read_bw 4 -s "$size" --noPeak; }
write_rate() { perftest_column ib_write_bw 5 -s "$size" --noPeak; }
send_rate() { perftest_column ib_send_bw 5 -s "$size" --noPeak; }

posix() { ucx_column "$1" pinned_pair ucx_perftest -x posix -d memory -t "${@:2}"; }
am_latency() { posix 4 am_lat; }
put_latency() { posix 4 put_lat; }
put_bandwidth() { posix 6 put_bw -D short; }
am_rate() { posix 8 am_bw | scaled 'x / 1e6'; }

over_verbs() { ucx_column "$column" softhca_pair env UCX_TLS=rc_v,ud_v ucx_perftest -t "$test"; }
over_memory() { ucx_column "$column" pinned_pair env UCX_TLS=posix,cma ucx_perftest -t "$test"; }

bare_latency() { (pinned "${cpus[-1]}" "$SHCA_BUILD/tools/bench/bare_write" "$size" "$count"); }
bare_rate() { count=100000 bare_latency | scaled '1 / x'; }
bare_bandwidth() { bare_latency | scaled 'size / x * 1e6 / 2^20'; }

# row TITLE SIZE COUNT UNIT FUNCTION PEER_LABEL PEER_FUNCTION
row() {
	begin_row "$1" || return 0
	size=$2 count=$3
	compare_in_pairs "$4" softhca "${@:5}"
}

test=tag_lat column=4
row "ucx_perftest -t tag_lat, 8 B" 8 300000 us over_verbs "over posix,cma" over_memory
row "ucx_perftest -t tag_lat, 512 B" 512 200000 us over_verbs "over posix,cma" over_memory
row "ucx_perftest -t tag_lat, 4 KiB" 4096 100000 us over_verbs "over posix,cma" over_memory
test=tag_bw column=6
row "ucx_perftest -t tag_bw, 1 MiB" $mib 3000 MiB/s over_verbs "over posix,cma" over_memory

row "ib_send_lat, 8 B" 8 200000 us send_latency "UCX's am_lat" am_latency
row "ib_send_bw, 8 B" 8 2000000 M/s send_rate "UCX's am_bw" am_rate
row "ib_write_lat, 8 B" 8 100000 us write_latency process_vm_writev bare_latency
row "ib_atomic_lat" 8 100000 us atomic_latency process_vm_writev bare_latency
row "ib_write_bw, 8 B" 8 1000000 M/s write_rate process_vm_writev bare_rate
row "ib_write_bw, 1 MiB" $mib 3000 MiB/s write_bandwidth process_vm_writev bare_bandwidth
row "ib_read_bw, 1 MiB" $mib 3000 MiB/s read_bandwidth process_vm_writev bare_bandwidth

buffer=("${on_tmpfs[@]}")
row "Shared memory: ib_write_lat, 8 B" 8 300000 us write_latency "UCX's put_lat" put_latency
row "Shared memory: ib_write_bw, 1 MiB" $mib 10000 MiB/s write_bandwidth "UCX's put_bw" put_bandwidth
