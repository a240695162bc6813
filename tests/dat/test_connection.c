/* Service points, requests, and the ways in which a connection begins and ends. */
#include <arpa/inet.h>

#include "tests/dat/fixture.h"

static DAT_CONNECTION_EVENT_DATA expect_connection(DAT_EVD_HANDLE evd, int number)
{
	return shca_expect_event(evd, number).event_data.connect_event_data;
}

static DAT_CR_ARRIVAL_EVENT_DATA expect_arrival(DAT_EVD_HANDLE evd)
{
	return shca_expect_event(evd, DAT_CONNECTION_REQUEST_EVENT)
		.event_data.cr_arrival_event_data;
}

static DAT_CR_PARAM request_param(DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;

	shca_ok(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	return param;
}

/* One on which nothing listens. */
static DAT_CONN_QUAL free_qualifier(struct shca_dat *f)
{
	DAT_CONN_QUAL qualifier;
	DAT_PSP_HANDLE psp;

	shca_ok(dat_psp_create_any(f->ia, &qualifier, f->arrivals, DAT_PSP_CONSUMER_FLAG, &psp));
	shca_ok(dat_psp_free(psp));
	return qualifier;
}

static void private_data_travels_both_ways_at_its_largest(void **state)
{
	struct shca_dat *f = *state;
	uint8_t data[200];

	shca_pattern(data, sizeof(data), 3);
	shca_ok(dat_ep_connect(f->a.ep, f->attr.ia_address_ptr, f->qualifier, DAT_TIMEOUT_INFINITE,
			       56, data, 0, 0));
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_ACTIVE_CONNECTION_PENDING);

	DAT_CR_ARRIVAL_EVENT_DATA arrival = expect_arrival(f->arrivals);
	DAT_CR_HANDLE cr = arrival.cr_handle;

	assert_ptr_equal(arrival.sp_handle.psp_handle, f->psp);
	assert_int_equal(arrival.conn_qual, f->qualifier);
	assert_int_equal(request_param(cr).private_data_size, 56);
	assert_memory_equal(request_param(cr).private_data, data, 56);
	assert_null(request_param(cr).local_ep_handle);
	shca_refused(dat_cr_query(cr, DAT_CR_FIELD_ALL, NULL), INVALID_PARAMETER, INVALID_ARG3,
		     "(param) is NULL");

	/* A refused accept leaves the request open. */
	shca_refused(dat_cr_accept(cr, f->b.ep, 197, data), INVALID_PARAMETER, INVALID_ARG3,
		     "has 197 bytes, but this message holds 0 to 196");
	shca_refused(dat_cr_accept(cr, NULL, 0, NULL), INVALID_HANDLE, INVALID_HANDLE_EP,
		     "EP handle is null");
	shca_refused(dat_cr_accept(cr, f->a.ep, 0, NULL), INVALID_STATE,
		     INVALID_STATE_EP_ACTCONNPENDING, "ACTIVE_CONNECTION_PENDING");
	shca_ok(dat_cr_accept(cr, f->b.ep, 196, data + 1));
	shca_refused(dat_cr_accept(cr, f->b.ep, 0, NULL), INVALID_HANDLE, INVALID_HANDLE_CR,
		     "has been freed");

	DAT_CONNECTION_EVENT_DATA active =
		expect_connection(f->a.connect, DAT_CONNECTION_EVENT_ESTABLISHED);

	assert_ptr_equal(active.ep_handle, f->a.ep);
	assert_int_equal(active.private_data_size, 196);
	assert_memory_equal(active.private_data, data + 1, 196);
	assert_ptr_equal(
		expect_connection(f->b.connect, DAT_CONNECTION_EVENT_ESTABLISHED).ep_handle,
		f->b.ep);
	assert_int_equal(shca_state(f->b.ep), DAT_EP_STATE_CONNECTED);
}

static void connect_checks_its_arguments(void **state)
{
	struct shca_dat *f = *state;
	DAT_IA_ADDRESS_PTR to = f->attr.ia_address_ptr;
	struct sockaddr strange = { .sa_family = AF_UNIX };
	DAT_EP_HANDLE ep = f->a.ep;

	shca_refused(dat_ep_connect(ep, &strange, 1, 1, 0, NULL, 0, 0), INVALID_ADDRESS,
		     INVALID_ADDRESS_MALFORMED, "sa_family is 1");
	shca_refused(dat_ep_connect(ep, to, 0, 1, 0, NULL, 0, 0), INVALID_PARAMETER, INVALID_ARG3,
		     "qualifier is 0");
	shca_refused(dat_ep_connect(ep, to, 1, 0, 0, NULL, 0, 0), INVALID_PARAMETER, INVALID_ARG4,
		     "timeout is 0");
	shca_refused(dat_ep_connect(ep, to, 1, 1, 57, f->a.buffer, 0, 0), INVALID_PARAMETER,
		     INVALID_ARG5, "holds 0 to 56");
	shca_refused(dat_ep_connect(ep, to, 1, 1, 4, NULL, 0, 0), INVALID_PARAMETER, INVALID_ARG6,
		     "(private_data) is NULL");
	shca_refused(dat_ep_connect(ep, to, 1, 1, 0, NULL, 0, DAT_CONNECT_MULTIPATH_REQUIRED_FLAG),
		     MODEL_NOT_SUPPORTED, NO_SUBTYPE, "one path");
	shca_refused(dat_ep_disconnect(ep, 0), INVALID_STATE, INVALID_STATE_EP_UNCONNECTED,
		     "is UNCONNECTED");
	shca_connect(f);
	shca_refused(dat_ep_connect(ep, to, 1, 1, 0, NULL, 0, 0), INVALID_STATE,
		     INVALID_STATE_EP_CONNECTED, "is CONNECTED");
	shca_refused(dat_ep_disconnect(ep, 9), INVALID_PARAMETER, INVALID_ARG2, "flags is 0x9");
}

static void localhost_reaches_the_ias_own_address(void **state)
{
	struct shca_dat *f = *state;
	struct sockaddr_in localhost = { .sin_family = AF_INET,
					 .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };

	shca_ok(dat_ep_connect(f->a.ep, (struct sockaddr *)&localhost, f->qualifier, SHCA_PATIENCE,
			       0, NULL, 0, 0));
	shca_accept(f, shca_expect_request(f->arrivals));
	shca_exchange(f);
}

static void reject_carries_private_data_and_flushes_receives(void **state)
{
	struct shca_dat *f = *state;
	uint8_t data[145];

	shca_pattern(data, sizeof(data), 9);
	shca_post_recv(&f->a, 0, 8, 4);
	shca_start_connect(f, f->a.ep, f->qualifier);

	DAT_CR_HANDLE cr = shca_expect_request(f->arrivals);

	shca_refused(dat_cr_reject(cr, 145, data), INVALID_PARAMETER, INVALID_ARG2,
		     "holds 0 to 144");
	shca_ok(dat_cr_reject(cr, 144, data));

	DAT_CONNECTION_EVENT_DATA outcome =
		expect_connection(f->a.connect, DAT_CONNECTION_EVENT_PEER_REJECTED);

	assert_int_equal(outcome.private_data_size, 144);
	assert_memory_equal(outcome.private_data, data, 144);
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_DISCONNECTED);
	shca_expect_dto(f->a.recv, 4, DAT_DTO_ERR_FLUSHED);
}

static void closed_port_is_explained_with_address_step_and_event(void **state)
{
	struct shca_dat *f = *state;
	DAT_CONN_QUAL qualifier = free_qualifier(f);
	char text[100];

	shca_start_connect(f, f->a.ep, qualifier);
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	snprintf(text, sizeof(text), "to %s:%d failed in the connection request",
		 inet_ntoa(((struct sockaddr_in *)f->attr.ia_address_ptr)->sin_addr),
		 (int)qualifier);
	shca_explained(text);
	shca_explained("nothing listens there");
	shca_explained("DAT event 0x4003 DAT_CONNECTION_EVENT_NON_PEER_REJECTED");
}

static void request_beyond_the_backlog_is_refused_by_no_peer(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE evd = shca_evd(f, 1, DAT_EVD_CR_FLAG);
	DAT_CNO_HANDLE cno;
	DAT_PSP_HANDLE psp;

	shca_ok(dat_cno_create(f->ia, DAT_OS_WAIT_PROXY_AGENT_NULL, &cno));
	shca_ok(dat_evd_modify_cno(evd, cno));
	shca_ok(dat_psp_create_any(f->ia, &f->qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp));
	shca_start_connect(f, f->a.ep, f->qualifier);
	shca_ok(dat_cno_wait(cno, SHCA_PATIENCE, &evd));
	shca_start_connect(f, f->b.ep, f->qualifier);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
	shca_explained("whose length is the backlog, is full");

	/* The first request outlives its service point. */
	shca_ok(dat_psp_free(psp));
	shca_ok(dat_ep_reset(f->b.ep));
	shca_accept(f, shca_expect_request(evd));
	shca_exchange(f);
}

static void unanswered_request_times_out(void **state)
{
	struct shca_dat *f = *state;

	shca_ok(dat_ep_connect(f->a.ep, f->attr.ia_address_ptr, f->qualifier, 100000, 0, NULL, 0,
			       0));
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_TIMED_OUT);
	shca_explained("the timeout passed");
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_DISCONNECTED);
}

static void accept_after_the_peer_gave_up_ends_in_an_error_event(void **state)
{
	struct shca_dat *f = *state;

	shca_start_connect(f, f->a.ep, f->qualifier);

	DAT_CR_HANDLE cr = shca_expect_request(f->arrivals);

	shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_ok(dat_cr_accept(cr, f->b.ep, 0, NULL));
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
	shca_explained("failed in the accept");
}

static void large_qualifier_maps_to_the_stock_port(void **state)
{
	struct shca_dat *f = *state;
	const DAT_CONN_QUAL large = 0xaffab1e;
	DAT_PSP_HANDLE psp, second;
	DAT_PSP_PARAM param;

	shca_ok(dat_psp_free(f->psp));
	shca_refused(dat_psp_free(f->psp), INVALID_HANDLE, INVALID_HANDLE_PSP, "has been freed");
	shca_ok(dat_psp_create(f->ia, large, f->arrivals, DAT_PSP_CONSUMER_FLAG, &psp));
	shca_ok(dat_psp_query(psp, DAT_PSP_FIELD_ALL, &param));
	assert_int_equal(param.conn_qual, large);
	assert_ptr_equal(param.evd_handle, f->arrivals);
	shca_refused(dat_psp_create(f->ia, 33534 + large % 32001, f->arrivals, 0, &second),
		     CONN_QUAL_IN_USE, NO_SUBTYPE, "cannot listen on");
	shca_refused(dat_psp_create(f->ia, 0, f->arrivals, 0, &second), INVALID_PARAMETER,
		     INVALID_ARG2, "dat_psp_create_any");
	shca_refused(dat_psp_create(f->ia, 5000, f->a.recv, 0, &second), INVALID_HANDLE,
		     INVALID_HANDLE_EVD_CR, "without DAT_EVD_CR_FLAG");
	shca_refused(dat_psp_create(f->ia, 5000, f->arrivals, 2, &second), INVALID_PARAMETER,
		     INVALID_ARG4, "flags is 0x2");
	shca_refused(dat_psp_create_any(f->ia, NULL, f->arrivals, 0, &second), INVALID_PARAMETER,
		     INVALID_ARG2, "(qualifier) is NULL");
	shca_refused(dat_psp_query(psp, 0x10, &param), INVALID_PARAMETER, INVALID_ARG2,
		     "unknown bits 0x10");
	f->qualifier = large;
	shca_connect(f);
}

static void provider_supplies_an_endpoint_if_asked(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_PARAM param;
	DAT_PSP_HANDLE psp;

	shca_ok(dat_ep_query(f->b.ep, DAT_EP_FIELD_ALL, &param));
	shca_ok(dat_psp_create_any(f->ia, &f->qualifier, f->arrivals, DAT_PSP_PROVIDER_FLAG, &psp));
	shca_start_connect(f, f->a.ep, f->qualifier);

	DAT_CR_HANDLE cr = shca_expect_request(f->arrivals);

	shca_refused(dat_cr_accept(cr, f->b.ep, 0, NULL), INVALID_PARAMETER, INVALID_ARG2,
		     "came with the endpoint");
	f->b.ep = request_param(cr).local_ep_handle;
	assert_int_equal(shca_state(f->b.ep), DAT_EP_STATE_UNCONFIGURED_TENTATIVE);
	shca_refused(dat_cr_accept(cr, NULL, 0, NULL), INVALID_STATE,
		     INVALID_STATE_EP_UNCONFTENTATIVE, "with a PZ");
	shca_ok(dat_ep_modify(f->b.ep,
			      DAT_EP_FIELD_PZ_HANDLE | DAT_EP_FIELD_RECV_EVD_HANDLE |
				      DAT_EP_FIELD_CONNECT_EVD_HANDLE,
			      &param));
	shca_accept(f, cr);
	shca_exchange(f);

	/* A rejected request takes its endpoint with it. */
	shca_renew_ep(f, &f->a, NULL, NULL);
	shca_start_connect(f, f->a.ep, f->qualifier);
	cr = shca_expect_request(f->arrivals);
	f->b.ep = request_param(cr).local_ep_handle;
	shca_ok(dat_cr_reject(cr, 0, NULL));
	shca_refused(dat_ep_free(f->b.ep), INVALID_HANDLE, INVALID_HANDLE_EP, "has been freed");
}

static void reserved_point_takes_one_request_for_its_endpoint(void **state)
{
	struct shca_dat *f = *state;
	DAT_CONN_QUAL qualifier = free_qualifier(f);
	DAT_RSP_HANDLE rsp, second;
	DAT_RSP_PARAM param;
	DAT_EP_HANDLE late;

	shca_ok(dat_rsp_create(f->ia, qualifier, f->b.ep, f->arrivals, &rsp));
	assert_int_equal(shca_state(f->b.ep), DAT_EP_STATE_RESERVED);
	shca_refused(dat_ep_free(f->b.ep), INVALID_STATE, INVALID_STATE_EP_RESERVED, "RSP");
	shca_refused(dat_rsp_create(f->ia, 5000, f->b.ep, f->arrivals, &second), INVALID_STATE,
		     INVALID_STATE_EP_RESERVED, "is RESERVED");
	shca_ok(dat_rsp_free(rsp));
	shca_refused(dat_rsp_free(f->psp), INVALID_HANDLE, INVALID_HANDLE_RSP, "is of type PSP");
	shca_refused(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param), INVALID_HANDLE,
		     INVALID_HANDLE_RSP, "has been freed");
	assert_int_equal(shca_state(f->b.ep), DAT_EP_STATE_UNCONNECTED);

	shca_ok(dat_rsp_create(f->ia, qualifier, f->b.ep, f->arrivals, &rsp));
	shca_ok(dat_rsp_query(rsp, DAT_RSP_FIELD_ALL, &param));
	assert_ptr_equal(param.ep_handle, f->b.ep);
	assert_int_equal(param.conn_qual, qualifier);
	shca_start_connect(f, f->a.ep, qualifier);

	DAT_CR_HANDLE cr = shca_expect_request(f->arrivals);

	assert_int_equal(shca_state(f->b.ep), DAT_EP_STATE_PASSIVE_CONNECTION_PENDING);
	shca_ok(dat_ep_create(f->ia, f->pz, NULL, NULL, f->a.connect, NULL, &late));
	shca_start_connect(f, late, qualifier);
	assert_ptr_equal(
		expect_connection(f->a.connect, DAT_CONNECTION_EVENT_NON_PEER_REJECTED).ep_handle,
		late);
	shca_accept(f, cr);
	shca_ok(dat_rsp_free(rsp));
	shca_exchange(f);
}

static void request_is_handed_to_another_service_point(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE evd = shca_evd(f, 4, DAT_EVD_CR_FLAG);
	DAT_RSP_HANDLE rsp;

	shca_ok(dat_ep_connect(f->a.ep, f->attr.ia_address_ptr, f->qualifier, SHCA_PATIENCE, 3,
			       "hi", 0, 0));

	DAT_CR_HANDLE cr = shca_expect_request(f->arrivals);
	DAT_CONN_QUAL qualifier = free_qualifier(f);

	shca_refused(dat_cr_handoff(cr, qualifier), INVALID_PARAMETER, INVALID_ARG2,
		     "no service point there");
	shca_ok(dat_rsp_create(f->ia, qualifier, f->b.ep, evd, &rsp));
	shca_ok(dat_cr_handoff(cr, qualifier));

	DAT_CR_ARRIVAL_EVENT_DATA arrival = expect_arrival(evd);

	assert_ptr_equal(arrival.sp_handle.rsp_handle, rsp);
	assert_int_equal(arrival.conn_qual, qualifier);
	assert_string_equal(request_param(arrival.cr_handle).private_data, "hi");
	assert_ptr_equal(request_param(arrival.cr_handle).local_ep_handle, f->b.ep);
	shca_accept(f, arrival.cr_handle);
	shca_exchange(f);
}

static void common_point_listens_on_a_socket_address(void **state)
{
	struct shca_dat *f = *state;
	DAT_COMM comm = { AF_INET, SOCK_STREAM, IPPROTO_TCP };
	DAT_COMM datagrams = { AF_INET, SOCK_DGRAM, 0 };
	struct sockaddr any = { .sa_family = AF_INET };
	DAT_CSP_HANDLE csp, second;
	DAT_CSP_PARAM param;

	shca_ok(dat_csp_create(f->ia, &comm, &any, f->arrivals, &csp));
	shca_ok(dat_csp_query(csp, DAT_CSP_FIELD_ALL, &param));
	assert_memory_equal(param.comm, &comm, sizeof(comm));
	shca_refused(dat_csp_create(f->ia, &comm, param.address_ptr, f->arrivals, &second),
		     PORT_IN_USE, NO_SUBTYPE, "cannot listen");
	shca_refused(dat_csp_create(f->ia, &datagrams, &any, f->arrivals, &second),
		     COMM_NOT_SUPPORTED, NO_SUBTYPE, "SOCK_STREAM");
	shca_refused(dat_ep_common_connect(f->a.ep, f->attr.ia_address_ptr, 1, 0, NULL),
		     INVALID_ADDRESS, INVALID_ADDRESS_MALFORMED, "no port");
	shca_ok(dat_ep_common_connect(f->a.ep, param.address_ptr, SHCA_PATIENCE, 0, NULL));
	shca_accept(f, shca_expect_request(f->arrivals));
	shca_ok(dat_csp_free(csp));
	shca_refused(dat_csp_free(csp), INVALID_HANDLE, INVALID_HANDLE_CSP, "has been freed");
	shca_refused(dat_csp_query(f->psp, DAT_CSP_FIELD_ALL, &param), INVALID_HANDLE,
		     INVALID_HANDLE_CSP, "is of type PSP");
	shca_exchange(f);
}

static void duplicate_connects_to_the_same_service_point(void **state)
{
	struct shca_dat *f = *state;
	DAT_EP_HANDLE model = f->a.ep, acceptor = f->b.ep;

	f->a.ep = f->b.ep = NULL;
	shca_renew_ep(f, &f->a, NULL, NULL);
	shca_renew_ep(f, &f->b, NULL, NULL);
	shca_refused(dat_ep_dup_connect(f->a.ep, f->b.ep, 1, 0, NULL, 0), INVALID_STATE,
		     INVALID_STATE_EP_UNCONNECTED, "to be the model");
	shca_refused(dat_ep_dup_connect(f->a.ep, acceptor, 1, 0, NULL, 0), INVALID_PARAMETER,
		     INVALID_ARG2, "accepted its connection");
	shca_ok(dat_ep_dup_connect(f->a.ep, model, SHCA_PATIENCE, 0, NULL, 0));
	shca_accept(f, shca_expect_request(f->arrivals));
	shca_exchange(f);
}

static void graceful_disconnect_lets_even_suppressed_requests_finish(void **state)
{
	struct shca_dat *f = *state;

	shca_post_send(&f->a, 1000, 1, DAT_COMPLETION_SUPPRESS_FLAG);
	shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_GRACEFUL_FLAG));
	shca_expect_none(f->a.connect);
	shca_refused(dat_ep_post_send(f->a.ep, 0, NULL, SHCA_COOKIE(0), 0), INVALID_STATE,
		     INVALID_STATE_EP_DISCPENDING, "DISCONNECT_PENDING");
	shca_post_recv(&f->b, 0, 1000, 2);
	assert_int_equal(shca_expect_dto(f->b.recv, 2, DAT_DTO_SUCCESS).transfered_length, 1000);
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_expect_none(f->a.request);
}

static void abrupt_disconnect_flushes_in_order_before_its_event(void **state)
{
	struct shca_dat *f = *state;
	DAT_EVD_HANDLE all = shca_evd(f, 16, DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG);

	f->a.request = f->a.connect = all;
	shca_renew_ep(f, &f->a, NULL, NULL);
	shca_connect(f);
	shca_post_recv(&f->a, 0, 8, 10);
	shca_post_send(&f->a, 8, 1, 0);
	shca_post_send(&f->a, 8, 2, DAT_COMPLETION_SUPPRESS_FLAG);
	shca_ok(dat_ep_disconnect(f->a.ep, DAT_CLOSE_ABRUPT_FLAG));
	assert_int_equal(shca_state(f->a.ep), DAT_EP_STATE_DISCONNECTED);
	shca_post_send(&f->a, 8, 3, 0);
	shca_post_recv(&f->a, 0, 8, 11);

	shca_expect_dto(all, 1, DAT_DTO_ERR_FLUSHED);
	shca_expect_dto(all, 2, DAT_DTO_ERR_FLUSHED);
	shca_expect_event(all, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_expect_dto(all, 3, DAT_DTO_ERR_FLUSHED);
	shca_expect_dto(f->a.recv, 10, DAT_DTO_ERR_FLUSHED);
	shca_expect_dto(f->a.recv, 11, DAT_DTO_ERR_FLUSHED);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_DISCONNECTED);
	shca_ok(dat_ep_disconnect(f->b.ep, DAT_CLOSE_ABRUPT_FLAG));
	shca_expect_none(f->b.connect);
}

SHCA_DAT_MAIN(SHCA_DAT_TEST(private_data_travels_both_ways_at_its_largest),
	      SHCA_DAT_TEST(connect_checks_its_arguments),
	      SHCA_DAT_TEST(localhost_reaches_the_ias_own_address),
	      SHCA_DAT_TEST(reject_carries_private_data_and_flushes_receives),
	      SHCA_DAT_TEST(closed_port_is_explained_with_address_step_and_event),
	      SHCA_DAT_TEST(request_beyond_the_backlog_is_refused_by_no_peer),
	      SHCA_DAT_TEST(unanswered_request_times_out),
	      SHCA_DAT_TEST(accept_after_the_peer_gave_up_ends_in_an_error_event),
	      SHCA_DAT_TEST(large_qualifier_maps_to_the_stock_port),
	      SHCA_DAT_TEST(provider_supplies_an_endpoint_if_asked),
	      SHCA_DAT_TEST(reserved_point_takes_one_request_for_its_endpoint),
	      SHCA_DAT_TEST(request_is_handed_to_another_service_point),
	      SHCA_DAT_TEST(common_point_listens_on_a_socket_address),
	      SHCA_CONNECTED_TEST(duplicate_connects_to_the_same_service_point),
	      SHCA_CONNECTED_TEST(graceful_disconnect_lets_even_suppressed_requests_finish),
	      SHCA_DAT_TEST(abrupt_disconnect_flushes_in_order_before_its_event))
