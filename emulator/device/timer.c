/* The deadlines of QPs that wait to retry. Few are ever set at once, so they are a plain list. */
#include "emulator/device/host.h"

void shca_timer_start(struct shca_host *host, struct shca_timer *timer, uint64_t deadline)
{
	bool earliest;

	pthread_mutex_lock(&host->timer_lock);
	if (!timer->deadline)
		LIST_INSERT_HEAD(&host->timers, timer, link);
	if (!timer->deadline || deadline < timer->deadline)
		timer->deadline = deadline;
	earliest = deadline < host->next_wake;
	if (earliest)
		host->next_wake = deadline;
	pthread_mutex_unlock(&host->timer_lock);
	if (earliest)
		host->system->ring(host, host->self);
}

void shca_timer_cancel(struct shca_host *host, struct shca_timer *timer)
{
	pthread_mutex_lock(&host->timer_lock);
	if (timer->deadline)
		LIST_REMOVE(timer, link);
	timer->deadline = 0;
	pthread_mutex_unlock(&host->timer_lock);
}

/* Takes up to @room timers that are due off the list, and returns how many. */
static size_t take_due(struct shca_host *host, uint64_t now, struct shca_timer **due, size_t room)
{
	struct shca_timer *timer, *next;
	size_t count = 0;

	pthread_mutex_lock(&host->timer_lock);
	/* This thread is awake, and will look at the list again before it sleeps. */
	host->next_wake = 0;
	for (timer = LIST_FIRST(&host->timers); timer && count < room; timer = next) {
		next = LIST_NEXT(timer, link);
		if (timer->deadline > now)
			continue;
		LIST_REMOVE(timer, link);
		timer->deadline = 0;
		due[count++] = timer;
	}
	pthread_mutex_unlock(&host->timer_lock);
	return count;
}

uint64_t shca_host_run_timers(struct shca_host *host)
{
	uint64_t now = host->system->now();
	uint64_t next = UINT64_MAX;
	struct shca_timer *due[64], *timer;
	size_t count;

	do {
		pthread_mutex_lock(&host->lock);
		count = take_due(host, now, due, SHCA_ARRAY_SIZE(due));
		for (size_t i = 0; i < count; i++)
			due[i]->fire(due[i]);
		pthread_mutex_unlock(&host->lock);
	} while (count == SHCA_ARRAY_SIZE(due));

	pthread_mutex_lock(&host->timer_lock);
	LIST_FOREACH(timer, &host->timers, link)
		next = shca_min(next, timer->deadline);
	host->next_wake = next;
	pthread_mutex_unlock(&host->timer_lock);
	return next;
}

void shca_host_hasten_timers(struct shca_host *host)
{
	LIST_HEAD(, shca_timer) all = LIST_HEAD_INITIALIZER(all);
	struct shca_timer *timer;

	/* host->lock keeps the timers from being cancelled; starting one only changes its deadline.
	 */
	pthread_mutex_lock(&host->lock);
	pthread_mutex_lock(&host->timer_lock);
	while ((timer = LIST_FIRST(&host->timers))) {
		LIST_REMOVE(timer, link);
		LIST_INSERT_HEAD(&all, timer, link);
	}
	while ((timer = LIST_FIRST(&all))) {
		LIST_REMOVE(timer, link);
		timer->deadline = 0;
		pthread_mutex_unlock(&host->timer_lock);
		timer->fire(timer);
		pthread_mutex_lock(&host->timer_lock);
	}
	pthread_mutex_unlock(&host->timer_lock);
	pthread_mutex_unlock(&host->lock);
}
