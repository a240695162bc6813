/*
 * What --check remembers of a QP and its requests, and the functions that its files share.
 *
 * A request is held from its post until it is released. The requester then executes it, and it is
 * reported, which puts its completion in the CQ. Reordering exchanges WQEs that are held, so a
 * WQE's `index` tells its place in the order of posting, and its slot the place in the order of
 * execution.
 *
 * Ownership: the QP's `check_notes`, made at the first post and freed with the QP.
 * Threads:   the caller holds the QP's lock. check->lock guards a note's `link` and its two times.
 */
#ifndef SHCA_INSTRUMENT_CHECK_NOTE_H
#define SHCA_INSTRUMENT_CHECK_NOTE_H

#include "emulator/device/keys.h"
#include "emulator/instrument/check/check.h"
#include "emulator/instrument/check/digest.h"

struct shca_note {
	TAILQ_ENTRY(shca_note) link;
	struct shca_qp *qp; /* NULL unless the request is between its post and its report */
	uint64_t hash;	    /* decides the choices about the request */
	uint64_t earliest;  /* a poll may release the request from this time on */
	uint64_t latest;    /* and at this time the timer does, or reports it if it is unacked */
	uint64_t run_time;  /* of the thread `poster` at the post */
	int32_t poster;	    /* 0 unless the request is chosen and held */
	bool held;
	bool unacked;
	bool chosen;   /* the request gets the liberties that cost time */
	bool aimed;    /* a later request overlaps this one, so should pass it */
	bool passed;   /* a later request has been moved ahead of this one */
	bool streamed; /* see is_streamed() */
	bool watched;  /* `digest` is that of its buffers at the post */
	bool marked;   /* ASan or valgrind has been told that the device owns its buffers */

	/* A read or an atomic that has not been executed. check->lock guards the last two. */
	bool fills;
	uint8_t filling;      /* 1 + its index in check->filling, or 0 */
	bool shares_buffers;  /* with another such request */
	struct shca_bytes to; /* covers all its buffers */
	uint32_t stores;      /* the process's count of peers' stores at the post */

	struct shca_stack stack; /* of the post */
	struct shca_digest digest;
};

struct shca_qp_notes {
	uint32_t reported;    /* the index of the oldest request that has not been reported */
	uint32_t first_held;  /* no slot before this one has a request that is held */
	uint32_t held;	      /* how many requests are */
	uint32_t filling;     /* how many reads and atomics have not been executed */
	uint32_t awaited;     /* 1 + the index of the last signalled request that was released */
	uint32_t ordinal;     /* the QP's, whose own copy is in a cache line that the peer writes */
	uint16_t unheld_left; /* see hold_time() */
	uint8_t timeouts;
	bool warned_of_stream;
	struct shca_sites sites;
	struct shca_note note[];
};

static inline struct shca_qp_notes *shca_notes_of(const struct shca_qp *qp)
{
	return qp->check_notes;
}

/* The QP has notes. The result outlives the request, until its slot is used again. */
static inline struct shca_note *shca_note_of(const struct shca_qp *qp, const struct shca_wqe *wqe)
{
	return &shca_notes_of(qp)->note[wqe->index & (qp->sq.depth - 1)];
}

static inline struct shca_note *shca_note_at(const struct shca_qp *qp, uint32_t position)
{
	return shca_note_of(qp, shca_wqe_at(&qp->sq, position));
}

/* The memory behind @sge, whose address may be an iova. A null region has none. */
static inline struct shca_bytes shca_bytes_of(const struct shca_qp *qp, const struct shca_sge *sge)
{
	struct shca_fabric *fabric = qp->local.proc->fabric;
	struct shca_grant grant;

	if (!shca_key_read(fabric, sge->lkey, &grant) ||
	    shca_load_relaxed(&shca_key_entry(fabric, sge->lkey)->pages) & SHCA_PAGES_NULL)
		return (struct shca_bytes){ 0 };
	return (struct shca_bytes){ grant.addr + (sge->addr - grant.iova), sge->length };
}

/* schedule.c: when requests are released and reported. */

void shca_schedule_start(struct shca_check *check);
/* Holds the request that has just been posted, if a liberty asks for that. Sets note->held. */
void shca_schedule_hold(struct shca_qp *qp, const struct shca_wqe *wqe);
/* The request has been executed, has failed or has been flushed. */
void shca_schedule_completed(struct shca_qp *qp, struct shca_wqe *wqe);
/* Gives the QP's delayed completions, and with @starts releases its requests too. */
void shca_schedule_hasten(struct shca_qp *qp, bool starts);
/* Takes the request of @note off the schedule. */
void shca_schedule_forget(struct shca_note *note);
/* No lock is held. Returns true if a request was released or reported. */
bool shca_schedule_polled(struct shca_check *check, int got, bool received);

/* reorder.c */

/*
 * Moves later requests ahead of the one at @position, the oldest that is held, as far as the rules
 * allow. Returns how many now come first, and sets @passed to the number that they have passed.
 */
uint32_t shca_reorder(struct shca_qp *qp, uint32_t position, uint32_t *passed);
/* Puts the request that was posted as number @index into its own slot, if it has been executed. */
bool shca_reorder_find(struct shca_qp *qp, uint32_t index);
/* Puts the requests that have not started back into the order of posting. */
void shca_reorder_undo(struct shca_qp *qp);

/* fences.c. Returns true if an earlier read or atomic may yet fill the buffers of @wqe. */

bool shca_check_fence(struct shca_qp *qp, struct shca_wqe *wqe);

/* buffers.c */

/* At the post. With @watches, also takes a digest of the buffers. */
void shca_buffers_posted(struct shca_qp *qp, struct shca_wqe *wqe, bool watches);
/* The device is about to use the buffers. Reports them if they have changed. */
void shca_buffers_compare(struct shca_qp *qp, struct shca_wqe *wqe);
/* The device has finished with the buffers. */
void shca_buffers_done(struct shca_qp *qp, struct shca_wqe *wqe);

/* teardown.c */

/* The QP, which is on an SRQ, has dropped @count receives that the program has not polled. */
void shca_check_dropped_receives(struct shca_qp *qp, uint32_t count);
/* The program is using the CQ or the SRQ @number. */
void shca_check_goes_on(struct shca_check *check, uint32_t number);

/* regions.c */

void shca_check_keys(struct shca_qp *qp, struct shca_wqe *wqe);

#endif
