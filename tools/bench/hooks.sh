#!/usr/bin/env bash
# What watching the calls that change mappings costs a program that makes very many of them.
#
# Both threads keep to one CPU. On two, each unmapping would interrupt the other CPU, and that would
# hide the cost of the hooks.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=lib/pairs.sh
source "$(dirname "$0")/lib/pairs.sh"

regions=1000
steps=20000
churn=$SHCA_BUILD/tools/bench/churn

on_one_cpu() {
	timeout "$time_limit" taskset --cpu-list "${cpus[-1]}" "$@" $regions $steps
}

watched() { on_one_cpu "$softhca" run -- "$churn" registered; }
unwatched() { on_one_cpu "$churn" plain; }

echo "Replacing a block of 64 B to 4 MiB with malloc, in two threads: the median of $pairs pairs"
compare_in_pairs us "with $regions regions registered" watched "without softhca" unwatched
