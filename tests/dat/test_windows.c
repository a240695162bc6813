/* Remote memory regions: b binds, and a uses the key. */
#include <sys/mman.h>

#include "tests/dat/fixture.h"

#define START 1000
#define LENGTH 200

static void expect_bound(struct shca_dat *f, DAT_RMR_HANDLE rmr, DAT_DTO_COMPLETION_STATUS status)
{
	DAT_EVENT event = shca_expect_event(f->b.request, DAT_RMR_BIND_COMPLETION_EVENT);
	DAT_RMR_BIND_COMPLETION_EVENT_DATA done = event.event_data.rmr_completion_event_data;

	assert_ptr_equal(done.rmr_handle, rmr);
	assert_int_equal(done.user_cookie.as_64, 42);
	shca_returns(done.status, status);
}

static DAT_RMR_CONTEXT bind_window(struct shca_dat *f, DAT_RMR_HANDLE rmr, size_t length)
{
	DAT_LMR_TRIPLET range = shca_local(&f->b, START, length);
	DAT_RMR_CONTEXT key;

	shca_ok(dat_rmr_bind(rmr, f->b.lmr, &range, DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, f->b.ep,
			     SHCA_COOKIE(42), 0, &key));
	expect_bound(f, rmr, DAT_RMR_BIND_SUCCESS);
	return key;
}

static void expect_write(struct shca_dat *f, DAT_RMR_CONTEXT key, size_t length,
			 DAT_DTO_COMPLETION_STATUS status)
{
	DAT_RMR_TRIPLET target = { (uintptr_t)f->b.buffer + START, length, key };
	DAT_LMR_TRIPLET source = shca_local(&f->a, 0, length);

	shca_pattern(f->a.buffer, length, key);
	memset(f->b.buffer + START, 0, length);
	shca_ok(dat_ep_post_rdma_write(f->a.ep, 1, &source, SHCA_COOKIE(1), &target, 0));
	shca_expect_dto(f->a.request, 1, status);
	assert_int_equal(!memcmp(f->b.buffer + START, f->a.buffer, length),
			 status == DAT_DTO_SUCCESS);
}

static DAT_RMR_PARAM param_of(DAT_RMR_HANDLE rmr)
{
	DAT_RMR_PARAM param;

	shca_ok(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, &param));
	return param;
}

static DAT_RMR_HANDLE window(struct shca_dat *f, DAT_RMR_SCOPE scope)
{
	DAT_RMR_HANDLE rmr;

	if (scope == DAT_RMR_SCOPE_EP)
		shca_ok(dat_rmr_create_for_ep(f->pz, &rmr));
	else
		shca_ok(dat_rmr_create(f->pz, &rmr));
	assert_int_equal(param_of(rmr).rmr_scope, scope);
	return rmr;
}

static void reconnect(struct shca_dat *f)
{
	shca_renew_ep(f, &f->a, NULL, NULL);
	shca_renew_ep(f, &f->b, NULL, NULL);
	shca_connect(f);
}

static void window_exposes_its_range_and_no_more(void **state)
{
	struct shca_dat *f = *state;

	for (DAT_RMR_SCOPE scope = DAT_RMR_SCOPE_EP; scope <= DAT_RMR_SCOPE_PZ; scope++) {
		reconnect(f);

		DAT_RMR_HANDLE rmr = window(f, scope);
		DAT_RMR_CONTEXT key = bind_window(f, rmr, LENGTH);

		assert_int_equal(param_of(rmr).rmr_context, key);
		assert_int_equal(param_of(rmr).lmr_triplet.segment_length, LENGTH);
		shca_refused(dat_lmr_free(f->b.lmr), INVALID_STATE, INVALID_STATE_LMR_IN_USE,
			     "1 bound RMR");
		expect_write(f, key, LENGTH, DAT_DTO_SUCCESS);
		/* Soft-RoCE checks a write against the region only, not against the window. */
		if (!shca_is_soft_roce(f))
			expect_write(f, key, LENGTH + 1, DAT_DTO_ERR_REMOTE_ACCESS);
		shca_ok(dat_rmr_free(rmr));
	}
	shca_ok(dat_lmr_free(f->b.lmr));
}

static void rebinding_and_unbinding_end_the_old_key(void **state)
{
	struct shca_dat *f = *state;

	for (int round = 0; round < 4; round++) {
		reconnect(f);

		DAT_RMR_HANDLE rmr = window(f, round % 2);
		DAT_RMR_CONTEXT old = bind_window(f, rmr, LENGTH);
		DAT_RMR_CONTEXT new = bind_window(f, rmr, round < 2 ? 2 * LENGTH : 0);

		if (round < 2) {
			expect_write(f, new, 2 * LENGTH, DAT_DTO_SUCCESS);
		} else {
			assert_int_equal(param_of(rmr).lmr_triplet.segment_length, 0);
			bind_window(f, rmr, 0);
		}
		expect_write(f, old, LENGTH, DAT_DTO_ERR_REMOTE_ACCESS);
		shca_ok(dat_rmr_free(rmr));
	}
}

static void zone_window_serves_later_endpoints_and_endpoint_window_moves(void **state)
{
	struct shca_dat *f = *state;
	DAT_RMR_HANDLE for_ep = window(f, DAT_RMR_SCOPE_EP);
	DAT_RMR_CONTEXT zone_key = bind_window(f, window(f, DAT_RMR_SCOPE_PZ), LENGTH);
	DAT_RMR_CONTEXT first_key = bind_window(f, for_ep, LENGTH);

	f->a.ep = f->b.ep = NULL;
	reconnect(f);
	expect_write(f, zone_key, LENGTH, DAT_DTO_SUCCESS);
	expect_write(f, bind_window(f, for_ep, LENGTH), LENGTH, DAT_DTO_SUCCESS);
	expect_write(f, first_key, LENGTH, DAT_DTO_ERR_REMOTE_ACCESS);
}

static void send_with_invalidate_ends_the_binding(void **state)
{
	struct shca_dat *f = *state;
	DAT_RMR_HANDLE rmr = window(f, DAT_RMR_SCOPE_EP);
	DAT_LMR_TRIPLET message = shca_local(&f->a, 0, 8);
	DAT_RMR_CONTEXT key = 0;

	shca_refused(
		dat_ep_post_send_with_invalidate(f->a.ep, 1, NULL, SHCA_COOKIE(0), 0, DAT_TRUE, 1),
		INVALID_PARAMETER, INVALID_ARG3, "(iov) is NULL");
	for (int round = 0; round < 2; round++) {
		key = bind_window(f, rmr, LENGTH);
		for (DAT_BOOLEAN invalidate = DAT_FALSE; invalidate <= DAT_TRUE; invalidate++) {
			expect_write(f, key, LENGTH, DAT_DTO_SUCCESS);
			shca_post_recv(&f->b, 0, 8, 5);
			shca_ok(dat_ep_post_send_with_invalidate(
				f->a.ep, 1, &message, SHCA_COOKIE(6), 0, invalidate, key));
			shca_expect_dto(f->a.request, 6, DAT_DTO_SUCCESS);

			DAT_DTO_COMPLETION_EVENT_DATA got =
				shca_expect_dto(f->b.recv, 5, DAT_DTO_SUCCESS);

			assert_int_equal(got.operation, invalidate ? DAT_DTO_RECEIVE_WITH_INVALIDATE
								   : DAT_DTO_RECEIVE);
			assert_int_equal(got.rmr_context, invalidate ? key : 0);
		}
	}
	assert_int_equal(param_of(rmr).rmr_context, 0);
	expect_write(f, key, LENGTH, DAT_DTO_ERR_REMOTE_ACCESS);
	shca_ok(dat_lmr_free(f->b.lmr));
}

static void read_lands_in_a_window_or_a_region(void **state)
{
	struct shca_dat *f = *state;
	DAT_RMR_TRIPLET sink = { (uintptr_t)f->b.buffer + START, LENGTH,
				 bind_window(f, window(f, DAT_RMR_SCOPE_PZ), LENGTH) };
	DAT_RMR_TRIPLET source = shca_remote(&f->a, 0, LENGTH);
	DAT_RMR_TRIPLET plain = shca_remote(&f->b, 0, LENGTH);

	shca_pattern(f->a.buffer, LENGTH, 8);
	shca_ok(dat_ep_post_rdma_read_to_rmr(f->b.ep, &sink, SHCA_COOKIE(1), &source, 0));
	shca_ok(dat_ep_post_rdma_read_to_rmr(f->b.ep, &plain, SHCA_COOKIE(2), &source, 0));
	shca_expect_dto(f->b.request, 1, DAT_DTO_SUCCESS);
	shca_expect_dto(f->b.request, 2, DAT_DTO_SUCCESS);
	assert_memory_equal(f->b.buffer + START, f->a.buffer, LENGTH);
	assert_memory_equal(f->b.buffer, f->a.buffer, LENGTH);

	sink.virtual_address++;
	shca_refused(dat_ep_post_rdma_read_to_rmr(f->b.ep, &sink, SHCA_COOKIE(0), &source, 0),
		     INVALID_PARAMETER, INVALID_ARG2, "are outside the 200");
	plain.rmr_context =
		shca_lmr_param(shca_register(f, f->pz, f->b.buffer, LENGTH, DAT_MEM_PRIV_READ_FLAG))
			.rmr_context;
	shca_refused(dat_ep_post_rdma_read_to_rmr(f->b.ep, &plain, SHCA_COOKIE(0), &source, 0),
		     PRIVILEGES_VIOLATION, PRIVILEGES_WRITE, "allows no writing");
}

static void failed_binds_leave_the_window_unbound(void **state)
{
	struct shca_dat *f = *state;
	const DAT_MEM_PRIV_FLAGS all = DAT_MEM_PRIV_ALL_FLAG;
	DAT_LMR_HANDLE read_only =
		shca_register(f, f->pz, f->b.buffer, LENGTH, DAT_MEM_PRIV_READ_FLAG);
	DAT_LMR_TRIPLET range = shca_local(&f->b, 0, LENGTH),
			beyond = shca_local(&f->b, 1, SHCA_BUFFER_SIZE);
	DAT_RMR_HANDLE rmr = window(f, DAT_RMR_SCOPE_PZ), foreign;
	DAT_RMR_CONTEXT key;
	DAT_PZ_HANDLE pz;

	shca_refused(dat_rmr_create(f->pz, NULL), INVALID_PARAMETER, INVALID_ARG2, "(rmr) is NULL");
	shca_refused(dat_rmr_create_for_ep(f->b.ep, &foreign), INVALID_HANDLE, INVALID_HANDLE_PZ,
		     "is of type EP");
	shca_refused(dat_rmr_query(rmr, DAT_RMR_FIELD_ALL, NULL), INVALID_PARAMETER, INVALID_ARG3,
		     "(param) is NULL");
	shca_refused(dat_rmr_free(read_only), INVALID_HANDLE, INVALID_HANDLE_RMR, "is of type LMR");
	shca_refused(dat_rmr_bind(rmr, f->b.lmr, &range, all, 0, f->b.ep, SHCA_COOKIE(0), 0, &key),
		     INVALID_STATE, INVALID_STATE_EP_UNCONNECTED, "must be CONNECTED");
	shca_connect(f);
	shca_refused(dat_rmr_bind(rmr, f->b.lmr, &beyond, all, 0, f->b.ep, SHCA_COOKIE(0), 0, &key),
		     INVALID_PARAMETER, INVALID_ARG3, "outside the LMR");
	shca_refused(dat_rmr_bind(rmr, read_only, &range, all, 0, f->b.ep, SHCA_COOKIE(0), 0, &key),
		     PRIVILEGES_VIOLATION, PRIVILEGES_WRITE, "LOCAL_WRITE");
	shca_ok(dat_pz_create(f->ia, &pz));
	shca_ok(dat_rmr_create(pz, &foreign));
	shca_refused(
		dat_rmr_bind(foreign, f->b.lmr, &range, all, 0, f->b.ep, SHCA_COOKIE(0), 0, &key),
		PROTECTION_VIOLATION, NO_SUBTYPE, "another PZ");

	shca_ok(dat_ep_disconnect(f->b.ep, DAT_CLOSE_ABRUPT_FLAG));
	shca_ok(dat_rmr_bind(rmr, f->b.lmr, &range, all, 0, f->b.ep, SHCA_COOKIE(42), 0, &key));
	expect_bound(f, rmr, DAT_RMR_BIND_FAILURE);
	assert_int_equal(param_of(rmr).rmr_context, 0);
	shca_ok(dat_lmr_free(f->b.lmr));
}

static void expect_read(struct shca_dat *f, const uint8_t *bytes, DAT_RMR_CONTEXT key)
{
	DAT_RMR_TRIPLET source = { (uintptr_t)bytes, LENGTH, key };
	DAT_LMR_TRIPLET sink = shca_local(&f->a, 0, LENGTH);

	memset(f->a.buffer, 0, LENGTH);
	shca_ok(dat_ep_post_rdma_read(f->a.ep, 1, &sink, SHCA_COOKIE(1), &source, 0));
	shca_expect_dto(f->a.request, 1, DAT_DTO_SUCCESS);
	assert_memory_equal(f->a.buffer, bytes, LENGTH);
}

static DAT_RETURN bind_to_read(struct shca_dat *f, DAT_RMR_HANDLE rmr, DAT_LMR_HANDLE lmr,
			       const uint8_t *bytes, DAT_RMR_CONTEXT *key)
{
	DAT_LMR_TRIPLET range = { (uintptr_t)bytes, LENGTH, shca_lmr_param(lmr).lmr_context };

	return dat_rmr_bind(rmr, lmr, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA,
			    f->b.ep, SHCA_COOKIE(42), 0, key);
}

static void region_without_a_write_privilege_takes_windows(void **state)
{
	struct shca_dat *f = *state;
	DAT_LMR_HANDLE lmr =
		shca_register(f, f->pz, f->b.buffer, LENGTH, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	DAT_RMR_CONTEXT key;

	shca_pattern(f->b.buffer, LENGTH, 3);
	for (DAT_RMR_SCOPE scope = DAT_RMR_SCOPE_EP; scope <= DAT_RMR_SCOPE_PZ; scope++) {
		DAT_RMR_HANDLE rmr = window(f, scope);

		shca_ok(bind_to_read(f, rmr, lmr, f->b.buffer, &key));
		expect_bound(f, rmr, DAT_RMR_BIND_SUCCESS);
		expect_read(f, f->b.buffer, key);
		shca_ok(dat_rmr_free(rmr));
	}
	shca_ok(dat_lmr_free(lmr));
}

static void read_only_memory_can_be_read_but_takes_no_window(void **state)
{
	struct shca_dat *f = *state;
	uint8_t *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	DAT_RMR_HANDLE rmr = window(f, DAT_RMR_SCOPE_PZ);
	DAT_RMR_CONTEXT key;

	shca_pattern(page, LENGTH, 4);
	assert_int_equal(mprotect(page, 4096, PROT_READ), 0);

	DAT_LMR_HANDLE lmr = shca_register(f, f->pz, page, LENGTH, DAT_MEM_PRIV_READ_FLAG);

	expect_read(f, page, shca_lmr_param(lmr).rmr_context);
	shca_refused(bind_to_read(f, rmr, lmr, page, &key), INVALID_PARAMETER, INVALID_ARG2,
		     "read-only");
	assert_int_equal(param_of(rmr).rmr_context, 0);
	shca_ok(dat_lmr_free(lmr));
	munmap(page, 4096);
}

SHCA_DAT_MAIN(SHCA_DAT_TEST(window_exposes_its_range_and_no_more),
	      SHCA_DAT_TEST(rebinding_and_unbinding_end_the_old_key),
	      SHCA_CONNECTED_TEST(zone_window_serves_later_endpoints_and_endpoint_window_moves),
	      SHCA_CONNECTED_TEST(send_with_invalidate_ends_the_binding),
	      SHCA_CONNECTED_TEST(read_lands_in_a_window_or_a_region),
	      SHCA_CONNECTED_TEST(region_without_a_write_privilege_takes_windows),
	      SHCA_CONNECTED_TEST(read_only_memory_can_be_read_but_takes_no_window),
	      SHCA_DAT_TEST(failed_binds_leave_the_window_unbound))
