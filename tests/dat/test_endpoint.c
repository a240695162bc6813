/* Creating, changing and resetting endpoints. */
#include "tests/dat/fixture.h"

static DAT_RETURN create(struct shca_dat *f, const DAT_EP_ATTR *attr)
{
	DAT_EP_HANDLE ep;

	return dat_ep_create(f->ia, f->pz, f->a.recv, f->a.request, f->a.connect, attr, &ep);
}

static DAT_EP_PARAM param_of(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	shca_ok(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	return param;
}

static void every_field_over_its_limit_is_named(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);
	char text[400];

	attr.max_rdma_read_in = f->attr.max_rdma_read_per_ep_in + 1;
	attr.max_request_dtos = f->attr.max_dto_per_ep + 1;
	attr.max_recv_dtos = 0;
	snprintf(text, sizeof(text),
		 "dat_ep_create: max_rdma_read_in is %d, but %s allows %d (max_qp_rd_atom)",
		 attr.max_rdma_read_in, f->attr.adapter_name, f->attr.max_rdma_read_per_ep_in);
	shca_refused(create(f, &attr), INVALID_PARAMETER, INVALID_ARG6, text);
	shca_explained("(max_qp_wr)");
	shca_explained("max_recv_dtos is 0, but must be at least 1");
	assert_false(shca_was_explained("uninitialised"));
}

static void uninitialised_attributes_are_recognised_and_zeroes_accepted(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_ATTR attr = shca_default_attr(f);

	memset((char *)&attr + offsetof(DAT_EP_ATTR, srq_soft_hw), 0x7f,
	       sizeof(attr) - offsetof(DAT_EP_ATTR, srq_soft_hw));
	shca_refused(create(f, &attr), INVALID_PARAMETER, INVALID_ARG6,
		     "max_rdma_write_iov is 2139062143");
	shca_explained("is the DAT_EP_ATTR uninitialised?");
	attr = (DAT_EP_ATTR){ .max_recv_dtos = 1, .max_request_dtos = 1 };
	shca_ok(create(f, &attr));
	attr.recv_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG;
	shca_refused(create(f, &attr), INVALID_PARAMETER, INVALID_ARG6,
		     "recv_completion_flags is 0x1");
	attr = (DAT_EP_ATTR){ .max_recv_dtos = 1, .max_request_dtos = 1, .service_type = 5 };
	shca_refused(create(f, &attr), INVALID_PARAMETER, INVALID_ARG6, "service_type is 5");
}

static void each_wrong_handle_has_its_own_subtype(void **state)
{
	struct shca_dat *f = *state;
	const struct shca_side *a = &f->a;
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE other;
	DAT_EP_HANDLE ep;

	shca_refused(dat_ep_create(f->ia, a->lmr, a->recv, a->request, a->connect, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_PZ, "is of type LMR");
	shca_refused(dat_ep_create(f->ia, f->pz, a->connect, a->request, a->connect, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_EVD_RECV, "without DAT_EVD_DTO_FLAG");
	shca_refused(dat_ep_create(f->ia, f->pz, a->recv, a->connect, a->connect, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_EVD_REQUEST, "without DAT_EVD_DTO_FLAG");
	shca_refused(dat_ep_create(f->ia, f->pz, a->recv, a->request, a->recv, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_EVD_CONN, "without DAT_EVD_CONNECTION_FLAG");
	shca_refused(dat_ep_create(f->ia, f->pz, a->recv, a->request, a->connect, NULL, NULL),
		     INVALID_PARAMETER, INVALID_ARG7, "(ep) is NULL");
	shca_refused(dat_ep_query(f->pz, DAT_EP_FIELD_ALL, NULL), INVALID_HANDLE, INVALID_HANDLE_EP,
		     "is of type PZ");
	shca_refused(dat_ep_get_status(NULL, NULL, NULL, NULL), INVALID_HANDLE, INVALID_HANDLE_EP,
		     "a null handle");
	shca_refused(dat_ep_free(f->pz), INVALID_HANDLE, INVALID_HANDLE_EP, "is of type PZ");

	shca_ok(dat_ia_open(SHCA_IA_NAME, 8, &async, &other));
	shca_refused(dat_ep_create(other, f->pz, NULL, NULL, NULL, NULL, &ep), INVALID_HANDLE,
		     INVALID_HANDLE_PZ, "belongs to another IA");
	shca_ok(dat_ep_create(other, NULL, NULL, NULL, a->connect, NULL, &ep));
	shca_ok(dat_ia_close(f->ia, DAT_CLOSE_ABRUPT_FLAG));
	f->ia = other;
	assert_null(param_of(ep).connect_evd_handle);
}

static void unconfigured_endpoint_works_once_modified(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_PARAM param = param_of(f->a.ep);
	DAT_LMR_TRIPLET iov = shca_local(&f->a, 0, 8);

	shca_ok(dat_ep_create(f->ia, NULL, NULL, NULL, NULL, NULL, &f->a.ep));
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_UNCONFIGURED_UNCONNECTED);
	shca_refused(dat_ep_post_recv(f->a.ep, 1, &iov, SHCA_COOKIE(0), 0), INVALID_STATE,
		     INVALID_STATE_EP_PZ, "no PZ");
	shca_refused(
		dat_ep_connect(f->a.ep, f->attr.ia_address_ptr, f->qualifier, 1, 0, NULL, 0, 0),
		INVALID_STATE, INVALID_STATE_EP_UNCONFIGURED, "with a PZ and a connect EVD");

	param.ep_attr.max_request_dtos = 3;
	shca_ok(dat_ep_modify(f->a.ep,
			      DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				      DAT_EP_FIELD_REQUEST_EVD_HANDLE |
				      DAT_EP_FIELD_CONNECT_EVD_HANDLE |
				      DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS,
			      &param));
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_UNCONNECTED);
	assert_int_equal(param_of(f->a.ep).ep_attr.max_request_dtos, 3);
	shca_connect(f);
	shca_exchange(f);
	shca_refused(dat_ep_modify(f->a.ep, DAT_EP_FIELD_EP_ATTR_QOS, &param), INVALID_STATE,
		     INVALID_STATE_EP_CONNECTED, "is CONNECTED");
}

static void modify_never_discards_a_posted_receive(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_PARAM param = param_of(f->b.ep);

	shca_post_recv(&f->b, 0, 8, 5);
	param.ep_attr.max_recv_dtos = 100;
	param.ep_attr.max_rdma_read_out = 1;
	param.ep_attr.max_recv_iov = -3;
	shca_refused(dat_ep_modify(f->b.ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS, &param),
		     INVALID_STATE, INVALID_STATE_EP_NOTREADY, "would discard 1 posted");
	shca_refused(dat_ep_modify(f->b.ep, DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV, &param),
		     INVALID_PARAMETER, INVALID_ARG3, "max_recv_iov is -3");
	shca_refused(dat_ep_modify(f->b.ep, DAT_EP_FIELD_EP_STATE, &param), INVALID_PARAMETER,
		     INVALID_ARG2, "cannot change");
	shca_ok(dat_ep_modify(f->b.ep, DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT, &param));
	assert_int_equal(param_of(f->b.ep).ep_attr.max_rdma_read_out, 1);
	assert_int_equal(param_of(f->b.ep).ep_attr.max_recv_dtos, 64);
	shca_ok(dat_ep_reset(f->b.ep));
	shca_connect(f);
	shca_post_send(&f->a, 8, 0, 0);
	shca_expect_dto(f->b.recv, 5, DAT_DTO_SUCCESS);
}

static void endpoint_without_transfer_evds_is_a_target_only(void **state)
{
	struct shca_dat *f = *state;
	DAT_LMR_TRIPLET iov = shca_local(&f->a, 0, 100);
	DAT_RMR_TRIPLET target = shca_remote(&f->b, 0, 100);

	f->b.recv = f->b.request = NULL;
	shca_renew_ep(f, &f->b, NULL, NULL);
	shca_connect(f);
	shca_refused(dat_ep_post_recv(f->b.ep, 0, NULL, SHCA_COOKIE(0), 0), INVALID_STATE,
		     INVALID_STATE_EP_EVD_RECV, "no receive EVD");
	shca_refused(dat_ep_post_send(f->b.ep, 0, NULL, SHCA_COOKIE(0), 0), INVALID_STATE,
		     INVALID_STATE_EP_EVD_REQUEST, "no request EVD");
	shca_pattern(f->a.buffer, 100, 1);
	shca_ok(dat_ep_post_rdma_write(f->a.ep, 1, &iov, SHCA_COOKIE(1), &target, 0));
	shca_expect_dto(f->a.request, 1, DAT_DTO_SUCCESS);
	assert_memory_equal(f->b.buffer, f->a.buffer, 100);
}

static void reset_endpoints_connect_again(void **state)
{
	struct shca_dat *f = *state;

	shca_refused(dat_ep_reset(f->a.ep), INVALID_STATE, INVALID_STATE_EP_CONNECTED,
		     "must be DISCONNECTED");
	for (int round = 0; round < 3; round++) {
		assert_int_equal(param_of(f->a.ep).remote_port_qual, f->qualifier);
		assert_int_equal(param_of(f->b.ep).local_port_qual, f->qualifier);
		assert_int_equal(param_of(f->b.ep).remote_port_qual,
				 param_of(f->a.ep).local_port_qual);
		assert_memory_equal(param_of(f->b.ep).remote_ia_address_ptr, f->attr.ia_address_ptr,
				    sizeof(struct sockaddr));
		shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_ABRUPT_FLAG));
		shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
		shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
		shca_ok(dat_ep_reset(f->a.ep));
		shca_ok(dat_ep_reset(f->b.ep));
		assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_UNCONNECTED);
		shca_connect(f);
		shca_exchange(f);
	}
}

static void status_becomes_idle_after_suppressed_requests(void **state)
{
	struct shca_dat *f = *state;
	DAT_BOOLEAN recv_idle, request_idle;
	DAT_COUNT buffers, span;

	shca_post_send(&f->a, 8, 1, DAT_COMPLETION_SUPPRESS_FLAG);
	shca_ok(dat_ep_get_status(f->a.ep, NULL, &recv_idle, &request_idle));
	assert_true(recv_idle);
	assert_false(request_idle);
	shca_post_recv(&f->b, 0, 8, 2);
	shca_post_recv(&f->b, 0, 8, 3);
	while (!request_idle)
		shca_ok(dat_ep_get_status(f->a.ep, NULL, NULL, &request_idle));
	shca_expect_none(f->a.request);
	shca_expect_dto(f->b.recv, 2, DAT_DTO_SUCCESS);
	shca_ok(dat_ep_get_status(f->b.ep, NULL, &recv_idle, NULL));
	assert_false(recv_idle);
	shca_ok(dat_ep_recv_query(f->b.ep, &buffers, &span));
	assert_int_equal(buffers, 1);
	assert_int_equal(span, 1);
	shca_refused(dat_ep_recv_query(f->pz, &buffers, &span), INVALID_HANDLE, INVALID_HANDLE_EP,
		     "is of type PZ");
}

static void soft_watermark_warns_once_and_hard_one_breaks(void **state)
{
	struct shca_dat *f = *state;

	shca_refused(dat_ep_set_watermark(f->b.ep, 1, -5), INVALID_PARAMETER, INVALID_ARG3,
		     "are 1 and -5");
	shca_ok(dat_ep_set_watermark(f->b.ep, 1, 3));
	shca_post_recv(&f->b, 0, 8, 0);
	shca_expect_none(f->async);
	shca_post_recv(&f->b, 0, 8, 1);
	shca_expect_async(f, DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR, f->b.ep,
			  DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
	shca_post_recv(&f->b, 0, 8, 2);
	shca_expect_none(f->async);
	shca_post_recv(&f->b, 0, 8, 3);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_BROKEN);
	shca_explained("hard watermark");
}

static void freeing_a_connected_endpoint_keeps_its_completions_and_tells_the_peer(void **state)
{
	struct shca_dat *f = *state;

	shca_post_recv(&f->b, 0, 8, 1);
	shca_post_send(&f->a, 8, 2, 0);
	shca_expect_dto(f->a.request, 2, DAT_DTO_SUCCESS);
	shca_post_recv(&f->b, 0, 8, 3);
	shca_ok(dat_ep_free(f->b.ep));
	shca_expect_dto(f->b.recv, 1, DAT_DTO_SUCCESS);
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_expect_none(f->b.connect);
	shca_ok(dat_evd_free(f->b.recv));
}

SHCA_DAT_MAIN(
	SHCA_DAT_TEST(every_field_over_its_limit_is_named),
	SHCA_DAT_TEST(uninitialised_attributes_are_recognised_and_zeroes_accepted),
	SHCA_DAT_TEST(each_wrong_handle_has_its_own_subtype),
	SHCA_DAT_TEST(unconfigured_endpoint_works_once_modified),
	SHCA_DAT_TEST(modify_never_discards_a_posted_receive),
	SHCA_DAT_TEST(endpoint_without_transfer_evds_is_a_target_only),
	SHCA_CONNECTED_TEST(reset_endpoints_connect_again),
	SHCA_CONNECTED_TEST(status_becomes_idle_after_suppressed_requests),
	SHCA_CONNECTED_TEST(soft_watermark_warns_once_and_hard_one_breaks),
	SHCA_CONNECTED_TEST(freeing_a_connected_endpoint_keeps_its_completions_and_tells_the_peer))
