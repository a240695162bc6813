#!/usr/bin/env bash
# The latency of a small send, beside UCX's shared-memory transport, which has no device to emulate.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

size=8
iterations=200000

# Both programs report half of a round trip. perftest calls its median t_typical.
softhca_median() {
	softhca_pair ib_send_lat -F -s $size -n $iterations |
		awk -v size=$size '$1 == size { print $5 }'
}

ucx_median() {
	pinned_pair ucx_perftest -t am_lat -x posix -d memory -s $size -n $iterations -f |
		awk -v n=$iterations '$1 == n { print $2 }'
}

echo "One-way latency of $size bytes: the median, best of $rounds rounds (the goal is a ratio of 4 or less)"
compare lower us "softhca: ib_send_lat" softhca_median \
	"ucx_perftest -t am_lat -x posix -d memory" ucx_median
