#!/usr/bin/env bash
# A job of mpi_check on three hosts, which share a key and are told nothing else.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=../lib/openib.sh
source "$(dirname "$0")/../lib/openib.sh"

time_limit=300

# Writes $work/ssh, which runs a command on a host as ssh would, under `softhca run`.
write_ssh() {
	local name

	for name in "${!address_of[@]}"; do
		ln -s "softhca-$name" "$work/softhca-${address_of[$name]}"
	done
	cat >"$work/ssh" <<-'EOF'
		#!/usr/bin/env bash
		while [[ $1 == -* ]]; do shift; done
		exec "$(dirname "$0")/softhca-$1" run -- sh -c "${*:2}"
	EOF
	chmod +x "$work/ssh"
}

# job ABI: two ranks on each host.
job() {
	local program=$SHCA_BUILD/tests/programs/mpi_check_$1 name list='' total=0 launcher

	need "$program"
	add_hosts a b c
	write_ssh
	for name in a b c; do
		list+=${list:+,}${address_of[$name]}:2
	done
	if [[ $1 == mpich ]]; then
		launcher=(env 'UCX_TLS=rc_v,ud_v,self' MPIR_CVAR_NOLOCAL=1 mpiexec.mpich -iface eth0
			-launcher ssh -launcher-exec "$work/ssh" -hosts "$list")
	else
		launcher=(mpirun.openmpi --allow-run-as-root --bind-to none --host "$list"
			--mca plm_rsh_agent "$work/ssh" --mca plm_rsh_no_tree_spawn 1 "${openib_options[@]}")
	fi
	on a run job "${launcher[@]}" -n 6 "$program" $((1 << 20))
	expect_output job '^6 ranks checked [1-9][0-9]* bytes$'
	for name in a b c; do
		expect_moved $((1 << 20)) "$name" "$name"
		total=$((total + $(on "$name" status '.devices[0].rcv_bytes')))
	done
	((total >= $(awk '/ranks checked/ { print $4 }' "$work/job.out"))) ||
		fail "the devices received only $total bytes"
	expect_silence
}

check job mpich
check job openmpi
finish
