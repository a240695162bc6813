/*
 * The place where a requester offers a copy to the threads of its target process; the protocol is
 * in emulator/device/handover.h. Each process has one, which holds one offer at a time.
 *
 * Threads: a requester writes the offer and its bytes only as the holder, and only while the phase
 *          is SHCA_HANDOVER_IDLE. `state` changes by compare-and-swap.
 */
#ifndef SHCA_LAYOUT_HANDOVER_H
#define SHCA_LAYOUT_HANDOVER_H

#include "emulator/layout/objects.h"

/* The most that a copy can take through shared memory. */
#define SHCA_HANDOVER_BYTES (64U << 10)
/* Up to here that beats the kernel. Beyond, it depends on the machine. */
#define SHCA_SHORT_COPY (16U << 10)

enum shca_offer_kind {
	/* With loads and stores, between the target's range and shared memory. */
	SHCA_OFFER_FILL, /* stores in a receive */
	SHCA_OFFER_STORE,
	SHCA_OFFER_STORE_LIST, /* range.length is the size of the list */
	SHCA_OFFER_LOAD,
	/* By the kernel, between the target's range and the requester's. */
	SHCA_OFFER_FETCH,
	SHCA_OFFER_DELIVER,
};

/* An entry of a list is a struct shca_sge, as `range` below, and then its @length bytes. */
static inline uint32_t shca_list_entry_size(uint32_t length)
{
	return sizeof(struct shca_sge) + shca_align_up(length, sizeof(uint64_t));
}

struct shca_copy_offer {
	struct shca_sge range; /* in the target; its lkey is that of a region */
	uint32_t kind;	       /* enum shca_offer_kind */
	union {
		uint8_t tiny[32];      /* the bytes of the smallest copies */
		uint64_t next_receive; /* when filling one: probably the next one's address, or 0 */
		struct {
			struct shca_sge range;
			uint64_t fabric; /* where it has the fabric mapped */
		} requester;
	};
};

enum shca_handover_phase {
	SHCA_HANDOVER_IDLE,    /* the value is how many bytes of the last offer were copied */
	SHCA_HANDOVER_OFFERED, /* the value is shca_handover_requester() */
	SHCA_HANDOVER_TAKEN,   /* the value is the id of the taker's hazard record */
};

struct shca_handover {
	/* The access section that may make an offer: its sequence << 32 | its record's id; or 0. */
	SHCA_OWN_LINE _Atomic uint64_t holder;
	/* A count of changes (24 bits), a value (32) and the phase (8). */
	SHCA_OWN_LINE _Atomic uint64_t state;
	struct shca_copy_offer offer;

	/* Guesses at whether an offer will be taken. Any thread writes them; a race costs time. */
	SHCA_OWN_LINE _Atomic bool is_open; /* the process takes offers at all */
	_Atomic uint32_t skips;		    /* how many copies are not to be offered */
	_Atomic uint32_t pause;		    /* `skips` after the last miss; 0 after a success */
	_Atomic uint32_t unaided;	    /* counts the copies that requesters have made alone */
	_Atomic uint32_t unaided_ns; /* the time that those have taken since `counted_from` */
	/* Nanoseconds for which the library thread waits for an offer; 0 if it is not wanted. */
	_Atomic uint32_t attendance;
	/* For long writes: what the kernel takes for each KiB, and as `skips` and `pause`. */
	_Atomic uint32_t kernel_ns, long_skips, long_pause;
	_Atomic uint64_t counted_from;
	_Atomic uint64_t excused_until; /* the library thread is not wanted before this time */
};

_Static_assert(sizeof(struct shca_copy_offer) == 56, "an offer and its state are one cache line");

static inline enum shca_handover_phase shca_handover_phase(uint64_t state)
{
	return state & 0xff;
}

static inline uint32_t shca_handover_value(uint64_t state)
{
	return state >> 8;
}

/* Moves on from *@state, which is updated. Fails if the state has changed. */
static inline bool shca_handover_advance(struct shca_handover *handover, uint64_t *state,
					 enum shca_handover_phase phase, uint32_t value)
{
	uint64_t next = ((*state >> 40) + 1) << 40 | (uint64_t)value << 8 | phase;

	if (!atomic_compare_exchange_strong(&handover->state, state, next))
		return false;
	*state = next;
	return true;
}

/*
 * Withdraws the offer, and fails one that a requester is about to make. Returns false if the offer
 * has been taken.
 */
static inline bool shca_handover_withdraw(struct shca_handover *handover)
{
	uint64_t state = atomic_load(&handover->state);

	while (shca_handover_phase(state) != SHCA_HANDOVER_TAKEN) {
		bool is_answer = shca_handover_phase(state) == SHCA_HANDOVER_IDLE;

		if (shca_handover_advance(handover, &state, SHCA_HANDOVER_IDLE,
					  is_answer ? shca_handover_value(state) : 0))
			return true;
	}
	return false;
}

#endif
