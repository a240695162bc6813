#!/usr/bin/env bash
# libfabric.sh [SPEC]: fi_pingpong over the verbs provider, from the system or from conda-forge.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=../lib/conda.sh
source "$(dirname "$0")/../lib/conda.sh"

# pingpong ENDPOINT SIZE
pingpong() {
	local command=(fi_pingpong -p verbs -e "$1" -S "$2" -I 100 -c)

	start_server "${command[@]}" -B "$port"
	run client "${command[@]}" -P "$port" 127.0.0.1
	await server
	expect_output client '^[0-9.]+[km]? +100 +=100 '
	expect_traffic $((2 * 100 * $2))
	expect_silence
}

conda_programs "$@"
need fi_pingpong
for endpoint in msg rdm; do
	check pingpong $endpoint 64
	check pingpong $endpoint 262144
done
check pingpong dgram 1024
finish
