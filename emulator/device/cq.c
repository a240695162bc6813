#include "emulator/device/cq.h"

#include <errno.h>
#include <sys/param.h>

#include "emulator/device/cause.h"
#include "emulator/device/cq_ring.h"
#include "emulator/device/qp.h"
#include "emulator/device/section.h"

#define MIN_LOG_SIZE 6

static uint64_t end_of(struct shca_cq *cq)
{
	uint64_t position =
		shca_max(shca_cq_head(cq), shca_load_acquire(&cq->local.shared->cq.tail));

	while (shca_cq_token_at(cq, position))
		position++;
	return position;
}

uint64_t shca_cq_end(struct shca_cq *cq)
{
	uint64_t end;

	shca_lock_take(&cq->lock);
	end = end_of(cq);
	shca_lock_give(&cq->lock);
	return end;
}

static void set_token(struct shca_cq *cq, uint64_t position, uint64_t token)
{
	struct shca_cq_ring *ring = shca_cq_ring_of(cq, position);

	shca_store_release(shca_ring_entry(ring, position), shca_ring_tag(ring, position) | token);
}

_Atomic uint64_t *shca_cq_mark_any(struct shca_cq *cq, uint32_t qpn)
{
	if (!shca_load_relaxed(&cq->first_marker))
		atomic_compare_exchange_strong(&cq->first_marker, &(uint32_t){ 0 }, qpn);
	for (;; cq->local.proc->system->yield()) {
		for (size_t i = SHCA_MARK_SHARED; i < SHCA_CQ_MARKS; i++) {
			if (atomic_compare_exchange_strong(&cq->mark[i], &(uint64_t){ 0 },
							   shca_cq_mark_value(cq)))
				return &cq->mark[i];
			atomic_store(&cq->has_many_marks, true);
		}
	}
}

static bool are_of_one_send_queue(uint64_t token, uint64_t other)
{
	return shca_token_kind(token) == SHCA_TOKEN_SEND &&
	       shca_token_kind(other) == SHCA_TOKEN_SEND &&
	       shca_token_number(token) == shca_token_number(other);
}

/* Moves @token up to the position @first, but not past a completion of the same send queue. */
static void move_up(struct shca_cq *cq, uint64_t token, uint64_t first)
{
	uint64_t position = first, other;

	while ((other = shca_cq_token_at(cq, position)) && other != token)
		position++;
	for (; other && position > first; position--) {
		uint64_t before = shca_cq_token_at(cq, position - 1);

		if (are_of_one_send_queue(token, before))
			break;
		set_token(cq, position, before);
		set_token(cq, position - 1, token);
	}
}

void shca_cq_complete(struct shca_cq *cq, uint64_t token, bool urgent, const _Atomic uint64_t *mark)
{
	uint64_t position = shca_cq_push(cq->local.proc, cq->local.shared, token, urgent);

	if (!mark || position < shca_load_relaxed(mark))
		return;
	shca_lock_take(&cq->lock);
	move_up(cq, token, shca_max(shca_load_relaxed(mark) - 1, shca_cq_head(cq)));
	shca_lock_give(&cq->lock);
}

bool shca_cq_reserve(struct shca_cq *cq, uint64_t *position)
{
	if (!shca_lock_try(&cq->lock))
		return false;
	shca_store_release(&cq->mark[SHCA_MARK_OF_RESERVATION], shca_cq_mark_value(cq));
	*position = end_of(cq);
	return true;
}

void shca_cq_use(struct shca_cq *cq, uint64_t reserved, uint64_t token)
{
	uint64_t position = token ? shca_cq_push(cq->local.proc, cq->local.shared, token,
						 shca_token_kind(token) == SHCA_TOKEN_SOLICITED)
				  : reserved;

	/* The message may be the reply to a request that has completed meanwhile. */
	while (reserved < position &&
	       shca_token_kind(shca_cq_token_at(cq, reserved)) == SHCA_TOKEN_SEND)
		reserved++;
	if (shca_unlikely(reserved < position))
		move_up(cq, token, reserved);
	shca_cq_unmark(&cq->mark[SHCA_MARK_OF_RESERVATION]);
	shca_lock_give(&cq->lock);
}

void shca_cq_purge(struct shca_cq *cq, uint32_t number)
{
	uint64_t head = shca_cq_head(cq);
	uint64_t kept = end_of(cq);

	/* The entries that stay move towards the producers, which never touch a filled entry. */
	for (uint64_t position = kept; position-- > head;) {
		uint64_t token = shca_cq_token_at(cq, position);

		if (shca_token_number(token) != number)
			set_token(cq, --kept, token);
	}
	shca_cq_move_head(cq, kept);
}

void shca_cq_cross_off(struct shca_cq *cq, uint32_t number, uint8_t *slots)
{
	uint64_t token;

	for (uint64_t position = shca_cq_head(cq); (token = shca_cq_token_at(cq, position));
	     position++)
		if (shca_token_kind(token) != SHCA_TOKEN_SEND && shca_token_number(token) == number)
			clrbit(slots, shca_token_slot(token));
}

static void send_event_if_fired(struct shca_cq *cq)
{
	uint32_t fired = SHCA_CQ_FIRED;

	if (atomic_compare_exchange_strong(&cq->local.shared->cq.armed, &fired, SHCA_CQ_IDLE))
		cq->signal(cq);
}

static bool has_missed_entry(struct shca_cq *cq, uint32_t armed)
{
	uint64_t position = shca_cq_head(cq), token;

	if (cq->unreported > position && shca_cq_token_at(cq, cq->unreported - 1))
		position = cq->unreported;
	while ((token = shca_cq_token_at(cq, position)) && armed == SHCA_CQ_ARMED_SOLICITED &&
	       shca_token_kind(token) != SHCA_TOKEN_SOLICITED)
		position++;
	if (token || armed == SHCA_CQ_ARMED)
		cq->unreported = position + 1;
	return token;
}

/* Here a send can complete before ibv_post_send() returns, so programs often miss an entry. */
bool shca_cq_arm(struct shca_cq *cq, bool solicited_only, bool strict)
{
	_Atomic uint32_t *state = &cq->local.shared->cq.armed;
	uint32_t was, armed;
	bool missed;

	shca_lock_take(&cq->lock);
	do {
		send_event_if_fired(cq);
		was = atomic_load(state);
		armed = solicited_only && was != SHCA_CQ_ARMED ? SHCA_CQ_ARMED_SOLICITED
							       : SHCA_CQ_ARMED;
	} while (was == SHCA_CQ_FIRED || !atomic_compare_exchange_strong(state, &was, armed));
	missed = has_missed_entry(cq, armed);
	if (missed && !strict)
		atomic_compare_exchange_strong(state, &armed, SHCA_CQ_FIRED);
	send_event_if_fired(cq);
	shca_lock_give(&cq->lock);
	return missed;
}

static void report_overrun(struct shca_cq *cq)
{
	struct shca_proc *proc = cq->local.proc;
	struct shca_local *local;

	cq->failed = true;
	shca_explain(proc, SHCA_LEVEL_ERROR, NULL, 0,
		     "CQ %#x is overrun (IBV_EVENT_CQ_ERR): a completion came while all its %u "
		     "entries were unpolled. It and its QPs are now unusable. Poll sooner, or make "
		     "it as large as the queues that use it.",
		     cq->local.number, shca_cq_capacity(cq));
	cq->local.raise(&cq->local, IBV_EVENT_CQ_ERR);
	LIST_FOREACH(local, &proc->queues, link) {
		struct shca_qp *qp = shca_container_of(local, struct shca_qp, local);

		if (local->shared->kind == SHCA_OBJECT_QP &&
		    (qp->send_cq == cq || qp->recv_cq == cq))
			shca_notify(proc, local->shared, SHCA_PENDING_FATAL);
	}
}

static void end_moderation(struct shca_timer *timer)
{
	struct shca_cq *cq = shca_container_of(timer, struct shca_cq, moderation.timer);

	cq->moderation.waits = false;
	send_event_if_fired(cq);
}

/* Each further entry of a CQ that has fired comes here again. */
static bool is_moderated(struct shca_cq *cq)
{
	struct shca_proc *proc = cq->local.proc;
	struct shca_shared_cq *shared = &cq->local.shared->cq;

	if (!cq->moderation.period || atomic_load(&shared->armed) != SHCA_CQ_FIRED)
		return false;
	if ((int64_t)(atomic_load(&shared->tail) - shca_cq_head(cq)) >= cq->moderation.count) {
		shca_timer_cancel(proc, &cq->moderation.timer);
		cq->moderation.waits = false;
		return false;
	}
	if (!cq->moderation.waits)
		shca_timer_start(proc, &cq->moderation.timer,
				 shca_now(proc) + cq->moderation.period * 1000ULL);
	cq->moderation.waits = true;
	return true;
}

void shca_cq_moderate(struct shca_cq *cq, uint16_t count, uint16_t period)
{
	pthread_mutex_lock(&cq->local.proc->lock);
	cq->moderation.count = count;
	cq->moderation.period = period;
	pthread_mutex_unlock(&cq->local.proc->lock);
}

static void serve(struct shca_local *local, SHCA_UNUSED uint32_t pending)
{
	struct shca_cq *cq = shca_container_of(local, struct shca_cq, local);

	if (!is_moderated(cq))
		send_event_if_fired(cq);
	if (atomic_load(&local->shared->cq.overrun) && !cq->failed)
		report_overrun(cq);
}

static int check_size(struct shca_proc *proc, const char *call, uint16_t device, int entries)
{
	uint32_t most = proc->fabric->device[device].profile.max_cqe;

	if (entries < 1)
		return shca_refuse(proc, call, EINVAL, "cqe is %d; it must be 1 or more.", entries);
	if ((uint32_t)entries > most)
		return shca_refuse_limit(proc, call, EINVAL,
					 "cqe is %d, but the device allows %u (max_cqe).", entries,
					 most);
	return 0;
}

static struct shca_cq_ring *add_ring(struct shca_cq *cq, unsigned int log_size)
{
	struct shca_cq_ring *ring;

	log_size = shca_max(log_size, MIN_LOG_SIZE);
	ring = shca_heap_alloc(&cq->local.proc->heap,
			       sizeof(*ring) + (sizeof(ring->entry[0]) << log_size),
			       &cq->rings[cq->ring_count]);
	if (!ring)
		return NULL;
	ring->log_size = log_size;
	cq->ring_count++;
	return ring;
}

int shca_cq_create(struct shca_cq *cq, struct shca_proc *proc, uint16_t device, int entries,
		   bool timestamps)
{
	static const char call[] = "ibv_create_cq";
	unsigned int log_size = shca_log2_up(entries + 1ULL);
	int err = check_size(proc, call, device, entries);

	if (err)
		return err;
	if (shca_local_create(&cq->local, proc, SHCA_OBJECT_CQ, device))
		return shca_refuse(proc, call, ENOMEM, SHCA_NO_OBJECTS);
	cq->ring = add_ring(cq, log_size);
	if (!cq->ring) {
		shca_retire(proc, &cq->local, (struct shca_block){ 0 });
		return shca_refuse(proc, call, ENOMEM, SHCA_NO_QUEUE_MEMORY);
	}
	cq->local.serve = serve;
	cq->moderation.timer.fire = end_moderation;
	cq->local.shared->cq.ring = cq->rings[0].ref;
	cq->local.shared->cq.capacity = (1U << log_size) - 1;
	cq->local.shared->cq.timestamps = timestamps;
	shca_local_publish(&cq->local);
	return 0;
}

void shca_cq_destroy(struct shca_cq *cq)
{
	shca_local_withdraw(&cq->local, &cq->moderation.timer);
	for (uint32_t i = 0; i < cq->ring_count; i++)
		shca_retire(cq->local.proc, i ? NULL : &cq->local, cq->rings[i]);
}

int shca_cq_resize(struct shca_cq *cq, int entries)
{
	static const char call[] = "ibv_resize_cq";
	struct shca_proc *proc = cq->local.proc;
	unsigned int log_size = shca_log2_up(entries + 1ULL);
	int err = check_size(proc, call, cq->local.shared->device, entries);
	uint64_t end;

	if (err)
		return err;
	shca_lock_take(&cq->lock);
	end = end_of(cq);
	if (end - shca_cq_head(cq) >= 1ULL << log_size) {
		err = shca_refuse(proc, call, EINVAL,
				  "CQ %#x holds %u completions, more than the %d asked for. Poll "
				  "it first.",
				  cq->local.number, (unsigned int)(end - shca_cq_head(cq)),
				  entries);
	} else if (log_size > shca_cq_ring_of(cq, end)->log_size) {
		if (add_ring(cq, log_size))
			shca_cq_seal(proc, cq->local.shared, cq->rings[cq->ring_count - 1]);
		else
			err = shca_refuse(proc, call, ENOMEM, SHCA_NO_QUEUE_MEMORY);
	}
	if (!err)
		atomic_store(&cq->local.shared->cq.capacity, (1U << log_size) - 1);
	shca_cq_move_head(cq, shca_cq_head(cq));
	shca_lock_give(&cq->lock);
	return err;
}
