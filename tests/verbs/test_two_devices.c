/* Two devices on one fabric: f->a is on the first and f->b on the second. */
#include "tests/lib/fixture.h"

static const struct type {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "RC", IBV_QPT_RC }, { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

static void each_device_has_its_own_addresses(struct shca_fixture *f)
{
	f->b.setup.device = 1;
	shca_open_device(&f->a);
	shca_open_device(&f->b);
	assert_int_not_equal(ibv_get_device_guid(f->a.context->device),
			     ibv_get_device_guid(f->b.context->device));
	assert_memory_not_equal(&f->a.self.gid, &f->b.self.gid, sizeof(union ibv_gid));
	if (f->a.port.link_layer == IBV_LINK_LAYER_INFINIBAND)
		assert_int_not_equal(f->a.port.lid, f->b.port.lid);
}

static void traffic_leaves_one_port_and_enters_the_other(struct shca_fixture *f)
{
	uint64_t sent, received, received_back;

	f->b.setup.device = 1;
	shca_pair(f, ((const struct type *)f->row)->type);
	sent = shca_port_counter(&f->a, "counters/port_xmit_data");
	received = shca_port_counter(&f->b, "counters/port_rcv_data");
	received_back = shca_port_counter(&f->a, "counters/port_rcv_data");
	shca_post_recv(&f->b, 0, 2 * SHCA_PAGE);
	shca_perform(&f->a, IBV_WR_SEND, 4096);
	shca_expect(&f->b, IBV_WC_SUCCESS);

	assert_true(shca_port_counter(&f->a, "counters/port_xmit_data") - sent >= 1024);
	assert_true(shca_port_counter(&f->b, "counters/port_rcv_data") - received >= 1024);
	assert_true(shca_port_counter(&f->a, "counters/port_rcv_data") - received_back < 100);
	shca_assert_delivers(&f->b, &f->a);
}

static void a_qp_is_not_found_at_the_address_of_the_other_device(struct shca_fixture *f)
{
	f->b.setup.device = 1;
	shca_make_impatient(&f->a);
	shca_introduce(&f->a, &f->b);
	f->a.peer.lid = f->a.self.lid;
	f->a.peer.gid = f->a.self.gid;
	shca_bring_up(&f->a, IBV_QPS_RTS);
	shca_bring_up(&f->b, IBV_QPS_RTS);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect_failure(&f->a, IBV_WC_RETRY_EXC_ERR, SHCA_SYNDROME_RETRY);
	shca_expect_cause(f, "softhca[01]");
}

static void a_key_is_worth_nothing_on_the_other_device(struct shca_fixture *f)
{
	f->b.setup.device = 1;
	shca_pair(f, IBV_QPT_RC);
	f->a.peer.rkey = shca_register(&f->a, f->b.buffer, 8, SHCA_ALL_RIGHTS)->rkey;
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect_access_error(&f->a, &f->b);
	shca_expect_cause(f, "%#x", f->a.peer.rkey);
}

static void a_qp_cannot_use_a_cq_of_the_other_device(struct shca_fixture *f)
{
	struct ibv_qp_init_attr init = { .qp_type = IBV_QPT_RC, .cap = { 1, 1, 1, 1, 0 } };

	f->b.setup.device = 1;
	shca_open_queues(&f->a);
	shca_open_queues(&f->b);
	init.send_cq = f->a.cq;
	init.recv_cq = f->b.cq;
	shca_assert_refused(ibv_create_qp(f->a.pd, &init), EINVAL);
	shca_expect_cause(f, "CQ");
}

static const struct shca_test tests[] = {
	SHCA_TEST(each_device_has_its_own_addresses),
	SHCA_TABLE(traffic_leaves_one_port_and_enters_the_other, types),
	SHCA_TEST(a_qp_is_not_found_at_the_address_of_the_other_device),
	SHCA_TEST(a_key_is_worth_nothing_on_the_other_device),
	SHCA_TEST(a_qp_cannot_use_a_cq_of_the_other_device),
};

SHCA_MAIN(tests)
