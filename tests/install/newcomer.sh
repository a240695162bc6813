#!/usr/bin/env bash
# What fresh.sh has an ordinary user do on a new Debian system. /origin is a git repository.
set -euxo pipefail
cd
git clone --quiet file:///origin softhca
cd softhca

# The README's commands, as they stand.
# shellcheck disable=SC2016 # they are Markdown's backquotes
sed -n '/^```sh$/,/^```$/{/^```/!p}' README.md >../readme.sh
bash -ex ../readme.sh
man -w softhca
sudo apt-get purge -y -qq softhca

# This system's compiler must have had nothing to say.
if grep 'warning:' build/build.log; then
	exit 1
fi
cmake --install build --prefix ~/"my tools" >/dev/null
cd
rm -rf softhca
sudo apt-get install -y -qq --no-install-recommends '~n^dapl2-utils$ ~V.'
# Debian 13 has no dtest. fresh.sh looks at what was skipped.
SHCA_BUILD=~/"my tools" /job/tests/install/job.sh || (($? == 77))
