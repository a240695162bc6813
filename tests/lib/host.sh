# shellcheck shell=bash
# Waiting, TCP ports, processes and CPUs. The demo and the benchmarks use this too.

# wait_until SECONDS COMMAND...: repeats COMMAND until it succeeds. Fails once the time is up.
wait_until() {
	local deadline=$((SECONDS + $1))
	shift
	until "$@"; do
		((SECONDS <= deadline)) || return 1
		sleep 0.01
	done
}

# Prints the kernel's TCP sockets, one a line.
tcp_sockets() {
	cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || true
}

# free_port: prints a TCP port that nothing uses, from below the range that the kernel hands out.
free_port() {
	local candidate used

	used=$(tcp_sockets)
	while :; do
		candidate=$((20000 + SRANDOM % 12000))
		[[ $used == *$(printf ':%04X ' "$candidate")* ]] || break
	done
	echo "$candidate"
}

# is_listening PORT
is_listening() {
	[[ $(tcp_sockets) =~ $(printf ':%04X 0+:0000 0A ' "$1") ]]
}

# has_ended PID: true for a zombie too.
has_ended() {
	local stat

	{ read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
	[[ ${stat##*) } == Z* ]]
}

# allowed_cpus: prints the CPUs that this process may use, one a line.
allowed_cpus() {
	local ranges range

	ranges=$(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
	for range in ${ranges//,/ }; do
		seq "${range%-*}" "${range#*-}"
	done
}
