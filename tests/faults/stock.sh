#!/usr/bin/env bash
# Each kind of fault, on programs that know nothing of it.
# shellcheck source=../lib/harness.sh
source "$(dirname "$0")/../lib/harness.sh"

# client_fails RULE OUTPUT CAUSE: ibv_rc_pingpong's client fails, and both it and softhca say how.
client_fails() {
	start_server ibv_rc_pingpong -p "$port"
	SOFTHCA_FAULT=$1 start client ibv_rc_pingpong -p "$port" -n 100000 127.0.0.1
	await client 1
	expect_output client "$2"
	expect_output client "softhca: .*$3"
	expect_logged injected
}

survives() {
	SOFTHCA_FAULT=$1 run_pair ibv_rc_pingpong -p "$port" -n 100 -c
	expect_traffic $((2 * 100 * 4096))
	expect_logged "injected by the rule '$1'"
}

# rping compares every byte that comes back.
rping_is_intact_under_loss() {
	export SOFTHCA_FAULT=drop,rate=0.02
	start_cm_server rping -s -a 127.0.0.1 -p "$port" -S 5000 -V
	run client rping -c -a 127.0.0.1 -p "$port" -C 20 -S 5000 -V
	expect_traffic $((2 * 20 * 5000))
	expect_logged 'was lost, injected'
}

a_connection_fails() {
	SOFTHCA_FAULT=cm,event=$1 start client rping -c -a 127.0.0.1 -p "$port" -C 1
	await client any
	expect_output client "RDMA_CM_EVENT_$1"
	expect_output client "softhca: .*$1.*injected"
}

ports_come_and_go() {
	SOFTHCA_FAULT=port-down,after=10ms,for=500ms start watch stdbuf -oL ibv_asyncwatch
	await_ready watch has_printed watch IBV_EVENT_PORT_ACTIVE
	expect_output watch 'IBV_EVENT_PORT_ERR.*port 1'
}

a_running_fabric_takes_rules() {
	start watch stdbuf -oL ibv_asyncwatch
	await_ready watch has_printed watch 'async event FD'
	"$softhca" fault add cm,event=ROUTE_ERROR,process=rping
	"$softhca" fault add fail,verb=open_device,process=ibv_devinfo,errno=ENODEV
	[[ $("$softhca" fault list) == cm,event=ROUTE_ERROR,process=rping$'\n'fail,* ]] || fail "list"
	start client rping -c -a 127.0.0.1 -p "$port" -C 1
	await client any
	expect_output client RDMA_CM_EVENT_ROUTE_ERROR
	start info ibv_devinfo
	await info any
	expect_output info 'Failed to open device'

	"$softhca" fault clear
	[[ -z $("$softhca" fault list) ]] || fail "rules are left"
	run info ibv_devinfo
	"$softhca" fault add device-fatal
	await_ready watch has_printed watch IBV_EVENT_DEVICE_FATAL
}

a_bad_rule_stops_the_run() {
	local status=0

	"$softhca" run --fault drop --fault drop,rtae=1 -- touch "$work/ran" 2>"$work/run.out" || status=$?
	[[ $status == 2 && ! -e $work/ran ]] || fail "it ended with $status"
	expect_output run "'rtae' is not a key of drop"
	[[ $("$softhca" run --fault drop --fault delay,us=1 -- printenv SOFTHCA_FAULT) == 'drop;delay,us=1' ]]
}

need ibv_rc_pingpong ibv_asyncwatch rping jq
check client_fails fail,verb=reg_mr,nth=1,errno=ENOMEM "Couldn't register MR" 'ibv_reg_mr.*ENOMEM'
check client_fails wc,status=RETRY_EXC_ERR,nth=50 'transport retry counter exceeded' injected
check client_fails partition,peer=127.0.0.1 'transport retry counter exceeded' partition
check survives delay,us=200
check survives drop,rate=0.02
check rping_is_intact_under_loss
for event in ADDR_ERROR ROUTE_ERROR UNREACHABLE REJECTED CONNECT_ERROR; do
	check a_connection_fails "$event"
done
check ports_come_and_go
check a_running_fabric_takes_rules
check a_bad_rule_stops_the_run
finish
