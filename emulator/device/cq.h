/*
 * A completion queue, as its owner sees it.
 *
 * Ownership: the caller provides the memory, and destroys the CQ after the QPs that use it.
 * Threads:   any. The functions take the CQ's lock, except where they say otherwise.
 */
#ifndef SHCA_DEVICE_CQ_H
#define SHCA_DEVICE_CQ_H

#include "emulator/device/cq_ring.h"

/* One for each doubling, from the smallest ring to the largest. */
#define SHCA_CQ_MAX_RINGS 20

/* Indexes of a CQ's marks; see shca_cq_mark(). A lock guards each of the first two. */
enum {
	SHCA_MARK_OF_FIRST_QP,
	SHCA_MARK_OF_RESERVATION,
	SHCA_MARK_SHARED, /* this and the later ones are for the other QPs */
	SHCA_CQ_USUAL_MARKS,
	SHCA_CQ_MARKS = 8,
};

/* In microseconds, as MLX5_MAX_CQ_PERIOD in Linux's mlx5/cq.h. */
#define SHCA_CQ_MAX_PERIOD 4095

struct shca_cq {
	struct shca_local local;
	/* Sends a completion event. Set by the creator; must not block. */
	void (*signal)(struct shca_cq *cq);

	_Atomic uint64_t mark[SHCA_CQ_MARKS]; /* 0, or 1 + a position; see shca_cq_mark() */
	_Atomic uint32_t first_marker;	      /* the number of the first QP to mark, or 0 */
	_Atomic bool has_many_marks;	      /* more than the usual ones have been used */

	/* For surveys. The times are by shca_clock(), and any thread that polls writes them. */
	struct {
		int channel; /* 1 + the completion channel's descriptor, or 0; set by the creator */
		_Atomic int32_t missed_by; /* a thread whose poll found nothing at `missed_at` */
		_Atomic uint64_t missed_at;
		_Atomic uint64_t found_at;
	} use;

	struct shca_lock lock;		   /* guards the rest, and the removal of entries */
	struct shca_cq_ring *_Atomic ring; /* the ring that holds the head */
	const void *_Atomic likely_slot;   /* of the next receive; only ever prefetched */
	bool in_stream;		/* the last receive was one of many with no reply between */
	_Atomic bool caught_up; /* and the CQ was empty after that receive */
	struct shca_block rings[SHCA_CQ_MAX_RINGS];
	uint32_t ring_count;
	uint64_t unreported; /* no event has been sent for the entries from this position on */
	bool failed;	     /* the overrun has been reported; guarded by proc->lock */
	/* An event waits for `count` unpolled entries, or `period` us; guarded by proc->lock. */
	struct {
		uint16_t count, period;
		bool waits;
		struct shca_timer timer;
	} moderation;
	void *_Atomic check_notes; /* --check's */
};

/* The result of turning a token into a completion. */
enum shca_reaped {
	SHCA_REAPED,	     /* the token's completion was returned */
	SHCA_REAPED_EARLIER, /* an earlier completion was returned; the token stays in the CQ */
	SHCA_REAPED_NOTHING, /* the token's completion was returned before, or discarded */
};

/* The size is rounded up, as mlx5 does; shca_cq_capacity() has the result. Returns an errno. */
int shca_cq_create(struct shca_cq *cq, struct shca_proc *proc, uint16_t device, int entries,
		   bool timestamps);
void shca_cq_destroy(struct shca_cq *cq);
int shca_cq_resize(struct shca_cq *cq, int entries);
/* Takes proc->lock. A @count or a @period of 0 turns moderation off. */
void shca_cq_moderate(struct shca_cq *cq, uint16_t count, uint16_t period);

static inline uint32_t shca_cq_capacity(const struct shca_cq *cq)
{
	return shca_load_relaxed(&cq->local.shared->cq.capacity);
}

static inline uint64_t shca_cq_head(const struct shca_cq *cq)
{
	return shca_load_acquire(&cq->local.shared->cq.head);
}

/* Under the CQ's lock, a ring that has a successor is sealed. */
static inline struct shca_cq_ring *shca_cq_ring_of(struct shca_cq *cq, uint64_t position)
{
	struct shca_cq_ring *ring = shca_load_relaxed(&cq->ring);

	while (shca_unlikely(shca_load_relaxed(&ring->next))) {
		struct shca_cq_ring *next = shca_heap_at(&cq->local.proc->heap, ring->next);

		if (position < next->first_position)
			break;
		ring = next;
	}
	return ring;
}

/* Returns 0 if the entry is not filled yet. */
static inline uint64_t shca_cq_token_at(struct shca_cq *cq, uint64_t position)
{
	struct shca_cq_ring *ring = shca_cq_ring_of(cq, position);
	uint64_t word = atomic_load(shca_ring_entry(ring, position));

	return (word & ~SHCA_TOKEN_MASK) == shca_ring_tag(ring, position) ? word & SHCA_TOKEN_MASK
									  : 0;
}

static inline void shca_cq_move_head(struct shca_cq *cq, uint64_t head)
{
	shca_store_release(&cq->local.shared->cq.head, head);
	shca_store_release(&cq->ring, shca_cq_ring_of(cq, head));
}

/* Returns up to @count completions. @times may be NULL. Takes no lock if the CQ is empty. */
int shca_cq_poll(struct shca_cq *cq, int count, struct ibv_wc *wc, uint64_t *times);

/* Notes a poll for surveys. It stores only when the clock has moved, so pollers share the line. */
static inline void shca_cq_note_poll(struct shca_cq *cq, bool found)
{
	_Atomic uint64_t *stamp = found ? &cq->use.found_at : &cq->use.missed_at;
	uint64_t now = shca_clock(cq->local.proc);

	if (shca_likely(shca_load_relaxed(stamp) == now))
		return;
	shca_store_relaxed(stamp, now);
	if (!found)
		shca_store_relaxed(&cq->use.missed_by, cq->local.proc->system->thread_id());
}

/*
 * Returns true if an entry has come since the last event, and has not been polled. Such an entry
 * fires the CQ at once, as on a ConnectX, unless the arming is @strict.
 */
bool shca_cq_arm(struct shca_cq *cq, bool solicited_only, bool strict);
/* The position after the last entry. */
uint64_t shca_cq_end(struct shca_cq *cq);

/* The steps of shca_cq_mark(). */
static inline uint64_t shca_cq_mark_value(const struct shca_cq *cq)
{
	return shca_load_acquire(&cq->local.shared->cq.tail) + 1;
}

_Atomic uint64_t *shca_cq_mark_any(struct shca_cq *cq, uint32_t qpn);

/*
 * A card receives the ACK for a request before any reply to the request. On the direct link the
 * peer sees the request first, so the reply can enter the CQ ahead of the request's completion. A
 * thread therefore marks the CQ's end before it executes a signalled request. While the mark is
 * set, polls stop at the first receive behind the mark, and shca_cq_complete() moves the request's
 * completion ahead of that receive.
 *
 * The caller holds the lock of the QP @qpn. The first QP to come keeps a mark for itself until
 * shca_cq_give_up_mark(), and so needs no atomic instruction: whoever sees the reply sees the mark.
 */
static inline _Atomic uint64_t *shca_cq_mark(struct shca_cq *cq, uint32_t qpn)
{
	if (shca_load_relaxed(&cq->first_marker) != qpn)
		return shca_cq_mark_any(cq, qpn);
	shca_store_release(&cq->mark[SHCA_MARK_OF_FIRST_QP], shca_cq_mark_value(cq));
	return &cq->mark[SHCA_MARK_OF_FIRST_QP];
}

static inline void shca_cq_give_up_mark(struct shca_cq *cq, uint32_t qpn)
{
	atomic_compare_exchange_strong(&cq->first_marker, &qpn, 0);
}

static inline void shca_cq_unmark(_Atomic uint64_t *mark)
{
	shca_store_release(mark, 0);
}

/* Adds the @token of a send queue's request, as shca_cq_push() does. @mark may be NULL. */
void shca_cq_complete(struct shca_cq *cq, uint64_t token, bool urgent,
		      const _Atomic uint64_t *mark);

/*
 * Reserves a @position for the completion of a receive, ahead of any receive that completes later.
 * Fails where it would have to wait, so it may be called in an access section. After true the
 * thread has the CQ's lock, and polls wait, until it calls shca_cq_use(). @token may be 0.
 */
bool shca_cq_reserve(struct shca_cq *cq, uint64_t *position);
void shca_cq_use(struct shca_cq *cq, uint64_t reserved, uint64_t token);

/* The caller holds the CQ's lock for these. */

/* Drops the entries of the QP or SRQ @number. */
void shca_cq_purge(struct shca_cq *cq, uint32_t number);
/* Clears the bit in @slots of each receive of @number that has an entry. */
void shca_cq_cross_off(struct shca_cq *cq, uint32_t number, uint8_t *slots);

#endif
