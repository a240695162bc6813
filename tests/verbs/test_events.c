/* Completion channels and the descriptor of asynchronous events. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "tests/lib/peer.h"

static void pair_with_channel(struct shca_fixture *f)
{
	f->b.setup.with_channel = true;
	shca_pair(f, IBV_QPT_RC);
}

static void arm(struct shca_end *end, bool solicited_only)
{
	assert_int_equal(ibv_req_notify_cq(end->cq, solicited_only), 0);
}

static void send_to_b(struct shca_fixture *f, unsigned int flags)
{
	shca_post_recv(&f->b, 0, 8);
	shca_prepare(&f->a, IBV_WR_SEND, 8)->send_flags |= flags;
	shca_complete(&f->a);
}

static void take_notice(struct shca_end *end)
{
	struct ibv_cq *cq;
	void *context;

	assert_true(shca_readable(end->channel->fd, true));
	assert_int_equal(ibv_get_cq_event(end->channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	assert_ptr_equal(cq, end->cq);
	assert_ptr_equal(context, end);
}

static void assert_no_notice(struct shca_end *end)
{
	assert_false(shca_readable(end->channel->fd, false));
}

static void one_arming_gives_one_notice(struct shca_fixture *f)
{
	pair_with_channel(f);
	send_to_b(f, 0);
	assert_no_notice(&f->b);
	shca_expect(&f->b, IBV_WC_SUCCESS);

	arm(&f->b, false);
	arm(&f->b, false);
	assert_no_notice(&f->b);
	send_to_b(f, 0);
	send_to_b(f, 0);
	take_notice(&f->b);
	assert_no_notice(&f->b);
}

static void a_send_completion_gives_notice_too(struct shca_fixture *f)
{
	pair_with_channel(f);
	arm(&f->b, false);
	shca_submit(&f->b, IBV_WR_RDMA_READ, 8);
	take_notice(&f->b);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void solicited_arming_waits_for_a_solicited_message_or_an_error(struct shca_fixture *f)
{
	pair_with_channel(f);
	arm(&f->b, true);
	shca_perform(&f->b, IBV_WR_RDMA_WRITE, 8);
	send_to_b(f, 0);
	assert_no_notice(&f->b);
	send_to_b(f, IBV_SEND_SOLICITED);
	take_notice(&f->b);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_expect(&f->b, IBV_WC_SUCCESS);

	arm(&f->b, true);
	shca_post_recv(&f->b, 0, 8);
	shca_move(&f->b, IBV_QPS_ERR);
	take_notice(&f->b);
	shca_expect_cause(f, "flush");
}

static void solicited_arming_does_not_narrow_an_earlier_one(struct shca_fixture *f)
{
	pair_with_channel(f);
	arm(&f->b, false);
	arm(&f->b, true);
	send_to_b(f, 0);
	take_notice(&f->b);
}

static void descriptors_that_do_not_block_give_eagain(struct shca_fixture *f)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;

	pair_with_channel(f);
	assert_int_equal(fcntl(f->b.channel->fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_cq_event(f->b.channel, &cq, &context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_int_equal(fcntl(f->b.context->async_fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_async_event(f->b.context, &event), -1);
	assert_int_equal(errno, EAGAIN);
}

static void ignore_signal(int number)
{
	(void)number;
}

static void a_signal_to_the_process_interrupts_the_wait(struct shca_fixture *f)
{
	struct sigevent notify = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 };
	struct itimerspec often = { { .tv_nsec = 2000000 }, { .tv_nsec = 2000000 } };
	struct sigaction action = { .sa_handler = ignore_signal };
	int result, error;
	struct ibv_cq *cq;
	void *context;
	timer_t timer;

	pair_with_channel(f);
	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	assert_int_equal(timer_create(CLOCK_MONOTONIC, &notify, &timer), 0);
	assert_int_equal(timer_settime(timer, 0, &often, NULL), 0);
	result = ibv_get_cq_event(f->b.channel, &cq, &context);
	error = errno;
	timer_delete(timer);
	assert_int_equal(result, -1);
	assert_int_equal(error, EINTR);
}

/* Sleeps on the channel for each of the other side's messages, and answers it. */
static void echo_by_notices(struct shca_end *end, struct shca_peer *peer, bool serves)
{
	end->setup.with_channel = end->setup.signal_all = true;
	shca_connect_to(end, peer);
	for (int round = 0; round < 500; round++) {
		struct ibv_wc wc = { .opcode = IBV_WC_SEND };

		shca_post_recv(end, 0, 8);
		if (!serves)
			shca_submit(end, IBV_WR_SEND, 8);
		while (wc.opcode != IBV_WC_RECV) {
			arm(end, false);
			if (ibv_poll_cq(end->cq, 1, &wc) == 0)
				take_notice(end);
		}
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		if (serves)
			shca_submit(end, IBV_WR_SEND, 8);
	}
	shca_meet(peer);
}

static void echo_server(struct shca_fixture *f, struct shca_peer *parent)
{
	echo_by_notices(&f->b, parent, true);
}

static void no_notice_is_lost_between_arming_and_sleeping(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, echo_server);

	echo_by_notices(&f->a, peer, false);
	shca_join(peer);
}

static void notices_that_nobody_reads_neither_block_the_sender_nor_get_lost(struct shca_fixture *f)
{
	const int count = 2000;

	pair_with_channel(f);
	for (int i = 0; i < count; i++) {
		arm(&f->b, false);
		send_to_b(f, 0);
		shca_expect(&f->b, IBV_WC_SUCCESS);
	}
	for (int i = 0; i < count; i++)
		take_notice(&f->b);
	assert_no_notice(&f->b);
}

static void destroying_a_cq_purges_only_its_own_notices(struct shca_fixture *f)
{
	struct shca_end *doomed;

	pair_with_channel(f);
	doomed = shca_sibling(&f->b);
	doomed->cq = NULL;
	shca_introduce(doomed, doomed);
	shca_bring_up(doomed, IBV_QPS_RTS);
	for (int i = 0; i < 2; i++) {
		arm(doomed, false);
		shca_perform(doomed, IBV_WR_RDMA_WRITE, 0);
		arm(&f->b, false);
		shca_perform(&f->b, IBV_WR_RDMA_WRITE, 0);
	}
	shca_release(f, doomed->qp);
	shca_release(f, doomed->cq);
	take_notice(&f->b);
	take_notice(&f->b);
	assert_no_notice(&f->b);
}

/* A QP on an SRQ reports its last WQE when it enters the error state. */
static struct shca_end *qp_with_unread_event(struct shca_fixture *f)
{
	struct shca_end *end;

	f->b.setup.with_srq = true;
	shca_open_queues(&f->b);
	end = shca_sibling(&f->b);
	shca_open_end(end);
	shca_move(end, IBV_QPS_INIT);
	shca_move(end, IBV_QPS_ERR);
	assert_true(shca_readable(end->context->async_fd, true));
	return end;
}

static void destroying_a_qp_purges_only_its_own_events(struct shca_fixture *f)
{
	struct shca_end *first = qp_with_unread_event(f), *second = qp_with_unread_event(f);

	shca_release(f, first->qp);
	shca_expect_event(second, IBV_EVENT_QP_LAST_WQE_REACHED, second->qp);
	assert_false(shca_readable(second->context->async_fd, false));
}

struct late_ack {
	struct ibv_async_event event;
	atomic_bool done;
};

static void *acknowledge_late(void *argument)
{
	const struct timespec delay = { .tv_nsec = 20000000 };
	struct late_ack *ack = argument;

	nanosleep(&delay, NULL);
	ack->done = true;
	ibv_ack_async_event(&ack->event);
	return NULL;
}

static void destroying_a_qp_waits_until_its_event_is_acknowledged(struct shca_fixture *f)
{
	struct shca_end *end = qp_with_unread_event(f);
	struct late_ack ack = { .done = false };
	pthread_t thread;
	bool waited;

	assert_int_equal(ibv_get_async_event(end->context, &ack.event), 0);
	assert_int_equal(pthread_create(&thread, NULL, acknowledge_late, &ack), 0);
	shca_release(f, end->qp);
	waited = ack.done;
	pthread_join(thread, NULL);
	assert_true(waited);
}

static const struct shca_test tests[] = {
	SHCA_TEST(one_arming_gives_one_notice),
	SHCA_TEST(a_send_completion_gives_notice_too),
	SHCA_TEST(solicited_arming_waits_for_a_solicited_message_or_an_error),
	SHCA_TEST(solicited_arming_does_not_narrow_an_earlier_one),
	SHCA_TEST(descriptors_that_do_not_block_give_eagain),
	SHCA_TEST(a_signal_to_the_process_interrupts_the_wait),
	SHCA_TEST(no_notice_is_lost_between_arming_and_sleeping),
	SHCA_TEST(notices_that_nobody_reads_neither_block_the_sender_nor_get_lost),
	SHCA_TEST(destroying_a_cq_purges_only_its_own_notices),
	SHCA_TEST(destroying_a_qp_purges_only_its_own_events),
	SHCA_TEST(destroying_a_qp_waits_until_its_event_is_acknowledged),
};

SHCA_MAIN(tests)
