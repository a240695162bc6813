/* The extents of the latest regions against a plain list, under random operations. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "emulator/memory/recent.h"

#include <cmocka.h>

#define SPACE 100
#define ROUNDS 20000

static struct model {
	struct shca_recent recent;
	struct shca_extents extents;
	struct shca_pinned store[SHCA_RECENT];
	struct shca_extent listed[SHCA_RECENT + 1]; /* by ref */
	size_t count;
} model;

static int start_afresh(SHCA_UNUSED void **state)
{
	static struct shca_proc proc; /* whose heap is never used, since there are enough extents */

	model = (struct model){ .extents.proc = &proc };
	for (size_t i = 0; i < SHCA_RECENT; i++) {
		model.store[i].ref = i + 1;
		shca_extents_free(&model.extents, &model.store[i]);
	}
	return 0;
}

static shca_ref add(uint64_t start, uint64_t length)
{
	const struct shca_pinned pinned = { .extent = { start, start, length, 0 } };
	shca_ref ref = shca_recent_add(&model.recent, &pinned);

	if (ref) {
		assert_int_equal(model.listed[ref].length, 0);
		model.listed[ref] = pinned.extent;
		model.count++;
	}
	return ref;
}

static bool is_listed(uint64_t address)
{
	for (size_t ref = 1; ref <= SHCA_RECENT; ref++)
		if (address - model.listed[ref].addr < model.listed[ref].length)
			return true;
	return false;
}

/* A search must still find the extent here, and its region must not be able to remove it. */
static void take(struct shca_extents *extents, struct shca_pinned *pinned)
{
	uint64_t start = pinned->extent.addr;

	assert_int_equal(start, model.listed[pinned->ref].addr);
	assert_int_equal(pinned->extent.length, model.listed[pinned->ref].length);
	assert_true(shca_recent_find(&model.recent, &start, start + 1));
	assert_false(shca_recent_remove(&model.recent, pinned->ref));
	model.listed[pinned->ref].length = 0;
	model.count--;
	shca_extents_free(extents, pinned);
}

static void check_search(uint64_t start, uint64_t end)
{
	uint64_t found = start, found_end = shca_recent_find(&model.recent, &found, end);

	assert_true(!found_end || (start <= found && found < found_end && found_end <= end));
	for (uint64_t at = start; at < (found_end ? found_end : end); at++)
		assert_int_equal(is_listed(at), found_end && at >= found);
}

static void extents_agree_with_the_list(SHCA_UNUSED void **state)
{
	unsigned int seed = 1;

	assert_true(shca_recent_stock(&model.recent, &model.extents));
	for (int round = 1; round <= ROUNDS; round++) {
		uint64_t start = rand_r(&seed) % SPACE, length = 1 + rand_r(&seed) % 20;
		shca_ref ref = 1 + rand_r(&seed) % SHCA_RECENT;
		bool has_room = model.count < SHCA_RECENT;

		check_search(start, start + length);
		if (round % 50 == 0) {
			shca_recent_drain(&model.recent, &model.extents, take);
			assert_int_equal(model.count, 0);
			assert_true(shca_recent_stock(&model.recent, &model.extents));
		} else if (rand_r(&seed) % 2) {
			assert_int_equal(add(start, length) != 0, has_room);
		} else {
			assert_int_equal(shca_recent_remove(&model.recent, ref),
					 model.listed[ref].length != 0);
			model.count -= model.listed[ref].length != 0;
			model.listed[ref].length = 0;
		}
	}
}

static void there_is_room_only_while_stocked(SHCA_UNUSED void **state)
{
	assert_false(add(1, 1));
	assert_true(shca_recent_stock(&model.recent, &model.extents));
	assert_true(shca_recent_remove(&model.recent, add(1, 1)));
	shca_recent_clear(&model.recent);
	assert_false(add(1, 1));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(extents_agree_with_the_list, start_afresh),
		cmocka_unit_test_setup(there_is_room_only_while_stocked, start_afresh),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
