#include "emulator/device/requester.h"

#include "emulator/device/hooks.h"
#include "emulator/device/merge.h"
#include "emulator/device/opcode.h"
#include "emulator/device/payload.h"
#include "emulator/device/region.h"
#include "emulator/device/request.h"
#include "emulator/device/section.h"

#define BUSY_PAUSE_NS 50000ULL
/* An unreliable QP has no timeout that would end a wait for the link. */
#define UNRELIABLE_PAUSE_NS 100000000ULL
#define LINGER_NS 1000000000ULL

/*
 * May @wqe start while the requests from sq.done on are outstanding? Only a read may follow a read
 * or an atomic. This rule is stricter than a card's, and satisfies every IBV_SEND_FENCE. It keeps
 * the order of execution the same on every link, and only the last atomic can ever be repeated.
 * --check lets a request pass a read by exchanging the two before they start.
 */
static bool may_overlap(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	uint32_t oldest = shca_wqe_at(&qp->sq, qp->sq.done)->segment.psn;
	bool reads = wqe->segment.op == SHCA_OP_READ && !(wqe->flags & IBV_SEND_FENCE);

	return !shca_opcode_facts(wqe->opcode)->local &&
	       shca_psn_distance(qp->requester.next_psn, oldest) <= SHCA_PSN_MASK / 4 &&
	       qp->requester.rd_atomics < (reads ? shca_max(qp->attr.max_rd_atomic, 1) : 1);
}

static enum shca_status check_request(struct shca_qp *qp, const struct shca_wqe *wqe,
				      struct shca_cause *cause)
{
	const struct shca_object *shared = qp->local.shared;
	bool datagram = qp->type == IBV_QPT_UD;
	uint32_t most = datagram
				? 1U << shared->qp.log_mtu
				: qp->local.proc->fabric->device[shared->device].profile.max_msg_sz;

	if (!(shca_opcode_facts(wqe->opcode)->transports & 1U << qp->type)) {
		shca_cause_set(cause, "a %s QP does not have this opcode.",
			       shca_qp_type_name(qp->type));
		return SHCA_LOCAL_OPERATION;
	}
	if (wqe->flags & IBV_SEND_INLINE && shca_op_is_rd_atomic(wqe->segment.op) && wqe->length) {
		shca_cause_set(cause, "with IBV_SEND_INLINE it has no buffer for its result. Set "
				      "that flag only on sends and writes.");
		return SHCA_LOCAL_OPERATION;
	}
	if (wqe->length > most)
		shca_cause_set(cause, "a message can be %u B at most (%s).", most,
			       datagram ? "on UD, the port's MTU" : "max_msg_sz");
	else if (shca_op_is_atomic(wqe->segment.op) && !wqe->length)
		shca_cause_set(cause, "an atomic needs an SGE of 8 B for its result.");
	else
		return SHCA_OK;
	return SHCA_LOCAL_LENGTH;
}

/* Gives the request its headers and PSNs. */
static void start(struct shca_qp *qp, struct shca_wqe *wqe)
{
	const struct shca_object *shared = qp->local.shared;
	struct shca_segment *segment = &wqe->segment;

	segment->transport = qp->type;
	segment->log_mtu = shared->qp.log_mtu;
	segment->length = wqe->length;
	segment->psn = qp->requester.next_psn;
	segment->src_qpn = qp->local.number;
	segment->pkey = shared->qp.pkey;
	if (qp->type != IBV_QPT_UD) {
		segment->dest_qpn = shared->qp.dest_qpn;
		segment->path = shared->qp.path;
	}
	shca_port_stamp(shca_port_of(qp->local.proc->fabric, shared), segment);
	if (shca_op_is_rd_atomic(segment->op)) {
		segment->reads_outstanding =
			shca_min(segment->reads_outstanding, shca_max(qp->attr.max_rd_atomic, 1));
		qp->requester.rd_atomics_waiting--;
		qp->requester.rd_atomics++;
	}
	qp->requester.next_psn = (segment->psn + shca_wqe_packets(wqe)) & SHCA_PSN_MASK;
	qp->sq.started++;
}

static void run_local(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_proc *proc = qp->local.proc;
	uint64_t pd = qp->local.shared->qp.pd;
	struct shca_cause cause;
	bool done =
		wqe->opcode == IBV_WR_BIND_MW
			? shca_window_bind(proc, shca_wqe_tail(wqe), pd, qp->local.number, &cause)
			: shca_window_invalidate(proc, wqe->segment.imm, pd, qp->local.number,
						 &cause);

	if (done)
		shca_request_complete(qp, SHCA_OK);
	else
		shca_request_fail(qp, SHCA_BIND_FAILED, cause.text);
}

/* A request fails only once it is the oldest. Returns false if it has to wait. */
static bool fail_in_turn(struct shca_qp *qp, enum shca_status status, const char *why)
{
	if (qp->sq.next != qp->sq.done)
		return false;
	shca_request_fail(qp, status, why);
	return true;
}

/* No retry can help, so the request ends at once as it would after the last retry. */
static SHCA_COLD bool give_up(struct shca_qp *qp, const char *why)
{
	if (shca_is_reliable(qp->type))
		return fail_in_turn(qp, SHCA_RETRIES_EXCEEDED, why);
	shca_request_explain(qp, SHCA_LEVEL_ERROR, "was dropped", why);
	shca_request_complete(qp, SHCA_OK);
	return true;
}

static void after_segment(struct shca_qp *qp, struct shca_wqe *wqe,
			  const struct shca_response *response)
{
	struct shca_requester *requester = &qp->requester;
	bool dropped =
		response->kind != SHCA_RESPONSE_PENDING && response->kind != SHCA_RESPONSE_ACK;

	requester->offset += wqe->segment.size;
	if (!shca_is_reliable(qp->type)) {
		if (dropped)
			shca_request_explain(qp, SHCA_LEVEL_NOTE, "was dropped",
					     response->cause.text);
		if (dropped || requester->offset == wqe->segment.length)
			shca_request_complete(qp, SHCA_OK);
		return;
	}
	if (requester->offset == wqe->segment.length) {
		requester->offset = 0;
		qp->sq.next++;
	}
	/* A link that responds at once has put the read data in place itself. */
	if (response->kind == SHCA_RESPONSE_DATA && wqe == shca_wqe_at(&qp->sq, qp->sq.done))
		requester->fetched = wqe->length;
	shca_take_response(qp, requester->attempt, response);
}

static bool is_hooked(const struct shca_qp *qp, const struct shca_wqe *wqe)
{
	return shca_unlikely(wqe->hooked) || shca_is_hooked(qp->local.proc);
}

/* Offers the link the next segment. Returns false if nothing more can be done for now. */
static bool offer_segment(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_requester *requester = &qp->requester;
	struct shca_hazard *hazard = shca_section_begin(proc, &requester->hazard_hint);
	struct shca_payload payload;
	struct shca_response response;
	struct shca_cause cause;
	enum shca_status status = shca_request_payload(qp, wqe, hazard, &payload, &cause);
	/* A card needs the buffer of a read or an atomic only when the response comes. */
	bool goes_out = status == SHCA_OK ||
			(shca_op_is_rd_atomic(wqe->segment.op) && qp->sq.next == qp->sq.done);

	if (status != SHCA_OK)
		shca_payload_init(&payload, hazard);
	if (goes_out) {
		wqe->segment.offset = requester->offset;
		wqe->segment.attempt = requester->attempt;
		response.injected = false;
		if (is_hooked(qp, wqe) && proc->hooks->loses(qp, wqe, &response))
			wqe->segment.size = wqe->segment.length - wqe->segment.offset;
		else
			proc->link->transmit(qp, hazard, &wqe->segment, &payload, &response);
	}
	shca_section_end(hazard);
	if (!goes_out || (status != SHCA_OK && response.kind == SHCA_RESPONSE_FAULT))
		return fail_in_turn(qp, status, cause.text);
	wqe->faulted = response.kind == SHCA_RESPONSE_FAULT;
	if (wqe->faulted)
		return fail_in_turn(qp, SHCA_LOCAL_KEY, SHCA_OWN_MEMORY_GONE);

	requester->blocked = response.kind > SHCA_RESPONSE_MISSING;
	if (!requester->blocked) {
		after_segment(qp, wqe, &response);
		return true;
	}
	if (shca_link_cannot_serve(&response)) {
		requester->blocked = false;
		return give_up(qp, response.cause.text);
	}
	shca_requester_note_silence(qp, &response.cause);
	requester->paused = true;
	if (response.kind == SHCA_RESPONSE_BUSY)
		shca_retry_pause(qp, BUSY_PAUSE_NS);
	else if (!shca_is_reliable(qp->type))
		shca_retry_pause(qp, UNRELIABLE_PAUSE_NS);
	return false;
}

/* The hook sees a message once each time it goes out, however often the link declines it. */
static bool transmit(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_requester *requester = &qp->requester;
	uint64_t turn = qp->sq.next + 1ULL;
	bool more;

	if (is_hooked(qp, wqe) && !requester->offset && requester->declined != turn)
		qp->local.proc->hooks->sending(qp);
	shca_request_begin(qp, wqe->flags & IBV_SEND_SIGNALED && !qp->link.stream);
	more = offer_segment(qp, wqe);
	shca_request_end(qp);
	requester->declined = requester->blocked && !requester->offset ? turn : 0;
	return more;
}

static bool step(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe = shca_wqe_at(sq, sq->next);
	struct shca_cause cause;
	enum shca_status status;

	if (shca_unlikely(wqe->faulted))
		return fail_in_turn(qp, SHCA_LOCAL_KEY, SHCA_OWN_MEMORY_GONE);
	if (sq->next != sq->started)
		return transmit(qp, wqe);
	if (shca_qp_state(qp) != IBV_QPS_RTS || (sq->done != sq->started && !may_overlap(qp, wqe)))
		return false;
	if (wqe->hooked && !qp->local.proc->hooks->may_start(qp, wqe))
		return false;
	status = check_request(qp, wqe, &cause);
	if (status == SHCA_OK && wqe->hooked)
		status = qp->local.proc->hooks->starting(qp, wqe, &cause);
	if (status != SHCA_OK)
		return fail_in_turn(qp, status, cause.text);
	if (shca_opcode_facts(wqe->opcode)->local) {
		run_local(qp, wqe);
		return true;
	}
	start(qp, wqe);
	return transmit(qp, wqe);
}

/* The order of the indexes that struct shca_send_queue promises. */
static void assert_order(const struct shca_qp *qp)
{
	const struct shca_send_queue *sq = &qp->sq;

	shca_assert(sq->next - sq->done <= sq->started - sq->done);
	shca_assert(sq->started - sq->done <= sq->posted - sq->done);
	shca_assert(sq->posted - sq->done <= sq->depth);
	shca_assert(qp->requester.rd_atomics <= sq->started - sq->done);
	shca_assert(qp->requester.rd_atomics_waiting <= sq->posted - sq->started);
}

/* Transmits as much of the send queue as the link and the ordering rules allow. */
static void run(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;

	if (sq->done == sq->started)
		shca_retry_stop(qp);
	shca_merge_run(qp);
	while (sq->next != sq->posted && !qp->requester.paused &&
	       shca_qp_state(qp) <= IBV_QPS_SQD && step(qp))
		;
	assert_order(qp);
	if (shca_qp_state(qp) == IBV_QPS_ERR) {
		/* Flush through the pending set, so that a peer's cause and event come first. */
		shca_notify(qp->local.proc, qp->local.shared, 0);
	} else if (shca_qp_state(qp) == IBV_QPS_SQE) {
		shca_requester_flush(qp);
	} else if (sq->done != sq->started) {
		shca_retry_start_timer(qp);
	} else if (qp->attr.sq_draining) {
		qp->attr.sq_draining = 0;
		if (qp->attr.en_sqd_async_notify)
			qp->local.raise(&qp->local, IBV_EVENT_SQ_DRAINED);
	}
}

/*
 * A card has the reads and atomics of one post outstanding together, up to an IBV_SEND_FENCE. Those
 * of an earlier post may have finished, as the program can tell from their buffers. They count only
 * under --check, and only while --check holds them back.
 */
void shca_requester_doorbell(struct shca_qp *qp, uint32_t first)
{
	struct shca_requester *requester = &qp->requester;

	requester->together = shca_is_checked(qp->local.proc)
				      ? shca_min(requester->together, requester->rd_atomics_waiting)
				      : 0;
	for (uint32_t index = first; index != qp->sq.posted; index++) {
		struct shca_wqe *wqe = shca_wqe_at(&qp->sq, index);

		if (wqe->flags & IBV_SEND_FENCE)
			requester->together = 0;
		if (!shca_op_is_rd_atomic(wqe->segment.op))
			continue;
		requester->rd_atomics_waiting++;
		wqe->segment.reads_outstanding = shca_min(++requester->together, UINT8_MAX);
	}
	run(qp);
}

void shca_requester_restart(struct shca_qp *qp)
{
	if (qp->sq.done == qp->sq.started) {
		shca_retry_progress(qp);
		qp->requester.rnr_retries_left = qp->attr.rnr_retry;
	}
	run(qp);
}

void shca_requester_resume(struct shca_qp *qp)
{
	if (!qp->requester.blocked)
		return;
	qp->requester.paused = false;
	qp->requester.resume_at = 0;
	run(qp);
}

void shca_requester_response(struct shca_qp *qp, uint32_t attempt,
			     const struct shca_response *response)
{
	if (!shca_is_awaited(qp, attempt))
		return;
	shca_take_response(qp, attempt, response);
	/* The QP may have been waiting to change streams. */
	if (qp->requester.blocked && qp->sq.done == qp->sq.next && !qp->requester.ignored)
		shca_requester_resume(qp);
	else
		run(qp);
}

static void expire(struct shca_timer *timer)
{
	struct shca_qp *qp = shca_container_of(timer, struct shca_qp, requester.timer);
	struct shca_requester *requester = &qp->requester;
	uint64_t time;

	shca_lock_take(&qp->lock);
	time = shca_qp_now(qp);
	if (requester->ack_deadline && time >= requester->ack_deadline &&
	    shca_qp_state(qp) != IBV_QPS_ERR) {
		shca_retry_time_out(qp);
	} else if (requester->resume_at && time >= requester->resume_at) {
		requester->resume_at = 0;
		requester->paused = false;
	}
	run(qp);
	shca_lock_give(&qp->lock);
}

void shca_requester_init(struct shca_qp *qp)
{
	qp->requester.timer.fire = expire;
}

void shca_requester_relink(struct shca_qp *qp)
{
	if (qp->sq.done == qp->sq.started)
		return;
	shca_retry_go_back(qp);
	qp->requester.paused = false;
	qp->requester.resume_at = 0;
	run(qp);
}

void shca_requester_take_back(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;

	shca_retry_go_back(qp);
	requester->next_psn = shca_wqe_at(&qp->sq, qp->sq.done)->segment.psn;
	requester->rd_atomics_waiting += requester->rd_atomics;
	requester->rd_atomics = 0;
	qp->sq.started = qp->sq.done;
}

void shca_requester_linger(struct shca_qp *qp)
{
	uint64_t deadline = shca_qp_now(qp) + LINGER_NS;

	while (!shca_is_reliable(qp->type) && qp->requester.blocked &&
	       qp->sq.next != qp->sq.posted && shca_qp_now(qp) < deadline) {
		shca_lock_give(&qp->lock);
		qp->local.proc->system->yield();
		shca_lock_take(&qp->lock);
	}
}

void shca_requester_reset(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;

	shca_retry_stop(qp);
	sq->done = sq->next = sq->started = sq->posted;
	atomic_store(&sq->polled, sq->posted);
	shca_retry_go_back(qp);
	qp->requester.first_attempt = qp->requester.attempt;
	qp->requester.fetched = 0;
	qp->requester.rd_atomics = 0;
	qp->requester.rd_atomics_waiting = 0;
}
