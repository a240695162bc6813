/*
 * When requests start and complete: the liberties `late-source`, `late-data`, `late-completion`,
 * `between-qps` and `lost-ack`.
 *
 * A request is held until its process polls a CQ in vain, and such a poll releases only what one
 * more completion needs. So a request uses its buffers just before its completion is polled. The
 * timer releases what a program that does not poll has posted.
 */
#include "emulator/device/opcode.h"
#include "emulator/device/port.h"
#include "emulator/device/request.h"
#include "emulator/instrument/check/choice.h"
#include "emulator/instrument/check/note.h"

/* The longest holds, of any request and of a chosen one. */
#define HOLD (300 * SHCA_US)
#define CHOSEN_HOLD (3 * SHCA_MS)
/* A thread that lacks a core has that long again, until it has run for a while or this is over. */
#define LEAST_RUN (500 * SHCA_US)
#define LONGEST_HOLD (100 * SHCA_MS)
/* A chosen request outlasts at least this much polling. */
#define LEAST_HOLD (30 * SHCA_US)
/* At least this long, a peer can act on a request that has passed another, or on a lost ACK's. */
#define GAP (100 * SHCA_US)
/* A request that is this much overdue lets no other QP go first. */
#define GRACE SHCA_MS
/* A program whose polls always find something has its requests released too. */
#define BUSY_POLLS 16
#define MAX_TIMEOUTS 8
/* While polls release everything, the timer may be late by this share of the time since it did. */
#define SLACK_SHARE 16

enum release {
	BY_POLL,
	BY_TIMER,
	AHEAD, /* by the timer, ahead of another QP's request that is due */
	AT_ONCE,
};

/* A process's first gaps are long enough for a peer that has to wait for a core. */
static uint64_t choose_gap(struct shca_check *check, const struct shca_note *note,
			   enum shca_check_kind liberty)
{
	static const uint8_t factors[] = { 8, 32, 32, 16, 16, 8, 4, 2 };
	uint32_t count = atomic_fetch_add(&check->gaps[liberty], 1);

	return shca_choose_time(note->hash, liberty,
				count < sizeof(factors) ? factors[count] * GAP : GAP);
}

/* The caller holds check->lock. Returns the time to start the timer for, or 0. */
static uint64_t plan(struct shca_check *check)
{
	const struct shca_note *held = TAILQ_FIRST(&check->held);
	const struct shca_note *unacked = TAILQ_FIRST(&check->unacked);
	uint64_t due = UINT64_MAX;

	if (held)
		due = shca_max(held->latest + (held->chosen ? 0 : check->slack),
			       check->quiet_until);
	if (unacked)
		due = shca_min(due, unacked->latest);
	shca_store_relaxed(&check->has_work, held || unacked);
	shca_store_relaxed(&check->has_unacked, unacked);
	if (due == UINT64_MAX || (check->timer_at && check->timer_at <= due))
		return 0;
	return check->timer_at = due;
}

/* Ends a change that began with taking check->lock. */
static void commit(struct shca_check *check)
{
	uint64_t due = plan(check);

	shca_lock_give(&check->lock);
	if (due)
		shca_timer_start(check->proc, &check->timer, due);
}

/*
 * Returns how long the request may be held, or 0. A program that sleeps or spins after each post
 * waits for the timer every time, so ever fewer of its requests are held.
 */
static uint64_t hold_time(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_qp_notes *notes = shca_notes_of(qp);
	bool keeps_order = notes->held || (!shca_checks(proc, SHCA_BETWEEN_QPS) &&
					   shca_load_relaxed(&shca_check_of(proc)->has_work));

	if (!shca_checks(proc,
			 shca_op_is_rd_atomic(wqe->segment.op) ? SHCA_LATE_DATA : SHCA_LATE_SOURCE))
		return keeps_order;
	if (shca_note_of(qp, wqe)->chosen)
		return CHOSEN_HOLD;
	if (keeps_order || !notes->unheld_left)
		return HOLD;
	notes->unheld_left--;
	return 0;
}

SHCA_FLAT void shca_schedule_hold(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	struct shca_check *check = shca_check_of(qp->local.proc);
	struct shca_qp_notes *notes = shca_notes_of(qp);
	struct shca_note *note = shca_note_of(qp, wqe);
	uint64_t time = hold_time(qp, wqe), now;

	if (!time)
		return;
	now = shca_qp_now(qp);
	note->held = true;
	note->latest = now + time;
	if (time == CHOSEN_HOLD) {
		note->earliest = now + shca_choose_time(note->hash, SHCA_LATE_SOURCE, LEAST_HOLD);
		note->poster = check->proc->system->thread_id();
		note->run_time = check->proc->system->run_time(note->poster);
	}
	if (!notes->held++)
		notes->first_held = wqe->index;
	shca_lock_take(&check->lock);
	TAILQ_INSERT_TAIL(&check->held, note, link);
	commit(check);
}

void shca_schedule_forget(struct shca_note *note)
{
	struct shca_check *check = shca_check_of(note->qp->local.proc);

	if (!note->held && !note->unacked)
		return;
	shca_notes_of(note->qp)->held -= note->held;
	shca_lock_take(&check->lock);
	TAILQ_REMOVE(note->held ? &check->held : &check->unacked, note, link);
	note->held = note->unacked = false;
	commit(check);
}

/* ---- Completions ---- */

/* Nothing succeeds behind a request that has failed, although it may have been executed. */
static void flush_passers(struct shca_qp *qp, uint32_t failed)
{
	for (uint32_t at = failed + 1; at != qp->sq.done; at++)
		if (shca_wqe_at(&qp->sq, at)->status == SHCA_OK)
			shca_wqe_at(&qp->sq, at)->status = SHCA_FLUSHED;
}

/* Reports the requests that have been executed, in the order of posting. */
static void report(struct shca_qp *qp, bool hastens)
{
	struct shca_qp_notes *notes = shca_notes_of(qp);

	for (; shca_reorder_find(qp, notes->reported); notes->reported++) {
		struct shca_note *note = shca_note_at(qp, notes->reported);

		if (note->unacked && !hastens)
			return;
		shca_schedule_forget(note);
		note->qp = NULL;
		if (note->passed && shca_wqe_at(&qp->sq, notes->reported)->status != SHCA_OK)
			flush_passers(qp, notes->reported);
		shca_request_report(qp, notes->reported);
	}
}

static bool loses_ack(const struct shca_qp *qp, const struct shca_wqe *wqe)
{
	return shca_note_of(qp, wqe)->chosen && shca_checks(qp->local.proc, SHCA_LOST_ACK) &&
	       wqe->status == SHCA_OK && wqe->flags & IBV_SEND_SIGNALED &&
	       shca_is_reliable(qp->type) && !shca_op_is_rd_atomic(wqe->segment.op) &&
	       !shca_opcode_facts(wqe->opcode)->local;
}

SHCA_FLAT void shca_schedule_completed(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_check *check = shca_check_of(qp->local.proc);
	struct shca_note *note = shca_note_of(qp, wqe);

	shca_schedule_forget(note);
	if (loses_ack(qp, wqe)) {
		note->unacked = true;
		note->latest = shca_qp_now(qp) + choose_gap(check, note, SHCA_LOST_ACK);
		shca_lock_take(&check->lock);
		TAILQ_INSERT_TAIL(&check->unacked, note, link);
		commit(check);
	}
	report(qp, wqe->status != SHCA_OK);
}

/* The caller holds proc->lock. Ends the oldest delay if it is over by @time. */
static bool acknowledge(struct shca_check *check, uint64_t time)
{
	struct shca_note *note;
	struct shca_qp *qp;

	if (!shca_load_relaxed(&check->has_unacked))
		return false;
	shca_lock_take(&check->lock);
	note = TAILQ_FIRST(&check->unacked);
	qp = note && note->latest <= time ? note->qp : NULL;
	shca_lock_give(&check->lock);
	if (!qp)
		return false;
	shca_lock_take(&qp->lock);
	if (note->unacked)
		shca_schedule_forget(note);
	report(qp, false);
	shca_lock_give(&qp->lock);
	return true;
}

/* ---- Releasing ---- */

/* Returns the note of the QP's next request that is held, or NULL. Sets notes->first_held. */
static struct shca_note *next_held(struct shca_qp *qp)
{
	struct shca_qp_notes *notes = shca_notes_of(qp);

	if (!notes->held)
		return NULL;
	if (notes->first_held - qp->sq.started > qp->sq.posted - qp->sq.started)
		notes->first_held = qp->sq.started;
	while (!shca_note_at(qp, notes->first_held)->held)
		notes->first_held++;
	return shca_note_at(qp, notes->first_held);
}

/* A chosen request also waits until the program has polled the completion before it. */
static bool is_due(const struct shca_note *note, enum release how, uint64_t now)
{
	const struct shca_qp *qp = note->qp;

	if (how != BY_POLL)
		return how != BY_TIMER || now >= note->latest;
	return now >= note->earliest &&
	       (!note->chosen || note->passed ||
		!shca_checks(qp->local.proc, SHCA_LATE_COMPLETION) ||
		(int32_t)(shca_notes_of(qp)->awaited - shca_load_acquire(&qp->sq.polled)) <= 0);
}

static bool is_oldest(struct shca_check *check, const struct shca_note *note)
{
	bool oldest;

	shca_lock_take(&check->lock);
	oldest = TAILQ_FIRST(&check->held) == note;
	shca_lock_give(&check->lock);
	return oldest;
}

/* Returns true if the request is signalled. */
static bool release(struct shca_qp *qp, uint32_t position)
{
	const struct shca_wqe *wqe = shca_wqe_at(&qp->sq, position);

	shca_schedule_forget(shca_note_of(qp, wqe));
	if (wqe->flags & IBV_SEND_SIGNALED)
		shca_notes_of(qp)->awaited = wqe->index + 1;
	return wqe->flags & IBV_SEND_SIGNALED;
}

/* Lets later requests pass the one at @position, which then waits for the peer to act on them. */
static bool release_passers(struct shca_qp *qp, uint32_t position)
{
	struct shca_check *check = shca_check_of(qp->local.proc);
	const struct shca_note *first = shca_note_at(qp, position);
	uint32_t passed, passers = shca_reorder(qp, position, &passed);
	uint64_t end;

	if (!passers)
		return false;
	for (uint32_t i = 0; i < passers; i++)
		release(qp, position + i);
	shca_requester_restart(qp);
	end = shca_qp_now(qp) +
	      choose_gap(check, first, first->fills ? SHCA_PASSING_READ : SHCA_RELAXED_ORDERING);
	shca_lock_take(&check->lock);
	for (uint32_t i = 0; i < passers + passed; i++) {
		struct shca_note *note = shca_note_at(qp, position + i);

		if (note->held)
			note->earliest = note->latest = end;
	}
	commit(check);
	return true;
}

/* Releases what is due of one QP, and returns false if nothing is. */
static bool release_due(struct shca_qp *qp, enum release how, uint64_t now)
{
	struct shca_proc *proc = qp->local.proc;
	bool one_completion = how == BY_POLL && shca_checks(proc, SHCA_LATE_COMPLETION);
	bool in_order = how != AT_ONCE && !shca_checks(proc, SHCA_BETWEEN_QPS), any = false;
	struct shca_note *note;

	while ((note = next_held(qp)) && is_due(note, how, now) &&
	       (!in_order || is_oldest(shca_check_of(proc), note))) {
		uint32_t position = shca_notes_of(qp)->first_held;

		if (how != AT_ONCE && release_passers(qp, position))
			return true;
		any = true;
		if (release(qp, position) && one_completion)
			break;
	}
	if (any)
		shca_requester_restart(qp);
	return any;
}

static void note_release(struct shca_qp_notes *notes, enum release how)
{
	notes->timeouts = how == BY_POLL ? 0 : shca_min(notes->timeouts + 1, MAX_TIMEOUTS);
	notes->unheld_left = notes->timeouts ? (1U << (notes->timeouts - 1)) - 1 : 0;
}

/* The QP that has posted last goes first. The caller holds proc->lock, which keeps QPs alive. */
static bool step(struct shca_check *check, enum release how, uint64_t now)
{
	const struct shca_note *oldest, *first;
	struct shca_qp *qp = NULL;
	bool released, passes = false;
	uint64_t gap = 0;

	shca_lock_take(&check->lock);
	first = oldest = TAILQ_FIRST(&check->held);
	if (oldest && how != AT_ONCE && now < oldest->latest + check->slack + GRACE &&
	    shca_checks(check->proc, SHCA_BETWEEN_QPS))
		first = TAILQ_LAST(&check->held, shca_note_list);
	if (oldest && (how == AT_ONCE ||
		       (now >= check->quiet_until && (how == BY_POLL || now >= oldest->latest))))
		qp = first->qp;
	if (qp && qp != oldest->qp) {
		passes = true;
		how = how == BY_TIMER ? AHEAD : how;
	}
	shca_lock_give(&check->lock);
	if (!qp)
		return false;

	shca_lock_take(&qp->lock);
	released = release_due(qp, how, now);
	if (released && passes && first->chosen)
		gap = choose_gap(check, first, SHCA_BETWEEN_QPS);
	if (released && how != AT_ONCE)
		note_release(shca_notes_of(qp), how);
	shca_lock_give(&qp->lock);
	if (gap) {
		shca_lock_take(&check->lock);
		check->quiet_until = shca_now(check->proc) + gap;
		commit(check);
	}
	return released;
}

/* On a busy machine, a thread may lose its core between a post and the mistake that follows. */
static void wait_for_poster(struct shca_check *check, uint64_t now)
{
	const struct shca_system_ops *system = check->proc->system;
	struct shca_note *note;
	uint64_t run_time = 0;
	int32_t poster = 0;

	shca_lock_take(&check->lock);
	note = TAILQ_FIRST(&check->held);
	if (note && now >= note->latest && note->latest != note->earliest &&
	    now < note->earliest + LONGEST_HOLD) {
		poster = note->poster;
		run_time = note->run_time;
	}
	shca_lock_give(&check->lock);
	if (!poster || system->run_time(poster) - run_time >= LEAST_RUN ||
	    !system->is_runnable(poster))
		return;
	shca_lock_take(&check->lock);
	if (TAILQ_FIRST(&check->held) == note)
		note->latest = now + CHOSEN_HOLD;
	shca_lock_give(&check->lock);
}

static void expire(struct shca_timer *timer)
{
	struct shca_check *check = shca_container_of(timer, struct shca_check, timer);
	uint64_t now = shca_now(check->proc);
	bool released = false;

	for (wait_for_poster(check, now);; wait_for_poster(check, now)) {
		if (acknowledge(check, now))
			continue;
		if (!step(check, BY_TIMER, now))
			break;
		released = true;
	}
	shca_lock_take(&check->lock);
	if (released || !check->needed_at)
		check->needed_at = now;
	check->slack = shca_min((now - check->needed_at) / SLACK_SHARE, CHOSEN_HOLD - HOLD);
	check->timer_at = 0;
	commit(check);
}

void shca_schedule_start(struct shca_check *check)
{
	TAILQ_INIT(&check->held);
	TAILQ_INIT(&check->unacked);
	check->timer.fire = expire;
}

SHCA_FLAT bool shca_schedule_polled(struct shca_check *check, int got, bool received)
{
	struct shca_proc *proc = check->proc;
	bool releases, worked = false;
	uint64_t now;

	if (!shca_load_relaxed(&check->has_work))
		return false;
	releases = !got || atomic_fetch_add(&check->busy_polls, 1) % BUSY_POLLS == BUSY_POLLS - 1;
	if (!releases && !(received && shca_load_relaxed(&check->has_unacked)))
		return false;
	now = shca_now(proc);
	pthread_mutex_lock(&proc->lock);
	/* A reply has overtaken the ACKs, which is all that their loss was for. */
	while (acknowledge(check, received ? UINT64_MAX : now))
		worked = true;
	if (releases && !worked)
		worked = step(check, BY_POLL, now);
	pthread_mutex_unlock(&proc->lock);
	shca_proc_serve_pending(proc);
	return worked;
}

void shca_schedule_hasten(struct shca_qp *qp, bool starts)
{
	if (starts)
		release_due(qp, AT_ONCE, 0);
	report(qp, true);
}

void shca_check_release(struct shca_check *check)
{
	struct shca_proc *proc = check->proc;

	if (!shca_load_relaxed(&check->has_work))
		return;
	pthread_mutex_lock(&proc->lock);
	while (step(check, AT_ONCE, 0) || acknowledge(check, UINT64_MAX))
		;
	pthread_mutex_unlock(&proc->lock);
	shca_proc_serve_pending(proc);
}
