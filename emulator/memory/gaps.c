#include "emulator/memory/gaps.h"

/* A gap's word has its start above its length, both in units of the smallest page. */
#define UNIT 4096ULL
#define LENGTH_BITS 25
#define HIGHEST_END (UNIT << (64 - LENGTH_BITS))
/* No gap crosses a multiple of this, so that its length fits. */
#define LONGEST (UNIT << (LENGTH_BITS - 1))

static uint64_t start_of(uint64_t gap)
{
	return (gap >> LENGTH_BITS) * UNIT;
}

static uint64_t end_of(uint64_t gap)
{
	return start_of(gap) + (gap & ((1ULL << LENGTH_BITS) - 1)) * UNIT;
}

/* Returns the index of the first of @count gaps that ends above @address, or @count. */
static uint32_t first_above(const struct shca_gaps *gaps, uint32_t count, uint64_t address)
{
	uint32_t low = 0, high = count;

	while (low < high) {
		uint32_t middle = (low + high) / 2;

		if (end_of(shca_load_relaxed(&gaps->gap[middle])) > address)
			high = middle;
		else
			low = middle + 1;
	}
	return low;
}

bool shca_gaps_cover(const struct shca_gaps *gaps, uint64_t start, uint64_t end)
{
	uint32_t count = shca_load_acquire(&gaps->count), at = first_above(gaps, count, start);
	uint64_t gap = at < count ? shca_load_relaxed(&gaps->gap[at]) : 0;

	return start_of(gap) <= start && end <= end_of(gap);
}

void shca_gaps_forget(struct shca_gaps *gaps, uint64_t start, uint64_t end)
{
	uint32_t count = shca_load_relaxed(&gaps->count);
	uint32_t to = first_above(gaps, count, start), from = to;

	while (from < count && start_of(shca_load_relaxed(&gaps->gap[from])) < end)
		from++;
	if (from == to)
		return;
	while (from < count)
		shca_store_relaxed(&gaps->gap[to++], shca_load_relaxed(&gaps->gap[from++]));
	shca_store_release(&gaps->count, to);
}

void shca_gaps_add(struct shca_gaps *gaps, uint64_t start, uint64_t end, uint64_t inside)
{
	uint32_t count, at;

	if (inside >= HIGHEST_END)
		return;
	start = shca_max(start, inside & -LONGEST);
	end = shca_min(end, (inside & -LONGEST) + LONGEST);
	shca_gaps_forget(gaps, start, end);
	count = shca_load_relaxed(&gaps->count) % SHCA_GAPS;
	at = first_above(gaps, count, start);
	for (uint32_t i = count; i > at; i--)
		shca_store_relaxed(&gaps->gap[i], shca_load_relaxed(&gaps->gap[i - 1]));
	shca_store_relaxed(&gaps->gap[at], start / UNIT << LENGTH_BITS | (end - start) / UNIT);
	shca_store_release(&gaps->count, count + 1);
}
