/*
 * The fast path: a short cut for the commonest requests of an RC QP on the direct link, which are
 * sends and writes that need no system call: they are staged, mapped or handed over.
 *
 * Most checks of the requester and the responder are the same for every message between two QPs.
 * Once one message has passed them, the fast path skips them until either QP is modified. The fast
 * path never fails a request: in any doubt it leaves the request to the general path, which alone
 * refuses, retries and explains. --check, --trace and fault rules turn the fast path off.
 *
 * Threads: see each function.
 */
#ifndef SHCA_DEVICE_FAST_PATH_H
#define SHCA_DEVICE_FAST_PATH_H

#include "emulator/device/qp.h"

/* Call before the responder runs for the QP @qpn. The result goes to shca_fast_path_open(). */
static inline uint32_t shca_fast_path_stamp(struct shca_fabric *fabric, uint32_t qpn)
{
	return atomic_load(&fabric->object[shca_object_index(qpn)].changes);
}

/* In the section in which the responder has acknowledged a request of @qp, whose lock is held. */
void shca_fast_path_open(struct shca_qp *qp, uint32_t stamp);

enum shca_fast_path_context {
	/* No lock is held. After a success, call shca_proc_serve_pending(). */
	SHCA_FAST_PATH_ALONE,
	/* In place of shca_send_add(), if the batch can no longer be aborted. */
	SHCA_FAST_PATH_IN_BATCH,
};

/* Returns true if @wr is posted, and then nearly always complete. wr->next is only a hint. */
bool shca_fast_path_post(struct shca_qp *qp, const struct ibv_send_wr *wr,
			 enum shca_fast_path_context context);

#endif
