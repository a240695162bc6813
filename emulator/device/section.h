/*
 * Access sections: how a thread, the reader, uses another process's queues and memory without a
 * lock, and how the owner makes sure that the reader has finished.
 *
 * An access section is short, and waits for no lock of the device. The owner first withdraws a key
 * or changes a state, and then calls shca_quiesce(), which waits for the sections that began
 * earlier. A stopped reader cannot be waited for, so the owner disarms it. Every copy that a reader
 * asks of the kernel begins with one byte at the owner's guard address, in hazard->iov[0], and
 * disarming clears that address. The whole copy then fails, and the reader repeats its checks. The
 * guard page is gone after exec, so the same byte keeps a copy out of the wrong program.
 *
 * Threads: a hazard record belongs to one thread from the section's begin to its end.
 */
#ifndef SHCA_DEVICE_SECTION_H
#define SHCA_DEVICE_SECTION_H

#include <linux/futex.h>

#include "emulator/device/proc.h"

/* Whose objects an access section uses; an index into hazard->target. */
enum shca_section_role {
	SHCA_SECTION_QP,
	SHCA_SECTION_SRQ,
};

/*
 * A flag in hazard->sequence: all of the section counts as a copy (see payload.h), and has to keep
 * to a copy's rules. That saves the atomic instruction with which a copy begins.
 */
#define SHCA_SECTION_IS_COPY (1ULL << 63)

static inline bool shca_section_try(struct shca_hazard *hazard, uint64_t flags)
{
	uint64_t sequence = shca_load_relaxed(&hazard->sequence) & ~1ULL;

	return atomic_compare_exchange_strong(&hazard->sequence, &sequence,
					      (sequence & ~SHCA_SECTION_IS_COPY) + 1 + flags);
}

/* For a record that is in a section. */
static inline bool shca_hazard_is_copying(const struct shca_hazard *hazard)
{
	return atomic_load(&hazard->sequence) & SHCA_SECTION_IS_COPY ||
	       atomic_load(&hazard->copies) % 2;
}

/* Begins an access section unless every record is in use, which the caller's own may be. */
struct shca_hazard *shca_section_begin_if_free(struct shca_proc *proc, uint64_t flags);

/* @hint is the caller's own, starts as 0, and remembers a record that was free. */
static inline struct shca_hazard *shca_section_begin_with(struct shca_proc *proc, uint8_t *hint,
							  uint64_t flags)
{
	struct shca_shared_proc *self = proc->self;
	struct shca_hazard *hazard = &self->hazard[*hint];
	int32_t tid = proc->system->thread_id();

	if (shca_likely(*hint < atomic_load(&self->hazards_used) &&
			shca_section_try(hazard, flags))) {
		shca_store_relaxed(&hazard->tid, tid);
		return hazard;
	}
	while (!(hazard = shca_section_begin_if_free(proc, flags)))
		proc->system->yield();
	*hint = hazard - self->hazard;
	return hazard;
}

static inline struct shca_hazard *shca_section_begin(struct shca_proc *proc, uint8_t *hint)
{
	return shca_section_begin_with(proc, hint, 0);
}

/*
 * Ends an access section, but leaves hazard->target set, for shca_section_again(). The process
 * named there may then wait needlessly for the record's next section, which only costs time.
 */
static inline void shca_section_end_for_now(struct shca_hazard *hazard)
{
	shca_store_release(&hazard->tid, 0);
	shca_store_release(&hazard->sequence, shca_load_relaxed(&hazard->sequence) + 1);
}

static inline void shca_section_end(struct shca_hazard *hazard)
{
	shca_store_release(&hazard->target[SHCA_SECTION_QP], 0);
	shca_store_release(&hazard->target[SHCA_SECTION_SRQ], 0);
	shca_section_end_for_now(hazard);
}

/* Returns the QP or SRQ of that number, safe to use until the section ends, or NULL. */
struct shca_object *shca_section_enter(struct shca_proc *proc, struct shca_hazard *hazard,
				       enum shca_section_role role, uint32_t number);

/* Lets the reader copy to and from @owner. The reader must make its checks afterwards. */
static inline void shca_hazard_arm(struct shca_hazard *hazard, const struct shca_shared_proc *owner)
{
	__atomic_store_n(&hazard->iov[0].iov_base, (void *)owner->guard, __ATOMIC_SEQ_CST);
}

/*
 * Names the process @index, which is @owner, as the QP's owner, and arms the reader. If the last
 * section has left both in place, the start of this section was barrier enough. Only `tid` may then
 * be seen late, and an owner spins for far longer before it reads `tid`.
 */
static inline void shca_section_again(struct shca_hazard *hazard, uint16_t index,
				      const struct shca_shared_proc *owner)
{
	if (shca_likely(shca_load_relaxed(&hazard->target[SHCA_SECTION_QP]) == index &&
			__atomic_load_n(&hazard->iov[0].iov_base, __ATOMIC_SEQ_CST) ==
				(void *)owner->guard))
		return;
	atomic_store(&hazard->target[SHCA_SECTION_QP], index);
	shca_hazard_arm(hazard, owner);
}

static inline void shca_hazard_disarm(struct shca_hazard *hazard)
{
	atomic_store(&hazard->own_copy, 0);
	__atomic_store_n(&hazard->iov[0].iov_base, NULL, __ATOMIC_SEQ_CST);
}

static inline bool shca_hazard_is_disarmed(const struct shca_hazard *hazard)
{
	return !__atomic_load_n(&hazard->iov[0].iov_base, __ATOMIC_SEQ_CST);
}

/* A number for @hazard, one of this process's, that is never 0. */
static inline uint32_t shca_hazard_id(const struct shca_proc *proc,
				      const struct shca_hazard *hazard)
{
	return proc->index * SHCA_HAZARDS + (hazard - proc->self->hazard);
}

static inline struct shca_shared_proc *shca_hazard_process(struct shca_fabric *fabric, uint32_t id)
{
	return &fabric->process[id / SHCA_HAZARDS % SHCA_MAX_PROCESSES];
}

static inline struct shca_hazard *shca_hazard_of(struct shca_fabric *fabric, uint32_t id)
{
	return &shca_hazard_process(fabric, id)->hazard[id % SHCA_HAZARDS];
}

/* Detects a death or an exec at once, before the agent does: the kernel marks the mutex. */
static inline bool shca_process_is_alive(const struct shca_shared_proc *process)
{
	int holder = __atomic_load_n(&process->life.__data.__lock, __ATOMIC_RELAXED);

	return (holder & FUTEX_TID_MASK) && shca_load_relaxed(&process->state) == SHCA_PROCESS_LIVE;
}

/*
 * Afterwards no earlier section, this process's own included, touches this process's registered
 * memory. Returns true if all those sections have ended, and false if a reader is held up, and may
 * write to shared queues later. The caller may hold locks, but is not in an access section.
 */
bool shca_quiesce(struct shca_proc *proc);

/* The same, but waits only for the copies that are under way; see shca_copy_begin(). */
void shca_quiesce_copies(struct shca_proc *proc);

/*
 * Returns true if the section @sequence of the hazard record @id can touch no more memory: the
 * section has ended, or its thread is held up and has now been disarmed. Does not wait.
 */
bool shca_section_overtake(struct shca_proc *proc, uint32_t id, uint64_t sequence);

/* Only waits until the access sections that this process's other threads have begun are over. */
void shca_wait_for_own_readers(struct shca_proc *proc);

/*
 * Frees a withdrawn object's slot in the object table, unless @local is NULL, and @block, unless
 * empty, once no reader can be using them. The slot of an XRC target is freed by the first call
 * after the target's end.
 */
void shca_retire(struct shca_proc *proc, const struct shca_local *local, struct shca_block block);

/* Drops the list of what could not be freed yet. The agent frees all that the process held. */
void shca_quarantine_forget(struct shca_proc *proc);

#endif
