/*
 * Work: what is remembered of a posted operation until its completion, at address wr_id.
 *
 * Ownership: an endpoint's queues own their work, and an SRQ owns its own.
 * Threads:   a queue has one producer, under its lock, and one consumer, under its EVD's lock.
 * Ordering:  the producer fills a slot, its queue last (release), then stores head and posts. The
 *            consumer loads that queue (acquire), reads the slot, then stores tail (release), which
 *            frees the slot and every earlier one.
 */
#ifndef SHCA_DAT_WORK_H
#define SHCA_DAT_WORK_H

#include "dat/provider/ia.h"

enum shca_dat_op {
	SHCA_DAT_RECV,
	SHCA_DAT_SEND,
	SHCA_DAT_SEND_INVALIDATE,
	SHCA_DAT_SEND_UD,
	SHCA_DAT_WRITE,
	SHCA_DAT_WRITE_IMMED,
	SHCA_DAT_READ,
	SHCA_DAT_FETCH_ADD,
	SHCA_DAT_CMP_SWAP,
	SHCA_DAT_BIND,
	SHCA_DAT_OPS,
};

/* The inline data that fits into any card's smallest work request. */
#define SHCA_DAT_INLINE_SIZE 64

struct shca_dat_op_info {
	const char *name;
	enum ibv_wr_opcode opcode;
	int operation;		   /* a DAT_DTOS or DAT_IB_DTOS */
	DAT_IB_EXT_TYPE extension; /* if the operation is a DAT_IB_DTOS */
	DAT_EP_COUNTERS counter;
	bool carries_data; /* its bytes can go inline */
	bool fetches;	   /* the operation takes one of the connection's read credits */
};

extern const struct shca_dat_op_info shca_dat_ops[SHCA_DAT_OPS];

struct shca_dat_work {
	struct shca_dat_queue *queue; /* NULL for an SRQ's */
	DAT_DTO_COOKIE cookie;
	uint32_t sequence;
	uint32_t length;
	uint8_t op;	     /* an enum shca_dat_op */
	uint8_t flags;	     /* DAT_COMPLETION_FLAGS */
	bool internal;	     /* the provider's own, which yields no event */
	DAT_RMR_CONTEXT key; /* the remote one, or the one being bound */
	union {
		DAT_VADDR remote_address;
		DAT_RMR_HANDLE rmr;
	};
};

struct shca_dat_queue {
	pthread_mutex_t lock;
	struct shca_dat_ep *ep;
	struct shca_dat_work *slots;
	uint32_t mask; /* the slots are a power of two, no fewer than depth */
	uint32_t depth;
	uint32_t unsignalled; /* how many of the latest requests will give no completion */
	atomic_uint head;
	atomic_uint tail;
};

/* An SRQ's work. */
struct shca_dat_pool {
	pthread_mutex_t lock;
	DAT_COUNT depth;
	DAT_COUNT posted;
	/* Buffers complete on many EVDs, in any order, so their work is not a ring. */
	SLIST_HEAD(, shca_dat_srq_work) all;
	SLIST_HEAD(, shca_dat_srq_work) unused;
};

static inline uint32_t shca_dat_queue_pending(struct shca_dat_queue *queue)
{
	uint32_t tail = atomic_load_explicit(&queue->tail, memory_order_acquire);

	return atomic_load_explicit(&queue->head, memory_order_acquire) - tail;
}

/* The next two functions take the pool's lock, and allow any other. */

/* Returns 0 or an errno: ENOSPC if the SRQ is full. */
int shca_dat_pool_post(struct shca_dat_pool *pool, struct ibv_srq *srq,
		       const struct shca_dat_work *model, struct ibv_recv_wr *wr);
/* Takes back an SRQ's work after its completion, and returns the work's pool. */
struct shca_dat_pool *shca_dat_pool_recycle(struct shca_dat_work *done);

/* Only after the device's SRQ has been destroyed. */
void shca_dat_pool_free(struct shca_dat_pool *pool);

#endif
