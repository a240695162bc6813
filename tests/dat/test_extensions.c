/* The InfiniBand extensions. */
#include "tests/dat/fixture.h"

struct extended {
	DAT_EVENT_DATA data;
	DAT_IB_EXTENSION_EVENT_DATA extension;
};

static struct extended expect_extended(DAT_EVD_HANDLE evd, int number, DAT_IB_EXT_TYPE type)
{
	DAT_EVENT event = shca_expect_event(evd, number);
	struct extended result = { .data = event.event_data };

	memcpy(&result.extension, event.event_extension_data, sizeof(result.extension));
	assert_int_equal(result.extension.type, type);
	return result;
}

static struct extended expect_done(DAT_EVD_HANDLE evd, DAT_IB_EXT_TYPE type, int operation,
				   size_t length)
{
	struct extended result = expect_extended(evd, DAT_IB_DTO_EVENT, type);

	assert_int_equal(result.extension.status, DAT_OP_SUCCESS);
	assert_int_equal(result.data.dto_completion_event_data.status, DAT_DTO_SUCCESS);
	assert_int_equal(result.data.dto_completion_event_data.operation, operation);
	assert_int_equal(result.data.dto_completion_event_data.transfered_length, length);
	return result;
}

static void immediate_data_arrives_with_the_write(void **state)
{
	struct shca_dat *f = *state;
	DAT_LMR_TRIPLET source = shca_local(&f->a, 0, 500);
	DAT_RMR_TRIPLET target = shca_remote(&f->b, 0, 500);

	shca_pattern(f->a.buffer, 500, 2);
	shca_ok(dat_ep_post_recv(f->b.ep, 0, NULL, SHCA_COOKIE(1), 0));
	shca_ok(dat_ib_post_rdma_write_immed(f->a.ep, 1, &source, SHCA_COOKIE(2), &target,
					     0xa1b2c3d4, 0));
	expect_done(f->a.request, DAT_IB_RDMA_WRITE_IMMED, DAT_IB_DTO_RDMA_WRITE_IMMED, 500);

	struct extended got =
		expect_done(f->b.recv, DAT_IB_RDMA_WRITE_IMMED_DATA, DAT_IB_DTO_RECV_IMMED, 500);

	assert_int_equal(got.extension.val.immed.data, 0xa1b2c3d4);
	assert_memory_equal(f->b.buffer, f->a.buffer, 500);
	shca_refused(dat_ib_post_rdma_write_immed(f->a.ep, 1, &source, SHCA_COOKIE(2), NULL, 0, 0),
		     INVALID_PARAMETER, INVALID_ARG5, "dat_ib_post_rdma_write_immed: argument 5");
}

static void atomics_return_the_old_value(void **state)
{
	struct shca_dat *f = *state;
	DAT_LMR_TRIPLET result = shca_local(&f->a, 0, 64);
	DAT_RMR_TRIPLET word = shca_remote(&f->b, 0, 8);
	uint64_t *old = (uint64_t *)f->a.buffer, *value = (uint64_t *)f->b.buffer;
	const uint64_t big = UINT64_C(1) << 40;

	*value = 5;
	shca_ok(dat_ib_post_fetch_and_add(f->a.ep, big, &result, SHCA_COOKIE(0), &word, 0));
	expect_done(f->a.request, DAT_IB_FETCH_AND_ADD, DAT_IB_DTO_FETCH_ADD, 8);
	assert_int_equal(*old, 5);
	for (int matches = 0; matches < 2; matches++) {
		shca_ok(dat_ib_post_cmp_and_swap(f->a.ep, big + 4 + matches, 7, &result,
						 SHCA_COOKIE(0), &word, 0));
		expect_done(f->a.request, DAT_IB_CMP_AND_SWAP, DAT_IB_DTO_CMP_SWAP, 8);
		assert_int_equal(*old, big + 5);
		assert_int_equal(*value, matches ? 7 : big + 5);
	}
	result.segment_length = 4;
	shca_refused(dat_ib_post_cmp_and_swap(f->a.ep, 0, 0, &result, SHCA_COOKIE(0), &word, 0),
		     LENGTH_ERROR, NO_SUBTYPE, "the result has 8");
	word.virtual_address += 4;
	shca_refused(dat_ib_post_fetch_and_add(f->a.ep, 1, &result, SHCA_COOKIE(0), &word, 0),
		     INVALID_PARAMETER, INVALID_ARG5, "not aligned");
	shca_refused(dat_ib_post_fetch_and_add(f->pz, 1, &result, SHCA_COOKIE(0), &word, 0),
		     INVALID_HANDLE, INVALID_HANDLE_EP, "is of type PZ");
}

static DAT_CR_HANDLE request_datagrams(struct shca_dat *f)
{
	DAT_EP_ATTR attr = shca_default_attr(f);

	attr.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD;
	shca_renew_ep(f, &f->a, &attr, NULL);
	shca_renew_ep(f, &f->b, &attr, NULL);
	shca_ok(dat_ep_connect(f->a.ep, f->attr.ia_address_ptr, f->qualifier, SHCA_PATIENCE, 4,
			       "ask", 0, 0));

	struct extended got = expect_extended(f->arrivals, DAT_IB_UD_CONNECTION_REQUEST_EVENT,
					      DAT_IB_UD_CONNECT_REQUEST);

	return got.data.cr_arrival_event_data.cr_handle;
}

static void send_datagram(struct shca_side *from, struct shca_side *to, DAT_IB_ADDR_HANDLE *address)
{
	DAT_LMR_TRIPLET iov = shca_local(from, 0, 200);

	shca_pattern(from->buffer, 200, address->qpn);
	shca_post_recv(to, 1000, 240, 1);
	shca_ok(dat_ib_post_send_ud(from->ep, 1, &iov, address, SHCA_COOKIE(2), 0));
	expect_done(from->request, DAT_IB_UD_SEND, DAT_IB_DTO_SEND_UD, 200);
	expect_done(to->recv, DAT_IB_UD_RECV, DAT_IB_DTO_RECV_UD, 240);
	assert_memory_equal(to->buffer + 1040, from->buffer, 200);
}

static void datagram_endpoints_learn_each_others_address(void **state)
{
	struct shca_dat *f = *state;
	DAT_CR_HANDLE cr = request_datagrams(f);
	DAT_LMR_TRIPLET huge = shca_local(&f->a, 0, 4097);

	shca_ok(dat_cr_accept(cr, f->b.ep, 4, "yes"));

	struct extended active = expect_extended(
		f->a.connect, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_REMOTE_AH);
	struct extended passive = expect_extended(
		f->b.connect, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED, DAT_IB_UD_PASSIVE_REMOTE_AH);
	DAT_IB_ADDR_HANDLE *to_b = &active.extension.remote_ah;

	assert_string_equal(active.data.connect_event_data.private_data, "yes");
	assert_string_equal(passive.data.connect_event_data.private_data, "ask");
	shca_ok(dat_ib_ud_cm_free(f->a.ep, active.extension.context));
	shca_refused(dat_ib_ud_cm_free(f->a.ep, active.extension.context), INVALID_PARAMETER,
		     INVALID_ARG2, "has been freed");
	send_datagram(&f->a, &f->b, to_b);
	send_datagram(&f->b, &f->a, &passive.extension.remote_ah);

	shca_refused(dat_ib_post_send_ud(f->a.ep, 1, &huge, to_b, SHCA_COOKIE(0), 0), LENGTH_ERROR,
		     NO_SUBTYPE, "(active_mtu)");
	shca_refused(dat_ib_post_send_ud(f->a.ep, 0, NULL, NULL, SHCA_COOKIE(0), 0),
		     INVALID_PARAMETER, INVALID_ARG4, "is NULL");
	shca_refused(dat_ep_post_send(f->a.ep, 0, NULL, SHCA_COOKIE(0), 0), MODEL_NOT_SUPPORTED,
		     NO_SUBTYPE, "a UD endpoint");
	shca_refused(dat_ib_ud_ah_free(f->b.ep, to_b), INVALID_PARAMETER, INVALID_ARG2,
		     "not this endpoint's");
	shca_ok(dat_ib_ud_ah_free(f->a.ep, to_b));
}

static void datagram_request_can_be_rejected_or_find_nobody(void **state)
{
	struct shca_dat *f = *state;
	DAT_CR_HANDLE cr = request_datagrams(f);

	shca_renew_ep(f, &f->b, NULL, NULL);
	shca_refused(dat_cr_accept(cr, f->b.ep, 0, NULL), INVALID_PARAMETER, INVALID_ARG2,
		     "is for UD, but the endpoint is RC");
	shca_ok(dat_cr_reject(cr, 3, "no"));

	struct extended got = expect_extended(f->a.connect, DAT_IB_UD_CONNECTION_REJECT_EVENT,
					      DAT_IB_UD_CONNECT_REJECT);

	assert_string_equal(got.data.connect_event_data.private_data, "no");

	shca_ok(dat_psp_free(f->psp));
	shca_start_connect(f, f->a.ep, f->qualifier);
	expect_extended(f->a.connect, DAT_IB_UD_CONNECTION_ERROR_EVENT, DAT_IB_UD_CONNECT_ERROR);
	shca_explained("nothing listens there");
}

static void counters_count_and_reset(void **state)
{
	struct shca_dat *f = *state;
	DAT_UINT64 ia[DCNT_IA_ALL_COUNTERS], ep[DCNT_EP_ALL_COUNTERS], one;

	shca_exchange(f);
	shca_exchange(f);
	shca_ok(dat_ib_query_counters(f->ia, DCNT_IA_ALL_COUNTERS, ia, 0));
	assert_int_equal(ia[DCNT_IA_EP_CREATE], 2);
	assert_int_equal(ia[DCNT_IA_CM_ACTIVE_EST], 1);
	assert_int_equal(ia[DCNT_IA_SP_CR_ACCEPTED], 1);
	shca_ok(dat_ib_query_counters(f->b.ep, DCNT_EP_ALL_COUNTERS, ep, 0));
	assert_int_equal(ep[DCNT_EP_RECV], 2);
	assert_int_equal(ep[DCNT_EP_RECV_DATA], 600);
	for (int round = 0; round < 2; round++) {
		shca_ok(dat_ib_query_counters(f->a.ep, DCNT_EP_POST_SEND_DATA, &one, 1));
		assert_int_equal(one, round ? 0 : 600);
	}
	shca_refused(dat_ib_query_counters(f->pz, 0, &one, 0), INVALID_HANDLE, INVALID_HANDLE1,
		     "has counters");
	shca_refused(dat_ib_print_counters(f->a.recv, 99, 0), INVALID_PARAMETER, INVALID_ARG2,
		     "counter is 99");
	shca_ok(dat_ib_start_counter(f->ia, DCNT_IA_CM));
	shca_ok(dat_ib_stop_counter(f->ia, DCNT_IA_CM));
	shca_refused(dat_ib_start_counter(f->ia, 7), INVALID_PARAMETER, INVALID_ARG2, "group is 7");
	shca_refused(dat_ib_stop_counter(f->pz, DCNT_IA_LNK), INVALID_HANDLE, INVALID_HANDLE_IA,
		     "is of type PZ");
}

static void counters_are_printed_by_name(void **state)
{
	struct shca_dat *f = *state;
	FILE *real = stdout;
	char text[200] = "";

	shca_exchange(f);
	stdout = fmemopen(text, sizeof(text), "w");
	DAT_RETURN ret = dat_ib_print_counters(f->a.ep, DCNT_EP_ALL_COUNTERS, 0);

	fclose(stdout);
	stdout = real;
	shca_ok(ret);
	assert_string_equal(
		text, "DCNT_EP_CONNECT = 1\nDCNT_EP_POST_SEND = 1\nDCNT_EP_POST_SEND_DATA = 300\n");
}

static void open_query_gives_the_attributes_and_unknown_operations_are_refused(void **state)
{
	struct shca_dat *f = *state;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	shca_ok(dat_ib_open_query("ofa-v2-cma", &ia, DAT_IA_ALL, &attr, 0, NULL));
	assert_string_equal(attr.adapter_name, f->attr.adapter_name);
	shca_ok(dat_extension_op(ia, DAT_IB_CLOSE_QUERY_OP));
	shca_refused(dat_ib_open_query("ofa-v2-cma", &ia, DAT_IA_ALL, NULL, 0, NULL),
		     INVALID_PARAMETER, INVALID_ARG4, "(ia_attr) is NULL");
	shca_refused(dat_extension_op(f->ia, DAT_IB_COLLECTIVE_BARRIER_OP), NOT_IMPLEMENTED,
		     NO_SUBTYPE, "offloaded collective");
	shca_refused(dat_extension_op(f->ia, -0x4000), NOT_IMPLEMENTED, NO_SUBTYPE, "is unknown");
}

SHCA_DAT_MAIN(SHCA_CONNECTED_TEST(immediate_data_arrives_with_the_write),
	      SHCA_CONNECTED_TEST(atomics_return_the_old_value),
	      SHCA_DAT_TEST(datagram_endpoints_learn_each_others_address),
	      SHCA_DAT_TEST(datagram_request_can_be_rejected_or_find_nobody),
	      SHCA_CONNECTED_TEST(counters_count_and_reset),
	      SHCA_CONNECTED_TEST(counters_are_printed_by_name),
	      SHCA_DAT_TEST(open_query_gives_the_attributes_and_unknown_operations_are_refused))
