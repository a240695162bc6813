#!/usr/bin/env bash
# jobs.sh LIBRARY brief|full: the examples and the data-checking programs, over the channel.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

time_limit=200
# The largest messages take long, and so does a virtual machine with an emulated CPU.
[[ $2 == brief && ${SOFTHCA_PROVIDER-} != hardware ]] || time_limit=900
library=$1

# job RANKS PROGRAM [ARG...]
job() {
	packets_before=$(packets_sent)
	run job "${launcher[@]}" -n "$1" "$programs/$2" "${@:3}"
}

hello() {
	job "$1" hello
	[[ $(grep -c "^Hello from rank [0-9]* of $1 on " "$work/job.out") == "$1" ]] ||
		fail "not every rank said hello"
	expect_carried $((25 * ($1 - 1)))
	expect_silence
}

cpi() {
	job "$1" cpi
	expect_output job "^pi is about 3.1415926536 \(1000000 strips, $1 ranks\)$"
	expect_carried $((12 * ($1 - 1)))
	expect_silence
}

# sizes RANKS LARGEST
sizes() {
	local elsewhere=0 needed_kib=$((3 * $1 * $1 * $2 / 1024))

	# In an all-to-all, every rank has two buffers for each rank.
	(($(awk '/^MemAvailable/ { print $2 }' /proc/meminfo) > needed_kib)) ||
		skip "that needs $((needed_kib >> 10)) MiB of memory"
	job "$1" mpi_check "$2"
	expect_output job "^$banner"
	# Its puts and gets take TCP, and mpi_check counts them.
	[[ $library != openmpi5 ]] || elsewhere=$((2 * $1 * ($2 + 8)))
	expect_checked "$1" "$elsewhere"
}

# patterns RANKS ARG...
patterns() {
	job "$1" mpi_patterns "${@:2}"
	expect_checked "$1"
}

use_library "$library"
if [[ $2 == brief ]]; then
	check hello 2
	check cpi 2
	check sizes 2 $((1 << 20))
	check patterns 3 traffic $((1 << 20))
	check patterns 2 threads
	check patterns 2 burst
else
	for ranks in 2 8; do
		check hello $ranks
		check cpi $ranks
		check patterns $ranks traffic $((64 << 20))
		check patterns $ranks threads
		check patterns $ranks burst
		check sizes $ranks $((64 << 20))
	done
fi
finish
