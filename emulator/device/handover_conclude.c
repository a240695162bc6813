#include "emulator/device/handover_conclude.h"

#include "emulator/device/guarded.h"
#include "emulator/device/section.h"

/* Most takers finish sooner than a check of their thread's state would. */
#define TAKER_NS 20000
/* A taker that seems to run for this long is in a signal handler, or gets no core. */
#define TAKER_PATIENCE_NS 1000000000ULL
/* A taker is slow if it takes longer than these two allow. */
#define SLOW_TAKER_NS 500000
#define SLOW_NS_PER_BYTE 16ULL
/* It then gets no offers for this many times as long. */
#define SLOW_TAKER_PAUSE 16

/*
 * Returns false if it is not sure yet how much the taker, which has been disarmed, has stored. The
 * program may have seen those bytes and changed them, so they must not be stored again.
 */
static bool find_progress(struct shca_proc *proc, const struct shca_shared_proc *owner,
			  const struct shca_hazard *taker, uint64_t *done)
{
	enum shca_offer_kind kind = owner->handover.offer.kind;
	bool is_sure = shca_guarded_progress(taker, proc->system->stopped_at, done);

	if (kind == SHCA_OFFER_LOAD)
		*done = 0;
	/* A receive's buffer is the device's until the completion, so that need not wait. */
	return is_sure || !shca_offer_writes(kind) || !shca_process_is_alive(owner);
}

/*
 * Answers for the taker of @state if it is held up, or is @overdue outside a system call, and its
 * progress is sure. Returns true if the taker is held up, and so stores nothing more.
 */
static bool overtake(struct shca_proc *proc, const struct shca_shared_proc *owner, uint64_t state,
		     bool overdue)
{
	struct shca_handover *handover = &shca_writable(proc, owner)->handover;
	struct shca_hazard *taker = shca_hazard_of(proc->fabric, shca_handover_taker(state));
	uint64_t sequence = atomic_load(&taker->sequence), done;
	bool is_held_up;

	if (atomic_load(&handover->state) != state)
		return false;
	is_held_up = shca_section_overtake(proc, shca_handover_taker(state), sequence);
	if (!is_held_up) {
		if (!overdue)
			return false;
		shca_hazard_disarm(taker);
		if (handover->offer.kind > SHCA_OFFER_LOAD && atomic_load(&taker->iov_count))
			return false;
	}
	if (find_progress(proc, owner, taker, &done))
		shca_handover_close(handover, state, shca_handover_number(state), done);
	return is_held_up;
}

/*
 * Waits until the last offer can touch no more memory, and with @must_close until it is closed.
 * Returns its state. A taker's signal handler may in turn wait for this section, unless it sleeps.
 */
static uint64_t await_end(struct shca_proc *proc, const struct shca_shared_proc *owner,
			  bool must_close)
{
	struct shca_handover *handover = &shca_writable(proc, owner)->handover;
	uint64_t offered = atomic_load(&handover->offered), since = 0, waited = 0, state;

	for (;; shca_pause(1)) {
		state = atomic_load(&handover->state);
		if (shca_offer_stands(offered, state)) {
			shca_handover_close(handover, state, shca_handover_number(offered), 0);
			continue;
		}
		if (shca_handover_number(state) != shca_handover_number(offered) ||
		    !shca_handover_taker(state))
			break;
		if (!since)
			since = shca_now(proc);
		waited = shca_now(proc) - since;
		if (waited <= TAKER_NS)
			continue;
		if (!overtake(proc, owner, state, waited > TAKER_PATIENCE_NS))
			proc->system->yield();
		else if (!must_close)
			break;
		else if (atomic_load(&handover->state) == state)
			proc->system->sleep();
	}
	if (waited > SLOW_TAKER_NS + handover->offer.range.length * SLOW_NS_PER_BYTE)
		shca_store_relaxed(&handover->skips, shca_min(waited, TAKER_PATIENCE_NS) *
							     SLOW_TAKER_PAUSE / SHCA_NS_PER_SKIP);
	return state;
}

SHCA_COLD uint32_t shca_handover_conclude(struct shca_proc *proc,
					  const struct shca_shared_proc *owner)
{
	return await_end(proc, owner, true);
}

SHCA_COLD bool shca_handover_clear(struct shca_proc *proc, const struct shca_shared_proc *owner)
{
	await_end(proc, owner, false);
	return !shca_handover_taker(atomic_load(&owner->handover.state));
}

const struct shca_hazard *shca_handover_holder(struct shca_proc *proc, uint64_t holder)
{
	const struct shca_hazard *hazard = shca_hazard_of(proc->fabric, holder);

	return (uint32_t)atomic_load(&hazard->sequence) == holder >> 32 ? hazard : NULL;
}

void shca_handover_cancel(struct shca_proc *proc, const struct shca_shared_proc *owner)
{
	uint64_t holder = atomic_load(&owner->handover.holder);
	const struct shca_hazard *hazard = holder ? shca_handover_holder(proc, holder) : NULL;

	if (shca_likely(!holder) || (hazard && !shca_hazard_is_disarmed(hazard)))
		return;
	shca_handover_void(&shca_writable(proc, owner)->handover);
	shca_handover_clear(proc, owner);
}
