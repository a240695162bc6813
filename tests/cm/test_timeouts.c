/* The connection manager's timeouts, which take as long as the kernel's. */
#include <poll.h>

#include "tests/cm/cm_fixture.h"

#define TIMEOUT_US 68000000
#define PATIENCE_MS 95000

static void expect_timeout(struct rdma_cm_id *id, enum rdma_cm_event_type type, uint64_t began)
{
	struct pollfd watched = { .fd = id->channel->fd, .events = POLLIN };

	assert_int_equal(poll(&watched, 1, PATIENCE_MS), 1);
	assert_true(shca_now_us() - began >= TIMEOUT_US);
	shca_cm_expect(id, type, -ETIMEDOUT);
}

/* One test, so that the waits overlap. */
static void what_gets_no_answer_times_out(struct shca_fixture *f)
{
	uint64_t began = shca_now_us();
	struct shca_cm_pair connected = shca_cm_established(f);
	struct shca_cm_pair lookup = shca_cm_requested(f, RDMA_PS_UDP);
	struct rdma_cm_id *full = shca_cm_id(f, RDMA_PS_TCP), *queued, *dropped, *distant;
	struct rdma_conn_param param = { 0 };

	assert_int_equal(rdma_disconnect(connected.client), 0);
	assert_int_equal(rdma_listen(full, 1), 0);
	queued = shca_cm_client(f, full, "127.0.0.1");
	dropped = shca_cm_client(f, full, "127.0.0.1");
	assert_int_equal(rdma_connect(queued, &param), 0);
	assert_int_equal(rdma_connect(dropped, &param), 0);
	/* The other ids are on the first device. */
	distant = shca_cm_client(f, shca_cm_listener(f, RDMA_PS_TCP, "127.0.0.2"), "127.0.0.2");
	shca_fault_command("add port-down,device=softhca1");
	assert_int_equal(rdma_connect(distant, &param), 0);
	shca_expect_cause(f, "note .*is stalled: the peer did not answer DISCONNECTED");

	expect_timeout(connected.client, RDMA_CM_EVENT_DISCONNECTED, began);
	shca_expect_cause(f, "did not answer DISCONNECTED with rdma_disconnect");
	expect_timeout(lookup.client, RDMA_CM_EVENT_UNREACHABLE, began);
	expect_timeout(dropped, RDMA_CM_EVENT_UNREACHABLE, began);
	shca_expect_cause(f, "backlog stayed full");
	expect_timeout(distant, RDMA_CM_EVENT_UNREACHABLE, began);
	shca_expect_cause(f, "timed out: .*injected by the rule 'port-down");
	shca_cm_expect_nothing(queued);
}

static const struct shca_test tests[] = {
	SHCA_TEST(what_gets_no_answer_times_out),
};

SHCA_MAIN(tests)
