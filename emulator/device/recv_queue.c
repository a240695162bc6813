#include "emulator/device/recv_queue.h"

#include <errno.h>
#include <sys/param.h>

#include "emulator/device/cause.h"
#include "emulator/device/cq_ring.h"
#include "emulator/device/hooks.h"
#include "emulator/device/keys.h"
#include "emulator/device/payload.h"
#include "emulator/device/recv_ring.h"
#include "emulator/device/section.h"

#define NO_SLOT UINT16_MAX
/* One spare slot is always open. The others replace slots that are void or in limbo. */
#define SPARE_SLOTS 8
/* In a shorter queue, senders would read the cache line of `upcoming` that is being written. */
#define LONG_QUEUE 64

/* The part of a slot that only the owner uses. */
struct shca_recv_entry {
	uint64_t wr_id;	 /* in limbo: the sequence of the section that may still write */
	uint64_t addr;	 /* of the first SGE; only ever prefetched */
	uint16_t hazard; /* in limbo: the id of that section's hazard record */
	uint16_t next;	 /* in the free stack, or in limbo */
	bool in_use;
};

static size_t entries_offset(size_t sges_offset, size_t slots, uint32_t max_sge)
{
	return sges_offset + slots * (max_sge - 1) * sizeof(struct shca_sge);
}

static struct shca_recv_entry *entries_of(struct shca_recv_ring *ring)
{
	return (void *)((char *)ring +
			entries_offset(ring->sges_offset, ring->slots, ring->max_sge));
}

int shca_recv_queue_create(struct shca_recv_queue *queue, struct shca_local *holder, uint64_t pd,
			   uint32_t depth, uint32_t max_sge)
{
	size_t slots = depth + SPARE_SLOTS;
	size_t sges = sizeof(struct shca_recv_ring) + slots * sizeof(struct shca_recv_slot);
	size_t entries = entries_offset(sges, slots, max_sge);
	size_t stages = shca_align_up(entries + slots * sizeof(*queue->entry), 64);
	struct shca_recv_ring *ring = shca_heap_alloc(
		&holder->proc->heap, stages + slots * SHCA_STAGE_SIZE, &queue->block);

	if (!ring)
		return ENOMEM;
	ring->pd = pd;
	ring->slots = slots;
	ring->max_sge = max_sge;
	ring->sges_offset = sges;
	ring->stages_offset = stages;
	ring->cursor = shca_cursor(0, 0);

	queue->holder = holder;
	queue->ring = ring;
	queue->entry = entries_of(ring);
	queue->depth = depth;
	queue->ordered = holder->shared->kind == SHCA_OBJECT_QP;
	queue->untouched = 1;
	queue->free = NO_SLOT;
	queue->limbo = NO_SLOT;
	holder->shared->queue.ring = queue->block.ref;
	return 0;
}

/* ---- Slots. The queue's lock is held throughout. ---- */

static void push(struct shca_recv_queue *queue, uint16_t *stack, uint16_t slot)
{
	queue->entry[slot].next = *stack;
	*stack = slot;
}

static SHCA_COLD void empty_limbo(struct shca_recv_queue *queue)
{
	uint16_t slot = queue->limbo;

	for (queue->limbo = NO_SLOT; slot != NO_SLOT;) {
		struct shca_recv_entry entry = queue->entry[slot];
		struct shca_hazard *hazard =
			shca_hazard_of(queue->holder->proc->fabric, entry.hazard);

		push(queue,
		     atomic_load(&hazard->sequence) == entry.wr_id ? &queue->limbo : &queue->free,
		     slot);
		slot = entry.next;
	}
}

static uint16_t take_slot(struct shca_recv_queue *queue)
{
	uint16_t slot;

	if (queue->free == NO_SLOT && queue->limbo != NO_SLOT)
		empty_limbo(queue);
	slot = queue->free;
	if (slot != NO_SLOT)
		queue->free = queue->entry[slot].next;
	else if (queue->untouched < queue->ring->slots)
		slot = queue->untouched++;
	return slot;
}

/* The receive's buffers are the program's again. */
static void give_back(struct shca_recv_queue *queue, uint16_t slot)
{
	if (shca_is_checked(queue->holder->proc))
		queue->holder->proc->hooks->receive_done(queue, slot);
}

void shca_recv_queue_abandon(struct shca_recv_queue *queue)
{
	for (uint16_t slot = 0; slot < queue->untouched; slot++)
		if (queue->entry[slot].in_use)
			give_back(queue, slot);
}

static void release_slot(struct shca_recv_queue *queue, uint16_t slot, uint64_t state)
{
	struct shca_recv_entry *entry = &queue->entry[slot];
	enum shca_phase phase = shca_state_phase(state);
	uint16_t *stack = &queue->free;

	if (queue->ordered)
		queue->oldest = queue->ring->slot[slot].next;
	if (shca_unlikely(phase >= SHCA_PHASE_VOID && phase <= SHCA_PHASE_ADOPTED)) {
		entry->hazard = shca_state_hazard(state);
		entry->wr_id = atomic_load(
			&shca_hazard_of(queue->holder->proc->fabric, entry->hazard)->sequence);
		if (entry->wr_id % 2)
			stack = &queue->limbo;
	}
	queue->count -= phase != SHCA_PHASE_VOID;
	entry->in_use = false;
	push(queue, stack, slot);
}

/* Posts the open slot, whose SGEs have been written, and makes @next the open one. */
static void publish(struct shca_recv_queue *queue, uint64_t wr_id, uint8_t num_sge, uint16_t next)
{
	struct shca_recv_slot *slot = &queue->ring->slot[queue->open];

	queue->entry[queue->open] = (struct shca_recv_entry){
		.wr_id = wr_id, .addr = num_sge ? slot->first_sge.addr : 0, .in_use = true
	};
	slot->num_sge = num_sge;
	slot->next = next;
	if (shca_is_checked(queue->holder->proc))
		queue->holder->proc->hooks->receive_posted(queue, queue->open);
	if (queue->count >= LONG_QUEUE)
		shca_store_relaxed(&queue->ring->upcoming[queue->position % SHCA_UPCOMING],
				   queue->open);
	shca_store_relaxed(&queue->holder->shared->posted, queue->position + 1);
	shca_store_release(&slot->state, shca_state_posted(queue->position++));
	queue->open = next;
}

static int post_one(struct shca_recv_queue *queue, const char *call, const struct ibv_recv_wr *wr)
{
	struct shca_local *holder = queue->holder;
	const char *kind = queue->ordered ? "QP" : "SRQ";
	uint16_t next = NO_SLOT;

	if ((uint32_t)wr->num_sge > queue->ring->max_sge)
		return shca_refuse(holder->proc, call, EINVAL,
				   "%s %#x: the request has %d SGEs, but the queue was created for "
				   "%u (%s).",
				   kind, holder->number, wr->num_sge, queue->ring->max_sge,
				   queue->ordered ? "max_recv_sge" : "max_sge");
	if (queue->count < queue->depth)
		next = take_slot(queue);
	if (next == NO_SLOT)
		return shca_refuse_limit(
			holder->proc, call, ENOMEM,
			"%s %#x: the receive queue is full with %u requests (%s). A "
			"slot is free once its completion has been polled.",
			kind, holder->number, queue->count,
			queue->ordered ? "max_recv_wr" : "max_wr");
	for (int i = 0; i < wr->num_sge; i++)
		memcpy(shca_recv_sge(queue->ring, queue->open, i), &wr->sg_list[i],
		       sizeof(struct shca_sge));
	publish(queue, wr->wr_id, wr->num_sge, next);
	queue->count++;
	return 0;
}

SHCA_FLAT int shca_recv_post(struct shca_recv_queue *queue, const char *call,
			     struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	int err = 0;

	shca_lock_take(&queue->lock);
	while (wr && !(err = post_one(queue, call, wr)))
		wr = wr->next;
	shca_lock_give(&queue->lock);
	if (shca_is_checked(queue->holder->proc))
		queue->holder->proc->hooks->receives_posted(queue);
	if (err)
		*bad_wr = wr;
	return err;
}

/* ---- Taking claims back ---- */

static bool take_back(struct shca_recv_queue *queue, uint16_t slot, uint64_t state,
		      enum shca_phase phase)
{
	if (shca_state_phase(state) != SHCA_PHASE_CLAIMED ||
	    !shca_recv_advance(&queue->ring->slot[slot], state, phase))
		return false;
	shca_recv_catch_up(queue->ring);
	return true;
}

/* Checks the receive in @slot against the datagram @spare, and with @stores fills it too. */
static bool fits(struct shca_recv_queue *queue, uint16_t slot,
		 const struct shca_spare_datagram *spare, bool stores)
{
	struct shca_proc *proc = queue->holder->proc;
	uint32_t offset = spare->result.flags & SHCA_RECV_GRH ? 0 : SHCA_GRH_SIZE;
	uint32_t length = spare->result.byte_len - offset;
	struct shca_payload target;
	struct shca_cause cause;
	bool done;

	if (spare->result.byte_len >
	    shca_min(shca_recv_room(queue->ring, slot), sizeof(spare->bytes)))
		return false;
	shca_payload_init(&target, shca_section_begin(proc, &queue->hazard_hint));
	done = shca_recv_target(proc->fabric, queue->ring, slot, offset, length, &target, &cause) ==
		       SHCA_OK &&
	       (!stores || shca_payload_store(proc, &target, 0, length, spare->bytes + offset));
	shca_section_end(target.hazard);
	return done;
}

/* After shca_quiesce(). Finishes the receive of a datagram whose sender holds the claim @state. */
static bool adopt(struct shca_recv_queue *queue, uint16_t slot, uint64_t state)
{
	struct shca_proc *proc = queue->holder->proc;
	struct shca_spare_datagram *shared = &proc->fabric->spare[shca_state_hazard(state)], spare;

	if (atomic_load(&shared->claim) != state)
		return false;
	spare.result = shared->result;
	memcpy(spare.bytes, shared->bytes, sizeof(spare.bytes));
	atomic_thread_fence(memory_order_acquire);
	if (atomic_load(&shared->claim) != state || !fits(queue, slot, &spare, false) ||
	    !take_back(queue, slot, state, SHCA_PHASE_ADOPTED))
		return false;
	/* The sender may have armed itself again before it lost the claim. */
	shca_quiesce(proc);
	if (!fits(queue, slot, &spare, true))
		spare.result.status = SHCA_LOCAL_KEY;
	queue->ring->slot[slot].result = spare.result;
	*shca_recv_time(queue->ring, slot) = shca_now(proc);
	return true;
}

/*
 * Handles a sender that holds the claim @state and does not finish: completes the datagram from the
 * spare copy, or else posts the receive again at the end of the queue. The program has done nothing
 * wrong, so it sees no error.
 */
static void settle(struct shca_recv_queue *queue, uint16_t slot, uint64_t state)
{
	struct shca_recv_ring *ring = queue->ring;
	uint16_t next;

	shca_quiesce(queue->holder->proc);
	if (adopt(queue, slot, state))
		return;
	next = take_slot(queue);
	if (next == NO_SLOT) {
		take_back(queue, slot, state, SHCA_PHASE_REVOKED);
		return;
	}
	if (!take_back(queue, slot, state, SHCA_PHASE_VOID)) {
		push(queue, &queue->free, next);
		return;
	}
	for (uint32_t i = 0; i < ring->slot[slot].num_sge; i++)
		*shca_recv_sge(ring, queue->open, i) = *shca_recv_sge(ring, slot, i);
	publish(queue, queue->entry[slot].wr_id, ring->slot[slot].num_sge, next);
	if (!queue->ordered)
		release_slot(queue, slot, shca_state_in_phase(state, SHCA_PHASE_VOID));
	/* The sender may have armed itself again before it lost the claim. */
	shca_quiesce(queue->holder->proc);
}

/* Returns the slot's state if it is in use for @source, else 0. */
static uint64_t state_for(const struct shca_local *source, uint16_t slot)
{
	struct shca_recv_queue *queue = source->recv;
	uint64_t state;

	if (slot >= queue->untouched || !queue->entry[slot].in_use)
		return 0;
	state = shca_load_acquire(&queue->ring->slot[slot].state);
	if (source != queue->holder &&
	    shca_state_qp_index(state) != shca_object_index(source->number))
		return 0;
	return state;
}

/* ---- Completions ---- */

/* mlx5 stores at the SGE's address, even if its region has been deregistered since. */
static SHCA_COLD void store_with_care(struct shca_recv_queue *queue, struct shca_recv_slot *slot,
				      void *bytes)
{
	struct shca_proc *proc = queue->holder->proc;
	struct shca_hazard *hazard = shca_section_begin(proc, &queue->hazard_hint);
	struct iovec buffer = { (void *)slot->first_sge.addr, slot->result.byte_len };
	uint32_t key = slot->first_sge.lkey;
	struct shca_payload target;
	struct shca_grant grant;
	bool stored;

	shca_payload_of_bytes(&target, hazard, buffer.iov_base, buffer.iov_len);
	target.range[0].region = shca_key_read(proc->fabric, key, &grant) ? key : 0;
	stored = (target.range[0].region &&
		  shca_copy_staged(proc, hazard, key, buffer, bytes, true)) ||
		 shca_payload_store(proc, &target, 0, buffer.iov_len, bytes);
	shca_section_end_for_now(hazard);
	if (stored)
		return;
	slot->result.status = SHCA_LOCAL_KEY;
	shca_explain(proc, SHCA_LEVEL_ERROR, NULL, 0,
		     "QP %#x: a receive failed (local protection error): its buffer was unmapped "
		     "before its completion was polled.",
		     slot->result.qpn);
}

static void store_staged(struct shca_recv_queue *queue, uint16_t index)
{
	struct shca_proc *proc = queue->holder->proc;
	struct shca_recv_slot *slot = &queue->ring->slot[index];
	uint32_t key = slot->first_sge.lkey, length = slot->result.byte_len;
	void *bytes = shca_recv_stage(queue->ring, index, length);
	bool survives = shca_survives_faults(proc);
	struct shca_hazard *hazard =
		shca_section_begin_with(proc, &queue->hazard_hint, SHCA_SECTION_IS_COPY);
	bool stored = survives && shca_key_current(proc->fabric, key) == key &&
		      shca_copy_is_allowed(proc, proc->self) &&
		      shca_guarded_copy_short(&shca_key_entry(proc->fabric, key)->pages,
					      (void *)slot->first_sge.addr, bytes, length);

	shca_section_end_for_now(hazard);
	if (shca_unlikely(!stored))
		store_with_care(queue, slot, bytes);
}

uint64_t shca_recv_buffer_after(struct shca_recv_ring *ring, uint16_t slot)
{
	const struct shca_recv_entry *next = &entries_of(ring)[ring->slot[slot].next];

	if (!next->in_use || !next->addr)
		return 0;
	/* Libraries keep their record of a buffer just in front of it. */
	__builtin_prefetch((const char *)next->addr - 128);
	__builtin_prefetch((const char *)next->addr - 64);
	return next->addr;
}

static void prefetch_next_buffer(const struct shca_recv_queue *queue, uint16_t slot)
{
	uint64_t next = shca_recv_buffer_after(queue->ring, slot);

	if (next)
		shca_prefetch_range_to_write(next, SHCA_STAGE_PAYLOAD);
}

static void describe(const struct shca_recv_result *result, struct ibv_wc *wc)
{
	if (shca_unlikely(result->status != SHCA_OK)) {
		wc->status = shca_status_facts(result->status)->status;
		wc->vendor_err = shca_status_facts(result->status)->vendor_err;
		return;
	}
	wc->opcode = result->flags & SHCA_RECV_WRITE ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->byte_len = result->byte_len;
	wc->imm_data = result->imm;
	wc->src_qp = result->src_qp;
	wc->slid = result->slid;
	wc->sl = result->sl;
	wc->wc_flags = (result->flags & SHCA_RECV_IMM ? IBV_WC_WITH_IMM : 0) |
		       (result->flags & SHCA_RECV_INVALIDATED ? IBV_WC_WITH_INV : 0) |
		       (result->flags & SHCA_RECV_GRH ? IBV_WC_GRH : 0);
}

static void tally(struct shca_local *source, const struct shca_recv_result *result)
{
	source->received_at = shca_clock(source->proc);
	if (shca_likely(result->status == SHCA_OK)) {
		source->received.messages++;
		source->received.bytes += result->byte_len;
	} else {
		source->received.failures += result->status != SHCA_FLUSHED;
	}
}

/*
 * Several senders fill a UD queue at once, so a later receive can finish first. Returns the oldest
 * receive's slot, after waiting for its sender or taking the claim back.
 */
static SHCA_COLD uint16_t finish_oldest(struct shca_recv_queue *queue)
{
	for (;;) {
		uint64_t state = shca_load_acquire(&queue->ring->slot[queue->oldest].state);

		if (shca_state_phase(state) == SHCA_PHASE_CLAIMED)
			settle(queue, queue->oldest, state);
		else if (shca_state_phase(state) == SHCA_PHASE_VOID)
			release_slot(queue, queue->oldest, state);
		else
			return queue->oldest;
	}
}

SHCA_FLAT enum shca_reaped shca_recv_reap(struct shca_local *source, struct shca_cq *cq,
					  uint16_t named, struct ibv_wc *wc, uint64_t *time)
{
	struct shca_recv_queue *queue = source->recv;
	struct shca_recv_result result = { .qpn = source->number, .status = SHCA_FLUSHED };
	uint16_t slot = named;
	uint64_t state;

	shca_prefetch_to_write(&queue->ring->slot[named]);
	shca_lock_take(&queue->lock);
	if (shca_unlikely(shca_state_phase(state_for(source, named)) < SHCA_PHASE_REVOKED)) {
		shca_lock_give(&queue->lock);
		return SHCA_REAPED_NOTHING;
	}
	if (queue->ordered && queue->oldest != named)
		slot = finish_oldest(queue);
	state = shca_load_acquire(&queue->ring->slot[slot].state);
	give_back(queue, slot);
	if (shca_state_phase(state) == SHCA_PHASE_STAGED) {
		store_staged(queue, slot);
		prefetch_next_buffer(queue, slot);
	}
	if (shca_state_phase(state) != SHCA_PHASE_REVOKED)
		result = queue->ring->slot[slot].result;
	*wc = (struct ibv_wc){ .wr_id = queue->entry[slot].wr_id, .qp_num = result.qpn };
	describe(&result, wc);
	tally(source, &result);
	if (time)
		*time = *shca_recv_time(queue->ring, slot);
	shca_store_relaxed(&cq->likely_slot, &queue->ring->slot[queue->ring->slot[slot].next]);
	release_slot(queue, slot, state);
	shca_lock_give(&queue->lock);
	return slot == named ? SHCA_REAPED : SHCA_REAPED_EARLIER;
}

/* ---- Errors, resets and dead senders ---- */

static void report(struct shca_local *source, struct shca_cq *cq, uint16_t slot)
{
	shca_cq_push(source->proc, cq->local.shared,
		     shca_token(SHCA_TOKEN_SOLICITED, source->number, slot), true);
}

void shca_recv_flush_begun(struct shca_local *source, struct shca_cq *cq)
{
	struct shca_recv_queue *queue = source->recv;

	shca_lock_take(&queue->lock);
	for (uint16_t slot = 0; slot < queue->untouched; slot++)
		if (take_back(queue, slot, state_for(source, slot), SHCA_PHASE_REVOKED))
			report(source, cq, slot);
	shca_lock_give(&queue->lock);
}

uint32_t shca_recv_flush_posted(struct shca_local *source, struct shca_cq *cq)
{
	struct shca_recv_queue *queue = source->recv;
	struct shca_claim claim;
	uint32_t count = 0;

	shca_lock_take(&queue->lock);
	for (; shca_recv_claim(queue->ring, shca_claimant(source->number, 0), &claim, NULL);
	     count++) {
		take_back(queue, claim.slot, claim.state, SHCA_PHASE_REVOKED);
		if (cq)
			report(source, cq, claim.slot);
	}
	shca_lock_give(&queue->lock);
	return count;
}

uint32_t shca_recv_discard(struct shca_local *source)
{
	struct shca_recv_queue *queue = source->recv;
	uint32_t count = 0;

	if (queue->ordered)
		shca_recv_flush_posted(source, NULL);
	shca_lock_take(&queue->lock);
	for (uint16_t slot = 0; slot < queue->untouched; slot++) {
		uint64_t state = state_for(source, slot);

		if (shca_state_phase(state) <= SHCA_PHASE_POSTED)
			continue;
		take_back(queue, slot, state, SHCA_PHASE_REVOKED);
		give_back(queue, slot);
		release_slot(queue, slot, state_for(source, slot));
		count++;
	}
	queue->oldest = queue->open;
	shca_lock_give(&queue->lock);
	return count;
}

/* A connected QP keeps its claim from one segment of a message to the next, and until it fails. */
static bool is_kept(const struct shca_recv_queue *queue, uint64_t state)
{
	const struct shca_object *qp =
		&queue->holder->proc->fabric->object[shca_state_qp_index(state)];

	return atomic_load(&qp->number) && qp->qp.type != IBV_QPT_UD &&
	       (queue->ordered || qp->qp.receiving == state);
}

/* Reports the receives whose senders died between finishing them and telling the CQ. */
static void report_orphans(struct shca_local *source, struct shca_cq *cq)
{
	struct shca_recv_queue *queue = source->recv;
	uint8_t finished[(UINT16_MAX + 1) / NBBY] = { 0 };
	bool any = false, settled;

	for (uint16_t slot = 0; slot < queue->untouched; slot++) {
		if (shca_state_phase(state_for(source, slot)) >= SHCA_PHASE_DONE) {
			setbit(finished, slot);
			any = true;
		}
	}
	if (!any)
		return;
	/* A dead sender's index may have a new process by now, so liveness proves nothing. */
	settled = shca_quiesce(source->proc);
	shca_cq_cross_off(cq, source->number, finished);
	for (uint16_t slot = 0; slot < queue->untouched; slot++) {
		uint32_t id = shca_state_hazard(state_for(source, slot));
		struct shca_fabric *fabric = source->proc->fabric;

		if (isset(finished, slot) &&
		    (settled || !shca_process_is_alive(shca_hazard_process(fabric, id))))
			report(source, cq, slot);
	}
}

void shca_recv_recover(struct shca_local *source, struct shca_cq *cq)
{
	struct shca_recv_queue *queue = source->recv;

	shca_lock_take(&cq->lock);
	shca_lock_take(&queue->lock);
	for (uint16_t slot = 0; slot < queue->untouched; slot++) {
		uint64_t state = state_for(source, slot);
		enum shca_phase phase = shca_state_phase(state);

		if (phase != SHCA_PHASE_CLAIMED || is_kept(queue, state))
			continue;
		settle(queue, slot, state);
		phase = shca_state_phase(state_for(source, slot));
		if (phase == SHCA_PHASE_REVOKED || phase == SHCA_PHASE_ADOPTED)
			report(source, cq, slot);
	}
	report_orphans(source, cq);
	shca_lock_give(&queue->lock);
	shca_lock_give(&cq->lock);
}
