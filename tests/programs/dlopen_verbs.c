/*
 * dlopen_verbs LIBRARY [twice]
 *
 * Reaches libibverbs as NCCL and MVAPICH2 do, by dlopen() and dlsym() on the handle, and sends one
 * datagram to itself. With `twice` it closes the library and then does it all again.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PAYLOAD 4096
#define GRH 40
#define QKEY 7

#define VERB(name) ((__typeof__(&(name)))required(dlsym(library, #name), #name))
#define REQUIRE(condition) required((condition) ? "" : NULL, #condition)

/* The function behind the ibv_query_port() macro. */
typedef int query_port_fn(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr);

static void *required(void *result, const char *what)
{
	if (!result) {
		fprintf(stderr, "failed: %s\n", what);
		exit(EXIT_FAILURE);
	}
	return result;
}

static struct ibv_qp *ready_qp(void *library, struct ibv_pd *pd, struct ibv_cq *cq)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	struct ibv_qp *qp = required(VERB(ibv_create_qp)(pd, &init), "a QP");
	struct ibv_qp_attr attr = { .port_num = 1, .qkey = QKEY };

	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		REQUIRE(!VERB(ibv_modify_qp)(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]));
	return qp;
}

static void send_to_self(struct ibv_qp *qp, struct ibv_ah *ah, const struct ibv_mr *mr)
{
	char *out = mr->addr, *in = out + PAYLOAD;
	struct ibv_sge source = { (uintptr_t)out, PAYLOAD, mr->lkey };
	struct ibv_sge sink = { (uintptr_t)in, GRH + PAYLOAD, mr->lkey };
	struct ibv_recv_wr *bad_recv, recv = { .sg_list = &sink, .num_sge = 1 };
	struct ibv_send_wr *bad_send, send = { .sg_list = &source,
					       .num_sge = 1,
					       .opcode = IBV_WR_SEND,
					       .wr.ud = { ah, qp->qp_num, QKEY } };
	struct ibv_wc wc;

	memset(out, 'x', PAYLOAD);
	memset(in, 0, GRH + PAYLOAD);
	REQUIRE(!ibv_post_recv(qp, &recv, &bad_recv));
	REQUIRE(!ibv_post_send(qp, &send, &bad_send));
	while (ibv_poll_cq(qp->recv_cq, 1, &wc) == 0)
		;
	REQUIRE(wc.status == IBV_WC_SUCCESS && wc.byte_len == GRH + PAYLOAD);
	REQUIRE(!memcmp(in + GRH, out, PAYLOAD));
}

static void use_library(void *library)
{
	static char memory[PAYLOAD + GRH + PAYLOAD];
	query_port_fn *query_port = required(dlsym(library, "ibv_query_port"), "ibv_query_port");
	struct ibv_device **list = required(VERB(ibv_get_device_list)(NULL), "a device list");
	struct ibv_device *device = required(list[0], "a device");
	struct ibv_context *context = required(VERB(ibv_open_device)(device), "a context");
	struct ibv_pd *pd = required(VERB(ibv_alloc_pd)(context), "a PD");
	struct ibv_cq *cq = required(VERB(ibv_create_cq)(context, 2, NULL, NULL, 0), "a CQ");
	struct ibv_mr *mr = required(
		VERB(ibv_reg_mr)(pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE), "an MR");
	struct ibv_qp *qp = ready_qp(library, pd, cq);
	struct ibv_ah_attr path = { .port_num = 1 };
	struct ibv_port_attr port = { 0 };
	struct ibv_ah *ah;

	REQUIRE(!query_port(context, 1, &port));
	path.dlid = port.lid;
	ah = required(VERB(ibv_create_ah)(pd, &path), "an AH");
	send_to_self(qp, ah, mr);

	REQUIRE(!VERB(ibv_destroy_qp)(qp) && !VERB(ibv_destroy_ah)(ah));
	REQUIRE(!VERB(ibv_dereg_mr)(mr) && !VERB(ibv_destroy_cq)(cq));
	REQUIRE(!VERB(ibv_dealloc_pd)(pd) && !VERB(ibv_close_device)(context));
	VERB(ibv_free_device_list)(list);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2 || argc == 3);
	for (int round = 1; round < argc; round++) {
		void *library = required(dlopen(argv[1], RTLD_NOW | RTLD_LOCAL), argv[1]);

		use_library(library);
		REQUIRE(!dlclose(library));
	}
	return EXIT_SUCCESS;
}
