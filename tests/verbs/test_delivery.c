/* When the bytes of a send are stored, and in which order completions come. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/lib/peer.h"

/* What mlx5 carries in its CQE. */
#define IN_CQE 32

static const struct send {
	const char *name;
	enum ibv_qp_type type;
	uint32_t length;
} stored_sends[] = {
	{ "RC, just too long for the CQE", IBV_QPT_RC, IN_CQE + 1 },
	{ "RC, 512 B", IBV_QPT_RC, 512 },
	{ "UC, 512 B", IBV_QPT_UC, 512 },
	{ "UD, 8 B", IBV_QPT_UD, 8 },
};

static void send_one(struct shca_fixture *f, uint32_t length)
{
	shca_post_recv(&f->b, 0, SHCA_PAGE);
	shca_fill(f->a.buffer, length, 1);
	shca_perform(&f->a, IBV_WR_SEND, length);
}

static void a_send_is_stored_without_a_poll_and_not_again_by_it(struct shca_fixture *f)
{
	const struct send *send = f->row;
	struct shca_wait wait = { 0 };
	uint8_t *bytes;

	shca_pair(f, send->type);
	bytes = f->b.buffer + (send->type == IBV_QPT_UD ? SHCA_GRH : 0);
	send_one(f, send->length);
	/* Only on RC does the sender's success say that the message has arrived. */
	while (send->type != IBV_QPT_RC && !((volatile uint8_t *)bytes)[send->length - 1])
		shca_keep_waiting(&wait, "the last byte");
	shca_assert_filled(bytes, send->length, 1);
	shca_fill(bytes, send->length, 2);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(bytes, send->length, 2);
}

static void another_qp_reads_what_was_sent_and_writes_over_it(struct shca_fixture *f)
{
	struct shca_end *other;

	shca_pair(f, IBV_QPT_RC);
	other = shca_sibling(&f->a);
	shca_connect(other, shca_sibling(&f->b));
	send_one(f, 512);
	memset(other->buffer, 0, 512);
	shca_perform(other, IBV_WR_RDMA_READ, 512);
	shca_assert_filled(other->buffer, 512, 1);
	shca_fill(other->buffer, 512, 2);
	shca_perform(other, IBV_WR_RDMA_WRITE, 512);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, 512, 2);
}

static const struct teardown {
	const char *name;
	uint32_t length;
	enum ibv_qp_state state;
	bool unmaps;
} teardowns[] = {
	{ "8 B, after an error", 8, IBV_QPS_ERR, false },
	{ "8 B, after a reset", 8, IBV_QPS_RESET, false },
	{ "8 B, in RTS", 8, IBV_QPS_RTS, false },
	{ "8 B, unmapped", 8, IBV_QPS_ERR, true },
	{ "512 B, after an error", 512, IBV_QPS_ERR, false },
	{ "512 B, unmapped", 512, IBV_QPS_ERR, true },
};

static void a_send_that_is_never_polled_is_not_stored_by_the_teardown(struct shca_fixture *f)
{
	const struct teardown *teardown = f->row;

	shca_pair(f, IBV_QPT_RC);
	send_one(f, teardown->length);
	shca_fill(f->b.buffer, SHCA_PAGE, 2);
	if (teardown->unmaps)
		shca_unmap_unseen(f->b.buffer);
	shca_move(&f->b, teardown->state);
	shca_release(f, f->b.mr);
	shca_release(f, f->b.qp);
	shca_release(f, f->b.cq);
	if (!teardown->unmaps)
		shca_assert_filled(f->b.buffer, SHCA_PAGE, 2);
	shca_assert_zeros(f->b.buffer + SHCA_PAGE, SHCA_PAGE);
}

static void a_send_in_the_cqe_is_stored_by_its_poll_whatever_came_between(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	send_one(f, IN_CQE);
	shca_move(&f->b, IBV_QPS_ERR);
	shca_release(f, f->b.mr);
	shca_assert_zeros(f->b.buffer, IN_CQE);
	assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, IN_CQE);
	shca_assert_filled(f->b.buffer, IN_CQE, 1);
}

/* ---- A completion comes before the reply to its request ---- */

#define ROUNDS 3000

static const struct exchange {
	const char *name;
	uint32_t length;
	bool polls_in_thread;
	bool replies_on_another_qp;
	bool that_qp_posts_first; /* and so takes the mark that the CQ keeps for one QP */
} exchanges[] = {
	{ "small", 8, false, false, false },
	{ "large", 8192, false, false, false },
	{ "small, polled by another thread", 8, true, false, false },
	{ "large, polled by another thread", 8192, true, false, false },
	{ "on another QP", 400, false, true, false },
	{ "small, from the CQ's second QP", 8, false, true, true },
};

/* Sleeps as a daemon does, so that being woken takes the core from the sender. */
static enum ibv_wc_opcode next_opcode(struct shca_end *end)
{
	struct ibv_cq *fired;
	struct ibv_wc wc;
	void *context;

	while (ibv_poll_cq(end->cq, 1, &wc) < 1) {
		if (ibv_req_notify_cq(end->cq, 0) || ibv_poll_cq(end->cq, 1, &wc) > 0)
			break;
		if (!ibv_get_cq_event(end->channel, &fired, &context))
			ibv_ack_cq_events(fired, 1);
	}
	return wc.status == IBV_WC_SUCCESS ? wc.opcode : IBV_WC_DRIVER1;
}

/* Returns the end that carries the replies. */
static struct shca_end *connect_for_replies(struct shca_end *end, struct shca_peer *peer)
{
	struct shca_end *other;

	end->setup.with_channel = true;
	shca_connect_to(end, peer);
	if (!((const struct exchange *)end->fixture->row)->replies_on_another_qp)
		return end;
	other = shca_sibling(end);
	shca_connect_to(other, peer);
	return other;
}

static void reply_to_each(struct shca_fixture *f, struct shca_peer *parent)
{
	struct shca_end *replier = connect_for_replies(&f->b, parent);

	shca_post_recv(&f->b, 8 * SHCA_PAGE, 8192);
	shca_meet(parent);
	for (int i = 0; i < ROUNDS; i++) {
		while (next_opcode(&f->b) != IBV_WC_RECV)
			;
		shca_post_recv(&f->b, 8 * SHCA_PAGE, 8192);
		shca_submit(replier, IBV_WR_SEND, 8);
	}
	shca_meet(parent);
}

struct judge {
	struct shca_end *end;
	atomic_int rounds, in_order;
};

static void judge_round(struct judge *judge)
{
	enum ibv_wc_opcode first = next_opcode(judge->end), second = next_opcode(judge->end);

	judge->in_order += first == IBV_WC_SEND && second == IBV_WC_RECV;
	judge->rounds++;
}

static void *judge_all(void *judge)
{
	for (int i = 0; i < ROUNDS; i++)
		judge_round(judge);
	return NULL;
}

static void a_completion_comes_before_the_reply_to_its_request(struct shca_fixture *f)
{
	const struct exchange *exchange = f->row;
	struct shca_peer *peer = shca_fork(f, reply_to_each);
	struct shca_end *receiver = connect_for_replies(&f->a, peer);
	struct judge judge = { .end = &f->a };
	bool threaded = exchange->polls_in_thread;
	pthread_t thread;

	shca_meet(peer);
	if (exchange->that_qp_posts_first)
		shca_perform(receiver, IBV_WR_RDMA_WRITE, 8);
	if (threaded)
		assert_int_equal(pthread_create(&thread, NULL, judge_all, &judge), 0);
	for (int i = 0; i < ROUNDS; i++) {
		struct shca_wait wait = { 0 };

		shca_post_recv(receiver, 8 * SHCA_PAGE, 8);
		shca_submit(&f->a, IBV_WR_SEND, exchange->length);
		if (!threaded)
			judge_round(&judge);
		while (judge.rounds <= i)
			shca_keep_waiting(&wait, "the other thread");
	}
	if (threaded)
		pthread_join(thread, NULL);
	shca_meet(peer);
	shca_join(peer);
	assert_int_equal(judge.in_order, ROUNDS);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_send_is_stored_without_a_poll_and_not_again_by_it, stored_sends),
	SHCA_TEST(another_qp_reads_what_was_sent_and_writes_over_it),
	SHCA_TABLE(a_send_that_is_never_polled_is_not_stored_by_the_teardown, teardowns),
	SHCA_TEST(a_send_in_the_cqe_is_stored_by_its_poll_whatever_came_between),
	SHCA_TABLE(a_completion_comes_before_the_reply_to_its_request, exchanges),
};

SHCA_MAIN(tests)
