/* The completer, named as in Linux's rxe_comp.c: acts on responses and on RDMA read data. */
#include "emulator/device/hooks.h"
#include "emulator/device/payload.h"
#include "emulator/device/request.h"
#include "emulator/device/section.h"

/* Stores response data for @wqe, the oldest request. On failure, fails the request. */
static bool store(struct shca_qp *qp, struct shca_wqe *wqe, uint32_t offset, uint32_t length,
		  const void *bytes)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_hazard *hazard = shca_section_begin(proc, &qp->requester.hazard_hint);
	struct shca_payload payload;
	struct shca_cause cause;
	enum shca_status status = shca_request_payload(qp, wqe, hazard, &payload, &cause);

	if (status == SHCA_OK && !shca_payload_store(proc, &payload, offset, length, bytes)) {
		status = SHCA_LOCAL_KEY;
		shca_cause_set(&cause, SHCA_OWN_MEMORY_GONE);
	}
	shca_section_end(hazard);
	if (status != SHCA_OK)
		shca_request_fail(qp, status, cause.text);
	return status == SHCA_OK;
}

/*
 * Read data is accepted only for the oldest request. After a broken stream, data can arrive before
 * the response to an earlier request. The read is then sent again.
 */
static void complete_read(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	if (qp->requester.fetched == wqe->length) {
		shca_request_complete(qp, SHCA_OK);
		return;
	}
	shca_retry_stop(qp);
	shca_retry_go_back(qp);
}

/*
 * Completes the sends and writes before @psn, as check_psn() in rxe_comp.c does. Returns false if
 * @psn is not outstanding: a card ignores such a response.
 */
static bool acknowledge(struct shca_qp *qp, uint32_t psn)
{
	struct shca_send_queue *sq = &qp->sq;
	uint32_t oldest = shca_wqe_at(sq, sq->done)->segment.psn;

	if (shca_psn_distance(psn, oldest) > shca_psn_distance(qp->requester.next_psn, oldest))
		return false;
	while (sq->done != sq->started) {
		struct shca_wqe *wqe = shca_wqe_at(sq, sq->done);

		if (shca_op_is_rd_atomic(wqe->segment.op) ||
		    shca_psn_distance(psn, wqe->segment.psn) < shca_wqe_packets(wqe))
			break;
		shca_request_complete(qp, SHCA_OK);
		shca_retry_progress(qp);
		qp->requester.rnr_retries_left = qp->attr.rnr_retry;
	}
	return true;
}

/* @response is about the oldest request. */
static void take_verdict(struct shca_qp *qp, const struct shca_response *response)
{
	struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	if (response->kind == SHCA_RESPONSE_SEQUENCE) {
		shca_qp_count(qp, SHCA_COUNT_PACKET_SEQ_ERR);
		shca_requester_note_silence(qp, &response->cause);
		shca_retry_now(qp);
		return;
	}
	shca_retry_progress(qp);
	if (response->kind == SHCA_RESPONSE_RNR) {
		shca_retry_not_ready(qp, response);
	} else if (response->kind == SHCA_RESPONSE_NAK) {
		if (response->status == SHCA_REMOTE_ACCESS)
			shca_qp_count(qp, SHCA_COUNT_REQ_REMOTE_ACCESS_ERRORS);
		else if (response->status == SHCA_REMOTE_INVALID)
			shca_qp_count(qp, SHCA_COUNT_REQ_REMOTE_INVALID_REQUEST);
		shca_request_fail(qp, response->status, response->cause.text);
	} else if (response->kind == SHCA_RESPONSE_DATA && shca_op_is_atomic(wqe->segment.op)) {
		/* An atomic write has no SGE for a result. */
		if (store(qp, wqe, 0, wqe->num_sge ? sizeof(response->value) : 0, &response->value))
			shca_request_complete(qp, SHCA_OK);
	} else if (response->kind == SHCA_RESPONSE_DATA && wqe->segment.op == SHCA_OP_READ) {
		complete_read(qp, wqe);
	}
}

/* An RNR or sequence NAK for an earlier attempt is stale, but still acknowledges PSNs. */
void shca_take_response(struct shca_qp *qp, uint32_t attempt, const struct shca_response *response)
{
	struct shca_send_queue *sq = &qp->sq;
	bool current = attempt == qp->requester.attempt && !qp->requester.ignored;
	bool final = response->kind == SHCA_RESPONSE_NAK || response->kind == SHCA_RESPONSE_DATA;

	if (response->kind == SHCA_RESPONSE_PENDING || sq->done == sq->started)
		return;
	if (shca_is_hooked(qp->local.proc))
		qp->local.proc->hooks->responded(qp, response);
	/* A duplicate, although nothing has been sent twice: the PSNs were set wrongly. */
	if (response->kind == SHCA_RESPONSE_ACK && response->cause.text[0] &&
	    attempt == qp->requester.first_attempt)
		shca_request_explain(qp, SHCA_LEVEL_NOTE, "was not executed", response->cause.text);
	if (response->kind == SHCA_RESPONSE_MISSING || !acknowledge(qp, response->psn)) {
		if (current && response->cause.text[0])
			shca_retry_no_response(qp, response);
	} else if ((current || final) && sq->done != sq->started &&
		   shca_wqe_at(sq, sq->done)->segment.psn == response->psn) {
		take_verdict(qp, response);
	}
}

bool shca_is_awaited(const struct shca_qp *qp, uint32_t attempt)
{
	const struct shca_requester *requester = &qp->requester;

	return shca_is_reliable(qp->type) && shca_qp_state(qp) != IBV_QPS_ERR &&
	       qp->sq.done != qp->sq.started &&
	       attempt - requester->first_attempt <= requester->attempt - requester->first_attempt;
}

/* Data is stored in order and once, so a part that follows a gap, or a duplicate, is dropped. */
void shca_requester_fetch(struct shca_qp *qp, uint32_t attempt, uint32_t psn, uint32_t offset,
			  uint32_t length, const uint8_t *bytes)
{
	uint32_t skip = qp->requester.fetched - offset;
	struct shca_wqe *wqe;

	if (!shca_is_awaited(qp, attempt))
		return;
	wqe = shca_wqe_at(&qp->sq, qp->sq.done);
	if (wqe->segment.op != SHCA_OP_READ || wqe->segment.psn != psn ||
	    (uint64_t)offset + length > wqe->length || offset > qp->requester.fetched ||
	    skip >= length)
		return;
	if (store(qp, wqe, offset + skip, length - skip, bytes + skip))
		qp->requester.fetched = offset + length;
}
