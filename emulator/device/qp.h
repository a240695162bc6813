/*
 * A queue pair, as its owner sees it: its life, its states and its send queue.
 *
 * Ownership: the caller provides the memory. The CQs and the SRQ must outlive the QP.
 * Threads:   any. The functions take the QP's lock, except where they say otherwise.
 */
#ifndef SHCA_DEVICE_QP_H
#define SHCA_DEVICE_QP_H

#include "emulator/device/recv_queue.h"

/* One work request in the send queue. Its SGEs, its inline data or a struct shca_bind follow it. */
struct shca_wqe {
	uint64_t wr_id;
	uint64_t time;	/* of its completion, for a CQ that wants it */
	uint32_t index; /* counts the QP's posts */
	uint8_t opcode; /* enum ibv_wr_opcode */
	uint8_t flags;	/* enum ibv_send_flags */
	uint8_t num_sge;
	uint8_t status;	 /* enum shca_status, once complete */
	bool faulted;	 /* the buffer is gone; the request will fail in its turn */
	uint64_t length; /* as posted, which may be more than a message can be */
	struct shca_segment segment;

	/* The hooks saw the post, so they see the later steps. Fault rules use what follows. */
	bool hooked;
	uint64_t not_before;
	const char *rule;	 /* the text of the rule that set injected_status */
	uint8_t injected_status; /* enum shca_status */
	uint8_t losses;
	bool spared;
};

static inline void *shca_wqe_tail(struct shca_wqe *wqe)
{
	return wqe + 1;
}

/* The indexes count posts, and wrap. polled <= done <= started <= posted <= written. */
struct shca_send_queue {
	char *wqes;
	struct shca_block block;
	uint32_t stride;
	uint32_t depth; /* 0 or a power of two */
	uint32_t first; /* an index that is in slot 0 */

	_Atomic uint32_t polled; /* the slots before this are free; written under the CQ's lock */
	uint32_t done;		 /* the oldest request that has not completed */
	uint32_t next;		 /* the request to transmit; goes back for a retry */
	uint32_t started;	 /* the requests before this have a PSN */
	uint32_t posted;
	uint32_t written; /* the end of the batch that is being built */
	uint8_t resets;	  /* the QP's count when the batch began; a reset drops the batch */
};

/* The requester's state between calls. */
struct shca_requester {
	uint32_t offset;  /* how much of the message at `next` has been transmitted */
	uint32_t fetched; /* how much of the read at `done` is in place, with no gap */
	uint32_t next_psn;
	uint8_t retries_left;
	uint8_t rnr_retries_left;
	uint8_t hazard_hint;
	uint32_t rd_atomics;	     /* reads and atomics that have started and not completed */
	uint32_t attempt;	     /* as in struct shca_segment */
	uint32_t first_attempt;	     /* since the last reset */
	bool paused;		     /* until a timer fires or the link resumes the QP */
	bool blocked;		     /* the link has not taken the last segment */
	bool ignored;		     /* a card would get no response to this attempt */
	uint64_t resume_at;	     /* 0 if the pause timer is not running */
	uint64_t ack_deadline;	     /* 0 if the ACK timer is not running */
	uint64_t waiting_since;	     /* for the oldest request's response, or 0 */
	uint32_t rd_atomics_waiting; /* reads and atomics that have been posted and not started */
	uint32_t together;	     /* how many of the last posted ones are outstanding together */
	_Atomic uint64_t *mark;	     /* on the send CQ, or NULL; see shca_cq_mark() */
	uint64_t declined; /* 1 + the index of a request that the link has declined, or 0 */
	struct shca_timer timer;
	/* The oldest request, if it has waited for long without failing. */
	struct shca_stall {
		uint64_t since; /* 0 before the QP's first stall */
		uint32_t request;
		uint8_t remarks; /* how many of the stall's reports have been made */
	} stall;
	/* A run of requests that have each waited out a long RNR timer. */
	struct shca_rnr_run {
		uint64_t paused; /* the sum of their first pauses */
		uint64_t ends;	 /* the last one's */
		uint32_t request;
		uint8_t remarks; /* how many reports the QP has had of such runs */
	} rnr_run;
	/* Why the last attempt got no response. Made when first needed, and freed with the QP. */
	struct shca_cause *no_response_cause;
};

/* A region that has passed the checks and has a peer mapping, while its key keeps this version. */
struct shca_mapped_key {
	uint64_t version;
	uintptr_t distance; /* from an iova to its place in the peer mapping */
};

/* What the fast path knows of the QP at the other end; see fast_path.h. */
struct shca_fast_path_route {
	struct shca_object *target; /* NULL while the fast path is off */
	uint32_t qpn;
	uint32_t stamp;
	uint32_t longest; /* the longest message for the fast path */
	uint16_t owner;
	const struct shca_object *queue; /* the target's SRQ, or the target itself */
	struct shca_recv_ring *ring;	 /* of `queue`, or NULL */
	struct shca_object *cq;
	struct shca_recv_result result;	    /* what is the same for every receive */
	struct shca_mapped_key last_key[2]; /* the lkey and the rkey of the last mapped write */
};

struct shca_qp {
	struct shca_local local;
	struct shca_cq *send_cq; /* NULL in an XRC target */
	struct shca_cq *recv_cq; /* NULL in both kinds of XRC QP */
	struct shca_recv_queue own_queue;
	struct ibv_qp_cap cap; /* as granted */
	enum ibv_qp_type type;
	bool signal_all;
	bool blocks_own_multicast;
	/* For --check: what a ConnectX would have granted, and whether going past it is still news.
	 */
	struct ibv_qp_cap connectx_cap;
	_Atomic bool compared;

	/*
	 * Guards sq.written; while post_lock is free, `lock` does. post_lock is the outermost lock,
	 * since a program may poll with a batch open.
	 */
	struct shca_lock post_lock;
	struct shca_lock lock;	 /* guards the rest, and the owner's changes to the shared QP */
	struct ibv_qp_attr attr; /* as last set; the state is in the shared QP */
	_Atomic bool was_in_rts; /* since its last reset; a poster reads it without `lock` */
	bool flushed;		 /* the queues have been flushed since the QP went to error */
	bool failure_reported;	 /* the refusal of an incoming request, if there was one */
	struct shca_send_queue sq;
	/* For surveys. The times are by shca_clock(). */
	struct {
		uint64_t posted_at;
		struct shca_send_tally sent;
		uint32_t not_ready; /* the request that had the last RNR NAK */
		_Atomic int32_t
			refused_thread; /* whose post found the queue full at `refused_at` */
		_Atomic uint64_t refused_at;
	} tally;
	struct shca_requester requester;
	struct shca_fast_path_route route;
	/* For the guesses in cq_poll.c. The receive CQ's lock guards the last two. */
	_Atomic uint32_t posts;
	uint32_t posts_seen;
	uint32_t since_last_post;
	void *check_notes; /* --check's; freed with the QP */
	struct {
		uint64_t stream;   /* the stream last used; 0 for the direct link */
		uint64_t waits_on; /* the link's wait queue that holds the QP, or 0 */
	} link;
};

struct shca_qp_spec {
	enum ibv_qp_type type;
	uint16_t device;
	uint64_t pd; /* of an XRC target: its XRC domain */
	struct shca_cq *send_cq;
	struct shca_cq *recv_cq;
	struct shca_local *srq;
	struct ibv_qp_cap cap;
	bool signal_all;
	bool names_operations; /* the program has given send_ops_flags, which are `operations` */
	uint64_t operations;
};

static inline enum ibv_qp_state shca_qp_state(const struct shca_qp *qp)
{
	return shca_load_relaxed(&qp->local.shared->qp.state);
}

static inline bool shca_qp_has_own_queue(const struct shca_qp *qp)
{
	return qp->local.recv == &qp->own_queue;
}

static inline uint16_t shca_wqe_slot(const struct shca_send_queue *sq, uint32_t index)
{
	return (index - sq->first) & (sq->depth - 1);
}

static inline struct shca_wqe *shca_wqe_in(const struct shca_send_queue *sq, uint16_t slot)
{
	return (struct shca_wqe *)(void *)(sq->wqes + (size_t)slot * sq->stride);
}

static inline struct shca_wqe *shca_wqe_at(const struct shca_send_queue *sq, uint32_t index)
{
	return shca_wqe_in(sq, shca_wqe_slot(sq, index));
}

/*
 * Restarts an empty send queue at slot 0, so that memory use follows load and not depth. Not under
 * --check, which reads polled requests. The caller is posting, and holds the QP's lock.
 */
static inline void shca_send_rewind(struct shca_qp *qp)
{
	if (shca_load_acquire(&qp->sq.polled) == qp->sq.written && !shca_is_checked(qp->local.proc))
		qp->sq.first = qp->sq.written;
}

static inline uint64_t shca_wr_length(const struct ibv_send_wr *wr)
{
	uint64_t length = 0;

	for (int i = 0; i < wr->num_sge; i++)
		length += wr->sg_list[i].length;
	return length;
}

/* Counts a request as it is posted. The caller holds the QP's lock. */
static inline void shca_send_tally(struct shca_qp *qp, enum ibv_wr_opcode opcode, uint64_t length)
{
	const uint32_t use_a_receive = 1 << IBV_WR_SEND | 1 << IBV_WR_SEND_WITH_IMM |
				       1 << IBV_WR_SEND_WITH_INV | 1 << IBV_WR_RDMA_WRITE_WITH_IMM;

	qp->tally.posted_at = shca_clock(qp->local.proc);
	qp->tally.sent.requests++;
	qp->tally.sent.messages += use_a_receive >> opcode & 1;
	qp->tally.sent.bytes += length;
}

/* Requests stay in order only on one stream, so a QP changes streams when none is outstanding. */
static inline bool shca_qp_must_drain(const struct shca_qp *qp, uint64_t stream)
{
	return qp->link.stream != stream && qp->sq.done != qp->sq.next;
}

/* qp.c */

/*
 * Takes proc->lock, and returns this process's QP of that number, locked, or NULL. Either way, call
 * shca_qp_release() afterwards.
 */
struct shca_qp *shca_qp_acquire(struct shca_proc *proc, uint32_t number);
void shca_qp_release(struct shca_proc *proc, struct shca_qp *qp);

/* @qp is zeroed but for local.raise. Returns an errno. */
int shca_qp_create(struct shca_qp *qp, struct shca_proc *proc, const struct shca_qp_spec *spec);
void shca_qp_destroy(struct shca_qp *qp);
int shca_qp_post_recv(struct shca_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);
/* The caller holds the QP's lock for these three. */
void shca_qp_reset(struct shca_qp *qp);
/* Reports the request that put the QP in error, if there was one, and only once. */
void shca_qp_report_failure(struct shca_qp *qp);
/* An XRC target may hold a receive of an SRQ that another process owns. */
void shca_qp_release_foreign_receive(struct shca_qp *qp);

/* qp_state.c */

int shca_qp_modify(struct shca_qp *qp, const struct ibv_qp_attr *attr, int mask);
void shca_qp_query(struct shca_qp *qp, struct ibv_qp_attr *attr);

/* send_queue.c. Begin a batch, which takes post_lock; add requests; then commit or abort. */

void shca_send_begin(struct shca_qp *qp);
/* Returns 0, or ENOMEM if a list of @count SGEs is too long for the QP. */
int shca_send_check_sges(struct shca_qp *qp, int count);
/*
 * Ignores wr->next. A request with more than one SGE must have passed shca_send_check_sges(). @path
 * is that of a UD request's address handle. Returns an errno.
 */
int shca_send_add(struct shca_qp *qp, const struct ibv_send_wr *wr, const struct shca_path *path);
void shca_send_commit(struct shca_qp *qp);
void shca_send_abort(struct shca_qp *qp);
/* For the fast path, which holds the QP's lock and has checked @wr: adds and commits it. */
void shca_send_at_once(struct shca_qp *qp, const struct ibv_send_wr *wr) SHCA_COLD;

#endif
