/*
 * The requester: executes a QP's send queue through the link, and keeps its PSNs, retries and
 * timers as a card does.
 *
 * Threads: the caller holds the QP's lock, is not in an access section, and calls
 * shca_proc_serve_pending() later.
 */
#ifndef SHCA_DEVICE_REQUESTER_H
#define SHCA_DEVICE_REQUESTER_H

#include "emulator/device/qp.h"
#include "emulator/device/responder.h"

void shca_requester_init(struct shca_qp *qp);
/* The requests from @first on have been posted, in one call. */
void shca_requester_doorbell(struct shca_qp *qp, uint32_t first);
/* The QP's state or attributes have changed. */
void shca_requester_restart(struct shca_qp *qp);
/* What the link was waiting for has happened. */
void shca_requester_resume(struct shca_qp *qp);
/* The link has lost, or may have lost, what was outstanding, and can be tried again. */
void shca_requester_relink(struct shca_qp *qp);
/* Takes a response to @attempt that the link could not return from `transmit`. */
void shca_requester_response(struct shca_qp *qp, uint32_t attempt,
			     const struct shca_response *response);
/* Takes a part of the data for the RDMA read at @psn. */
void shca_requester_fetch(struct shca_qp *qp, uint32_t attempt, uint32_t psn, uint32_t offset,
			  uint32_t length, const uint8_t *bytes);
/* After an RNR NAK, when no outstanding request has been executed: frees their PSNs again. */
void shca_requester_take_back(struct shca_qp *qp);
/* Keeps @cause, to tell why the request got no response if it runs out of retries. */
void shca_requester_note_silence(struct shca_qp *qp, const struct shca_cause *cause);

/* Puts the completion of the request at @position in the CQ, if it is to have one. */
void shca_request_report(struct shca_qp *qp, uint32_t position);
/* Puts the QP in error, and flushes both queues. Returns the number of flushed requests. */
uint32_t shca_qp_enter_error(struct shca_qp *qp);
/* Completes every request as flushed, and returns their number. */
uint32_t shca_requester_flush(struct shca_qp *qp);
/* Forgets every request. */
void shca_requester_reset(struct shca_qp *qp);

/*
 * A card sends datagrams at once, so a program may destroy the QP right after posting them. Waits
 * briefly for the link to take the remaining requests, and drops the QP's lock meanwhile.
 */
void shca_requester_linger(struct shca_qp *qp);

#endif
