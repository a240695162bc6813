/*
 * What --check does at a CQ: the liberties `late-completion`, `undefined-fields` and
 * `strict-arming`, the finding `sleep-without-poll`, and the warning `small-cq`.
 */
#include <stdlib.h>

#include "emulator/instrument/check/choice.h"
#include "emulator/instrument/check/hooks.h"
#include "emulator/instrument/check/note.h"
#include "emulator/instrument/check/report.h"

#define JUNK 0xa5a5a5a5U
/* How long a thread that is about to arm a CQ waits for a completion to slip in. */
#define ARMING_PAUSE SHCA_MS
#define PAUSE_STEP (20 * SHCA_US)
/* A program that has not polled this long after arming gets the event that a ConnectX gives. */
#define SLEEP (500 * SHCA_MS)

/* The CQ's `check_notes`. */
struct notes {
	struct shca_cq *cq;
	_Atomic uint64_t demand;
	_Atomic bool warned;
	_Atomic bool polled;	/* since the CQ was last armed, or an event of it was read */
	_Atomic bool takes_all; /* the next batch is not limited to one completion */
	_Atomic uint32_t batches;
	_Atomic uint32_t armings;

	/* The entries that were in the CQ when it was last armed. Guarded by proc->lock. */
	_Atomic uint64_t missed_end;
	bool slept;
	bool reported;
	struct shca_stack stack;
	struct shca_timer timer;
};

static void fire_late(struct shca_timer *timer);

static SHCA_COLD struct notes *make_notes(struct shca_cq *cq)
{
	struct notes *made = calloc(1, sizeof(*made));
	void *notes = NULL;

	if (!made)
		return NULL;
	made->cq = cq;
	made->timer.fire = fire_late;
	if (atomic_compare_exchange_strong(&cq->check_notes, &notes, made))
		return made;
	free(made);
	return notes;
}

/* Returns NULL without memory. */
static inline struct notes *notes_of(struct shca_cq *cq)
{
	struct notes *notes = shca_load_acquire(&cq->check_notes);

	return shca_likely(notes) ? notes : make_notes(cq);
}

void shca_check_cq_ends(struct shca_cq *cq)
{
	struct shca_proc *proc = cq->local.proc;
	struct notes *notes = atomic_exchange(&cq->check_notes, NULL);

	if (!notes)
		return;
	pthread_mutex_lock(&proc->lock);
	shca_timer_cancel(proc, &notes->timer);
	pthread_mutex_unlock(&proc->lock);
	free(notes);
}

void shca_check_demand(struct shca_cq *cq, int64_t change)
{
	struct notes *notes = notes_of(cq);

	if (notes)
		atomic_fetch_add(&notes->demand, change);
}

/* ---- Polling ---- */

/*
 * The completions that a poll leaves count as still to come. An event can prove that they have
 * come: a completion event, or one that follows a flush. So only programs that never have either
 * get this.
 */
int shca_check_poll_limit(struct shca_cq *cq, int count)
{
	struct notes *notes = notes_of(cq);

	if (!notes || shca_load_relaxed(&notes->takes_all) || count <= 1 ||
	    !shca_checks(cq->local.proc, SHCA_LATE_COMPLETION))
		return count;
	return atomic_load(&notes->armings) || atomic_load(&cq->local.proc->has_flushed) ? count
											 : 1;
}

static void spoil(struct ibv_wc *wc)
{
	bool failed = wc->status != IBV_WC_SUCCESS;
	bool received = !failed && wc->opcode & IBV_WC_RECV;

	if (!received || !(wc->wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)))
		wc->imm_data = JUNK;
	if (received)
		return;
	if (failed || wc->opcode == IBV_WC_SEND || wc->opcode == IBV_WC_RDMA_WRITE)
		wc->byte_len = JUNK;
	wc->src_qp = JUNK;
	wc->slid = (uint16_t)JUNK;
	wc->sl = (uint8_t)JUNK;
	if (failed) {
		wc->opcode = (enum ibv_wc_opcode)(JUNK >> 1);
		wc->wc_flags = JUNK;
	}
}

/* Programs make QPs only to see what the device allows, so the size counts once there is traffic.
 */
static void note_traffic(struct notes *notes)
{
	struct shca_cq *cq = notes->cq;
	uint64_t demand = shca_load_relaxed(&notes->demand);
	uint32_t chance = shca_min(shca_load_relaxed(&notes->batches) + 1ULL, UINT32_MAX);
	uint64_t hash = shca_mix(shca_check_of(cq->local.proc)->seed, chance);

	shca_store_relaxed(&notes->batches, chance);
	shca_store_relaxed(&notes->takes_all, !shca_is_chosen(hash, chance));
	if (demand > shca_cq_capacity(cq) && !cq->local.shared->cq.ignores_overrun &&
	    !shca_load_relaxed(&notes->warned) && !atomic_exchange(&notes->warned, true))
		shca_check_warn(
			cq->local.proc, SHCA_SMALL_CQ,
			"CQ %#x has %u entries, but its queues can hold %" PRIu64
			" requests. If they all complete before it is polled, as in a flush, it "
			"is overrun.",
			cq->local.number, shca_cq_capacity(cq), demand);
}

static __attribute__((noinline)) bool note_poll(struct shca_cq *cq, struct ibv_wc *wc, int got)
{
	struct shca_proc *proc = cq->local.proc;
	struct notes *notes = notes_of(cq);
	bool succeeded = false, received = false;

	for (int i = 0; i < got; i++) {
		succeeded |= wc[i].status == IBV_WC_SUCCESS;
		received |= wc[i].status == IBV_WC_SUCCESS && wc[i].opcode & IBV_WC_RECV;
		if (shca_checks(proc, SHCA_UNDEFINED_FIELDS))
			spoil(&wc[i]);
	}
	if (notes && !shca_load_relaxed(&notes->polled))
		shca_store_relaxed(&notes->polled, true);
	if (notes && succeeded)
		note_traffic(notes);
	if (!got)
		shca_check_wants_more(proc);
	shca_check_goes_on(shca_check_of(proc), cq->local.number);
	return shca_schedule_polled(shca_check_of(proc), got, received);
}

/* Most polls are those of a thread that waits, and change nothing. */
bool shca_check_polled(struct shca_cq *cq, struct ibv_wc *wc, int got)
{
	const struct notes *notes = shca_load_acquire(&cq->check_notes);
	const struct shca_check *check = shca_check_of(cq->local.proc);

	return (got || !notes || !shca_load_relaxed(&notes->polled) ||
		shca_load_relaxed(&check->has_work) || shca_load_relaxed(&check->undrained_cq) ||
		shca_load_relaxed(&cq->local.proc->self->reposted_until)) &&
	       note_poll(cq, wc, got);
}

/* ---- Arming ---- */

static bool is_armed(const struct shca_cq *cq)
{
	uint32_t armed = atomic_load(&cq->local.shared->cq.armed);

	return armed == SHCA_CQ_ARMED || armed == SHCA_CQ_ARMED_SOLICITED;
}

static bool has_missed_entry(const struct notes *notes)
{
	return shca_cq_head(notes->cq) < atomic_load(&notes->missed_end);
}

/* A program may leave its sends' completions unpolled, and sleep until a reply raises an event. */
static bool may_await_a_reply(struct notes *notes)
{
	struct shca_cq *cq = notes->cq;
	bool only_sends = true, receives = false;
	struct shca_local *local;

	shca_lock_take(&cq->lock);
	for (uint64_t at = shca_cq_head(cq); at < atomic_load(&notes->missed_end); at++)
		only_sends &= shca_token_kind(shca_cq_token_at(cq, at)) == SHCA_TOKEN_SEND;
	shca_lock_give(&cq->lock);
	LIST_FOREACH(local, &cq->local.proc->queues, link) {
		if (!local->recv || local->shared->queue.cq != cq->local.number)
			continue;
		shca_lock_take(&local->recv->lock);
		receives |= local->recv->count;
		shca_lock_give(&local->recv->lock);
	}
	return only_sends && receives;
}

static void fire_late(struct shca_timer *timer)
{
	struct notes *notes = shca_container_of(timer, struct notes, timer);

	if (!has_missed_entry(notes) || !is_armed(notes->cq))
		return;
	notes->slept = !may_await_a_reply(notes);
	shca_cq_fire(notes->cq->local.proc, notes->cq->local.shared, true);
}

/* Lets completions come just before the arming: the program's own, and after a poll its peers'. */
static void open_gap(struct shca_check *check, struct notes *notes, uint32_t chance)
{
	struct shca_cq *cq = notes->cq;
	bool may_complete = atomic_load(&notes->polled) || shca_load_relaxed(&check->has_work);
	uint64_t end = shca_now(check->proc) + ARMING_PAUSE;

	if (!may_complete || !shca_is_chosen(shca_mix(check->seed, chance), chance))
		return;
	shca_check_release(check);
	while (shca_cq_end(cq) == shca_cq_head(cq) && shca_now(check->proc) < end)
		shca_give_way(check->proc, PAUSE_STEP);
}

static void watch_missed_entries(struct notes *notes)
{
	struct shca_proc *proc = notes->cq->local.proc;
	struct shca_stack here;

	shca_stack_take(&here);
	pthread_mutex_lock(&proc->lock);
	notes->stack = here;
	notes->slept = false;
	atomic_store(&notes->missed_end, shca_cq_end(notes->cq));
	shca_timer_cancel(proc, &notes->timer);
	shca_timer_start(proc, &notes->timer, shca_now(proc) + (notes->reported ? SHCA_MS : SLEEP));
	pthread_mutex_unlock(&proc->lock);
}

void shca_check_arm(struct shca_cq *cq, bool solicited_only)
{
	struct shca_proc *proc = cq->local.proc;
	struct notes *notes = notes_of(cq);
	uint32_t chance = notes ? atomic_fetch_add(&notes->armings, 1) : 0;
	bool strict = notes && shca_checks(proc, SHCA_STRICT_ARMING);

	shca_check_wants_more(proc);
	if (strict) {
		open_gap(shca_check_of(proc), notes, chance);
		atomic_store(&notes->polled, false);
	}
	if (shca_cq_arm(cq, solicited_only, strict) && strict)
		watch_missed_entries(notes);
}

void shca_check_event_read(struct shca_cq *cq)
{
	struct shca_proc *proc = cq->local.proc;
	struct notes *notes = notes_of(cq);
	struct shca_stack armed, here;
	bool slept;

	if (!notes)
		return;
	atomic_store(&notes->polled, false);
	if (!has_missed_entry(notes))
		return;
	pthread_mutex_lock(&proc->lock);
	slept = notes->slept;
	notes->reported |= slept;
	notes->slept = false;
	armed = notes->stack;
	pthread_mutex_unlock(&proc->lock);
	if (!slept)
		return;
	shca_stack_take(&here);
	shca_check_find(shca_check_of(proc),
			&(struct shca_finding){ SHCA_SLEEP_WITHOUT_POLL,
						{ { "the CQ was armed", &armed },
						  { "the event was read", &here } } },
			"CQ %#x held a completion when it was armed, and the program waited for an "
			"event without polling that completion. Only a later completion is sure to "
			"raise an event. After ibv_req_notify_cq(), poll until the CQ is empty.",
			cq->local.number);
}
