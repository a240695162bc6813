#include "emulator/device/recv_ring.h"

#include "emulator/device/keys.h"

bool shca_recv_claim(struct shca_recv_ring *ring, uint64_t claimant, struct shca_claim *claim)
{
	uint64_t cursor, state;

	while (shca_recv_at_cursor(ring, &cursor, &state))
		if (shca_recv_try_claim(ring, cursor, state, claimant, claim))
			return true;
	return false;
}

void shca_recv_catch_up(struct shca_recv_ring *ring)
{
	uint64_t cursor, state;

	if (shca_recv_at_cursor(ring, &cursor, &state) &&
	    shca_state_phase(state) != SHCA_PHASE_POSTED)
		shca_recv_pass(ring, cursor);
}

static uint32_t sge_count(const struct shca_recv_ring *ring, uint32_t slot)
{
	return shca_min(ring->slot[slot].num_sge, ring->max_sge);
}

uint64_t shca_recv_room(struct shca_recv_ring *ring, uint32_t slot)
{
	uint64_t room = 0;

	for (uint32_t i = 0; i < sge_count(ring, slot); i++)
		room += shca_recv_sge(ring, slot, i)->length;
	return room;
}

enum shca_outcome shca_recv_target(struct shca_fabric *fabric, struct shca_recv_ring *ring,
				   uint32_t slot, struct shca_recv_window window,
				   struct shca_payload *target, struct shca_cause *cause)
{
	target->count = 0;
	target->on_demand = false;
	for (uint32_t i = 0; i < sge_count(ring, slot) && window.length; i++) {
		struct shca_sge sge = *shca_recv_sge(ring, slot, i);
		_Atomic uint8_t *staged = &shca_key_entry(fabric, sge.lkey)->staged;
		enum shca_outcome outcome;

		if (window.offset >= sge.length) {
			window.offset -= sge.length;
			continue;
		}
		sge.addr += window.offset;
		sge.length = shca_min(sge.length - window.offset, window.length);
		outcome = shca_key_add_sge(fabric, &sge, ring->pd, window.needs, target, cause);
		if (outcome != SHCA_OK)
			return outcome;
		if (window.staging && !shca_load_relaxed(staged))
			atomic_store(staged, 1);
		window.offset = 0;
		window.length -= sge.length;
	}
	return SHCA_OK;
}

const uint8_t *shca_recv_staged_target(struct shca_fabric *fabric, struct shca_recv_ring *ring,
				       uint32_t slot, struct shca_payload *target)
{
	const struct shca_recv_result *result = &ring->slot[slot].result;
	bool gap = (result->flags & (SHCA_RECV_DATAGRAM | SHCA_RECV_GRH)) == SHCA_RECV_DATAGRAM;
	/* No right is needed: it was checked, and deregistration takes it away before it delivers.
	 */
	struct shca_recv_window window = { .offset = gap ? SHCA_GRH_SIZE : 0 };
	struct shca_cause cause;

	window.length = shca_min(result->byte_len - window.offset, SHCA_STAGE_SIZE);
	if (shca_recv_target(fabric, ring, slot, window, target, &cause) != SHCA_OK)
		return NULL;
	return shca_recv_stage(ring, slot, window.length);
}
