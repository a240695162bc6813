/*
 * A proc: one process's part of the emulated card. A proc holds the process's objects and what they
 * share. The device does no I/O; the runtime supplies the system and the link as function tables.
 *
 * Ownership: the runtime owns the proc, and destroys it after the last object.
 * Threads:   any. Locks are taken in this order, and none is taken during an access section:
 *            proc->lock, a QP's lock, a CQ's lock, a receive queue's lock, then the leaves (heap,
 *            pools, timers, windows, quarantine, peer mappings, and the locks of `raise`).
 */
#ifndef SHCA_DEVICE_PROC_H
#define SHCA_DEVICE_PROC_H

#include <infiniband/verbs.h>
#include <sys/queue.h>

#include "emulator/base/lock.h"
#include "emulator/device/heap.h"
#include "emulator/device/pool.h"
#include "emulator/layout/journal.h"

struct shca_proc;
struct shca_qp;

/* What the device needs from the operating system. */
struct shca_system_ops {
	uint64_t (*now)(const struct shca_proc *proc); /* monotonic nanoseconds */
	int32_t (*thread_id)(void);
	void (*yield)(void);
	/* For a moment, in which other processes find this thread held up. */
	void (*sleep)(void);
	/* Of a thread of this process: the nanoseconds that it has run for, and whether it could
	 * run. */
	uint64_t (*run_time)(int32_t tid);
	bool (*is_runnable)(int32_t tid);
	/* Wakes the library thread of @process. */
	void (*wake)(struct shca_proc *proc, const struct shca_shared_proc *process);
	/* Wakes the threads of @process that are napping between polls. */
	void (*wake_pollers)(struct shca_shared_proc *process);
	/* Maps an arena of the fabric's file, or returns NULL. */
	void *(*map_arena)(struct shca_proc *proc, uint32_t arena);
	/* Maps @range of @owner's memory, or returns NULL. *@can_fault: the file can shrink. */
	void *(*map_export)(const struct shca_shared_proc *owner,
			    const struct shca_exported_range *range, bool *can_fault);
	void (*unmap)(void *base, size_t size);
	/* Frees whole pages of an arena. The pages read as zeros afterwards. */
	void (*discard)(void *pages, size_t size);
	/* True unless the reader's thread is running, runnable or inside a copy. */
	bool (*is_held_up)(struct shca_proc *proc, const struct shca_shared_proc *process,
			   const struct shca_hazard *hazard);
	/* May this process use ptrace's rights over @process, as process_vm_writev() does? */
	bool (*can_trace)(struct shca_proc *proc, const struct shca_shared_proc *process);
	/* The program counter of a thread that is not running, or 0. It takes those rights. */
	uintptr_t (*stopped_at)(int32_t tid);
	/* Can this process read @range of its own memory, or write it, without a fault? */
	bool (*is_mapped)(struct iovec range, bool writable);
	/* Would a guarded copy on this thread outlive a fault? It takes a few nanoseconds. */
	bool (*survives_faults)(void);
	/*
	 * Makes that so until end_cover(), whatever the thread blocks, and blocks all other
	 * signals. Each is a system call. Returns false, and changes nothing, if that cannot be
	 * done.
	 */
	bool (*begin_cover)(uint64_t *mask);
	void (*end_cover)(uint64_t mask);
	/*
	 * Has the kernel copy @range of this process's memory to @bytes, or from @bytes if @stores.
	 * @forces ignores the pages' protection. Returns false if the pages are gone.
	 */
	bool (*copy_own)(struct shca_proc *proc, struct iovec range, void *bytes, bool stores,
			 bool forces);
	/* Does the host have a route to @address? Sends nothing. */
	bool (*has_route)(const struct shca_gid *address);
	/* @call is NULL for something that the device found by itself. */
	void (*journal)(struct shca_proc *proc, enum shca_level level, const char *call,
			const char *text);
};

/* A part of a message in one process's memory, at the address at which it was registered. */
struct shca_range {
	uint64_t addr;
	uint32_t length;
	uint32_t region; /* the region's key, or 0 if the bytes are the library's own */
};

/* One side of a message, whose keys have been checked. Valid until the section ends. */
struct shca_payload {
	struct shca_hazard *hazard;
	uint32_t count;
	struct shca_range range[SHCA_MAX_SGE];
};

/* The direct link's largest segment. The target may be waiting for the section to end. */
#define SHCA_DIRECT_SEGMENT (1U << 20)

/* How long a requester waits, beyond its own timeout, for a peer that has had no core. */
#define SHCA_PATIENCE_NS 3000000000ULL

struct shca_link_ops {
	/*
	 * Transmits the message from segment->offset on, or a first part of that rest, and sets
	 * segment->size. Called in an access section with the QP's lock held, so must not block. A
	 * response that comes later goes to shca_requester_response().
	 */
	void (*transmit)(struct shca_qp *qp, struct shca_hazard *hazard,
			 struct shca_segment *segment, const struct shca_payload *payload,
			 struct shca_response *response);
	/*
	 * The QP's ACK timeout has expired, after a wait that began at @since. Returns true if the
	 * emulator is to blame, and a card would have had its response. The QP's lock is held.
	 */
	bool (*is_slow)(struct shca_qp *qp, uint64_t since);
	/*
	 * @qp is about to be flushed, reset or destroyed, and no lock is held. A card receives its
	 * ACKs before any later message from the peer, such as rdma_cm's DISCONNECTED.
	 */
	void (*conclude)(struct shca_qp *qp);
	/* As shca_kernel_copy_offer() in emulator/memory/kernel_copy.h. */
	uint32_t (*copy_half)(struct shca_proc *proc, struct shca_hazard *hazard,
			      const struct shca_shared_proc *requester,
			      const struct shca_copy_offer *offer);
	/* This process has changed the multicast attachments. */
	void (*attached)(struct shca_proc *proc);
};

/* Work that a peer, or a thread that holds the wrong locks, leaves for an object's owner. */
enum shca_pending {
	SHCA_PENDING_FAILED = 1 << 0,	   /* QP: an incoming request put the QP in error */
	SHCA_PENDING_ESTABLISHED = 1 << 1, /* QP: the first packet came in state RTR */
	SHCA_PENDING_RESUME = 1 << 2,	   /* QP: the link accepts requests again */
	SHCA_PENDING_RECOVER = 1 << 3,	   /* any: a peer may have left something half done */
	SHCA_PENDING_FATAL = 1 << 4,	   /* QP: the device or one of the QP's CQs has failed */
	SHCA_PENDING_COMPLETION = 1 << 5,  /* CQ: a completion event is due */
	SHCA_PENDING_OVERRUN = 1 << 6,	   /* CQ */
	SHCA_PENDING_LIMIT = 1 << 7,	   /* SRQ: fewer than srq_limit receives are left */
	SHCA_PENDING_REMOVED = 1 << 15,	   /* QP: its device has been removed */
};

/* The owner's side of a QP, CQ or SRQ. Each of them embeds one. */
struct shca_local {
	struct shca_proc *proc;
	struct shca_object *shared;
	uint32_t number;
	struct shca_recv_queue *recv; /* the object's receive queue, or NULL */
	/* Does the work of some enum shca_pending bits, with proc->lock held. */
	void (*serve)(struct shca_local *local, uint32_t pending);
	/* Reports an asynchronous event. Set by whoever creates the object; must not block. */
	void (*raise)(struct shca_local *local, enum ibv_event_type event);
	LIST_ENTRY(shca_local) link;
	/* For surveys, by shca_clock(). The lock of `recv` guards the last two. */
	uint64_t made_at;
	uint64_t received_at;
	struct shca_recv_tally received;
};

/* A deadline. `fire` runs with proc->lock held, so never after the object was withdrawn. */
struct shca_timer {
	uint64_t deadline; /* 0 while the timer is not running */
	void (*fire)(struct shca_timer *timer);
	/* A pairing heap. `previous` is the parent of a first child. */
	struct shca_timer *child, *next, *previous;
};

/* An open device. `notice` gets its port and fatal events, with no lock of the device held. */
struct shca_watcher {
	const char *name;
	uint16_t device; /* found by shca_watcher_add(); may be SHCA_NO_DEVICE */
	uint64_t added_at;
	_Atomic bool removed; /* the device has been, so this opening of it is dead for good */
	void (*notice)(struct shca_watcher *watcher, enum ibv_event_type event, uint8_t port);
	LIST_ENTRY(shca_watcher) link;
};

struct shca_proc {
	const struct shca_system_ops *system;
	const struct shca_link_ops *link;
	const struct shca_hooks *hooks; /* see hooks.h */
	bool always_hooked;		/* by --check or --trace */
	uint64_t checks;		/* the kinds of --check that are on, or 0 without --check */
	struct shca_fabric *fabric;
	struct shca_shared_proc *self;
	uint16_t index;
	_Atomic bool fatal;	  /* the agent is gone */
	_Atomic bool has_flushed; /* a QP has gone to ERR */
	_Atomic uint32_t qps_made;
	_Atomic uint32_t domains; /* counts the domains made here */

	pthread_mutex_t lock; /* guards the lists, and keeps objects alive while they are served */
	LIST_HEAD(shca_locals, shca_local) queues; /* QPs and SRQs */
	struct shca_locals cqs;
	struct shca_local *_Atomic *local; /* by object index */

	pthread_mutex_t timer_lock; /* guards the next two, and each timer's fields */
	struct shca_timer *timers;  /* the root of the heap: the earliest timer */
	uint64_t next_wake;

	pthread_mutex_t watcher_lock; /* guards the next */
	LIST_HEAD(, shca_watcher) watchers;

	pthread_mutex_t window_lock; /* serialises changes to the keys of memory windows */

	pthread_mutex_t quarantine_lock;
	SLIST_HEAD(, shca_remains) quarantine; /* see shca_retire() */

	/* By owner and exported range. NULL if this process uses no peer mappings. */
	struct shca_peer_mapping *_Atomic (*peer_mappings)[SHCA_EXPORTS];
	pthread_mutex_t mapping_lock; /* guards changes to peer_mappings and all_mappings */
	SLIST_HEAD(shca_peer_mappings, shca_peer_mapping) all_mappings;

	/* Guesses, which any thread writes; see handover_taker.c. */
	_Atomic uint8_t passes;	  /* polls that have left the offer to another CQ's */
	_Atomic bool has_offered; /* since a receive was last filled */
	_Atomic uint32_t cold_length;
	_Atomic uint64_t cold_receive;

	struct shca_pool objects;
	struct shca_pool keys;
	struct shca_heap heap;
};

static inline uint64_t shca_now(const struct shca_proc *proc)
{
	return proc->system->now(proc);
}

static inline bool shca_survives_faults(const struct shca_proc *proc)
{
	return proc->system->survives_faults();
}

/* Milliseconds, up to a second late, at the cost of one load. */
static inline uint64_t shca_clock(const struct shca_proc *proc)
{
	return shca_load_relaxed(&proc->fabric->clock_ms);
}

/* Is --check on? tools/bench/check.sh defines the macro, to measure what asking costs. */
static inline bool shca_is_checked(SHCA_UNUSED const struct shca_proc *proc)
{
#ifdef SHCA_WITHOUT_CHECK
	return false;
#else
	return shca_unlikely(proc->checks);
#endif
}

static inline bool shca_checks(const struct shca_proc *proc, enum shca_check_kind kind)
{
	return proc->checks & SHCA_CHECK_BIT(kind);
}

/* Returns 0 or ENOMEM. */
int shca_proc_init(struct shca_proc *proc, struct shca_fabric *fabric, uint16_t index,
		   const struct shca_system_ops *system, const struct shca_link_ops *link);
void shca_proc_destroy(struct shca_proc *proc);

void shca_watcher_add(struct shca_proc *proc, struct shca_watcher *watcher);
void shca_watcher_remove(struct shca_proc *proc, struct shca_watcher *watcher);
/* Reports @event to the watchers of @port's device, or to all if @port is NULL. */
void shca_watchers_tell(struct shca_proc *proc, const struct shca_port *port,
			enum ibv_event_type event);
/* When the oldest watcher of @device that is not dead was added, or 0 if there is none. */
uint64_t shca_watched_since(struct shca_proc *proc, uint16_t device);
/* @device has been removed: kills its watchers, and flushes its QPs. The caller holds no lock. */
void shca_proc_lose_device(struct shca_proc *proc, uint16_t device);

static inline const struct shca_node *shca_own_node(const struct shca_proc *proc)
{
	return &proc->fabric->node[proc->self->node];
}

/* Returns an id for a protection or XRC domain that is unique in the fabric. */
uint64_t shca_proc_new_domain(struct shca_proc *proc);

/* Takes a cleared slot in the object table for @local, not yet visible. Returns 0 or ENOMEM. */
int shca_local_create(struct shca_local *local, struct shca_proc *proc, enum shca_object_kind kind,
		      uint16_t device);
/* Makes the object visible to peers and to shca_proc_serve_pending(). */
void shca_local_publish(struct shca_local *local);
/* Hides the object again, and cancels @timer unless NULL. Readers may still use the object. */
void shca_local_withdraw(struct shca_local *local, struct shca_timer *timer);

/* Returns the fabric's object of that number, whoever owns it, or NULL. */
static inline struct shca_object *shca_object_find(struct shca_fabric *fabric, uint32_t number)
{
	struct shca_object *object = &fabric->object[shca_object_index(number)];

	return number && shca_load_acquire(&object->number) == number ? object : NULL;
}

/*
 * Leaves @pending for the owner of @object, or for every opener of an XRC target. Takes no lock, so
 * may be called in an access section. This process is not woken: call shca_proc_serve_pending()
 * once no lock is held.
 */
void shca_notify(struct shca_proc *proc, struct shca_object *object, uint32_t pending);
/* Leaves @pending on every object of this process. The caller holds no lock. */
void shca_proc_notify_all(struct shca_proc *proc, uint32_t pending);

/* Call after a change that @process may be polling for. */
static inline void shca_wake_pollers(struct shca_proc *proc, struct shca_shared_proc *process)
{
	if (shca_unlikely(atomic_load(&process->napping)))
		proc->system->wake_pollers(process);
}

void shca_proc_serve(struct shca_proc *proc);

static inline bool shca_proc_has_pending(const struct shca_proc *proc)
{
	return atomic_load(&proc->self->pending_set.top);
}

/* Does the work that was left for this process, if there is any. The caller holds no lock. */
static inline void shca_proc_serve_pending(struct shca_proc *proc)
{
	if (shca_unlikely(shca_proc_has_pending(proc)))
		shca_proc_serve(proc);
}

/* Makes @timer fire at @deadline, or sooner if it was already due sooner. */
void shca_timer_start(struct shca_proc *proc, struct shca_timer *timer, uint64_t deadline);
/* The library thread only. Fires what is due; returns the next deadline, or UINT64_MAX. */
uint64_t shca_proc_run_timers(struct shca_proc *proc);
void shca_timer_cancel(struct shca_proc *proc, struct shca_timer *timer);

#endif
