#!/usr/bin/env bash
# What the nodes of compose.yaml run. Their keys and programs are in /shared, which both mount.
#
#   node.sh serve                  makes the keys, and accepts ssh as an ordinary user
#   node.sh lead PEER COMMAND...   waits until PEER does, and runs COMMAND under `softhca run`
#   node.sh example PEER           perftest and an MPI job between this node and PEER
set -euo pipefail

readonly SSH_PORT=2222
readonly COUNTER=/sys/class/infiniband/softhca0/ports/1/counters/port_xmit_data
export SOFTHCA_KEY_FILE=/shared/key

# retry WHAT COMMAND...: for a minute at most.
retry() {
	local deadline=$((SECONDS + 60))

	until "${@:2}" 2>/dev/null; do
		if ((SECONDS > deadline)); then
			"${@:2}" && return
			echo "node.sh: gave up waiting for $1" >&2
			exit 1
		fi
		sleep 0.2
	done
}

serve() {
	local name

	[[ -s $SOFTHCA_KEY_FILE ]] || (umask 077 && head -c 32 /dev/urandom | base64 >"$SOFTHCA_KEY_FILE")
	for name in host user; do
		[[ -s /shared/ssh-$name ]] || ssh-keygen -q -t ed25519 -N '' -f "/shared/ssh-$name"
	done
	echo "* $(</shared/ssh-host.pub)" >/shared/known-hosts
	exec /usr/sbin/sshd -D -e -f /dev/null -p $SSH_PORT -h /shared/ssh-host -o PidFile=none \
		-o AuthorizedKeysFile=/shared/ssh-user.pub -o PasswordAuthentication=no \
		-o KbdInteractiveAuthentication=no -o "SetEnv=SOFTHCA_KEY_FILE=$SOFTHCA_KEY_FILE"
}

lead() {
	mkdir -p ~/.ssh
	printf '%s\n' "Port $SSH_PORT" 'IdentityFile /shared/ssh-user' 'BatchMode yes' \
		'UserKnownHostsFile /shared/known-hosts' >~/.ssh/config
	retry "ssh on $1" ssh -n "$1" true
	exec softhca run -- "${@:2}"
}

# report WHAT: fails unless the device has carried something since the last report.
report() {
	local words

	read -r words <$COUNTER
	echo "== $1: softhca0 on $HOSTNAME sent $(((words - reported) * 4)) bytes"
	((words > reported))
	reported=$words
}

example() {
	local peer=$1 reported server

	# This also makes the shell a user of the fabric, which keeps its counters between programs.
	read -r reported <$COUNTER
	ssh -n "$peer" softhca run -- ib_write_bw -F -n 1000 >/dev/null &
	server=$!
	# perftest's client does not wait for its server, which listens on TCP port 18515.
	retry "perftest on $peer" ssh -n "$peer" "grep -qs ':4853 0*:0000 0A' /proc/net/tcp*"
	ib_write_bw -F -n 1000 "$peer"
	wait $server
	report perftest

	mpicc /usr/share/softhca/examples/mpi/hello.c -o /shared/hello
	mpicc /usr/share/softhca/examples/mpi/cpi.c -o /shared/cpi
	mpirun --host "$HOSTNAME:2,$peer:2" --bind-to none -n 4 softhca run --mpi dat -- /shared/hello
	mpirun --host "$HOSTNAME:2,$peer:2" --bind-to none -n 4 softhca run --mpi dat -- /shared/cpi
	report MPI
}

case ${1-}:$# in
serve:1 | example:2 | lead:[3-9] | lead:??) "$@" ;;
*)
	echo "usage: node.sh serve | lead PEER COMMAND... | example PEER" >&2
	exit 2
	;;
esac
