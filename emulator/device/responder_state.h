/*
 * What the files of the responder share. responder.c calls admission.c and receive.c, and all three
 * call responder_state.c.
 * Threads:   as in responder.h.
 */
#ifndef SHCA_DEVICE_RESPONDER_STATE_H
#define SHCA_DEVICE_RESPONDER_STATE_H

#include "emulator/device/cause.h"
#include "emulator/device/recv_ring.h"
#include "emulator/device/responder.h"

/* One segment on its way through the responder. */
struct shca_responder {
	struct shca_proc *proc;
	struct shca_fabric *fabric;
	struct shca_hazard *hazard;
	const struct shca_segment *segment;
	struct shca_mover *mover;
	struct shca_response *response;

	uint32_t qpn;
	struct shca_object *qp;
	uint8_t resets;			/* of the QP, when the segment was admitted */
	bool faulty;			/* the QP's owner has fault rules */
	bool duplicate;			/* a read that has been executed before */
	struct shca_object *queue;	/* the QP or SRQ that holds the receives, if any */
	struct shca_recv_ring *ring;	/* of `queue` */
	uint64_t pd;			/* the PD that the rkey must belong to */
	struct shca_shared_proc *owner; /* of the memory */
	struct shca_claim claim;
	uint32_t end_done;
	/* see struct shca_execution */	   /* state is 0 while no receive is claimed */
	uint32_t done;			   /* how many bytes of the segment are in place */
	struct shca_spare_datagram *spare; /* if the receiver could adopt the claim */
	bool has_grh;			   /* the claimed receive has been given its GRH */
};

/* How a stage of the responder ends. */
enum shca_step {
	SHCA_STEP_ON,	     /* go on to the next stage */
	SHCA_STEP_RESPONDED, /* the response is set */
	SHCA_STEP_AGAIN,     /* the owner has changed something; check everything again */
};

static inline bool shca_state_receives(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

/* Can @qp still receive, with no reset since its count was @resets? */
static inline bool shca_still_receives(const struct shca_shared_qp *qp, uint8_t resets)
{
	return shca_state_receives(atomic_load(&qp->state)) && atomic_load(&qp->resets) == resets;
}

/* Does nothing if @qp has been reset since its count was @resets. */
static inline void shca_replace_expected_psn(struct shca_shared_qp *qp, uint8_t resets,
					     uint32_t from, uint32_t to)
{
	if (atomic_load(&qp->resets) == resets)
		atomic_compare_exchange_strong(&qp->expected_psn, &from, to);
}

/* Makes @psn the expected PSN after a message of @packets, unless @qp was reset meanwhile. */
static inline void shca_expect_next(struct shca_shared_qp *qp, uint8_t resets, uint32_t psn,
				    uint32_t packets)
{
	if (atomic_load(&qp->resets) != resets)
		return;
	qp->received = 0;
	qp->executed = shca_min(qp->executed + packets, SHCA_PSN_MASK);
	shca_store_release(&qp->expected_psn, psn & SHCA_PSN_MASK);
}

static inline bool shca_is_datagram(const struct shca_responder *r)
{
	return r->segment->transport == IBV_QPT_UD;
}

static inline bool shca_is_xrc(const struct shca_responder *r)
{
	return r->segment->transport == IBV_QPT_XRC_SEND;
}

static inline bool shca_is_unchanged(const struct shca_responder *r)
{
	return shca_still_receives(&r->qp->qp, r->resets);
}

static inline bool shca_is_last_segment(const struct shca_segment *segment)
{
	return segment->offset + segment->size == segment->length;
}

static inline enum shca_step shca_respond_with(struct shca_responder *r,
					       enum shca_response_kind kind)
{
	r->response->kind = kind;
	return SHCA_STEP_RESPONDED;
}

/* Gives a response of @kind, with a cause. */
#define shca_respond_because(r, kind, ...)                                                         \
	(shca_cause_set(&(r)->response->cause, __VA_ARGS__), shca_respond_with(r, kind))

/* For "%s": the process that owns the QP. */
#define SHCA_TARGET(r) SHCA_WHO((r)->fabric, (r)->qp->owner)

/* admission.c: decides whether the segment is for this QP, and has the expected PSN. */
enum shca_step shca_admit(struct shca_responder *r);

/* responder_state.c */

struct shca_recv_result shca_receive_result(const struct shca_responder *r,
					    enum shca_status status);
/* Returns false if the owner has taken the claim back. Else call shca_report_receive(). */
bool shca_commit_receive(struct shca_responder *r, enum shca_status status, bool staged);
void shca_report_receive(struct shca_responder *r, bool failed);

/* The owner has reset the QP, or put it in error, since the segment was admitted. */
enum shca_step shca_overtaken(struct shca_responder *r);

/*
 * Refuses the request for the cause in r->response, which puts a reliable QP in error. Unless
 * @receive is SHCA_OK, the claimed receive is at fault and completes with that status, and a QP of
 * any type goes to error.
 */
enum shca_step shca_reject(struct shca_responder *r, enum shca_status status,
			   enum shca_status receive);
/* Turns the result of a copy into a step. @receive is as for shca_reject(), for a fault. */
enum shca_step shca_after_move(struct shca_responder *r, enum shca_moved moved,
			       enum shca_status receive);

/* Moves the bytes of the segment that are not in place yet. @receive is as above. */
enum shca_step shca_move_segment(struct shca_responder *r, const struct shca_payload *target,
				 enum shca_status receive);

/* receive.c: the receive that a send, or a write with immediate data, uses up. */

enum shca_step shca_claim_receive(struct shca_responder *r);
/* Puts the segment of a send in the claimed receive, or stages it and sets @staged. */
enum shca_step shca_fill_receive(struct shca_responder *r, bool *staged);

#endif
