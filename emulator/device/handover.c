/* The requester's side of a handover. */
#include "emulator/device/handover.h"

#include "emulator/device/handover_conclude.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

/* An offer stands for about as long as the system call that it would save. */
#define OFFER_NS 1500
/* And longer while the library thread attends, which has other things to do in between. */
#define ATTENDED_OFFER_NS 10000
/* It also stands for this many looks, so that a slow machine waits longer. */
#define OFFER_SPINS 512

/* The library thread is wanted after half of this time has gone into copies. */
#define STREAM_NS 500000
/* It waits for each offer for this long, and for some times the length of a copy. */
#define ATTENDANCE_NS 50000
#define ATTENDED_COPIES 4
#define LONGEST_COPY_NS 10000000

#define KIB 1024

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
			return shca_handover_conclude(proc, owner);
	}
}

/* A holder that is stopped keeps the place, and other requesters make their copies alone. */
static bool hold(struct shca_proc *proc, const struct shca_hazard *hazard,
		 const struct shca_shared_proc *owner)
{
	uint64_t holder = atomic_load(&owner->handover.holder);

	if (shca_unlikely(holder) &&
	    (shca_handover_holder(proc, holder) || !shca_handover_clear(proc, owner)))
		return false;
	return atomic_compare_exchange_strong(&shca_writable(proc, owner)->handover.holder, &holder,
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
	if (!publish_short(proc, hazard, &shca_writable(proc, owner)->handover, kind, range, 0))
		return 0;
	prefetch_cold_receive(proc);
	return await_short(proc, owner, range.length);
}

SHCA_FLAT uint32_t shca_handover_copy(struct shca_proc *proc, const struct shca_short_copy *copy)
{
	struct shca_shared_proc *owner = shca_writable(proc, copy->owner);
	const struct shca_payload *ours = copy->ours;
	uint32_t length = copy->theirs.length, done = 0;
	uint8_t *bytes = shca_handover_bytes(owner, length, 0);

	if (!hold(proc, ours->hazard, owner))
		return 0;
	if (copy->kind == SHCA_COPY_READS) {
		if (offer_short(proc, ours->hazard, owner, SHCA_OFFER_LOAD, sge_of(copy->theirs)) ==
		    length)
			done = shca_payload_copy_trusted(proc, ours, bytes, SHCA_OWN_STORE);
	} else if (shca_payload_copy_trusted(proc, ours, bytes, SHCA_OWN_LOAD) == length) {
		/* No sooner, or a poller would take the cache line back before it is filled. */
		if (length > sizeof(owner->handover.offer.tiny))
			owner->handover.offer.receive = copy->receive;
		done = offer_short(proc, ours->hazard, owner,
				   copy->kind == SHCA_COPY_WRITES ? SHCA_OFFER_STORE
								  : SHCA_OFFER_FILL,
				   sge_of(copy->theirs));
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
					 shca_writable(proc, copy->owner)->handover_bytes[half],
					 SHCA_OWN_LOAD) == size
		       ? size
		       : 0;
}

uint32_t shca_handover_in_parts(struct shca_proc *proc, const struct shca_short_copy *copy,
				uint64_t ns_per_kib, bool *is_slow)
{
	struct shca_handover *handover = &shca_writable(proc, copy->owner)->handover;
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

enum shca_atomic_step shca_handover_atomic(struct shca_proc *proc,
					   const struct shca_shared_proc *owner,
					   const struct shca_payload *word,
					   const struct shca_segment *segment, uint64_t *found)
{
	struct shca_handover *handover = &shca_writable(proc, owner)->handover;
	struct shca_payload ours;
	uint32_t done;

	shca_payload_of_bytes(&ours, word->hazard, found, sizeof(*found));
	if (word->count != 1 || !shca_handover_is_likely(owner) ||
	    !shca_handover_suits(proc, &(struct shca_short_copy){ owner, word->range[0], &ours,
								  .kind = SHCA_COPY_WRITES }) ||
	    !hold(proc, word->hazard, owner))
		return SHCA_ATOMIC_UNTOUCHED;
	handover->offer.atomic.op = segment->op;
	handover->offer.atomic.operand = segment->operand;
	handover->offer.atomic.swap = segment->swap;
	done = offer_short(proc, word->hazard, owner, SHCA_OFFER_ATOMIC, sge_of(word->range[0]));
	*found = shca_load_relaxed(&handover->found);
	release(handover, done);
	return done / sizeof(*found);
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
	memcpy(shca_handover_bytes(shca_writable(proc, owner), list->size, 0), list->bytes,
	       list->size);
	done = offer_short(proc, hazard, owner, SHCA_OFFER_STORE_LIST,
			   (struct shca_sge){ .length = list->size });
	release(&shca_writable(proc, owner)->handover, done == list->length);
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
	struct shca_handover *handover = &shca_writable(proc, owner)->handover;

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

	release(&shca_writable(proc, owner)->handover, done == owner->handover.offer.range.length);
	return done;
}

void shca_handover_note_unaided(struct shca_proc *proc, const struct shca_shared_proc *owner,
				uint64_t started)
{
	struct shca_handover *handover = &shca_writable(proc, owner)->handover;
	uint64_t now = shca_now(proc), length = shca_min(now - started, LONGEST_COPY_NS);
	uint64_t period = now - shca_load_relaxed(&handover->counted_from);
	uint32_t spent = shca_load_relaxed(&handover->unaided_ns) + length;
	uint32_t skips = shca_load_relaxed(&handover->skips);
	uint32_t skipped = shca_max(length / SHCA_NS_PER_SKIP, 1);

	/* An invitation that comes meanwhile must stand. */
	if (skips)
		atomic_compare_exchange_strong(&handover->skips, &skips,
					       skips - shca_min(skipped, skips));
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
