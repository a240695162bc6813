/* How a stage of the responder ends: with a receive's completion, a refusal, or a copy's result. */
#include "emulator/device/responder_state.h"

#include <inttypes.h>

#include "emulator/device/cq_ring.h"
#include "emulator/device/hooks.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/section.h"

static uint8_t result_flags(const struct shca_segment *segment)
{
	return (segment->flags & SHCA_SEGMENT_IMM ? SHCA_RECV_IMM : 0) |
	       (segment->flags & SHCA_SEGMENT_INVALIDATE ? SHCA_RECV_INVALIDATED : 0) |
	       (segment->op == SHCA_OP_WRITE ? SHCA_RECV_WRITE : 0) |
	       (segment->transport == IBV_QPT_UD && segment->path.global ? SHCA_RECV_GRH : 0);
}

struct shca_recv_result shca_receive_result(const struct shca_responder *r, enum shca_status status)
{
	const struct shca_segment *segment = r->segment;

	return (struct shca_recv_result){
		.byte_len = segment->length + (shca_is_datagram(r) ? SHCA_GRH_SIZE : 0),
		.imm = segment->imm,
		.qpn = r->qpn,
		.src_qp = segment->src_qpn,
		.slid = segment->slid,
		.flags = result_flags(segment),
		.status = status,
		.sl = shca_port_reported_sl(segment),
	};
}

static struct shca_object *cq_of(const struct shca_responder *r)
{
	return &r->fabric->object[shca_object_index((shca_is_xrc(r) ? r->queue : r->qp)->queue.cq)];
}

bool shca_commit_receive(struct shca_responder *r, enum shca_status status, bool staged)
{
	struct shca_recv_slot *slot = &r->ring->slot[r->claim.slot];
	struct shca_shared_qp *qp = &r->qp->qp;

	/* The entry's cache line then comes while the commit waits for the slot's. */
	shca_cq_look_ahead(r->proc, &cq_of(r)->cq);
	slot->result = shca_receive_result(r, status);
	if (cq_of(r)->cq.timestamps)
		*shca_recv_time(r->ring, r->claim.slot) = shca_now(r->proc);
	if (!shca_recv_commit(r->ring, r->claim, staged))
		return false;
	if (!shca_is_datagram(r))
		qp->receiving = 0;
	r->claim.state = 0;
	return true;
}

void shca_report_receive(struct shca_responder *r, bool failed)
{
	bool urgent = failed || r->segment->flags & SHCA_SEGMENT_SOLICITED;
	uint32_t source = shca_is_xrc(r) ? r->segment->srqn : r->qpn;

	shca_cq_push(
		r->proc, cq_of(r),
		shca_token(urgent ? SHCA_TOKEN_SOLICITED : SHCA_TOKEN_RECV, source, r->claim.slot),
		urgent);
	shca_recv_prefetch(r->ring);
}

enum shca_step shca_overtaken(struct shca_responder *r)
{
	return shca_respond_because(
		r, SHCA_RESPONSE_MISSING,
		"QP %#x of %s went to error or was reset as the message arrived.", r->qpn,
		SHCA_TARGET(r));
}

static void enter_error(struct shca_responder *r, enum shca_status status, bool by_completion)
{
	struct shca_shared_qp *qp = &r->qp->qp;
	uint32_t state = atomic_load(&qp->state);

	qp->failure = r->response->cause;
	qp->refusal = status;
	qp->refused_psn = r->segment->psn;
	if (by_completion)
		qp->refusal_event = 0;
	else
		qp->refusal_event = status == SHCA_REMOTE_ACCESS ? IBV_EVENT_QP_ACCESS_ERR
								 : IBV_EVENT_QP_REQ_ERR;
	while (shca_state_receives(state) &&
	       !atomic_compare_exchange_weak(&qp->state, &state, IBV_QPS_ERR))
		;
	shca_notify(r->proc, r->qp, SHCA_PENDING_FAILED);
}

enum shca_step shca_reject(struct shca_responder *r, enum shca_status status,
			   enum shca_status receive)
{
	bool by_completion = receive != SHCA_OK;
	bool committed;

	/* The agent withdraws a dead process's keys, even in the middle of an access section. */
	if (r->owner && !shca_process_is_alive(r->owner))
		return shca_after_move(r, SHCA_MOVE_TARGET_GONE, SHCA_OK);
	if (!shca_is_unchanged(r))
		return shca_overtaken(r);
	if (!by_completion && !shca_is_reliable(r->qp->qp.type))
		return shca_respond_with(r, SHCA_RESPONSE_MISSING);
	if (by_completion)
		shca_port_count(r->fabric, r->qp, SHCA_COUNT_RESP_CQE_ERROR);
	if (status == SHCA_REMOTE_ACCESS)
		shca_port_count(r->fabric, r->qp, SHCA_COUNT_RESP_REMOTE_ACCESS_ERRORS);

	/* Whoever polls the failed receive must find the QP in error already. */
	committed = r->claim.state &&
		    shca_commit_receive(r, by_completion ? receive : SHCA_FLUSHED, false);
	enter_error(r, status, by_completion);
	if (committed)
		shca_report_receive(r, true);
	r->response->status = status;
	return shca_respond_with(r, SHCA_RESPONSE_NAK);
}

enum shca_moved shca_memory_gone(const struct shca_fabric *fabric,
				 const struct shca_shared_proc *owner,
				 const struct shca_payload *target, uint32_t offset,
				 struct shca_cause *cause)
{
	struct shca_payload rest;

	shca_payload_slice(target, offset, 1, &rest);
	shca_cause_set(cause, "the memory at %#" PRIx64 " of %s " SHCA_PAGES_GONE,
		       rest.count ? rest.range[0].addr : 0,
		       SHCA_WHO(fabric, owner - fabric->process));
	return SHCA_MOVE_TARGET_FAULT;
}

enum shca_step shca_after_move(struct shca_responder *r, enum shca_moved moved,
			       enum shca_status receive)
{
	switch (moved) {
	case SHCA_MOVED:
		return SHCA_STEP_ON;
	case SHCA_MOVE_CANCELLED:
		return SHCA_STEP_AGAIN;
	case SHCA_MOVE_SOURCE_FAULT:
		return shca_respond_with(r, SHCA_RESPONSE_FAULT);
	case SHCA_MOVE_TARGET_GONE:
		return shca_respond_because(
			r, SHCA_RESPONSE_MISSING,
			"the owner of QP %#x, %s, is gone: it has died, exited or "
			"called exec.",
			r->qpn, SHCA_TARGET(r));
	case SHCA_MOVE_REFUSED:
		return shca_respond_with(r, SHCA_RESPONSE_REFUSED);
	case SHCA_MOVE_OWNER_ONLY:
		return shca_respond_with(r, SHCA_RESPONSE_OWNER_ONLY);
	case SHCA_MOVE_BUSY:
		return shca_respond_with(r, SHCA_RESPONSE_BUSY);
	case SHCA_MOVE_BROKEN:
		return shca_respond_because(r, SHCA_RESPONSE_MISSING,
					    "the link to QP %#x of %s failed.", r->qpn,
					    SHCA_TARGET(r));
	default:
		return shca_reject(r,
				   receive == SHCA_OK ? SHCA_REMOTE_ACCESS : SHCA_REMOTE_OPERATION,
				   receive);
	}
}

static SHCA_COLD enum shca_moved move_relaxed(struct shca_responder *r,
					      const struct shca_payload *target)
{
	struct shca_execution execution = { r->segment,		 r->mover,   r->owner, target,
					    &r->response->cause, r->end_done };
	enum shca_moved moved = r->proc->hooks->move_relaxed(r->proc, &execution, &r->done);

	r->end_done = execution.end_done;
	return moved;
}

/* A segment that comes again, after a pause or on a new stream, must not store a byte twice. */
enum shca_step shca_move_segment(struct shca_responder *r, const struct shca_payload *target,
				 enum shca_status receive)
{
	const struct shca_segment *segment = r->segment;
	struct shca_shared_qp *qp = &r->qp->qp;
	bool counts = qp->type != IBV_QPT_UD && segment->op != SHCA_OP_READ;
	enum shca_moved moved;

	if (counts && qp->received > segment->offset)
		r->done = shca_min(qp->received - segment->offset, segment->size);
	if (r->done == segment->size)
		return SHCA_STEP_ON;
	if (shca_is_checked(r->proc) && segment->op == SHCA_OP_WRITE &&
	    segment->rkey & SHCA_KEY_RELAXED)
		moved = move_relaxed(r, target);
	else
		moved = r->mover->move(r->mover, r->owner, target, &r->done, &r->response->cause);
	/* A sender that was held up may find that the QP has begun another connection. */
	if (counts && atomic_load(&qp->resets) == r->resets)
		qp->received = shca_max(qp->received, segment->offset + r->done);
	return shca_after_move(r, moved, receive);
}
