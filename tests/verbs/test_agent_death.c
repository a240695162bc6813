/* The agent is killed. This has a program of its own, because the log dies with the agent. */
#include <signal.h>

#include "tests/lib/peer.h"

static void outlive_the_agent(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_pair(f, IBV_QPT_RC);
	shca_post_recv(&f->b, 0, 8);
	shca_meet(parent);
	shca_expect_event(&f->a, IBV_EVENT_DEVICE_FATAL, NULL);
	shca_expect_event(&f->b, IBV_EVENT_DEVICE_FATAL, NULL);
	shca_expect(&f->b, IBV_WC_WR_FLUSH_ERR);
	shca_expect_state(&f->a, IBV_QPS_ERR);
}

static void exchange_a_message(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_pair(f, IBV_QPT_RC);
	shca_assert_delivers(&f->a, &f->b);
	shca_meet(parent);
}

static void users_get_a_fatal_event_and_the_next_one_gets_a_new_agent(struct shca_fixture *f)
{
	struct shca_peer *user = shca_fork(f, outlive_the_agent);
	pid_t first;

	shca_meet(user);
	first = shca_agent_pid();
	assert_int_equal(kill(first, SIGKILL), 0);
	shca_join(user);

	user = shca_fork(f, exchange_a_message);
	shca_meet(user);
	assert_int_not_equal(shca_agent_pid(), first);
	shca_join(user);
}

static const struct shca_test tests[] = {
	SHCA_TEST(users_get_a_fatal_event_and_the_next_one_gets_a_new_agent),
};

SHCA_MAIN(tests)
