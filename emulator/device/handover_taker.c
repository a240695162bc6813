/* The target's side of a handover. */
#include "emulator/device/handover.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

static uint32_t copy_short(struct shca_proc *proc, struct shca_hazard *hazard,
			   const struct shca_copy_offer *offer)
{
	uint32_t length = offer->range.length, done = 0;
	void *shared = shca_handover_bytes(proc->self, length), *own = (void *)offer->range.addr;
	bool stores = offer->kind == SHCA_OFFER_STORE;

	if (!shca_copy_try(proc, hazard, proc->self))
		return 0;
	if (!shca_region_pages(proc->fabric, offer->range.lkey))
		shca_guarded_copy_own(hazard, stores ? own : shared, stores ? shared : own, length,
				      &done, false);
	shca_copy_end(hazard);
	return done;
}

static void payload_of(struct shca_payload *payload, struct shca_hazard *hazard,
		       const struct shca_sge *range)
{
	shca_payload_of_bytes(payload, hazard, (const void *)range->addr, range->length);
	payload->range[0].region = range->lkey;
}

/* The taker becomes a reader of the requester, who may have died since it made the offer. */
static uint32_t copy_long(struct shca_proc *proc, struct shca_hazard *hazard,
			  const struct shca_copy_offer *offer)
{
	uint16_t index = offer->requester.process % SHCA_MAX_PROCESSES;
	const struct shca_shared_proc *requester = &proc->fabric->process[index];
	uint32_t key = offer->requester.range.lkey;
	struct shca_payload theirs, ours;

	shca_section_again(hazard, index, requester);
	/* Arming undoes a disarming that came just before, but `own_copy` tells of that. */
	if (!atomic_load(&hazard->own_copy) || !shca_process_is_alive(requester) ||
	    requester->serial != offer->requester.serial ||
	    shca_key_current(proc->fabric, key) != key)
		return 0;
	payload_of(&theirs, hazard, &offer->requester.range);
	payload_of(&ours, hazard, &offer->range);
	return proc->link->copy(proc, requester, &theirs, &ours, offer->kind == SHCA_OFFER_FETCH);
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
	if (shca_handover_phase(state) != SHCA_HANDOVER_OFFERED ||
	    !(hazard = shca_section_begin_if_free(proc)))
		return false;
	shca_store_relaxed(&hazard->own_copy, 1);
	shca_store_relaxed(&hazard->last_store, 0);
	taken = shca_handover_advance(handover, &state, SHCA_HANDOVER_TAKEN,
				      shca_hazard_id(proc, hazard));
	if (taken) {
		struct shca_copy_offer offer = handover->offer;
		uint32_t done = offer.kind <= SHCA_OFFER_LOAD ? copy_short(proc, hazard, &offer)
							      : copy_long(proc, hazard, &offer);

		shca_handover_advance(handover, &state, SHCA_HANDOVER_IDLE, done);
		shca_store_relaxed(&hazard->handovers, shca_load_relaxed(&hazard->handovers) + 1);
	}
	shca_section_end_for_now(hazard);
	return taken;
}
