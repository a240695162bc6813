/* The target's side of a handover. */
#include "emulator/device/handover.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

/* So many of the bytes are fetched while the offer is being taken. */
#define PREFETCHED 1024

static uint32_t copy_range(struct shca_proc *proc, struct shca_hazard *hazard,
			   struct shca_sge range, uint8_t *shared, bool stores, uint64_t now)
{
	void *own = (void *)range.addr;
	uint32_t done = 0;

	if (shca_region_is_in_place(proc, range.lkey, now))
		shca_guarded_copy_own(hazard, stores ? own : shared, stores ? shared : own,
				      range.length, &done, stores);
	return done;
}

static uint32_t store_list(struct shca_proc *proc, struct shca_hazard *hazard, uint8_t *list,
			   uint32_t size, uint64_t now)
{
	struct shca_sge range = { 0 };
	uint32_t total = 0, done = 0;

	for (uint32_t at = 0; at < size && done == range.length;
	     at += shca_list_entry_size(range.length)) {
		memcpy(&range, list + at, sizeof(range));
		done = copy_range(proc, hazard, range, list + at + sizeof(range), true, now);
		total += done;
	}
	return total;
}

static uint32_t copy_short(struct shca_proc *proc, struct shca_hazard *hazard,
			   const struct shca_copy_offer *offer)
{
	uint32_t size = shca_min(offer->range.length, SHCA_HANDOVER_BYTES), done;
	uint8_t *shared = shca_handover_bytes(proc->self, size);
	uint64_t now = shca_now(proc);

	if (!shca_copy_try(proc, hazard, proc->self))
		return 0;
	done = offer->kind == SHCA_OFFER_STORE_LIST
		       ? store_list(proc, hazard, shared, size, now)
		       : copy_range(proc, hazard, offer->range, shared,
				    offer->kind != SHCA_OFFER_LOAD, now);
	shca_copy_end(hazard);
	return done;
}

/* The taker becomes a reader of the requester, who may have died since it made the offer. */
static uint32_t copy_long(struct shca_proc *proc, struct shca_hazard *hazard,
			  const struct shca_copy_offer *offer)
{
	uint16_t index = offer->requester.process % SHCA_MAX_PROCESSES;
	const struct shca_shared_proc *requester = &proc->fabric->process[index];
	uint32_t key = offer->requester.range.lkey;

	shca_section_again(hazard, index, requester);
	/* Arming undoes a disarming that came just before, but `own_copy` tells of that. */
	if (!atomic_load(&hazard->own_copy) || !shca_process_is_alive(requester) ||
	    (uint32_t)requester->serial != offer->requester.serial ||
	    shca_key_current(proc->fabric, key) != key)
		return 0;
	return proc->link->copy_half(proc, hazard, offer);
}

/*
 * The offer is read only after it has been taken. If the requester has overtaken this thread by
 * then, the offer may be another's, or torn, but the thread is disarmed and copies nothing.
 */
SHCA_FLAT bool shca_handover_take(struct shca_proc *proc)
{
	struct shca_handover *handover = &proc->self->handover;
	uint64_t state = shca_load_relaxed(&handover->state);
	struct shca_hazard *hazard;
	bool taken;

	shca_prefetch_to_write(&handover->state);
	for (uint32_t at = 0; at < PREFETCHED && handover->offer.range.length >
							 shca_max(at, sizeof(handover->offer.tiny));
	     at += 64)
		__builtin_prefetch(proc->self->handover_bytes + at);
	if (shca_handover_phase(state) != SHCA_HANDOVER_OFFERED ||
	    !(hazard = shca_section_begin_if_free(proc)))
		return false;
	shca_store_relaxed(&hazard->own_copy, 1);
	shca_store_relaxed(&hazard->progress.storing, 0);
	shca_store_relaxed(&hazard->progress.stored, 0);
	taken = shca_handover_advance(handover, &state, SHCA_HANDOVER_TAKEN,
				      shca_hazard_id(proc, hazard));
	if (taken) {
		struct shca_copy_offer offer = handover->offer;
		uint32_t done = offer.kind <= SHCA_OFFER_LOAD ? copy_short(proc, hazard, &offer)
							      : copy_long(proc, hazard, &offer);

		shca_handover_advance(handover, &state, SHCA_HANDOVER_IDLE, done);
		/* Receives take turns, so the next is in no cache. The completion is yet to come.
		 */
		if (offer.kind == SHCA_OFFER_FILL && done > sizeof(offer.tiny) &&
		    offer.next_receive)
			shca_prefetch_range_to_write(offer.next_receive, done);
		shca_store_relaxed(&hazard->handovers, shca_load_relaxed(&hazard->handovers) + 1);
	}
	shca_section_end_for_now(hazard);
	return taken;
}
