/* Posting to the send queue. requester.c executes what is posted. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "emulator/device/cause.h"
#include "emulator/device/hooks.h"
#include "emulator/device/opcode.h"
#include "emulator/device/qp_sizes.h"
#include "emulator/device/region.h"
#include "emulator/device/requester.h"

/* In a Q_Key: use the QP's own instead. */
#define OWN_QKEY 0x80000000U
/* As set_bind_wr() in providers/mlx5/qp.c. */
#define LONGEST_WINDOW (1ULL << 31)

static const char call[] = "ibv_post_send";

/* mlx5 obeys the flag for a read or an atomic too, which then cannot succeed. */
static bool is_inline(const struct ibv_send_wr *wr, const struct shca_opcode_facts *facts)
{
	return wr->send_flags & IBV_SEND_INLINE && !facts->local &&
	       facts->op != SHCA_OP_ATOMIC_WRITE;
}

int shca_send_check_sges(struct shca_qp *qp, int count)
{
	if (shca_likely((uint32_t)count <= qp->cap.max_send_sge))
		return 0;
	return shca_refuse(qp->local.proc, call, ENOMEM,
			   "QP %#x: the request has %d SGEs, but the QP was created for %u "
			   "(max_send_sge).",
			   qp->local.number, count, qp->cap.max_send_sge);
}

/* As set_qp_operational_state() in providers/mlx5/verbs.c, which makes the queue look full. */
static SHCA_COLD int refuse_early(struct shca_qp *qp)
{
	if (!qp->send_cq)
		return shca_refuse(qp->local.proc, call, ENOMEM,
				   "QP %#x is an XRC target, which cannot send.", qp->local.number);
	/* Healthy programs, such as Ceph, do this to a connection that was never made. */
	if (shca_qp_state(qp) == IBV_QPS_ERR)
		return shca_refuse_limit(
			qp->local.proc, call, ENOMEM,
			"QP %#x went to ERR without reaching RTS, so it takes no request, "
			"not even one that marks the end of a flush.",
			qp->local.number);
	return shca_refuse(qp->local.proc, call, ENOMEM,
			   "QP %#x is in state %s. Move it to RTS first.", qp->local.number,
			   shca_qp_state_name(shca_qp_state(qp)));
}

static SHCA_COLD int refuse_full_queue(struct shca_qp *qp)
{
	struct shca_proc *proc = qp->local.proc;

	shca_store_relaxed(&qp->tally.refused_at, shca_clock(proc));
	shca_store_relaxed(&qp->tally.refused_thread, proc->system->thread_id());
	return shca_refuse_limit(proc, call, ENOMEM,
				 "QP %#x: the send queue is full with %u requests (max_send_wr). A "
				 "slot is free only once its completion, or a later signalled one, "
				 "has been polled.",
				 qp->local.number, qp->cap.max_send_wr);
}

static int check_room(struct shca_qp *qp, const struct ibv_send_wr *wr,
		      const struct shca_opcode_facts *facts)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_send_queue *sq = &qp->sq;

	if (sq->written - shca_load_acquire(&sq->polled) >= qp->cap.max_send_wr)
		return refuse_full_queue(qp);
	if (is_inline(wr, facts) && shca_wr_length(wr) > qp->cap.max_inline_data)
		return shca_refuse(proc, call, ENOMEM,
				   "QP %#x: the request has %" PRIu64 " B of inline data, but the "
				   "QP was created for %u (max_inline_data).",
				   qp->local.number, shca_wr_length(wr), qp->cap.max_inline_data);
	return 0;
}

static int check(struct shca_qp *qp, const struct ibv_send_wr *wr,
		 const struct shca_opcode_facts *facts, const struct shca_path *path)
{
	struct shca_proc *proc = qp->local.proc;

	if (shca_unlikely(!qp->send_cq || !shca_load_relaxed(&qp->was_in_rts)))
		return refuse_early(qp);
	if (!facts)
		return shca_refuse(proc, call, EINVAL, "QP %#x: the device has no opcode %d.",
				   qp->local.number, wr->opcode);
	if (qp->type == IBV_QPT_UD && facts->op == SHCA_OP_SEND && !facts->local && !path)
		return shca_refuse(proc, call, EINVAL,
				   "QP %#x: a UD send needs an address handle in wr.ud.ah.",
				   qp->local.number);
	if (wr->opcode == IBV_WR_ATOMIC_WRITE && (wr->num_sge != 1 || shca_wr_length(wr) != 8))
		return shca_refuse(proc, call, EINVAL,
				   "QP %#x: an atomic write takes one SGE of 8 B.",
				   qp->local.number);
	if (wr->opcode == IBV_WR_BIND_MW && wr->bind_mw.bind_info.length > LONGEST_WINDOW)
		return shca_refuse(proc, call, EOPNOTSUPP,
				   "QP %#x: the window has %" PRIu64
				   " B, but can have 2 GiB at most.",
				   qp->local.number, wr->bind_mw.bind_info.length);
	if (wr->opcode >= IBV_WR_RDMA_READ && shca_require_for_request(qp, wr))
		return errno;
	return check_room(qp, wr, facts);
}

static void copy_data(struct shca_wqe *wqe, const struct ibv_send_wr *wr, bool copy_bytes)
{
	uint8_t *tail = shca_wqe_tail(wqe);

	for (int i = 0; i < wr->num_sge; i++) {
		const struct ibv_sge *sge = &wr->sg_list[i];

		/* mlx5 leaves empty SGEs out, so their keys are never checked. */
		if (!sge->length)
			continue;
		if (copy_bytes)
			memcpy(tail + wqe->length, (const void *)sge->addr, sge->length);
		else
			memcpy(tail + wqe->num_sge++ * sizeof(*sge), sge, sizeof(*sge));
		wqe->length += sge->length;
	}
}

static void describe_atomic(struct shca_wqe *wqe, const struct ibv_send_wr *wr)
{
	struct shca_sge *result = shca_wqe_tail(wqe);

	wqe->segment.remote_addr = wr->wr.atomic.remote_addr;
	wqe->segment.rkey = wr->wr.atomic.rkey;
	wqe->segment.operand = wr->wr.atomic.compare_add;
	wqe->segment.swap = wr->wr.atomic.swap;
	copy_data(wqe, wr, wqe->flags & IBV_SEND_INLINE);
	/* mlx5 puts 8 bytes at the first SGE, whatever length it gives. */
	if (wqe->num_sge) {
		wqe->num_sge = 1;
		wqe->length = result->length = sizeof(uint64_t);
	}
}

static void describe_request(struct shca_qp *qp, struct shca_wqe *wqe, const struct ibv_send_wr *wr,
			     const struct shca_opcode_facts *facts, const struct shca_path *path)
{
	struct shca_segment *segment = &wqe->segment;

	if (facts->flags)
		segment->imm = wr->imm_data;
	if (wr->send_flags & IBV_SEND_SOLICITED)
		segment->flags |= SHCA_SEGMENT_SOLICITED;
	if (qp->type == IBV_QPT_XRC_SEND)
		segment->srqn = wr->qp_type.xrc.remote_srqn & 0xffffff;
	if (facts->op == SHCA_OP_COMPARE_SWAP || facts->op == SHCA_OP_FETCH_ADD) {
		describe_atomic(wqe, wr);
		return;
	}
	if (facts->op != SHCA_OP_SEND) {
		segment->remote_addr = wr->wr.rdma.remote_addr;
		segment->rkey = wr->wr.rdma.rkey;
	} else if (path) {
		segment->path = *path;
		segment->dest_qpn = wr->wr.ud.remote_qpn & 0xffffff;
		segment->qkey =
			wr->wr.ud.remote_qkey & OWN_QKEY ? qp->attr.qkey : wr->wr.ud.remote_qkey;
	}
	if (facts->op != SHCA_OP_ATOMIC_WRITE) {
		copy_data(wqe, wr, is_inline(wr, facts));
		return;
	}
	memcpy(&segment->operand, (const void *)wr->sg_list->addr, sizeof(segment->operand));
	wqe->length = sizeof(segment->operand);
}

static void describe_bind(struct shca_wqe *wqe, const struct ibv_send_wr *wr)
{
	const struct ibv_mw_bind_info *info = &wr->bind_mw.bind_info;
	struct shca_bind *bind = shca_wqe_tail(wqe);

	*bind = (struct shca_bind){
		.iova = info->addr,
		.length = info->length,
		.key = (wr->bind_mw.mw->rkey & ~0xffU) | (wr->bind_mw.rkey & 0xff),
		.region = info->mr ? info->mr->lkey : 0,
		.access = info->mw_access_flags,
	};
}

void shca_send_begin(struct shca_qp *qp)
{
	shca_lock_take(&qp->post_lock);
	/* Wait for a request in the fast path, which holds only qp->lock. */
	shca_lock_take(&qp->lock);
	shca_store_relaxed(&qp->posts, shca_load_relaxed(&qp->posts) + 1);
	qp->sq.resets = shca_load_relaxed(&qp->local.shared->qp.resets);
	shca_send_rewind(qp);
	shca_lock_give(&qp->lock);
}

static SHCA_COLD void compare_with_connectx(struct shca_qp *qp, const struct ibv_send_wr *wr,
					    const struct shca_opcode_facts *facts)
{
	const struct ibv_qp_cap *cap = &qp->connectx_cap;

	if (facts->op == SHCA_OP_ATOMIC_WRITE)
		shca_warn_beyond_connectx(qp, "it has no atomic write.");
	else if (qp->sq.written - shca_load_acquire(&qp->sq.polled) >= cap->max_send_wr)
		shca_warn_beyond_connectx(
			qp,
			"its send queue would be full with %u requests. Post no more "
			"than the max_send_wr that ibv_create_qp() writes back.",
			cap->max_send_wr);
	else if (is_inline(wr, facts) && shca_wr_length(wr) > cap->max_inline_data)
		shca_warn_beyond_connectx(
			qp,
			"it would grant %u B of inline data. Post no more than the "
			"max_inline_data that ibv_create_qp() writes back.",
			cap->max_inline_data);
}

int shca_send_add(struct shca_qp *qp, const struct ibv_send_wr *wr, const struct shca_path *path)
{
	const struct shca_opcode_facts *facts = shca_opcode_facts(wr->opcode);
	int err = check(qp, wr, facts, path);
	struct shca_wqe *wqe;

	if (err || !facts)
		return err;
	if (shca_unlikely(shca_load_relaxed(&qp->compared)))
		compare_with_connectx(qp, wr, facts);
	wqe = shca_wqe_at(&qp->sq, qp->sq.written);
	*wqe = (struct shca_wqe){
		.wr_id = wr->wr_id,
		.index = qp->sq.written++,
		.opcode = wr->opcode,
		.flags = (wr->send_flags & (IBV_SEND_FENCE | IBV_SEND_SIGNALED)) |
			 (qp->signal_all ? IBV_SEND_SIGNALED : 0) |
			 (is_inline(wr, facts) ? IBV_SEND_INLINE : 0),
		.segment = { .op = facts->op, .flags = facts->flags },
	};
	if (wr->opcode == IBV_WR_BIND_MW)
		describe_bind(wqe, wr);
	else if (wr->opcode == IBV_WR_LOCAL_INV)
		wqe->segment.imm = wr->invalidate_rkey;
	else
		describe_request(qp, wqe, wr, facts, path);
	return 0;
}

static void submit(struct shca_qp *qp)
{
	struct shca_proc *proc = qp->local.proc;
	bool hooked = shca_is_hooked(proc);
	uint32_t first = qp->sq.posted;

	for (; qp->sq.posted != qp->sq.written; qp->sq.posted++) {
		struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.posted);

		shca_send_tally(qp, wqe->opcode, wqe->length);
		wqe->hooked = hooked;
		if (hooked)
			proc->hooks->posted(qp, wqe);
	}
	shca_requester_doorbell(qp, first);
}

void shca_send_at_once(struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	shca_assert(!shca_send_add(qp, wr, NULL));
	submit(qp);
}

void shca_send_commit(struct shca_qp *qp)
{
	if (qp->sq.posted != qp->sq.written) {
		shca_lock_take(&qp->lock);
		if (qp->sq.resets == shca_load_relaxed(&qp->local.shared->qp.resets))
			submit(qp);
		else
			qp->sq.written = qp->sq.posted;
		shca_lock_give(&qp->lock);
	}
	shca_lock_give(&qp->post_lock);
	shca_proc_serve_pending(qp->local.proc);
}

void shca_send_abort(struct shca_qp *qp)
{
	qp->sq.written = qp->sq.posted;
	shca_lock_give(&qp->post_lock);
}
