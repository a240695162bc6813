/* The target's side of a handover. */
#include "emulator/device/atomics.h"
#include "emulator/device/cq.h"
#include "emulator/device/handover.h"
#include "emulator/device/payload.h"
#include "emulator/device/recv_queue.h"
#include "emulator/device/recv_ring.h"
#include "emulator/device/section.h"

/* So many of the bytes are fetched while the offer is being taken. */
#define PREFETCHED 1024
/* A program polls its CQs in turns, so this many polls leave an offer to that of its receive's. */
#define MOST_PASSES 8

/* ---- Copies ---- */

/* A requester that overtakes a write has to know its progress to the byte. */
static uint32_t copy_range(struct shca_proc *proc, struct shca_hazard *hazard,
			   struct shca_sge range, void *shared, enum shca_offer_kind kind)
{
	bool loads = kind == SHCA_OFFER_LOAD;
	void *own = (void *)range.addr;
	uint32_t done = 0;

	if (!shca_region_pages(proc->fabric, range.lkey) &&
	    shca_guarded_copy_own(hazard, loads ? shared : own, loads ? own : shared, range.length,
				  &done, shca_offer_writes(kind)) == SHCA_GUARDED_DECLINED)
		shca_region_distrust(proc->fabric, range.lkey);
	return done;
}

static uint32_t store_list(struct shca_proc *proc, struct shca_hazard *hazard, uint8_t *list,
			   uint32_t size)
{
	struct shca_sge range = { 0 };
	uint32_t total = 0, done = 0;

	for (uint32_t at = 0; at < size && done == range.length;
	     at += shca_list_entry_size(range.length)) {
		memcpy(&range, list + at, sizeof(range));
		done = copy_range(proc, hazard, range, list + at + sizeof(range), SHCA_OFFER_STORE);
		total += done;
	}
	return total;
}

/* Returns the bytes of both copies, so a requester that overtakes this knows which is left. */
static uint32_t apply_atomic(struct shca_proc *proc, struct shca_hazard *hazard,
			     const struct shca_copy_offer *offer)
{
	_Atomic uint64_t *shared = &proc->self->handover.found;
	uint32_t done = copy_range(proc, hazard, offer->range, (void *)shared, SHCA_OFFER_LOAD);
	uint64_t found = shca_load_relaxed(shared);
	uint64_t result =
		shca_atomic_result(&(struct shca_segment){ .op = offer->atomic.op,
							   .operand = offer->atomic.operand,
							   .swap = offer->atomic.swap },
				   found);

	if (!done || result == found)
		return done;
	return done + copy_range(proc, hazard, offer->range, &result, SHCA_OFFER_STORE);
}

static uint32_t copy_short(struct shca_proc *proc, struct shca_hazard *hazard,
			   const struct shca_copy_offer *offer)
{
	uint32_t size = shca_min(offer->range.length, SHCA_HANDOVER_PART), done;
	uint8_t *shared = shca_handover_bytes(proc->self, size, offer->half);

	if (!shca_copy_try(proc, hazard, proc->self))
		return 0;
	if (offer->kind == SHCA_OFFER_STORE_LIST)
		done = store_list(proc, hazard, shared, size);
	else if (offer->kind == SHCA_OFFER_ATOMIC)
		done = apply_atomic(proc, hazard, offer);
	else
		done = copy_range(proc, hazard, offer->range, shared, offer->kind);
	shca_copy_end(hazard);
	return done;
}

/* A card stores nothing for a process that has died, and the offer may have stood for long. */
static bool is_alive(struct shca_fabric *fabric, uint32_t requester)
{
	uint16_t index = requester % SHCA_MAX_PROCESSES;

	return shca_process_is_alive(&fabric->process[index]) &&
	       shca_handover_requester(fabric, index) == requester;
}

/* The taker becomes a reader of the requester. */
static uint32_t copy_long(struct shca_proc *proc, struct shca_hazard *hazard, uint32_t requester,
			  const struct shca_copy_offer *offer)
{
	uint16_t index = requester % SHCA_MAX_PROCESSES;
	const struct shca_shared_proc *process = &proc->fabric->process[index];
	uint32_t key = offer->requester.range.lkey;

	shca_section_again(hazard, index, process);
	/* Arming undoes a disarming that came just before, but `own_copy` tells of that. */
	if (!atomic_load(&hazard->own_copy) || !is_alive(proc->fabric, requester) ||
	    shca_key_current(proc->fabric, key) != key)
		return 0;
	return proc->link->copy_half(proc, hazard, process, offer);
}

static uint32_t copy(struct shca_proc *proc, struct shca_hazard *hazard, uint32_t requester,
		     const struct shca_copy_offer *offer)
{
	if (offer->kind > SHCA_OFFER_LOAD)
		return copy_long(proc, hazard, requester, offer);
	return is_alive(proc->fabric, requester) ? copy_short(proc, hazard, offer) : 0;
}

/* ---- Receives ---- */

static bool has_receive(const struct shca_copy_offer *offer)
{
	return offer->kind == SHCA_OFFER_FILL && offer->range.length > sizeof(offer->tiny) &&
	       offer->receive.token;
}

/*
 * Returns the ring of the receive that the valid @offer fills, or NULL if its QP is gone. The ring
 * outlives a QP that is destroyed while this thread is held up.
 */
static struct shca_recv_ring *ring_of(struct shca_proc *proc, const struct shca_copy_offer *offer)
{
	uint32_t number = shca_token_number(offer->receive.token);
	struct shca_local *qp = shca_object_find(proc->fabric, number)
					? shca_load_acquire(&proc->local[shca_object_index(number)])
					: NULL;

	if (!qp)
		return NULL;
	shca_prefetch_to_write(&qp->recv->ring->slot[shca_token_slot(offer->receive.token)]);
	return qp->recv->ring;
}

/*
 * Closes the offer, and completes the receive in @ring that it has filled. The requester goes on at
 * once, so the completion's place is reserved first. Returns false if it has tried neither.
 */
static bool complete(struct shca_cq *cq, struct shca_recv_ring *ring, uint64_t taken,
		     const struct shca_copy_offer *offer)
{
	struct shca_handover *handover = &cq->local.proc->self->handover;
	struct shca_claim claim = { offer->receive.claim, shca_token_slot(offer->receive.token) };
	uint64_t reserved;
	bool is_finished;

	/* A signal handler on this thread may have changed the QP. */
	if (offer->epoch != atomic_load(&handover->epoch) || !shca_cq_reserve(cq, &reserved))
		return false;
	is_finished = shca_handover_close(handover, taken, shca_handover_number(taken),
					  offer->range.length | SHCA_HANDOVER_COMPLETED) &&
		      shca_recv_commit(ring, claim, false);
	shca_cq_use(cq, reserved, is_finished ? offer->receive.token : 0);
	return true;
}

/* A process that replies with an offer of its own fetches the buffer while it awaits the answer. */
static void prefetch_next_receive(struct shca_proc *proc, uint64_t buffer, uint32_t length)
{
	if (!shca_load_relaxed(&proc->has_offered)) {
		shca_prefetch_range_to_write(buffer, length);
		return;
	}
	shca_store_relaxed(&proc->has_offered, false);
	shca_store_relaxed(&proc->cold_receive, buffer);
	shca_store_relaxed(&proc->cold_length, length);
}

/* ---- Taking an offer ---- */

struct taking {
	uint64_t offered;
	struct shca_copy_offer offer; /* may be torn, but then `offered` no longer stands */
	bool may_copy;
	struct shca_cq *cq; /* in which to complete the receive, or NULL */
};

static void answer(struct shca_proc *proc, struct shca_hazard *hazard, uint64_t taken,
		   const struct taking *taking)
{
	struct shca_handover *handover = &proc->self->handover;
	const struct shca_copy_offer *offer = &taking->offer;
	bool is_valid = taking->may_copy && offer->epoch == atomic_load(&handover->epoch);
	struct shca_recv_ring *ring = is_valid && has_receive(offer) ? ring_of(proc, offer) : NULL;
	uint32_t done = is_valid ? copy(proc, hazard, taking->offered, offer) : 0;
	uint64_t next =
		ring && done ? shca_recv_buffer_after(ring, shca_token_slot(offer->receive.token))
			     : 0;

	if (!ring || !taking->cq || done < offer->range.length ||
	    !complete(taking->cq, ring, taken, offer))
		shca_handover_close(handover, taken, shca_handover_number(taken), done);
	if (next)
		prefetch_next_receive(proc, next, done);
}

static bool take(struct shca_proc *proc, const struct taking *taking)
{
	struct shca_handover *handover = &proc->self->handover;
	uint64_t state = shca_load_relaxed(&handover->state), taken;
	struct shca_hazard *hazard;
	bool is_taken;

	if (!shca_offer_stands(taking->offered, state) ||
	    !(hazard = shca_section_begin_if_free(proc, 0)))
		return false;
	shca_store_relaxed(&hazard->own_copy, 1);
	shca_store_relaxed(&hazard->progress.storing, 0);
	shca_store_relaxed(&hazard->progress.stored, 0);
	taken = shca_handover_word(shca_handover_number(taking->offered),
				   SHCA_HANDOVER_TAKEN | shca_hazard_id(proc, hazard));
	is_taken = atomic_compare_exchange_strong(&handover->state, &state, taken);
	if (is_taken) {
		answer(proc, hazard, taken, taking);
		shca_store_relaxed(&hazard->handovers, shca_load_relaxed(&hazard->handovers) + 1);
	}
	shca_section_end_for_now(hazard);
	return is_taken;
}

/* Returns false if the offer is better left to a later poll. */
static bool choose_cq(struct shca_proc *proc, struct taking *taking, struct shca_cq *polled)
{
	uint8_t passes = shca_load_relaxed(&proc->passes);

	if (!polled || !has_receive(&taking->offer))
		return true;
	if (polled->local.number == taking->offer.receive.cq)
		taking->cq = polled;
	passes = taking->cq || passes == MOST_PASSES ? 0 : passes + 1;
	shca_store_relaxed(&proc->passes, passes);
	return !passes;
}

SHCA_FLAT bool shca_handover_take(struct shca_proc *proc, struct shca_cq *polled)
{
	const struct shca_shared_proc *self = proc->self;
	struct taking taking = { .offered = shca_load_acquire(&self->handover.offered),
				 .may_copy = true };
	uint32_t length;
	uint64_t mask;
	bool is_taken;

	taking.offer = self->handover.offer;
	length = taking.offer.range.length;
	if (length > sizeof(taking.offer.tiny))
		for (uint32_t at = 0; at < shca_min(length, PREFETCHED); at += 64)
			__builtin_prefetch(self->handover_bytes[taking.offer.half % 2] + at);
	if (!choose_cq(proc, &taking, polled))
		return false;
	if (taking.offer.kind > SHCA_OFFER_LOAD || shca_likely(shca_survives_faults(proc)))
		return take(proc, &taking);
	taking.may_copy = proc->system->begin_cover(&mask);
	is_taken = take(proc, &taking);
	if (taking.may_copy)
		proc->system->end_cover(mask);
	return is_taken;
}
