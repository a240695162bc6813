/* Shared receive queues, which feed b. */
#include "tests/dat/fixture.h"

#define WATERMARK DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR

static DAT_SRQ_HANDLE connect_with_srq(struct shca_dat *f, DAT_COUNT depth, DAT_COUNT watermark)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = depth,
			      .max_recv_iov = 1,
			      .low_watermark = watermark };
	DAT_SRQ_HANDLE srq;

	shca_ok(dat_srq_create(f->ia, f->pz, &attr, &srq));
	shca_renew_ep(f, &f->b, NULL, srq);
	shca_connect(f);
	return srq;
}

static void post(struct shca_dat *f, DAT_SRQ_HANDLE srq, int first, int count)
{
	for (int i = first; i < first + count; i++) {
		DAT_LMR_TRIPLET iov = shca_local(&f->b, 100 * i, 100);

		shca_ok(dat_srq_post_recv(srq, 1, &iov, SHCA_COOKIE(i)));
	}
}

static void send_one(const struct shca_side *side)
{
	shca_post_send(side, 100, 0, 0);
	shca_expect_dto(side->request, 0, DAT_DTO_SUCCESS);
}

static DAT_SRQ_PARAM param_of(DAT_SRQ_HANDLE srq)
{
	DAT_SRQ_PARAM param;

	shca_ok(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	return param;
}

static void completion_names_the_endpoint_that_took_the_buffer(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 8, 0);
	const struct shca_side first = f->a;
	DAT_EP_HANDLE receivers[2] = { f->b.ep };

	f->a.ep = f->b.ep = NULL;
	shca_renew_ep(f, &f->a, NULL, NULL);
	shca_renew_ep(f, &f->b, NULL, srq);
	shca_connect(f);
	receivers[1] = f->b.ep;
	post(f, srq, 0, 6);
	for (int i = 0; i < 6; i++) {
		shca_pattern(f->a.buffer, 100, i);
		send_one(i % 2 ? &f->a : &first);
		assert_ptr_equal(shca_expect_dto(f->b.recv, i, DAT_DTO_SUCCESS).ep_handle,
				 receivers[i % 2]);
		assert_memory_equal(f->b.buffer + 100 * i, f->a.buffer, 100);
	}
	shca_refused(dat_ep_post_recv(f->b.ep, 0, NULL, SHCA_COOKIE(0), 0), INVALID_STATE,
		     INVALID_STATE_SRQ_IN_USE, "use dat_srq_post_recv");
	shca_refused(dat_srq_free(srq), INVALID_STATE, INVALID_STATE_SRQ_IN_USE, "still used by 2");
	shca_ok(dat_ep_free(receivers[0]));
	shca_ok(dat_ep_free(receivers[1]));
	shca_ok(dat_srq_free(srq));
}

static void short_evd_loses_no_completion_of_several_srqs(void **state)
{
	struct shca_dat *f = *state;
	const int srqs = 5, depth = 30;

	f->b.recv = shca_evd(f, 1, DAT_EVD_DTO_FLAG);
	for (int i = 0; i < srqs; i++) {
		f->a.ep = f->b.ep = NULL;
		shca_renew_ep(f, &f->a, NULL, NULL);
		post(f, connect_with_srq(f, depth, 0), i * depth, depth);
		for (int sent = 0; sent < depth; sent++)
			send_one(&f->a);
	}
	for (int i = 0; i < srqs * depth; i++)
		shca_expect_dto(f->b.recv, i, DAT_DTO_SUCCESS);
	shca_expect_none(f->async);
}

static void query_counts_available_and_outstanding_buffers(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 4, 0);

	post(f, srq, 0, 4);
	shca_refused(dat_srq_post_recv(srq, 0, NULL, SHCA_COOKIE(9)), INSUFFICIENT_RESOURCES,
		     RESOURCE_SRQ, "max_recv_dtos is 4");
	send_one(&f->a);
	while (param_of(srq).available_dto_count != 3)
		continue;
	assert_int_equal(param_of(srq).outstanding_dto_count, 4);
	shca_expect_dto(f->b.recv, 0, DAT_DTO_SUCCESS);
	assert_int_equal(param_of(srq).outstanding_dto_count, 3);
	assert_int_equal(param_of(srq).srq_state, DAT_SRQ_STATE_OPERATIONAL);
	assert_ptr_equal(param_of(srq).pz_handle, f->pz);
}

static void low_watermark_fires_once_for_each_setting(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 8, 3);

	post(f, srq, 0, 4);
	send_one(&f->a);
	shca_expect_none(f->async);
	send_one(&f->a);
	shca_expect_async(f, WATERMARK, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	send_one(&f->a);
	shca_expect_none(f->async);

	shca_refused(dat_srq_set_lw(srq, 9), INVALID_PARAMETER, INVALID_ARG2,
		     "low_watermark is 9, but must be 0 to 8");
	shca_ok(dat_srq_set_lw(srq, 4)); /* which has been passed already */
	shca_expect_async(f, WATERMARK, srq, DAT_SRQ_LOW_WATERMARK_EVENT);
	send_one(&f->a);
	shca_expect_none(f->async);
}

static void high_watermark_of_zero_reports_the_first_message(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 4, 0);

	post(f, srq, 0, 1);
	shca_ok(dat_ep_set_watermark(f->b.ep, 0, DAT_WATERMARK_INFINITE));
	shca_expect_none(f->async);
	send_one(&f->a);
	shca_expect_dto(f->b.recv, 0, DAT_DTO_SUCCESS);
	shca_expect_async(f, WATERMARK, f->b.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
}

static void resize_keeps_the_posted_buffers(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 8, 0);

	post(f, srq, 0, 3);
	shca_refused(dat_srq_resize(srq, 2), INVALID_STATE, INVALID_STATE_SRQ_IN_USE,
		     "3 posted buffers");
	shca_refused(dat_srq_resize(srq, 0), INVALID_PARAMETER, INVALID_ARG2, "max_recv_dtos is 0");
	shca_ok(dat_srq_resize(srq, 3));
	shca_refused(dat_srq_post_recv(srq, 0, NULL, SHCA_COOKIE(9)), INSUFFICIENT_RESOURCES,
		     RESOURCE_SRQ, "max_recv_dtos is 3");
	shca_ok(dat_srq_resize(srq, 8));

	/* Growing past the first size is for the device to allow, and mlx5 does not. */
	DAT_RETURN ret = dat_srq_resize(srq, 100);
	int depth = ret ? 8 : 100;

	if (ret) {
		shca_returns(ret, DAT_CLASS_ERROR | DAT_MODEL_NOT_SUPPORTED);
		shca_explained("cannot enlarge an SRQ");
	}
	assert_int_equal(param_of(srq).max_recv_dtos, depth);
	post(f, srq, 3, depth - 3);
	for (int i = 0; i < depth; i++)
		send_one(&f->a);
	for (int i = 0; i < depth; i++)
		shca_expect_dto(f->b.recv, i, DAT_DTO_SUCCESS);
}

static void disconnect_reports_that_the_endpoint_has_left_and_keeps_the_buffers(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_HANDLE srq = connect_with_srq(f, 4, 0);

	post(f, srq, 0, 2);
	shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_ABRUPT_FLAG));
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_expect_async(f, DAT_ASYNC_ERROR_EP_BROKEN, f->b.ep, DAT_EP_OTHER_ERROR);
	assert_int_equal(param_of(srq).available_dto_count, 2);
}

static void creation_checks_its_arguments(void **state)
{
	struct shca_dat *f = *state;
	DAT_SRQ_ATTR attr = { .max_recv_dtos = f->attr.max_recv_per_srq + 1, .max_recv_iov = 1 };
	DAT_SRQ_HANDLE srq;
	DAT_EP_HANDLE ep;

	shca_refused(dat_srq_create(f->ia, f->pz, &attr, &srq), INVALID_PARAMETER, INVALID_ARG3,
		     "max_srq_wr");
	attr = (DAT_SRQ_ATTR){ .max_recv_dtos = 1, .max_recv_iov = 1000 };
	shca_refused(dat_srq_create(f->ia, f->pz, &attr, &srq), INVALID_PARAMETER, INVALID_ARG3,
		     "max_recv_iov is 1000");
	shca_refused(dat_srq_query(f->pz, DAT_SRQ_FIELD_ALL, NULL), INVALID_HANDLE,
		     INVALID_HANDLE_SRQ, "is of type PZ");
	shca_refused(dat_ep_create_with_srq(f->ia, f->pz, f->b.recv, NULL, NULL, NULL, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_SRQ, "SRQ handle is null");
	attr.max_recv_iov = 1;
	shca_ok(dat_srq_create(f->ia, f->pz, &attr, &srq));
	shca_refused(dat_ep_create_with_srq(f->ia, f->pz, NULL, NULL, NULL, srq, NULL, &ep),
		     INVALID_HANDLE, INVALID_HANDLE_EVD_RECV, "EVD handle is null");
}

SHCA_DAT_MAIN(SHCA_DAT_TEST(completion_names_the_endpoint_that_took_the_buffer),
	      SHCA_DAT_TEST(short_evd_loses_no_completion_of_several_srqs),
	      SHCA_DAT_TEST(query_counts_available_and_outstanding_buffers),
	      SHCA_DAT_TEST(low_watermark_fires_once_for_each_setting),
	      SHCA_DAT_TEST(high_watermark_of_zero_reports_the_first_message),
	      SHCA_DAT_TEST(resize_keeps_the_posted_buffers),
	      SHCA_DAT_TEST(disconnect_reports_that_the_endpoint_has_left_and_keeps_the_buffers),
	      SHCA_DAT_TEST(creation_checks_its_arguments))
