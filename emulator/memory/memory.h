/*
 * A process's record of its own registered memory, and its means of access to peers' memory.
 *
 * Ownership: the runtime embeds the structure, zeroed, and sets `proc`.
 * Threads:   see the header of each field's type.
 */
#ifndef SHCA_MEMORY_MEMORY_H
#define SHCA_MEMORY_MEMORY_H

#include "emulator/memory/address_space.h"
#include "emulator/memory/exports.h"
#include "emulator/memory/pinning.h"

struct shca_memory {
	struct shca_proc *proc;
	struct shca_maps maps;
	struct shca_memory_files files;
	struct shca_exports exports;
	struct shca_extents extents;
	struct shca_aside_space asides;
};

#endif
