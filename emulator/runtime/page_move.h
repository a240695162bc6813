/*
 * Moves private pages onto a memory file at the same address, and back. The original mapping is
 * parked meanwhile, so that it returns with all that the kernel knew of it, and joins up with its
 * neighbours again.
 *
 * Threads: the caller sees to it that nothing else touches the pages, except where a function says
 *          otherwise. Nothing is allocated.
 */
#ifndef SHCA_RUNTIME_PAGE_MOVE_H
#define SHCA_RUNTIME_PAGE_MOVE_H

#include "emulator/protocol/fabric.h"
#include "emulator/runtime/address_space.h"

/* Are @pages, which are in the private @area, plain anonymous memory? */
bool shca_pages_can_move(const struct shca_area *area, const struct shca_backed_range *pages);
/*
 * Does a block that glibc has mapped by itself begin at @page? If all of that were moved, realloc()
 * could take it elsewhere unseen. Without its first page it is copied instead.
 */
bool shca_page_begins_block(uintptr_t page);

/*
 * Moves the whole pages from range->addr on, which are in one anonymous mapping, and sets
 * range->file. Pages that were never touched stay so. Returns where the mapping is parked, or NULL
 * if nothing has changed.
 */
void *shca_pages_move(struct shca_backed_range *range);

/*
 * Makes whatever is left of them private again. Without @exclusive use no write is lost either, but
 * they become a private mapping of the emptied file. @maps is as for shca_areas_open().
 */
void shca_pages_return(struct shca_backed_range *range, void *parked, bool exclusive,
		       const struct shca_descriptor *maps);

#endif
