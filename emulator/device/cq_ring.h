/*
 * The ring of a completion queue, which any process may add to.
 *
 * An entry is one word: a token that names a finished work request, and a tag that says on which
 * lap of the ring it was written. The details stay in the request's own slot. So adding an entry is
 * one compare-and-swap, and a producer that is killed or stopped can never leave a gap.
 *
 * Entries are numbered by tickets, which run on from ring to ring when the CQ is resized.
 *
 * Threads: any number of producers, in a visit if the CQ is not their own. Only the owner takes
 *          entries, or rewrites those that are filled, under the CQ's lock.
 */
#ifndef SHCA_DEVICE_CQ_RING_H
#define SHCA_DEVICE_CQ_RING_H

#include "emulator/device/host.h"

enum shca_token_kind {
	SHCA_TOKEN_SEAL, /* the ring ends here; the ticket belongs to the next ring */
	SHCA_TOKEN_SEND,
	SHCA_TOKEN_RECV,
	SHCA_TOKEN_SOLICITED, /* a receive that was solicited or has failed */
};

enum shca_cq_arming {
	SHCA_CQ_IDLE,
	SHCA_CQ_ARMED,
	SHCA_CQ_ARMED_SOLICITED,
	SHCA_CQ_FIRED, /* the owner has yet to send the event */
};

#define SHCA_TOKEN_BITS 42
#define SHCA_TOKEN_MASK ((1ULL << SHCA_TOKEN_BITS) - 1)

/* @number is the QP's, or an XRC SRQ's. */
static inline uint64_t shca_token(enum shca_token_kind kind, uint32_t number, uint16_t slot)
{
	return (uint64_t)kind << 40 | (uint64_t)number << 16 | slot;
}

static inline enum shca_token_kind shca_token_kind(uint64_t token)
{
	return token >> 40 & 3;
}

static inline uint32_t shca_token_number(uint64_t token)
{
	return token >> 16 & 0xffffff;
}

static inline uint16_t shca_token_slot(uint64_t token)
{
	return token;
}

static inline _Atomic uint64_t *shca_ring_entry(struct shca_cq_ring *ring, uint64_t ticket)
{
	return &ring->entry[(ticket - ring->first_ticket) & ((1ULL << ring->log_size) - 1)];
}

/* The tag of @ticket's entry once it is filled. A new ring's zeros are the lap before the first. */
static inline uint64_t shca_ring_tag(const struct shca_cq_ring *ring, uint64_t ticket)
{
	return (((ticket - ring->first_ticket) >> ring->log_size) + 1) << SHCA_TOKEN_BITS;
}

static inline bool shca_ring_is_filled(struct shca_cq_ring *ring, uint64_t ticket)
{
	return (atomic_load(shca_ring_entry(ring, ticket)) & ~SHCA_TOKEN_MASK) ==
	       shca_ring_tag(ring, ticket);
}

/*
 * Adds @token, and fires the CQ if it is armed for it; an @urgent one fires it however it is armed.
 * If the CQ is full, it is overrun, and takes nothing from then on. Either leaves work for the
 * owner, as shca_notify() does. Returns where the next entry is likely to go, or NULL.
 */
const void *shca_cq_push(struct shca_host *host, struct shca_object *cq, uint64_t token,
			 bool urgent);

/* The owner, under the CQ's lock. Ends the current ring, and continues in @next. */
void shca_cq_seal(struct shca_host *host, struct shca_object *cq, struct shca_block next);

#endif
