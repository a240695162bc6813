#!/usr/bin/env bash
# Runs the distribution's own ibv_devinfo and perftest on the emulated device.
set -euo pipefail
# shellcheck source=../tests/lib/host.sh
source "$(dirname "$0")/../tests/lib/host.sh"

softhca=${SHCA_BUILD:?must name the build folder}/bin/softhca
export SOFTHCA_FABRIC=demo-$$
server=
trap '[[ -z $server ]] || kill "$server" 2>/dev/null' EXIT

# show COMMAND...: prints the command as one would type it, and runs it on the device.
show() {
	printf '\n$ softhca run -- %s\n' "$*"
	timeout --foreground 60 "$softhca" run -- "$@"
}

# show_pair COMMAND...: a server, whose report would repeat the client's, and a client.
show_pair() {
	local port

	port=$(free_port)
	printf '\n$ softhca run -- %s -p %s &' "$*" "$port"
	timeout 60 "$softhca" run -- "$@" -p "$port" >/dev/null &
	server=$!
	wait_until 30 is_listening "$port"
	show "$@" -p "$port" localhost
	wait "$server"
	server=
}

show ibv_devinfo
show_pair ib_send_lat -F
show_pair ib_write_bw -F
show grep -H . /sys/class/infiniband/softhca0/ports/1/counters/port_{xmit,rcv}_data
