/* rdma_cm while a fault rule has a port down, or a way cut. */
#include <unistd.h>

#include "tests/cm/cm_fixture.h"

#define FIRST "127.0.0.1"
#define SECOND "127.0.0.2" /* on softhca1 */
#define PATIENT_MS 20000

static const struct cut {
	const char *name;
	const char *command;
} cuts[] = {
	{ "the own port", "add port-down,device=softhca0" },
	{ "the peer's port", "add port-down,device=softhca1" },
	{ "a partition", "add partition,peer=127.0.0.1,device=softhca1" },
};

static void cut(struct shca_fixture *f)
{
	f->causes_expected = true;
	shca_fault_command(f->row ? ((const struct cut *)f->row)->command : cuts[0].command);
}

static void resolve_address(struct shca_fixture *f, struct rdma_cm_id *id, int timeout_ms)
{
	assert_int_equal(rdma_resolve_addr(id, shca_cm_ip(f, FIRST, 0), shca_cm_ip(f, SECOND, 7),
					   timeout_ms),
			 0);
}

static void an_address_is_resolved_only_if_the_way_is_back_in_time(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_TCP);
	uint64_t start;

	cut(f);
	start = shca_now_us();
	resolve_address(f, id, 60);
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_ERROR, -ETIMEDOUT);
	assert_true(shca_now_us() - start >= 50000);
	shca_expect_cause(f, "ADDR_ERROR.*injected by the rule");

	resolve_address(f, id, PATIENT_MS);
	shca_cm_expect_nothing(id);
	shca_fault_command("clear");
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void only_infiniband_needs_its_port_for_a_route(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_TCP);

	resolve_address(f, id, PATIENT_MS);
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	cut(f);
	assert_int_equal(rdma_resolve_route(id, 10), 0);
	if (!shca_cm_on_roce()) {
		shca_cm_expect(id, RDMA_CM_EVENT_ROUTE_ERROR, -ETIMEDOUT);
		shca_expect_cause(f, "ROUTE_ERROR.*injected by the rule");
		assert_int_equal(rdma_resolve_route(id, PATIENT_MS), 0);
	}
	shca_fault_command("clear");
	shca_cm_expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

/* The step that was just taken has its event at @id only once the way is back. */
static struct shca_cm_news expect_late(struct rdma_cm_id *id, enum rdma_cm_event_type type)
{
	shca_cm_expect_nothing(id);
	shca_fault_command("clear");
	return shca_cm_expect(id, type, 0);
}

static void each_step_of_a_connection_waits_for_the_way(struct shca_fixture *f)
{
	struct rdma_cm_id *listener = shca_cm_listener(f, RDMA_PS_TCP, SECOND), *server;
	struct rdma_cm_id *client = shca_cm_id(f, RDMA_PS_TCP);
	struct rdma_conn_param param = { .qp_num = 5 };

	shca_cm_resolve(client, shca_cm_ip(f, FIRST, 0),
			shca_cm_ip(f, SECOND, shca_cm_port(listener)));
	cut(f);
	assert_int_equal(rdma_connect(client, &param), 0);
	shca_expect_cause(f, "rdma_cm's messages .* are lost, injected");
	server = shca_cm_own(f, expect_late(listener, RDMA_CM_EVENT_CONNECT_REQUEST).event.id);

	cut(f);
	assert_int_equal(rdma_accept(server, &param), 0);
	expect_late(client, RDMA_CM_EVENT_CONNECT_RESPONSE);

	cut(f);
	assert_int_equal(rdma_establish(client), 0);
	expect_late(server, RDMA_CM_EVENT_ESTABLISHED);

	cut(f);
	assert_int_equal(rdma_disconnect(client), 0);
	expect_late(server, RDMA_CM_EVENT_DISCONNECTED);
}

static void infiniband_forgets_the_groups_of_a_port_that_is_down(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_UDP);
	struct sockaddr *old = shca_cm_ip(f, "239.0.0.1", 0), *new = shca_cm_ip(f, "239.0.0.2", 0);

	assert_int_equal(rdma_bind_addr(id, shca_cm_ip(f, FIRST, 0)), 0);
	assert_int_equal(rdma_join_multicast(id, old, old), 0);
	shca_cm_expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	usleep(150000); /* with no rule, the agent stops looking */
	cut(f);
	if (!shca_cm_on_roce()) {
		struct shca_cm_news news =
			shca_cm_expect(id, RDMA_CM_EVENT_MULTICAST_ERROR, -ENETRESET);

		assert_ptr_equal(news.event.param.ud.private_data, old);
		shca_expect_cause(f, "MULTICAST_ERROR.*injected");
	}
	assert_int_equal(rdma_join_multicast(id, new, new), 0);
	if (shca_cm_on_roce())
		shca_cm_expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0);
	else
		shca_cm_expect(id, RDMA_CM_EVENT_MULTICAST_ERROR, -ETIMEDOUT);
	shca_fault_command("clear");
	assert_int_equal(rdma_leave_multicast(id, old), 0);
	assert_int_equal(rdma_leave_multicast(id, new), 0);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(an_address_is_resolved_only_if_the_way_is_back_in_time, cuts),
	SHCA_TEST(only_infiniband_needs_its_port_for_a_route),
	SHCA_TABLE(each_step_of_a_connection_waits_for_the_way, cuts),
	SHCA_TEST(infiniband_forgets_the_groups_of_a_port_that_is_down),
};

SHCA_MAIN(tests)
