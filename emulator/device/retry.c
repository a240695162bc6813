/* The requester's timeout, its retries and its RNR timer. */
#include <stdio.h>
#include <stdlib.h>

#include "emulator/device/hooks.h"
#include "emulator/device/request.h"

/* The least time before a link that reports itself slow is asked again. */
#define SLOW_PAUSE_NS 1000000ULL

/* 4.096 us * 2^timeout, and 0 means for ever, as in rxe_qp_from_attr() in Linux's rxe_qp.c. */
static uint64_t ack_timeout(const struct shca_qp *qp)
{
	return qp->attr.timeout ? 4096ULL << qp->attr.timeout : 0;
}

/* As rnrnak_usec[] in rxe_comp.c: 10, 20, 30, 40, 60, 80, 120 us and so on; 0 follows 31. */
static uint64_t rnr_delay(uint8_t code)
{
	unsigned int step = code % 32 ? code % 32 : 32;
	uint64_t delay = 10000ULL << step / 2;

	return step % 2 && step > 1 ? delay + delay / 2 : delay;
}

#define SECOND_NS 1000000000ULL
#define LONG_RNR_NS 10000000ULL

/* A stall is explained first in the log, and then on stderr too. */
static const struct {
	uint64_t after;
	enum shca_level level;
} remarks[] = {
	{ 1 * SECOND_NS, SHCA_LEVEL_NOTE },
	{ 3 * SECOND_NS, SHCA_LEVEL_WARNING },
};

/* Returns how many of the remarks are due after a wait of @length. */
static uint8_t remarks_due(uint64_t length)
{
	uint8_t due = 0;

	while (due < SHCA_ARRAY_SIZE(remarks) && length >= remarks[due].after)
		due++;
	return due;
}

/* The oldest request is stalled because of @why, and is next tried in @pause nanoseconds. */
static void note_stall(struct shca_qp *qp, uint64_t pause, const char *why)
{
	struct shca_stall *stall = &qp->requester.stall;
	uint64_t now = shca_qp_now(qp), length;
	char what[120];
	uint8_t due;

	if (!stall->since || stall->request != qp->sq.done)
		*stall = (struct shca_stall){ .since = now, .request = qp->sq.done };
	length = now - stall->since + pause;
	due = remarks_due(length);
	if (due <= stall->remarks)
		return;
	stall->remarks = due;
	if (qp->requester.ignored)
		snprintf(what, sizeof(what),
			 "is stalled for %llu s or more, as timeout %u puts %.1f s between tries",
			 length / SECOND_NS, qp->attr.timeout, (double)pause / SECOND_NS);
	else
		snprintf(what, sizeof(what),
			 "is stalled for %llu s or more, and with rnr_retry 7 may wait for ever",
			 length / SECOND_NS);
	shca_request_explain(qp, remarks[due - 1].level, what, why);
}

/*
 * The oldest request is to wait for the RNR timer @code. No single request stalls in a stream that
 * keeps outrunning its receiver, but with a long timer the stream all but stops. A request's later
 * pauses do not count, since a shorter timer would not have saved them.
 */
static void note_rnr_pause(struct shca_qp *qp, uint8_t code)
{
	struct shca_rnr_run *run = &qp->requester.rnr_run;
	uint64_t now = shca_qp_now(qp), pause = rnr_delay(code);

	if (pause < LONG_RNR_NS || (run->ends && run->request == qp->sq.done))
		return;
	run->paused = (now < run->ends + pause ? run->paused : 0) + pause;
	run->ends = now + pause;
	run->request = qp->sq.done;
	if (remarks_due(run->paused) <= run->remarks)
		return;
	run->remarks = remarks_due(run->paused);
	shca_explain(qp->local.proc, remarks[run->remarks - 1].level, NULL, 0,
		     "QP %#x has paused for %llu s in all, because its peer keeps running out of "
		     "receives, and the peer's min_rnr_timer %u makes each pause %llu ms. Post "
		     "more receives, or set min_rnr_timer to 12; rdma_cm leaves it at 0.",
		     qp->local.number, run->paused / SECOND_NS, code, pause / 1000000ULL);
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
		shca_timer_start(qp->local.proc, &requester->timer, deadline);
}

void shca_retry_progress(struct shca_qp *qp)
{
	qp->requester.retries_left = qp->attr.retry_cnt;
	qp->requester.ack_deadline = 0;
	qp->requester.waiting_since = 0;
	if (qp->requester.no_response_cause)
		qp->requester.no_response_cause->text[0] = '\0';
}

/* Without memory, the failure gets a general cause. */
void shca_requester_note_silence(struct shca_qp *qp, const struct shca_cause *cause)
{
	struct shca_requester *requester = &qp->requester;

	if (!requester->no_response_cause)
		requester->no_response_cause = malloc(sizeof(*cause));
	if (requester->no_response_cause)
		*requester->no_response_cause = *cause;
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
		       requester->no_response_cause && requester->no_response_cause->text[0]
			       ? requester->no_response_cause->text
			       : "the link to the peer has delivered nothing.");
	shca_request_fail(qp, SHCA_RETRIES_EXCEEDED, cause.text);
}

void shca_retry_not_ready(struct shca_qp *qp, const struct shca_response *response)
{
	struct shca_cause cause;

	shca_qp_count(qp, SHCA_COUNT_RNR_NAK_RETRY_ERR);
	if (shca_is_checked(qp->local.proc) && qp->local.proc->hooks->not_ready(qp))
		return;
	if (qp->attr.rnr_retry == SHCA_RNR_FOREVER || qp->requester.rnr_retries_left--) {
		shca_retry_go_back(qp);
		shca_retry_pause(qp, rnr_delay(response->rnr_timer));
		note_rnr_pause(qp, response->rnr_timer);
		if (qp->attr.rnr_retry == SHCA_RNR_FOREVER)
			note_stall(qp, rnr_delay(response->rnr_timer), response->cause.text);
		return;
	}
	shca_cause_set(&cause, "rnr_retry is %u, and %s", qp->attr.rnr_retry, response->cause.text);
	shca_request_fail(qp, SHCA_RNR_EXCEEDED, cause.text);
}

void shca_retry_no_response(struct shca_qp *qp, const struct shca_response *response)
{
	shca_requester_note_silence(qp, &response->cause);
	qp->requester.paused = true;
	qp->requester.ignored = true;
	if (response->injected)
		shca_explain(qp->local.proc, SHCA_LEVEL_NOTE, NULL, 0, "QP %#x: %s",
			     qp->local.number, response->cause.text);
	else if (qp->attr.timeout)
		note_stall(qp, ack_timeout(qp), response->cause.text);
	if (!qp->attr.timeout)
		shca_request_explain(qp, SHCA_LEVEL_ERROR,
				     "gets no answer, and with timeout 0 will wait for ever",
				     response->cause.text);
}

void shca_retry_time_out(struct shca_qp *qp)
{
	struct shca_requester *requester = &qp->requester;

	if (!requester->ignored && qp->local.proc->link->is_slow(qp, requester->waiting_since)) {
		requester->ack_deadline =
			shca_qp_now(qp) + shca_max(ack_timeout(qp), SLOW_PAUSE_NS);
		return;
	}
	shca_qp_count(qp, SHCA_COUNT_LOCAL_ACK_TIMEOUT_ERR);
	shca_retry_now(qp);
}
