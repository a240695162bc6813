/* What only the emulator can be made to do, or has: a device that dies, and a card's counters. */
#include <signal.h>

#include "tests/dat/fixture.h"

static pid_t agent_pid(void)
{
	FILE *status = popen("\"$SHCA_BUILD/bin/softhca\" status --json | jq .agent_pid", "r");
	char text[32] = "";

	assert_non_null(fgets(text, sizeof(text), status));
	pclose(status);
	return strtol(text, NULL, 10);
}

static void link_counters_are_sampled_and_a_missing_group_says_so(void **state)
{
	struct shca_dat *f = *state;
	DAT_UINT64 errors = 1;

	shca_ok(dat_ib_start_counter(f->ia, DCNT_IA_LNK));
	shca_exchange(f);
	shca_ok(dat_ib_stop_counter(f->ia, DCNT_IA_LNK));
	shca_ok(dat_ib_query_counters(f->ia, DCNT_IA_LNK_ERR_RCV, &errors, 0));
	assert_int_equal(errors, 0);
	shca_refused(dat_ib_start_counter(f->ia, DCNT_IA_DIAG), MODEL_NOT_SUPPORTED, NO_SUBTYPE,
		     "keeps none");
}

/* The last test, since it ends this program's fabric. */
static void dead_device_breaks_connections_and_the_ia_still_closes(void **state)
{
	struct shca_dat *f = *state;
	pid_t agent = agent_pid();
	DAT_COUNT remaining;
	DAT_EVENT event;

	shca_post_recv(&f->b, 0, 8, 1);
	assert_true(agent > 1);
	assert_int_equal(kill(agent, SIGKILL), 0);
	do
		shca_ok(dat_evd_wait(f->async, SHCA_PATIENCE, 1, &event, &remaining));
	while (event.event_number == DAT_ASYNC_ERROR_EP_BROKEN);
	shca_returns(event.event_number, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	assert_ptr_equal(event.event_data.asynch_error_event_data.dat_handle, f->ia);
	shca_explained("the device has failed");
	shca_expect_event(f->a.connect, DAT_CONNECTION_EVENT_BROKEN);
	shca_expect_event(f->b.connect, DAT_CONNECTION_EVENT_BROKEN);
	shca_expect_dto(f->b.recv, 1, DAT_DTO_ERR_FLUSHED);
}

SHCA_DAT_MAIN(SHCA_CONNECTED_TEST(link_counters_are_sampled_and_a_missing_group_says_so),
	      SHCA_CONNECTED_TEST(dead_device_breaks_connections_and_the_ia_still_closes))
