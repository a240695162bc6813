/*
 * The owner's side of a QP's receive queue or of an SRQ: posting receives, turning finished
 * receives into completions, and taking back what a sender has left unfinished.
 *
 * Ownership: embedded in its QP or SRQ. A slot is free again once its completion has been polled.
 * Threads:   any; the functions take the queue's lock. `source` is the QP whose receives are meant,
 *            or an XRC SRQ.
 */
#ifndef SHCA_DEVICE_RECV_QUEUE_H
#define SHCA_DEVICE_RECV_QUEUE_H

#include "emulator/device/cq.h"

struct shca_recv_queue {
	struct shca_local *holder;
	struct shca_recv_ring *ring;
	struct shca_block block;
	uint32_t depth;
	bool ordered; /* a QP's own queue completes in the order of posting; an SRQ need not */

	struct shca_lock lock; /* guards the rest */
	uint8_t hazard_hint;
	struct shca_recv_entry *entry; /* by slot */
	uint32_t count;		       /* posted, and not yet polled */
	uint32_t position;	       /* of the next post */
	uint16_t open;		       /* the next post's slot, already linked in the chain */
	uint16_t oldest;	       /* if ordered: the slot that completes next */
	uint16_t untouched;	       /* the slots from here on have never been used */
	uint16_t free;		       /* a stack, so that few pages and cache lines are used */
	uint16_t limbo;		       /* slots that a held-up sender may still write to */
	uint32_t reposts; /* --check's, as is the next, which the lock does not guard */
	_Atomic bool awaits_message;
};

/* Returns 0 or ENOMEM. Free queue->block with shca_retire(). */
int shca_recv_queue_create(struct shca_recv_queue *queue, struct shca_local *holder, uint64_t pd,
			   uint32_t depth, uint32_t max_sge);

/* The queue of an SRQ is about to be freed, with the receives that are still posted. */
void shca_recv_queue_abandon(struct shca_recv_queue *queue);

/* As ibv_post_recv(). @call names the verb, for a refusal. */
int shca_recv_post(struct shca_recv_queue *queue, const char *call, struct ibv_recv_wr *wr,
		   struct ibv_recv_wr **bad_wr);

/* The caller holds the lock of the source's @cq. */
enum shca_reaped shca_recv_reap(struct shca_local *source, struct shca_cq *cq, uint16_t slot,
				struct ibv_wc *wc, uint64_t *time);

/*
 * The buffers of a deep queue take turns, so the next one is in no cache, nor in the TLB.
 * Prefetches what lies before it, and returns its address, or 0. Takes no lock, so that is only a
 * guess.
 */
uint64_t shca_recv_buffer_after(struct shca_recv_ring *ring, uint16_t slot);

/* For a QP in error, after shca_quiesce(): flushes the receives that it had begun. */
void shca_recv_flush_begun(struct shca_local *source, struct shca_cq *cq);
/* Likewise flushes the unclaimed receives of the QP's own queue. Returns their number. */
uint32_t shca_recv_flush_posted(struct shca_local *source, struct shca_cq *cq);
/*
 * Drops all receives of a QP in RESET, after shca_quiesce(), and returns their number. The caller
 * holds the CQ's lock.
 */
uint32_t shca_recv_discard(struct shca_local *source);
/* Repairs what dead or failed senders have left half done. Takes the CQ's lock. */
void shca_recv_recover(struct shca_local *source, struct shca_cq *cq);

#endif
