/*
 * One RDMA write between two queue pairs of one process. Nothing here knows of softhca.
 *
 *	cc hello_rdma.c -o hello_rdma -libverbs
 *	softhca run -- ./hello_rdma             the write succeeds
 *	softhca run -- ./hello_rdma overrun     it ends past the region, and softhca says so
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT 1

static void require(int condition, const char *step)
{
	if (!condition) {
		fprintf(stderr, "cannot %s: %s\n", step, strerror(errno));
		exit(2);
	}
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC, /* reliable and connected, as TCP is */
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_send_sge = 1 },
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	require(qp != NULL, "create a QP");
	return qp;
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	require(errno == 0, "modify a QP");
}

/* Two processes would first swap their QP numbers and addresses, usually over TCP. */
static void connect_qp(struct ibv_qp *qp, uint32_t peer_qp_num)
{
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.dest_qp_num = peer_qp_num,
		.ah_attr = { .port_num = PORT, .is_global = 1, .grh.hop_limit = 1 },
		.timeout = 14, /* 4.096 us * 2^14 for each try */
		.retry_cnt = 7,
	};

	/* InfiniBand finds a port by its LID, and RoCE by its GID. Giving both suits either. */
	require(!ibv_query_port(qp->context, PORT, &port), "query the port");
	require(!ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid), "query the GID");
	attr.ah_attr.dlid = port.lid;
	attr.path_mtu = port.active_mtu;

	/* Each step must name exactly its own attributes: ready to receive, then ready to send. */
	move_qp(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_qp(qp, &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(qp, &attr, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
}

/* The target's QP takes no part: its memory changes without a call on that side. */
static enum ibv_wc_status write_region(struct ibv_qp *qp, const struct ibv_mr *from,
				       const struct ibv_mr *to, size_t offset)
{
	struct ibv_sge sge = { (uintptr_t)from->addr, from->length, from->lkey };
	struct ibv_send_wr *refused, wr = {
		.opcode = IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED, /* ask for a completion */
		.sg_list = &sge,
		.num_sge = 1,
		.wr.rdma = { .remote_addr = (uintptr_t)to->addr + offset, .rkey = to->rkey },
	};
	struct ibv_wc wc;
	int polled;

	errno = ibv_post_send(qp, &wr, &refused);
	require(errno == 0, "post the write");
	do
		polled = ibv_poll_cq(qp->send_cq, 1, &wc);
	while (polled == 0);
	require(polled == 1, "poll the CQ");
	return wc.status;
}

int main(int argc, char **argv)
{
	char message[] = "hello, RDMA", inbox[sizeof(message)] = "";
	size_t offset = argc > 1 && !strcmp(argv[1], "overrun") ? 4 : 0;
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp *writer, *target;
	struct ibv_context *context;
	struct ibv_mr *from, *to;
	enum ibv_wc_status status;
	struct ibv_pd *pd;
	struct ibv_cq *cq;

	require(devices && devices[0], "find an RDMA device");
	context = ibv_open_device(devices[0]);
	require(context != NULL, "open the device");
	ibv_free_device_list(devices);

	/* The device touches only registered memory, and only for QPs of the same domain. */
	pd = ibv_alloc_pd(context);
	require(pd != NULL, "allocate a protection domain");
	from = ibv_reg_mr(pd, message, sizeof(message), 0);
	to = ibv_reg_mr(pd, inbox, sizeof(inbox), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	require(from && to, "register memory");

	cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	require(cq != NULL, "create a completion queue");
	writer = create_qp(pd, cq);
	target = create_qp(pd, cq);
	connect_qp(writer, target->qp_num);
	connect_qp(target, writer->qp_num);

	status = write_region(writer, from, to, offset);
	printf("%s; the inbox holds \"%s\"\n", ibv_wc_status_str(status), inbox);

	ibv_destroy_qp(writer);
	ibv_destroy_qp(target);
	ibv_destroy_cq(cq);
	ibv_dereg_mr(from);
	ibv_dereg_mr(to);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	return status == IBV_WC_SUCCESS ? 0 : 1;
}
