/* The responder's part that claims, fills and completes receives. */
#include <inttypes.h>

#include "emulator/device/cq_ring.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/response.h"
#include "emulator/device/visit.h"

/* How many staged messages are delivered after one walk along their chain. */
#define BATCH 64

static bool is_datagram(const struct shca_response *r)
{
	return r->packet->transport == IBV_QPT_UD;
}

static bool is_xrc(const struct shca_response *r)
{
	return r->packet->transport == IBV_QPT_XRC_SEND;
}

static bool holds_claim(const struct shca_response *r)
{
	return r->claim.state && r->claim.slot < r->ring->slots &&
	       atomic_load(&r->ring->slot[r->claim.slot].state) == r->claim.state;
}

static void check_srq_limit(struct shca_response *r)
{
	uint32_t limit = shca_load_relaxed(&r->queue->queue.limit);
	uint32_t left;

	if (!limit)
		return;
	left = (shca_load_relaxed(&r->queue->posted) - shca_state_ticket(r->claim.state) - 1) &
	       SHCA_TICKET_MASK;
	if (left < limit && atomic_compare_exchange_strong(&r->queue->queue.limit, &limit, 0))
		shca_notify(r->host, r->queue, SHCA_PENDING_LIMIT);
}

static SHCA_COLD enum shca_step no_receive(struct shca_response *r)
{
	shca_port_count(r->fabric, r->qp->device, SHCA_COUNT_OUT_OF_BUFFER);
	r->answer->rnr_timer = r->qp->qp.min_rnr_timer;
	return shca_answer_because(r, SHCA_ANSWER_RNR,
				   "%sQP %#x of %s has no receive posted. Post receives before the "
				   "peer sends.",
				   r->queue == r->qp ? "" : "the SRQ of ", r->qpn, SHCA_TARGET(r));
}

/* Goes on with the receive of an earlier piece or attempt, which another visitor may have claimed.
 */
static bool resume_claim(struct shca_response *r, uint64_t claimant)
{
	struct shca_shared_qp *qp = &r->qp->qp;
	uint64_t ours;

	if (is_datagram(r) || !qp->receiving || qp->receiving_queue != r->queue->number)
		return false;
	r->claim = (struct shca_claim){ qp->receiving, qp->receiving_slot };
	ours = shca_state_in_phase(shca_state_posted(shca_state_ticket(qp->receiving)),
				   SHCA_PHASE_CLAIMED) |
	       claimant;
	if (!holds_claim(r) || !atomic_compare_exchange_strong(&r->ring->slot[r->claim.slot].state,
							       &r->claim.state, ours))
		return false;
	r->claim.state = qp->receiving = ours;
	return true;
}

enum shca_step shca_claim_receive(struct shca_response *r)
{
	uint64_t claimant = shca_claimant(r->qpn, shca_visitor_id(r->host, r->visitor));
	struct shca_shared_qp *qp = &r->qp->qp;

	if (holds_claim(r) || resume_claim(r, claimant))
		return SHCA_STEP_ON;
	r->claim.state = 0;
	if (r->packet->offset) {
		qp->received = 0;
		return shca_answer_because(r, SHCA_ANSWER_SEQUENCE,
					   "%s took the receive back in the middle of the message.",
					   SHCA_TARGET(r));
	}
	if (!shca_recv_claim(r->ring, claimant, &r->claim))
		return no_receive(r);
	if (!is_datagram(r)) {
		qp->received = 0;
		qp->receiving_slot = r->claim.slot;
		qp->receiving_queue = shca_load_relaxed(&r->queue->number);
		qp->receiving = r->claim.state;
	}
	check_srq_limit(r);
	return SHCA_STEP_ON;
}

/* ---- Staged bytes that a later access would pass ---- */

/* Returns the state of the slot at @cursor if its bytes have yet to be delivered, else 0. */
static uint64_t undelivered(struct shca_response *r, struct shca_recv_ring *ring, uint64_t cursor)
{
	uint64_t state;

	if (!cursor || (uint32_t)cursor >= ring->slots)
		return 0;
	state = shca_load_acquire(&ring->slot[(uint32_t)cursor].state);
	if (shca_state_phase(state) < SHCA_PHASE_STAGED ||
	    shca_state_ticket(state) != shca_cursor_ticket(cursor) ||
	    shca_state_qp_index(state) != shca_object_index(r->qpn))
		return 0;
	return state;
}

/* The slot that was staged before may have been used again since; then its ticket is no older. */
static uint64_t staged_before(struct shca_recv_ring *ring, uint64_t cursor)
{
	uint32_t slot = ring->slot[(uint32_t)cursor].staged_before % ring->slots;
	uint32_t ticket = shca_state_ticket(shca_load_acquire(&ring->slot[slot].state));
	uint32_t age = (shca_cursor_ticket(cursor) - ticket) & SHCA_TICKET_MASK;

	return age && age <= SHCA_TICKET_MASK / 2 ? shca_cursor(ticket, slot) : 0;
}

static enum shca_step push_staged(struct shca_response *r, struct shca_recv_ring *ring,
				  uint64_t cursor)
{
	struct shca_recv_slot *slot = &ring->slot[(uint32_t)cursor];
	uint64_t state = undelivered(r, ring, cursor);
	enum shca_moved moved = SHCA_MOVED;
	struct shca_payload target;
	const uint8_t *bytes;

	if (!state)
		return SHCA_STEP_ON;
	if (shca_state_phase(state) != SHCA_PHASE_STAGED ||
	    !shca_recv_advance(slot, state, SHCA_PHASE_PUSHING))
		return shca_answer_because(r, SHCA_ANSWER_BUSY,
					   "%s has stopped in the middle of polling an earlier "
					   "message for the same memory.",
					   SHCA_TARGET(r));
	bytes = shca_recv_staged_target(r->fabric, ring, (uint32_t)cursor, &target);
	if (bytes)
		moved = r->mover->store(r->mover, r->owner, &target, bytes, &r->answer->cause);
	else
		slot->result.outcome = SHCA_LOCAL_KEY;
	shca_recv_advance(slot, shca_state_in_phase(state, SHCA_PHASE_PUSHING),
			  moved == SHCA_MOVED ? SHCA_PHASE_DONE : SHCA_PHASE_STAGED);
	return shca_after_move(r, moved, SHCA_OK);
}

static bool overlaps_staged(struct shca_response *r, struct shca_recv_ring *ring, uint64_t newest,
			    const struct shca_payload *target)
{
	struct shca_payload staged;

	for (uint64_t at = newest; undelivered(r, ring, at); at = staged_before(ring, at))
		if (shca_recv_staged_target(r->fabric, ring, (uint32_t)at, &staged) &&
		    shca_payloads_overlap(&staged, target))
			return true;
	return false;
}

enum shca_step shca_deliver_staged_before(struct shca_response *r,
					  const struct shca_payload *target)
{
	uint64_t newest = shca_load_acquire(&r->qp->qp.last_staged);
	struct shca_object *queue;
	struct shca_recv_ring *ring;

	if (!newest)
		return SHCA_STEP_ON;
	queue = shca_object_find(r->fabric, r->qp->qp.recv_queue);
	ring = queue ? shca_heap_at(&r->host->heap, queue->queue.ring) : NULL;
	if (!ring || (undelivered(r, ring, newest) && !overlaps_staged(r, ring, newest, target)))
		return SHCA_STEP_ON;

	/* They may overlap each other too, so all of them go, oldest first. */
	while (undelivered(r, ring, newest)) {
		uint64_t batch[BATCH];
		size_t count = 0;

		for (uint64_t at = newest; undelivered(r, ring, at); at = staged_before(ring, at))
			batch[count++ % BATCH] = at;
		for (size_t i = 0; i < shca_min(count, BATCH); i++) {
			enum shca_step step = push_staged(r, ring, batch[(count - 1 - i) % BATCH]);

			if (step != SHCA_STEP_ON)
				return step;
		}
	}
	atomic_compare_exchange_strong(&r->qp->qp.last_staged, &newest, 0);
	return SHCA_STEP_ON;
}

/* ---- Filling ---- */

static SHCA_COLD enum shca_step too_short(struct shca_response *r, uint64_t room)
{
	shca_port_count(r->fabric, r->qp->device, SHCA_COUNT_RESP_LOCAL_LENGTH_ERROR);
	shca_cause_set(&r->answer->cause,
		       "the receive on QP %#x of %s has room for %" PRIu64
		       " B, but the message is %u B%s. Post a larger buffer.",
		       r->qpn, SHCA_TARGET(r), room, r->packet->length,
		       is_datagram(r) ? ", and on UD it comes after 40 B for the GRH" : "");
	return shca_reject(r, SHCA_REMOTE_INVALID, SHCA_LOCAL_LENGTH);
}

static SHCA_COLD enum shca_step bad_buffer(struct shca_response *r, enum shca_outcome outcome)
{
	struct shca_cause key = r->answer->cause;

	shca_cause_set(&r->answer->cause, "the receive on QP %#x is bad: %s", r->qpn, key.text);
	return shca_reject(r, SHCA_REMOTE_OPERATION, outcome);
}

static void stage(struct shca_response *r, uint32_t length, bool grh)
{
	uint8_t *bytes = shca_recv_stage(r->ring, r->claim.slot, length);

	if (grh)
		shca_port_write_grh(r->packet, bytes);
	shca_payload_gather(r->mover->readable, bytes + (grh ? SHCA_GRH_SIZE : 0));
}

static enum shca_step copy(struct shca_response *r, const struct shca_payload *target, bool grh)
{
	enum shca_step step = shca_deliver_staged_before(r, target);
	enum shca_moved moved = SHCA_MOVED;
	struct shca_payload part = { .count = 0 };
	uint8_t header[SHCA_GRH_SIZE];

	if (step != SHCA_STEP_ON)
		return step;
	if (grh) {
		shca_port_write_grh(r->packet, header);
		part.count = shca_payload_slice(target, 0, sizeof(header), part.iov);
		moved = r->mover->store(r->mover, r->owner, &part, header, &r->answer->cause);
		part.count = shca_payload_slice(target, sizeof(header), r->packet->piece, part.iov);
		target = &part;
	}
	if (moved == SHCA_MOVED && target->count)
		moved = r->mover->move(r->mover, r->owner, target, &r->answer->cause);
	return shca_after_move(r, moved, SHCA_LOCAL_KEY);
}

enum shca_step shca_fill_receive(struct shca_response *r, bool *staged)
{
	const struct shca_packet *packet = r->packet;
	uint32_t gap = is_datagram(r) ? SHCA_GRH_SIZE : 0;
	bool grh = gap && packet->path.global;
	uint64_t room = shca_recv_room(r->ring, r->claim.slot);
	/* One XRC QP feeds many SRQs, so it has no one chain of staged messages. */
	struct shca_recv_window window = {
		.offset = grh ? 0 : gap + packet->offset,
		.length = packet->piece + (grh ? gap : 0),
		.needs = IBV_ACCESS_LOCAL_WRITE,
		.staging = r->mover->readable && packet->length <= SHCA_STAGE_PAYLOAD && !is_xrc(r),
	};
	struct shca_payload target;
	enum shca_outcome outcome;

	if (packet->length + gap > room)
		return too_short(r, room);
	outcome = shca_recv_target(r->fabric, r->ring, r->claim.slot, window, &target,
				   &r->answer->cause);
	if (outcome != SHCA_OK)
		return bad_buffer(r, outcome);
	if (!window.length)
		return SHCA_STEP_ON;
	*staged = window.staging && !target.on_demand;
	if (!*staged)
		return copy(r, &target, grh);
	stage(r, window.length, grh);
	return SHCA_STEP_ON;
}

/* ---- Completing ---- */

static uint8_t result_flags(const struct shca_packet *packet)
{
	bool datagram = packet->transport == IBV_QPT_UD;

	return (packet->flags & SHCA_PACKET_IMM ? SHCA_RECV_IMM : 0) |
	       (packet->flags & SHCA_PACKET_INVALIDATE ? SHCA_RECV_INVALIDATED : 0) |
	       (packet->op == SHCA_OP_WRITE ? SHCA_RECV_WRITE : 0) |
	       (datagram ? SHCA_RECV_DATAGRAM : 0) |
	       (datagram && packet->path.global ? SHCA_RECV_GRH : 0);
}

static struct shca_object *cq_of(const struct shca_response *r)
{
	return &r->fabric->object[shca_object_index((is_xrc(r) ? r->queue : r->qp)->queue.cq)];
}

bool shca_commit_receive(struct shca_response *r, enum shca_outcome outcome, bool staged)
{
	const struct shca_packet *packet = r->packet;
	struct shca_recv_slot *slot = &r->ring->slot[r->claim.slot];
	struct shca_shared_qp *qp = &r->qp->qp;

	slot->result = (struct shca_recv_result){
		.byte_len = packet->length + (is_datagram(r) ? SHCA_GRH_SIZE : 0),
		.imm = packet->imm,
		.qpn = r->qpn,
		.src_qp = packet->src_qpn,
		.slid = packet->slid,
		.flags = result_flags(packet),
		.outcome = outcome,
		.sl = shca_port_reported_sl(r->fabric, packet),
	};
	if (cq_of(r)->cq.timestamps)
		*shca_recv_time(r->ring, r->claim.slot) = r->host->system->now();
	if (!shca_recv_commit(r->ring, r->claim, qp, staged))
		return false;
	if (!is_datagram(r))
		qp->receiving = 0;
	r->claim.state = 0;
	return true;
}

void shca_report_receive(struct shca_response *r, bool failed)
{
	bool urgent = failed || r->packet->flags & SHCA_PACKET_SOLICITED;
	uint32_t source = is_xrc(r) ? r->packet->srqn : r->qpn;

	shca_cq_push(
		r->host, cq_of(r),
		shca_token(urgent ? SHCA_TOKEN_SOLICITED : SHCA_TOKEN_RECV, source, r->claim.slot),
		urgent);
	shca_recv_prefetch(r->ring);
}
