/* Short writes that are merged arrive in order, and none waits for another. */
#include <signal.h>
#include <sys/wait.h>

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

static void write_and_die(struct shca_fixture *f, struct shca_peer *parent)
{
	struct shca_wait wait = { 0 };
	uint64_t count = 0, last;

	shca_connect_to(&f->b, parent);
	for (; !shca_status_sum("handovers"); shca_keep_waiting(&wait, "handovers"))
		write_stream(&f->b, &count);
	last = count + (uint64_t)STREAM * BURST + TAIL;
	shca_tell(parent, &last, sizeof(last));
	write_stream(&f->b, &count);
	while (count < last)
		write_count(&f->b, &count, 0);
	raise(SIGKILL);
}

static void the_last_writes_of_a_stream_survive_their_process(struct shca_fixture *f)
{
	struct shca_target writer = shca_start_target(f, write_and_die);
	uint64_t last;

	shca_hear(writer.peer, &last, sizeof(last));
	assert_int_equal(waitid(P_PID, writer.peer->pid, &(siginfo_t){ 0 }, WEXITED | WNOWAIT), 0);
	assert_memory_equal(f->a.buffer, &last, sizeof(last));
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_list_is_stored_in_order_up_to_its_first_failure),
	SHCA_TEST(the_last_writes_of_a_stream_survive_their_process),
};

SHCA_MAIN(tests)
