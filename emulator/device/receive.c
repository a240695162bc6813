/* The responder's part that claims, fills and completes receives. */
#include <inttypes.h>

#include "emulator/device/hooks.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/responder_state.h"
#include "emulator/device/section.h"

static bool holds_claim(const struct shca_responder *r)
{
	return r->claim.state && r->claim.slot < r->ring->slots &&
	       atomic_load(&r->ring->slot[r->claim.slot].state) == r->claim.state;
}

/* The limit event disarms the limit, as in get_srq_wqe() in Linux's rxe_resp.c. */
static void check_srq_limit(struct shca_responder *r)
{
	uint32_t limit = shca_load_relaxed(&r->queue->queue.limit);
	uint32_t left;

	if (!limit)
		return;
	left = (shca_load_relaxed(&r->queue->posted) - shca_state_position(r->claim.state) - 1) &
	       SHCA_POSITION_MASK;
	if (left < limit && atomic_compare_exchange_strong(&r->queue->queue.limit, &limit, 0))
		shca_notify(r->proc, r->queue, SHCA_PENDING_LIMIT);
}

static SHCA_COLD enum shca_step no_receive(struct shca_responder *r)
{
	shca_port_count(r->fabric, r->qp, SHCA_COUNT_OUT_OF_BUFFER);
	r->response->rnr_timer = r->qp->qp.min_rnr_timer;
	return shca_respond_because(
		r, SHCA_RESPONSE_RNR,
		"%sQP %#x of %s has no receive posted. Post receives before the "
		"peer sends.",
		r->queue == r->qp ? "" : "the SRQ of ", r->qpn, SHCA_TARGET(r));
}

/* Resumes the receive of an earlier segment or attempt, which another thread may have claimed. */
static bool resume_claim(struct shca_responder *r, uint64_t claimant)
{
	struct shca_shared_qp *qp = &r->qp->qp;
	uint64_t ours;

	if (shca_is_datagram(r) || !qp->receiving || qp->receiving_queue != r->queue->number)
		return false;
	r->claim = (struct shca_claim){ qp->receiving, qp->receiving_slot };
	ours = shca_state_in_phase(shca_state_posted(shca_state_position(qp->receiving)),
				   SHCA_PHASE_CLAIMED) |
	       claimant;
	if (!holds_claim(r) || !atomic_compare_exchange_strong(&r->ring->slot[r->claim.slot].state,
							       &r->claim.state, ours))
		return false;
	r->claim.state = qp->receiving = ours;
	return true;
}

/* No spare for an SRQ, which may complete out of order, or for a sender in the same process. */
static bool keep_spare(struct shca_responder *r)
{
	if (!shca_is_datagram(r) || r->queue != r->qp || r->owner == r->proc->self ||
	    !r->mover->readable)
		return true;
	r->spare = &r->fabric->spare[shca_hazard_id(r->proc, r->hazard)];
	atomic_store(&r->spare->claim, 0);
	atomic_thread_fence(memory_order_release); /* whoever sees the new bytes sees that 0 */
	r->spare->result = shca_receive_result(r, SHCA_OK);
	if (r->segment->path.global)
		shca_port_write_grh(r->segment, r->spare->bytes);
	return shca_payload_load(r->proc, r->mover->readable, 0, r->segment->length,
				 r->spare->bytes + SHCA_GRH_SIZE);
}

/* The slot is not posted again before this section has ended. */
static bool was_adopted(const struct shca_responder *r)
{
	return r->spare && r->claim.state &&
	       atomic_load(&r->ring->slot[r->claim.slot].state) ==
		       shca_state_in_phase(r->claim.state, SHCA_PHASE_ADOPTED);
}

enum shca_step shca_claim_receive(struct shca_responder *r)
{
	uint64_t claimant = shca_claimant(r->qpn, shca_hazard_id(r->proc, r->hazard));
	struct shca_shared_qp *qp = &r->qp->qp;

	if (holds_claim(r) || resume_claim(r, claimant))
		return SHCA_STEP_ON;
	if (was_adopted(r)) {
		r->claim.state = 0;
		return shca_respond_with(r, SHCA_RESPONSE_ACK);
	}
	r->claim.state = 0;
	if (r->segment->offset) {
		qp->received = 0;
		return shca_respond_because(
			r, SHCA_RESPONSE_SEQUENCE,
			"%s took the receive back in the middle of the message.", SHCA_TARGET(r));
	}
	if (!keep_spare(r))
		return shca_after_move(r, SHCA_MOVE_SOURCE_FAULT, SHCA_OK);
	if (!shca_recv_claim(r->ring, claimant, &r->claim, r->spare ? &r->spare->claim : NULL))
		return no_receive(r);
	r->done = 0;
	r->has_grh = false;
	if (!shca_is_datagram(r)) {
		qp->received = 0;
		qp->receiving_slot = r->claim.slot;
		qp->receiving_queue = shca_load_relaxed(&r->queue->number);
		qp->receiving = r->claim.state;
	}
	check_srq_limit(r);
	return SHCA_STEP_ON;
}

static SHCA_COLD enum shca_step too_short(struct shca_responder *r, uint64_t room)
{
	shca_port_count(r->fabric, r->qp, SHCA_COUNT_RESP_LOCAL_LENGTH_ERROR);
	shca_cause_set(&r->response->cause,
		       "the receive on QP %#x of %s has room for %" PRIu64
		       " B, but the message is %u B%s. Post a larger buffer.",
		       r->qpn, SHCA_TARGET(r), room, r->segment->length,
		       shca_is_datagram(r) ? ", and on UD it comes after 40 B for the GRH" : "");
	return shca_reject(r, SHCA_REMOTE_INVALID, SHCA_LOCAL_LENGTH);
}

static SHCA_COLD enum shca_step bad_buffer(struct shca_responder *r, enum shca_status status)
{
	struct shca_cause key = r->response->cause;

	shca_cause_set(&r->response->cause, "the receive on QP %#x is bad: %s", r->qpn, key.text);
	return shca_reject(r, SHCA_REMOTE_OPERATION, status);
}

/* The poll may find the region deregistered, and then has only the SGE's address, as on mlx5. */
static bool can_stage(const struct shca_responder *r, const struct shca_payload *target)
{
	return r->mover->readable && r->segment->length <= SHCA_STAGE_PAYLOAD &&
	       !shca_is_datagram(r) && !shca_is_xrc(r) && target->count == 1 &&
	       target->range[0].addr == r->ring->slot[r->claim.slot].first_sge.addr &&
	       target->range[0].length <= r->ring->slot[r->claim.slot].first_sge.length &&
	       !(shca_payload_pages(r->fabric, target) & SHCA_PAGES_ON_DEMAND);
}

static enum shca_step stage(struct shca_responder *r)
{
	const struct shca_payload *source = r->mover->readable;
	uint8_t *bytes = shca_recv_stage(r->ring, r->claim.slot, r->segment->length);

	if ((source->count == 1 &&
	     shca_copy_staged(r->proc, r->hazard, source->range[0].region,
			      (struct iovec){ (void *)source->range[0].addr, r->segment->length },
			      bytes, false)) ||
	    shca_payload_load(r->proc, source, 0, r->segment->length, bytes))
		return SHCA_STEP_ON;
	return shca_after_move(r, SHCA_MOVE_SOURCE_FAULT, SHCA_OK);
}

static enum shca_step copy_with_grh(struct shca_responder *r, const struct shca_payload *target)
{
	uint8_t header[SHCA_GRH_SIZE];
	struct shca_payload part;
	enum shca_moved moved;

	if (!r->has_grh) {
		shca_port_write_grh(r->segment, header);
		shca_payload_slice(target, 0, sizeof(header), &part);
		moved = r->mover->store(r->mover, r->owner, &part, header, &r->response->cause);
		if (moved != SHCA_MOVED)
			return shca_after_move(r, moved, SHCA_LOCAL_KEY);
		r->has_grh = true;
	}
	shca_payload_slice(target, sizeof(header), r->segment->size, &part);
	return shca_move_segment(r, &part, SHCA_LOCAL_KEY);
}

enum shca_step shca_fill_receive(struct shca_responder *r, bool *staged)
{
	const struct shca_segment *segment = r->segment;
	uint32_t gap = shca_is_datagram(r) ? SHCA_GRH_SIZE : 0;
	bool grh = gap && segment->path.global;
	uint64_t room = shca_recv_room(r->ring, r->claim.slot);
	uint32_t length = segment->size + (grh ? gap : 0);
	enum shca_fill fill = shca_is_checked(r->proc) && !gap
				      ? r->proc->hooks->filling(r->proc, r->owner)
				      : SHCA_FILL_AS_USUAL;
	struct shca_payload target;
	enum shca_status status;

	if (segment->length + gap > room)
		return too_short(r, room);
	shca_payload_init(&target, r->hazard);
	status =
		shca_recv_target(r->fabric, r->ring, r->claim.slot, grh ? 0 : gap + segment->offset,
				 length, &target, &r->response->cause);
	if (status != SHCA_OK)
		return bad_buffer(r, status);
	if (fill == SHCA_FILL_LATER)
		return shca_respond_because(r, SHCA_RESPONSE_BUSY,
					    "%s has not polled since it posted the receive.",
					    SHCA_TARGET(r));
	*staged = fill == SHCA_FILL_AS_USUAL && can_stage(r, &target);
	if (*staged)
		return stage(r);
	return grh ? copy_with_grh(r, &target) : shca_move_segment(r, &target, SHCA_LOCAL_KEY);
}
