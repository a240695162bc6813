/* Sizes of queues and requests, and objects that are still in use. */
#include "tests/lib/fixture.h"

static struct ibv_device_attr limits_of(struct shca_end *end)
{
	struct ibv_device_attr limits;

	shca_open_queues(end);
	assert_int_equal(ibv_query_device(end->context, &limits), 0);
	return limits;
}

static struct ibv_qp *try_qp(struct shca_end *end, enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.send_cq = end->cq, .recv_cq = end->cq, .cap = cap, .qp_type = type
	};

	return ibv_create_qp(end->pd, &init);
}

static void a_qp_can_have_the_advertised_sizes_and_no_more(struct shca_fixture *f)
{
	struct ibv_device_attr limits = limits_of(&f->a);
	uint32_t wrs = limits.max_qp_wr, sges = limits.max_sge;
	const struct ibv_qp_cap too_large[] = {
		{ wrs + 1, 1, 1, 1, 0 },
		{ 1, wrs + 1, 1, 1, 0 },
		{ 1, 1, sges + 1, 1, 0 },
		{ 1, 1, 1, sges + 1, 0 },
	};

	shca_own(f, try_qp(&f->a, IBV_QPT_RC, (struct ibv_qp_cap){ wrs, wrs, 1, 1, 0 }));
	shca_own(f, try_qp(&f->a, IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, sges, sges, 0 }));
	shca_own(f, try_qp(&f->a, IBV_QPT_RC, (struct ibv_qp_cap){ 0 }));
	for (size_t i = 0; i < SHCA_COUNT(too_large); i++)
		shca_assert_refused(try_qp(&f->a, IBV_QPT_RC, too_large[i]), EINVAL);
	shca_expect_cause(f, "max_send_wr.*%u", wrs + 1);
	shca_expect_cause(f, "max_recv_sge.*%u", sges + 1);
}

/* By trial, as libraries do. */
static uint32_t find_inline_limit(struct shca_end *end, enum ibv_qp_type type)
{
	uint32_t works = 0, fails = SHCA_MIB;

	while (fails - works > 1) {
		uint32_t size = (works + fails) / 2;
		struct ibv_qp *qp = try_qp(end, type, (struct ibv_qp_cap){ 1, 1, 1, 1, size });

		assert_int_equal(qp ? ibv_destroy_qp(qp) : errno, qp ? 0 : EINVAL);
		*(qp ? &works : &fails) = size;
	}
	return works;
}

static void the_inline_limit_depends_on_the_qp_type_and_is_usable(struct shca_fixture *f)
{
	uint32_t connected, datagram;

	shca_open_queues(&f->a);
	connected = find_inline_limit(&f->a, IBV_QPT_RC);
	datagram = find_inline_limit(&f->a, IBV_QPT_UD);
	assert_in_range(connected, 256, 1024);
	assert_in_range(datagram, 256, connected - 1);
	shca_expect_cause(f, "inline.*%u", connected);

	f->a.setup.cap.max_inline_data = connected;
	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->a.buffer, connected, 1);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, connected)->send_flags |= IBV_SEND_INLINE;
	shca_complete(&f->a);
	shca_assert_filled(f->b.buffer, connected, 1);
}

static void
a_qp_that_asks_for_no_inline_data_is_granted_the_slack_of_its_requests(struct shca_fixture *f)
{
	f->a.setup.cap.max_send_sge = 1;
	f->a.setup.cap.max_inline_data = 0;
	shca_pair(f, IBV_QPT_RC);
	assert_int_equal(f->a.setup.cap.max_inline_data, 60);
	shca_fill(f->a.buffer, 60, 1);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 60)->send_flags |= IBV_SEND_INLINE;
	shca_complete(&f->a);
	shca_assert_filled(f->b.buffer, 60, 1);
}

static void a_cq_or_srq_can_have_the_advertised_size_and_no_more(struct shca_fixture *f)
{
	struct ibv_device_attr limits = limits_of(&f->a);
	struct ibv_srq_attr largest = { limits.max_srq_wr, limits.max_srq_sge, 0 };
	struct ibv_srq_init_attr srq = { .attr = largest };
	struct ibv_context *context = f->a.context;

	assert_true(shca_own(f, ibv_create_cq(context, limits.max_cqe, NULL, NULL, 0))->cqe >=
		    limits.max_cqe);
	shca_assert_refused(ibv_create_cq(context, limits.max_cqe + 1, NULL, NULL, 0), EINVAL);
	shca_expect_cause(f, "%d", limits.max_cqe + 1);
	shca_assert_refused(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	shca_assert_refused(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors),
			    EINVAL);
	shca_expect_cause(f, "vector");

	shca_own(f, ibv_create_srq(f->a.pd, &srq));
	srq.attr = (struct ibv_srq_attr){ largest.max_wr + 1, 1, 0 };
	shca_assert_refused(ibv_create_srq(f->a.pd, &srq), EINVAL);
	srq.attr = (struct ibv_srq_attr){ 1, largest.max_sge + 1, 0 };
	shca_assert_refused(ibv_create_srq(f->a.pd, &srq), EINVAL);
	shca_expect_cause(f, "SRQ.*%u", largest.max_wr + 1);
}

static int try_write(struct shca_end *end, unsigned int flags)
{
	shca_prepare(end, IBV_WR_RDMA_WRITE, 8)->send_flags = flags;
	return shca_try_post(end);
}

static void a_send_slot_is_free_only_once_a_later_completion_is_polled(struct shca_fixture *f)
{
	struct shca_wait wait = { 0 };
	uint32_t depth;

	shca_pair(f, IBV_QPT_RC);
	depth = f->a.setup.cap.max_send_wr;
	f->a.buffer[0] = 1;
	for (uint32_t i = 1; i <= depth; i++)
		assert_int_equal(try_write(&f->a, i == depth / 2 ? IBV_SEND_SIGNALED : 0), 0);
	while (!*(volatile uint8_t *)f->b.buffer)
		shca_keep_waiting(&wait, "the first write");
	assert_int_equal(try_write(&f->a, 0), ENOMEM);
	shca_expect_cause(f, "full");

	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).wr_id, depth / 2);
	for (uint32_t i = 0; i < depth / 2; i++)
		assert_int_equal(try_write(&f->a, 0), 0);
	assert_int_equal(try_write(&f->a, IBV_SEND_SIGNALED), ENOMEM);
	shca_expect_state(&f->a, IBV_QPS_RTS);
}

static void too_many_sges_or_inline_bytes_give_enomem(struct shca_fixture *f)
{
	struct ibv_sge sges[64] = { 0 };

	shca_pair(f, IBV_QPT_RC);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 1)->sg_list = sges;
	f->a.wr.num_sge = f->a.setup.cap.max_send_sge + 1;
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_expect_cause(f, "SGE");

	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, f->a.setup.cap.max_inline_data + 1);
	f->a.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_expect_cause(f, "inline");

	assert_int_equal(shca_try_recv(&f->b, 0, sges, f->b.setup.cap.max_recv_sge + 1), EINVAL);
	shca_expect_nothing(&f->a);
	shca_assert_delivers(&f->a, &f->b);
}

static void a_list_is_posted_up_to_its_first_bad_request(struct shca_fixture *f)
{
	struct ibv_send_wr list[3], *bad;

	shca_pair(f, IBV_QPT_RC);
	for (size_t i = 0; i < SHCA_COUNT(list); i++) {
		list[i] = *shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8);
		list[i].next = i + 1 < SHCA_COUNT(list) ? &list[i + 1] : NULL;
	}
	list[1].num_sge = 1000;
	assert_int_equal(ibv_post_send(f->a.qp, list, &bad), ENOMEM);
	assert_ptr_equal(bad, &list[1]);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).wr_id, list[0].wr_id);
	shca_expect_nothing(&f->a);
	shca_expect_cause(f, "1000");
}

static void a_full_receive_queue_gives_enomem_until_a_completion_is_polled(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	for (uint32_t i = 0; i < f->b.setup.cap.max_recv_wr; i++)
		shca_post_recv(&f->b, 0, 8);
	assert_int_equal(shca_try_recv(&f->b, 0, NULL, 0), ENOMEM);
	shca_expect_cause(f, "full");

	shca_perform(&f->a, IBV_WR_SEND, 8);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_post_recv(&f->b, 0, 8);
	assert_int_equal(shca_try_recv(&f->b, 0, NULL, 0), ENOMEM);
}

static void an_object_in_use_cannot_be_destroyed_and_goes_on_working(struct shca_fixture *f)
{
	f->b.setup.with_srq = f->b.setup.with_channel = true;
	shca_pair(f, IBV_QPT_RC);
	assert_int_equal(ibv_destroy_comp_channel(f->b.channel), EBUSY);
	assert_int_equal(ibv_destroy_cq(f->b.cq), EBUSY);
	shca_expect_cause(f, "CQ");
	assert_int_equal(ibv_destroy_srq(f->b.srq), EBUSY);
	shca_expect_cause(f, "SRQ");
	assert_int_equal(ibv_dealloc_pd(f->b.pd), EBUSY);
	shca_expect_cause(f, "PD|protection domain");
	shca_assert_delivers(&f->a, &f->b);
}

static void a_thousand_connections_work_side_by_side(struct shca_fixture *f)
{
	struct shca_end *ends[1000][2];

	f->a.setup.cap = f->b.setup.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	shca_pair(f, IBV_QPT_RC);
	for (size_t i = 0; i < SHCA_COUNT(ends); i++) {
		ends[i][0] = shca_sibling(&f->a);
		ends[i][1] = shca_sibling(&f->b);
		shca_connect(ends[i][0], ends[i][1]);
		shca_post_recv(ends[i][1], i, 1);
	}
	for (size_t i = 0; i < SHCA_COUNT(ends); i++) {
		struct ibv_wc wc;

		shca_perform(ends[i][0], IBV_WR_SEND, 1);
		wc = shca_expect(&f->b, IBV_WC_SUCCESS);
		assert_int_equal(wc.wr_id, i);
		assert_int_equal(wc.qp_num, ends[i][1]->qp->qp_num);
	}
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_qp_can_have_the_advertised_sizes_and_no_more),
	SHCA_TEST(the_inline_limit_depends_on_the_qp_type_and_is_usable),
	SHCA_TEST(a_qp_that_asks_for_no_inline_data_is_granted_the_slack_of_its_requests),
	SHCA_TEST(a_cq_or_srq_can_have_the_advertised_size_and_no_more),
	SHCA_TEST(a_send_slot_is_free_only_once_a_later_completion_is_polled),
	SHCA_TEST(too_many_sges_or_inline_bytes_give_enomem),
	SHCA_TEST(a_list_is_posted_up_to_its_first_bad_request),
	SHCA_TEST(a_full_receive_queue_gives_enomem_until_a_completion_is_polled),
	SHCA_TEST(an_object_in_use_cannot_be_destroyed_and_goes_on_working),
	SHCA_TEST(a_thousand_connections_work_side_by_side),
};

SHCA_MAIN(tests)
