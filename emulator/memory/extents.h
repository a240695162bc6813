/*
 * The extents of all of a process's regions (see struct shca_extent), in a tree that finds them by
 * the address at which their pages are now. Extents of different regions may overlap.
 *
 * Ownership: the extents are cut from the proc's heap, so that peers can follow a region's list.
 * Threads:   the caller serialises. Nothing here calls the C library's allocator.
 */
#ifndef SHCA_MEMORY_EXTENTS_H
#define SHCA_MEMORY_EXTENTS_H

#include "emulator/device/proc.h"

struct shca_pinned {
	struct shca_extent extent;
	shca_ref ref;		      /* this structure's place in the heap */
	struct shca_pinned *previous; /* in its region's list, or NULL */
	uint64_t changed_at;	      /* in a change's record: the address that the call acts on */
	uint32_t key;
	bool is_private; /* none of its pages is in a shared mapping */
	bool is_aside;	 /* the pages are in softhca's mapping, not the program's */

	/* A treap that is ordered by address, with the highest end in each subtree. */
	struct shca_pinned *left, *right;
	uint64_t highest_end;
};

/* Starts zeroed, with `proc` set. */
struct shca_extents {
	struct shca_proc *proc;
	struct shca_pinned *root;
	struct shca_pinned *free; /* linked by `left` */
	shca_ref fresh, fresh_end;
	uint64_t stale_start, stale_end; /* covers what the current change has taken from regions */
};

static inline uint64_t shca_pinned_end(const struct shca_pinned *pinned)
{
	return pinned->extent.addr + pinned->extent.length;
}

/* Returns a zeroed extent that is not in the tree, or NULL. */
struct shca_pinned *shca_extents_alloc(struct shca_extents *extents);
void shca_extents_free(struct shca_extents *extents, struct shca_pinned *pinned);

/* An extent's address and length must not change while the extent is in the tree. */
void shca_extents_insert(struct shca_extents *extents, struct shca_pinned *pinned);
void shca_extents_remove(struct shca_extents *extents, struct shca_pinned *pinned);

/* Returns the first extent that overlaps [@start, @end) and follows @after, which may be NULL. */
struct shca_pinned *shca_extents_find(const struct shca_extents *extents, uint64_t start,
				      uint64_t end, const struct shca_pinned *after);

/*
 * Narrows [*@start, @end) to its first run of pages that belong to any extent. Returns the end of
 * the run, or 0 if there is none.
 */
uint64_t shca_extents_find_run(const struct shca_extents *extents, uint64_t *start, uint64_t end);

/* Finds the widest range around @inside that no extent overlaps. No extent may have @inside. */
void shca_extents_find_gap(const struct shca_extents *extents, uint64_t inside, uint64_t *start,
			   uint64_t *end);

#endif
