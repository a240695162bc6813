/*
 * How an offer ends that has no answer in time, or whose requester is gone or disarmed.
 *
 * Threads: any, of any process. The pointers are borrowed.
 */
#ifndef SHCA_DEVICE_HANDOVER_CONCLUDE_H
#define SHCA_DEVICE_HANDOVER_CONCLUDE_H

#include "emulator/device/proc.h"

/* A requester only reads its peer's record, but for the place of the offer. */
static inline struct shca_shared_proc *shca_writable(struct shca_proc *proc,
						     const struct shca_shared_proc *owner)
{
	return &proc->fabric->process[owner - proc->fabric->process];
}

/*
 * For the requester: withdraws its offer, or waits until the taker has finished or has been
 * overtaken. Returns how many bytes were copied. That is never a guess for a write or an atomic, so
 * this waits for as long as a taker is held up at an unknown place. A taker that is slow has no
 * core of its own, and gets no offers for many times as long as it has taken.
 */
uint32_t shca_handover_conclude(struct shca_proc *proc, const struct shca_shared_proc *owner);

/*
 * The same for another requester's offer, but waits only until that can touch no more memory.
 * Returns false if it is still open, because the number of bytes is not known yet.
 */
bool shca_handover_clear(struct shca_proc *proc, const struct shca_shared_proc *owner);

/* Afterwards no offer to @owner of a requester that has been disarmed can touch memory. */
void shca_handover_cancel(struct shca_proc *proc, const struct shca_shared_proc *owner);

/* Returns the record of the access section that @holder names, unless that has ended. */
const struct shca_hazard *shca_handover_holder(struct shca_proc *proc, uint64_t holder);

#endif
