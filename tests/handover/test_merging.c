/* Short writes that are merged arrive in order, and none is held back for good. */
#include <unistd.h>

#include "tests/handover/target.h"

#define LIST 20
#define BURST 60
#define TAIL 30	   /* unsignalled writes that end a stream */
#define STREAM 100 /* bursts */

static long merged(void)
{
	return shca_status_sum("fast_path_requests") - shca_status_sum("handovers");
}

/* ---- Lists ---- */

/* Write @i puts 16 + i bytes at 8 * i, so that each overwrites a part of the one before. */
static void post_list(struct shca_end *end, int bad)
{
	struct ibv_send_wr wr[LIST], *refused;
	struct ibv_sge sge[LIST];

	for (int i = 0; i < LIST; i++) {
		wr[i] = *shca_prepare(end, IBV_WR_RDMA_WRITE, 16 + i);
		sge[i] = end->sge;
		sge[i].addr += 64UL * i;
		wr[i].sg_list = &sge[i];
		wr[i].wr_id = i;
		wr[i].wr.rdma.remote_addr += 8UL * i;
		wr[i].wr.rdma.rkey += i == bad;
		wr[i].next = i + 1 < LIST ? &wr[i + 1] : NULL;
	}
	assert_int_equal(ibv_post_send(end->qp, wr, &refused), 0);
}

static void check_list(struct shca_fixture *f, const struct shca_target *target, uint32_t seed,
		       int bad)
{
	uint8_t wanted[64 * LIST] = { 0 }, found[sizeof(wanted)];

	shca_fill(f->a.buffer, sizeof(wanted), seed);
	shca_poke(target, 0, wanted, sizeof(wanted));
	post_list(&f->a, bad);
	for (int i = 0; i < LIST; i++) {
		enum ibv_wc_status failure = i == bad ? IBV_WC_REM_ACCESS_ERR : IBV_WC_WR_FLUSH_ERR;

		assert_int_equal(shca_expect(&f->a, i < bad ? IBV_WC_SUCCESS : failure).wr_id, i);
		if (i < bad)
			memcpy(wanted + 8UL * i, f->a.buffer + 64UL * i, 16 + i);
	}
	shca_peek(target, 0, found, sizeof(found));
	assert_memory_equal(found, wanted, sizeof(wanted));
}

/* With no receives, which the failure would flush. */
static void only_poll(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	while (!ibv_poll_cq(f->b.cq, 1, &(struct ibv_wc){ 0 }))
		;
}

static void a_list_is_stored_in_order_up_to_its_first_failure(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, only_poll);
	struct shca_wait wait = { 0 };
	uint32_t seed = 0;

	for (bool last = false; !last; shca_keep_waiting(&wait, "merged writes")) {
		last = merged() > 0;
		for (int i = 0; i < STREAM; i++)
			check_list(f, &target, seed++, LIST);
	}
	check_list(f, &target, seed, LIST / 2);
	shca_expect_cause(f, "rkey");
}

/* ---- Writes that are posted one by one ---- */

static void write_count(struct shca_end *end, uint64_t *count, unsigned int flags)
{
	shca_prepare(end, IBV_WR_RDMA_WRITE, sizeof(*count))->send_flags = IBV_SEND_INLINE | flags;
	end->sge.addr = (uintptr_t)count;
	++*count;
	shca_post(end);
}

static void write_stream(struct shca_end *end, uint64_t *count)
{
	for (int burst = 0; burst < STREAM; burst++) {
		for (int i = 1; i <= BURST; i++)
			write_count(end, count, i == BURST ? IBV_SEND_SIGNALED : 0);
		shca_expect(end, IBV_WC_SUCCESS);
	}
}

/* Ends with writes that are probably being held. */
static uint64_t write_until_merged(struct shca_end *end)
{
	struct shca_wait wait = { 0 };
	uint64_t count = 0;

	for (; merged() <= 0; shca_keep_waiting(&wait, "merged writes"))
		write_stream(end, &count);
	write_stream(end, &count);
	for (int i = 0; i < TAIL; i++)
		write_count(end, &count, 0);
	return count;
}

static uint64_t count_at(const struct shca_target *target)
{
	uint64_t count;

	shca_peek(target, 0, &count, sizeof(count));
	return count;
}

static void held_writes_go_out_with_no_further_call(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_passive_peer);
	uint64_t count = write_until_merged(&f->a);

	for (struct shca_wait wait = { 0 }; count_at(&target) != count;)
		shca_keep_waiting(&wait, "the last write");
}

static void poll_once(struct shca_fixture *f)
{
	assert_int_equal(ibv_poll_cq(f->a.cq, 1, &(struct ibv_wc){ 0 }), 0);
}

static void arm(struct shca_fixture *f)
{
	assert_int_equal(ibv_req_notify_cq(f->a.cq, 0), 0);
}

static void fail_qp(struct shca_fixture *f)
{
	shca_move(&f->a, IBV_QPS_ERR);
}

static void destroy_qp(struct shca_fixture *f)
{
	shca_release(f, f->a.qp);
}

static void deregister(struct shca_fixture *f)
{
	shca_release(f, f->a.mr);
}

static const struct call {
	const char *name;
	void (*make)(struct shca_fixture *f);
} calls[] = {
	{ "ibv_poll_cq", poll_once },	{ "ibv_req_notify_cq", arm },
	{ "ibv_modify_qp", fail_qp },	{ "ibv_destroy_qp", destroy_qp },
	{ "ibv_dereg_mr", deregister },
};

static void held_writes_go_out_before_a_call_returns(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_passive_peer);
	uint64_t count = write_until_merged(&f->a);

	((const struct call *)f->row)->make(f);
	assert_int_equal(count_at(&target), count);
}

static const struct ending {
	const char *name;
	bool closes_device;
} endings[] = { { "with the device open", false }, { "after closing it with its QP", true } };

static void write_and_exit(struct shca_fixture *f, struct shca_peer *parent)
{
	uint64_t count;

	shca_connect_to(&f->b, parent);
	count = write_until_merged(&f->b);
	if (((const struct ending *)f->row)->closes_device)
		assert_int_equal(ibv_close_device(f->b.context), 0);
	shca_tell(parent, &count, sizeof(count));
	exit(0);
}

static void held_writes_go_out_before_an_exit(struct shca_fixture *f)
{
	struct shca_target writer = shca_start_target(f, write_and_exit);
	uint64_t count;

	shca_join(writer.peer);
	shca_hear(writer.peer, &count, sizeof(count));
	assert_memory_equal(f->a.buffer, &count, sizeof(count));
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_list_is_stored_in_order_up_to_its_first_failure),
	SHCA_TEST(held_writes_go_out_with_no_further_call),
	SHCA_TABLE(held_writes_go_out_before_a_call_returns, calls),
	SHCA_TABLE(held_writes_go_out_before_an_exit, endings),
};

SHCA_MAIN(tests)
