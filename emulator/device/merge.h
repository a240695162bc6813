/*
 * Merges short RDMA writes that follow each other in a send queue into one handover.
 *
 * Writes that are posted one by one can be merged only if they wait for each other. That happens
 * only in a stream that keeps the target's library thread busy, where a card would have a backlog
 * too, and only to unsignalled writes. They go out with the QP's next other request; when the
 * process polls, posts elsewhere, changes a QP or a key, or exits; or when the QP's timer fires.
 *
 * Threads: as in requester.h.
 */
#ifndef SHCA_DEVICE_MERGE_H
#define SHCA_DEVICE_MERGE_H

#include "emulator/device/qp.h"

/* So many short writes in a row make a stream. */
#define SHCA_WRITE_STREAM 16

static inline bool shca_is_short_write(enum ibv_wr_opcode opcode, uint64_t length)
{
	return opcode == IBV_WR_RDMA_WRITE && length && length <= 256;
}

/* Call for each request as it is posted. */
static inline void shca_merge_note_post(struct shca_qp *qp, enum ibv_wr_opcode opcode,
					uint64_t length)
{
	int32_t *in_a_row = &qp->merge.in_a_row;

	if (shca_is_short_write(opcode, length))
		*in_a_row += *in_a_row < SHCA_WRITE_STREAM;
	else if (*in_a_row > 0)
		*in_a_row = 0;
}

/* Is the QP in a stream of writes, of which the next should go to the send queue to wait? */
bool shca_merge_is_in_stream(const struct shca_qp *qp);

/* The requests from @first on have been posted. Returns true if they are to wait. */
bool shca_merge_holds(struct shca_qp *qp, uint32_t first);

/*
 * Ends any waiting, and executes the first requests of the queue if they can be merged. The caller
 * executes the rest, and only then clears proc->holding.
 */
void shca_merge_run(struct shca_qp *qp);

#endif
