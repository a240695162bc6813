/*
 * Ranges of addresses that are known to hold no registered page. A call that stays within one of
 * them needs no search of the extents, whose lock costs two system calls.
 *
 * Ownership: all zeros is an empty set. It points to nothing, so it can outlive the extents.
 * Threads:   the caller serialises the changes. shca_gaps_cover() needs no lock, and may run in a
 *            signal handler. Each gap is one word, so a change can only make it overlook a gap.
 */
#ifndef SHCA_MEMORY_GAPS_H
#define SHCA_MEMORY_GAPS_H

#include "emulator/base/base.h"

#define SHCA_GAPS 1024

struct shca_gaps {
	_Atomic uint32_t count;
	_Atomic uint64_t gap[SHCA_GAPS]; /* disjoint, and ordered by address */
};

/* Is [@start, @end), which is not empty, within one gap? */
bool shca_gaps_cover(const struct shca_gaps *gaps, uint64_t start, uint64_t end);

/*
 * Adds the whole pages [@start, @end), or at least a large part of them around @inside. A set that
 * is full forgets its other gaps.
 */
void shca_gaps_add(struct shca_gaps *gaps, uint64_t start, uint64_t end, uint64_t inside);

/* Forgets every gap that overlaps [@start, @end). */
void shca_gaps_forget(struct shca_gaps *gaps, uint64_t start, uint64_t end);

#endif
