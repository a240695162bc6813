#!/usr/bin/env bash
# However little of something there is, a program either works or is told what it lacks.
# shellcheck disable=SC2016 # the quoted commands are for an inner shell
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

example=$SHCA_BUILD/examples/hello_rdma
as_user=()

# has_no_orphaned_files FABRIC: its agent is there, or its tree is not.
has_no_orphaned_files() {
	! compgen -G "$XDG_RUNTIME_DIR/*-$1" >/dev/null || grep -q "@softhca/.*/$1\$" /proc/net/unix
}

# sweep CAUSE OPTION VALUE...: runs it under `prlimit OPTION=VALUE`, from too little to enough.
sweep() {
	local cause=$1 option=$2 value fabric status refusals=0

	mkdir --mode 777 "$work/runtime"
	export XDG_RUNTIME_DIR=$work/runtime
	for value in "${@:3}"; do
		status=0 fabric=$SOFTHCA_FABRIC-${value%:}
		timeout "$time_limit" "$softhca" run --fabric "$fabric" -- \
			"${as_user[@]}" prlimit "$option=$value" "$example" \
			</dev/null >"$work/program.out" 2>&1 || status=$?
		((status != 0)) || break
		((status <= 2)) || fail "with $option=$value it ended with $status"
		has_printed program "$cause" || fail "with $option=$value it was not told of: $cause"
		wait_until 20 has_no_orphaned_files "$fabric" || fail "a failed agent has left files"
		refusals=$((refusals + 1))
	done
	((status == 0)) || fail "$option=$value is still not enough"
	((refusals > 0)) || fail "$option=$value was enough to begin with"
	echo "$option=$value is enough, after $refusals refusals"
}

# A value that ends in a colon is a soft limit, which the agent raises for itself. Where libibverbs
# passes EMFILE on to the program, that is cause enough.
few_descriptors() {
	local values

	mapfile -t values < <(seq --format %g: "$least_descriptors" 40)
	sweep '^softhca: .*ulimit -n|Too many open files' --nofile "${values[@]}"
}

few_descriptors_for_the_agent_too() {
	sweep '^softhca: .*ulimit -H?n|Too many open files' --nofile "$least_descriptors" {15..90..3}
}

little_address_space() {
	sweep '^softhca: .*(ulimit -v|Cannot allocate memory)' --as {8..64..28}000000 {320..800..6}000000
}

little_memory() {
	sweep '^softhca: .*(ulimit -v|Cannot allocate memory|out of memory)' --data {1..40}000000
}

# Root is exempt, and anybody else has other processes that count. So it takes a user of its own.
few_processes() {
	local user=$((60000 + SRANDOM % 5000))

	as_user=(setpriv --reuid "$user" --regid "$user" --clear-groups)
	"${as_user[@]}" test -x "$example" 2>/dev/null ||
		skip "this needs root, and a build folder that others can read"
	chmod 755 "$work"
	sweep '^softhca: .*ulimit -u' --nproc {1..8}
}

# Only some kernels count an io_uring as locked memory, and none does with CAP_IPC_LOCK.
no_locked_memory() {
	local confine=(prlimit --memlock=0)

	export SOFTHCA_LINK=socket
	((EUID != 0)) || confine+=(setpriv --bounding-set -ipc_lock --inh-caps -ipc_lock)
	"${confine[@]}" true 2>/dev/null || skip "CAP_IPC_LOCK cannot be dropped"
	run program "${confine[@]}" "$example"
	expect_output program '^success'
	SOFTHCA_IO=uring start program "${confine[@]}" "$example"
	await program any
	expect_output program '^success|^softhca: .*io_uring.*(ulimit -l|not permitted|not implemented)'
}

# nowhere_to_write CAUSE MOUNT_OPTIONS: every runtime folder is a tmpfs with those options.
nowhere_to_write() {
	unshare --map-root-user --mount true 2>/dev/null || skip "no user namespace can be made"
	unset XDG_RUNTIME_DIR TMPDIR
	# If the build folder is below /tmp, it has to stay in view.
	start program unshare --map-root-user --mount sh -ec 'exec 9<"$2"
		mount -t tmpfs -o "$1" none /dev/shm
		mount -t tmpfs none /tmp
		case $2 in /tmp/*) mkdir -p "$2" && mount -c --rbind /proc/self/fd/9 "$2" ;; esac
		mount --options-mode ignore -o "remount,$1" /tmp
		exec "$0"' "$example" "$2" "$SHCA_BUILD"
	await program 2
	expect_output program "^softhca: .*point TMPDIR at .* /dev/shm \($1\) /tmp \($1\)"
}

need prlimit setpriv unshare
# The dynamic loader needs one, beside those that this script has inherited.
least_descriptors=4
until prlimit --nofile=$least_descriptors true 2>/dev/null; do
	least_descriptors=$((least_descriptors + 1))
done
check few_descriptors
SOFTHCA_LINK=socket check few_descriptors on sockets
check few_descriptors_for_the_agent_too
check little_address_space
check little_memory
check no_locked_memory
check nowhere_to_write 'No space left on device' size=16k
check nowhere_to_write 'Read-only file system' ro
check few_processes
finish
