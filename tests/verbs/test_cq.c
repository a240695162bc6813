/* Completion queues: polling, resizing, overrun and the extended interface. */
#include "tests/lib/fixture.h"

/* Leaves @count completions in f->b's CQ, with wr_ids from @first up. */
static void add_completions(struct shca_fixture *f, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++) {
		shca_post_recv(&f->b, i, 1);
		shca_perform(&f->a, IBV_WR_SEND, 1);
	}
}

static void take_completions(struct shca_fixture *f, size_t first, size_t count)
{
	for (size_t i = first; i < first + count; i++)
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).wr_id, i);
}

static void a_poll_returns_at_most_what_was_asked_for(struct shca_fixture *f)
{
	struct ibv_wc wc[8];

	shca_pair(f, IBV_QPT_RC);
	add_completions(f, 0, 5);
	assert_int_equal(ibv_poll_cq(f->b.cq, 0, wc), 0);
	assert_int_equal(ibv_poll_cq(f->b.cq, 3, wc), 3);
	assert_int_equal(ibv_poll_cq(f->b.cq, 5, wc + 3), 2);
	for (size_t i = 0; i < 5; i++)
		assert_int_equal(wc[i].wr_id, i);
}

static void a_cq_holds_as_many_completions_as_it_says(struct shca_fixture *f)
{
	f->b.setup.cqe = 5;
	shca_pair(f, IBV_QPT_RC);
	assert_true(f->b.cq->cqe >= 5);
	for (int round = 0; round < 4; round++) {
		add_completions(f, 0, f->b.cq->cqe);
		take_completions(f, 0, f->b.cq->cqe);
	}
}

static void a_resize_keeps_completions_in_order(struct shca_fixture *f)
{
	f->b.setup.cqe = 4;
	shca_pair(f, IBV_QPT_RC);
	add_completions(f, 0, 4);
	take_completions(f, 0, 1);
	assert_int_equal(ibv_resize_cq(f->b.cq, 20), 0);
	add_completions(f, 4, 10);
	assert_int_equal(ibv_resize_cq(f->b.cq, 500), 0);
	assert_true(f->b.cq->cqe >= 500);
	add_completions(f, 14, 40);
	take_completions(f, 1, 50);

	assert_int_equal(ibv_resize_cq(f->b.cq, 5), 0);
	assert_in_range(f->b.cq->cqe, 5, 16);
	add_completions(f, 54, 2);
	take_completions(f, 51, 5);
}

static void a_resize_below_the_contents_or_above_the_limit_changes_nothing(struct shca_fixture *f)
{
	int size;

	shca_pair(f, IBV_QPT_RC);
	size = f->b.cq->cqe;
	add_completions(f, 0, 37);
	assert_int_equal(ibv_resize_cq(f->b.cq, 2), EINVAL);
	shca_expect_cause(f, "37");
	assert_int_equal(ibv_resize_cq(f->b.cq, 1 << 30), EINVAL);
	assert_int_equal(f->b.cq->cqe, size);
	take_completions(f, 0, 37);
}

/* In any order. */
static void expect_overrun_events(struct shca_end *end, const struct shca_end *bystander)
{
	int cq_errors = 0, own_errors = 0, bystander_errors = 0;

	for (int i = 0; i < 3; i++) {
		struct ibv_async_event event;

		assert_true(shca_readable(end->context->async_fd, true));
		assert_int_equal(ibv_get_async_event(end->context, &event), 0);
		ibv_ack_async_event(&event);
		cq_errors += event.event_type == IBV_EVENT_CQ_ERR && event.element.cq == end->cq;
		if (event.event_type == IBV_EVENT_QP_FATAL) {
			own_errors += event.element.qp == end->qp;
			bystander_errors += event.element.qp == bystander->qp;
		}
	}
	assert_true(cq_errors == 1 && own_errors == 1 && bystander_errors == 1);
}

static const struct filler {
	const char *name;
	enum ibv_wr_opcode opcode;
} fillers[] = { { "by its own requests", IBV_WR_RDMA_WRITE },
		{ "by a peer's sends", IBV_WR_SEND } };

static void an_overrun_ends_the_cq_and_all_of_its_qps(struct shca_fixture *f)
{
	enum ibv_wr_opcode opcode = ((const struct filler *)f->row)->opcode;
	struct shca_end *victim = opcode == IBV_WR_SEND ? &f->b : &f->a, *bystander;

	victim->setup.cqe = 4;
	shca_pair(f, IBV_QPT_RC);
	bystander = shca_sibling(victim);
	shca_introduce(bystander, bystander);
	shca_bring_up(bystander, IBV_QPS_RTS);

	for (int i = 0; i <= victim->cq->cqe; i++) {
		shca_post_recv(&f->b, 0, 8);
		shca_submit(&f->a, opcode, 8);
	}
	expect_overrun_events(victim, bystander);
	shca_expect_state(victim, IBV_QPS_ERR);
	shca_expect_state(bystander, IBV_QPS_ERR);
	shca_expect_cause(f, "CQ.*over");
}

static void destroying_a_qp_removes_only_its_own_completions(struct shca_fixture *f)
{
	struct shca_end *sender, *receiver;

	shca_pair(f, IBV_QPT_RC);
	sender = shca_sibling(&f->a);
	receiver = shca_sibling(&f->b);
	shca_connect(sender, receiver);
	for (size_t i = 0; i < 3; i++) {
		add_completions(f, i, 1);
		shca_post_recv(receiver, 99, 1);
		shca_perform(sender, IBV_WR_SEND, 1);
		shca_submit(receiver, IBV_WR_RDMA_WRITE, 0);
	}
	shca_release(f, receiver->qp);
	take_completions(f, 0, 3);
	shca_expect_nothing(&f->b);
}

static struct ibv_cq_ex *give_extended_cq(struct shca_end *end, uint64_t fields)
{
	struct ibv_cq_init_attr_ex init = { .cqe = 16, .wc_flags = fields };
	struct ibv_cq_ex *cq;

	shca_open_device(end);
	cq = shca_own(end->fixture, ibv_create_cq_ex(end->context, &init));
	end->cq = ibv_cq_ex_to_cq(cq);
	return cq;
}

static void start_poll(struct ibv_cq_ex *cq)
{
	struct ibv_poll_cq_attr attr = { 0 };
	struct shca_wait wait = { 0 };
	int error;

	while ((error = ibv_start_poll(cq, &attr)) == ENOENT)
		shca_keep_waiting(&wait, "a completion");
	assert_int_equal(error, 0);
}

static void an_extended_cq_gives_each_field(struct shca_fixture *f)
{
	struct ibv_cq_ex *cq = give_extended_cq(&f->b, IBV_WC_STANDARD_FLAGS);

	shca_pair(f, IBV_QPT_UD);
	shca_fill(f->a.buffer, 10, 1);
	shca_post_recv(&f->b, 64, 100);
	shca_prepare(&f->a, IBV_WR_SEND_WITH_IMM, 10)->imm_data = 42;
	shca_complete(&f->a);

	start_poll(cq);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	assert_int_equal(cq->wr_id, 64);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_byte_len(cq), SHCA_GRH + 10);
	assert_true(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
	assert_int_equal(ibv_wc_read_imm_data(cq), 42);
	assert_int_equal(ibv_wc_read_qp_num(cq), f->b.qp->qp_num);
	assert_int_equal(ibv_wc_read_src_qp(cq), f->a.qp->qp_num);
	assert_int_equal(ibv_wc_read_slid(cq), f->a.port.lid);
	shca_assert_filled(f->b.buffer + 64 + SHCA_GRH, 10, 1);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);

	shca_post_recv(&f->b, 65, 100);
	shca_move(&f->b, IBV_QPS_ERR);
	start_poll(cq);
	assert_int_equal(cq->status, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(ibv_wc_read_vendor_err(cq), SHCA_SYNDROME_FLUSH);
	ibv_end_poll(cq);
	shca_expect_cause(f, "flush");
}

static uint64_t device_clock(struct ibv_context *context)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_int_equal(ibv_query_rt_values_ex(context, &values), 0);
	return values.raw_clock.tv_sec * 1000000000ULL + values.raw_clock.tv_nsec;
}

static void a_timestamp_is_the_time_of_the_completion_and_not_of_the_poll(struct shca_fixture *f)
{
	struct ibv_cq_ex *cq = give_extended_cq(&f->b, IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	uint64_t clock[3];

	shca_pair(f, IBV_QPT_RC);
	for (size_t i = 0; i < 2; i++) {
		clock[i] = device_clock(f->b.context);
		add_completions(f, i, 1);
	}
	clock[2] = device_clock(f->b.context);

	start_poll(cq);
	assert_in_range(ibv_wc_read_completion_ts(cq), clock[0], clock[1]);
	assert_int_equal(ibv_next_poll(cq), 0);
	assert_in_range(ibv_wc_read_completion_ts(cq), clock[1], clock[2]);
	ibv_end_poll(cq);
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_poll_returns_at_most_what_was_asked_for),
	SHCA_TEST(a_cq_holds_as_many_completions_as_it_says),
	SHCA_TEST(a_resize_keeps_completions_in_order),
	SHCA_TEST(a_resize_below_the_contents_or_above_the_limit_changes_nothing),
	SHCA_TABLE(an_overrun_ends_the_cq_and_all_of_its_qps, fillers),
	SHCA_TEST(destroying_a_qp_removes_only_its_own_completions),
	SHCA_TEST(an_extended_cq_gives_each_field),
	SHCA_TEST(a_timestamp_is_the_time_of_the_completion_and_not_of_the_poll),
};

SHCA_MAIN(tests)
