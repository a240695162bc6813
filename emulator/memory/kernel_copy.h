/*
 * Copies between this process's memory and a peer's, which the kernel makes: with
 * process_vm_writev() and process_vm_readv() where it can, and else through the peer's memory file.
 *
 * Threads: in an access section that has been armed for that peer; see emulator/device/section.h.
 */
#ifndef SHCA_MEMORY_KERNEL_COPY_H
#define SHCA_MEMORY_KERNEL_COPY_H

#include "emulator/device/responder.h"
#include "emulator/memory/proc_files.h"

/* All of `theirs`, and as much of `ours` from `offset` on. The pointers are borrowed. */
struct shca_copy {
	struct shca_memory_files *files;
	const struct shca_shared_proc *owner; /* of `theirs` */
	const struct shca_payload *theirs;
	const struct shca_payload *ours;
	uint32_t offset;
	bool reads; /* from `theirs` */
	bool last;  /* the copy ends a message */
};

/* As the `move` of struct shca_mover. */
enum shca_moved shca_kernel_copy(const struct shca_copy *copy, uint32_t *done,
				 struct shca_cause *cause);

/*
 * Makes the long copy of @offer, whose taker has armed @hazard for the requester. Returns how many
 * of the first bytes are done, which are few or none if anything is unusual about their pages.
 */
uint32_t shca_kernel_copy_offer(struct shca_proc *proc, struct shca_hazard *hazard,
				const struct shca_shared_proc *requester,
				const struct shca_copy_offer *offer);

/* For a copy that shca_copy_begin() has turned down. */
enum shca_moved shca_copy_must_wait(const struct shca_copy *copy,
				    struct shca_cause *cause) SHCA_COLD;

/* In an access section. Can this process access the memory of @owner, in its PID namespace? */
bool shca_kernel_can_copy(struct shca_memory_files *files, const struct shca_shared_proc *owner);

#endif
