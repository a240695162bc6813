/* How requests end: with a completion, or with a failure that flushes their QP. */
#include "emulator/device/request.h"

#include <inttypes.h>
#include <stdio.h>

#include "emulator/device/cq_ring.h"
#include "emulator/device/hooks.h"
#include "emulator/device/keys.h"
#include "emulator/device/opcode.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

enum shca_status shca_request_payload(struct shca_qp *qp, struct shca_wqe *wqe,
				      struct shca_hazard *hazard, struct shca_payload *payload,
				      struct shca_cause *cause)
{
	uint32_t needs = shca_op_is_rd_atomic(wqe->segment.op) ? IBV_ACCESS_LOCAL_WRITE : 0;
	const struct shca_sge *sge = shca_wqe_tail(wqe);
	enum shca_status status = SHCA_OK;

	shca_payload_init(payload, hazard);
	if (wqe->flags & IBV_SEND_INLINE)
		shca_payload_of_bytes(payload, hazard, shca_wqe_tail(wqe), wqe->length);
	for (uint32_t i = 0; i < wqe->num_sge && status == SHCA_OK; i++)
		status = shca_key_add_sge(qp->local.proc->fabric, &sge[i], qp->local.shared->qp.pd,
					  needs, payload, cause);
	return status;
}

void shca_request_report(struct shca_qp *qp, uint32_t position)
{
	struct shca_wqe *wqe = shca_wqe_at(&qp->sq, position);
	bool failed = wqe->status != SHCA_OK;

	/* An error completes even an unsignalled request (IBA 10.7.3.1). */
	if (!failed && !(wqe->flags & IBV_SEND_SIGNALED))
		return;
	if (qp->send_cq->local.shared->cq.timestamps)
		wqe->time = shca_qp_now(qp);
	shca_cq_complete(
		qp->send_cq,
		shca_token(SHCA_TOKEN_SEND, qp->local.number, shca_wqe_slot(&qp->sq, position)),
		failed, failed ? NULL : qp->requester.mark);
}

void shca_request_complete(struct shca_qp *qp, enum shca_status status)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe = shca_wqe_at(sq, sq->done);
	bool is_rd_atomic = shca_op_is_rd_atomic(wqe->segment.op);

	shca_assert(sq->done != sq->posted);

	if (sq->next == sq->done) {
		sq->next++;
		qp->requester.offset = 0;
	}
	if (sq->started == sq->done) {
		sq->started++;
		qp->requester.rd_atomics_waiting -= is_rd_atomic;
	} else {
		qp->requester.rd_atomics -= is_rd_atomic;
	}
	sq->done++;
	qp->requester.fetched = 0;
	wqe->status = status;
	if (!shca_is_checked(qp->local.proc) || !qp->local.proc->hooks->completed(qp, wqe))
		shca_request_report(qp, sq->done - 1);
}

uint32_t shca_requester_flush(struct shca_qp *qp)
{
	uint32_t flushed = qp->sq.posted - qp->sq.done;

	shca_retry_stop(qp);
	while (qp->sq.done != qp->sq.posted)
		shca_request_complete(qp, SHCA_FLUSHED);
	return flushed;
}

void shca_qp_release_foreign_receive(struct shca_qp *qp)
{
	struct shca_shared_qp *shared = &qp->local.shared->qp;
	struct shca_object *srq;

	if (qp->type != IBV_QPT_XRC_RECV || !shared->receiving)
		return;
	shared->receiving = 0;
	srq = shca_object_find(qp->local.proc->fabric, shared->receiving_queue);
	if (srq)
		shca_notify(qp->local.proc, srq, SHCA_PENDING_RECOVER);
}

uint32_t shca_qp_enter_error(struct shca_qp *qp)
{
	struct shca_local *local = &qp->local;
	bool first = !qp->flushed;
	uint32_t count;

	atomic_store(&local->shared->qp.state, IBV_QPS_ERR);
	qp->flushed = true;
	if (first) {
		atomic_store(&local->proc->has_flushed, true);
		shca_quiesce(local->proc);
		shca_qp_release_foreign_receive(qp);
	}
	count = shca_requester_flush(qp);
	if (first && local->recv)
		shca_recv_flush_begun(local, qp->recv_cq);
	if (shca_qp_has_own_queue(qp))
		count += shca_recv_flush_posted(local, qp->recv_cq);
	else if (first && local->recv)
		local->raise(local, IBV_EVENT_QP_LAST_WQE_REACHED);
	return count;
}

void shca_request_explain(struct shca_qp *qp, enum shca_level level, const char *what,
			  const char *why)
{
	const struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	shca_explain(qp->local.proc, level, NULL, 0, "QP %#x: %s of %" PRIu64 " B %s: %s",
		     qp->local.number, shca_opcode_facts(wqe->opcode)->name, wqe->length, what,
		     why);
}

void shca_request_fail(struct shca_qp *qp, enum shca_status status, const char *why)
{
	_Atomic uint32_t *state = &qp->local.shared->qp.state;
	uint32_t was = atomic_load(state);
	char what[64];

	snprintf(what, sizeof(what), "failed (%s)", shca_status_facts(status)->name);
	shca_request_explain(qp, SHCA_LEVEL_ERROR, what, why);
	shca_qp_count(qp, SHCA_COUNT_REQ_CQE_ERROR);
	if (was != IBV_QPS_ERR)
		atomic_compare_exchange_strong(
			state, &was, shca_is_reliable(qp->type) ? IBV_QPS_ERR : IBV_QPS_SQE);
	shca_request_complete(qp, status);
	if (atomic_load(state) == IBV_QPS_ERR)
		shca_qp_enter_error(qp);
	else
		shca_requester_flush(qp);
}
