#include "emulator/device/qp.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/device/cause.h"
#include "emulator/device/hooks.h"
#include "emulator/device/qp_sizes.h"
#include "emulator/device/region.h"
#include "emulator/device/requester.h"
#include "emulator/device/section.h"

static const char create_call[] = "ibv_create_qp";

struct shca_qp *shca_qp_acquire(struct shca_proc *proc, uint32_t number)
{
	struct shca_local *local;
	struct shca_qp *qp;

	pthread_mutex_lock(&proc->lock);
	local = atomic_load(&proc->local[shca_object_index(number)]);
	if (!local || local->number != number || local->shared->kind != SHCA_OBJECT_QP)
		return NULL;
	qp = shca_container_of(local, struct shca_qp, local);
	shca_lock_take(&qp->lock);
	return qp;
}

void shca_qp_release(struct shca_proc *proc, struct shca_qp *qp)
{
	if (qp)
		shca_lock_give(&qp->lock);
	pthread_mutex_unlock(&proc->lock);
}

static int create_queues(struct shca_qp *qp, const struct shca_qp_spec *spec)
{
	struct shca_send_queue *sq = &qp->sq;
	struct shca_object *shared = qp->local.shared;
	size_t tail =
		shca_max(qp->cap.max_send_sge * sizeof(struct shca_sge), qp->cap.max_inline_data);

	sq->depth = qp->cap.max_send_wr ? 1U << shca_log2_up(qp->cap.max_send_wr) : 0;
	sq->stride = shca_align_up(
		sizeof(struct shca_wqe) + shca_max(tail, sizeof(struct shca_bind)), 64);
	if (sq->depth) {
		sq->wqes = shca_heap_alloc(&qp->local.proc->heap, (size_t)sq->depth * sq->stride,
					   &sq->block);
		if (!sq->wqes)
			return ENOMEM;
	}
	if (!spec->recv_cq)
		return 0;
	shared->queue.cq = spec->recv_cq->local.number;
	shared->qp.recv_queue = spec->srq ? spec->srq->number : qp->local.number;
	qp->local.recv = spec->srq ? spec->srq->recv : &qp->own_queue;
	if (spec->srq)
		return 0;
	return shca_recv_queue_create(&qp->own_queue, &qp->local, spec->pd, qp->cap.max_recv_wr,
				      shca_max(qp->cap.max_recv_sge, 1));
}

void shca_qp_report_failure(struct shca_qp *qp)
{
	const struct shca_shared_qp *shared = &qp->local.shared->qp;

	if (shared->refusal == SHCA_OK || qp->failure_reported)
		return;
	qp->failure_reported = true;
	shca_explain(qp->local.proc, SHCA_LEVEL_ERROR, NULL, 0,
		     "QP %#x: an incoming request put it in error (%s): %.*s", qp->local.number,
		     !shared->refusal_event			     ? "its receive failed"
		     : shared->refusal_event == IBV_EVENT_QP_REQ_ERR ? "IBV_EVENT_QP_REQ_ERR"
								     : "IBV_EVENT_QP_ACCESS_ERR",
		     (int)sizeof(shared->failure.text) - 1, shared->failure.text);
	if (shared->refusal_event)
		qp->local.raise(&qp->local, shared->refusal_event);
}

static void serve(struct shca_local *local, uint32_t pending)
{
	struct shca_qp *qp = shca_container_of(local, struct shca_qp, local);

	shca_lock_take(&qp->lock);
	if (pending & SHCA_PENDING_ESTABLISHED)
		local->raise(local, IBV_EVENT_COMM_EST);
	if (pending & SHCA_PENDING_FAILED)
		shca_qp_report_failure(qp);
	if (pending & SHCA_PENDING_FATAL && shca_qp_state(qp) != IBV_QPS_RESET) {
		if (!local->proc->fatal && shca_qp_state(qp) != IBV_QPS_ERR)
			local->raise(local, IBV_EVENT_QP_FATAL);
		shca_qp_enter_error(qp);
	}
	if (pending & SHCA_PENDING_REMOVED && shca_qp_state(qp) != IBV_QPS_RESET)
		shca_qp_enter_error(qp);
	if (pending & SHCA_PENDING_RECOVER && local->recv)
		shca_recv_recover(local, qp->recv_cq);
	if (shca_qp_state(qp) == IBV_QPS_ERR)
		shca_qp_enter_error(qp);
	else if (pending & (SHCA_PENDING_RESUME | SHCA_PENDING_RECOVER))
		shca_requester_resume(qp);
	shca_lock_give(&qp->lock);
}

int shca_qp_create(struct shca_qp *qp, struct shca_proc *proc, const struct shca_qp_spec *spec)
{
	int err = shca_qp_grant_sizes(qp, proc, spec);

	if (err)
		return err;
	if (shca_local_create(&qp->local, proc, SHCA_OBJECT_QP, spec->device))
		return shca_refuse(proc, create_call, ENOMEM, SHCA_NO_OBJECTS);
	if (create_queues(qp, spec)) {
		shca_retire(proc, &qp->local, qp->sq.block);
		return shca_refuse(proc, create_call, ENOMEM, SHCA_NO_QUEUE_MEMORY);
	}
	qp->type = spec->type;
	qp->send_cq = spec->send_cq;
	qp->recv_cq = spec->recv_cq;
	qp->signal_all = spec->signal_all;
	qp->local.serve = serve;
	qp->local.shared->qp.type = spec->type;
	qp->local.shared->qp.pd = spec->pd;
	qp->local.shared->listing.send_cq = spec->send_cq ? spec->send_cq->local.number : 0;
	qp->local.shared->qp.ordinal = atomic_fetch_add(&proc->qps_made, 1);
	shca_requester_init(qp);
	shca_local_publish(&qp->local);
	return 0;
}

/* Returns the number of receives that it has dropped. */
static uint32_t purge(struct shca_qp *qp, struct shca_cq *cq, bool receives)
{
	uint32_t dropped;

	if (!cq)
		return 0;
	shca_lock_take(&cq->lock);
	dropped = receives ? shca_recv_discard(&qp->local) : 0;
	shca_cq_purge(cq, qp->local.number);
	shca_lock_give(&cq->lock);
	return dropped;
}

/* Like mlx5, drops the QP's completions that have not been polled. */
void shca_qp_reset(struct shca_qp *qp)
{
	struct shca_shared_qp *shared = &qp->local.shared->qp;
	uint32_t dropped;

	/* A card raises the events of an error at once, so a quick reset must not swallow them. */
	if (shca_qp_state(qp) == IBV_QPS_ERR) {
		shca_qp_report_failure(qp);
		shca_qp_enter_error(qp);
	}
	atomic_store(&shared->state, IBV_QPS_RESET);
	atomic_fetch_add(&shared->resets, 1);
	atomic_fetch_add(&qp->local.shared->changes, 1);
	shca_quiesce(qp->local.proc);
	shca_qp_release_foreign_receive(qp);
	dropped = purge(qp, qp->recv_cq, true);
	purge(qp, qp->send_cq, false);
	if (shca_is_checked(qp->local.proc))
		qp->local.proc->hooks->resetting(qp, dropped);
	shca_requester_reset(qp);

	shared->received = 0;
	shared->receiving = 0;
	shared->refusal = SHCA_OK;
	shared->established = 0;
	shared->link = SHCA_LINK_NONE;
	memset(&qp->attr, 0, sizeof(qp->attr));
	qp->was_in_rts = false;
	qp->flushed = false;
	qp->failure_reported = false;
}

void shca_qp_destroy(struct shca_qp *qp)
{
	struct shca_proc *proc = qp->local.proc;

	shca_lock_take(&qp->lock);
	shca_requester_linger(qp);
	shca_qp_reset(qp);
	shca_lock_give(&qp->lock);
	shca_local_withdraw(&qp->local, &qp->requester.timer);
	/* Again: a held-up sender may have added an entry, and a poll may still be using it. */
	purge(qp, qp->recv_cq, false);
	if (qp->send_cq)
		shca_cq_give_up_mark(qp->send_cq, qp->local.number);

	shca_heap_free(&proc->heap, qp->sq.block);
	shca_retire(proc, &qp->local, qp->own_queue.block);
	free(qp->requester.no_response_cause);
	free(qp->check_notes);
	shca_proc_serve_pending(proc);
}

int shca_qp_post_recv(struct shca_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	static const char call[] = "ibv_post_recv";
	struct shca_proc *proc = qp->local.proc;
	int err;

	if (shca_unlikely(!shca_qp_has_own_queue(qp) || shca_qp_state(qp) == IBV_QPS_RESET)) {
		*bad_wr = wr;
		/* To mlx5, a queue that the QP does not have is a full one. */
		return shca_refuse(proc, call, shca_qp_has_own_queue(qp) ? EINVAL : ENOMEM,
				   "QP %#x %s", qp->local.number,
				   shca_qp_has_own_queue(qp)
					   ? "is in state RESET. Move it to INIT first."
					   : "has no receive queue of its own. Post to the SRQ.");
	}
	err = shca_recv_post(&qp->own_queue, call, wr, bad_wr);
	/* If the QP goes to error after this check, the flush comes after the post. */
	if (shca_unlikely(shca_qp_state(qp) == IBV_QPS_ERR)) {
		shca_notify(proc, qp->local.shared, 0);
		shca_proc_serve_pending(proc);
	}
	return err;
}
