#!/usr/bin/env bash
# The agent's life: its election, what it inherits, its devices, its files and its end.
# shellcheck disable=SC2016 # the quoted commands are for an inner shell
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

touch_fabric() {
	exits 0 "$softhca" run "$@" -- ls /sys/class/infiniband
}

now_ms() {
	echo $((${EPOCHREALTIME/[.,]/} / 1000))
}

the_agent_lingers_and_leaves_nothing() {
	local began agent

	mkdir "$work/runtime"
	export XDG_RUNTIME_DIR=$work/runtime
	began=$(now_ms)
	touch_fabric
	agent=$(status .agent_pid)
	[[ -d $(status .tree)/sys && $(status .tree) == "$work"/runtime/* ]] || fail "no tree there"
	# Looking must not keep it alive.
	wait_until "$time_limit" status_is .running false || fail "the agent stays"
	(($(now_ms) - began >= 5000)) || fail "the agent left before 5 s were over"
	wait_until "$time_limit" has_ended "$agent" || fail "the agent's process stays"
	expect_equal "$(ls -A "$work/runtime")" ""
}

forty_first_starts_elect_one_agent() {
	local i

	for i in {1..40}; do
		start "p$i" bash -c 'cd /dev/infiniband && "$0" status --json' "$softhca"
	done
	hold_fabric
	for i in {1..40}; do
		await "p$i"
	done
	expect_equal "$(cat "$work"/p*.out | jq .agent_pid | sort -u)" "$(status .agent_pid)"
}

the_agent_inherits_nothing() {
	local agent cpu

	cpu=$(awk '/^Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)
	touch "$work/in"
	(
		ulimit -Sn 64
		trap '' HUP TERM
		cd "$work"
		SECRET=1 taskset -c "$cpu" "$softhca" run -- ls /dev/infiniband \
			>"$work/out" 2>&1 <"$work/in" 9>"$work/nine"
	)
	agent=/proc/$(status .agent_pid)
	[[ $(readlink "$agent"/fd/*) != *"$work"* ]] || fail "it holds the program's files"
	expect_equal "$(readlink "$agent/cwd")" /
	! grep -zE '^(SECRET|LD_PRELOAD)=' "$agent/environ" || fail "it has the program's variables"
	expect_equal "$(ps -o sid= -p "${agent##*/}" | tr -d ' ')" "${agent##*/}"
	expect_equal "$(awk '/open files/ { print $4 }' "$agent/limits")" "$(ulimit -Hn)"
	(($(taskset -p "${agent##*/}" | sed 's/.* /0x/') >= $(taskset -p $$ | sed 's/.* /0x/'))) ||
		fail "it is pinned as the program was"
	kill -TERM "${agent##*/}"
	wait_until 4 has_ended "${agent##*/}" || status_is .running false || fail "it ignores SIGTERM"
}

a_busy_fabric_keeps_its_devices() {
	hold_fabric
	exits 2 "$softhca" run --link-layer roce -- touch "$work/ran"
	expect_output last 'in use with --link-layer ib --profile generic; .* --fabric'
	[[ ! -e $work/ran ]] || fail "the command ran all the same"
	exits 2 "$softhca" run -- env SOFTHCA_PROFILE=generic,generic ls /sys/class/infiniband
	expect_output last '^softhca: fabric .* is in use with'
	touch_fabric --fabric "$SOFTHCA_FABRIC-2" --profile generic,generic
	expect_output last '^softhca1$'
}

an_idle_fabric_is_set_up_anew() {
	local layer

	for layer in ib roce ib roce; do
		touch_fabric --link-layer $layer
		expect_equal "$(status .link_layer)" $layer
	done
}

the_next_agent_removes_a_killed_ones_tree() {
	local agent tree

	mkdir "$work/first" "$work/second"
	XDG_RUNTIME_DIR=$work/first touch_fabric
	agent=$(status .agent_pid) tree=$(status .tree)
	kill -KILL "$agent"
	wait_until "$time_limit" has_ended "$agent"
	[[ -d $tree ]] || fail "there is nothing to remove"
	XDG_RUNTIME_DIR=$work/second TMPDIR=$work/first touch_fabric
	expect_output last '^softhca0$'
	[[ ! -e $tree ]] || fail "$tree is still there"
}

a_deleted_tree_is_built_again_elsewhere() {
	mkdir "$work/runtime"
	XDG_RUNTIME_DIR=$work/runtime hold_fabric
	rm -r --force "$work/runtime"
	touch_fabric
	expect_output last '^softhca0$'
}

# in_namespace SCRIPT: runs it with mounts of its own, and with the command as $0.
in_namespace() {
	unshare --map-root-user --mount true 2>/dev/null || skip "no user namespace can be made"
	exits "$1" unshare --map-root-user --mount sh -ec "$2" "$softhca"
}

a_full_runtime_folder_is_passed_over() {
	mkdir "$work/small"
	export XDG_RUNTIME_DIR=$work/small
	in_namespace 0 'mount -t tmpfs -o size=16k none "$XDG_RUNTIME_DIR"
		"$0" run -- ls /sys/class/infiniband; ls -A "$XDG_RUNTIME_DIR"'
	expect_equal "$(<"$work/last.out")" softhca0
}

no_writable_folder_is_explained() {
	unset XDG_RUNTIME_DIR TMPDIR
	in_namespace 2 'for folder in /dev/shm /tmp; do
			mount --rbind $folder $folder; mount -o remount,bind,ro $folder
		done
		"$0" run -- ls /sys/class/infiniband'
	expect_output last '^softhca: .* point TMPDIR at a writable folder.* /tmp \(Read-only'
}

limits_are_explained() {
	exits 2 bash -c 'exec 3<&-; ulimit -n 4; exec "$0" run -- ls /sys/class/infiniband' "$softhca"
	expect_output last '^softhca: .*Too many open files; raise ulimit -n'
	exits 2 bash -c 'ulimit -f 1000; exec "$0" run -- ls /sys/class/infiniband' "$softhca"
	expect_output last '^softhca: .* needs ulimit -f unlimited'
	touch_fabric
}

an_agent_without_descriptors_says_so_and_recovers() {
	local i

	exits 0 bash -c 'ulimit -n 48; exec "$0" run -- ls /sys/class/infiniband' "$softhca"
	for i in {1..48}; do
		start "p$i" bash -c 'cd /dev/infiniband; echo tried; read -r -t 60 <> <(:)'
		await_ready "p$i" has_printed "p$i" 'tried|^softhca: '
		! has_printed "p$i" '^softhca: ' || break
	done
	expect_output "p$i" '^softhca: the agent has no descriptor left; raise ulimit -Hn'
	stop p1
	touch_fabric
}

need taskset unshare ps
check the_agent_lingers_and_leaves_nothing
check forty_first_starts_elect_one_agent
check the_agent_inherits_nothing
check a_busy_fabric_keeps_its_devices
check an_idle_fabric_is_set_up_anew
check the_next_agent_removes_a_killed_ones_tree
check a_deleted_tree_is_built_again_elsewhere
check a_full_runtime_folder_is_passed_over
check no_writable_folder_is_explained
check limits_are_explained
check an_agent_without_descriptors_says_so_and_recovers
finish
