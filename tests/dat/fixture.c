#include "tests/dat/fixture.h"

#include <unistd.h>

bool shca_is_soft_roce(const struct shca_dat *f)
{
	return !strncmp(f->attr.adapter_name, "rxe", 3);
}

DAT_EVD_HANDLE shca_evd(struct shca_dat *f, DAT_COUNT qlen, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	shca_ok(dat_evd_create(f->ia, qlen, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

DAT_LMR_HANDLE shca_register(struct shca_dat *f, DAT_PZ_HANDLE pz, void *start, size_t length,
			     DAT_MEM_PRIV_FLAGS privileges)
{
	DAT_REGION_DESCRIPTION region = { .for_va = start };
	DAT_LMR_HANDLE lmr;

	shca_ok(dat_lmr_create(f->ia, DAT_MEM_TYPE_VIRTUAL, region, length, pz, privileges,
			       DAT_VA_TYPE_VA, &lmr, NULL, NULL, NULL, NULL));
	return lmr;
}

DAT_LMR_PARAM shca_lmr_param(DAT_LMR_HANDLE lmr)
{
	DAT_LMR_PARAM param;

	shca_ok(dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param));
	return param;
}

void shca_renew_ep(struct shca_dat *f, struct shca_side *side, const DAT_EP_ATTR *attr,
		   DAT_SRQ_HANDLE srq)
{
	if (side->ep)
		shca_ok(dat_ep_free(side->ep));
	if (srq)
		shca_ok(dat_ep_create_with_srq(f->ia, f->pz, side->recv, side->request,
					       side->connect, srq, attr, &side->ep));
	else
		shca_ok(dat_ep_create(f->ia, f->pz, side->recv, side->request, side->connect, attr,
				      &side->ep));
}

DAT_EP_ATTR shca_default_attr(struct shca_dat *f)
{
	DAT_EP_PARAM param;
	DAT_EP_HANDLE ep;

	shca_ok(dat_ep_create(f->ia, NULL, NULL, NULL, NULL, NULL, &ep));
	shca_ok(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	shca_ok(dat_ep_free(ep));
	return param.ep_attr;
}

static void set_up_side(struct shca_dat *f, struct shca_side *side)
{
	side->recv = shca_evd(f, SHCA_QLEN, DAT_EVD_DTO_FLAG);
	side->request = shca_evd(f, SHCA_QLEN, DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
	side->connect = shca_evd(f, SHCA_QLEN, DAT_EVD_CONNECTION_FLAG);
	side->buffer = calloc(1, SHCA_BUFFER_SIZE);
	side->lmr = shca_register(f, f->pz, side->buffer, SHCA_BUFFER_SIZE,
				  DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC);
	side->lkey = shca_lmr_param(side->lmr).lmr_context;
	side->rkey = shca_lmr_param(side->lmr).rmr_context;
	shca_renew_ep(f, side, NULL, NULL);
}

int shca_set_up(void **state)
{
	static struct shca_dat fixture;
	struct shca_dat *f = &fixture;

	*f = (struct shca_dat){ 0 };
	*state = f;
	shca_forget_explanations();
	shca_ok(dat_ia_open(SHCA_IA_NAME, 8, &f->async, &f->ia));
	shca_ok(dat_ia_query(f->ia, NULL, DAT_IA_FIELD_ALL, &f->attr, 0, NULL));
	shca_ok(dat_pz_create(f->ia, &f->pz));
	f->arrivals = shca_evd(f, SHCA_QLEN, DAT_EVD_CR_FLAG);
	shca_ok(dat_psp_create_any(f->ia, &f->qualifier, f->arrivals, DAT_PSP_CONSUMER_FLAG,
				   &f->psp));
	set_up_side(f, &f->a);
	set_up_side(f, &f->b);
	return 0;
}

int shca_set_up_connected(void **state)
{
	shca_set_up(state);
	shca_connect(*state);
	return 0;
}

int shca_tear_down(void **state)
{
	struct shca_dat *f = *state;

	if (f->ia)
		shca_ok(dat_ia_close(f->ia, DAT_CLOSE_ABRUPT_FLAG));
	free(f->a.buffer);
	free(f->b.buffer);
	return 0;
}

DAT_EP_STATE shca_state(DAT_EP_HANDLE ep)
{
	DAT_EP_STATE state;

	shca_ok(dat_ep_get_status(ep, &state, NULL, NULL));
	return state;
}

DAT_EVENT shca_expect_event(DAT_EVD_HANDLE evd, int number)
{
	DAT_COUNT remaining;
	DAT_EVENT event;

	shca_ok(dat_evd_wait(evd, SHCA_PATIENCE, 1, &event, &remaining));
	shca_returns(event.event_number, number);
	assert_ptr_equal(event.evd_handle, evd);
	return event;
}

void shca_expect_none(DAT_EVD_HANDLE evd)
{
	DAT_COUNT remaining;
	DAT_EVENT event;

	shca_returns(dat_evd_wait(evd, SHCA_MOMENT, 1, &event, &remaining), DAT_TIMEOUT_EXPIRED);
	assert_int_equal(remaining, 0);
}

DAT_DTO_COMPLETION_EVENT_DATA shca_expect_dto(DAT_EVD_HANDLE evd, uint64_t cookie,
					      DAT_DTO_COMPLETION_STATUS status)
{
	DAT_EVENT event = shca_expect_event(evd, DAT_DTO_COMPLETION_EVENT);
	DAT_DTO_COMPLETION_EVENT_DATA dto = event.event_data.dto_completion_event_data;

	assert_int_equal(dto.user_cookie.as_64, cookie);
	shca_returns(dto.status, status);
	return dto;
}

void shca_expect_async(struct shca_dat *f, int number, DAT_HANDLE handle, int reason)
{
	DAT_EVENT event = shca_expect_event(f->async, number);

	assert_ptr_equal(event.event_data.asynch_error_event_data.dat_handle, handle);
	assert_int_equal(event.event_data.asynch_error_event_data.reason, reason);
}

void shca_await_waiter(DAT_EVD_HANDLE evd)
{
	DAT_UINT64 blocked = 0;

	for (int waited = 0; !blocked && waited < SHCA_PATIENCE; waited += 500) {
		usleep(500);
		shca_ok(dat_ib_query_counters(evd, DCNT_EVD_WAIT_BLOCKED, &blocked, 1));
	}
	assert_true(blocked);
}

void shca_start_connect(struct shca_dat *f, DAT_EP_HANDLE ep, DAT_CONN_QUAL qualifier)
{
	shca_ok(dat_ep_connect(ep, f->attr.ia_address_ptr, qualifier, SHCA_PATIENCE, 0, NULL,
			       DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
}

DAT_CR_HANDLE shca_expect_request(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event = shca_expect_event(evd, DAT_CONNECTION_REQUEST_EVENT);

	return event.event_data.cr_arrival_event_data.cr_handle;
}

void shca_accept(struct shca_dat *f, DAT_CR_HANDLE cr)
{
	shca_ok(dat_cr_accept(cr, f->b.ep, 0, NULL));
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_ESTABLISHED);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_ESTABLISHED);
}

void shca_connect(struct shca_dat *f)
{
	shca_start_connect(f, f->a.ep, f->qualifier);
	shca_accept(f, shca_expect_request(f->arrivals));
}

DAT_LMR_TRIPLET shca_local(const struct shca_side *side, size_t offset, size_t length)
{
	return (DAT_LMR_TRIPLET){ (uintptr_t)side->buffer + offset, length, side->lkey };
}

DAT_RMR_TRIPLET shca_remote(const struct shca_side *side, size_t offset, size_t length)
{
	return (DAT_RMR_TRIPLET){ (uintptr_t)side->buffer + offset, length, side->rkey };
}

void shca_post_recv(const struct shca_side *side, size_t offset, size_t length, uint64_t cookie)
{
	DAT_LMR_TRIPLET iov = shca_local(side, offset, length);

	shca_ok(dat_ep_post_recv(side->ep, 1, &iov, SHCA_COOKIE(cookie), 0));
}

void shca_post_send(const struct shca_side *side, size_t length, uint64_t cookie,
		    DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET iov = shca_local(side, 0, length);

	shca_ok(dat_ep_post_send(side->ep, 1, &iov, SHCA_COOKIE(cookie), flags));
}

void shca_pattern(uint8_t *bytes, size_t length, unsigned int seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = (i * 7 + seed) % 251 + 1;
}

void shca_exchange(struct shca_dat *f)
{
	static unsigned int seed;

	shca_pattern(f->a.buffer, 300, seed++);
	shca_post_recv(&f->b, 0, 300, 1001);
	shca_post_send(&f->a, 300, 1002, 0);
	shca_expect_dto(f->a.request, 1002, DAT_DTO_SUCCESS);
	assert_int_equal(shca_expect_dto(f->b.recv, 1001, DAT_DTO_SUCCESS).transfered_length, 300);
	assert_memory_equal(f->b.buffer, f->a.buffer, 300);
}
