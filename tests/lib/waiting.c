/* Waits for completions, states and events. */
#include <poll.h>
#include <time.h>
#include <unistd.h>

#include "tests/lib/fixture.h"

#define DEADLINE_MS 20000
/* How long it takes to be sure enough that nothing happens. */
#define SHORT_WHILE_MS 5
#define ROUNDS_BEFORE_SLEEP 1000

uint64_t shca_now_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

void shca_keep_waiting(struct shca_wait *wait, const char *what)
{
	if (!wait->rounds++)
		wait->deadline_us = shca_now_us() + DEADLINE_MS * 1000ULL;
	else if (shca_now_us() > wait->deadline_us)
		shca_fail("waited %d s for %s", DEADLINE_MS / 1000, what);
	if (wait->rounds > ROUNDS_BEFORE_SLEEP)
		usleep(50);
}

struct ibv_wc shca_poll(struct ibv_cq *cq)
{
	struct shca_wait wait = { 0 };
	struct ibv_wc wc;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &wc)) == 0)
		shca_keep_waiting(&wait, "a completion");
	assert_int_equal(count, 1);
	return wc;
}

struct ibv_wc shca_expect(struct shca_end *end, enum ibv_wc_status status)
{
	struct ibv_wc wc = shca_poll(end->cq);

	if (wc.status != status)
		shca_fail("request %llu completed with \"%s\", and not with \"%s\"",
			  (unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status),
			  ibv_wc_status_str(status));
	return wc;
}

void shca_expect_failure(struct shca_end *end, enum ibv_wc_status status, uint32_t vendor_err)
{
	bool reliable = end->setup.type != IBV_QPT_UC && end->setup.type != IBV_QPT_UD;
	struct ibv_wc wc = shca_expect(end, status);

	assert_int_equal(wc.wr_id, end->wr.wr_id);
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	if (vendor_err)
		assert_int_equal(wc.vendor_err, vendor_err);
	shca_expect_state(end, reliable ? IBV_QPS_ERR : IBV_QPS_SQE);
}

void shca_expect_nothing(struct shca_end *end)
{
	struct ibv_wc wc;

	usleep(SHORT_WHILE_MS * 1000);
	if (ibv_poll_cq(end->cq, 1, &wc))
		shca_fail("request %llu completed (%s), and nothing should have",
			  (unsigned long long)wc.wr_id, ibv_wc_status_str(wc.status));
}

void shca_expect_state(struct shca_end *end, enum ibv_qp_state state)
{
	struct shca_wait wait = { 0 };
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	for (;;) {
		assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_STATE, &init), 0);
		if (attr.qp_state == state)
			return;
		shca_keep_waiting(&wait, "the QP to be in the expected state");
	}
}

bool shca_readable(int fd, bool patient)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	return poll(&wanted, 1, patient ? DEADLINE_MS : SHORT_WHILE_MS) == 1;
}

void shca_expect_event(struct shca_end *end, enum ibv_event_type type, const void *element)
{
	struct ibv_async_event event;

	if (!shca_readable(end->context->async_fd, true))
		shca_fail("the event \"%s\" did not come", ibv_event_type_str(type));
	assert_int_equal(ibv_get_async_event(end->context, &event), 0);
	ibv_ack_async_event(&event);
	assert_string_equal(ibv_event_type_str(event.event_type), ibv_event_type_str(type));
	if (element)
		assert_ptr_equal(event.element.qp, element);
}

void shca_expect_access_error(struct shca_end *a, struct shca_end *b)
{
	shca_expect_failure(a, IBV_WC_REM_ACCESS_ERR, SHCA_SYNDROME_ACCESS);
	shca_expect_event(b, IBV_EVENT_QP_ACCESS_ERR, b->qp);
	shca_expect_state(b, IBV_QPS_ERR);
}

void shca_expect_invalid_request(struct shca_end *a, struct shca_end *b)
{
	shca_expect_failure(a, IBV_WC_REM_INV_REQ_ERR, SHCA_SYNDROME_INVALID);
	shca_expect_event(b, IBV_EVENT_QP_REQ_ERR, b->qp);
	shca_expect_state(b, IBV_QPS_ERR);
}
