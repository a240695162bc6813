/*
 * The descriptors of /proc/PID/mem, through which the direct link accesses memory that
 * process_vm_writev() cannot: under Yama or a seccomp filter, and on pages that are protected.
 *
 * The kernel checks permission at open(). So a process opens its own file, and lends the descriptor
 * to the agent if peers may need it. A peer borrows from the agent, even if the owner is stopped.
 *
 * Ownership: embedded in struct shca_memory. A peer's descriptor is closed once that peer has gone.
 * Threads:   any. A descriptor that an access section obtains stays open until the section ends.
 */
#ifndef SHCA_MEMORY_PROC_FILES_H
#define SHCA_MEMORY_PROC_FILES_H

#include "emulator/control/enrolment.h"
#include "emulator/device/proc.h"

struct shca_memory_files {
	struct shca_proc *proc;
	struct shca_enrolment *enrolment;
	struct shca_descriptor own; /* none without /proc, or if the process is not dumpable */

	pthread_mutex_t lock; /* a leaf; guards changes to a peer's `file` */
	/* By process index. Each serial is that of the process for which the statement holds. */
	struct shca_peer_memory {
		_Atomic uint64_t refused; /* process_vm_writev() on the process is refused */
		_Atomic uint64_t held;	  /* `file` is the process's memory */
		struct shca_descriptor file;
	} peer[SHCA_MAX_PROCESSES];
};

/* Opens this process's file, and lends it at once if peers are likely to be refused without it. */
void shca_memory_files_open(struct shca_memory_files *files, struct shca_proc *proc,
			    struct shca_enrolment *enrolment);
/* Async-signal-safe. */
void shca_memory_files_close(struct shca_memory_files *files);
/* Lends this process's file to the agent, once. Allocates nothing. */
void shca_memory_files_lend(struct shca_memory_files *files);
/* Closes the files of peers that have gone. The caller is not in an access section. */
void shca_memory_files_sweep(struct shca_memory_files *files);

/*
 * In an access section. Returns the descriptor for @owner, after asking the agent for it if need
 * be. On failure returns -1, with errno ETIMEDOUT if the agent has not replied in time.
 */
int shca_memory_file_of(struct shca_memory_files *files, const struct shca_shared_proc *owner);

static inline struct shca_peer_memory *shca_peer_memory_of(struct shca_memory_files *files,
							   const struct shca_shared_proc *owner)
{
	return &files->peer[owner - files->proc->fabric->process];
}

static inline bool shca_peer_is_refused(struct shca_memory_files *files,
					const struct shca_shared_proc *owner)
{
	return shca_load_relaxed(&shca_peer_memory_of(files, owner)->refused) == owner->serial;
}

/* The `copy_own` of struct shca_system_ops. */
bool shca_copy_own(struct shca_memory_files *files, struct iovec range, void *bytes, bool stores,
		   bool forces);

#endif
