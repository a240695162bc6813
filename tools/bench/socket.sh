#!/usr/bin/env bash
# The socket link beside UCX's TCP transport, and beside one stream of TCP or TLS.
#
# On one host the link is a Unix socket, which is cheaper than the peers' TCP on loopback. So it is
# measured again between two network namespaces joined by veth, where all use TCP. There
# softhca encrypts, so the stream beside it does too.
#
# SHCA_ONLY is a regular expression that picks rows by title.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=lib/pairs.sh
source "$(dirname "$0")/lib/pairs.sh"

pairs=$((3 * rounds))
small=8
large=1048576
iterations=10000
messages=500
interface=lo

softhca_latency() {
	pinned_pair "$softhca" run --link socket -- ib_send_lat -F -s $small -n $iterations |
		awk -v size=$small '$1 == size { print $5 }'
}

ucx_latency() {
	pinned_pair ucx_perftest -t am_lat -x tcp -d "$interface" -s $small -n $iterations -w 1000 -f |
		awk -v n=$iterations '$1 == n { print $2 }'
}

softhca_bandwidth() {
	pinned_pair "$softhca" run --link socket --io "$io" -- ib_write_bw -F -s $large -n $messages |
		awk -v size=$large '$1 == size { print $4 }'
}

tcp_bandwidth() {
	local port server

	port=$(free_port)
	timeout "$time_limit" taskset --cpu-list "${cpus[0]}" qperf -lp "$port" >/dev/null &
	server=$!
	wait_until 30 is_listening "$port" || fail "qperf's server did not start"
	timeout "$time_limit" "${client_host[@]}" taskset --cpu-list "${cpus[-1]}" \
		qperf -lp "$port" "$server_address" -uu -t 1 -m $large tcp_bw |
		awk '$2 == "=" { printf "%.0f\n", $3 / 2^20 }'
	kill "$server"
}

tls_bandwidth() {
	pinned_pair "$SHCA_BUILD/tools/bench/tls_stream" $large $messages
}

# latency_row WHERE SOCKET
latency_row() {
	begin_row "$1: ib_send_lat, $small B" || return 0
	compare_in_pairs us "ib_send_lat, on $2" softhca_latency \
		"ucx_perftest -t am_lat -x tcp -d $interface" ucx_latency
}

# bandwidth_row WHERE SOCKET BACK_END PEER_LABEL PEER_FUNCTION: a thread that polls reads the socket
# itself, so the back end matters only here, to the target of the writes.
bandwidth_row() {
	io=$3
	begin_row "$1: ib_write_bw, 1 MiB, --io $io" || return 0
	if ! "$softhca" run --io "$io" -- ibv_devinfo >/dev/null; then
		echo "  left out: this machine refuses --io $io"
		return
	fi
	compare_in_pairs MiB/s "ib_write_bw, on $2, --io $io" softhca_bandwidth "${@:4}"
}

plug_in() {
	printf '%s\n' "link set lo up" "address add $1/24 dev eth0" "link set eth0 up"
}

is_up() {
	[[ $("$@" ip link show eth0) == *"state UP"* ]]
}

# Servers run in this namespace, and clients in that of the anchor.
between_namespaces() {
	export SOFTHCA_KEY=key-of-the-benchmark-$SRANDOM-$SRANDOM
	exec {ready}< <(exec unshare --net sh -c 'echo ready && exec sleep 3600')
	anchor=$!
	trap 'kill "$anchor"' EXIT
	read -r -u "$ready"
	client_host=(nsenter --target "$anchor" --net)
	server_address=10.1.0.1
	ip link add eth0 type veth peer eth0 netns "$anchor"
	plug_in $server_address | ip -batch -
	plug_in 10.1.0.2 | "${client_host[@]}" ip -batch -
	# UCX looks for interfaces in sysfs, and this one has an eth0 for both ends.
	mount -t sysfs sysfs /sys
	{ wait_until 5 is_up && wait_until 5 is_up "${client_host[@]}"; } || fail "veth did not come up"
	interface=eth0
	latency_row "Between namespaces" TCP
	bandwidth_row "Between namespaces" TCP uring "one TLS 1.3 stream" tls_bandwidth
	bandwidth_row "Between namespaces" TCP epoll "one TLS 1.3 stream" tls_bandwidth
}

if [[ ${1-} == isolated ]]; then
	between_namespaces
	exit
fi
latency_row "On one host" "a Unix socket"
bandwidth_row "On one host" "a Unix socket" auto "qperf tcp_bw, on lo" tcp_bandwidth
isolate=(unshare --net --mount)
((EUID == 0)) || isolate+=(--map-root-user)
if "${isolate[@]}" sh -c 'ip link add probe type veth && mount -t sysfs sysfs /sys' 2>/dev/null; then
	exec "${isolate[@]}" "$0" isolated
fi
echo "bench: TCP is left out: it needs veth, and root or user namespaces" >&2
