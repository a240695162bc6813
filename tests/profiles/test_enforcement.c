/* Device 0 has poor.profile, and device 1 has everything. */
#include <fcntl.h>

#include "tests/lib/fixture.h"

static struct ibv_qp_init_attr_ex qp_attr(struct shca_end *end, enum ibv_qp_type type)
{
	shca_open_queues(end);
	return (struct ibv_qp_init_attr_ex){ .send_cq = end->cq,
					     .recv_cq = end->cq,
					     .cap = { 1, 1, 1, 1, 0 },
					     .qp_type = type,
					     .comp_mask = IBV_QP_INIT_ATTR_PD,
					     .pd = end->pd };
}

/* Both ends ask for no more than the poor card has. */
static void be_modest(struct shca_fixture *f)
{
	f->a.setup.cap = f->b.setup.cap = (struct ibv_qp_cap){ 100, 100, 4, 4, 0 };
	f->a.setup.attr.max_rd_atomic = f->a.setup.attr.max_dest_rd_atomic = 1;
	f->b.setup.attr.max_rd_atomic = f->b.setup.attr.max_dest_rd_atomic = 1;
	f->a.setup.attr.path_mtu = f->b.setup.attr.path_mtu = IBV_MTU_2048;
}

static void missing_features_are_not_advertised(struct shca_fixture *f)
{
	struct ibv_device_attr_ex attr;

	shca_open_device(&f->a);
	assert_int_equal(ibv_query_device_ex(f->a.context, NULL, &attr), 0);
	assert_int_equal(attr.orig_attr.device_cap_flags &
				 (IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
				  IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS),
			 0);
	assert_int_equal(attr.orig_attr.atomic_cap, IBV_ATOMIC_NONE);
	assert_int_equal(attr.orig_attr.max_mcast_grp, 0);
	assert_int_equal(attr.odp_caps.general_caps, 0);
	assert_int_equal(attr.completion_timestamp_mask, 0);
	assert_int_equal(attr.max_dm_size, 0);
}

static void missing_objects_are_refused(struct shca_fixture *f)
{
	struct ibv_xrcd_init_attr xrcd = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					   O_CREAT };
	struct ibv_cq_init_attr_ex cq = { .cqe = 1,
					  .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_qp_init_attr_ex qp = qp_attr(&f->a, IBV_QPT_UC);
	struct ibv_srq_init_attr srq = { .attr = { 1, 1, 0 } };
	struct ibv_alloc_dm_attr dm = { .length = 64 };
	struct ibv_context *context = f->a.context;

	shca_assert_refused(ibv_create_qp_ex(context, &qp), EOPNOTSUPP);
	shca_expect_cause(f, "softhca0 \\(profile poor\\) has no UC QPs");
	qp.qp_type = IBV_QPT_XRC_SEND;
	shca_assert_refused(ibv_create_qp_ex(context, &qp), EOPNOTSUPP);
	qp.qp_type = IBV_QPT_RC;
	qp.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	qp.send_ops_flags = IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
	shca_assert_refused(ibv_create_qp_ex(context, &qp), EOPNOTSUPP);
	shca_expect_cause(f, "ibv_create_qp: .*has no atomics");
	shca_assert_refused(ibv_open_xrcd(context, &xrcd), EOPNOTSUPP);
	shca_expect_cause(f, "ibv_open_xrcd: .*has no XRC");
	shca_assert_refused(ibv_create_srq(f->a.pd, &srq), EOPNOTSUPP);
	shca_expect_cause(f, "max_srq: 0");
	shca_assert_refused(ibv_alloc_mw(f->a.pd, IBV_MW_TYPE_1), EOPNOTSUPP);
	shca_expect_cause(f, "max_mw: 0");
	shca_assert_refused(ibv_alloc_dm(context, &dm), EOPNOTSUPP);
	shca_expect_cause(f, "max_dm_size: 0");
	shca_assert_refused(ibv_create_cq_ex(context, &cq), EOPNOTSUPP);
	shca_expect_cause(f, "timestamps: no");
	shca_assert_refused(ibv_reg_mr(f->a.pd, f->a.buffer, 8, IBV_ACCESS_ON_DEMAND), EOPNOTSUPP);
	shca_expect_cause(f, "odp: no");
}

static void multicast_is_refused(struct shca_fixture *f)
{
	union ibv_gid group = { .raw = { 0xff, 0x12 } };

	be_modest(f);
	shca_pair(f, IBV_QPT_UD);
	assert_int_equal(ibv_attach_mcast(f->a.qp, &group, 0xc001), EOPNOTSUPP);
	shca_expect_cause(f, "multicast: no");
}

static void limits_hold_at_their_exact_value(struct shca_fixture *f)
{
	struct ibv_qp_init_attr_ex qp = qp_attr(&f->a, IBV_QPT_RC);
	uint8_t *memory = shca_map(f, 17 * SHCA_MIB);

	qp.cap.max_send_wr = 101;
	shca_assert_refused(ibv_create_qp_ex(f->a.context, &qp), EINVAL);
	shca_expect_cause(f, "max_send_wr is 101, but the device allows 100");
	qp.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 1 };
	shca_assert_refused(ibv_create_qp_ex(f->a.context, &qp), EINVAL);
	shca_expect_cause(f, "max_inline_data is 1, but the device allows 0");
	shca_register(&f->a, memory, 16 * SHCA_MIB, 0);
	shca_assert_refused(ibv_reg_mr(f->a.pd, memory, 16 * SHCA_MIB + 1, 0), EINVAL);
	shca_expect_cause(f, "max_mr_size");
	shca_own(f, ibv_alloc_pd(f->a.context));
	shca_own(f, ibv_alloc_pd(f->a.context));
	shca_assert_refused(ibv_alloc_pd(f->a.context), ENOMEM);
	shca_expect_cause(f, "max_pd is 3");
}

static void a_queue_is_not_rounded_up_past_the_limit(struct shca_fixture *f)
{
	be_modest(f);
	shca_pair(f, IBV_QPT_RC);
	for (int i = 0; i < 100; i++) {
		shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
		shca_post(&f->a);
		shca_post_recv(&f->b, 0, 8);
	}
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_expect_cause(f, "full with 100 requests");
	assert_int_equal(shca_try_recv(&f->b, 0, NULL, 0), ENOMEM);
}

static void a_second_outstanding_read_is_refused(struct shca_fixture *f)
{
	struct ibv_qp_attr attr;
	int mask;

	be_modest(f);
	shca_introduce(&f->a, &f->b);
	shca_bring_up(&f->a, IBV_QPS_RTR);
	mask = shca_plan_move(&f->a, IBV_QPS_RTS, &attr);
	attr.max_rd_atomic = 2;
	assert_int_equal(ibv_modify_qp(f->a.qp, &attr, mask), EINVAL);
	shca_expect_cause(f, "max_rd_atomic is 2, but the device allows 0 to 1");
}

static void missing_opcodes_are_refused_and_the_qp_lives_on(struct shca_fixture *f)
{
	struct ibv_sge sges[3];

	be_modest(f);
	shca_pair(f, IBV_QPT_RC);
	shca_prepare(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	assert_int_equal(shca_try_post(&f->a), EINVAL);
	shca_expect_cause(f, "ibv_post_send: .*has no atomics");
	shca_prepare(&f->a, IBV_WR_SEND_WITH_INV, 8);
	assert_int_equal(shca_try_post(&f->a), EINVAL);
	shca_expect_cause(f, "mem_mgt_extensions: no");
	shca_prepare(&f->a, IBV_WR_RDMA_READ, 8)->sg_list = sges;
	sges[0] = sges[1] = sges[2] = f->a.sge;
	f->a.wr.num_sge = 3;
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_expect_cause(f, "3 SGEs, but the device allows 2 \\(max_sge_rd\\)");
	f->a.wr.num_sge = 2;
	shca_complete(&f->a);
}

static void an_atomic_from_a_richer_card_fails(struct shca_fixture *f)
{
	be_modest(f);
	f->a.setup.device = 1;
	shca_pair(f, IBV_QPT_RC);
	shca_submit(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	shca_expect_invalid_request(&f->a, &f->b);
	shca_expect_cause(f, "has no atomics \\(atomic_cap\\)");
}

static const struct shca_test tests[] = {
	SHCA_TEST(missing_features_are_not_advertised),
	SHCA_TEST(missing_objects_are_refused),
	SHCA_TEST(multicast_is_refused),
	SHCA_TEST(limits_hold_at_their_exact_value),
	SHCA_TEST(a_queue_is_not_rounded_up_past_the_limit),
	SHCA_TEST(a_second_outstanding_read_is_refused),
	SHCA_TEST(missing_opcodes_are_refused_and_the_qp_lives_on),
	SHCA_TEST(an_atomic_from_a_richer_card_fails),
};

SHCA_MAIN(tests)
