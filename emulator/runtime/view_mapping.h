/*
 * The files behind views: finding the one that a shared mapping is of, and mapping a peer's.
 *
 * Threads: any.
 */
#ifndef SHCA_RUNTIME_VIEW_MAPPING_H
#define SHCA_RUNTIME_VIEW_MAPPING_H

#include <sys/mman.h>

#include "emulator/protocol/fabric.h"
#include "emulator/runtime/address_space.h"

/* The processor lets such pages be read too. It tells a view from the program's own mappings. */
#define SHCA_VIEW_RIGHTS PROT_WRITE

/* Opens the file of the shared @area, which has its name, if that is a file in memory. It
 * allocates nothing. */
bool shca_open_area_file(const struct shca_area *area, struct shca_descriptor *file);

/* The `map_view` of struct shca_system_ops. */
void *shca_map_view(const struct shca_process *owner, const struct shca_backed_range *range,
		    bool *can_fault);

#endif
