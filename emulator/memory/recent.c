#include "emulator/memory/recent.h"

/* A place's state is one of these. From LISTED on, it has the extent's ref above the phase. */
enum phase {
	BARE,
	VACANT,
	CLAIMED,
	LISTED,
	DRAINING,
};

#define PHASE_BITS 3

static uint64_t state_of(shca_ref ref, enum phase phase)
{
	return (uint64_t)ref << PHASE_BITS | phase;
}

static enum phase phase_of(uint64_t state)
{
	return state % (1U << PHASE_BITS);
}

static bool advance(struct shca_recent_place *place, uint64_t from, uint64_t to)
{
	return atomic_load(&place->state) == from &&
	       atomic_compare_exchange_strong(&place->state, &from, to);
}

shca_ref shca_recent_add(struct shca_recent *recent, const struct shca_pinned *model)
{
	for (size_t i = 0; i < SHCA_RECENT; i++) {
		struct shca_recent_place *place = &recent->place[i];
		shca_ref ref;

		if (!advance(place, VACANT, CLAIMED))
			continue;
		ref = place->pinned->ref;
		*place->pinned = *model;
		place->pinned->ref = ref;
		shca_store_release(&place->start, model->extent.addr);
		shca_store_release(&place->end, shca_pinned_end(model));
		atomic_store(&place->state, state_of(ref, LISTED));
		return ref;
	}
	return 0;
}

bool shca_recent_remove(struct shca_recent *recent, shca_ref ref)
{
	for (size_t i = 0; i < SHCA_RECENT; i++)
		if (advance(&recent->place[i], state_of(ref, LISTED), VACANT))
			return true;
	return false;
}

/* A place that is used again meanwhile may show a range that no region has, which does no harm. */
uint64_t shca_recent_find(const struct shca_recent *recent, uint64_t *start, uint64_t end)
{
	uint64_t first = end, first_end = 0;

	for (size_t i = 0; i < SHCA_RECENT; i++) {
		const struct shca_recent_place *place = &recent->place[i];
		uint64_t from, to;

		if (phase_of(atomic_load(&place->state)) < LISTED)
			continue;
		from = shca_max(shca_load_acquire(&place->start), *start);
		to = shca_min(shca_load_acquire(&place->end), end);
		if (from < to && from < first) {
			first = from;
			first_end = to;
		}
	}
	if (first_end)
		*start = first;
	return first_end;
}

void shca_recent_drain(struct shca_recent *recent, struct shca_extents *extents,
		       void (*take)(struct shca_extents *extents, struct shca_pinned *pinned))
{
	for (size_t i = 0; i < SHCA_RECENT; i++) {
		struct shca_recent_place *place = &recent->place[i];
		uint64_t state = atomic_load(&place->state);

		if (phase_of(state) != LISTED || !advance(place, state, state - LISTED + DRAINING))
			continue;
		take(extents, place->pinned);
		atomic_store(&place->state, BARE);
	}
}

bool shca_recent_stock(struct shca_recent *recent, struct shca_extents *extents)
{
	bool has_room = false;

	for (size_t i = 0; i < SHCA_RECENT; i++) {
		struct shca_recent_place *place = &recent->place[i];

		if (atomic_load(&place->state) == BARE &&
		    (place->pinned = shca_extents_alloc(extents)))
			atomic_store(&place->state, VACANT);
		has_room |= atomic_load(&place->state) != BARE;
	}
	return has_room;
}

void shca_recent_clear(struct shca_recent *recent)
{
	for (size_t i = 0; i < SHCA_RECENT; i++)
		atomic_store(&recent->place[i].state, BARE);
}
