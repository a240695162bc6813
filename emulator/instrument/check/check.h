/*
 * --check: the worst card that is still legal. It takes the liberties that the specification gives
 * a card, and reports the bugs that it can see. emulator/layout/check_kind.h names both.
 *
 * Ownership: embedded in struct shca_instruments, zeroed. Call the functions only while
 *            shca_is_checked() holds, except where they say otherwise.
 * Threads:   any, holding none of the device's locks.
 */
#ifndef SHCA_INSTRUMENT_CHECK_CHECK_H
#define SHCA_INSTRUMENT_CHECK_CHECK_H

#include "emulator/device/hooks.h"
#include "emulator/instrument/check/stack.h"

#define SHCA_WATCHED_READS 64

TAILQ_HEAD(shca_note_list, shca_note);

/* A range of addresses. */
struct shca_bytes {
	uint64_t start;
	uint64_t length;
};

struct shca_check {
	struct shca_proc *proc;
	uint64_t seed; /* --seed, mixed with what tells this process from the others */

	_Atomic bool exiting; /* until the library thread has done what an exit needs */

	/* report.c */
	_Atomic uint32_t reports[SHCA_CHECK_KINDS];
	_Atomic uint64_t reported[64]; /* hashes of the kinds and stacks that have been reported */

	/* schedule.c */
	struct shca_timer timer;
	_Atomic bool has_work; /* one of the two lists has a request */
	_Atomic bool has_unacked;
	_Atomic uint32_t busy_polls;
	_Atomic uint32_t gaps[SHCA_FIRST_FINDING]; /* by liberty: how many it has had */
	struct shca_lock lock;			   /* a leaf, which guards the next five */
	struct shca_note_list held;    /* the requests that may not start yet, oldest first */
	struct shca_note_list unacked; /* the requests whose completions are being delayed */
	uint64_t quiet_until;	       /* no request is released before this time */
	uint64_t timer_at;	       /* 0 while the timer is not running */
	uint64_t slack;		       /* how late the timer may release a request */
	uint64_t needed_at;	       /* when the timer last did; only it uses this */

	/* buffers.c: the reads and atomics that have not been executed. */
	struct shca_filling {
		uint64_t used; /* a bit for each entry */
		uint32_t unlisted;
		struct shca_note *note[SHCA_WATCHED_READS];
	} filling;

	/* teardown.c: the last QP that has dropped receives of an SRQ. `lock` guards the structure.
	 */
	_Atomic uint32_t undrained_cq; /* 0 if there is none, or it has been reported */
	struct shca_undrained {
		uint32_t qpn, srqn, receives;
		struct shca_stack stack;
	} undrained;

	/* responder.c: a store inside an atomic, which is reported outside the access section. */
	_Atomic uint32_t atomics;
	_Atomic uint32_t relaxed_writes;
	_Atomic enum {
		SHCA_CLASH_NONE,
		SHCA_CLASH_CLAIMED,
		SHCA_CLASH_NOTED
	} clash_state;
	struct shca_clash {
		uint64_t addr, read, stored;
		uint32_t src_qpn;
		uint16_t owner;
	} clash;

	_Atomic bool marks; /* marks.c: ASan or valgrind is told what the device owns */
};

/* Call these three whether or not --check is on.  */
void shca_check_start(struct shca_check *check, struct shca_proc *proc, uint64_t seed);
void shca_check_stop(struct shca_check *check);
void shca_check_forked(void);

static inline struct shca_check *shca_check_of(const struct shca_proc *proc)
{
	return proc->hooks->check;
}

/* Reports a warning, unless its @kind is off. May be called whether or not --check is on. */
void shca_check_warn(struct shca_proc *proc, enum shca_check_kind kind, const char *format, ...)
	SHCA_PRINTF(3, 4);

/* ---- Requests ---- */

/* Releases every request, and gives every delayed completion. Does nothing without --check. */
void shca_check_release(struct shca_check *check);
/* The verb @call is about to move @qp to ERR or RESET, or to destroy it. */
void shca_check_leaving(struct shca_qp *qp, const char *call);

/* ---- CQs ---- */

/* Returns how many of the @count completions that the program has asked for a poll may give. */
int shca_check_poll_limit(struct shca_cq *cq, int count);
/* A poll has given @got completions. Returns true if another poll may now find more. */
bool shca_check_polled(struct shca_cq *cq, struct ibv_wc *wc, int got);
/* In place of shca_cq_arm(). */
void shca_check_arm(struct shca_cq *cq, bool solicited_only);
/* The program has read a completion event of @cq. */
void shca_check_event_read(struct shca_cq *cq);
/* The queues that use @cq can hold @change more requests. */
void shca_check_demand(struct shca_cq *cq, int64_t change);
/* Call it before shca_cq_destroy(). */
void shca_check_cq_ends(struct shca_cq *cq);

/* ---- Regions ---- */

/* The verb @call is about to withdraw the region @key, which grants @grant. */
void shca_check_region_ends(struct shca_proc *proc, uint32_t key, const struct shca_grant *grant,
			    const char *call);
/* Reports what peers and receives have done with a region whose key has been withdrawn. */
void shca_check_unwatch(struct shca_proc *proc, uint32_t key);
/* The library thread: reports what was found in access sections. May bring @deadline forward. */
void shca_check_tick(struct shca_check *check, uint64_t *deadline);
/* The process is exiting: has the library thread release all requests, and report. */
void shca_check_exit(struct shca_check *check);

#endif
