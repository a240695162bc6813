/* An injected fault has the consequences of a real one. */
#include <sys/mman.h>

#include "tests/lib/peer.h"

/* For the devices that the test opens from now on. */
static void inject(struct shca_fixture *f, const char *rule)
{
	f->causes_expected = true;
	setenv("SOFTHCA_FAULT", rule, 1);
}

/* A process's rules last as long as it does, so each test has a process of its own. */
#define IN_A_CHILD(test)                                                                           \
	static void test##_(struct shca_fixture *f, struct shca_peer *parent);                     \
	static void test(struct shca_fixture *f)                                                   \
	{                                                                                          \
		f->causes_expected = true;                                                         \
		shca_join(shca_fork(f, test##_));                                                  \
	}                                                                                          \
	static void test##_(struct shca_fixture *f,                                                \
			    __attribute__((unused)) struct shca_peer *parent)

IN_A_CHILD(a_verb_fails_once_and_leaves_nothing_behind)
{
	inject(f, "fail,verb=reg_mr,nth=2,errno=EPERM;fail,verb=post_send,nth=1");
	shca_open_end(&f->a);
	shca_assert_refused(ibv_reg_mr(f->a.pd, f->a.buffer, 8, 0), EPERM);
	shca_expect_cause(f, "ibv_reg_mr.*EPERM.*injected");
	shca_pair(f, IBV_QPT_RC);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_assert_delivers(&f->a, &f->b);
}

static const struct failure {
	const char *name;
	enum ibv_wc_status status;
	uint32_t vendor_err;
	enum ibv_event_type event; /* at the responder, or 0 */
} failures[] = {
	{ "wc,status=LOC_PROT_ERR,nth=3", IBV_WC_LOC_PROT_ERR, SHCA_SYNDROME_BAD_LKEY, 0 },
	{ "wc,status=RETRY_EXC_ERR,nth=3", IBV_WC_RETRY_EXC_ERR, SHCA_SYNDROME_RETRY, 0 },
	{ "wc,status=RNR_RETRY_EXC_ERR,nth=3", IBV_WC_RNR_RETRY_EXC_ERR, SHCA_SYNDROME_RNR, 0 },
	{ "wc,status=REM_ACCESS_ERR,nth=3", IBV_WC_REM_ACCESS_ERR, SHCA_SYNDROME_ACCESS,
	  IBV_EVENT_QP_ACCESS_ERR },
	{ "wc,status=REM_INV_REQ_ERR,opcode=rdma_read", IBV_WC_REM_INV_REQ_ERR,
	  SHCA_SYNDROME_INVALID, IBV_EVENT_QP_REQ_ERR },
};

IN_A_CHILD(a_failed_completion_takes_the_qp_and_its_peer_as_a_real_one_does)
{
	const struct failure *failure = f->row;

	inject(f, failure->name);
	shca_make_impatient(&f->a);
	shca_pair(f, IBV_QPT_RC);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_fill(f->b.buffer, 8, 1);
	shca_submit(&f->a, IBV_WR_RDMA_READ, 8);
	shca_expect_failure(&f->a, failure->status, failure->vendor_err);
	shca_expect_cause(f, "RDMA read.*injected");
	shca_assert_zeros(f->a.buffer, 8);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect(&f->a, IBV_WC_WR_FLUSH_ERR);
	if (failure->event)
		shca_expect_event(&f->b, failure->event, f->b.qp);
	shca_expect_state(&f->b, failure->event ? IBV_QPS_ERR : IBV_QPS_RTS);
}

#define ROUNDS 400
#define BLOCK 5000

IN_A_CHILD(rc_delivers_intact_data_once_under_loss)
{
	uint64_t timeouts, duplicates;

	inject(f, "drop,rate=0.02");
	f->a.setup.attr.timeout = 8;
	f->a.setup.attr.retry_cnt = 7;
	shca_pair(f, IBV_QPT_RC);
	timeouts = shca_port_counter(&f->a, "hw_counters/local_ack_timeout_err");
	duplicates = shca_port_counter(&f->a, "hw_counters/duplicate_request");
	for (uint32_t round = 0; round < ROUNDS; round++) {
		shca_post_recv(&f->b, SHCA_PAGE, BLOCK);
		shca_post_recv(&f->b, 4 * SHCA_PAGE, BLOCK);
		shca_fill(f->a.buffer, BLOCK, round);
		shca_submit(&f->a, IBV_WR_SEND, BLOCK);
		shca_submit(&f->a, IBV_WR_SEND, 100);
		shca_expect(&f->a, IBV_WC_SUCCESS);
		shca_expect(&f->a, IBV_WC_SUCCESS);
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, BLOCK);
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, 100);
		shca_assert_filled(f->b.buffer + SHCA_PAGE, BLOCK, round);

		shca_prepare(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->wr.atomic.compare_add = 1;
		shca_complete(&f->a);
		assert_int_equal(*(uint64_t *)(void *)f->a.buffer, round);
	}
	assert_true(shca_port_counter(&f->a, "hw_counters/local_ack_timeout_err") >= timeouts + 10);
	assert_true(shca_port_counter(&f->a, "hw_counters/duplicate_request") > duplicates);
}

/* Tells the parent which of 64 datagrams came. */
static void lose_datagrams(struct shca_fixture *f, struct shca_peer *parent)
{
	uint64_t arrived = 0;
	struct ibv_wc wc;

	inject(f, "drop,rate=0.3,opcode=send");
	shca_pair(f, IBV_QPT_UD);
	for (uint32_t i = 0; i < 64; i++) {
		if (!i || arrived >> (i - 1) & 1)
			shca_post_recv(&f->b, 0, SHCA_PAGE);
		shca_post_recv(&f->b, 0, SHCA_PAGE);
		shca_perform(&f->a, IBV_WR_SEND, 8);
		shca_perform(&f->a, IBV_WR_SEND_WITH_IMM, 8);
		for (wc = shca_poll(f->b.cq); !(wc.wc_flags & IBV_WC_WITH_IMM);
		     wc = shca_poll(f->b.cq))
			arrived |= 1ULL << i;
	}
	shca_tell(parent, &arrived, sizeof(arrived));
}

static uint64_t arrivals(struct shca_fixture *f, const char *seed)
{
	struct shca_peer *peer;
	uint64_t arrived;

	setenv("SOFTHCA_SEED", seed, 1);
	peer = shca_fork(f, lose_datagrams);
	unsetenv("SOFTHCA_SEED");
	shca_hear(peer, &arrived, sizeof(arrived));
	shca_join(peer);
	return arrived;
}

static void one_seed_loses_the_same_messages_every_time(struct shca_fixture *f)
{
	uint64_t first = arrivals(f, "5");

	assert_in_range(__builtin_popcountll(first), 30, 58);
	assert_int_equal(arrivals(f, "5"), first);
	assert_int_not_equal(arrivals(f, "6"), first);
	shca_expect_cause(f, "dropped.*injected");
}

IN_A_CHILD(a_delay_holds_each_request_back)
{
	uint64_t start;

	inject(f, "delay,us=30000");
	shca_pair(f, IBV_QPT_RC);
	start = shca_now_us();
	shca_assert_delivers(&f->a, &f->b);
	assert_true(shca_now_us() - start >= 30000);
}

static enum ibv_port_state port_state(struct shca_end *end)
{
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(end->context, 1, &port), 0);
	return port.state;
}

static void expect_port_event(struct shca_end *end, enum ibv_event_type type)
{
	struct ibv_async_event event;

	assert_true(shca_readable(end->context->async_fd, true));
	assert_int_equal(ibv_get_async_event(end->context, &event), 0);
	assert_int_equal(event.event_type, type);
	assert_int_equal(event.element.port_num, type == IBV_EVENT_DEVICE_FATAL ? 0 : 1);
	ibv_ack_async_event(&event);
}

static void a_port_that_comes_back_in_time_loses_nothing(struct shca_fixture *f)
{
	struct shca_end *other;

	f->a.setup.attr.timeout = 17;
	shca_pair(f, IBV_QPT_RC);
	other = shca_sibling(&f->a);
	shca_make_impatient(other);
	shca_connect(other, shca_sibling(&f->b));
	shca_fault_command("add port-down");
	expect_port_event(&f->a, IBV_EVENT_PORT_ERR);
	expect_port_event(&f->b, IBV_EVENT_PORT_ERR);
	assert_int_equal(port_state(&f->a), IBV_PORT_DOWN);

	shca_submit(other, IBV_WR_RDMA_WRITE, 8);
	shca_expect_failure(other, IBV_WC_RETRY_EXC_ERR, SHCA_SYNDROME_RETRY);
	shca_expect_cause(f, "injected by the rule 'port-down'");
	shca_fill(f->a.buffer, 8, 1);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_assert_zeros(f->b.buffer, 8);

	shca_fault_command("clear");
	expect_port_event(&f->a, IBV_EVENT_PORT_ACTIVE);
	expect_port_event(&f->b, IBV_EVENT_PORT_ACTIVE);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, 8, 1);
}

static void be_partitioned(struct shca_fixture *f, struct shca_peer *parent)
{
	inject(f, "partition,peer=127.0.0.1");
	shca_passive_peer(f, parent);
	shca_assert_zeros(f->b.buffer, 8);
}

static void a_partition_also_stops_what_its_process_would_receive(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, be_partitioned);

	shca_make_impatient(&f->a);
	shca_connect_to(&f->a, peer);
	shca_fill(f->a.buffer, 8, 1);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect_failure(&f->a, IBV_WC_RETRY_EXC_ERR, SHCA_SYNDROME_RETRY);
	shca_expect_cause(f, "injected by the rule 'partition");
	shca_meet(peer);
	shca_join(peer);
}

IN_A_CHILD(a_fatal_device_flushes_everything_and_can_be_opened_again)
{
	shca_open_end(&f->a);
	shca_move(&f->a, IBV_QPS_INIT);
	shca_post_recv(&f->a, 0, 8);
	shca_fault_command("add device-fatal");
	expect_port_event(&f->a, IBV_EVENT_DEVICE_FATAL);
	shca_expect(&f->a, IBV_WC_WR_FLUSH_ERR);
	shca_assert_refused(ibv_alloc_pd(f->a.context), EIO);
	shca_expect_cause(f, "DEVICE_FATAL.*injected");

	shca_open_end(&f->b);
	shca_connect(&f->b, shca_sibling(&f->b));
	shca_perform(&f->b, IBV_WR_RDMA_WRITE, 8);
	shca_fault_command("clear");
}

static struct ibv_mr *register_page(struct ibv_pd *pd, uint32_t seed)
{
	void *page =
		mmap(NULL, SHCA_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr = ibv_reg_mr(pd, page, SHCA_PAGE, IBV_ACCESS_LOCAL_WRITE);

	assert_non_null(mr);
	shca_fill(page, SHCA_PAGE, seed);
	return mr;
}

static void expect_page_to_stay(struct shca_end *end, const struct ibv_mr *mr, uint32_t seed)
{
	assert_int_equal(munmap(mr->addr, SHCA_PAGE), 0);
	shca_prepare(end, IBV_WR_RDMA_WRITE, 64)->wr.rdma.remote_addr = (uintptr_t)end->buffer;
	end->wr.wr.rdma.rkey = end->mr->rkey;
	end->sge = (struct ibv_sge){ (uintptr_t)mr->addr, 64, mr->lkey };
	shca_complete(end);
	shca_assert_filled(end->buffer, 64, seed);
}

IN_A_CHILD(regions_stay_pinned_while_a_fatal_context_is_open_and_after)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *failed = ibv_open_device(devices[0]);
	struct ibv_pd *failed_pd = ibv_alloc_pd(failed);
	struct ibv_mr *failed_mr = register_page(failed_pd, 0), *mrs[20];
	struct ibv_async_event event;

	shca_fault_command("add device-fatal");
	assert_int_equal(ibv_get_async_event(failed, &event), 0);
	assert_int_equal(event.event_type, IBV_EVENT_DEVICE_FATAL);
	ibv_ack_async_event(&event);
	shca_expect_cause(f, "DEVICE_FATAL.*injected");

	shca_open_end(&f->b);
	shca_connect(&f->b, shca_sibling(&f->b));
	for (uint32_t i = 0; i < SHCA_COUNT(mrs); i++)
		mrs[i] = register_page(f->b.pd, i);
	expect_page_to_stay(&f->b, mrs[1], 1);
	assert_int_equal(ibv_dereg_mr(failed_mr), 0);
	expect_page_to_stay(&f->b, mrs[2], 2);
	assert_int_equal(ibv_dealloc_pd(failed_pd), 0);
	assert_int_equal(ibv_close_device(failed), 0);
	expect_page_to_stay(&f->b, mrs[3], 3);
	expect_page_to_stay(&f->b, mrs[19], 19);
	for (uint32_t i = 0; i < SHCA_COUNT(mrs); i++)
		assert_int_equal(ibv_dereg_mr(mrs[i]), 0);
	ibv_free_device_list(devices);
	shca_fault_command("clear");
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_verb_fails_once_and_leaves_nothing_behind),
	SHCA_TABLE(a_failed_completion_takes_the_qp_and_its_peer_as_a_real_one_does, failures),
	SHCA_TEST(rc_delivers_intact_data_once_under_loss),
	SHCA_TEST(one_seed_loses_the_same_messages_every_time),
	SHCA_TEST(a_delay_holds_each_request_back),
	SHCA_TEST(a_port_that_comes_back_in_time_loses_nothing),
	SHCA_TEST(a_partition_also_stops_what_its_process_would_receive),
	SHCA_TEST(a_fatal_device_flushes_everything_and_can_be_opened_again),
	SHCA_TEST(regions_stay_pinned_while_a_fatal_context_is_open_and_after),
};

SHCA_MAIN(tests)
