/* Polling a CQ: turns its tokens into the completions of the queues that they name. */
#include "emulator/device/opcode.h"
#include "emulator/device/qp.h"
#include "emulator/layout/names.h"

#define STREAM 64	    /* receives in a row */
#define HOLD_BACK_PAUSES 24 /* about half a microsecond */
/* A thread that has marked the CQ may be kept in a signal handler for ever. */
#define MARK_PATIENCE_NS 100000000ULL
#define MARK_SPINS 200

static void reap_send(struct shca_qp *qp, uint16_t slot, struct ibv_wc *wc, uint64_t *time)
{
	const struct shca_wqe *wqe = shca_wqe_in(&qp->sq, slot);
	const struct shca_opcode_facts *facts = shca_opcode_facts(wqe->opcode);

	*wc = (struct ibv_wc){ .wr_id = wqe->wr_id, .qp_num = qp->local.number };
	if (wqe->status == SHCA_OK) {
		wc->opcode = facts->completion;
		wc->wc_flags = facts->flags & SHCA_SEGMENT_IMM ? IBV_WC_WITH_IMM : 0;
		wc->byte_len = shca_op_is_rd_atomic(facts->op) ? wqe->length : 0;
	} else {
		wc->status = shca_status_facts(wqe->status)->status;
		wc->vendor_err = shca_status_facts(wqe->status)->vendor_err;
	}
	if (time)
		*time = wqe->time;
	shca_store_release(&qp->sq.polled, wqe->index + 1);
}

static bool has_mark(const struct shca_cq *cq, size_t first, size_t end, uint64_t up_to)
{
	for (size_t i = first; i < end; i++)
		if (atomic_load(&cq->mark[i]) - 1 <= up_to)
			return true;
	return false;
}

static bool is_behind_a_mark(const struct shca_cq *cq, uint64_t position)
{
	return has_mark(cq, 0, SHCA_CQ_USUAL_MARKS, position) ||
	       (atomic_load(&cq->has_many_marks) &&
		has_mark(cq, SHCA_CQ_USUAL_MARKS, SHCA_CQ_MARKS, position));
}

/* Waits until the marks that are there now have been removed. */
static SHCA_COLD void await_marks(struct shca_cq *cq)
{
	struct shca_proc *proc = cq->local.proc;
	uint64_t deadline = shca_now(proc) + MARK_PATIENCE_NS;

	for (size_t i = 0; i < SHCA_CQ_MARKS; i++) {
		uint64_t seen = atomic_load(&cq->mark[i]);

		for (int spins = 0; seen && atomic_load(&cq->mark[i]) == seen; spins++) {
			if (spins < MARK_SPINS)
				shca_pause(1);
			else if (shca_now(proc) > deadline)
				return;
			else
				proc->system->yield();
		}
	}
}

/* A peer that was held up can add a token after its QP has been destroyed. */
static struct shca_local *source_of(struct shca_cq *cq, uint64_t token)
{
	struct shca_proc *proc = cq->local.proc;
	uint32_t number = shca_token_number(token);

	if (shca_unlikely(!shca_object_find(proc->fabric, number)))
		return NULL;
	return shca_load_acquire(&proc->local[shca_object_index(number)]);
}

/* Guesses whether the QP is receiving a stream, which is likely if it posts no replies. */
static void foresee(struct shca_cq *cq, struct shca_qp *qp)
{
	uint32_t posts = shca_load_relaxed(&qp->posts);

	qp->since_last_post =
		posts == qp->posts_seen ? shca_min(qp->since_last_post + 1, STREAM) : 0;
	qp->posts_seen = posts;
	cq->in_stream = qp->since_last_post == STREAM;
}

/* Reading the cache lines that the sender is writing slows the sender, so let it get ahead. */
static void hold_back(struct shca_cq *cq)
{
	shca_store_relaxed(&cq->caught_up, false);
	shca_pause(HOLD_BACK_PAUSES);
}

static enum shca_reaped reap(struct shca_cq *cq, uint64_t token, struct ibv_wc *wc, uint64_t *time)
{
	struct shca_local *source = source_of(cq, token);

	if (shca_unlikely(!source))
		return SHCA_REAPED_NOTHING;
	if (shca_token_kind(token) != SHCA_TOKEN_SEND) {
		enum shca_reaped reaped =
			shca_recv_reap(source, cq, shca_token_slot(token), wc, time);

		if (source->recv->ordered)
			foresee(cq, shca_container_of(source, struct shca_qp, local));
		return reaped;
	}
	reap_send(shca_container_of(source, struct shca_qp, local), shca_token_slot(token), wc,
		  time);
	return SHCA_REAPED;
}

/* Prefetches the slots of a batch together, so that the cache misses overlap. */
static void fetch_receives(struct shca_cq *cq, int count)
{
	uint64_t head = shca_cq_head(cq), token;

	for (int i = 1; i < count && (token = shca_cq_token_at(cq, head + i)); i++) {
		struct shca_local *source =
			shca_token_kind(token) != SHCA_TOKEN_SEND ? source_of(cq, token) : NULL;

		if (source)
			shca_prefetch_to_write(&source->recv->ring->slot[shca_token_slot(token)]);
	}
}

/* A sealed ring looks filled, and the head moves before the ring does. */
static bool is_empty(struct shca_cq *cq)
{
	struct shca_cq_ring *ring = shca_load_acquire(&cq->ring);
	uint64_t head = shca_cq_head(cq);

	return !shca_ring_is_filled(ring, head) && !shca_load_relaxed(&ring->next) &&
	       shca_cq_head(cq) == head;
}

static SHCA_FLAT __attribute__((noinline)) int take(struct shca_cq *cq, int count,
						    struct ibv_wc *wc, uint64_t *times)
{
	const void *likely_slot = shca_load_relaxed(&cq->likely_slot);
	uint64_t head, token;
	int got = 0;

	/*
	 * Not while the CQ is empty, or the sender would have to fetch the slot back. A prefetch of
	 * NULL would walk the page tables each time.
	 */
	if (likely_slot)
		shca_prefetch_to_write(likely_slot);
	shca_lock_take(&cq->lock);
	fetch_receives(cq, count);
	for (head = shca_cq_head(cq); got < count && (token = shca_cq_token_at(cq, head));) {
		enum shca_reaped reaped;

		if (shca_token_kind(token) != SHCA_TOKEN_SEND && is_behind_a_mark(cq, head))
			break;
		reaped = reap(cq, token, &wc[got], times ? &times[got] : NULL);

		got += reaped != SHCA_REAPED_NOTHING;
		if (shca_likely(reaped != SHCA_REAPED_EARLIER))
			shca_cq_move_head(cq, ++head);
	}
	shca_store_relaxed(&cq->caught_up, cq->in_stream && got < count);
	shca_lock_give(&cq->lock);
	return got;
}

static __attribute__((noinline)) int poll_closely(struct shca_cq *cq, int count, struct ibv_wc *wc,
						  uint64_t *times)
{
	int got;

	if (shca_unlikely(shca_load_relaxed(&cq->caught_up)))
		hold_back(cq);
	got = is_empty(cq) ? 0 : take(cq, count, wc, times);
	/* The program may know of a reply from another CQ, so "empty" waits for the marks too. */
	if (!got) {
		if (shca_unlikely(is_behind_a_mark(cq, UINT64_MAX - 1)))
			await_marks(cq);
		got = is_empty(cq) ? 0 : take(cq, count, wc, times);
	}
	return got;
}

SHCA_FLAT int shca_cq_poll(struct shca_cq *cq, int count, struct ibv_wc *wc, uint64_t *times)
{
	bool is_quiet = !shca_load_relaxed(&cq->caught_up) &&
			!is_behind_a_mark(cq, UINT64_MAX - 1) && is_empty(cq);
	int got = is_quiet ? 0 : poll_closely(cq, count, wc, times);

	/* Last, so that the cause of a failed completion is out before the program sees it. */
	shca_proc_serve_pending(cq->local.proc);
	return got;
}
