#!/usr/bin/env bash
# The socket link with each back end, beside raw TCP, between two network namespaces joined by veth.
if [[ -z ${SHCA_ISOLATED-} ]]; then
	isolate=(unshare --net)
	((EUID == 0)) || isolate+=(--map-root-user)
	if ! "${isolate[@]}" ip link add probe type veth 2>/dev/null; then
		echo "bench: the socket link is left out: it needs veth, and root or user namespaces" >&2
		exit 0
	fi
	SHCA_ISOLATED=1 exec "${isolate[@]}" "$0" "$@"
fi
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

export SOFTHCA_KEY=key-of-the-benchmark-$SRANDOM-$SRANDOM
small=8
large=1048576

# Servers run in this namespace, and clients in that of the anchor.
exec {ready}< <(exec unshare --net sh -c 'echo ready && exec sleep 3600')
anchor=$!
trap 'kill "$anchor"' EXIT
read -r -u "$ready"
client_host=(nsenter --target "$anchor" --net)
server_address=10.1.0.1
ip link add eth0 type veth peer eth0 netns "$anchor"
plug_in() {
	printf '%s\n' "link set lo up" "address add $1/24 dev eth0" "link set eth0 up"
}
plug_in $server_address | ip -batch -
plug_in 10.1.0.2 | "${client_host[@]}" ip -batch -

# raw_tcp TEST SIZE: prints ns or bytes per second.
raw_tcp() {
	local port server

	port=$(free_port)
	timeout "$time_limit" taskset --cpu-list "${cpus[0]}" qperf -lp "$port" >/dev/null &
	server=$!
	timeout "$time_limit" "${client_host[@]}" taskset --cpu-list "${cpus[-1]}" \
		qperf -lp "$port" $server_address -uu -t 1 -m "$2" "$1" | awk '$2 == "=" { print $3 }'
	kill "$server"
}

tcp_latency() {
	raw_tcp tcp_lat $small | awk '{ printf "%.2f\n", $1 / 1e3 }'
}

tcp_bandwidth() {
	raw_tcp tcp_bw $large | awk '{ printf "%.0f\n", $1 / 2^20 }'
}

# qperf gives only the mean, so this is perftest's t_avg.
softhca_latency() {
	softhca_pair ib_send_lat -F -s $small -n 30000 | awk -v size=$small '$1 == size { print $6 }'
}

softhca_bandwidth() {
	softhca_pair ib_write_bw -F -s $large -n 2000 | awk -v size=$large '$1 == size { print $4 }'
}

for io in uring epoll; do
	export SOFTHCA_IO=$io
	if ! "$softhca" run -- ibv_devinfo >/dev/null; then
		echo "The socket link on $io is left out: this machine refuses it"
		continue
	fi
	echo "The socket link on $io: one-way latency of $small bytes, the mean, best of $rounds rounds"
	compare lower us "softhca: ib_send_lat" softhca_latency "qperf tcp_lat" tcp_latency
	echo "The socket link on $io: bandwidth at 1 MiB, best of $rounds rounds"
	compare higher MiB/s "softhca: ib_write_bw" softhca_bandwidth "qperf tcp_bw" tcp_bandwidth
done
