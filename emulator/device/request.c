#include "emulator/device/request.h"

#include <inttypes.h>
#include <stdio.h>

#include "emulator/device/cq_ring.h"
#include "emulator/device/keys.h"

enum shca_outcome shca_request_payload(struct shca_qp *qp, struct shca_wqe *wqe,
				       struct shca_payload *payload, struct shca_cause *cause)
{
	uint32_t needs = shca_op_has_response(wqe->packet.op) ? IBV_ACCESS_LOCAL_WRITE : 0;
	const struct shca_sge *sge = shca_wqe_tail(wqe);
	enum shca_outcome outcome = SHCA_OK;

	payload->count = 0;
	payload->on_demand = false;
	payload->backing = SHCA_BACKING_INLINE;
	if (wqe->flags & IBV_SEND_INLINE)
		payload->iov[payload->count++] = (struct iovec){ shca_wqe_tail(wqe), wqe->length };
	for (uint32_t i = 0; i < wqe->num_sge && outcome == SHCA_OK; i++)
		outcome = shca_key_add_sge(qp->local.host->fabric, &sge[i], qp->local.shared->qp.pd,
					   needs, payload, cause);
	return outcome;
}

void shca_request_complete(struct shca_qp *qp, enum shca_outcome outcome)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe = shca_wqe_at(sq, sq->done);
	struct shca_object *cq = qp->send_cq->local.shared;
	uint16_t slot = shca_wqe_slot(sq, sq->done);

	if (sq->next == sq->done) {
		sq->next++;
		qp->requester.offset = 0;
	}
	if (sq->started == sq->done)
		sq->started++;
	else
		qp->requester.responses -= shca_op_has_response(wqe->packet.op);
	sq->done++;
	qp->requester.fetched = 0;
	if (outcome == SHCA_OK && !(wqe->flags & IBV_SEND_SIGNALED))
		return;
	wqe->outcome = outcome;
	if (cq->cq.timestamps)
		wqe->time = shca_qp_now(qp);
	shca_cq_push(qp->local.host, cq, shca_token(SHCA_TOKEN_SEND, qp->local.number, slot),
		     outcome != SHCA_OK);
}

uint32_t shca_requester_flush(struct shca_qp *qp)
{
	uint32_t flushed = qp->sq.posted - qp->sq.done;

	shca_retry_stop(qp);
	while (qp->sq.done != qp->sq.posted)
		shca_request_complete(qp, SHCA_FLUSHED);
	return flushed;
}

void shca_request_explain(struct shca_qp *qp, enum shca_level level, const char *what,
			  const char *why)
{
	const struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	shca_explain(qp->local.host, level, NULL, 0, "QP %#x: %s of %" PRIu64 " B %s: %s",
		     qp->local.number, shca_opcode_facts(wqe->opcode)->name, wqe->length, what,
		     why);
}

void shca_request_fail(struct shca_qp *qp, enum shca_outcome outcome, const char *why)
{
	_Atomic uint32_t *state = &qp->local.shared->qp.state;
	uint32_t was = atomic_load(state);
	char what[64];

	snprintf(what, sizeof(what), "failed (%s)", shca_outcome_facts(outcome)->name);
	shca_request_explain(qp, SHCA_LEVEL_ERROR, what, why);
	shca_qp_count(qp, SHCA_COUNT_REQ_CQE_ERROR);
	if (was != IBV_QPS_ERR)
		atomic_compare_exchange_strong(
			state, &was, shca_is_reliable(qp->type) ? IBV_QPS_ERR : IBV_QPS_SQE);
	shca_request_complete(qp, outcome);
	if (atomic_load(state) == IBV_QPS_ERR)
		shca_qp_enter_error(qp);
	else
		shca_requester_flush(qp);
}
