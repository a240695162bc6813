#include "emulator/device/fast_path.h"

#include "emulator/device/cq_ring.h"
#include "emulator/device/fast_path_route.h"
#include "emulator/device/handover.h"
#include "emulator/device/mapped_write.h"
#include "emulator/device/merge.h"
#include "emulator/device/payload.h"
#include "emulator/device/request.h"

/* See try_later(). */
#define BACKLOG 64	    /* completions */
#define CATCH_UP_PAUSES 100 /* about two microseconds */
#define CATCH_UP_TRIES 16

/* One request in the fast path. */
struct attempt {
	struct shca_qp *qp;
	struct shca_proc *proc;
	struct shca_fabric *fabric;
	const struct shca_fast_path_route *route;
	const struct ibv_send_wr *wr;
	struct shca_hazard *hazard;
	uint32_t length;
	uint8_t resets; /* of the target, when the request was admitted */
	struct shca_payload *source;
	uint32_t done; /* the first bytes that are in place */
	bool starved;  /* the target had no receive posted */
};

void shca_fast_path_open(struct shca_qp *qp, uint32_t stamp)
{
	struct shca_proc *proc = qp->local.proc;
	const struct shca_object *own = qp->local.shared;
	struct shca_object *target = shca_object_find(proc->fabric, own->qp.dest_qpn);
	const struct shca_object *queue;
	struct shca_segment segment;

	if (qp->type != IBV_QPT_RC || !qp->cap.max_send_sge || !target || proc->always_hooked ||
	    target->qp.log_mtu != own->qp.log_mtu || (qp->route.target && qp->route.stamp == stamp))
		return;
	if (!shca_port_carries(shca_port_of(proc->fabric, own), own->qp.log_mtu) ||
	    !shca_port_carries(shca_port_of(proc->fabric, target), own->qp.log_mtu))
		return;
	queue = shca_object_find(proc->fabric, target->qp.recv_queue);
	segment = (struct shca_segment){ .path = own->qp.path };
	shca_port_stamp(shca_port_of(proc->fabric, own), &segment);
	qp->route = (struct shca_fast_path_route){
		.target = target,
		.qpn = own->qp.dest_qpn,
		.stamp = stamp,
		.owner = target->owner % SHCA_MAX_PROCESSES,
		.queue = queue,
		.ring = queue ? shca_heap_at(&proc->heap, queue->queue.ring) : NULL,
		.cq = &proc->fabric->object[shca_object_index(target->queue.cq)],
		.longest = shca_min(proc->fabric->device[own->device].profile.max_msg_sz,
				    SHCA_DIRECT_SEGMENT),
		.result = { .qpn = own->qp.dest_qpn,
			    .src_qp = qp->local.number,
			    .slid = segment.slid,
			    .sl = shca_port_reported_sl(&segment) },
	};
}

static bool find_source(const struct attempt *attempt)
{
	const struct ibv_send_wr *wr = attempt->wr;
	const struct shca_qp *qp = attempt->qp;
	bool is_inline = wr->send_flags & IBV_SEND_INLINE;

	shca_payload_init(attempt->source, attempt->hazard);
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		struct shca_span span = { .addr = sge->addr };

		if (!sge->length)
			continue;
		if (!is_inline &&
		    !shca_key_plainly_allows(attempt->fabric,
					     &(struct shca_access){ .key = sge->lkey,
								    .iova = sge->addr,
								    .length = sge->length,
								    .pd = qp->local.shared->qp.pd },
					     &span))
			return false;
		attempt->source->range[attempt->source->count++] =
			(struct shca_range){ span.addr, sge->length, span.region };
	}
	return !is_inline || attempt->length <= qp->cap.max_inline_data;
}

/* Does the first SGE of the receive in @slot take the whole message, with no further check? */
static bool takes(const struct attempt *attempt, const struct shca_recv_slot *slot,
		  struct shca_range *target)
{
	struct shca_sge sge = slot->first_sge;
	struct shca_span span;

	*target = (struct shca_range){ sge.addr, attempt->length, sge.lkey };
	return slot->num_sge && sge.length >= attempt->length &&
	       shca_key_plainly_allows(attempt->fabric,
				       &(struct shca_access){ .key = sge.lkey,
							      .needs = IBV_ACCESS_LOCAL_WRITE,
							      .iova = sge.addr,
							      .length = attempt->length,
							      .pd = attempt->route->ring->pd },
				       &span) &&
	       span.addr == sge.addr && !shca_region_pages(attempt->fabric, sge.lkey);
}

static bool is_staged(const struct attempt *attempt)
{
	return attempt->length <= SHCA_STAGE_PAYLOAD;
}

static bool may_hand_over(const struct attempt *attempt)
{
	return attempt->length <= SHCA_SHORT_COPY &&
	       shca_handover_is_likely(shca_route_owner(attempt->qp));
}

/* The receive at the cursor. */
struct found_receive {
	uint64_t cursor, state;
	struct shca_range buffer;
};

static bool find_receive(struct attempt *attempt, struct found_receive *found)
{
	const struct shca_fast_path_route *route = attempt->route;
	struct shca_recv_slot *slot =
		shca_recv_at_cursor(route->ring, &found->cursor, &found->state);

	attempt->starved = !slot;
	return shca_likely(slot && takes(attempt, slot, &found->buffer) &&
			   !shca_load_relaxed(&route->queue->queue.limit) &&
			   !route->cq->cq.timestamps);
}

static bool claim_receive(const struct attempt *attempt, const struct found_receive *found,
			  struct shca_claim *claim)
{
	return shca_recv_try_claim(
		attempt->route->ring, found->cursor, found->state,
		shca_claimant(attempt->route->qpn, shca_hazard_id(attempt->proc, attempt->hazard)),
		claim);
}

static bool gather(const struct attempt *attempt, uint8_t *bytes)
{
	const struct shca_payload *source = attempt->source;

	for (const struct shca_range *range = source->range; range < source->range + source->count;
	     bytes += range++->length) {
		if (!range->region)
			memcpy(bytes, (const void *)range->addr, range->length);
		else if (!shca_copy_staged(attempt->proc, attempt->hazard, range->region,
					   (struct iovec){ (void *)range->addr, range->length },
					   bytes, false))
			return false;
	}
	return true;
}

static bool is_finished(const struct attempt *attempt)
{
	if (shca_unlikely(attempt->done < attempt->length))
		shca_route_leave_unfinished(attempt->qp, attempt->resets, attempt->done);
	return attempt->done == attempt->length;
}

/*
 * The target QP keeps the claim, as it does between two segments of the general path. Its program
 * may see the completion before this returns, and then finds the PSN that follows the message.
 */
static uint32_t fill(const struct attempt *attempt, struct shca_short_copy *copy,
		     struct shca_claim claim, uint64_t token)
{
	struct shca_shared_qp *target = &attempt->route->target->qp;
	uint32_t psn = attempt->qp->requester.next_psn, answer;
	uint32_t following =
		(psn + shca_packet_count(attempt->length, target->log_mtu)) & SHCA_PSN_MASK;

	copy->receive =
		(struct shca_offered_receive){ token, claim.state,
					       shca_load_relaxed(&attempt->route->cq->number) };
	target->receiving_slot = claim.slot;
	target->receiving_queue = shca_load_relaxed(&attempt->route->queue->number);
	target->receiving = claim.state;
	shca_replace_expected_psn(target, attempt->resets, psn, following);
	answer = shca_handover_copy(attempt->proc, copy);
	if (!(answer & SHCA_HANDOVER_COMPLETED))
		shca_replace_expected_psn(target, attempt->resets, following, psn);
	return answer;
}

/* The general path goes on with the claim, unless the target has left off receiving. */
static SHCA_COLD bool leave_claim(const struct attempt *attempt)
{
	if (!shca_still_receives(&attempt->route->target->qp, attempt->resets))
		shca_notify(attempt->proc, attempt->route->target, SHCA_PENDING_RECOVER);
	return false;
}

static void describe(const struct attempt *attempt, struct shca_recv_result *result)
{
	*result = attempt->route->result;
	result->byte_len = attempt->length;
	if (attempt->wr->opcode == IBV_WR_SEND_WITH_IMM) {
		result->imm = attempt->wr->imm_data;
		result->flags = SHCA_RECV_IMM;
	}
}

static bool commit(const struct attempt *attempt, struct shca_claim claim)
{
	const struct shca_fast_path_route *route = attempt->route;

	if (shca_likely(shca_still_receives(&route->target->qp, attempt->resets) &&
			shca_recv_commit(route->ring, claim, is_staged(attempt))))
		return true;
	shca_notify(attempt->proc, route->target, SHCA_PENDING_RECOVER);
	return false;
}

static uint64_t token_for(const struct attempt *attempt, struct shca_claim claim)
{
	return shca_token(attempt->wr->send_flags & IBV_SEND_SOLICITED ? SHCA_TOKEN_SOLICITED
								       : SHCA_TOKEN_RECV,
			  attempt->route->qpn, claim.slot);
}

static bool carry_staged_send(struct attempt *attempt)
{
	const struct shca_fast_path_route *route = attempt->route;
	uint8_t bytes[SHCA_STAGE_PAYLOAD];
	struct shca_vacancy vacancy;
	struct found_receive found;
	struct shca_claim claim;

	if (shca_unlikely(!gather(attempt, bytes) || !find_receive(attempt, &found)))
		return false;
	/* No sooner, or the polling peer would take the cache line back before it is filled. */
	vacancy = shca_cq_look_ahead(attempt->proc, &route->cq->cq);
	if (shca_unlikely(!vacancy.entry || !claim_receive(attempt, &found, &claim)))
		return false;
	memcpy(shca_recv_stage(route->ring, claim.slot, attempt->length), bytes, attempt->length);
	describe(attempt, &route->ring->slot[claim.slot].result);
	if (!commit(attempt, claim))
		return false;
	shca_route_advance(attempt->qp, attempt->resets, attempt->length);
	shca_cq_push_at(attempt->proc, route->cq, vacancy, token_for(attempt, claim),
			attempt->wr->send_flags & IBV_SEND_SOLICITED);
	shca_recv_prefetch(route->ring);
	return true;
}

static bool hand_send_over(struct attempt *attempt)
{
	const struct shca_fast_path_route *route = attempt->route;
	struct shca_shared_qp *target = &route->target->qp;
	struct shca_short_copy copy = { .owner = shca_route_owner(attempt->qp),
					.ours = attempt->source,
					.kind = SHCA_COPY_FILLS_RECEIVE };
	struct found_receive found;
	struct shca_claim claim;
	uint32_t answer;

	if (!may_hand_over(attempt) || !find_receive(attempt, &found))
		return false;
	copy.theirs = found.buffer;
	if (!shca_handover_suits(attempt->proc, &copy) ||
	    !shca_heap_at(&attempt->proc->heap, shca_load_acquire(&route->cq->cq.ring)) ||
	    !claim_receive(attempt, &found, &claim))
		return false;
	describe(attempt, &route->ring->slot[claim.slot].result);
	answer = fill(attempt, &copy, claim, token_for(attempt, claim));
	attempt->done = answer & ~SHCA_HANDOVER_COMPLETED;
	if (!is_finished(attempt))
		return leave_claim(attempt);
	if (answer == attempt->length && !commit(attempt, claim))
		return false;
	if (atomic_load(&target->resets) == attempt->resets)
		target->receiving = 0;
	shca_route_advance(attempt->qp, attempt->resets, attempt->length);
	if (answer == attempt->length)
		shca_cq_push(attempt->proc, route->cq, token_for(attempt, claim),
			     attempt->wr->send_flags & IBV_SEND_SOLICITED);
	shca_recv_prefetch(route->ring);
	shca_prefetch_range_to_write((uintptr_t)copy.owner->handover_bytes, attempt->length);
	return true;
}

static bool carry_send(struct attempt *attempt)
{
	return shca_likely(attempt->route->ring) &&
	       (is_staged(attempt) ? carry_staged_send(attempt) : hand_send_over(attempt));
}

/* Such a write goes to the send queue; see merge.h. */
static bool is_better_merged(const struct attempt *attempt)
{
	const struct ibv_send_wr *next = attempt->wr->next;

	return next && next->opcode == IBV_WR_RDMA_WRITE &&
	       shca_is_short_write(attempt->wr->opcode, attempt->length);
}

static bool carry_write(struct attempt *attempt)
{
	const struct ibv_send_wr *wr = attempt->wr;
	struct shca_shared_proc *owner = shca_route_owner(attempt->qp);
	struct shca_short_copy copy = { owner, .ours = attempt->source, SHCA_COPY_WRITES };

	if (shca_route_allows_write(attempt->qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
				    attempt->length, &copy.theirs) &&
	    may_hand_over(attempt) && !is_better_merged(attempt) &&
	    shca_handover_suits(attempt->proc, &copy))
		attempt->done = shca_handover_copy(attempt->proc, &copy);
	if (!is_finished(attempt))
		return false;
	shca_route_advance(attempt->qp, attempt->resets, attempt->length);
	shca_wake_pollers(attempt->proc, owner);
	return true;
}

static bool try_once(struct shca_qp *qp, const struct ibv_send_wr *wr, bool *starved)
{
	uint64_t length = shca_wr_length(wr);
	struct shca_payload source;
	struct attempt attempt = { .qp = qp,
				   .proc = qp->local.proc,
				   .fabric = qp->local.proc->fabric,
				   .route = &qp->route,
				   .wr = wr,
				   .length = length,
				   .source = &source };
	bool carried;

	if (shca_unlikely(!length || length > qp->route.longest))
		return false;
	shca_request_begin(qp, qp->signal_all || wr->send_flags & IBV_SEND_SIGNALED);
	attempt.hazard = shca_section_begin(attempt.proc, &qp->requester.hazard_hint);
	carried = shca_route_admits(qp, attempt.hazard, &attempt.resets) && find_source(&attempt) &&
		  (wr->opcode == IBV_WR_RDMA_WRITE ? carry_write(&attempt) : carry_send(&attempt));
	*starved = attempt.starved;
	return shca_route_finish(qp, wr, attempt.hazard, carried, attempt.done);
}

/*
 * Receiving costs more here than on a card, so a stream can outrun a receiver that would keep up
 * with a card, and each RNR NAK stops the stream for hundreds of microseconds. So the sender waits
 * briefly while many receives are unpolled, but only if an RNR NAK could never fail the request.
 */
static SHCA_COLD bool try_later(struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	const struct shca_shared_cq *cq = &qp->route.cq->cq;
	bool carried = false, starved = true;

	if (qp->attr.rnr_retry != SHCA_RNR_FOREVER ||
	    (int64_t)(shca_load_relaxed(&cq->tail) - shca_load_relaxed(&cq->head)) < BACKLOG)
		return false;
	for (int i = 0; i < CATCH_UP_TRIES && starved; i++) {
		shca_pause(CATCH_UP_PAUSES);
		starved = false;
		carried = try_once(qp, wr, &starved);
	}
	return carried;
}

static SHCA_FLAT __attribute__((noinline)) bool
carry(struct shca_qp *qp, const struct ibv_send_wr *wr, enum shca_fast_path_context context)
{
	bool carried, starved = false;

	shca_lock_take(&qp->lock);
	carried = shca_route_is_clear(qp, context) && try_once(qp, wr, &starved);
	if (shca_unlikely(starved))
		carried = try_later(qp, wr);
	shca_lock_give(&qp->lock);
	return carried;
}

bool shca_fast_path_post(struct shca_qp *qp, const struct ibv_send_wr *wr,
			 enum shca_fast_path_context context)
{
	if (shca_unlikely(qp->type != IBV_QPT_RC || (uint32_t)wr->num_sge > qp->cap.max_send_sge ||
			  (wr->opcode != IBV_WR_SEND && wr->opcode != IBV_WR_SEND_WITH_IMM &&
			   wr->opcode != IBV_WR_RDMA_WRITE)))
		return false;
	return shca_is_mapped_write(qp, wr) ? shca_mapped_write(qp, wr, context)
					    : carry(qp, wr, context);
}
