/*
 * Handovers: a requester on the direct link lets a thread of the target make a copy, if one is at
 * hand. A short copy then goes through shared memory, and needs no system call. Of a long send or
 * read, each process has the kernel copy a half.
 *
 * The requester offers the copy from within its access section, and stays there until it has the
 * answer. So its checks hold for the taker too, and the request is executed when its post returns,
 * as it would be without a handover. The requester withdraws an offer that is not taken at once,
 * and overtakes a taker that is held up. It then makes the rest of the copy itself.
 *
 * Whoever disarms a requester makes its offer void too, before relying on that.
 *
 * Threads: see each function. None waits for a lock.
 */
#ifndef SHCA_DEVICE_HANDOVER_H
#define SHCA_DEVICE_HANDOVER_H

#include "emulator/device/proc.h"

/* ---- The requester, in an access section that has been armed for the @owner of the memory ---- */

/* A short copy between `theirs` and all of `ours`. The pointers are borrowed. */
struct shca_short_copy {
	const struct shca_shared_proc *owner;
	struct shca_range theirs;
	const struct shca_payload *ours;
	enum shca_short_copy_kind {
		SHCA_COPY_READS,
		SHCA_COPY_WRITES,
		SHCA_COPY_FILLS_RECEIVE,
	} kind;
	struct shca_offered_receive receive; /* may be all zeros */
};

/* Could @copy be handed over, if a thread were at hand? */
bool shca_handover_suits(struct shca_proc *proc, const struct shca_short_copy *copy);

/* Is a thread of @owner likely to take an offer? */
static inline bool shca_handover_is_likely(const struct shca_shared_proc *owner)
{
	return !shca_load_relaxed(&owner->handover.skips);
}

/*
 * For a @copy of up to SHCA_SHORT_COPY that suits. Returns how many of its first bytes are in
 * place. If copy->receive has a token, SHCA_HANDOVER_COMPLETED may be added to that.
 */
uint32_t shca_handover_copy(struct shca_proc *proc, const struct shca_short_copy *copy);

/*
 * Likewise for a longer write, of which the taker stores each part while the next is loaded. Ends
 * early, and sets *@is_slow, if that takes more than @ns_per_kib.
 */
uint32_t shca_handover_in_parts(struct shca_proc *proc, const struct shca_short_copy *copy,
				uint64_t ns_per_kib, bool *is_slow);

enum shca_atomic_step {
	SHCA_ATOMIC_UNTOUCHED,
	SHCA_ATOMIC_LOADED, /* the result has yet to be stored, if it differs */
	SHCA_ATOMIC_STORED,
};

/*
 * Offers the atomic @segment on @word, whose lock the caller holds, if it suits and a thread is
 * likely to take it. Sets *@found unless the word is untouched.
 */
enum shca_atomic_step shca_handover_atomic(struct shca_proc *proc,
					   const struct shca_shared_proc *owner,
					   const struct shca_payload *word,
					   const struct shca_segment *segment, uint64_t *found);

/* Writes that are handed over together. Only `size` and `length` need be zeroed at first. */
struct shca_write_list {
	uint32_t size;	 /* of the entries */
	uint32_t length; /* of the writes */
	uint8_t bytes[4096];
};

/* Adds a write that suits. Returns false if there is no room, or its pages are changing. */
bool shca_write_list_add(struct shca_proc *proc, struct shca_write_list *list,
			 const struct shca_short_copy *copy);
/* Returns how many bytes of the writes are in place, which are stored in their order. */
uint32_t shca_handover_list(struct shca_proc *proc, const struct shca_hazard *hazard,
			    const struct shca_shared_proc *owner,
			    const struct shca_write_list *list);

/* Can this process and @owner each have the kernel copy from the other? */
bool shca_handover_can_share(struct shca_proc *proc, const struct shca_hazard *hazard,
			     const struct shca_shared_proc *owner);
/* Offers a long copy. @ours must have a region. After true, call shca_handover_collect(). */
bool shca_handover_share(struct shca_proc *proc, struct shca_hazard *hazard,
			 const struct shca_shared_proc *owner, struct shca_range theirs,
			 struct shca_range ours, bool reads);
/* Returns how many of the first bytes are in place. */
uint32_t shca_handover_collect(struct shca_proc *proc, const struct shca_shared_proc *owner);

/*
 * The requester has been making a copy by itself since the time @started, which it could have
 * handed over. If that is what it mostly does, this asks @owner's library thread to attend.
 */
void shca_handover_note_unaided(struct shca_proc *proc, const struct shca_shared_proc *owner,
				uint64_t started);

/* ---- The target: any of its threads, in an access section or not ---- */

static inline bool shca_handover_has_offer(const struct shca_proc *proc)
{
	const struct shca_handover *handover = &proc->self->handover;

	return shca_offer_stands(shca_load_relaxed(&handover->offered),
				 shca_load_relaxed(&handover->state));
}

struct shca_cq;

bool shca_handover_take(struct shca_proc *proc, struct shca_cq *polled);

/*
 * Makes the copy that is on offer, if there is one. Returns true if it has taken an offer. A thread
 * that is about to poll a CQ passes that as @polled, and may then complete a receive there. Any
 * other passes NULL.
 */
static inline bool shca_handover_serve(struct shca_proc *proc, struct shca_cq *polled)
{
	return shca_handover_has_offer(proc) && shca_handover_take(proc, polled);
}

/* After each offer that is not taken, twice as many copies are not offered, up to this number. */
#define SHCA_LONGEST_OFFER_PAUSE 255

/* Makes requesters offer their next copy, unless a taker has kept one of them waiting. */
static inline void shca_handover_invite(struct shca_proc *proc)
{
	_Atomic uint32_t *skips = &proc->self->handover.skips;

	if (shca_load_relaxed(skips) - 1 <= SHCA_LONGEST_OFFER_PAUSE)
		shca_store_relaxed(skips, 0);
}

/* Names the requester of an offer, which another process may have replaced since. */
static inline uint32_t shca_handover_requester(const struct shca_fabric *fabric, uint16_t index)
{
	return fabric->process[index].serial * SHCA_MAX_PROCESSES + index;
}

/* Where the @length bytes of a short copy to or from @process pass. */
static inline uint8_t *shca_handover_bytes(struct shca_shared_proc *process, uint32_t length,
					   bool half)
{
	return length <= sizeof(process->handover.offer.tiny) ? process->handover.offer.tiny
							      : process->handover_bytes[half];
}

#endif
