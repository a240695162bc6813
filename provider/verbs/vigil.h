/*
 * Watches a completion channel for a thread that waits in ibv_get_cq_event() although no CQ is
 * armed. That call is a plain read() in libibverbs, so the thread is looked for in /proc.
 *
 * Ownership: the channel embeds it, zeroed, and ends it once its last CQ has been withdrawn.
 * Threads:   any, holding none of the device's locks.
 */
#ifndef SHCA_VERBS_VIGIL_H
#define SHCA_VERBS_VIGIL_H

#include "emulator/device/host.h"

struct shca_vigil {
	struct shca_host *host;
	const void *channel; /* as its CQs name it */
	int fd;
	_Atomic bool alert; /* the next look is a second away at most */

	/* Guarded by host->lock. */
	struct shca_timer timer;
	uint64_t next_look;
	uint64_t pause;
	int32_t waiter; /* the thread that the last look found, or 0 */
};

void shca_vigil_init(struct shca_vigil *vigil, struct shca_host *host, const void *channel, int fd);
void shca_vigil_end(struct shca_vigil *vigil);

void shca_vigil_begin(struct shca_vigil *vigil);

/* Call it when a CQ joins the channel, and when an event is read: all may be unarmed now. */
static inline void shca_vigil_alert(struct shca_vigil *vigil)
{
	if (shca_unlikely(!shca_load_relaxed(&vigil->alert)))
		shca_vigil_begin(vigil);
}

#endif
