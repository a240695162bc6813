/*
 * The provider's one thread, which serves rdma_cm events, device events, timers and CNO agents.
 * The thread takes no signal but a fault, sleeps when idle, and is never on the data path.
 *
 * Ownership: the thread and the rdma_cm channel exist while any IA is open. Watches, timers and
 *            ids are embedded in their owners, and must be ended before an owner is freed.
 * Threads:   callbacks run on the thread with shca_dat_lock held, which every function here needs
 *            unless stated otherwise.
 */
#ifndef SHCA_DAT_PROGRESS_H
#define SHCA_DAT_PROGRESS_H

#include <rdma/rdma_cma.h>

#include "dat/provider/object.h"
#include "dat/provider/sleep.h"

struct shca_dat_watch {
	void (*ready)(struct shca_dat_watch *watch);
};

struct shca_dat_timer {
	LIST_ENTRY(shca_dat_timer) link;
	uint64_t deadline; /* 0 while the timer is stopped */
	void (*expired)(struct shca_dat_timer *timer);
};

/* An rdma_cm id. Its events are acknowledged before @on_event, which may therefore close the id. */
struct shca_dat_cm {
	struct rdma_cm_id *id;
	void (*on_event)(struct shca_dat_cm *cm, const struct rdma_cm_event *event);
};

/* One pair for each IA. The last put drops the lock while waiting for the thread. */
DAT_RETURN shca_dat_progress_get(const char *call, void (*serve_alerts)(void));
void shca_dat_progress_put(void);

/* Makes the thread call @serve_alerts. Needs no lock, and allows any. */
void shca_dat_progress_alert(void);

/* From a callback: calls the program's agent without the lock. */
void shca_dat_progress_call_agent(DAT_OS_WAIT_PROXY_AGENT agent, DAT_EVD_HANDLE evd);
/* Returns once no other thread is inside an agent. Drops the lock meanwhile. */
void shca_dat_progress_await_agent(void);

/* Level-triggered. Returns 0, or -1 and errno. */
int shca_dat_watch_start(struct shca_dat_watch *watch, int fd);
void shca_dat_watch_stop(int fd);

/* @timeout is finite. */
void shca_dat_timer_start(struct shca_dat_timer *timer, DAT_TIMEOUT timeout);
void shca_dat_timer_stop(struct shca_dat_timer *timer);

/* Returns 0, or -1 and errno. */
int shca_dat_cm_open(struct shca_dat_cm *cm, enum rdma_port_space space);
/* Takes over an id, so that its events reach @cm. */
void shca_dat_cm_adopt(struct shca_dat_cm *cm, struct rdma_cm_id *id);
/* Does nothing if there is no id. */
void shca_dat_cm_close(struct shca_dat_cm *cm);

#endif
