/*
 * The extents of the latest regions, which are not in the tree yet. The tree's lock costs two
 * system calls, and many regions end before anything changes their pages.
 *
 * Ownership: all zeros is a set with no room. Each place owns a spare extent, so that adding one
 *            allocates nothing, and moving it to the tree cannot fail.
 * Threads:   any, and a signal handler may interrupt any function. The caller serialises
 *            shca_recent_drain() and shca_recent_stock() with all other use of the extents.
 */
#ifndef SHCA_MEMORY_RECENT_H
#define SHCA_MEMORY_RECENT_H

#include "emulator/memory/extents.h"

#define SHCA_RECENT 8

struct shca_recent {
	struct shca_recent_place {
		_Atomic uint64_t state;
		_Atomic uint64_t start, end;
		struct shca_pinned *pinned;
	} place[SHCA_RECENT];
};

/* Adds a copy of @model, and returns the copy's `ref`. Returns 0 if there is no room. */
shca_ref shca_recent_add(struct shca_recent *recent, const struct shca_pinned *model);
/* Removes the extent @ref. Returns false if it has been drained, or is being drained. */
bool shca_recent_remove(struct shca_recent *recent, shca_ref ref);

/*
 * Narrows [*@start, @end) to the first extent that overlaps it. Returns the end of that part, or 0
 * if there is none. An extent that this misses because it was drained has been given to its taker.
 */
uint64_t shca_recent_find(const struct shca_recent *recent, uint64_t *start, uint64_t end);

/* Gives every extent to @take, which owns it from then on. Its place has no room until stocked. */
void shca_recent_drain(struct shca_recent *recent, struct shca_extents *extents,
		       void (*take)(struct shca_extents *extents, struct shca_pinned *pinned));
/* Makes room. Returns false if there is none, for lack of memory. */
bool shca_recent_stock(struct shca_recent *recent, struct shca_extents *extents);
/* Forgets the spare extents of an empty set, before their heap goes. */
void shca_recent_clear(struct shca_recent *recent);

#endif
