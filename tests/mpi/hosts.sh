#!/usr/bin/env bash
# hosts.sh LIBRARY: a job on two hosts whose names differ in length, started as docs/mpi.md says.
# shellcheck source=../net/lib.sh
source "$(dirname "$0")/../net/lib.sh"
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

time_limit=200

# Writes $work/ssh. Like ssh, it hands the remote command none of the caller's environment.
write_ssh() {
	cat >"$work/ssh" <<-EOF
		#!/usr/bin/env bash
		while [[ \$1 == -* ]]; do shift; done
		[[ \$1 == ${address_of[koa]} ]] && anchor=${anchor_of[koa]} || anchor=${anchor_of[jatoba]}
		exec nsenter --target \$anchor --net --mount --uts --wd=. env -i \
			HOME="$HOME" PATH="$PATH" sh -c "\${*:2}"
	EOF
	chmod +x "$work/ssh"
}

# across PROGRAM [ARG...]: two ranks on each host.
across() {
	local hosts=${address_of[koa]}:2,${address_of[jatoba]}:2 remote

	if [[ $programs == */openmpi ]]; then
		remote=(--host "$hosts" --mca plm_rsh_agent "$work/ssh")
	else
		remote=(-hosts "$hosts" -iface eth0 -launcher ssh -launcher-exec "$work/ssh")
	fi
	inside koa env -u SOFTHCA_KEY -u SOFTHCA_MPI timeout "$time_limit" "${launcher[@]}" \
		"${remote[@]}" -n 4 "$real_softhca" run --mpi dat --fabric "$SOFTHCA_FABRIC" \
		--key-file "$work/key" -- "$@" </dev/null >"$work/job.out" 2>&1
}

a_job_spans_koa_and_jatoba() {
	add_hosts koa jatoba
	write_ssh
	(umask 077 && echo "$SOFTHCA_KEY" >"$work/key")
	unset SOFTHCA_KEY
	export SOFTHCA_KEY_FILE=$work/key
	across "$programs/hello"
	expect_output job '^Hello from rank 1 of 4 on koa$'
	expect_output job '^Hello from rank 3 of 4 on jatoba$'
	expect_silence
	across "$programs/mpi_patterns" traffic $((4 << 20))
	expect_output job '^4 ranks checked [1-9]'
	expect_moved $((2 * (4 << 20))) koa jatoba
	expect_moved $((2 * (4 << 20))) jatoba koa
	expect_silence
}

use_library "$1"
check a_job_spans_koa_and_jatoba
finish
