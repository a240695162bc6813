/* A stream of sends arrives whole and in order, whichever end completes each receive. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tests/handover/target.h"

#define RECEIVES 32
#define LONGEST 5000
#define STOPS 200

static const struct receiver {
	const char *name;
	bool with_srq;
} receivers[] = { { "with its own queue", false }, { "with an SRQ", true } };

/* Some are staged. The last message has one byte. */
static uint32_t length_of(uint32_t number)
{
	return 2 + number * 2654435761U % (number % 4 ? LONGEST - 2 : 64);
}

static void receive_and_check(struct shca_fixture *f, struct shca_peer *parent)
{
	uint8_t wanted[LONGEST];

	f->b.setup.with_srq = ((const struct receiver *)f->row)->with_srq;
	shca_connect_to(&f->b, parent);
	for (size_t i = 0; i < RECEIVES; i++)
		shca_post_recv(&f->b, i * LONGEST, LONGEST);
	for (uint32_t number = 0;; number++) {
		struct ibv_wc wc;

		while (!ibv_poll_cq(f->b.cq, 1, &wc))
			;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		assert_int_equal(wc.imm_data, number);
		if (wc.byte_len == 1)
			return;
		assert_int_equal(wc.byte_len, length_of(number));
		shca_fill(wanted, wc.byte_len, number);
		assert_int_equal(memcmp(f->b.buffer + wc.wr_id, wanted, wc.byte_len), 0);
		shca_post_recv(&f->b, wc.wr_id, LONGEST);
	}
}

static _Atomic int stops;

static void *stop_often(void *receiver)
{
	pid_t pid = ((const struct shca_peer *)receiver)->pid;

	for (; stops < STOPS; stops++) {
		usleep(1000 + stops);
		kill(pid, SIGSTOP);
		usleep(200);
		kill(pid, SIGCONT);
	}
	return NULL;
}

static void send_message(struct shca_end *end, uint32_t number, uint32_t length)
{
	shca_fill(end->buffer, length, number);
	shca_prepare(end, IBV_WR_SEND_WITH_IMM, length)->imm_data = number;
	shca_complete(end);
}

static void sends_keep_their_order_while_the_receiver_is_stopped_often(struct shca_fixture *f)
{
	struct shca_peer *receiver = shca_start_target(f, receive_and_check).peer;
	struct shca_wait wait = { 0 };
	uint32_t number = 0;
	pthread_t thread;

	for (; !shca_status_sum("handovers"); shca_keep_waiting(&wait, "handovers"))
		for (int i = 0; i < 1000; i++, number++)
			send_message(&f->a, number, length_of(number));
	stops = 0;
	assert_int_equal(pthread_create(&thread, NULL, stop_often, receiver), 0);
	for (; stops < STOPS; number++)
		send_message(&f->a, number, length_of(number));
	assert_int_equal(pthread_join(thread, NULL), 0);
	send_message(&f->a, number, 1);
	shca_join(receiver);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(sends_keep_their_order_while_the_receiver_is_stopped_often, receivers),
};

SHCA_MAIN(tests)
