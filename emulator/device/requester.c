#include "emulator/device/requester.h"

#include <inttypes.h>
#include <stdio.h>

#include "emulator/device/cause.h"
#include "emulator/device/cq_ring.h"
#include "emulator/device/keys.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/region.h"
#include "emulator/device/visit.h"

#define RNR_FOREVER 7
#define BUSY_PAUSE_NS 50000ULL
#define SLOW_PAUSE_NS 1000000ULL
/* An unreliable QP has no timeout that would end a wait for the link. */
#define UNRELIABLE_PAUSE_NS 100000000ULL
/* After this long, a card would have finished any read that was posted before. */
#define BURST_GAP_NS 1000000ULL

static uint64_t now(const struct shca_qp *qp)
{
	return qp->local.host->system->now();
}

static void count(const struct shca_qp *qp, enum shca_counter counter)
{
	shca_port_count(qp->local.host->fabric, qp->local.shared->device, counter);
}

static uint32_t packets_of(const struct shca_wqe *wqe)
{
	return shca_packet_count(wqe->packet.length, wqe->packet.log_mtu);
}

/* ---- Completions ---- */

/* Completes the oldest request. */
static void complete(struct shca_qp *qp, enum shca_outcome outcome)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe = shca_wqe_at(sq, sq->done);
	struct shca_object *cq = qp->send_cq->local.shared;
	uint16_t slot = sq->done & (sq->depth - 1);

	if (sq->next == sq->done) {
		sq->next++;
		qp->requester.offset = 0;
	}
	if (sq->started == sq->done)
		sq->started++;
	else
		qp->requester.responses -= shca_op_has_response(wqe->packet.op);
	sq->done++;
	if (outcome == SHCA_OK && !(wqe->flags & IBV_SEND_SIGNALED))
		return;
	wqe->outcome = outcome;
	if (cq->cq.timestamps)
		wqe->time = now(qp);
	shca_cq_push(qp->local.host, cq, shca_token(SHCA_TOKEN_SEND, qp->local.number, slot),
		     outcome != SHCA_OK);
}

static void stop_waiting(struct shca_qp *qp)
{
	qp->requester.paused = false;
	qp->requester.resume_at = 0;
	qp->requester.ack_deadline = 0;
}

uint32_t shca_requester_flush(struct shca_qp *qp)
{
	uint32_t flushed = qp->sq.posted - qp->sq.done;

	stop_waiting(qp);
	while (qp->sq.done != qp->sq.posted)
		complete(qp, SHCA_FLUSHED);
	return flushed;
}

static SHCA_COLD void explain(struct shca_qp *qp, enum shca_level level, const char *what,
			      const char *why)
{
	const struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	shca_explain(qp->local.host, level, NULL, 0, "QP %#x: %s of %" PRIu64 " B %s: %s",
		     qp->local.number, shca_opcode_facts(wqe->opcode)->name, wqe->length, what,
		     why);
}

/* Fails the oldest request, and with it the QP, or only the send queue of an unreliable one. */
static SHCA_COLD void fail(struct shca_qp *qp, enum shca_outcome outcome, const char *why)
{
	_Atomic uint32_t *state = &qp->local.shared->qp.state;
	uint32_t was = atomic_load(state);
	char what[64];

	snprintf(what, sizeof(what), "failed (%s)", shca_outcome_facts(outcome)->name);
	explain(qp, SHCA_LEVEL_ERROR, what, why);
	count(qp, SHCA_COUNT_REQ_CQE_ERROR);
	if (was != IBV_QPS_ERR)
		atomic_compare_exchange_strong(
			state, &was, shca_is_reliable(qp->type) ? IBV_QPS_ERR : IBV_QPS_SQE);
	complete(qp, outcome);
	if (atomic_load(state) == IBV_QPS_ERR)
		shca_qp_enter_error(qp);
	else
		shca_requester_flush(qp);
}

/* ---- Waiting and retrying ---- */

/* 4.096 us * 2^timeout; 0 means for ever. */
static uint64_t ack_timeout(const struct shca_qp *qp)
{
	return qp->attr.timeout ? 4096ULL << qp->attr.timeout : 0;
}

/* The codes run 10, 20, 30, 40, 60, 80, 120, 160 us and so on, and 0 comes after 31. */
static uint64_t rnr_delay(uint8_t code)
{
	unsigned int step = code % 32 ? code % 32 : 32;
	uint64_t delay = 10000ULL << step / 2;

	return step % 2 && step > 1 ? delay + delay / 2 : delay;
}

static void go_back(struct shca_qp *qp)
{
	qp->sq.next = qp->sq.done;
	qp->requester.offset = 0;
	qp->requester.attempt++;
	qp->requester.blocked = false;
	qp->requester.ignored = false;
}

static void pause_for(struct shca_qp *qp, uint64_t delay)
{
	qp->requester.paused = true;
	qp->requester.resume_at = now(qp) + delay;
}

static void start_timer(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;
	bool rnr_wait = requester->resume_at && !requester->blocked;
	uint64_t deadline = requester->resume_at;

	if (!rnr_wait && !requester->ack_deadline && ack_timeout(qp)) {
		uint64_t time = now(qp);

		requester->ack_deadline = time + ack_timeout(qp);
		if (!requester->waiting_since)
			requester->waiting_since = time;
	}
	if (requester->ack_deadline && (!deadline || requester->ack_deadline < deadline))
		deadline = requester->ack_deadline;
	if (deadline)
		shca_timer_start(qp->local.host, &requester->timer, deadline);
}

static void note_progress(struct shca_qp *qp)
{
	qp->requester.retries_left = qp->attr.retry_cnt;
	qp->requester.ack_deadline = 0;
	qp->requester.waiting_since = 0;
	qp->requester.silence.text[0] = '\0';
}

static void retry(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;
	struct shca_cause cause;

	stop_waiting(qp);
	go_back(qp);
	if (requester->retries_left--)
		return;
	shca_cause_set(&cause, "%u tries got no answer: %s", qp->attr.retry_cnt + 1,
		       requester->silence.text[0] ? requester->silence.text
						  : "the link to the peer has delivered nothing.");
	fail(qp, SHCA_RETRIES_EXCEEDED, cause.text);
}

static void not_ready(struct shca_qp *qp, const struct shca_answer *answer)
{
	struct shca_cause cause;

	count(qp, SHCA_COUNT_RNR_NAK_RETRY_ERR);
	if (qp->attr.rnr_retry == RNR_FOREVER || qp->requester.rnr_retries_left--) {
		go_back(qp);
		pause_for(qp, rnr_delay(answer->rnr_timer));
		return;
	}
	shca_cause_set(&cause, "rnr_retry is %u, and %s", qp->attr.rnr_retry, answer->cause.text);
	fail(qp, SHCA_RNR_EXCEEDED, cause.text);
}

static void unanswered(struct shca_qp *qp, const struct shca_answer *answer)
{
	qp->requester.silence = answer->cause;
	qp->requester.paused = true;
	qp->requester.ignored = true;
	if (!qp->attr.timeout)
		explain(qp, SHCA_LEVEL_ERROR,
			"gets no answer, and with timeout 0 will wait for ever",
			answer->cause.text);
}

/* ---- Answers ---- */

static enum shca_outcome find_payload(struct shca_qp *qp, struct shca_wqe *wqe,
				      struct shca_payload *payload, struct shca_cause *cause)
{
	uint32_t needs = shca_op_has_response(wqe->packet.op) ? IBV_ACCESS_LOCAL_WRITE : 0;
	const struct shca_sge *sge = shca_wqe_tail(wqe);
	enum shca_outcome outcome = SHCA_OK;

	payload->count = 0;
	payload->on_demand = false;
	if (wqe->flags & IBV_SEND_INLINE)
		payload->iov[payload->count++] = (struct iovec){ shca_wqe_tail(wqe), wqe->length };
	for (uint32_t i = 0; i < wqe->num_sge && outcome == SHCA_OK; i++)
		outcome = shca_key_add_sge(qp->local.host->fabric, &sge[i], qp->local.shared->qp.pd,
					   needs, payload, cause);
	return outcome;
}

static const char memory_gone[] =
	"its own buffer is registered, but has been unmapped or protected.";

static void complete_atomic(struct shca_qp *qp, struct shca_wqe *wqe, uint64_t value)
{
	struct shca_host *host = qp->local.host;
	struct shca_visitor *visitor = shca_visit_begin(host, &qp->requester.visitor_hint);
	struct shca_payload payload;
	struct shca_cause cause;
	enum shca_outcome outcome = find_payload(qp, wqe, &payload, &cause);

	if (outcome == SHCA_OK && payload.on_demand &&
	    !host->system->is_mapped(payload.iov[0], true)) {
		outcome = SHCA_LOCAL_KEY;
		shca_cause_set(&cause, memory_gone);
	}
	if (outcome == SHCA_OK)
		shca_payload_scatter(&payload, (const uint8_t *)&value);
	shca_visit_end(visitor);
	if (outcome == SHCA_OK)
		complete(qp, SHCA_OK);
	else
		fail(qp, outcome, cause.text);
}

/*
 * Completes the sends and writes before @psn. Returns false if @psn has not been reached, or has
 * been passed: a card ignores such an answer.
 */
static bool acknowledge(struct shca_qp *qp, uint32_t psn)
{
	struct shca_send_queue *sq = &qp->sq;
	uint32_t oldest = shca_wqe_at(sq, sq->done)->packet.psn;

	if (shca_psn_distance(psn, oldest) > shca_psn_distance(qp->requester.next_psn, oldest))
		return false;
	while (sq->done != sq->started) {
		struct shca_wqe *wqe = shca_wqe_at(sq, sq->done);

		if (shca_op_has_response(wqe->packet.op) ||
		    shca_psn_distance(psn, wqe->packet.psn) < packets_of(wqe))
			break;
		complete(qp, SHCA_OK);
		note_progress(qp);
		qp->requester.rnr_retries_left = qp->attr.rnr_retry;
	}
	return true;
}

/* @answer is about the oldest request. */
static void take_verdict(struct shca_qp *qp, const struct shca_answer *answer)
{
	struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	if (answer->kind == SHCA_ANSWER_SEQUENCE) {
		count(qp, SHCA_COUNT_PACKET_SEQ_ERR);
		qp->requester.silence = answer->cause;
		retry(qp);
		return;
	}
	note_progress(qp);
	if (answer->kind == SHCA_ANSWER_RNR) {
		not_ready(qp, answer);
	} else if (answer->kind == SHCA_ANSWER_NAK) {
		if (answer->outcome == SHCA_REMOTE_ACCESS)
			count(qp, SHCA_COUNT_REQ_REMOTE_ACCESS_ERRORS);
		else if (answer->outcome == SHCA_REMOTE_INVALID)
			count(qp, SHCA_COUNT_REQ_REMOTE_INVALID_REQUEST);
		fail(qp, answer->outcome, answer->cause.text);
	} else if (answer->kind == SHCA_ANSWER_RESPONSE && shca_op_is_atomic(wqe->packet.op)) {
		complete_atomic(qp, wqe, answer->value);
	} else if (answer->kind == SHCA_ANSWER_RESPONSE && wqe->packet.op == SHCA_OP_READ) {
		complete(qp, SHCA_OK);
	}
}

/* Bad news about an attempt that has been given up is out of date, but progress is progress. */
static void take_answer(struct shca_qp *qp, uint32_t attempt, const struct shca_answer *answer)
{
	struct shca_send_queue *sq = &qp->sq;
	bool current = attempt == qp->requester.attempt && !qp->requester.ignored;
	bool final = answer->kind == SHCA_ANSWER_NAK || answer->kind == SHCA_ANSWER_RESPONSE;

	if (answer->kind == SHCA_ANSWER_NONE || sq->done == sq->started)
		return;
	/* A duplicate, although nothing has been sent twice: the PSNs were set wrongly. */
	if (answer->kind == SHCA_ANSWER_ACK && answer->cause.text[0] &&
	    attempt == qp->requester.first_attempt)
		explain(qp, SHCA_LEVEL_NOTE, "was not executed", answer->cause.text);
	if (answer->kind == SHCA_ANSWER_SILENCE || !acknowledge(qp, answer->psn)) {
		if (current && answer->cause.text[0])
			unanswered(qp, answer);
	} else if ((current || final) && sq->done != sq->started &&
		   shca_wqe_at(sq, sq->done)->packet.psn == answer->psn) {
		take_verdict(qp, answer);
	}
}

/* ---- Transmitting ---- */

/*
 * A read is over here before the next is posted, but on a card the two would be outstanding
 * together unless the program waited for the first. So they count as such until it polls or fences.
 */
static uint8_t count_outstanding(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;
	uint32_t polled = shca_load_relaxed(&qp->sq.polled);

	if (polled != requester->burst_polled)
		requester->burst = 0;
	requester->burst_polled = polled;
	if (!requester->burst || requester->burst < qp->attr.max_rd_atomic)
		requester->burst++;
	return requester->burst;
}

/*
 * May @wqe start while those from sq.done on are unanswered? Only a read may follow a read or an
 * atomic. That is stricter than a card, and is what every fence asks for. It keeps the order of
 * execution the same on every link, and means that only the last atomic can ever be repeated.
 */
static bool may_overlap(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	uint32_t oldest = shca_wqe_at(&qp->sq, qp->sq.done)->packet.psn;
	bool reads = wqe->packet.op == SHCA_OP_READ && !(wqe->flags & IBV_SEND_FENCE);

	return !shca_opcode_facts(wqe->opcode)->local &&
	       shca_psn_distance(qp->requester.next_psn, oldest) <= SHCA_PSN_MASK / 4 &&
	       qp->requester.responses < (reads ? shca_max(qp->attr.max_rd_atomic, 1) : 1);
}

static enum shca_outcome check_request(struct shca_qp *qp, const struct shca_wqe *wqe,
				       struct shca_cause *cause)
{
	const struct shca_object *shared = qp->local.shared;
	bool datagram = qp->type == IBV_QPT_UD;
	uint32_t most = datagram
				? 1U << shared->qp.log_mtu
				: qp->local.host->fabric->device[shared->device].profile.max_msg_sz;

	if (!(shca_opcode_facts(wqe->opcode)->transports & 1U << qp->type)) {
		shca_cause_set(cause, "a %s QP does not have this opcode.",
			       shca_qp_type_name(qp->type));
		return SHCA_LOCAL_OPERATION;
	}
	if (wqe->length > most)
		shca_cause_set(cause, "a message can be %u B at most (%s).", most,
			       datagram ? "on UD, the port's MTU" : "max_msg_sz");
	else if (shca_op_is_atomic(wqe->packet.op) && !wqe->length)
		shca_cause_set(cause, "an atomic needs an SGE of 8 B for its result.");
	else
		return SHCA_OK;
	return SHCA_LOCAL_LENGTH;
}

/* Gives the request its headers and PSNs. */
static void start(struct shca_qp *qp, struct shca_wqe *wqe)
{
	const struct shca_object *shared = qp->local.shared;
	struct shca_packet *packet = &wqe->packet;

	packet->transport = qp->type;
	packet->log_mtu = shared->qp.log_mtu;
	packet->length = wqe->length;
	packet->psn = qp->requester.next_psn;
	packet->src_qpn = qp->local.number;
	packet->pkey = shared->qp.pkey;
	if (qp->type != IBV_QPT_UD) {
		packet->dest_qpn = shared->qp.dest_qpn;
		packet->path = shared->qp.path;
	}
	shca_port_stamp(qp->local.host->fabric, shared->device, packet);
	if (wqe->flags & IBV_SEND_FENCE)
		qp->requester.burst = 0;
	if (shca_op_has_response(packet->op)) {
		packet->reads_outstanding = count_outstanding(qp);
		qp->requester.responses++;
	}
	qp->requester.next_psn = (packet->psn + packets_of(wqe)) & SHCA_PSN_MASK;
	qp->sq.started++;
}

static void run_local(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_host *host = qp->local.host;
	uint64_t pd = qp->local.shared->qp.pd;
	struct shca_cause cause;
	bool done =
		wqe->opcode == IBV_WR_BIND_MW
			? shca_window_bind(host, shca_wqe_tail(wqe), pd, qp->local.number, &cause)
			: shca_window_invalidate(host, wqe->packet.imm, pd, &cause);

	if (done)
		complete(qp, SHCA_OK);
	else
		fail(qp, SHCA_BIND_FAILED, cause.text);
}

/* A request fails only in its turn. Returns false if it has to wait for that. */
static bool fail_in_turn(struct shca_qp *qp, enum shca_outcome outcome, const char *why)
{
	if (qp->sq.next != qp->sq.done)
		return false;
	fail(qp, outcome, why);
	return true;
}

static void after_piece(struct shca_qp *qp, struct shca_wqe *wqe, const struct shca_answer *answer)
{
	struct shca_requester *requester = &qp->requester;
	bool dropped = answer->kind != SHCA_ANSWER_NONE && answer->kind != SHCA_ANSWER_ACK;

	requester->offset += wqe->packet.piece;
	if (!shca_is_reliable(qp->type)) {
		if (dropped)
			explain(qp, SHCA_LEVEL_NOTE, "was dropped", answer->cause.text);
		if (dropped || requester->offset == wqe->packet.length)
			complete(qp, SHCA_OK);
		return;
	}
	if (requester->offset == wqe->packet.length) {
		requester->offset = 0;
		qp->sq.next++;
	}
	take_answer(qp, requester->attempt, answer);
}

/* Offers the link the next piece. Returns false if nothing more can be done for now. */
static bool transmit(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_host *host = qp->local.host;
	struct shca_requester *requester = &qp->requester;
	struct shca_visitor *visitor = shca_visit_begin(host, &requester->visitor_hint);
	struct shca_payload payload;
	struct shca_answer answer;
	enum shca_outcome outcome = find_payload(qp, wqe, &payload, &answer.cause);

	if (outcome == SHCA_OK) {
		wqe->packet.offset = requester->offset;
		wqe->packet.attempt = requester->attempt;
		host->link->transmit(qp, visitor, &wqe->packet, &payload, &answer);
	}
	shca_visit_end(visitor);
	if (outcome != SHCA_OK)
		return fail_in_turn(qp, outcome, answer.cause.text);
	if (answer.kind == SHCA_ANSWER_FAULT)
		return fail_in_turn(qp, SHCA_LOCAL_KEY, memory_gone);

	requester->blocked = answer.kind > SHCA_ANSWER_SILENCE;
	if (!requester->blocked) {
		after_piece(qp, wqe, &answer);
		return true;
	}
	requester->silence = answer.cause;
	requester->paused = true;
	if (answer.kind == SHCA_ANSWER_BUSY)
		pause_for(qp, BUSY_PAUSE_NS);
	else if (!shca_is_reliable(qp->type))
		pause_for(qp, UNRELIABLE_PAUSE_NS);
	return false;
}

static bool step(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe = shca_wqe_at(sq, sq->next);
	struct shca_cause cause;
	enum shca_outcome outcome;

	if (sq->next != sq->started)
		return transmit(qp, wqe);
	if (shca_qp_state(qp) != IBV_QPS_RTS || (sq->done != sq->started && !may_overlap(qp, wqe)))
		return false;
	outcome = check_request(qp, wqe, &cause);
	if (outcome != SHCA_OK)
		return fail_in_turn(qp, outcome, cause.text);
	if (shca_opcode_facts(wqe->opcode)->local) {
		run_local(qp, wqe);
		return true;
	}
	start(qp, wqe);
	return transmit(qp, wqe);
}

static void run(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;

	while (sq->next != sq->posted && !qp->requester.paused &&
	       shca_qp_state(qp) <= IBV_QPS_SQD && step(qp))
		;
	if (shca_qp_state(qp) == IBV_QPS_ERR) {
		/* Through the owner's usual route, so that a peer's cause and event come first. */
		shca_notify(qp->local.host, qp->local.shared, 0);
	} else if (shca_qp_state(qp) == IBV_QPS_SQE) {
		shca_requester_flush(qp);
	} else if (sq->done != sq->started) {
		start_timer(qp);
	} else if (qp->attr.sq_draining) {
		qp->attr.sq_draining = 0;
		if (qp->attr.en_sqd_async_notify)
			qp->local.raise(&qp->local, IBV_EVENT_SQ_DRAINED);
	}
}

static void time_out(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;

	if (!requester->ignored && qp->local.host->link->is_slow(qp, requester->waiting_since)) {
		requester->ack_deadline = now(qp) + shca_max(ack_timeout(qp), SLOW_PAUSE_NS);
		return;
	}
	count(qp, SHCA_COUNT_LOCAL_ACK_TIMEOUT_ERR);
	retry(qp);
}

static void expire(struct shca_timer *timer)
{
	struct shca_qp *qp = shca_container_of(timer, struct shca_qp, requester.timer);
	struct shca_requester *requester = &qp->requester;
	uint64_t time;

	pthread_mutex_lock(&qp->lock);
	time = now(qp);
	if (requester->ack_deadline && time >= requester->ack_deadline &&
	    shca_qp_state(qp) != IBV_QPS_ERR) {
		time_out(qp);
	} else if (requester->resume_at && time >= requester->resume_at) {
		requester->resume_at = 0;
		requester->paused = false;
	}
	run(qp);
	pthread_mutex_unlock(&qp->lock);
}

void shca_requester_init(struct shca_qp *qp)
{
	qp->requester.timer.fire = expire;
}

void shca_requester_doorbell(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;

	if (requester->burst && now(qp) - requester->burst_time > BURST_GAP_NS)
		requester->burst = 0;
	run(qp);
	if (requester->burst)
		requester->burst_time = now(qp);
}

void shca_requester_restart(struct shca_qp *qp)
{
	if (qp->sq.done == qp->sq.started) {
		note_progress(qp);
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

void shca_requester_relink(struct shca_qp *qp)
{
	if (qp->sq.done == qp->sq.started)
		return;
	go_back(qp);
	qp->requester.paused = false;
	qp->requester.resume_at = 0;
	run(qp);
}

/* Is the QP still waiting for anything that was sent in that attempt or since? */
static bool is_awaited(const struct shca_qp *qp, uint32_t attempt)
{
	const struct shca_requester *requester = &qp->requester;

	return shca_is_reliable(qp->type) && shca_qp_state(qp) != IBV_QPS_ERR &&
	       qp->sq.done != qp->sq.started &&
	       attempt - requester->first_attempt <= requester->attempt - requester->first_attempt;
}

void shca_requester_answer(struct shca_qp *qp, uint32_t attempt, const struct shca_answer *answer)
{
	if (!is_awaited(qp, attempt))
		return;
	take_answer(qp, attempt, answer);
	/* It may have been waiting to change streams. */
	if (qp->requester.blocked && qp->sq.done == qp->sq.next && !qp->requester.ignored)
		shca_requester_resume(qp);
	else
		run(qp);
}

bool shca_requester_fetch(struct shca_qp *qp, uint32_t attempt, uint32_t psn, uint32_t offset,
			  uint32_t length, struct shca_mover *mover)
{
	struct shca_host *host = qp->local.host;
	struct shca_payload payload, part = { .count = 0 };
	enum shca_moved moved = SHCA_MOVE_BROKEN;
	struct shca_visitor *visitor;
	enum shca_outcome outcome;
	struct shca_cause cause;
	struct shca_wqe *wqe;

	if (!is_awaited(qp, attempt))
		return false;
	wqe = shca_wqe_at(&qp->sq, qp->sq.done);
	if (wqe->packet.op != SHCA_OP_READ || wqe->packet.psn != psn ||
	    (uint64_t)offset + length > wqe->length)
		return false;
	visitor = shca_visit_begin(host, &qp->requester.visitor_hint);
	outcome = find_payload(qp, wqe, &payload, &cause);
	if (outcome == SHCA_OK) {
		part.count = shca_payload_slice(&payload, offset, length, part.iov);
		moved = mover->move(mover, host->self, &part, &cause);
	}
	shca_visit_end(visitor);
	if (moved == SHCA_MOVED)
		return true;
	/* Whatever went wrong, the read has a hole in it, and must not complete as if it had none.
	 */
	fail(qp, outcome == SHCA_OK ? SHCA_LOCAL_KEY : outcome,
	     outcome == SHCA_OK ? memory_gone : cause.text);
	return false;
}

void shca_requester_reset(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;

	stop_waiting(qp);
	sq->done = sq->next = sq->started = sq->posted;
	atomic_store(&sq->polled, sq->posted);
	go_back(qp);
	qp->requester.first_attempt = qp->requester.attempt;
	qp->requester.responses = 0;
	qp->requester.burst = 0;
}
