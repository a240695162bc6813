/*
 * Visits: how a thread works on another process's queues and memory without a lock, and how the
 * owner makes sure that it has stopped doing so.
 *
 * A visit is short, and never waits for anything. The owner first withdraws a key or changes a
 * state, and then calls shca_fence(), which waits for the visits that began before that. A visitor
 * that has been stopped cannot be waited for, so it is disarmed instead: every copy that it asks
 * of the kernel begins with one byte at the owner's guard address, read from visitor->iov[0], and
 * the owner clears that address. The copy then fails as a whole, and the visitor checks again.
 * The guard is gone after exec, so the same byte keeps a copy out of the wrong program.
 *
 * Threads: a visitor record belongs to one thread from begin to end.
 */
#ifndef SHCA_DEVICE_VISIT_H
#define SHCA_DEVICE_VISIT_H

#include <linux/futex.h>

#include "emulator/device/host.h"

/* Whose things a visit touches; an index into visitor->host. */
enum shca_visit_role {
	SHCA_VISIT_QP,
	SHCA_VISIT_SRQ,
};

/* @hint is the caller's own, and remembers a record that was free. */
static inline struct shca_visitor *shca_visit_begin(struct shca_host *host, uint8_t *hint)
{
	for (unsigned int i = *hint, tries = 1;; i = (i + 1) % SHCA_VISITORS, tries++) {
		struct shca_visitor *visitor = &host->self->visitor[i];
		uint64_t sequence = shca_load_relaxed(&visitor->sequence);

		shca_raise_mark(&host->self->visitors_used, i + 1);
		if (sequence % 2 == 0 &&
		    atomic_compare_exchange_strong(&visitor->sequence, &sequence, sequence + 1)) {
			shca_store_relaxed(&visitor->tid, host->system->thread_id());
			*hint = i;
			return visitor;
		}
		if (tries % SHCA_VISITORS == 0)
			host->system->yield();
	}
}

static inline void shca_visit_end(struct shca_visitor *visitor)
{
	shca_store_release(&visitor->tid, 0);
	shca_store_release(&visitor->host[SHCA_VISIT_QP], 0);
	shca_store_release(&visitor->host[SHCA_VISIT_SRQ], 0);
	shca_store_release(&visitor->sequence, shca_load_relaxed(&visitor->sequence) + 1);
}

/* Returns the QP or SRQ of that number, safe to use until the visit ends, or NULL. */
struct shca_object *shca_visit_enter(struct shca_host *host, struct shca_visitor *visitor,
				     enum shca_visit_role role, uint32_t number);

/* Lets the visitor copy to and from @owner. It must make its checks after this, not before. */
static inline void shca_visit_arm(struct shca_visitor *visitor, const struct shca_process *owner)
{
	__atomic_store_n(&visitor->iov[0].iov_base, (void *)owner->guard, __ATOMIC_SEQ_CST);
}

static inline bool shca_visit_is_disarmed(const struct shca_visitor *visitor)
{
	return !__atomic_load_n(&visitor->iov[0].iov_base, __ATOMIC_SEQ_CST);
}

/* A number for @visitor, one of this process's, that is never 0. */
static inline uint32_t shca_visitor_id(const struct shca_host *host,
				       const struct shca_visitor *visitor)
{
	return host->index * SHCA_VISITORS + (visitor - host->self->visitor);
}

static inline struct shca_process *shca_visitor_process(struct shca_fabric *fabric, uint32_t id)
{
	return &fabric->process[id / SHCA_VISITORS % SHCA_MAX_PROCESSES];
}

static inline struct shca_visitor *shca_visitor_of(struct shca_fabric *fabric, uint32_t id)
{
	return &shca_visitor_process(fabric, id)->visitor[id % SHCA_VISITORS];
}

/* Knows of a death or an exec at once, before the agent does: the kernel marks the mutex. */
static inline bool shca_process_is_alive(const struct shca_process *process)
{
	int holder = __atomic_load_n(&process->life.__data.__lock, __ATOMIC_RELAXED);

	return (holder & FUTEX_TID_MASK) && shca_load_relaxed(&process->state) == SHCA_PROCESS_LIVE;
}

/*
 * Afterwards no earlier visit, this process's own included, touches this process's registered
 * memory. Returns true if they have all ended, and false if one is held up, which may still write
 * to shared queues when it goes on. The caller may hold locks, but is not in a visit.
 */
bool shca_fence(struct shca_host *host);

/* Only waits until the visits that this process's other threads have begun are over. */
void shca_see_out_own(struct shca_host *host);

/*
 * Frees what a withdrawn object leaves behind, once no visitor can be using it: its slot in the
 * object table, unless @local is NULL, and @block, unless that is empty.
 */
void shca_retire(struct shca_host *host, const struct shca_local *local, struct shca_block block);

/* Drops the record of what could not be freed yet. The agent frees it with the rest. */
void shca_quarantine_forget(struct shca_host *host);

#endif
