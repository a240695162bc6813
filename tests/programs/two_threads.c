/* One thread sends while another receives. It is built with ThreadSanitizer, and has no race. */
#include <pthread.h>

#include "tests/lib/fixture.h"

#define MESSAGES 200
#define LENGTH 100

static void *receive(void *end)
{
	for (int i = 0; i < MESSAGES; i++) {
		shca_post_recv(end, 0, LENGTH);
		shca_expect(end, IBV_WC_SUCCESS);
	}
	return NULL;
}

static void sends_between_threads_are_no_race(struct shca_fixture *f)
{
	pthread_t receiver;

	f->a.setup.attr.rnr_retry = 7;
	f->causes_expected = true; /* a wait for a receive may be remarked on */
	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->a.buffer, LENGTH, 1);
	assert_int_equal(pthread_create(&receiver, NULL, receive, &f->b), 0);
	for (int i = 0; i < MESSAGES; i++)
		shca_perform(&f->a, IBV_WR_SEND, LENGTH);
	assert_int_equal(pthread_join(receiver, NULL), 0);
	assert_memory_equal(f->b.buffer, f->a.buffer, LENGTH);
}

static const struct shca_test tests[] = {
	SHCA_TEST(sends_between_threads_are_no_race),
};

SHCA_MAIN(tests)
