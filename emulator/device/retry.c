/* The requester's timeout, its retries and its RNR timer. */
#include "emulator/device/request.h"

/* How soon a link that says it is slow is asked again, if the timeout is shorter still. */
#define SLOW_PAUSE_NS 1000000ULL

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

void shca_retry_stop(struct shca_qp *qp)
{
	qp->requester.paused = false;
	qp->requester.ignored = false;
	qp->requester.resume_at = 0;
	qp->requester.ack_deadline = 0;
}

void shca_retry_go_back(struct shca_qp *qp)
{
	qp->sq.next = qp->sq.done;
	qp->requester.offset = 0;
	qp->requester.attempt++;
	qp->requester.blocked = false;
	qp->requester.ignored = false;
}

void shca_retry_pause(struct shca_qp *qp, uint64_t delay)
{
	qp->requester.paused = true;
	qp->requester.resume_at = shca_qp_now(qp) + delay;
}

void shca_retry_start_timer(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;
	bool rnr_wait = requester->resume_at && !requester->blocked;
	uint64_t deadline = requester->resume_at;

	if (!rnr_wait && !requester->ack_deadline && ack_timeout(qp)) {
		uint64_t time = shca_qp_now(qp);

		requester->ack_deadline = time + ack_timeout(qp);
		if (!requester->waiting_since)
			requester->waiting_since = time;
	}
	if (requester->ack_deadline && (!deadline || requester->ack_deadline < deadline))
		deadline = requester->ack_deadline;
	if (deadline)
		shca_timer_start(qp->local.host, &requester->timer, deadline);
}

void shca_retry_progress(struct shca_qp *qp)
{
	qp->requester.retries_left = qp->attr.retry_cnt;
	qp->requester.ack_deadline = 0;
	qp->requester.waiting_since = 0;
	qp->requester.silence.text[0] = '\0';
}

void shca_retry_now(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;
	struct shca_cause cause;

	shca_retry_stop(qp);
	shca_retry_go_back(qp);
	if (requester->retries_left--)
		return;
	shca_cause_set(&cause, "%u tries got no answer: %s", qp->attr.retry_cnt + 1,
		       requester->silence.text[0] ? requester->silence.text
						  : "the link to the peer has delivered nothing.");
	shca_request_fail(qp, SHCA_RETRIES_EXCEEDED, cause.text);
}

void shca_retry_not_ready(struct shca_qp *qp, const struct shca_answer *answer)
{
	struct shca_cause cause;

	shca_qp_count(qp, SHCA_COUNT_RNR_NAK_RETRY_ERR);
	if (qp->attr.rnr_retry == SHCA_RNR_FOREVER || qp->requester.rnr_retries_left--) {
		shca_retry_go_back(qp);
		shca_retry_pause(qp, rnr_delay(answer->rnr_timer));
		if (qp->attr.rnr_retry == SHCA_RNR_FOREVER)
			shca_stall_note(qp, rnr_delay(answer->rnr_timer), answer->cause.text);
		return;
	}
	shca_cause_set(&cause, "rnr_retry is %u, and %s", qp->attr.rnr_retry, answer->cause.text);
	shca_request_fail(qp, SHCA_RNR_EXCEEDED, cause.text);
}

void shca_retry_unanswered(struct shca_qp *qp, const struct shca_answer *answer)
{
	qp->requester.silence = answer->cause;
	qp->requester.paused = true;
	qp->requester.ignored = true;
	if (answer->injected)
		shca_explain(qp->local.host, SHCA_LEVEL_NOTE, NULL, 0, "QP %#x: %s",
			     qp->local.number, answer->cause.text);
	else if (qp->attr.timeout)
		shca_stall_note(qp, ack_timeout(qp), answer->cause.text);
	if (!qp->attr.timeout)
		shca_request_explain(qp, SHCA_LEVEL_ERROR,
				     "gets no answer, and with timeout 0 will wait for ever",
				     answer->cause.text);
}

static void time_out(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;

	if (!requester->ignored && qp->local.host->link->is_slow(qp, requester->waiting_since)) {
		requester->ack_deadline =
			shca_qp_now(qp) + shca_max(ack_timeout(qp), SLOW_PAUSE_NS);
		return;
	}
	shca_qp_count(qp, SHCA_COUNT_LOCAL_ACK_TIMEOUT_ERR);
	shca_retry_now(qp);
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
		time_out(qp);
	} else if (requester->resume_at && time >= requester->resume_at) {
		requester->resume_at = 0;
		requester->paused = false;
	}
	shca_requester_run(qp);
	shca_lock_give(&qp->lock);
}

void shca_requester_init(struct shca_qp *qp)
{
	qp->requester.timer.fire = expire;
}
