/*
 * Programs that spin on their memory for a write. Under --check a write is held until its process
 * polls, so no reply can come while its thread waits in the post.
 */
#include "tests/handover/target.h"

#define ROUNDS 100

static void await_word(struct shca_end *end, uint64_t value)
{
	struct shca_wait wait = { 0 };

	for (unsigned int spins = 1; ((volatile uint64_t *)(void *)end->buffer)[1] != value;
	     spins++)
		if (spins % 100000 == 0)
			shca_keep_waiting(&wait, "a write");
}

static void write_word(struct shca_end *end, uint64_t value)
{
	memcpy(end->buffer, &value, sizeof(value));
	shca_prepare(end, IBV_WR_RDMA_WRITE, sizeof(value))->wr.rdma.remote_addr += sizeof(value);
	shca_complete(end);
}

static void echo(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	for (uint64_t value = 1;; value++) {
		await_word(&f->b, value);
		write_word(&f->b, value);
	}
}

static void a_thread_takes_the_reply_to_its_write(struct shca_fixture *f)
{
	struct shca_wait wait = { 0 };

	shca_start_target(f, echo);
	for (uint64_t value = 1; shca_status_sum("handovers") < ROUNDS;
	     shca_keep_waiting(&wait, "handovers")) {
		for (int i = 0; i < 10 * ROUNDS; i++, value++) {
			write_word(&f->a, value);
			await_word(&f->a, value);
		}
	}
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_thread_takes_the_reply_to_its_write),
};

SHCA_MAIN(tests)
