/*
 * What fast_path.c, mapped_write.c and merge.c share: the steps of the requester and the responder
 * that remain for a request on an open route.
 *
 * Threads: the QP's lock is held, in the access section of @hazard.
 */
#ifndef SHCA_DEVICE_FAST_PATH_ROUTE_H
#define SHCA_DEVICE_FAST_PATH_ROUTE_H

#include "emulator/device/fast_path.h"
#include "emulator/device/hooks.h"
#include "emulator/device/keys.h"
#include "emulator/device/port.h"
#include "emulator/device/qp.h"
#include "emulator/device/request.h"
#include "emulator/device/responder_state.h"
#include "emulator/device/section.h"

/* Needs no section. */
static inline bool shca_route_is_open(const struct shca_qp *qp)
{
	const struct shca_proc *proc = qp->local.proc;

	return shca_likely(qp->route.target && !qp->link.stream &&
			   shca_qp_state(qp) == IBV_QPS_RTS &&
			   !shca_has_faults(proc->fabric, proc->self));
}

/* shca_send_begin() takes the QP's lock, so no batch can begin while the caller holds it. */
static inline bool shca_route_is_in_turn(struct shca_qp *qp, enum shca_fast_path_context context)
{
	if (context == SHCA_FAST_PATH_IN_BATCH)
		return qp->sq.resets == shca_load_relaxed(&qp->local.shared->qp.resets);
	shca_store_relaxed(&qp->posts, shca_load_relaxed(&qp->posts) + 1);
	return !shca_lock_is_held(&qp->post_lock);
}

/* Would a request start at once, with no earlier request to wait for? Needs no section. */
static inline bool shca_route_is_clear(struct shca_qp *qp, enum shca_fast_path_context context)
{
	const struct shca_send_queue *sq = &qp->sq;

	return shca_likely(shca_route_is_in_turn(qp, context) && sq->done == sq->written &&
			   shca_route_is_open(qp) &&
			   sq->written - shca_load_acquire(&sq->polled) < qp->cap.max_send_wr);
}

static inline struct shca_shared_proc *shca_route_owner(const struct shca_qp *qp)
{
	return &qp->local.proc->fabric->process[qp->route.owner];
}

/*
 * The part of the responder's admission that can differ from one message to the next. Arms the
 * reader, and sets @resets to the target's count.
 */
static inline bool shca_route_admits(const struct shca_qp *qp, struct shca_hazard *hazard,
				     uint8_t *resets)
{
	const struct shca_fast_path_route *route = &qp->route;
	const struct shca_shared_proc *owner = shca_route_owner(qp);
	const struct shca_shared_qp *target = &route->target->qp;

	shca_section_again(hazard, route->owner, owner);
	*resets = atomic_load(&target->resets);
	return shca_likely(
		atomic_load(&route->target->number) == route->qpn &&
		shca_still_receives(target, *resets) &&
		atomic_load(&route->target->changes) == route->stamp &&
		shca_process_is_alive(owner) && !shca_has_faults(qp->local.proc->fabric, owner) &&
		shca_load_acquire(&target->expected_psn) == qp->requester.next_psn &&
		!target->receiving && !target->received && target->link <= SHCA_LINK_DIRECT);
}

/* Finds the memory that a write of @length bytes goes to, if nothing is in doubt. */
static inline bool shca_route_allows_write(const struct shca_qp *qp, uint32_t rkey, uint64_t iova,
					   uint32_t length, struct shca_range *range)
{
	const struct shca_shared_qp *target = &qp->route.target->qp;
	struct shca_access access = { rkey, IBV_ACCESS_REMOTE_WRITE, iova, length, target->pd, 0 };
	struct shca_span span;

	if (shca_unlikely(!(target->access & IBV_ACCESS_REMOTE_WRITE) ||
			  !shca_key_plainly_allows(qp->local.proc->fabric, &access, &span)))
		return false;
	*range = (struct shca_range){ span.addr, length, span.region };
	return true;
}

/* Only the first @done bytes of the next message are in place. The general path resumes there. */
static inline void shca_route_leave_unfinished(const struct shca_qp *qp, uint8_t resets,
					       uint32_t done)
{
	struct shca_shared_qp *target = &qp->route.target->qp;

	if (atomic_load(&target->resets) == resets)
		target->received = done;
}

/* A message of @length bytes has been executed. */
static inline void shca_route_advance(struct shca_qp *qp, uint8_t resets, uint32_t length)
{
	struct shca_shared_qp *target = &qp->route.target->qp;
	uint32_t packets = shca_packet_count(length, target->log_mtu);

	qp->requester.next_psn = (qp->requester.next_psn + packets) & SHCA_PSN_MASK;
	shca_expect_next(target, resets, qp->requester.next_psn, packets);
}

static inline void shca_route_count(const struct shca_qp *qp, struct shca_hazard *hazard,
				    uint32_t length)
{
	shca_store_relaxed(&hazard->fast_path_requests,
			   shca_load_relaxed(&hazard->fast_path_requests) + 1);
	shca_count_acknowledged(qp->local.proc->fabric, hazard, qp->local.shared,
				qp->route.target->port, length);
}

/* Enters the request in the send queue as already acknowledged. */
static inline void shca_route_complete(struct shca_qp *qp, const struct ibv_send_wr *wr,
				       uint32_t length)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_wqe *wqe;

	shca_send_rewind(qp);
	wqe = shca_wqe_at(sq, sq->written);
	wqe->wr_id = wr->wr_id;
	wqe->index = sq->written;
	wqe->opcode = wr->opcode;
	wqe->segment.op = wr->opcode == IBV_WR_RDMA_WRITE ? SHCA_OP_WRITE : SHCA_OP_SEND;
	wqe->flags = qp->signal_all ? IBV_SEND_SIGNALED : wr->send_flags & IBV_SEND_SIGNALED;
	sq->posted = ++sq->written;
	shca_send_tally(qp, wr->opcode, length);
	shca_request_complete(qp, SHCA_OK);
}

/*
 * Ends the section and the attempt at @wr, which has been @carried, or else has its first @done
 * bytes in place. Returns false if the caller still has to post it.
 */
static inline bool shca_route_finish(struct shca_qp *qp, const struct ibv_send_wr *wr,
				     struct shca_hazard *hazard, bool carried, uint32_t done)
{
	uint32_t length = shca_wr_length(wr);

	if (shca_unlikely(!carried)) {
		shca_section_end(hazard);
		shca_request_end(qp);
		/* Or another thread's request could resume where this one has ended. */
		if (done)
			shca_send_at_once(qp, wr);
		return done;
	}
	shca_route_count(qp, hazard, length);
	shca_section_end_for_now(hazard);
	shca_route_complete(qp, wr, length);
	shca_request_end(qp);
	return true;
}

#endif
