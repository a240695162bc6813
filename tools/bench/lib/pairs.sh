# shellcheck shell=bash
# Comparing two programs that differ by less than the machine does from one run to the next.
#
# The best round of each would mostly show which was lucky with the CPUs' placement. So they run
# back to back many times, and the result is the median of the pairs' ratios. Source lib.sh first.

# shellcheck disable=SC2154 # lib.sh sets $rounds
pairs=$((5 * rounds))

# spread FORMAT VALUE...: prints the median, and the range that holds the true one with 95% confidence.
spread() {
	printf '%s\n' "${@:2}" | sort --general-numeric-sort | awk -v format="$1" '
		{ value[NR] = $1 }
		END {
			edge = int((NR + 1) / 2 - 0.98 * sqrt(NR))
			if (edge < 1) edge = 1
			median = (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2
			printf format, median, value[edge], value[NR + 1 - edge]
		}'
}

# begin_row TITLE: prints the title, or fails if the regular expression in SHCA_ONLY does not match it.
begin_row() {
	[[ $1 =~ ${SHCA_ONLY:-.} ]] && echo "$1, median of $pairs pairs"
}

# compare_in_pairs UNIT LABEL FUNCTION PEER_LABEL PEER_FUNCTION: they take turns to go first.
compare_in_pairs() {
	local ours=() theirs=() ratios=() pair

	for ((pair = 0; pair < pairs; pair++)); do
		((pair % 2)) || ours+=("$(measure "$3")")
		theirs+=("$(measure "$5")")
		((pair % 2 == 0)) || ours+=("$(measure "$3")")
		ratios+=("$(awk -v a="${ours[-1]}" -v b="${theirs[-1]}" 'BEGIN { print a / b }')")
	done
	spread "  $(printf '%-44s' "$2") %8.5g $1   (%.5g to %.5g)\n" "${ours[@]}"
	spread "  $(printf '%-44s' "$4") %8.5g $1   (%.5g to %.5g)\n" "${theirs[@]}"
	spread "  $(printf '%-44s' ratio) %8.2f   (%.2f to %.2f)\n" "${ratios[@]}"
}
