/*
 * Merges short RDMA writes that follow each other in a send queue into one handover. No write waits
 * for another to be posted: it would be lost if its process were killed, and late if that stopped.
 *
 * Threads: as in requester.h.
 */
#ifndef SHCA_DEVICE_MERGE_H
#define SHCA_DEVICE_MERGE_H

#include "emulator/device/qp.h"

static inline bool shca_is_short_write(enum ibv_wr_opcode opcode, uint64_t length)
{
	return opcode == IBV_WR_RDMA_WRITE && length && length <= 256;
}

/* Executes the first requests of the queue if they can be merged. The caller executes the rest. */
void shca_merge_run(struct shca_qp *qp);

#endif
