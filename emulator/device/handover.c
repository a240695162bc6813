/* The requester's side of a handover. */
#include "emulator/device/handover.h"

#include "emulator/device/payload.h"
#include "emulator/device/section.h"

/* An offer stands for about as long as the system call that it would save. */
#define OFFER_NS 1500
/* And longer while the library thread attends, which has other things to do in between. */
#define ATTENDED_OFFER_NS 10000
/* It also stands for this many looks, so that a slow machine waits longer. */
#define OFFER_SPINS 512
/* Most takers finish sooner than a check of their thread's state would. */
#define TAKER_NS 20000
/* A taker that seems to run for this long is in a signal handler, or gets no core. */
#define TAKER_PATIENCE_NS 1000000000ULL
/* A taker is slow if it takes longer than these two allow. */
#define SLOW_TAKER_NS 500000
#define SLOW_NS_PER_BYTE 16ULL
/* Each copy that is then not offered takes ten or twenty times this. */
#define NS_PER_SKIP 128

/* The library thread is wanted after half of this time has gone into copies. */
#define STREAM_NS 500000
/* It waits for each offer for this long, and for some times the length of a copy. */
#define ATTENDANCE_NS 50000
#define ATTENDED_COPIES 4
#define LONGEST_COPY_NS 10000000

#define KIB 1024

static struct shca_shared_proc *writable(struct shca_proc *proc,
					 const struct shca_shared_proc *owner)
{
	return &proc->fabric->process[owner - proc->fabric->process];
}

/* ---- Waiting for a taker ---- */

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

/* Answers for the taker of @state if it is held up, or is @overdue outside a system call. */
static void overtake(struct shca_proc *proc, const struct shca_shared_proc *owner, uint64_t state,
		     bool overdue)
{
	struct shca_handover *handover = &writable(proc, owner)->handover;
	struct shca_hazard *taker = shca_hazard_of(proc->fabric, shca_handover_taker(state));
	uint64_t sequence = atomic_load(&taker->sequence), done;
	bool is_held_up;

	if (atomic_load(&handover->state) != state)
		return;
	is_held_up = shca_section_overtake(proc, shca_handover_taker(state), sequence);
	if (!is_held_up) {
		if (!overdue)
			return;
		shca_hazard_disarm(taker);
		if (handover->offer.kind > SHCA_OFFER_LOAD && atomic_load(&taker->iov_count))
			return;
	}
	/* One that only lacks a core will answer, but one that is held up may never. */
	if (find_progress(proc, owner, taker, &done) || (overdue && is_held_up))
		shca_handover_close(handover, state, shca_handover_number(state), done);
}

/*
 * Withdraws the last offer, or waits until its taker has finished or has been overtaken. Returns
 * how many bytes were copied. A taker that is slow has no core of its own, and gets no offers for
 * many times as long as it has taken.
 */
static SHCA_COLD uint32_t conclude(struct shca_proc *proc, const struct shca_shared_proc *owner)
{
	struct shca_handover *handover = &writable(proc, owner)->handover;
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
		if (waited > TAKER_NS) {
			overtake(proc, owner, state, waited > TAKER_PATIENCE_NS);
			proc->system->yield();
		}
	}
	if (waited > SLOW_TAKER_NS + handover->offer.range.length * SLOW_NS_PER_BYTE)
		shca_store_relaxed(&handover->skips,
				   shca_min(waited, TAKER_PATIENCE_NS) / NS_PER_SKIP);
	return state;
}

/* Returns the record of the access section that @holder names, unless that has ended. */
static const struct shca_hazard *section_of(struct shca_proc *proc, uint64_t holder)
{
	const struct shca_hazard *hazard = shca_hazard_of(proc->fabric, holder);

	return (uint32_t)atomic_load(&hazard->sequence) == holder >> 32 ? hazard : NULL;
}

void shca_handover_cancel(struct shca_proc *proc, const struct shca_shared_proc *owner)
{
	uint64_t holder = atomic_load(&owner->handover.holder);
	const struct shca_hazard *hazard = holder ? section_of(proc, holder) : NULL;

	if (shca_likely(!holder) || (hazard && !shca_hazard_is_disarmed(hazard)))
		return;
	shca_handover_void(&writable(proc, owner)->handover);
	conclude(proc, owner);
}

/* Two processes may offer to each other at once, so the requester takes offers while it waits. */
static uint32_t await_answer(struct shca_proc *proc, const struct shca_shared_proc *owner,
			     uint64_t patience)
{
	uint32_t number = shca_handover_number(shca_load_relaxed(&owner->handover.offered));
	uint64_t since = 0;

	for (uint32_t spins = 0;; spins++) {
		uint64_t answer = shca_load_acquire(&owner->handover.answer);

		if (shca_handover_number(answer) == number)
			return answer;
		if (shca_handover_serve(proc, NULL))
			continue;
		if (spins < OFFER_SPINS)
			continue;
		shca_pause(1);
		if (!since)
			since = shca_now(proc);
		else if (shca_now(proc) - since > patience)
			return conclude(proc, owner);
	}
}

/* ---- Making offers ---- */

/* A holder that is stopped keeps the place, and other requesters make their copies alone. */
static bool hold(struct shca_proc *proc, const struct shca_hazard *hazard,
		 const struct shca_shared_proc *owner)
{
	uint64_t holder = atomic_load(&owner->handover.holder);

	if (shca_unlikely(holder)) {
		if (section_of(proc, holder))
			return false;
		conclude(proc, owner);
	}
	return atomic_compare_exchange_strong(&writable(proc, owner)->handover.holder, &holder,
					      shca_load_relaxed(&hazard->sequence) << 32 |
						      shca_hazard_id(proc, hazard));
}

/* If the requester is disarmed after its look, the epoch that it has read before that ends. */
static bool publish(const struct shca_proc *proc, struct shca_handover *handover,
		    const struct shca_hazard *hazard)
{
	uint32_t number = shca_handover_number(shca_load_relaxed(&handover->offered)) + 1;

	handover->offer.epoch = atomic_load(&handover->epoch);
	if (shca_hazard_is_disarmed(hazard))
		return false;
	shca_store_release(
		&handover->offered,
		shca_handover_word(number, shca_handover_requester(proc->fabric, proc->index)));
	return true;
}

static void release(struct shca_handover *handover, bool succeeded)
{
	uint32_t pause = shca_load_relaxed(&handover->pause);

	if (!succeeded) {
		pause = shca_longer_pause(pause, SHCA_LONGEST_OFFER_PAUSE);
		shca_store_relaxed(&handover->skips,
				   shca_max(pause + 1, shca_load_relaxed(&handover->skips)));
		shca_store_relaxed(&handover->pause, pause);
	} else if (pause) {
		shca_store_relaxed(&handover->pause, 0);
	}
	shca_store_release(&handover->holder, 0);
}

/* Not on XRC: the owner of the target QP could not withdraw an offer to the owner of the SRQ. */
static bool takes_offers(const struct shca_proc *proc, const struct shca_hazard *hazard,
			 const struct shca_shared_proc *owner)
{
	return owner != proc->self && shca_load_relaxed(&owner->handover.is_open) &&
	       owner->pid_space == proc->self->pid_space &&
	       !shca_load_relaxed(&hazard->target[SHCA_SECTION_SRQ]);
}

bool shca_handover_suits(struct shca_proc *proc, const struct shca_short_copy *copy)
{
	bool ours_is_trusted;

	if (!takes_offers(proc, copy->ours->hazard, copy->owner) ||
	    (copy->kind == SHCA_COPY_WRITES && !proc->system->can_trace(proc, copy->owner)) ||
	    !shca_survives_faults(proc))
		return false;
	ours_is_trusted = shca_payload_is_trusted(proc->fabric, copy->ours);
	return shca_region_is_trusted(proc->fabric, copy->theirs.region) && ours_is_trusted;
}

static struct shca_sge sge_of(struct shca_range range)
{
	return (struct shca_sge){ range.addr, range.length, range.region };
}

static void prefetch_cold_receive(struct shca_proc *proc)
{
	if (shca_load_relaxed(&proc->has_offered))
		return;
	shca_store_relaxed(&proc->has_offered, true);
	shca_prefetch_range_to_write(shca_load_relaxed(&proc->cold_receive),
				     shca_load_relaxed(&proc->cold_length));
	shca_store_relaxed(&proc->cold_length, 0);
}

/* The holder has put the bytes in place. */
static bool publish_short(struct shca_proc *proc, const struct shca_hazard *hazard,
			  struct shca_handover *handover, enum shca_offer_kind kind,
			  struct shca_sge range, bool half)
{
	handover->offer.range = range;
	handover->offer.kind = kind;
	handover->offer.half = half;
	return publish(proc, handover, hazard);
}

static uint32_t await_short(struct shca_proc *proc, const struct shca_shared_proc *owner,
			    uint32_t length)
{
	const struct shca_handover *handover = &owner->handover;

	if (!shca_load_relaxed(&handover->attendance))
		return await_answer(proc, owner, OFFER_NS);
	return await_answer(proc, owner,
			    ATTENDED_OFFER_NS + (uint64_t)shca_load_relaxed(&handover->kernel_ns) *
							ATTENDED_COPIES * length / KIB);
}

static uint32_t offer_short(struct shca_proc *proc, const struct shca_hazard *hazard,
			    const struct shca_shared_proc *owner, enum shca_offer_kind kind,
			    struct shca_sge range)
{
	if (!publish_short(proc, hazard, &writable(proc, owner)->handover, kind, range, 0))
		return 0;
	prefetch_cold_receive(proc);
	return await_short(proc, owner, range.length);
}

SHCA_FLAT uint32_t shca_handover_copy(struct shca_proc *proc, const struct shca_short_copy *copy)
{
	struct shca_shared_proc *owner = writable(proc, copy->owner);
	const struct shca_payload *ours = copy->ours;
	uint32_t length = copy->theirs.length, done = 0;
	uint8_t *bytes = shca_handover_bytes(owner, length, 0);

	if (!hold(proc, ours->hazard, owner))
		return 0;
	if (copy->kind != SHCA_COPY_READS) {
		owner->handover.offer.receive = copy->receive;
		if (shca_payload_copy_trusted(proc, ours, bytes, SHCA_OWN_LOAD) == length)
			done = offer_short(proc, ours->hazard, owner,
					   copy->kind == SHCA_COPY_WRITES ? SHCA_OFFER_STORE
									  : SHCA_OFFER_FILL,
					   sge_of(copy->theirs));
	} else if (offer_short(proc, ours->hazard, owner, SHCA_OFFER_LOAD, sge_of(copy->theirs)) ==
		   length) {
		done = shca_payload_copy_trusted(proc, ours, bytes, SHCA_OWN_STORE);
	}
	release(&owner->handover, done >= length);
	return done;
}

/*
 * Loads the part of @copy from @offset on, and returns its size, or 0 if pages are changing. No
 * part is so small that it would go into the offer, or split the last word.
 */
static uint32_t load_part(struct shca_proc *proc, const struct shca_short_copy *copy,
			  uint32_t offset, bool half)
{
	uint32_t left = copy->theirs.length - offset, size = shca_min(left, SHCA_HANDOVER_PART);
	struct shca_payload part;

	if (size < left && left - size < KIB)
		size -= KIB;
	shca_payload_slice(copy->ours, offset, size, &part);
	return shca_payload_copy_trusted(proc, &part,
					 writable(proc, copy->owner)->handover_bytes[half],
					 SHCA_OWN_LOAD) == size
		       ? size
		       : 0;
}

uint32_t shca_handover_in_parts(struct shca_proc *proc, const struct shca_short_copy *copy,
				uint64_t ns_per_kib, bool *is_slow)
{
	struct shca_handover *handover = &writable(proc, copy->owner)->handover;
	const struct shca_hazard *hazard = copy->ours->hazard;
	uint32_t length = copy->theirs.length, done = 0, size;
	uint64_t start = shca_now(proc);
	bool half = 0;

	*is_slow = false;
	if (!hold(proc, hazard, copy->owner))
		return 0;
	for (size = load_part(proc, copy, 0, half); size && !*is_slow; half = !half) {
		struct shca_sge part = { copy->theirs.addr + done, size, copy->theirs.region };
		uint32_t stored;

		if (!publish_short(proc, hazard, handover, SHCA_OFFER_STORE, part, half))
			break;
		size = done + size < length ? load_part(proc, copy, done + size, !half) : 0;
		stored = await_short(proc, copy->owner, part.length);
		done += stored;
		if (stored < part.length)
			break;
		/* Until the end, the first load and a hiccup are allowed for. */
		*is_slow = shca_now(proc) - start >
			   ns_per_kib * shca_min(done + 2 * SHCA_HANDOVER_PART, length) / KIB;
	}
	release(handover, done == length || *is_slow);
	return done;
}

bool shca_write_list_add(struct shca_proc *proc, struct shca_write_list *list,
			 const struct shca_short_copy *copy)
{
	struct shca_sge range = sge_of(copy->theirs);
	uint8_t *entry = list->bytes + list->size;

	if (shca_list_entry_size(range.length) > sizeof(list->bytes) - list->size ||
	    shca_payload_copy_trusted(proc, copy->ours, entry + sizeof(range), SHCA_OWN_LOAD) <
		    range.length)
		return false;
	memcpy(entry, &range, sizeof(range));
	list->size += shca_list_entry_size(range.length);
	list->length += range.length;
	return true;
}

uint32_t shca_handover_list(struct shca_proc *proc, const struct shca_hazard *hazard,
			    const struct shca_shared_proc *owner,
			    const struct shca_write_list *list)
{
	uint32_t done;

	if (!hold(proc, hazard, owner))
		return 0;
	memcpy(shca_handover_bytes(writable(proc, owner), list->size, 0), list->bytes, list->size);
	done = offer_short(proc, hazard, owner, SHCA_OFFER_STORE_LIST,
			   (struct shca_sge){ .length = list->size });
	release(&writable(proc, owner)->handover, done == list->length);
	return done;
}

bool shca_handover_can_share(struct shca_proc *proc, const struct shca_hazard *hazard,
			     const struct shca_shared_proc *owner)
{
	return takes_offers(proc, hazard, owner) && proc->system->can_trace(proc, owner);
}

bool shca_handover_share(struct shca_proc *proc, struct shca_hazard *hazard,
			 const struct shca_shared_proc *owner, struct shca_range theirs,
			 struct shca_range ours, bool reads)
{
	struct shca_handover *handover = &writable(proc, owner)->handover;

	if (!hold(proc, hazard, owner))
		return false;
	handover->offer = (struct shca_copy_offer){
		.range = sge_of(theirs),
		.kind = reads ? SHCA_OFFER_DELIVER : SHCA_OFFER_FETCH,
		.requester = { sge_of(ours), (uintptr_t)proc->fabric },
	};
	if (publish(proc, handover, hazard))
		return true;
	release(handover, false);
	return false;
}

uint32_t shca_handover_collect(struct shca_proc *proc, const struct shca_shared_proc *owner)
{
	uint32_t done = await_answer(proc, owner, 0);

	release(&writable(proc, owner)->handover, done == owner->handover.offer.range.length);
	return done;
}

void shca_handover_note_unaided(struct shca_proc *proc, const struct shca_shared_proc *owner,
				uint64_t started)
{
	struct shca_handover *handover = &writable(proc, owner)->handover;
	uint64_t now = shca_now(proc), length = shca_min(now - started, LONGEST_COPY_NS);
	uint64_t period = now - shca_load_relaxed(&handover->counted_from);
	uint32_t spent = shca_load_relaxed(&handover->unaided_ns) + length;
	uint32_t skips = shca_load_relaxed(&handover->skips);

	/* An invitation that comes meanwhile must stand. */
	if (skips)
		atomic_compare_exchange_strong(&handover->skips, &skips, skips - 1);
	shca_store_relaxed(&handover->unaided, shca_load_relaxed(&handover->unaided) + 1);
	shca_store_relaxed(&handover->unaided_ns, period < STREAM_NS ? spent : 0);
	if (period < STREAM_NS)
		return;
	shca_store_relaxed(&handover->counted_from, now);
	if (spent < period / 2 || skips > SHCA_LONGEST_OFFER_PAUSE + 1 ||
	    shca_load_relaxed(&handover->attendance) ||
	    now < shca_load_relaxed(&handover->excused_until))
		return;
	atomic_store(&handover->attendance, ATTENDANCE_NS + ATTENDED_COPIES * length);
	proc->system->wake(proc, owner);
}
