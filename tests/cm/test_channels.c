/* Event channels: polling, blocking, signals, threads, migration, and synchronous ids. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/cm/cm_fixture.h"

#define THREADS 4
#define ROUNDS 200

#ifdef __SANITIZE_THREAD__
/*
 * rdma_resolve_addr() stores the address after its command, when another thread may be storing the
 * same for the event. That is librdmacm's own race, so what it asks of libc directly is passed
 * over, and softhca's code beneath it is not. And one test closes a channel under a waiter on
 * purpose, which TSan takes for a race on the descriptor.
 */
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
	return "called_from_lib:librdmacm.so.1\n"
	       "race:^rdma_destroy_event_channel$\n";
}
#endif

static struct rdma_cm_id *id_on(struct shca_fixture *f, struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;

	assert_int_equal(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
	return shca_cm_own(f, id);
}

/* Queues one event. */
static struct rdma_cm_id *resolving(struct shca_fixture *f, struct rdma_cm_id *id)
{
	assert_int_equal(rdma_resolve_addr(id, NULL, shca_cm_ip(f, "127.0.0.1", 1), 1), 0);
	return id;
}

static void a_channel_is_readable_just_while_events_wait(struct shca_fixture *f)
{
	struct rdma_event_channel *channel = shca_cm_channel(f);
	struct rdma_cm_id *first = id_on(f, channel), *second = id_on(f, channel);
	struct rdma_cm_event *event;

	assert_int_equal(fcntl(channel->fd, F_SETFL, O_NONBLOCK), 0);
	shca_assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);
	resolving(f, first);
	resolving(f, second);
	shca_cm_expect(first, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	shca_cm_expect(second, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	shca_cm_expect_nothing(first);
	shca_assert_fails(rdma_get_cm_event(channel, &event), EAGAIN);

	assert_int_equal(rdma_resolve_route(second, 1), 0);
	assert_true(shca_readable(channel->fd, true));
	shca_release(f, second);
	shca_cm_expect_nothing(first);
}

struct waiter {
	struct rdma_event_channel *channel;
	pthread_t thread;
	_Atomic int result; /* -1 until it has returned; then 0 or an errno */
};

static void *wait_for_event(void *argument)
{
	struct waiter *waiter = argument;
	struct rdma_cm_event *event;

	waiter->result =
		rdma_get_cm_event(waiter->channel, &event) ? errno : rdma_ack_cm_event(event);
	return NULL;
}

static _Atomic int signals_taken;

static void take_signal(int number)
{
	signals_taken += number == SIGUSR1;
}

static const struct interruption {
	const char *name;
	int flags;
} interruptions[] = { { "without SA_RESTART", 0 }, { "with SA_RESTART", SA_RESTART } };

static void a_signal_ends_the_wait_unless_it_restarts(struct shca_fixture *f)
{
	const struct interruption *row = f->row;
	struct sigaction action = { .sa_handler = take_signal, .sa_flags = row->flags };
	struct waiter waiter = { .channel = shca_cm_channel(f), .result = -1 };

#ifdef __SANITIZE_THREAD__ /* It runs no handler until the call has returned. */
	if (row->flags)
		skip();
#endif
	signals_taken = 0;
	sigaction(SIGUSR1, &action, NULL);
	assert_int_equal(pthread_create(&waiter.thread, NULL, wait_for_event, &waiter), 0);
	while (waiter.result < 0 && (!row->flags || signals_taken < 20)) {
		pthread_kill(waiter.thread, SIGUSR1);
		usleep(1000);
	}
	/* This needs the layer's lock, which the waiter must not hold. */
	resolving(f, id_on(f, waiter.channel));
	pthread_join(waiter.thread, NULL);
	assert_int_equal(waiter.result, row->flags ? 0 : EINTR);
}

static void *take_events(void *argument)
{
	struct waiter *waiter = argument;
	struct rdma_cm_event *event;

	for (int i = 0; i < ROUNDS && !rdma_get_cm_event(waiter->channel, &event); i++) {
		(*(_Atomic int *)event->id->context)++;
		rdma_ack_cm_event(event);
	}
	return NULL;
}

static void threads_on_one_channel_get_each_event_once(struct shca_fixture *f)
{
	static _Atomic int seen[THREADS * ROUNDS];
	struct rdma_event_channel *channel = shca_cm_channel(f);
	struct waiter waiter[THREADS];
	struct rdma_cm_id *id = NULL;

	for (int i = 0; i < THREADS; i++) {
		waiter[i].channel = channel;
		assert_int_equal(pthread_create(&waiter[i].thread, NULL, take_events, &waiter[i]),
				 0);
	}
	for (int i = 0; i < THREADS * ROUNDS; i++) {
		id = id_on(f, channel);
		id->context = &seen[i];
		resolving(f, id);
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(waiter[i].thread, NULL);
	for (int i = 0; i < THREADS * ROUNDS; i++)
		assert_int_equal(seen[i], 1);
	shca_cm_expect_nothing(id);
}

/* As rping's main thread does to its other one, which has been woken but has yet to get a core. */
static void closing_a_channel_does_not_fail_a_wait_that_has_begun(struct shca_fixture *f)
{
	const struct sched_param batch = { 0 };

	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = take_signal }, NULL);
	for (int i = 0; i < 50; i++) {
		struct rdma_event_channel *channel = rdma_create_event_channel(), copy = *channel;
		struct waiter waiter = { .channel = &copy, .result = -1 };
		struct rdma_cm_id *id;

		assert_int_equal(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP), 0);
		assert_int_equal(pthread_create(&waiter.thread, NULL, wait_for_event, &waiter), 0);
		usleep(1000);
		pthread_setschedparam(waiter.thread, SCHED_BATCH, &batch);
		/* An event that librdmacm asks nothing more about. */
		assert_int_equal(rdma_resolve_addr(id, NULL, shca_cm_ip(f, SHCA_CM_NOWHERE, 1), 1),
				 0);
		assert_int_equal(rdma_destroy_id(id), 0);
		rdma_destroy_event_channel(channel);
		usleep(1000);
		while (waiter.result < 0) {
			pthread_kill(waiter.thread, SIGUSR1);
			usleep(1000);
		}
		pthread_join(waiter.thread, NULL);
		/* EBADF is for one that had not begun. */
		assert_true(!waiter.result || waiter.result == EINTR || waiter.result == EBADF);
	}
	shca_expect_cause(f, "ADDR_ERROR");
}

static void an_id_migrates_with_its_unread_events(struct shca_fixture *f)
{
	struct rdma_event_channel *to = shca_cm_channel(f), *from = shca_cm_channel(f);
	struct rdma_cm_id *moved = resolving(f, id_on(f, from)), *left = id_on(f, from);

	assert_int_equal(rdma_migrate_id(moved, to), 0);
	shca_cm_expect_nothing(left);
	shca_cm_expect(moved, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_int_equal(rdma_resolve_route(moved, 1), 0);
	shca_cm_expect(moved, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
	shca_cm_expect_nothing(left);
}

static void a_listener_migrates_with_its_unread_requests(struct shca_fixture *f)
{
	struct rdma_event_channel *to = shca_cm_channel(f);
	struct rdma_cm_id *listener = shca_cm_listener(f, RDMA_PS_TCP, "0.0.0.0"), *server;
	struct rdma_cm_id *client = shca_cm_client(f, listener, "127.0.0.1");
	struct rdma_conn_param param = { 0 };

	assert_int_equal(rdma_connect(client, &param), 0);
	assert_int_equal(rdma_migrate_id(listener, to), 0);
	server =
		shca_cm_own(f, shca_cm_expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0).event.id);
	assert_int_equal(rdma_accept(server, &param), 0);
	shca_cm_expect(client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(rdma_establish(client), 0);
	shca_cm_expect(server, RDMA_CM_EVENT_ESTABLISHED, 0);
}

static void a_forked_child_shares_the_channel(struct shca_fixture *f)
{
	struct rdma_cm_id *id = resolving(f, shca_cm_id(f, RDMA_PS_TCP));
	int status;
	pid_t pid;

	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	pid = fork();
	if (!pid)
		_exit(rdma_resolve_route(id, 1) != 0);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_int_equal(status, 0);
	shca_cm_expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

static struct rdma_cm_id *endpoint(struct shca_fixture *f, int flags, enum ibv_qp_type type)
{
	struct rdma_addrinfo *found, hints = { .ai_flags = flags | RAI_NUMERICHOST,
					       .ai_port_space = RDMA_PS_IB,
					       .ai_qp_type = type };
	struct rdma_cm_id *id;

	assert_int_equal(rdma_getaddrinfo("127.0.0.1", "7471", &hints, &found), 0);
	assert_int_equal(rdma_create_ep(&id, found, NULL, NULL), 0);
	rdma_freeaddrinfo(found);
	return shca_cm_own(f, id);
}

static const struct transport {
	const char *name;
	enum ibv_qp_type client;
	enum ibv_qp_type server;
	int rts_mask; /* the server's */
} transports[] = {
	{ "UC", IBV_QPT_UC, IBV_QPT_UC, IBV_QP_STATE | IBV_QP_SQ_PSN },
	{ "XRC", IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV,
	  IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
};

static void connect_synchronously(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct transport *transport = f->row;
	struct rdma_cm_id *id = endpoint(f, 0, IBV_QPT_RC);
	struct rdma_conn_param param = { .qp_num = 0x51 };

	shca_meet(parent);
	shca_assert_fails(rdma_connect(id, &param), ECONNREFUSED);
	id = endpoint(f, 0, transport->client);
	assert_int_equal(rdma_connect(id, &param), 0);
	assert_int_equal(id->event->param.conn.qp_num, 0x52);
	assert_int_equal(rdma_establish(id), 0);
	shca_meet(parent);
}

static void synchronous_ids_connect_in_the_ib_port_space(struct shca_fixture *f)
{
	const struct transport *transport = f->row;
	struct rdma_cm_id *listener = endpoint(f, RAI_PASSIVE, transport->server), *server;
	struct shca_peer *peer = shca_fork(f, connect_synchronously);
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS };
	int mask;

	assert_int_equal(rdma_listen(listener, 0), 0);
	shca_meet(peer);
	assert_int_equal(rdma_get_request(listener, &server), 0);
	shca_cm_own(f, server);
	shca_expect_cause(f, "for another type of QP");
	assert_int_equal(server->event->param.conn.qp_num, 0x51);
	assert_int_equal(rdma_init_qp_attr(server, &attr, &mask), 0);
	assert_int_equal(mask, transport->rts_mask);
	assert_int_equal(rdma_accept(server, &(struct rdma_conn_param){ .qp_num = 0x52 }), 0);
	assert_int_equal(server->event->event, RDMA_CM_EVENT_ESTABLISHED);
	shca_meet(peer);
	shca_join(peer);
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_channel_is_readable_just_while_events_wait),
	SHCA_TABLE(a_signal_ends_the_wait_unless_it_restarts, interruptions),
	SHCA_TEST(threads_on_one_channel_get_each_event_once),
	SHCA_TEST(closing_a_channel_does_not_fail_a_wait_that_has_begun),
	SHCA_TEST(an_id_migrates_with_its_unread_events),
	SHCA_TEST(a_listener_migrates_with_its_unread_requests),
	SHCA_TEST(a_forked_child_shares_the_channel),
	SHCA_TABLE(synchronous_ids_connect_in_the_ib_port_space, transports),
};

SHCA_MAIN(tests)
