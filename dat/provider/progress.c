#include "dat/provider/progress.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct engine {
	pthread_t thread;
	int epoll;
	int wake;
	struct rdma_event_channel *channel;
	struct shca_dat_watch channel_watch;
	struct shca_dat_watch wake_watch;
	LIST_HEAD(, shca_dat_timer) timers;
	unsigned int users;
	unsigned int stopped_watches; /* a change makes an epoll result stale */
	void (*serve_alerts)(void);
	atomic_bool alerted;
	bool in_agent;
};

static struct engine *engine;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER; /* in_agent, or users to 0 */

int shca_dat_watch_start(struct shca_dat_watch *watch, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = watch };

	return epoll_ctl(engine->epoll, EPOLL_CTL_ADD, fd, &event);
}

void shca_dat_watch_stop(int fd)
{
	epoll_ctl(engine->epoll, EPOLL_CTL_DEL, fd, NULL);
	engine->stopped_watches++;
}

void shca_dat_timer_start(struct shca_dat_timer *timer, DAT_TIMEOUT timeout)
{
	shca_dat_timer_stop(timer);
	timer->deadline = shca_dat_deadline(timeout);
	LIST_INSERT_HEAD(&engine->timers, timer, link);
	shca_dat_wake(engine->wake);
}

void shca_dat_timer_stop(struct shca_dat_timer *timer)
{
	if (timer->deadline)
		LIST_REMOVE(timer, link);
	timer->deadline = 0;
}

/* Fires a timer that is due. Returns the milliseconds until the next call, or -1 for never. */
static int run_timers(struct engine *self)
{
	struct shca_dat_timer *first = LIST_FIRST(&self->timers);
	struct shca_dat_timer *timer;

	LIST_FOREACH(timer, &self->timers, link)
		if (timer->deadline < first->deadline)
			first = timer;
	if (!first)
		return -1;

	uint64_t left = shca_dat_time_left(first->deadline);

	if (!left) {
		shca_dat_timer_stop(first);
		first->expired(first);
	}
	return (left + 999) / 1000;
}

int shca_dat_cm_open(struct shca_dat_cm *cm, enum rdma_port_space space)
{
	return rdma_create_id(engine->channel, &cm->id, cm, space);
}

void shca_dat_cm_adopt(struct shca_dat_cm *cm, struct rdma_cm_id *id)
{
	cm->id = id;
	id->context = cm;
}

void shca_dat_cm_close(struct shca_dat_cm *cm)
{
	if (cm->id)
		rdma_destroy_id(cm->id);
	cm->id = NULL;
}

static void on_cm_event(struct shca_dat_watch *watch)
{
	struct engine *self = shca_dat_container(watch, struct engine, channel_watch);
	struct rdma_cm_event *original;
	uint8_t data[UINT8_MAX] = { 0 };

	if (rdma_get_cm_event(self->channel, &original)) {
		if (errno == EAGAIN || errno == EINTR || errno == ENOMEM)
			return;
		shca_dat_explain("rdma_cm", "no more connection events can be read: %m");
		shca_dat_watch_stop(self->channel->fd);
		return;
	}

	/* The datagram parameters begin with the same two fields as the connected ones. */
	struct rdma_cm_event event = *original;
	bool is_request = event.event == RDMA_CM_EVENT_CONNECT_REQUEST;
	struct shca_dat_cm *cm = (is_request ? event.listen_id : event.id)->context;

	if (event.param.conn.private_data)
		memcpy(data, event.param.conn.private_data, event.param.conn.private_data_len);
	event.param.conn.private_data = data;
	rdma_ack_cm_event(original);
	cm->on_event(cm, &event);
}

SHCA_DAT_RARE void shca_dat_progress_alert(void)
{
	engine->alerted = true;
	shca_dat_wake(engine->wake);
}

static void on_wake(struct shca_dat_watch *watch)
{
	struct engine *self = shca_dat_container(watch, struct engine, wake_watch);

	shca_dat_clear_wakes(self->wake);
	if (atomic_exchange(&self->alerted, false))
		self->serve_alerts();
}

void shca_dat_progress_call_agent(DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd)
{
	struct engine *self = engine; /* the agent may close the last IA */

	self->in_agent = true;
	pthread_mutex_unlock(&shca_dat_lock);
	agent.proxy_agent_func(agent.instance_data, evd);
	pthread_mutex_lock(&shca_dat_lock);
	self->in_agent = false;
	pthread_cond_broadcast(&changed);
}

void shca_dat_progress_await_agent(void)
{
	while (engine && engine->in_agent && !pthread_equal(engine->thread, pthread_self()))
		pthread_cond_wait(&changed, &shca_dat_lock);
}

static void free_engine(struct engine *self)
{
	if (self->channel)
		rdma_destroy_event_channel(self->channel);
	if (self->wake >= 0)
		close(self->wake);
	if (self->epoll >= 0)
		close(self->epoll);
	free(self);
}

static void *run(void *argument)
{
	struct engine *self = argument;

	pthread_mutex_lock(&shca_dat_lock);
	while (self->users) {
		int timeout = run_timers(self);
		unsigned int stopped_watches = self->stopped_watches;
		struct epoll_event event;

		pthread_mutex_unlock(&shca_dat_lock);
		int ready = epoll_wait(self->epoll, &event, 1, timeout);
		bool lost = ready < 0 && errno != EINTR;

		if (lost)
			shca_dat_explain("DAT", "the provider can serve no more events: %m");
		pthread_mutex_lock(&shca_dat_lock);
		while (lost && self->users)
			pthread_cond_wait(&changed, &shca_dat_lock);
		if (ready == 1 && self->users && stopped_watches == self->stopped_watches) {
			struct shca_dat_watch *watch = event.data.ptr;

			watch->ready(watch);
		}
	}
	pthread_mutex_unlock(&shca_dat_lock);
	free_engine(self);
	return NULL;
}

static int start_thread(void)
{
	sigset_t all;
	sigset_t previous;

	/* A fault would end the process even if it were blocked, and softhca is faster if it is
	 * not. */
	sigfillset(&all);
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	int err = pthread_create(&engine->thread, NULL, run, engine);

	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (err)
		errno = err;
	else
		pthread_setname_np(engine->thread, "softhca-dat");
	return err;
}

static DAT_RETURN start_engine(const char *call)
{
	engine->channel_watch.ready = on_cm_event;
	engine->wake_watch.ready = on_wake;
	engine->epoll = epoll_create1(EPOLL_CLOEXEC);
	engine->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	engine->channel = rdma_create_event_channel();
	if (!engine->channel)
		return shca_dat_fail(call, SHCA_DAT_EXHAUSTED(DEVICE),
				     "rdma_cm is unavailable: %m. Load rdma_ucm for a real card, "
				     "or use `softhca run`");
	if (engine->epoll < 0 || engine->wake < 0 ||
	    shca_dat_set_nonblocking(engine->channel->fd) ||
	    shca_dat_watch_start(&engine->channel_watch, engine->channel->fd) ||
	    shca_dat_watch_start(&engine->wake_watch, engine->wake) || start_thread())
		return shca_dat_fail(call, SHCA_DAT_NO_MEMORY,
				     "cannot start the provider's thread: %m");
	return DAT_SUCCESS;
}

/* The thread does not exist in a forked child, which may open IAs of its own. */
static void reset_after_fork(void)
{
	engine = NULL;
	changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
	shca_dat_invalidate_all();
}

DAT_RETURN shca_dat_progress_get(const char *call, void (*serve_alerts)(void))
{
	static bool fork_is_handled;

	if (!fork_is_handled)
		fork_is_handled = !pthread_atfork(NULL, NULL, reset_after_fork);
	if (!engine) {
		engine = calloc(1, sizeof(*engine));
		if (!engine)
			return shca_dat_no_memory(call);
		engine->serve_alerts = serve_alerts;

		DAT_RETURN ret = start_engine(call);

		if (ret) {
			free_engine(engine);
			engine = NULL;
			return ret;
		}
	}
	engine->users++;
	return DAT_SUCCESS;
}

void shca_dat_progress_put(void)
{
	if (--engine->users)
		return;

	pthread_t thread = engine->thread;

	shca_dat_wake(engine->wake);
	pthread_cond_broadcast(&changed);
	engine = NULL;
	if (pthread_equal(thread, pthread_self())) {
		pthread_detach(thread);
		return;
	}
	pthread_mutex_unlock(&shca_dat_lock);
	pthread_join(thread, NULL);
	pthread_mutex_lock(&shca_dat_lock);
}
