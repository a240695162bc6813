/*
 * The place where a requester offers a copy to the threads of its target process; the protocol is
 * in emulator/device/handover.h. Each process has one, which holds one offer at a time.
 *
 * Each cache line normally has one side as its writer, so an offer and its answer cross between the
 * CPUs once each.
 *
 * Threads: a requester writes the offer and its bytes only as the holder, and only once the last
 *          offer is closed. `state` changes by compare-and-swap.
 */
#ifndef SHCA_LAYOUT_HANDOVER_H
#define SHCA_LAYOUT_HANDOVER_H

#include "emulator/layout/objects.h"

/* Up to here a copy through shared memory beats the kernel. Beyond, it depends on the machine. */
#define SHCA_SHORT_COPY (16U << 10)
/* A longer write goes in parts of this size, which use the halves of the shared bytes in turns. */
#define SHCA_HANDOVER_PART (32U << 10)

enum shca_offer_kind {
	/* With loads and stores, between the target's range and shared memory. */
	SHCA_OFFER_FILL, /* stores in a receive */
	SHCA_OFFER_STORE,
	SHCA_OFFER_STORE_LIST, /* range.length is the size of the list */
	SHCA_OFFER_ATOMIC,     /* loads a word into `found`, and then stores the result */
	SHCA_OFFER_LOAD,
	/* By the kernel, between the target's range and the requester's. */
	SHCA_OFFER_FETCH,
	SHCA_OFFER_DELIVER,
};

static inline bool shca_offer_writes(enum shca_offer_kind kind)
{
	return kind == SHCA_OFFER_STORE || kind == SHCA_OFFER_STORE_LIST ||
	       kind == SHCA_OFFER_ATOMIC;
}

/* An entry of a list is a struct shca_sge, as `range` below, and then its @length bytes. */
static inline uint32_t shca_list_entry_size(uint32_t length)
{
	return sizeof(struct shca_sge) + shca_align_up(length, sizeof(uint64_t));
}

/* The receive that an offer fills. */
struct shca_offered_receive {
	uint64_t token; /* of its completion, or 0 if the taker is not to complete it */
	uint64_t claim; /* the state of its slot */
	uint32_t cq;	/* the number of the CQ for that token */
};

struct shca_copy_offer {
	struct shca_sge range; /* in the target; its lkey is that of a region */
	uint16_t kind;	       /* enum shca_offer_kind */
	uint16_t half;	       /* of the shared bytes */
	uint32_t epoch;	       /* the offer is void unless this is still the handover's */
	union {
		uint8_t tiny[32];		     /* the bytes of the smallest copies */
		struct shca_offered_receive receive; /* for any longer SHCA_OFFER_FILL */
		struct {
			uint64_t operand, swap;
			uint32_t op; /* enum shca_op */
		} atomic;
		struct {
			struct shca_sge range;
			uint64_t fabric; /* where it has the fabric mapped */
		} requester;
	};
};

/* Offers are numbered. A word of a handover has such a number in its high half, and a value. */
static inline uint64_t shca_handover_word(uint32_t number, uint32_t value)
{
	return (uint64_t)number << 32 | value;
}

static inline uint32_t shca_handover_number(uint64_t word)
{
	return word >> 32;
}

/* In the value of `state`, beside the id of the taker's hazard record. */
#define SHCA_HANDOVER_TAKEN (1U << 31)
/* Beside the number of bytes, if the taker sees to the completion of the receive. */
#define SHCA_HANDOVER_COMPLETED (1U << 30)

/* About the time of a short copy by the kernel. A longer copy counts as several of `skips`. */
#define SHCA_NS_PER_SKIP 2048

struct shca_handover {
	/* The access section that may make an offer: its sequence << 32 | its record's id; or 0. */
	SHCA_OWN_LINE _Atomic uint64_t holder;
	/* The last offer that was made. The value is shca_handover_requester(). */
	SHCA_OWN_LINE _Atomic uint64_t offered;
	struct shca_copy_offer offer;
	/* The last that was taken or closed. Once closed, the value is how many bytes were copied.
	 */
	SHCA_OWN_LINE _Atomic uint64_t state;
	/* A copy of a closed `state`, for the requester to spin on. It may be an earlier offer's.
	 */
	SHCA_OWN_LINE _Atomic uint64_t answer;
	_Atomic uint64_t found;

	SHCA_OWN_LINE _Atomic uint32_t epoch;
	_Atomic bool is_open; /* the process takes offers at all */
	/* Guesses at whether an offer will be taken. Any thread writes them; a race costs time. */
	_Atomic uint32_t skips;	     /* how many copies are not to be offered */
	_Atomic uint32_t pause;	     /* `skips` after the last miss; 0 after a success */
	_Atomic uint32_t unaided;    /* counts the copies that requesters have made alone */
	_Atomic uint32_t unaided_ns; /* the time that those have taken since `counted_from` */
	/* Nanoseconds for which the library thread waits for an offer; 0 if it is not wanted. */
	_Atomic uint32_t attendance;
	/* For long writes: what the kernel takes for each KiB, and as `skips` and `pause`. */
	_Atomic uint32_t kernel_ns, long_skips, long_pause;
	_Atomic uint64_t counted_from;
	_Atomic uint64_t excused_until; /* the library thread is not wanted before this time */
};

_Static_assert(sizeof(struct shca_copy_offer) == 56, "an offer and its number are one cache line");

/* Has the offer of the word @offered been neither taken nor withdrawn in @state? */
static inline bool shca_offer_stands(uint64_t offered, uint64_t state)
{
	return shca_handover_number(offered) == shca_handover_number(state) + 1;
}

/* Returns the id of the hazard record in which the offer has been taken, or 0. */
static inline uint32_t shca_handover_taker(uint64_t state)
{
	return state & SHCA_HANDOVER_TAKEN ? (uint32_t)state & ~SHCA_HANDOVER_TAKEN : 0;
}

/* Closes the offer @number with @done bytes copied, unless the state is no longer @state. */
static inline bool shca_handover_close(struct shca_handover *handover, uint64_t state,
				       uint32_t number, uint32_t done)
{
	uint64_t closed = shca_handover_word(number, done);

	if (!atomic_compare_exchange_strong(&handover->state, &state, closed))
		return false;
	shca_store_release(&handover->answer, closed);
	return true;
}

/*
 * Whoever takes an offer after this copies nothing if its requester was disarmed before, even if
 * that requester has yet to make the offer.
 */
static inline void shca_handover_void(struct shca_handover *handover)
{
	atomic_fetch_add(&handover->epoch, 1);
}

#endif
