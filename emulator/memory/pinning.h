/*
 * Makes regions behave as if their pages were pinned: tracks every region's pages, and sets them
 * aside, in softhca's own mappings, before the program unmaps, discards or replaces them.
 *
 * Ownership: embedded in struct shca_memory. Pages that have been set aside are freed with the last
 *            region that has them. A forked child has no such pages, and tracks nothing.
 * Threads:   any. A change may begin inside an allocator or a signal handler, so the locks here are
 *            held with signals blocked, and nothing is allocated under them.
 */
#ifndef SHCA_MEMORY_PINNING_H
#define SHCA_MEMORY_PINNING_H

#include "emulator/memory/extents.h"
#include "emulator/memory/file_identity.h"
#include "emulator/memory/set_aside.h"

struct shca_memory;

/* Under the runtime's lock. Returns 0 or an errno. */
int shca_pinning_start(struct shca_memory *memory);
/* Before a runtime with no regions is freed: waits for the changes that may be using it. */
void shca_pinning_stop(struct shca_memory *memory);

/*
 * Gives @key, which is not valid yet, the pages that @grant names. @is_private is true only if all
 * the pages are known to be private. Returns 0 or ENOMEM.
 */
int shca_pin(struct shca_memory *memory, uint32_t key, const struct shca_grant *grant,
	     bool is_private);
/* Undoes shca_pin(), once @key has been withdrawn. */
void shca_unpin(struct shca_memory *memory, uint32_t key);

/* As shca_extents_find_run(), for whichever runtime has regions. A run may come in parts. */
uint64_t shca_find_pinned(uint64_t *start, uint64_t end);

/* One system call that affects registered pages. No copy runs between its beginning and its end. */
struct shca_change {
	struct shca_memory *memory;
	uint64_t signals;
	bool holds_copies;
	struct shca_pinned *asides; /* the parts set aside for the call, linked by `right` */
};

/* Returns false, and begins nothing, if no runtime has had regions. */
bool shca_change_begin(struct shca_change *change);
/* Before a call that will do @what to [@start, @end). */
void shca_change_prepare(struct shca_change *change, uint64_t start, uint64_t end,
			 enum shca_page_fate what);
/*
 * Before a call that will drop the pages of @file from @offset on, for @length bytes. A truncation
 * also drops the copies that private mappings have.
 */
void shca_change_prepare_file(struct shca_change *change, const struct shca_file_identity *file,
			      uint64_t offset, uint64_t length, bool truncates);
/* Before a call that may move pages. */
void shca_change_hold_copies(struct shca_change *change);
/* After the call, which has acted below the address @reached. Pages from there on go back. */
void shca_change_settle(struct shca_change *change, uint64_t reached);
/* After shca_change_settle(), if the call has moved [@start, @end) to @to. */
void shca_change_follow(struct shca_change *change, uint64_t start, uint64_t end, uint64_t to);
void shca_change_end(struct shca_change *change);

#endif
