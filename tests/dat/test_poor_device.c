/*
 * A device that lacks features, and a subnet that does not answer. Three of rdma-core's functions
 * are wrapped to play them, so these tests mean the same on any device.
 */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_cma.h>

#include "tests/dat/fixture.h"

#define WRAPPER __attribute__((visibility("default")))

static bool routes_fail;
static uint32_t inline_limit = UINT32_MAX, inline_asked;
static __typeof__(ibv_post_send) *real_post_send;
static struct ibv_context *last_context;
static bool went_inline;

/* The read limits of the first PathScale cards, and no optional feature. */
WRAPPER int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	__typeof__(ibv_query_device) *real = dlvsym(RTLD_NEXT, "ibv_query_device", "IBVERBS_1.1");
	int err = real(context, attr);

	attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = 1;
	attr->atomic_cap = IBV_ATOMIC_NONE;
	attr->max_srq = attr->max_mw = 0;
	return err;
}

WRAPPER struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	__typeof__(ibv_create_qp) *real = dlvsym(RTLD_NEXT, "ibv_create_qp", "IBVERBS_1.1");

	last_context = pd->context;
	inline_asked = attr->cap.max_inline_data;
	errno = EINVAL;
	return inline_asked > inline_limit ? NULL : real(pd, attr);
}

WRAPPER int rdma_resolve_route(struct rdma_cm_id *id, int timeout)
{
	__typeof__(rdma_resolve_route) *real = dlsym(RTLD_NEXT, "rdma_resolve_route");

	errno = ENETUNREACH;
	return routes_fail ? -1 : real(id, timeout);
}

static void defaults_fit_but_four_reads_are_refused_by_name(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);
	DAT_EP_HANDLE ep;

	shca_exchange(f);
	attr.max_rdma_read_in = attr.max_rdma_read_out = 4;
	shca_refused(dat_ep_create(f->ia, f->pz, f->a.recv, f->a.request, f->a.connect, &attr, &ep),
		     INVALID_PARAMETER, INVALID_ARG6, "max_rdma_read_in is 4, but ");
	shca_explained("allows 1 (max_qp_rd_atom)");
	shca_explained("allows 1 (max_qp_init_rd_atom)");
}

static void missing_features_are_not_advertised_and_say_so(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_ATTR attr = { 1, 1, 0 };
	DAT_LMR_TRIPLET local = shca_local(&f->a, 0, 8);
	DAT_RMR_TRIPLET remote = shca_remote(&f->b, 0, 8);
	DAT_PROVIDER_ATTR provider;
	DAT_HANDLE made;

	shca_ok(dat_ia_query(f->ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &provider));
	assert_false(provider.srq_supported);
	assert_int_equal(f->attr.max_rmrs, 0);
	assert_string_equal(provider.provider_specific_attr[1].name, DAT_IB_ATTR_FETCH_AND_ADD);
	assert_string_equal(provider.provider_specific_attr[1].value, "FALSE");

	shca_refused(dat_srq_create(f->ia, f->pz, &attr, &made), MODEL_NOT_SUPPORTED, NO_SUBTYPE,
		     "max_srq is 0");
	shca_refused(dat_rmr_create(f->pz, &made), MODEL_NOT_SUPPORTED, NO_SUBTYPE,
		     "no type 1 memory windows");
	shca_refused(dat_rmr_create_for_ep(f->pz, &made), MODEL_NOT_SUPPORTED, NO_SUBTYPE,
		     "no type 2 memory windows");
	shca_refused(
		dat_ep_post_send_with_invalidate(f->a.ep, 0, NULL, SHCA_COOKIE(0), 0, DAT_TRUE, 1),
		MODEL_NOT_SUPPORTED, NO_SUBTYPE, "cannot invalidate");
	shca_refused(dat_ib_post_fetch_and_add(f->a.ep, 1, &local, SHCA_COOKIE(0), &remote, 0),
		     MODEL_NOT_SUPPORTED, NO_SUBTYPE, "no atomics");
}

static uint32_t inline_data_of(struct shca_dat *f, DAT_QOS qos, uint32_t limit)
{
	DAT_EP_ATTR attr = shca_default_attr(f);
	DAT_EP_HANDLE ep;

	attr.qos = qos;
	inline_limit = limit;
	shca_ok(dat_ep_create(f->ia, f->pz, f->a.recv, f->a.request, f->a.connect, &attr, &ep));
	inline_limit = UINT32_MAX;
	shca_ok(dat_ep_free(ep));
	return inline_asked;
}

static void low_latency_gets_as_much_inline_data_as_the_device_has(void **state)
{
	assert_int_equal(inline_data_of(*state, DAT_QOS_BEST_EFFORT, 256), 64);
	assert_int_equal(inline_data_of(*state, DAT_QOS_LOW_LATENCY, 256), 256);
	assert_int_equal(inline_data_of(*state, DAT_QOS_LOW_LATENCY, 101), 64);
	/* One refusal says nothing about the next endpoint. */
	assert_int_equal(inline_data_of(*state, DAT_QOS_LOW_LATENCY, 256), 256);
	assert_int_equal(inline_data_of(*state, DAT_QOS_LOW_LATENCY, 0), 0);
}

static int note_post(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	went_inline = wr->send_flags & IBV_SEND_INLINE;
	return real_post_send(qp, wr, bad);
}

static bool goes_inline(struct shca_dat *f, bool sends, DAT_COUNT count, size_t length)
{
	DAT_LMR_TRIPLET local[] = { shca_local(&f->a, 0, length / count),
				    shca_local(&f->a, length, length / count) };
	DAT_RMR_TRIPLET remote = shca_remote(&f->b, 0, length);

	if (sends)
		shca_post_recv(&f->b, 0, length, 0);
	real_post_send = last_context->ops.post_send;
	last_context->ops.post_send = note_post;
	shca_ok(sends ? dat_ep_post_send(f->a.ep, count, local, SHCA_COOKIE(1), 0)
		      : dat_ep_post_rdma_write(f->a.ep, count, local, SHCA_COOKIE(1), &remote, 0));
	last_context->ops.post_send = real_post_send;
	shca_expect_dto(f->a.request, 1, DAT_DTO_SUCCESS);
	if (sends)
		shca_expect_dto(f->b.recv, 0, DAT_DTO_SUCCESS);
	return went_inline;
}

static void only_a_send_of_one_segment_goes_inline_above_64_bytes(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);

	attr.qos = DAT_QOS_LOW_LATENCY;
	attr.max_request_iov = 2;
	shca_renew_ep(f, &f->a, &attr, NULL);
	shca_connect(f);
	assert_true(goes_inline(f, true, 1, 256));
	assert_true(goes_inline(f, false, 1, 64));
	assert_false(goes_inline(f, false, 1, 65));
	assert_true(goes_inline(f, true, 2, 64));
	assert_false(goes_inline(f, true, 2, 66));
}

static void failed_route_is_event_4008_with_its_step(void **state)
{
	struct shca_dat *f = *state;

	routes_fail = true;
	shca_start_connect(f, f->a.ep, f->qualifier);
	shca_expect_event(f->a.connect, 0x4008);
	routes_fail = false;
	shca_explained("failed in route resolution on ");
	shca_explained("Network is unreachable. DAT event 0x4008 DAT_CONNECTION_EVENT_UNREACHABLE");
	shca_ok(dat_ep_reset(f->a.ep));
	shca_connect(f);
}

SHCA_DAT_MAIN(SHCA_CONNECTED_TEST(defaults_fit_but_four_reads_are_refused_by_name),
	      SHCA_CONNECTED_TEST(missing_features_are_not_advertised_and_say_so),
	      SHCA_DAT_TEST(low_latency_gets_as_much_inline_data_as_the_device_has),
	      SHCA_DAT_TEST(only_a_send_of_one_segment_goes_inline_above_64_bytes),
	      SHCA_DAT_TEST(failed_route_is_event_4008_with_its_step))
