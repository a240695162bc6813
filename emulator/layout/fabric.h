/*
 * The layout of a fabric's shared memory: one sparse memory file, which the agent creates and hands
 * to every process. It starts with struct shca_fabric. Arenas follow, which processes take as they
 * need them and cut into queues. Only pages that are touched use memory.
 *
 * Ownership: the agent fills in the header and the devices, admits processes, and takes back what a
 *            dead process held. A process takes blocks of numbers and arenas by itself, by changing
 *            their entry in an `owner` array from 0 to its own index.
 * Trust:     every process of a fabric belongs to one user. A process can die or stop at any point,
 *            but is not hostile.
 * Threads:   any, in any process. The structures say who writes each field.
 */
#ifndef SHCA_LAYOUT_FABRIC_H
#define SHCA_LAYOUT_FABRIC_H

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/un.h>

#include "emulator/base/descriptor.h"
#include "emulator/layout/check_kind.h"
#include "emulator/layout/handover.h"
#include "emulator/layout/history.h"
#include "emulator/layout/node.h"
#include "emulator/layout/objects.h"
#include "emulator/layout/rule.h"
#include "emulator/layout/survey.h"

#define SHCA_FABRIC_FILE "softhca-fabric" /* the memory file's name */

#define SHCA_MAX_ATTACHMENTS 8192

#define SHCA_ARENA_BITS 26
#define SHCA_ARENA_SIZE (1ULL << SHCA_ARENA_BITS)
#define SHCA_MAX_ARENAS 16384
#define SHCA_FILE_SIZE (SHCA_MAX_ARENAS * SHCA_ARENA_SIZE)
#define SHCA_OBJECTS_PER_BLOCK 32
#define SHCA_KEYS_PER_BLOCK 128

/* Room for the value of --nodes, and after it for the folder in which its files are. */
#define SHCA_NODES_TEXT 32768
#define SHCA_CLUSTER_TEXT (SHCA_NODES_TEXT + 4096)

#define SHCA_SM_LID 1
#define SHCA_FIRST_MULTICAST_LID 0xc000

/* The owner of the attachments that the agent keeps here for QPs on other hosts. */
#define SHCA_OTHER_HOST UINT16_MAX

/* A UD QP's membership of a multicast group. */
struct shca_attachment {
	_Atomic uint16_t owner; /* taken as the `owner` arrays are */
	uint16_t mlid;
	_Atomic uint32_t qpn; /* stored last, cleared first */
	struct shca_gid mgid;
	/* If `owner` is SHCA_OTHER_HOST: how this host addresses the port that the QP is on. */
	struct shca_path home;
};

/* ---- Processes ---- */

#define SHCA_HAZARDS 16
#define SHCA_HAZARD_IOVS (SHCA_MAX_SGE + 4)

#define SHCA_MAX_DATAGRAM 4096

#define SHCA_TRAFFIC_SHARES 64

/* What the users of one hazard record have counted for one port; see traffic.h. */
struct shca_traffic_share {
	_Atomic uint32_t port; /* 1 + its index, or 0 */
	struct shca_traffic traffic;
};

/*
 * A copy of the datagram that a reader is delivering. If the reader is stopped or killed after it
 * has claimed a receive, the receiver fills that receive from here, so receives complete in order.
 */
struct shca_spare_datagram {
	_Atomic uint64_t claim; /* the state of the claimed receive, or 0 */
	struct shca_recv_result result;
	uint8_t bytes[SHCA_GRH_SIZE + SHCA_MAX_DATAGRAM];
};

/*
 * The hazard record of one access section, in which a thread, the reader, uses other processes'
 * queues and memory.
 *
 * The reader first names the owner in `target`, and then checks that the object still exists. The
 * owner first withdraws the object, and then looks for readers. The owner reuses the object's
 * memory once each of those readers has changed `sequence`.
 */
struct shca_hazard {
	SHCA_OWN_LINE _Atomic uint64_t sequence; /* odd during an access section; see section.h */
	_Atomic uint16_t target[2];		 /* the owners of the QP and of an XRC SRQ, or 0 */
	_Atomic int32_t tid;
	_Atomic uint32_t copies;   /* odd from shca_copy_begin() to shca_copy_end() */
	_Atomic uint64_t own_copy; /* lets a copy within the process go on; disarming clears it */
	/* Of guarded copies; see shca_guarded_progress(). Their assembly knows this layout. */
	struct {
		_Atomic uint64_t storing;
		_Atomic uint64_t stored; /* counts bytes */
	} progress;
	/* The ranges that the kernel is about to copy. The owner cancels by clearing iov[0]. */
	_Atomic uint32_t iov_count;
	struct iovec iov[SHCA_HAZARD_IOVS];
	/* Counters with one writer each. The first two are reset when a process is admitted. */
	SHCA_OWN_LINE _Atomic uint64_t fast_path_requests;
	_Atomic uint64_t handovers; /* that its users have taken */
	struct shca_traffic_share share[SHCA_TRAFFIC_SHARES];
};

#define SHCA_EXPORTS 32

/* A range of a process's memory, and the part of a file that has the same pages. */
struct shca_exported_range {
	uint64_t addr;
	uint64_t length;
	uint64_t offset;
	struct shca_descriptor file; /* in that process */
};

/* What lets peers map registered memory, and access it with plain loads and stores. */
struct shca_export {
	/* Unique in the fabric; 0 while `range` changes, and once the range is withdrawn. */
	SHCA_OWN_LINE _Atomic uint64_t serial;
	struct shca_exported_range range;
	_Atomic uint64_t mappers[SHCA_MAX_PROCESSES / 64]; /* the processes that map the range */
};

/* A set of object indexes, with a summary bit for each word of the level below. */
struct shca_pending_set {
	_Atomic uint64_t top;
	SHCA_OWN_LINE _Atomic uint64_t middle[SHCA_MAX_OBJECTS / 64 / 64];
	_Atomic uint64_t leaf[SHCA_MAX_OBJECTS / 64];
};

enum shca_process_state {
	SHCA_PROCESS_FREE,
	SHCA_PROCESS_LIVE,
	SHCA_PROCESS_DEAD, /* its objects are withdrawn; its memory waits for readers to leave */
};

/* The back end of a process's socket link, and why. */
enum shca_io_kind {
	SHCA_IO_NONE, /* the process has had no stream yet */
	SHCA_IO_URING,
	SHCA_IO_EPOLL_CHOSEN,  /* by --io epoll */
	SHCA_IO_EPOLL_REFUSED, /* io_uring is refused or missing */
};

#define SHCA_LOGGED_STORES 64

/* The latest RDMA writes and atomics to a process's regions, which --check tells from the CPU's. */
struct shca_store_log {
	SHCA_OWN_LINE _Atomic uint32_t count;
	struct {
		_Atomic uint64_t addr, length;
	} store[SHCA_LOGGED_STORES];
};

#define SHCA_LISTED_DOMAINS 512

/* An entry of a process's list of protection domains. It is never 0. */
static inline uint64_t shca_listed_domain(uint16_t device, uint32_t pd)
{
	return (uint64_t)(device + 1) << 32 | pd;
}

/* A process that has a device open. */
struct shca_shared_proc {
	/* Set by the agent, which clears all before `hazards_used` when it admits a process. */
	SHCA_OWN_LINE _Atomic uint32_t state; /* enum shca_process_state */
	int32_t pid;			      /* as the agent sees it */
	uint64_t serial;		      /* counts admissions, from 1 */
	uint16_t node;

	/* Set by the process before it makes an object. */
	int32_t tid;	    /* the library thread, which outlives the process's objects */
	uint64_t pid_space; /* the inode of its PID namespace */
	uint64_t guard;	    /* an address that is mapped only in this process, and until exec */
	char name[16];
	int32_t rank;	 /* in MPI, or -1 */
	char wakeup[16]; /* the abstract address of the wakeup socket */
	uint32_t wakeup_length;
	uint32_t io;	  /* enum shca_io_kind */
	uint16_t capture; /* the identity of its --trace file, or 0 */
	/* A robust mutex that the library thread holds, which the kernel marks at death. */
	pthread_mutex_t life;
	uint64_t dm_held[SHCA_NODE_DEVICES]; /* its part of dm_used, for its node's devices */
	/* The process's memory is not reused until it clears this flag, dies or calls exec. */
	_Atomic uint32_t uses_memory;
	_Atomic bool opens_targets; /* the process may have opened others' XRC targets */

	_Atomic uint64_t domain[SHCA_LISTED_DOMAINS]; /* only for `rdma resource`; 0 is free */

	struct shca_rules rules; /* from --fault */

	struct shca_export export[SHCA_EXPORTS];
	_Atomic bool moving_pages; /* registered pages are changing their address, so copies wait */
	_Atomic bool lends_memory; /* the agent holds the process's /proc/self/mem */
	_Atomic bool has_findings; /* --check has noted something in one of its keys */
	_Atomic bool has_stale_mappings; /* the process maps an exported range that is gone */

	SHCA_OWN_LINE _Atomic uint32_t asleep;	/* the library thread needs a wakeup datagram */
	SHCA_OWN_LINE _Atomic uint32_t napping; /* a futex: a thread that polls may be asleep */
	SHCA_OWN_LINE struct shca_pending_set pending_set;
	struct shca_survey_slot survey;
	struct shca_handover handover;

	/* For --check. Until this time, a receive that the process has posted may still be in use.
	 */
	SHCA_OWN_LINE _Atomic uint64_t reposted_until;
	struct shca_store_log store_log;

	/* The rest outlives the process. At a death the agent only ends the open sections. */
	SHCA_OWN_LINE _Atomic uint32_t hazards_used;
	struct shca_hazard hazard[SHCA_HAZARDS];
	struct shca_steps steps;
	SHCA_OWN_LINE uint8_t handover_bytes[2][SHCA_HANDOVER_PART];
};

/* Returns the address's length. A datagram to the address wakes the process's library thread. */
static inline socklen_t shca_wakeup_address(const struct shca_shared_proc *process,
					    struct sockaddr_un *address)
{
	size_t length = shca_min(process->wakeup_length, sizeof(process->wakeup));

	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path, process->wakeup, length);
	return sizeof(address->sun_family) + length;
}

/* ---- The journal; see journal.h ---- */

#define SHCA_JOURNAL_RECORDS 4096
#define SHCA_JOURNAL_TEXT 464

struct shca_journal_entry {
	uint64_t time_ns; /* CLOCK_REALTIME */
	int32_t pid;
	uint32_t level; /* enum shca_level */
	char process[16];
	char node[SHCA_NODE_NAME]; /* empty without --nodes */
	char text[SHCA_JOURNAL_TEXT];
};

struct shca_journal {
	SHCA_OWN_LINE _Atomic uint64_t next;
	struct {
		SHCA_OWN_LINE _Atomic uint64_t stamp; /* 1 + the position, once written */
		struct shca_journal_entry entry;
	} record[SHCA_JOURNAL_RECORDS];
};

/* ---- The whole ---- */

/* One for each word of the smallest page; see emulator/device/atomics.h. */
#define SHCA_ATOMIC_LOCKS 512

struct shca_atomic_lock {
	SHCA_OWN_LINE _Atomic uint64_t word;
};

struct shca_fabric {
	uint32_t layout_version;
	uint32_t link_layer; /* of the first node's main port; with a key, of every port */
	uint32_t node_count;
	uint32_t device_count;
	uint32_t port_count;
	uint32_t networked; /* the fabric has a key, so an unknown address may be on another host */
	_Atomic uint32_t processes_used;   /* no index from here on has ever been given out */
	_Atomic uint32_t attachments_used; /* likewise */
	_Atomic uint32_t traffic_moves;	   /* odd while shares move to their ports */
	char cluster[SHCA_CLUSTER_TEXT];   /* as struct shca_cluster has it */
	struct shca_node node[SHCA_MAX_NODES];
	struct shca_device device[SHCA_FABRIC_DEVICES];
	struct shca_port port[SHCA_FABRIC_PORTS];

	/* Blocks are taken in turn from where the last search ended, to delay their reuse. */
	_Atomic uint32_t next_object_block;
	_Atomic uint32_t next_key_block;
	_Atomic uint16_t object_block_owner[SHCA_MAX_OBJECTS / SHCA_OBJECTS_PER_BLOCK];
	_Atomic uint16_t key_block_owner[SHCA_MAX_KEYS / SHCA_KEYS_PER_BLOCK];
	_Atomic uint16_t arena_owner[SHCA_MAX_ARENAS]; /* a free arena reads as zeros */

	struct shca_attachment attachment[SHCA_MAX_ATTACHMENTS];
	struct shca_rules rules; /* from `softhca fault add` */
	struct shca_journal journal;
	/* Of --check, by kind. They are counted before they are reported, and never overwritten. */
	_Atomic uint32_t findings[SHCA_CHECK_KINDS];
	_Atomic uint32_t
		users; /* counts the connections of programs that have looked for devices */
	struct shca_history history;
	struct shca_ack_wait ack_wait[SHCA_ACK_WAITS];
	/*
	 * Monotonic milliseconds, for times that the data path notes with one load. The agent sets
	 * it at least once a second, and an observer before a survey.
	 */
	SHCA_OWN_LINE _Atomic uint64_t clock_ms;
	struct shca_atomic_lock atomic_lock[SHCA_ATOMIC_LOCKS];
	struct shca_shared_proc process[SHCA_MAX_PROCESSES];
	struct shca_spare_datagram spare[SHCA_MAX_PROCESSES * SHCA_HAZARDS]; /* by hazard id */
	struct shca_key key[SHCA_MAX_KEYS];
	shca_ref extents[SHCA_MAX_KEYS]; /* by key index: a region's first struct shca_extent */
	struct shca_object object[SHCA_MAX_OBJECTS];
};

static inline bool shca_has_nodes(const struct shca_fabric *fabric)
{
	return fabric->node[0].name[0];
}

/* The name of a node, which is empty without --nodes. */
static inline const char *shca_node_name(const struct shca_fabric *fabric, uint16_t node)
{
	return fabric->node[node % SHCA_MAX_NODES].name;
}

static inline const struct shca_port *shca_port_of(const struct shca_fabric *fabric,
						   const struct shca_object *qp)
{
	return &fabric->port[shca_load_relaxed(&qp->port)];
}

/* The arenas below this one are covered by struct shca_fabric. */
#define SHCA_FIRST_ARENA ((sizeof(struct shca_fabric) + SHCA_ARENA_SIZE - 1) / SHCA_ARENA_SIZE)

#endif
