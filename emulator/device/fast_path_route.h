/*
 * What fast_path.c and merge.c share: the steps of the requester and the responder that remain for
 * a request on an open route.
 *
 * Threads: the QP's lock is held, in the access section of @hazard.
 */
#ifndef SHCA_DEVICE_FAST_PATH_ROUTE_H
#define SHCA_DEVICE_FAST_PATH_ROUTE_H

#include "emulator/device/hooks.h"
#include "emulator/device/keys.h"
#include "emulator/device/port.h"
#include "emulator/device/qp.h"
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

#endif
