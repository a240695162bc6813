#!/usr/bin/env bash
# A new user on a new Debian 12 and 13 follows the README; see newcomer.sh. It tests what is committed.
# shellcheck source=../cli/lib.sh
source "$(dirname "$0")/../cli/lib.sh"
# shellcheck source=podman.sh
source "$(dirname "$0")/podman.sh"

time_limit=1700

# a_newcomer_succeeds SUITE CHECKS: so many of job.sh's must have run.
a_newcomer_succeeds() {
	git clone --quiet --bare --no-hardlinks "$top" "$work/origin" || skip "this is no git checkout"
	chown -R 4791 "$work/origin"
	debian_image "$1"
	mkdir "$work/empty"
	build_image "newcomer-$1" --file - "$work/empty" <<-EOF
		FROM localhost/debian-$1
		RUN apt-get update && apt-get install -y --no-install-recommends git sudo man-db && \
			rm -rf /var/lib/apt/lists/* && useradd --create-home --uid 4791 newcomer && \
			echo 'newcomer ALL=NOPASSWD:SETENV: ALL' >/etc/sudoers.d/newcomer
		USER newcomer
	EOF
	exits 0 podman run --rm --network host "${job_files[@]}" --volume "$work/origin:/origin:ro" \
		--volume "$top/tests/install/newcomer.sh:/newcomer.sh:ro" "newcomer-$1" /newcomer.sh
	cp "$work/last.out" "$store/newcomer-$1.log"
	expect_output last '^1000 iters in '
	expect_output last '^pi is about 3.1415926536 '
	expect_output last "^$2 passed, 0 failed"
	expect_silence
}

dev_container() {
	jq --raw-output "$1" "$top/.devcontainer/devcontainer.json"
}

# podman stands in for the editor. The checkout is mounted, and belongs to somebody else. Since
# this makes a build, it also tries `./dev install` with a relative path.
the_dev_container_is_set_up() {
	local options path

	git clone --quiet --no-hardlinks "$top" "$work/checkout" || skip "this is no git checkout"
	chown -R 4791 "$work/checkout"
	expect_equal "$(dev_container .image)" debian:12
	debian_image bookworm
	mapfile -t options < <(dev_container '"--cap-add=" + .capAdd[]')
	# shellcheck disable=SC2016 # they are the editor's variables
	path=$(dev_container .remoteEnv.PATH |
		sed 's|${containerWorkspaceFolder}|/checkout|; s|${containerEnv:PATH}|$PATH|')
	exits 0 podman run --rm --network host "${options[@]}" --volume "$work/checkout:/checkout" \
		--workdir /checkout debian-bookworm sh -c \
		"$(dev_container .postCreateCommand) && PATH=$path && softhca doctor && git status &&
			cd /opt && /checkout/dev install 'my tools' && 'my tools'/bin/softhca run -- ibv_devices"
	expect_output last 'port_xmit_data:[1-9]'
	expect_output last '^ok +self-test'
	expect_output last 'working tree clean'
	expect_output last '^ +softhca0\s+[0-9a-f]{16}$'
}

use_podman "$@"
check a_newcomer_succeeds bookworm 5
check a_newcomer_succeeds trixie 4
check the_dev_container_is_set_up
finish
