/* The agent is killed. This has a program of its own, because the log dies with the agent. */
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/lib/peer.h"

static void use_the_failed_context(struct shca_fixture *f, struct shca_peer *parent)
{
	(void)parent;
	assert_int_equal(ibv_req_notify_cq(((const struct shca_end *)f->row)->cq, 0), EACCES);
}

/* A child may use neither of its parent's contexts: the one that has failed, or a newer one. */
static void fork_beside_a_newer_context(struct shca_fixture *f)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	static struct shca_end failed;

	assert_true(devices && devices[0]);
	shca_own(f, ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	failed = f->a;
	f->row = &failed;
	shca_join(shca_fork(f, use_the_failed_context));
}

static void outlive_the_agent(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_pair(f, IBV_QPT_RC);
	shca_post_recv(&f->b, 0, 8);
	shca_meet(parent);
	shca_expect_event(&f->a, IBV_EVENT_DEVICE_FATAL, NULL);
	shca_expect_event(&f->b, IBV_EVENT_DEVICE_FATAL, NULL);
	shca_expect(&f->b, IBV_WC_WR_FLUSH_ERR);
	shca_expect_state(&f->a, IBV_QPS_ERR);
	shca_meet(parent);
	fork_beside_a_newer_context(f);
}

static void exchange_a_message(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_pair(f, IBV_QPT_RC);
	shca_assert_delivers(&f->a, &f->b);
	shca_meet(parent);
}

/* While an agent is dying, a list of devices can come out empty, as it can while a card resets. */
static void kill_and_await(pid_t agent)
{
	struct pollfd end = { .fd = syscall(SYS_pidfd_open, agent, 0), .events = POLLIN };

	assert_return_code(end.fd, errno);
	assert_int_equal(kill(agent, SIGKILL), 0);
	assert_int_equal(poll(&end, 1, -1), 1);
	close(end.fd);
}

static void users_get_a_fatal_event_and_the_next_one_gets_a_new_agent(struct shca_fixture *f)
{
	struct shca_peer *user = shca_fork(f, outlive_the_agent);
	pid_t first;

	shca_meet(user);
	first = shca_agent_pid();
	kill_and_await(first);
	shca_meet(user);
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
