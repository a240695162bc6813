/* A call that comes in the wrong state is refused and explained, whatever fault rules there are. */
#include "tests/cm/cm_fixture.h"

#define PATIENT_MS 20000

static void resolve_address(struct shca_fixture *f, struct rdma_cm_id *id)
{
	assert_int_equal(rdma_resolve_addr(id, shca_cm_ip(f, "127.0.0.1", 0),
					   shca_cm_ip(f, "127.0.0.1", 7), PATIENT_MS),
			 0);
}

static void an_id_that_is_resolving_its_address_cannot_listen(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_TCP);

	shca_fault_command("add port-down");
	resolve_address(f, id);
	shca_assert_fails(rdma_listen(id, 1), EINVAL);
	shca_fault_command("clear");
	shca_expect_cause(f, "rdma_listen failed .*the id is still resolving its address");
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static void an_injected_failure_does_not_hide_a_missing_address(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_TCP);
	int result, err;

	assert_int_equal(rdma_bind_addr(id, shca_cm_ip(f, "127.0.0.1", 0)), 0);
	shca_fault_command("add cm,event=ROUTE_ERROR");
	result = rdma_resolve_route(id, PATIENT_MS);
	err = errno;
	shca_fault_command("clear");
	assert_int_equal(result, -1);
	assert_int_equal(err, EINVAL);
	shca_expect_cause(f, "the id is bound, and has no resolved destination");
	shca_cm_expect_nothing(id);
}

static void an_injected_failure_does_not_hide_a_missing_route(struct shca_fixture *f)
{
	struct rdma_cm_id *id = shca_cm_id(f, RDMA_PS_TCP);
	int result, err;

	resolve_address(f, id);
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	shca_fault_command("add cm,event=REJECTED");
	result = rdma_connect(id, &(struct rdma_conn_param){ .qp_num = 1 });
	err = errno;
	shca_fault_command("clear");
	assert_int_equal(result, -1);
	assert_int_equal(err, EINVAL);
	shca_expect_cause(f, "the id has resolved its address, but no route");
	shca_cm_expect_nothing(id);
}

static const struct shca_test tests[] = {
	SHCA_TEST(an_id_that_is_resolving_its_address_cannot_listen),
	SHCA_TEST(an_injected_failure_does_not_hide_a_missing_address),
	SHCA_TEST(an_injected_failure_does_not_hide_a_missing_route),
};

SHCA_MAIN(tests)
