/* The target's side of a handover. */
#include "emulator/device/handover.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

/* So many of the bytes are fetched while the offer is being taken. */
#define PREFETCHED 1024

static uint32_t copy_range(struct shca_proc *proc, struct shca_hazard *hazard,
			   struct shca_sge range, uint8_t *shared, bool stores)
{
	void *own = (void *)range.addr;
	uint32_t done = 0;

	if (!shca_region_pages(proc->fabric, range.lkey) &&
	    shca_guarded_copy_own(hazard, stores ? own : shared, stores ? shared : own,
				  range.length, &done, stores) == SHCA_GUARDED_DECLINED)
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
		done = copy_range(proc, hazard, range, list + at + sizeof(range), true);
		total += done;
	}
	return total;
}

static uint32_t copy_short(struct shca_proc *proc, struct shca_hazard *hazard,
			   const struct shca_copy_offer *offer)
{
	uint32_t size = shca_min(offer->range.length, SHCA_HANDOVER_BYTES), done;
	uint8_t *shared = shca_handover_bytes(proc->self, size);

	if (!shca_survives_faults(proc) || !shca_copy_try(proc, hazard, proc->self))
		return 0;
	done = offer->kind == SHCA_OFFER_STORE_LIST ? store_list(proc, hazard, shared, size)
						    : copy_range(proc, hazard, offer->range, shared,
								 offer->kind != SHCA_OFFER_LOAD);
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

static void prefetch_bytes(const struct shca_shared_proc *self)
{
	uint32_t length = self->handover.offer.range.length;

	if (length <= sizeof(self->handover.offer.tiny))
		return;
	for (uint32_t at = 0; at < shca_min(length, PREFETCHED); at += 64)
		__builtin_prefetch(self->handover_bytes + at);
}

/*
 * The offer is read only after it has been taken. If the requester has overtaken this thread by
 * then, the offer may be another's, or torn, but the thread is disarmed and copies nothing.
 */
SHCA_FLAT bool shca_handover_take(struct shca_proc *proc)
{
	struct shca_handover *handover = &proc->self->handover;
	uint64_t state = shca_load_relaxed(&handover->state);
	uint32_t requester = shca_handover_value(state);
	struct shca_hazard *hazard;
	bool taken;

	shca_prefetch_to_write(&handover->state);
	prefetch_bytes(proc->self);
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
		uint32_t done = copy(proc, hazard, requester, &offer);

		shca_handover_advance(handover, &state, SHCA_HANDOVER_IDLE, done);
		/* Receives take turns, so the next one is in no cache. */
		if (offer.kind == SHCA_OFFER_FILL && done > sizeof(offer.tiny) &&
		    offer.next_receive)
			shca_prefetch_range_to_write(offer.next_receive, done);
		shca_store_relaxed(&hazard->handovers, shca_load_relaxed(&hazard->handovers) + 1);
	}
	shca_section_end_for_now(hazard);
	return taken;
}
