/* Event dispatchers, and the threads that wait on them. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "tests/dat/fixture.h"

struct waiter {
	pthread_t thread;
	DAT_HANDLE handle;
	DAT_COUNT threshold;
	DAT_RETURN ret;
	DAT_EVENT event;
	DAT_COUNT remaining;
};

static void *wait_on_evd(void *argument)
{
	struct waiter *w = argument;

	w->ret = dat_evd_wait(w->handle, DAT_TIMEOUT_INFINITE, w->threshold, &w->event,
			      &w->remaining);
	return NULL;
}

static void *wait_on_cno(void *argument)
{
	struct waiter *w = argument;

	w->ret = dat_cno_wait(w->handle, DAT_TIMEOUT_INFINITE, &w->event.evd_handle);
	return NULL;
}

static void start_waiter(struct waiter *w, DAT_EVD_HANDLE evd, DAT_COUNT threshold)
{
	DAT_UINT64 earlier;

	shca_ok(dat_ib_query_counters(evd, DCNT_EVD_WAIT_BLOCKED, &earlier, 1));
	*w = (struct waiter){ .handle = evd, .threshold = threshold };
	assert_int_equal(pthread_create(&w->thread, NULL, wait_on_evd, w), 0);
	shca_await_waiter(evd);
}

static DAT_RETURN join(struct waiter *w)
{
	pthread_join(w->thread, NULL);
	return w->ret;
}

static DAT_EVENT *software(uintptr_t value)
{
	static DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT };

	event.event_data.software_event_data.pointer = (void *)value;
	return &event;
}

static void expect_software(DAT_EVD_HANDLE evd, uintptr_t value)
{
	DAT_EVENT event;

	shca_ok(dat_evd_dequeue(evd, &event));
	assert_int_equal(event.event_number, DAT_SOFTWARE_EVENT);
	assert_ptr_equal(event.event_data.software_event_data.pointer, value);
}

static DAT_EVD_PARAM evd_param(DAT_EVD_HANDLE evd)
{
	DAT_EVD_PARAM param;

	shca_ok(dat_evd_query(evd, DAT_EVD_FIELD_ALL, &param));
	return param;
}

static void create_and_query_check_their_arguments(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_PARAM param = evd_param(f->arrivals);
	DAT_EVD_HANDLE evd;

	assert_ptr_equal(param.ia_handle, f->ia);
	assert_int_equal(param.evd_qlen, SHCA_QLEN);
	assert_int_equal(param.evd_flags, DAT_EVD_CR_FLAG);
	assert_int_equal(param.evd_state & 0xf, DAT_EVD_STATE_ENABLED | DAT_EVD_STATE_WAITABLE);
	shca_refused(dat_evd_query(f->pz, DAT_EVD_FIELD_ALL, &param), INVALID_HANDLE,
		     INVALID_HANDLE1, "is of type PZ");
	shca_refused(dat_evd_create(f->ia, f->attr.max_evd_qlen + 1, NULL, DAT_EVD_DTO_FLAG, &evd),
		     INVALID_PARAMETER, INVALID_ARG2, "(max_cqe)");
	shca_refused(dat_evd_create(f->ia, 1, f->pz, DAT_EVD_DTO_FLAG, &evd), INVALID_HANDLE,
		     INVALID_HANDLE_CNO, "is of type PZ");
	shca_refused(dat_evd_create(f->ia, 1, NULL, 0, &evd), INVALID_PARAMETER, INVALID_ARG4,
		     "flags is 0");
	shca_refused(dat_evd_free(f->a.recv), INVALID_STATE, INVALID_STATE_EVD_IN_USE,
		     "still used by 1");
	shca_refused(dat_evd_free(f->async), INVALID_STATE, INVALID_STATE_EVD_IN_USE, "IA(s)");
}

static void software_events_keep_their_order_up_to_the_length(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE evd = shca_evd(f, 5, DAT_EVD_SOFTWARE_FLAG);
	DAT_EVENT event = { .event_number = DAT_DTO_COMPLETION_EVENT };

	for (int i = 0; i < 5; i++)
		shca_ok(dat_evd_post_se(evd, software(i)));
	shca_refused(dat_evd_post_se(evd, software(9)), QUEUE_FULL, NO_SUBTYPE, "its length is 5");
	shca_refused(dat_evd_post_se(evd, &event), INVALID_PARAMETER, INVALID_ARG2,
		     "not DAT_SOFTWARE_EVENT");
	shca_refused(dat_evd_resize(evd, 4), INVALID_STATE, INVALID_STATE_EVD_IN_USE,
		     "5 events are queued");
	shca_refused(dat_evd_resize(evd, 0), INVALID_PARAMETER, INVALID_ARG2, "length is 0");
	expect_software(evd, 0);
	shca_ok(dat_evd_resize(evd, 40));
	for (int i = 5; i <= 40; i++)
		shca_ok(dat_evd_post_se(evd, software(i)));
	for (int i = 1; i <= 40; i++)
		expect_software(evd, i);
	shca_returns(dat_evd_dequeue(evd, &event), DAT_QUEUE_EMPTY);
	shca_refused(dat_evd_dequeue(evd, NULL), INVALID_PARAMETER, INVALID_ARG2,
		     "(event) is NULL");
}

static void resize_in_use_keeps_completions(void **state)
{
	struct shca_dat *f = *state;

	shca_post_recv(&f->b, 0, 8, 1);
	shca_post_send(&f->a, 8, 2, 0);
	shca_expect_dto(f->a.request, 2, DAT_DTO_SUCCESS);
	shca_ok(dat_evd_resize(f->b.recv, 2000));
	assert_int_equal(evd_param(f->b.recv).evd_qlen, 2000);
	shca_expect_dto(f->b.recv, 1, DAT_DTO_SUCCESS);
	shca_exchange(f);
}

static void short_evd_loses_no_completion_of_a_deep_endpoint(void **state)
{
	struct shca_dat *f = *state;

	f->b.recv = shca_evd(f, 1, DAT_EVD_DTO_FLAG);
	shca_renew_ep(f, &f->b, NULL, NULL);
	shca_connect(f);
	for (int i = 0; i < 60; i++) {
		shca_post_recv(&f->b, 0, 8, i);
		shca_post_send(&f->a, 8, i, 0);
		shca_expect_dto(f->a.request, i, DAT_DTO_SUCCESS);
	}
	for (int i = 0; i < 60; i++)
		shca_expect_dto(f->b.recv, i, DAT_DTO_SUCCESS);
	shca_expect_none(f->async);
}

static void wait_ends_at_its_threshold_and_excludes_other_readers(void **state)
{
	struct shca_dat *f = *state;
	struct waiter w;
	DAT_COUNT remaining;
	DAT_EVENT event;

	shca_refused(dat_evd_wait(f->b.recv, 0, SHCA_QLEN + 1, &event, &remaining),
		     INVALID_PARAMETER, INVALID_ARG3, "threshold is 65");
	shca_refused(dat_evd_wait(f->b.recv, 0, 1, &event, NULL), INVALID_PARAMETER, INVALID_ARG5,
		     "(remaining) is NULL");
	start_waiter(&w, f->b.recv, 3);
	for (int i = 0; i < 3; i++) {
		shca_refused(dat_evd_dequeue(f->b.recv, &event), INVALID_STATE,
			     INVALID_STATE_EVD_WAITER, "another thread");
		shca_refused(dat_evd_wait(f->b.recv, 0, 1, &event, &remaining), INVALID_STATE,
			     INVALID_STATE_EVD_WAITER, "another thread");
		shca_post_recv(&f->b, 0, 8, i);
		shca_post_send(&f->a, 8, i, 0);
		shca_expect_dto(f->a.request, i, DAT_DTO_SUCCESS);
	}
	shca_ok(join(&w));
	assert_int_equal(w.event.event_data.dto_completion_event_data.user_cookie.as_64, 0);
	assert_int_equal(w.remaining, 2);
}

static void ignore_signal(int number)
{
	(void)number;
}

static void waiter_is_woken_by_an_event_a_signal_and_the_end_of_the_evd(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE evd = shca_evd(f, 4, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	struct waiter w;

	start_waiter(&w, evd, 1);
	shca_ok(dat_evd_post_se(evd, software(7)));
	shca_ok(join(&w));
	assert_ptr_equal(w.event.event_data.software_event_data.pointer, 7);

	signal(SIGUSR1, ignore_signal);
	start_waiter(&w, evd, 1);
	while (pthread_tryjoin_np(w.thread, NULL)) {
		pthread_kill(w.thread, SIGUSR1);
		usleep(1000);
	}
	shca_returns(w.ret, DAT_CLASS_ERROR | DAT_INTERRUPTED_CALL);

	start_waiter(&w, evd, 1);
	shca_ok(dat_evd_free(evd));
	shca_returns(join(&w), DAT_CLASS_ERROR | DAT_ABORT);
}

static void unwaitable_evicts_the_waiter_even_if_cleared_at_once(void **state)
{
	struct shca_dat *f = *state;
	const DAT_RETURN unwaitable =
		DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_EVD_UNWAITABLE;
	struct waiter w;

	start_waiter(&w, f->a.recv, 1);
	shca_ok(dat_evd_set_unwaitable(f->a.recv));
	shca_ok(dat_evd_clear_unwaitable(f->a.recv));
	shca_returns(join(&w), unwaitable);
	shca_expect_none(f->a.recv);

	shca_ok(dat_evd_set_unwaitable(f->a.recv));
	assert_true(evd_param(f->a.recv).evd_state & DAT_EVD_STATE_UNWAITABLE);
	shca_returns(dat_evd_wait(f->a.recv, SHCA_PATIENCE, 1, &w.event, &w.remaining), unwaitable);
	shca_refused(dat_evd_set_unwaitable(f->pz), INVALID_HANDLE, INVALID_HANDLE1,
		     "is of type PZ");
	shca_refused(dat_evd_clear_unwaitable(f->pz), INVALID_HANDLE, INVALID_HANDLE1,
		     "is of type PZ");
}

static void only_a_solicited_message_wakes_an_endpoint_that_asks_for_that(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);
	struct waiter w;

	attr.recv_completion_flags = DAT_COMPLETION_SOLICITED_WAIT_FLAG;
	shca_renew_ep(f, &f->b, &attr, NULL);
	shca_connect(f);
	shca_post_recv(&f->b, 0, 8, 1);
	shca_post_recv(&f->b, 0, 8, 2);
	start_waiter(&w, f->b.recv, 1);
	shca_post_send(&f->a, 8, 1, 0);
	shca_expect_dto(f->a.request, 1, DAT_DTO_SUCCESS);
	usleep(SHCA_MOMENT);
	shca_post_send(&f->a, 8, 2, DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	shca_ok(join(&w));
	assert_int_equal(w.remaining, 1);
}

static void unsignalled_completion_is_queued_but_wakes_nobody(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);
	struct waiter w;

	attr.request_completion_flags = DAT_COMPLETION_UNSIGNALLED_FLAG;
	shca_renew_ep(f, &f->a, &attr, NULL);
	shca_connect(f);
	shca_post_recv(&f->b, 0, 8, 1);
	shca_post_recv(&f->b, 0, 8, 2);
	start_waiter(&w, f->a.request, 1);
	shca_post_send(&f->a, 8, 1, DAT_COMPLETION_UNSIGNALLED_FLAG);
	shca_await_waiter(f->a.request);
	shca_post_send(&f->a, 8, 2, 0);
	shca_ok(join(&w));
	assert_int_equal(w.event.event_data.dto_completion_event_data.user_cookie.as_64, 1);
	assert_int_equal(w.remaining, 1);
}

static void abrupt_close_releases_every_waiter(void **state)
{
	struct shca_dat *f = *state;
	struct waiter on_cno = { 0 };
	struct waiter on_evd;
	DAT_UINT64 polls = 0;

	shca_ok(dat_cno_create(f->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &on_cno.handle));
	shca_ok(dat_evd_modify_cno(f->b.recv, on_cno.handle));
	shca_ok(dat_ib_query_counters(f->b.recv, DCNT_EVD_DEQUEUE_POLL, &polls, 1));
	assert_int_equal(pthread_create(&on_cno.thread, NULL, wait_on_cno, &on_cno), 0);
	for (polls = 0; !polls; usleep(500))
		shca_ok(dat_ib_query_counters(f->b.recv, DCNT_EVD_DEQUEUE_POLL, &polls, 0));
	start_waiter(&on_evd, f->a.recv, 1);
	shca_ok(dat_ia_close(f->ia, DAT_CLOSE_ABRUPT_FLAG));
	f->ia = NULL;
	shca_returns(join(&on_evd), DAT_CLASS_ERROR | DAT_ABORT);
	shca_returns(join(&on_cno),
		     DAT_CLASS_ERROR | DAT_INVALID_STATE | DAT_INVALID_STATE_CNO_DEAD);
}

struct doomed {
	struct shca_dat *f;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	int calls_passed;
};

/* The cancellation is pending from the start, so it strikes at the first chance that it gets. */
static void *use_then_wait(void *argument)
{
	static struct waiter w;
	struct doomed *d = argument;

	pthread_cancel(pthread_self());
	d->calls_passed += !dat_evd_create(d->f->ia, 1, d->cno, DAT_EVD_DTO_FLAG, &w.handle);
	d->calls_passed += !dat_evd_free(w.handle);
	d->calls_passed += !dat_evd_post_se(d->evd, software(1));
	d->calls_passed += !dat_evd_dequeue(d->evd, &w.event);
	w = (struct waiter){ .handle = d->cno ? d->cno : d->evd, .threshold = 1 };
	return d->cno ? wait_on_cno(&w) : wait_on_evd(&w);
}

static void thread_is_cancelled_only_where_it_sleeps_and_leaves_no_lock_held(void **state)
{
	struct doomed d = { .f = *state };
	pthread_t thread;
	void *result;

	d.evd = shca_evd(d.f, 4, DAT_EVD_DTO_FLAG | DAT_EVD_SOFTWARE_FLAG);
	for (int round = 0; round < 2; round++) {
		d.calls_passed = 0;
		assert_int_equal(pthread_create(&thread, NULL, use_then_wait, &d), 0);
		pthread_join(thread, &result);
		assert_ptr_equal(result, PTHREAD_CANCELED);
		assert_int_equal(d.calls_passed, 4);
		shca_expect_none(d.evd);
		shca_ok(dat_cno_create(d.f->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &d.cno));
		shca_ok(dat_evd_modify_cno(d.evd, d.cno));
	}
}

SHCA_DAT_MAIN(SHCA_DAT_TEST(create_and_query_check_their_arguments),
	      SHCA_DAT_TEST(software_events_keep_their_order_up_to_the_length),
	      SHCA_CONNECTED_TEST(resize_in_use_keeps_completions),
	      SHCA_DAT_TEST(short_evd_loses_no_completion_of_a_deep_endpoint),
	      SHCA_CONNECTED_TEST(wait_ends_at_its_threshold_and_excludes_other_readers),
	      SHCA_DAT_TEST(waiter_is_woken_by_an_event_a_signal_and_the_end_of_the_evd),
	      SHCA_DAT_TEST(unwaitable_evicts_the_waiter_even_if_cleared_at_once),
	      SHCA_DAT_TEST(only_a_solicited_message_wakes_an_endpoint_that_asks_for_that),
	      SHCA_DAT_TEST(unsignalled_completion_is_queued_but_wakes_nobody),
	      SHCA_DAT_TEST(abrupt_close_releases_every_waiter),
	      SHCA_DAT_TEST(thread_is_cancelled_only_where_it_sleeps_and_leaves_no_lock_held))
