/*
 * What the files of the requester share, in the order in which they may call each other:
 * requester.c, completer.c, retry.c, completion.c.
 * Threads:   as in requester.h.
 */
#ifndef SHCA_DEVICE_REQUEST_H
#define SHCA_DEVICE_REQUEST_H

#include "emulator/device/cause.h"
#include "emulator/device/port.h"
#include "emulator/device/requester.h"

#define SHCA_RNR_FOREVER 7 /* as rnr_retry */
#define SHCA_OWN_MEMORY_GONE "its own buffer " SHCA_PAGES_GONE

static inline uint64_t shca_qp_now(const struct shca_qp *qp)
{
	return shca_now(qp->local.proc);
}

static inline void shca_qp_count(struct shca_qp *qp, enum shca_counter counter)
{
	qp->tally.sent.failures += counter == SHCA_COUNT_REQ_CQE_ERROR;
	qp->tally.sent.timeouts += counter == SHCA_COUNT_LOCAL_ACK_TIMEOUT_ERR;
	if (counter == SHCA_COUNT_RNR_NAK_RETRY_ERR) {
		qp->tally.sent.rnr_naks++;
		qp->tally.not_ready = qp->sq.done;
	}
	shca_port_count(qp->local.proc->fabric, qp->local.shared, counter);
}

static inline uint32_t shca_wqe_packets(const struct shca_wqe *wqe)
{
	return shca_packet_count(wqe->segment.length, wqe->segment.log_mtu);
}

/* completer.c */

/* Is the QP still waiting for anything that was sent in that attempt or since? */
bool shca_is_awaited(const struct shca_qp *qp, uint32_t attempt);
void shca_take_response(struct shca_qp *qp, uint32_t attempt, const struct shca_response *response);

/* completion.c: a request's buffers, and the completion of the oldest request. */

enum shca_status shca_request_payload(struct shca_qp *qp, struct shca_wqe *wqe,
				      struct shca_hazard *hazard, struct shca_payload *payload,
				      struct shca_cause *cause);

/* Around an attempt in which the posting thread may execute a request, and then complete it. */
static inline void shca_request_begin(struct shca_qp *qp, bool signalled)
{
	if (signalled)
		qp->requester.mark = shca_cq_mark(qp->send_cq, qp->local.number);
}

static inline void shca_request_end(struct shca_qp *qp)
{
	if (qp->requester.mark)
		shca_cq_unmark(qp->requester.mark);
	qp->requester.mark = NULL;
}

void shca_request_complete(struct shca_qp *qp, enum shca_status status);
/* Fails the oldest request. A reliable QP goes to ERR, and an unreliable one to SQE. */
void shca_request_fail(struct shca_qp *qp, enum shca_status status, const char *why) SHCA_COLD;
void shca_request_explain(struct shca_qp *qp, enum shca_level level, const char *what,
			  const char *why) SHCA_COLD;

/* retry.c: waiting, and trying again. */

/* Ends any pause, and stops both timers. */
static inline void shca_retry_stop(struct shca_qp *qp)
{
	qp->requester.paused = false;
	qp->requester.ignored = false;
	qp->requester.resume_at = 0;
	qp->requester.ack_deadline = 0;
}

/* Begins a new attempt, from the oldest request. */
void shca_retry_go_back(struct shca_qp *qp);
void shca_retry_pause(struct shca_qp *qp, uint64_t delay);
/* Call whenever the requester returns with a request outstanding. */
void shca_retry_start_timer(struct shca_qp *qp);
/* A response has come, so the ACK timeout and the retry count start afresh. */
void shca_retry_progress(struct shca_qp *qp);
/* These three use up a retry, and fail the request if none is left. */
void shca_retry_now(struct shca_qp *qp);
void shca_retry_not_ready(struct shca_qp *qp, const struct shca_response *response);
void shca_retry_time_out(struct shca_qp *qp);
/* A card would get no response, so nothing happens until the timeout. */
void shca_retry_no_response(struct shca_qp *qp, const struct shca_response *response);

#endif
