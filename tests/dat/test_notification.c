/* Notification objects: waiting, descriptors and agents. */
#include <poll.h>
#include <semaphore.h>

#include "tests/dat/fixture.h"

static bool is_readable(int fd, int microseconds)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, microseconds / 1000) == 1;
}

static void cno_names_each_enabled_evd_that_has_news(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_PARAM evd_param;
	DAT_CNO_HANDLE cno;
	DAT_CNO_PARAM param;
	DAT_EVD_HANDLE evd;

	shca_ok(dat_cno_create(f->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	shca_ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
	assert_int_equal(param.proxy_type, DAT_PROXY_TYPE_NONE);
	assert_ptr_equal(param.ia_handle, f->ia);
	shca_ok(dat_evd_modify_cno(f->b.recv, cno));
	shca_ok(dat_evd_query(f->b.recv, DAT_EVD_FIELD_CNO, &evd_param));
	assert_ptr_equal(evd_param.cno_handle, cno);
	shca_returns(dat_cno_wait(cno, SHCA_MOMENT, &evd), DAT_QUEUE_EMPTY);
	assert_null(evd);

	shca_ok(dat_evd_disable(f->b.recv));
	for (int i = 0; i < 2; i++) {
		shca_post_recv(&f->b, 0, 8, i);
		shca_post_send(&f->a, 8, i, 0);
		shca_expect_dto(f->a.request, i, DAT_DTO_SUCCESS);
	}
	shca_returns(dat_cno_wait(cno, SHCA_MOMENT, &evd), DAT_QUEUE_EMPTY);
	shca_ok(dat_evd_enable(f->b.recv));
	/* One event for each notification leaves none behind. */
	for (int i = 0; i < 2; i++) {
		shca_ok(dat_cno_wait(cno, SHCA_PATIENCE, &evd));
		assert_ptr_equal(evd, f->b.recv);
		shca_expect_dto(evd, i, DAT_DTO_SUCCESS);
	}
	shca_refused(dat_cno_free(cno), INVALID_STATE, INVALID_STATE_CNO_IN_USE,
		     "still used by 1 EVD");
	shca_ok(dat_evd_modify_cno(f->b.recv, NULL));
	shca_ok(dat_cno_free(cno));
}

static void cno_calls_check_their_arguments(void **state)
{
	struct shca_dat *f = *state;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	DAT_FD fd;

	shca_refused(dat_cno_create(f->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, NULL), INVALID_PARAMETER,
		     INVALID_ARG3, "(cno) is NULL");
	shca_refused(dat_cno_fd_create(f->ia, NULL, &cno), INVALID_PARAMETER, INVALID_ARG2,
		     "(fd) is NULL");
	shca_ok(dat_cno_fd_create(f->ia, &fd, &cno));
	shca_refused(dat_cno_query(cno, DAT_CNO_FIELD_ALL, NULL), INVALID_PARAMETER, INVALID_ARG3,
		     "(param) is NULL");
	shca_refused(dat_cno_wait(cno, 0, NULL), INVALID_PARAMETER, INVALID_ARG3, "(evd) is NULL");
	shca_refused(dat_cno_trigger(f->pz, &evd), INVALID_HANDLE, INVALID_HANDLE_CNO,
		     "is of type PZ");
	shca_refused(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL), INVALID_STATE,
		     INVALID_STATE_CNO_IN_USE, "by its descriptor");
	shca_refused(dat_evd_modify_cno(f->a.recv, f->pz), INVALID_HANDLE, INVALID_HANDLE_CNO,
		     "is of type PZ");
	shca_refused(dat_evd_enable(cno), INVALID_HANDLE, INVALID_HANDLE1, "is of type CNO");
	shca_refused(dat_evd_disable(cno), INVALID_HANDLE, INVALID_HANDLE1, "is of type CNO");
}

static void expect_trigger(DAT_CNO_HANDLE cno, int fd, DAT_EVD_HANDLE wanted)
{
	DAT_EVD_HANDLE evd;

	assert_true(is_readable(fd, SHCA_PATIENCE));
	shca_ok(dat_cno_trigger(cno, &evd));
	assert_ptr_equal(evd, wanted);
}

static void descriptor_is_readable_for_completions_and_connection_events(void **state)
{
	struct shca_dat *f = *state;
	DAT_CNO_PARAM param;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	DAT_FD fd;

	shca_ok(dat_cno_fd_create(f->ia, &fd, &cno));
	shca_ok(dat_cno_query(cno, DAT_CNO_FIELD_PROXY, &param));
	assert_int_equal(param.proxy_type, DAT_PROXY_TYPE_FD);
	assert_int_equal(param.proxy.fd, fd);
	shca_ok(dat_evd_modify_cno(f->b.recv, cno));
	shca_ok(dat_evd_modify_cno(f->b.connect, cno));
	for (int i = 0; i < 20; i++) {
		shca_returns(dat_cno_trigger(cno, &evd), DAT_QUEUE_EMPTY);
		assert_false(is_readable(fd, 0));
		shca_post_recv(&f->b, 0, 8, i);
		shca_post_send(&f->a, 8, i, DAT_COMPLETION_SUPPRESS_FLAG);
		expect_trigger(cno, fd, f->b.recv);
		shca_expect_dto(f->b.recv, i, DAT_DTO_SUCCESS);
	}
	shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_trigger(cno, fd, f->b.connect);
	/* An event that the program leaves queued does not keep it awake. */
	shca_returns(dat_cno_trigger(cno, &evd), DAT_QUEUE_EMPTY);
	assert_false(is_readable(fd, 0));
}

struct agent_call {
	sem_t called;
	DAT_EVD_HANDLE evd;
};

static void agent(void *data, DAT_EVD_HANDLE evd)
{
	struct agent_call *call = data;

	call->evd = evd;
	sem_post(&call->called);
}

static void agent_is_called_once_for_each_setting(void **state)
{
	struct shca_dat *f = *state;
	struct agent_call call;
	const DAT_OS_WAIT_PROXY_AGENT proxy = { &call, agent };
	DAT_CNO_PARAM param;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;

	sem_init(&call.called, 0, 0);
	shca_ok(dat_cno_create(f->ia, proxy, &cno));
	shca_ok(dat_evd_modify_cno(f->b.recv, cno));
	for (int i = 0; i < 3; i++) {
		shca_ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
		assert_int_equal(param.proxy_type, DAT_PROXY_TYPE_AGENT);
		shca_post_recv(&f->b, 0, 8, i);
		shca_post_send(&f->a, 8, i, DAT_COMPLETION_SUPPRESS_FLAG);
		sem_wait(&call.called);
		assert_ptr_equal(call.evd, f->b.recv);
		shca_ok(dat_cno_query(cno, DAT_CNO_FIELD_ALL, &param));
		assert_int_equal(param.proxy_type, DAT_PROXY_TYPE_NONE);
		shca_ok(dat_cno_wait(cno, 0, &evd));
		shca_expect_dto(evd, i, DAT_DTO_SUCCESS);
		shca_ok(dat_cno_modify_agent(cno, proxy));
	}
	shca_ok(dat_cno_modify_agent(cno, DAT_OS_WAIT_PROXY_AGENT_NULL));
	shca_exchange(f);
	assert_int_equal(sem_trywait(&call.called), -1);
}

SHCA_DAT_MAIN(SHCA_CONNECTED_TEST(cno_names_each_enabled_evd_that_has_news),
	      SHCA_DAT_TEST(cno_calls_check_their_arguments),
	      SHCA_CONNECTED_TEST(descriptor_is_readable_for_completions_and_connection_events),
	      SHCA_CONNECTED_TEST(agent_is_called_once_for_each_setting))
