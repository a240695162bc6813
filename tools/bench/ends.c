#include "tools/bench/ends.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PORT 1
#define MESSAGE 8

void bench_require(bool condition, const char *step)
{
	if (condition)
		return;
	fprintf(stderr, "%s: cannot %s: %s\n", program_invocation_short_name, step,
		strerror(errno));
	exit(1);
}

size_t bench_number(const char *text)
{
	char *rest;
	long number = strtol(text, &rest, 10);

	if (number > 0 && !*rest)
		return number;
	fprintf(stderr, "%s: '%s' is not a positive number\n", program_invocation_short_name, text);
	exit(2);
}

void *bench_map(size_t length)
{
	void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	bench_require(pages != MAP_FAILED, "map memory");
	return pages;
}

double bench_microseconds(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

struct ibv_pd *bench_open(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;

	bench_require(devices && devices[0], "find an RDMA device");
	context = ibv_open_device(devices[0]);
	bench_require(context, "open the device");
	ibv_free_device_list(devices);
	pd = ibv_alloc_pd(context);
	bench_require(pd, "allocate a protection domain");
	return pd;
}

static void pin(bool to_last)
{
	cpu_set_t cpus;
	int chosen = -1;

	bench_require(!sched_getaffinity(0, sizeof(cpus), &cpus), "list the CPUs");
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &cpus) && (to_last || chosen < 0))
			chosen = cpu;
	CPU_ZERO(&cpus);
	CPU_SET(chosen, &cpus);
	bench_require(!sched_setaffinity(0, sizeof(cpus), &cpus), "keep to one CPU");
}

struct bench_end bench_split(void)
{
	struct bench_end end;
	int wires[2];
	pid_t child;

	bench_require(!socketpair(AF_UNIX, SOCK_STREAM, 0, wires), "make a socket pair");
	child = fork();
	bench_require(child >= 0, "fork");
	end.leads = child;
	if (!end.leads)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	end.wire = wires[end.leads];
	close(wires[!end.leads]);
	pin(end.leads);

	end.pd = bench_open();
	end.cq = ibv_create_cq(end.pd->context, 64, NULL, NULL, 0);
	bench_require(end.cq, "create a CQ");
	end.mr = ibv_reg_mr(end.pd, bench_map(getpagesize()), getpagesize(), BENCH_ACCESS);
	bench_require(end.mr, "register memory");
	return end;
}

void bench_swap(const struct bench_end *end, void *bytes, size_t count)
{
	errno = EPIPE;
	bench_require(send(end->wire, bytes, count, MSG_NOSIGNAL) == (ssize_t)count &&
			      recv(end->wire, bytes, count, MSG_WAITALL) == (ssize_t)count,
		      "talk to the other process");
}

void bench_meet(const struct bench_end *end)
{
	bench_swap(end, &(char){ 0 }, 1);
}

int bench_join(const struct bench_end *end)
{
	int status = 0;

	bench_meet(end);
	if (end->leads)
		bench_require(wait(&status) > 0, "wait for the other process");
	return status != 0;
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	bench_require(!errno, "modify a QP");
}

void bench_connect_qp(const struct bench_end *end, struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .port_num = PORT,
				    .qp_access_flags = BENCH_ACCESS,
				    .ah_attr.port_num = PORT,
				    .min_rnr_timer = 1,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .timeout = 14,
				    .retry_cnt = 7,
				    .rnr_retry = 7 };
	struct ibv_port_attr port;

	bench_require(!ibv_query_port(qp->context, PORT, &port), "query the port");
	attr.ah_attr.dlid = port.lid;
	attr.path_mtu = port.active_mtu;
	attr.dest_qp_num = qp->qp_num;
	bench_swap(end, &attr.dest_qp_num, sizeof(attr.dest_qp_num));
	move_qp(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_qp(qp, &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(qp, &attr, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
}

struct ibv_qp *bench_connect(const struct bench_end *end, uint32_t depth)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC,
					 .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .sq_sig_all = true,
					 .cap = { depth, depth, 1, 1, 0 } };
	struct ibv_qp *qp = ibv_create_qp(end->pd, &init);

	bench_require(qp, "create a QP");
	bench_connect_qp(end, qp);
	return qp;
}

void bench_post_recv(const struct bench_end *end, struct ibv_qp *qp)
{
	struct ibv_sge sge = { (uintptr_t)end->mr->addr + end->mr->length / 2, MESSAGE,
			       end->mr->lkey };
	struct ibv_recv_wr *refused, wr = { .sg_list = &sge, .num_sge = 1 };

	errno = ibv_post_recv(qp, &wr, &refused);
	bench_require(!errno, "post a receive");
}

void bench_post_send(const struct bench_end *end, struct ibv_qp *qp, struct ibv_send_wr wr)
{
	struct ibv_sge sge = { (uintptr_t)end->mr->addr, MESSAGE, end->mr->lkey };
	struct ibv_send_wr *refused;

	wr.sg_list = &sge;
	wr.num_sge = 1;
	errno = ibv_post_send(qp, &wr, &refused);
	bench_require(!errno, "post a request");
}

void bench_await(const struct bench_end *end, int count)
{
	while (count) {
		struct ibv_wc wc;
		int polled = ibv_poll_cq(end->cq, 1, &wc);

		if (polled && (polled < 0 || wc.status != IBV_WC_SUCCESS)) {
			errno = EIO;
			bench_require(false, "complete a request");
		}
		count -= polled;
	}
}

void bench_greet(const struct bench_end *end, struct ibv_qp *qp)
{
	bench_post_recv(end, qp);
	bench_meet(end);
	bench_post_send(end, qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
	bench_await(end, 2);
}
