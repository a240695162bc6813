/*
 * The fast path of an RDMA write through a peer mapping. Its latency is little more than the time
 * of its checks, so it has code of its own.
 *
 * Threads: as in fast_path.h.
 */
#ifndef SHCA_DEVICE_MAPPED_WRITE_H
#define SHCA_DEVICE_MAPPED_WRITE_H

#include "emulator/device/fast_path.h"
#include "emulator/device/peer_mappings.h"

/* A guess, which shca_mapped_write() checks. */
static inline bool shca_is_mapped_write(const struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	return wr->opcode == IBV_WR_RDMA_WRITE && wr->num_sge == 1 &&
	       shca_export_of(qp->local.proc, wr->wr.rdma.rkey);
}

/* As shca_fast_path_post(), for an RC QP that takes an SGE. */
bool shca_mapped_write(struct shca_qp *qp, const struct ibv_send_wr *wr,
		       enum shca_fast_path_context context);

#endif
