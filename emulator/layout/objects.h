/*
 * The layout of QPs, CQs, receive queues and keys in shared memory. The protocols that use them are
 * described in emulator/device.
 *
 * Ownership: each belongs to the process that made it, its owner. The tables of objects and keys
 *            are never used for anything else, so a stale index is safe to read: `number` or
 *            `version` tells whether the entry is still the same.
 * Threads:   use another process's objects only in an access section (see struct shca_hazard). No
 *            lock lives here, because its holder could be killed or stopped.
 */
#ifndef SHCA_LAYOUT_OBJECTS_H
#define SHCA_LAYOUT_OBJECTS_H

#include "emulator/layout/access_path.h"
#include "emulator/layout/wire.h"

/* A place in the fabric's memory file: its offset there. 0 is no place. */
typedef uint64_t shca_ref;

#define SHCA_MAX_PROCESSES 1024 /* index 0 means nobody */
#define SHCA_MAX_SGE 32

/* Has the layout of struct ibv_sge. */
struct shca_sge {
	uint64_t addr;
	uint32_t length;
	uint32_t lkey;
};

/* ---- Keys ---- */

#define SHCA_KEY_INDEX_BITS 20
#define SHCA_MAX_KEYS (1U << SHCA_KEY_INDEX_BITS)

enum shca_key_kind {
	SHCA_KEY_FREE,
	SHCA_KEY_REGION,
	SHCA_KEY_WINDOW_1,
	SHCA_KEY_WINDOW_2,
};

/* What a key grants. */
struct shca_grant {
	uint64_t iova; /* the address that work requests use for the first byte */
	uint64_t length;
	uint64_t addr;	 /* where that byte is in the owner's memory */
	uint64_t pd;	 /* unique in the fabric */
	uint32_t access; /* enum ibv_access_flags */
	uint32_t qpn;	 /* a type 2 window: the QP that it was bound through */
};

/* What is special about a region's pages. With no bit set, the pages are where they were. */
enum shca_pages {
	SHCA_PAGES_ON_DEMAND = 1 << 0, /* whatever is mapped at the address now */
	SHCA_PAGES_PROTECTED = 1 << 1, /* the owner's CPU may not be allowed to touch some */
	SHCA_PAGES_MOVED = 1 << 2,     /* some pages have moved; see the region's extents */
	SHCA_PAGES_NULL = 1 << 3,      /* a null region, which has none; see SHCA_NULL_SINK */
};

/*
 * The `addr` of a null region has SHCA_NULL_CHUNK bytes of zeros, which are read over and over, and
 * then as many that are only written. A range in such a region starts at 0 or at SHCA_NULL_SINK.
 */
#define SHCA_NULL_CHUNK (256U << 10)
#define SHCA_NULL_SINK (1ULL << 62)

/* Whole pages of a region that lie together in its owner's memory. */
struct shca_extent {
	uint64_t home;	 /* the address at which the pages were registered */
	uint64_t addr;	 /* where the pages are now */
	uint64_t length; /* 0 if the pages could not be kept */
	shca_ref next;	 /* of the same region, by `home` */
};

/* A key is (index << 8 | tag). Indexes are unique in the fabric, as they are in a card. */
struct shca_key {
	/*
	 * The upper half counts changes. The lower half is the key while the key is valid, else 0.
	 * Readers load `version` before and after they copy the grant.
	 */
	SHCA_OWN_LINE _Atomic uint64_t version;
	struct shca_grant grant;
	uint32_t region; /* of a window: the key of the region that it was last bound to */
	/* Whoever explains a stale key reads owner, kind and next_tag while they may change. */
	_Atomic uint16_t owner;
	uint16_t device;
	_Atomic uint8_t kind;	     /* enum shca_key_kind */
	_Atomic uint8_t next_tag;    /* outlives the key, so that a stale one does not work again */
	_Atomic uint8_t pages;	     /* of a region: enum shca_pages */
	uint8_t flip;		     /* under --check, lkey ^ flip is the rkey; else 0 */
	_Atomic uint8_t findings;    /* enum shca_key_finding */
	_Atomic uint8_t export;	     /* 1 + the index of the region's exported range, or 0 */
	_Atomic uint8_t access_path; /* enum shca_access_path */
	_Atomic uint8_t checks_left; /* of a region; see shca_region_is_trusted() */
};

/* ---- Receive queues ---- */

/*
 * mlx5 carries an RC or UC send of up to this size in its CQE, and the poll stores it. Here such a
 * send is staged in the receive queue. A stage also has room for a timestamp.
 */
#define SHCA_STAGE_PAYLOAD 32
#define SHCA_STAGE_SIZE 64

/* What the responder reports about a receive. */
struct shca_recv_result {
	uint32_t byte_len;
	uint32_t imm; /* immediate data, or the key that was invalidated */
	uint32_t qpn;
	uint32_t src_qp;
	uint16_t slid;
	uint8_t flags;	    /* enum shca_recv_flags */
	uint8_t status : 4; /* enum shca_status */
	uint8_t sl : 4;
};

/* One receive. A small message crosses between two cores in this one cache line. */
struct shca_recv_slot {
	SHCA_OWN_LINE _Atomic uint64_t state;
	struct shca_sge first_sge;
	struct shca_recv_result result;
	uint16_t next; /* the slot that the next receive is posted in */
	uint8_t num_sge;
	uint8_t tiny[17]; /* the rest of the line: the stage of the smallest messages */
};

#define SHCA_UPCOMING 768 /* unlike the usual depths, not a power of two */

/* Followed by the slots, by their further SGEs and by their stages, each an array. */
struct shca_recv_ring {
	uint64_t pd;
	uint32_t slots;
	uint32_t max_sge;
	uint32_t sges_offset;
	uint32_t stages_offset;
	/* The oldest receive that nobody has claimed: see shca_cursor(). */
	SHCA_OWN_LINE _Atomic uint64_t cursor;
	/* By position, the slots of a long queue: a hint, so that senders can prefetch them. */
	SHCA_OWN_LINE _Atomic uint16_t upcoming[SHCA_UPCOMING];
	SHCA_OWN_LINE struct shca_recv_slot slot[];
};

/* ---- Completion queues ---- */

/* A CQ's entries. A resize seals the ring and continues in a larger one. */
struct shca_cq_ring {
	uint64_t first_position;
	_Atomic shca_ref next;
	uint32_t log_size;
	SHCA_OWN_LINE _Atomic uint64_t entry[];
};

struct shca_shared_cq {
	/* Changed rarely. */
	_Atomic shca_ref ring;
	_Atomic uint32_t capacity;
	_Atomic uint32_t overrun;
	uint32_t timestamps;	  /* producers note the time of each completion */
	uint32_t ignores_overrun; /* a completion that finds the CQ full is lost, and no more */
	/* Producers. Both may lag: the ring itself says which entries are filled. */
	SHCA_OWN_LINE _Atomic uint64_t tail;
	_Atomic uint64_t head_seen;
	/* The owner. */
	SHCA_OWN_LINE _Atomic uint64_t head;
	SHCA_OWN_LINE _Atomic uint32_t armed; /* enum shca_cq_arming */
};

/* ---- Queue pairs and shared receive queues ---- */

/* The link that a QP last sent on, and why. */
enum shca_link_kind {
	SHCA_LINK_NONE,
	SHCA_LINK_DIRECT,
	SHCA_LINK_UNIX_CHOSEN,	   /* by --link socket */
	SHCA_LINK_UNIX_NAMESPACE,  /* the peer is in another PID namespace */
	SHCA_LINK_UNIX_REFUSED,	   /* the system keeps this process from the peer's memory */
	SHCA_LINK_TCP,		   /* the peer is on another host */
	SHCA_LINK_UNIX_TRACED,	   /* the peer records what arrives, in a file of its own */
	SHCA_LINK_UNIX_NO_ROOM,	   /* the peer's queues cannot be mapped */
	SHCA_LINK_UNIX_MUTUAL,	   /* the peer uses a socket, and replies must follow the ACKs */
	SHCA_LINK_UNIX_OWNER_ONLY, /* a request has needed a thread of the peer */
};

#define SHCA_TARGET_EVENTS 6

/* What only an XRC target has, because several processes use it; see openers.h. */
struct shca_shared_target {
	_Atomic uint64_t openers[SHCA_MAX_PROCESSES / 64];
	_Atomic uint32_t openings;
	_Atomic uint16_t reported; /* 1 + `resets` when its last failure was reported */
	_Atomic uint8_t raised[SHCA_TARGET_EVENTS]; /* counts, by enum ibv_event_type */
	/* The attributes that the responder does not need. */
	uint8_t pkey_index;
	uint8_t timeout;
	uint32_t sq_psn;
	uint8_t ah_attr[32]; /* struct ibv_ah_attr */
};

struct shca_shared_qp {
	/* Set by the owner, and read for every segment. Only `state` has other writers. */
	_Atomic uint32_t state; /* enum ibv_qp_state */
	uint32_t access;	/* enum ibv_access_flags */
	uint64_t pd;		/* of an XRC target: its XRC domain */
	uint32_t recv_queue;	/* the SRQ's number, or the QP's own; 0 if the QP cannot receive */
	uint32_t qkey;
	uint32_t dest_qpn;
	uint16_t pkey;
	uint8_t type;	 /* enum ibv_qp_type */
	uint8_t log_mtu; /* of the path MTU in bytes */
	uint8_t min_rnr_timer;
	uint8_t max_dest_rd_atomic;
	uint8_t link; /* enum shca_link_kind, for `softhca status` */
	_Atomic uint8_t resets;
	_Atomic bool stores_in_order; /* ibv_query_qp_data_in_order() has promised it */
	struct shca_path path;

	/* The responder. In a connected QP only its one peer writes this, from RTR on. */
	SHCA_OWN_LINE _Atomic uint32_t expected_psn;
	uint32_t received;  /* the bytes of the message with that PSN that are in place */
	uint64_t receiving; /* the claim on that message's receive, or 0 */
	uint32_t receiving_slot;
	uint32_t receiving_queue;
	uint32_t executed;	/* PSNs since rq_psn was set, up to SHCA_PSN_MASK */
	uint64_t atomic_result; /* of the last atomic, for a duplicate of that atomic */
	uint32_t atomic_psn;
	uint32_t refused_psn;  /* of the request that put the QP in error */
	uint8_t refusal;       /* enum shca_status */
	uint8_t refusal_event; /* enum ibv_event_type, or 0 if a completion is the report */
	uint8_t established;

	/* For fault rules. */
	uint32_t ordinal; /* among its owner's QPs */
	uint32_t first_psn;
	uint32_t lost_psn; /* the last request whose response was lost, and how often */
	uint8_t losses;

	struct shca_cause failure; /* why a request put the QP in error */
	struct shca_shared_target target;
};

/* The receiving half of an SRQ, or of a QP that has none. */
struct shca_shared_queue {
	_Atomic shca_ref ring;
	uint64_t xrcd;		/* of an XRC SRQ: its domain */
	uint32_t cq;		/* the number of the CQ for its receives; 0 in a plain SRQ */
	_Atomic uint32_t limit; /* of an SRQ: srq_limit, armed while not 0 */
};

#define SHCA_OBJECT_INDEX_BITS 18
#define SHCA_MAX_OBJECTS (1U << SHCA_OBJECT_INDEX_BITS)

enum shca_object_kind {
	SHCA_OBJECT_QP = 1,
	SHCA_OBJECT_CQ,
	SHCA_OBJECT_SRQ,
	SHCA_OBJECT_XRCD, /* only says that a process has the domain in queue.xrcd open */
};

/* A number is (generation << SHCA_OBJECT_INDEX_BITS | index), in 24 bits. A QP's is its QPN. */
struct shca_object {
	SHCA_OWN_LINE _Atomic uint32_t number; /* 0 while the slot is free */
	uint16_t owner;
	uint8_t kind; /* enum shca_object_kind */
	uint16_t device;
	_Atomic uint16_t port;	  /* of a QP; until it is given one, its device's first */
	_Atomic uint32_t pending; /* enum shca_pending: work that waits for the owner */
	uint32_t generation;	  /* outlives the object, so that its number stays unused */
	_Atomic uint32_t changes; /* counts the modifications and resets of all the QPs here */
	struct shca_shared_queue queue;
	union {
		struct shca_shared_qp qp;
		struct shca_shared_cq cq;
	};
	SHCA_OWN_LINE _Atomic uint32_t posted; /* of an SRQ: the position of the next receive */
	/* Only for `rdma resource`. */
	struct {
		uint64_t pd;	  /* of an SRQ */
		uint32_t send_cq; /* of a QP: a number, or 0 */
		uint32_t sq_psn;  /* as it was set */
	} listing;
};

_Static_assert(sizeof(struct shca_key) == 64, "a key is one cache line");
_Static_assert(sizeof(struct shca_recv_slot) == 64, "a receive is one cache line");

static inline uint32_t shca_object_index(uint32_t number)
{
	return number & (SHCA_MAX_OBJECTS - 1);
}

#endif
