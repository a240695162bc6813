#include "emulator/device/atomics.h"

#include <signal.h>

#include "emulator/device/cause.h"
#include "emulator/device/guarded.h"
#include "emulator/device/handover_conclude.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

/* A lock's word is a count of its uses (24 bits), its holder's sequence (24) and id (16). */
#define HOLDER_MASK ((1ULL << 40) - 1)
#define SEQUENCE_MASK 0xffffffULL
#define ID_BITS 16

/* Most holders finish sooner than a check of their thread's state would. */
#define PATIENT_SPINS 200
/* Only a holder in another PID namespace can be stopped without a waiter being able to tell. */
#define PATIENCE_NS 1000000000ULL

static bool is_abandoned(struct shca_proc *proc, uint64_t word)
{
	uint32_t id = (uint16_t)word;
	uint64_t sequence = atomic_load(&shca_hazard_of(proc->fabric, id)->sequence);

	return (sequence ^ word >> ID_BITS) & SEQUENCE_MASK ||
	       shca_section_overtake(proc, id, sequence);
}

/* Returns the value stored in @lock, or 0 after a timeout. */
static uint64_t take(struct shca_proc *proc, const struct shca_hazard *hazard,
		     _Atomic uint64_t *lock)
{
	uint64_t holder = (shca_load_relaxed(&hazard->sequence) & SEQUENCE_MASK) << ID_BITS |
			  shca_hazard_id(proc, hazard);
	uint64_t deadline = 0;

	for (unsigned int spins = 0;; spins++) {
		uint64_t word = atomic_load(lock), taken = ((word | HOLDER_MASK) + 1) | holder;
		bool patient = spins < PATIENT_SPINS;

		if ((!(word & HOLDER_MASK) || (!patient && is_abandoned(proc, word))) &&
		    atomic_compare_exchange_strong(lock, &word, taken))
			return taken;
		shca_pause(1);
		if (patient)
			continue;
		if (!deadline)
			deadline = shca_now(proc) + PATIENCE_NS;
		if (shca_now(proc) > deadline)
			return 0;
		proc->system->yield();
	}
}

enum shca_moved shca_atomic_run(struct shca_proc *proc, struct shca_execution *execution,
				uint64_t *found)
{
	const struct shca_payload *word = execution->target;
	struct shca_mover *mover = execution->mover;
	size_t index = word->range[0].addr / sizeof(uint64_t) % SHCA_ATOMIC_LOCKS;
	_Atomic uint64_t *lock = &proc->fabric->atomic_lock[index].word;
	uint64_t taken = take(proc, word->hazard, lock);
	enum shca_moved moved;

	if (!taken) {
		shca_cause_set(execution->cause,
			       "a process has stopped in the middle of another atomic.");
		return SHCA_MOVE_BUSY;
	}
	/* A holder that has lost the lock may have offered its store. */
	shca_handover_cancel(proc, execution->owner);
	moved = shca_is_checked(proc)
			? proc->hooks->apply(proc, execution, found)
			: mover->apply(mover, execution->owner, word, found, execution->cause);
	atomic_compare_exchange_strong(lock, &taken, taken & ~HOLDER_MASK);
	return moved;
}

/* Neither sanitizer can follow what orders this access with the program's accesses. */
__attribute__((no_sanitize("address", "thread"))) static enum shca_guarded
apply_unguarded(struct shca_hazard *hazard, _Atomic uint64_t *word,
		const struct shca_segment *segment, uint64_t *found)
{
	if (shca_hazard_is_disarmed(hazard))
		return SHCA_GUARDED_DISARMED;
	*found = atomic_load(word);
	do {
		if (shca_hazard_is_disarmed(hazard))
			return SHCA_GUARDED_DISARMED;
	} while (!atomic_compare_exchange_weak(word, found, shca_atomic_result(segment, *found)));
	return SHCA_GUARDED_DONE;
}

/* A signal handler that protects or moves the word disarms the thread, and must not come later. */
static SHCA_COLD enum shca_guarded apply_without_signals(struct shca_hazard *hazard,
							 _Atomic uint64_t *word,
							 const struct shca_segment *segment,
							 uint64_t *found)
{
	enum shca_guarded status;
	sigset_t all, before;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	status = apply_unguarded(hazard, word, segment, found);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return status;
}

/* Without a cover, another thread may take the page between the question and the access. */
static enum shca_guarded apply_uncovered(struct shca_proc *proc, struct shca_hazard *hazard,
					 struct iovec word, const struct shca_segment *segment,
					 uint64_t *found)
{
	return proc->system->is_mapped(word, true)
		       ? apply_without_signals(hazard, word.iov_base, segment, found)
		       : SHCA_GUARDED_DECLINED;
}

static enum shca_guarded apply_with_cpu(struct shca_proc *proc, const struct shca_segment *segment,
					const struct shca_payload *word, uint64_t *found)
{
	enum shca_guarded status = SHCA_GUARDED_DECLINED;
	uint64_t mask = 0;
	bool survives = shca_survives_faults(proc);
	bool covered = !survives && proc->system->begin_cover(&mask);
	struct shca_location at;

	shca_copy_begin(proc, word->hazard, proc->self);
	shca_payload_locate(proc, word, 0, sizeof(*found), &at);
	if (at.count && !(shca_payload_pages(proc->fabric, word) & SHCA_PAGES_PROTECTED))
		status = survives || covered
				 ? shca_guarded_atomic(word->hazard, at.iov[0].iov_base, segment,
						       found)
				 : apply_uncovered(proc, word->hazard, at.iov[0], segment, found);
	shca_copy_end(word->hazard);
	if (covered)
		proc->system->end_cover(mask);
	return status;
}

enum shca_moved shca_atomic_apply_own(struct shca_proc *proc, const struct shca_segment *segment,
				      const struct shca_payload *word, uint64_t *found,
				      struct shca_cause *cause)
{
	enum shca_guarded status = apply_with_cpu(proc, segment, word, found);
	uint64_t result;

	if (status != SHCA_GUARDED_DECLINED)
		return status == SHCA_GUARDED_DONE ? SHCA_MOVED : SHCA_MOVE_CANCELLED;
	if (!shca_payload_load(proc, word, 0, sizeof(*found), found))
		return shca_memory_gone(proc->fabric, proc->self, word, 0, cause);
	if (shca_hazard_is_disarmed(word->hazard))
		return SHCA_MOVE_CANCELLED;
	result = shca_atomic_result(segment, *found);
	if (!shca_payload_store(proc, word, 0, sizeof(result), &result))
		return shca_memory_gone(proc->fabric, proc->self, word, 0, cause);
	return SHCA_MOVED;
}
