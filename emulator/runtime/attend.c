#include "emulator/runtime/attend.h"

#include "emulator/device/handover.h"

#define REPLY_NS 1500
#define REPLY_SPINS 32
/* A reply that comes earns one credit. A wait in vain costs more than a reply saves. */
#define CREDIT 6
#define COST_OF_MISS 2
/* Each time the credit runs out, twice as many writes pass without a wait, up to this number. */
#define LONGEST_PAUSE 4095
/* After this many replies, that starts afresh. */
#define GOOD_RUN 64

/* The library thread's timers and streams wait for this long at most. */
#define SLICE_NS 250000
#define ROUND_NS 10000
/* A thread that is kept from its core for longer in one slice is in another thread's way. */
#define CROWDED_NS 100000
/* It then stays away for a time that doubles, up to this many milliseconds. */
#define LONGEST_EXCUSE_MS 127
#define GOOD_SLICES 16 /* after which that starts afresh */

static _Thread_local struct replies {
	int32_t credit;
	uint32_t unaided; /* the process's count at the thread's last write */
	uint32_t skips, pause, run;
} this_thread;

static _Thread_local struct {
	uint64_t waited; /* since the last offer */
	uint32_t slices, excuse_ms;
} attendant;

/* Returns true as soon as an offer has been taken. */
static bool wait_for_offer(struct shca_proc *proc, uint64_t patience)
{
	uint64_t since = 0;

	shca_handover_invite(proc);
	for (uint32_t spins = 1; !shca_handover_serve(proc, NULL); spins++) {
		shca_pause(1);
		if (spins % REPLY_SPINS)
			continue;
		if (!since)
			since = shca_now(proc);
		else if (shca_now(proc) - since > patience)
			return false;
		shca_handover_invite(proc);
	}
	return true;
}

/* Has a peer had to make a copy alone since the last write, and is it time for another try? */
static bool is_worth_a_try(struct replies *replies, const struct shca_handover *handover)
{
	uint32_t unaided = shca_load_relaxed(&handover->unaided);

	if (shca_likely(unaided == replies->unaided))
		return false;
	replies->unaided = unaided;
	if (replies->skips) {
		replies->skips--;
		return false;
	}
	replies->skips = replies->pause = shca_longer_pause(replies->pause, LONGEST_PAUSE);
	replies->credit = CREDIT;
	replies->run = 0;
	return true;
}

void shca_attend_reply(struct shca_proc *proc)
{
	struct replies *replies = &this_thread;

	if (replies->credit <= 0 && !is_worth_a_try(replies, &proc->self->handover))
		return;
	if (!wait_for_offer(proc, REPLY_NS)) {
		replies->credit -= COST_OF_MISS;
		return;
	}
	replies->credit += replies->credit < CREDIT;
	if (++replies->run == GOOD_RUN)
		replies->skips = replies->pause = 0;
}

/* Lets any other thread have the core. Returns true if none has wanted it since @start. */
static bool has_core_alone(struct shca_proc *proc, uint64_t start, uint64_t run_time)
{
	proc->system->yield();
	return shca_now(proc) - start <
	       proc->system->run_time(proc->self->tid) - run_time + CROWDED_NS;
}

/* Returns false if no offer has come for @patience. */
static bool serve_slice(struct shca_proc *proc, uint64_t start, uint32_t patience)
{
	uint64_t waited = attendant.waited;

	while (waited < patience && shca_now(proc) - start < SLICE_NS &&
	       !shca_proc_has_pending(proc))
		waited = wait_for_offer(proc, ROUND_NS) ? 0 : waited + ROUND_NS;
	attendant.waited = waited < patience ? waited : 0;
	return waited < patience;
}

bool shca_attend_stream(struct shca_proc *proc)
{
	struct shca_handover *handover = &proc->self->handover;
	uint32_t patience = atomic_load(&handover->attendance);
	uint64_t start, run_time;
	bool alone, goes_on;

	if (!patience)
		return false;
	run_time = proc->system->run_time(proc->self->tid);
	start = shca_now(proc);
	alone = has_core_alone(proc, start, run_time);
	goes_on = alone && serve_slice(proc, start, patience);
	if (goes_on && (alone = has_core_alone(proc, start, run_time))) {
		if (++attendant.slices == GOOD_SLICES)
			attendant.excuse_ms = 0;
		return true;
	}
	attendant.slices = 0;
	if (!alone) {
		attendant.excuse_ms = shca_longer_pause(attendant.excuse_ms, LONGEST_EXCUSE_MS);
		shca_store_relaxed(&handover->excused_until,
				   shca_now(proc) + attendant.excuse_ms * 1000000ULL);
	}
	atomic_store(&handover->attendance, 0);
	return false;
}
