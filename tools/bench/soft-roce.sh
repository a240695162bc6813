#!/usr/bin/env bash
# perftest on softhca, beside the kernel's Soft-RoCE in the same guest.
#
# SHCA_VM_RUNNER names a program that runs its argument with bash in a machine that sees this one's
# files, has as many CPUs as the variable CPUS says, and a Soft-RoCE device whose GID 1 is usable.
if [[ ${1-} != inside ]]; then
	if [[ -z ${SHCA_VM_RUNNER-} ]]; then
		echo "bench: Soft-RoCE is left out: SHCA_VM_RUNNER is not set" >&2
		exit 0
	fi
	CPUS=2 exec "$SHCA_VM_RUNNER" "$(printf '%q ' env "SHCA_BUILD=${SHCA_BUILD-}" \
		"SHCA_ROUNDS=${SHCA_ROUNDS:-3}" "$(realpath "$0")" inside)"
fi
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=lib/pairs.sh
source "$(dirname "$0")/lib/pairs.sh"

pairs=$((2 * rounds - 1))

# column PAIR [OPTION...]: of the row that perftest prints for $size.
#
# On an emulated CPU perftest sometimes fails to calibrate its clock, and prints no row.
column() {
	local attempt value

	for attempt in 1 2 3; do
		value=$("$1" "$program" -F -s "$size" -n "$iterations" "${@:2}" |
			awk -v size="$size" -v column="$column" '$1 == size { print $column }')
		[[ ! $value ]] || break
		echo "bench: attempt $attempt at $program printed no row" >&2
	done
	echo "$value"
}

ours() { column softhca_pair; }
kernel() { column pinned_pair -x 1; }

program=ib_send_lat size=8 iterations=2000 column=5
echo "$program, 8 B, median of $pairs pairs"
compare_in_pairs us Soft-RoCE kernel softhca ours

program=ib_write_bw size=1048576 iterations=500 column=4
echo "$program, 1 MiB, median of $pairs pairs"
compare_in_pairs MiB/s softhca ours Soft-RoCE kernel
