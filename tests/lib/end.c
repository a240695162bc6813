/* Makes ends and connects them. */
#include "tests/lib/fixture.h"

static const struct shca_setup usual_setup = {
	.buffer_size = 16 * SHCA_PAGE,
	.cqe = 256,
	.type = IBV_QPT_RC,
	.cap = { .max_send_wr = 64,
		 .max_recv_wr = 64,
		 .max_send_sge = 4,
		 .max_recv_sge = 4,
		 .max_inline_data = 64 },
	.attr = { .port_num = 1,
		  .qkey = SHCA_QKEY,
		  .qp_access_flags = SHCA_REMOTE_RIGHTS,
		  .path_mtu = IBV_MTU_1024,
		  .max_rd_atomic = 16,
		  .max_dest_rd_atomic = 16,
		  .min_rnr_timer = 12,
		  .timeout = 18, /* a second for each try, so that a busy machine fails no test */
		  .retry_cnt = 7,
		  .rnr_retry = 7 },
};

#define INIT_MASK (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PATH_MASK (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER_MASK (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER_MASK                                                                             \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

/* What ibv_modify_qp(3) requires, by QP type and by the state that is entered. */
static const int required_mask[][IBV_QPS_RTS + 1] = {
	[IBV_QPT_RC] = { 0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK | RESPONDER_MASK,
			 IBV_QP_SQ_PSN | REQUESTER_MASK },
	[IBV_QPT_UC] = { 0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK, IBV_QP_SQ_PSN },
	[IBV_QPT_UD] = { 0, INIT_MASK | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	[IBV_QPT_XRC_SEND] = { 0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK,
			       IBV_QP_SQ_PSN | REQUESTER_MASK },
	[IBV_QPT_XRC_RECV] = { 0, INIT_MASK | IBV_QP_ACCESS_FLAGS, PATH_MASK | RESPONDER_MASK,
			       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
};

void shca_init_end(struct shca_end *end, struct shca_fixture *f)
{
	*end = (struct shca_end){ .fixture = f, .setup = usual_setup };
}

static struct ibv_context *open_nth_device(int index)
{
	struct ibv_context *context = NULL;
	int count = 0;
	struct ibv_device **list = ibv_get_device_list(&count);

	if (index < count)
		context = ibv_open_device(list[index]);
	else
		errno = ENODEV;
	if (list)
		ibv_free_device_list(list);
	return context;
}

static int first_roce_v2_gid(const struct shca_end *end)
{
	struct ibv_gid_entry entry;

	for (int i = 0; i < end->port.gid_tbl_len; i++) {
		if (!ibv_query_gid_ex(end->context, 1, i, &entry, 0) &&
		    entry.gid_type == IBV_GID_TYPE_ROCE_V2)
			return i;
	}
	shca_fail("the port has no RoCE v2 GID");
}

void shca_open_device(struct shca_end *end)
{
	if (!end->context) {
		end->context = shca_own(end->fixture, open_nth_device(end->setup.device));
		assert_int_equal(ibv_query_port(end->context, 1, &end->port), 0);
		if (end->port.link_layer == IBV_LINK_LAYER_ETHERNET)
			end->gid_index = first_roce_v2_gid(end);
		assert_int_equal(ibv_query_gid(end->context, 1, end->gid_index, &end->self.gid), 0);
		end->self.lid = end->port.lid;
	}
	if (!end->pd)
		end->pd = shca_own(end->fixture, ibv_alloc_pd(end->context));
}

struct ibv_mr *shca_register(struct shca_end *end, void *addr, size_t length, unsigned int access)
{
	shca_open_device(end);
	return shca_own(end->fixture, ibv_reg_mr(end->pd, addr, length, access));
}

void shca_open_queues(struct shca_end *end)
{
	const struct shca_setup *setup = &end->setup;
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = setup->cap.max_recv_wr,
						   .max_sge = setup->cap.max_recv_sge } };
	struct shca_fixture *f = end->fixture;

	shca_open_device(end);
	if (!end->buffer)
		end->buffer = shca_map(f, setup->buffer_size);
	if (!end->mr)
		end->mr = shca_register(end, end->buffer, setup->buffer_size,
					SHCA_ALL_RIGHTS | IBV_ACCESS_MW_BIND);
	if (setup->with_channel && !end->channel)
		end->channel = shca_own(f, ibv_create_comp_channel(end->context));
	if (!end->cq)
		end->cq =
			shca_own(f, ibv_create_cq(end->context, setup->cqe, end, end->channel, 0));
	if (setup->with_srq && !end->srq)
		end->srq = shca_own(f, ibv_create_srq(end->pd, &srq));
	end->self.buffer = (uintptr_t)end->buffer;
	end->self.rkey = end->mr->rkey;
}

/* Leaves the sizes that were granted in end->setup.cap. */
static void create_qp(struct shca_end *end)
{
	struct ibv_qp_init_attr_ex init = {
		.qp_context = end,
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = end->setup.cap,
		.qp_type = end->setup.type,
		.sq_sig_all = end->setup.signal_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = end->pd,
		.send_ops_flags = end->setup.send_ops,
	};

	if (end->setup.send_ops)
		init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	end->qp = shca_own(end->fixture, ibv_create_qp_ex(end->context, &init));
	end->setup.cap = init.cap;
}

void shca_open_end(struct shca_end *end)
{
	shca_open_queues(end);
	if (!end->qp)
		create_qp(end);
	end->self.qpn = end->qp->qp_num;
	/* Close to the top, so that most tests take the PSN round. */
	end->self.psn = 0xffffff - end->qp->qp_num % 5;
}

struct shca_end *shca_sibling(const struct shca_end *end)
{
	struct shca_end *sibling = shca_own(end->fixture, malloc(sizeof(*sibling)));

	*sibling = *end;
	sibling->qp = NULL;
	sibling->ah = NULL;
	return sibling;
}

struct ibv_ah_attr shca_path(const struct shca_end *end)
{
	struct ibv_ah_attr path = { .dlid = end->peer.lid, .port_num = 1 };

	if (end->setup.global || end->port.link_layer == IBV_LINK_LAYER_ETHERNET) {
		path.is_global = 1;
		path.grh.dgid = end->peer.gid;
		path.grh.sgid_index = end->gid_index;
		path.grh.hop_limit = 64;
	}
	return path;
}

int shca_plan_move(const struct shca_end *end, enum ibv_qp_state state, struct ibv_qp_attr *attr)
{
	*attr = end->setup.attr;
	attr->qp_state = state;
	attr->ah_attr = shca_path(end);
	attr->dest_qp_num = end->peer.qpn;
	attr->rq_psn = end->peer.psn;
	attr->sq_psn = end->self.psn;
	return IBV_QP_STATE | (state <= IBV_QPS_RTS ? required_mask[end->setup.type][state] : 0);
}

void shca_move(struct shca_end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr;
	int mask = shca_plan_move(end, state, &attr);

	/* From SQD and SQE, a QP goes back to RTS with what it has. */
	if (state == IBV_QPS_RTS && end->qp->state != IBV_QPS_RTR)
		mask = IBV_QP_STATE;
	assert_int_equal(ibv_modify_qp(end->qp, &attr, mask), 0);
}

void shca_bring_up(struct shca_end *end, enum ibv_qp_state state)
{
	struct ibv_ah_attr path = shca_path(end);

	for (enum ibv_qp_state next = IBV_QPS_INIT; next <= state; next++)
		shca_move(end, next);
	if (end->setup.type == IBV_QPT_UD)
		end->ah = shca_own(end->fixture, ibv_create_ah(end->pd, &path));
}

void shca_introduce(struct shca_end *a, struct shca_end *b)
{
	shca_open_end(a);
	shca_open_end(b);
	a->peer = b->self;
	b->peer = a->self;
}

void shca_connect(struct shca_end *a, struct shca_end *b)
{
	shca_introduce(a, b);
	shca_bring_up(a, IBV_QPS_RTS);
	shca_bring_up(b, IBV_QPS_RTS);
}

void shca_pair(struct shca_fixture *f, enum ibv_qp_type type)
{
	f->a.setup.type = f->b.setup.type = type;
	shca_connect(&f->a, &f->b);
}

void shca_make_impatient(struct shca_end *end)
{
	end->setup.attr.timeout = 11;
	end->setup.attr.retry_cnt = 2;
}
