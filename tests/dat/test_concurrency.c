/* A peer in another process, and many threads on one endpoint and one IA. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/dat/fixture.h"

#define THREADS 4
#define WRITES 500
#define CONNECTIONS 10

static _Noreturn void connect_and_sleep(DAT_CONN_QUAL qualifier)
{
	void *state;

	setenv("CMOCKA_TEST_ABORT", "1", 1);
	alarm(2 * SHCA_PATIENCE / 1000000);
	shca_set_up(&state);
	shca_start_connect(state, ((struct shca_dat *)state)->a.ep, qualifier);
	for (;;)
		pause();
}

/* This test comes first, since a child cannot use its parent's device contexts. */
static void killed_peer_ends_the_connection_and_flushes_its_work(void **state)
{
	(void)state;
	DAT_CONN_QUAL qualifier = 0;
	void *fixture;
	int pipe_ends[2];

	assert_int_equal(pipe(pipe_ends), 0);

	pid_t peer = fork();

	if (!peer) {
		close(pipe_ends[1]);
		if (read(pipe_ends[0], &qualifier, sizeof(qualifier)) > 0)
			connect_and_sleep(qualifier);
		_exit(1);
	}
	shca_set_up(&fixture);

	struct shca_dat *f = fixture;

	assert_int_equal(write(pipe_ends[1], &f->qualifier, sizeof(qualifier)), sizeof(qualifier));
	shca_post_recv(&f->b, 0, 8, 1);
	shca_ok(dat_cr_accept(shca_expect_request(f->arrivals), f->b.ep, 0, NULL));
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_ESTABLISHED);
	kill(peer, SIGKILL);
	waitpid(peer, NULL, 0);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_explained("or has exited");
	shca_expect_dto(f->b.recv, 1, DAT_DTO_ERR_FLUSHED);
	shca_tear_down(&fixture);
}

static void forked_child_cannot_harm_its_parents_objects(void **state)
{
	struct shca_dat *f = *state;
	int status;
	pid_t child = fork();

	if (!child)
		_exit(dat_ia_close(f->ia, DAT_CLOSE_ABRUPT_FLAG) == DAT_SUCCESS ||
		      !shca_was_explained("belongs to the parent process"));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	shca_exchange(f);
}

struct worker {
	pthread_t thread;
	struct shca_dat *f;
	int index;
	bool failed;
};

static atomic_int completions[THREADS * WRITES];
static atomic_int completed;

static void run_workers(struct shca_dat *f, void *(*work)(void *))
{
	struct worker workers[THREADS];

	for (int i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .f = f, .index = i };
		assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(workers[i].thread, NULL);
	for (int i = 0; i < THREADS; i++)
		shca_returns(workers[i].failed, false);
}

static void reap(struct worker *w)
{
	DAT_EVENT event;
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event.event_data.dto_completion_event_data;

	if (dat_evd_dequeue(w->f->a.request, &event)) {
		sched_yield();
		return;
	}
	w->failed |= dto->status != DAT_DTO_SUCCESS;
	completions[dto->user_cookie.as_64]++;
	completed++;
}

static void *write_and_reap(void *argument)
{
	struct worker *w = argument;

	for (int i = w->index * WRITES; i < (w->index + 1) * WRITES && !w->failed;) {
		DAT_LMR_TRIPLET source = shca_local(&w->f->a, 8 * i, 8);
		DAT_RMR_TRIPLET target = shca_remote(&w->f->b, 8 * i, 8);
		DAT_RETURN ret =
			dat_ep_post_rdma_write(w->f->a.ep, 1, &source, SHCA_COOKIE(i), &target, 0);

		if (DAT_GET_TYPE(ret) == DAT_INSUFFICIENT_RESOURCES) {
			reap(w);
			continue;
		}
		w->failed |= ret != DAT_SUCCESS;
		i++;
	}
	while (completed < THREADS * WRITES && !w->failed)
		reap(w);
	return NULL;
}

static void threads_share_an_endpoint_and_each_event_is_seen_once(void **state)
{
	struct shca_dat *f = *state;

	shca_pattern(f->a.buffer, 8 * THREADS * WRITES, 6);
	run_workers(f, write_and_reap);
	for (int i = 0; i < THREADS * WRITES; i++)
		assert_int_equal(completions[i], 1);
	assert_memory_equal(f->b.buffer, f->a.buffer, 8 * THREADS * WRITES);
}

static bool next_is(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number, DAT_EVENT *event)
{
	DAT_COUNT remaining;

	return !dat_evd_wait(evd, SHCA_PATIENCE, 1, event, &remaining) &&
	       event->event_number == number;
}

static bool connect_once(struct shca_dat *f, DAT_EVD_HANDLE evd, DAT_CONN_QUAL qualifier)
{
	DAT_EP_HANDLE active, passive;
	DAT_EVENT event;

	if (dat_ep_create(f->ia, f->pz, f->a.recv, f->a.request, evd, NULL, &active) ||
	    dat_ep_create(f->ia, f->pz, f->b.recv, f->b.request, evd, NULL, &passive) ||
	    dat_ep_connect(active, f->attr.ia_address_ptr, qualifier, SHCA_PATIENCE, 0, NULL, 0,
			   0) ||
	    !next_is(evd, DAT_CONNECTION_REQUEST_EVENT, &event) ||
	    dat_cr_accept(event.event_data.cr_arrival_event_data.cr_handle, passive, 0, NULL))
		return false;
	for (int side = 0; side < 2; side++)
		if (!next_is(evd, DAT_CONNECTION_EVENT_ESTABLISHED, &event))
			return false;
	return !dat_ep_free(active) && next_is(evd, DAT_CONNECTION_EVENT_DISCONNECTED, &event) &&
	       !dat_ep_free(passive);
}

static void *post_now_and_then(void *evd)
{
	for (uintptr_t i = 0; i < SHCA_QLEN; i++) {
		DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT,
				    .event_data.software_event_data.pointer = (void *)i };

		usleep(200);
		if (dat_evd_post_se(evd, &event))
			abort();
	}
	return NULL;
}

/* Between two events, the spinning thread has the EVD's lock to itself for long enough to skip it.
 */
static void spinning_thread_gets_anothers_events_in_order(void **state)
{
	DAT_EVD_HANDLE evd = shca_evd(*state, SHCA_QLEN, DAT_EVD_SOFTWARE_FLAG);
	DAT_EVENT event;
	pthread_t poster;

	assert_int_equal(pthread_create(&poster, NULL, post_now_and_then, evd), 0);
	for (uintptr_t i = 0; i < SHCA_QLEN; i++) {
		while (dat_evd_dequeue(evd, &event) == DAT_QUEUE_EMPTY)
			continue;
		assert_ptr_equal(event.event_data.software_event_data.pointer, (void *)i);
	}
	pthread_join(poster, NULL);
	shca_expect_none(evd);
}

static void *churn(void *argument)
{
	struct worker *w = argument;
	DAT_EVD_HANDLE evd, async = NULL;
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;
	DAT_IA_HANDLE ia;

	w->failed = dat_ia_open("ofa-v2-cma", 1, &async, &ia) ||
		    dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) ||
		    dat_evd_create(w->f->ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG,
				   &evd) ||
		    dat_psp_create_any(w->f->ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	for (int i = 0; i < CONNECTIONS && !w->failed; i++)
		w->failed = !connect_once(w->f, evd, qualifier);
	return NULL;
}

static void threads_open_connect_and_free_at_once(void **state)
{
	struct shca_dat *f = *state;

	run_workers(f, churn);
	shca_exchange(f);
}

SHCA_DAT_MAIN(cmocka_unit_test(killed_peer_ends_the_connection_and_flushes_its_work),
	      SHCA_CONNECTED_TEST(forked_child_cannot_harm_its_parents_objects),
	      SHCA_CONNECTED_TEST(threads_share_an_endpoint_and_each_event_is_seen_once),
	      SHCA_DAT_TEST(spinning_thread_gets_anothers_events_in_order),
	      SHCA_CONNECTED_TEST(threads_open_connect_and_free_at_once))
