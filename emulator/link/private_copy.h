/*
 * The direct link's copies to and from memory that is not mapped here. A thread of the owner helps
 * if one is at hand (see emulator/device/handover.h), and the kernel does the rest.
 *
 * Threads: as in emulator/memory/kernel_copy.h.
 */
#ifndef SHCA_LINK_PRIVATE_COPY_H
#define SHCA_LINK_PRIVATE_COPY_H

#include "emulator/memory/kernel_copy.h"

/* Bytes that are in place beyond a gap. The caller keeps this, zeroed at first, for one copy. */
struct shca_private_progress {
	uint64_t addr; /* of the copy's first byte in the owner */
	uint32_t start, end;
};

/* As shca_kernel_copy(). @fills_receive tells a send from the other requests. */
enum shca_moved shca_private_copy(const struct shca_copy *copy, bool fills_receive,
				  struct shca_private_progress *progress, uint32_t *done,
				  struct shca_cause *cause);

#endif
