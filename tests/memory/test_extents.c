/* The extent tree against a plain array, under random operations. SHCA_SEED chooses others. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "emulator/memory/extents.h"

#include <cmocka.h>

#define COUNT 200
#define SPACE 3000
#define ROUNDS 20000

struct model {
	struct shca_extents tree;
	struct shca_pinned extent[COUNT]; /* those with a length are in the tree */
};

static bool overlaps(const struct shca_pinned *pinned, uint64_t start, uint64_t end)
{
	return pinned->extent.length && start < end && pinned->extent.addr < end &&
	       shca_pinned_end(pinned) > start;
}

static size_t count_overlaps(const struct model *model, uint64_t start, uint64_t end)
{
	size_t count = 0;

	for (size_t i = 0; i < COUNT; i++)
		count += overlaps(&model->extent[i], start, end);
	return count;
}

static void check_find(const struct model *model, uint64_t start, uint64_t end)
{
	const struct shca_pinned *last = NULL, *found;
	size_t count = 0;

	for (; (found = shca_extents_find(&model->tree, start, end, last)); last = found) {
		assert_true(overlaps(found, start, end));
		assert_true(!last || last->extent.addr < found->extent.addr ||
			    (last->extent.addr == found->extent.addr && last->ref < found->ref));
		count++;
	}
	assert_int_equal(count, count_overlaps(model, start, end));
}

static void check_run(const struct model *model, uint64_t start, uint64_t end)
{
	uint64_t first = start, last;

	while (first < end && !count_overlaps(model, first, first + 1))
		first++;
	for (last = first; last < end && count_overlaps(model, last, last + 1);)
		last++;
	assert_int_equal(shca_extents_find_run(&model->tree, &start, end), first < end ? last : 0);
	if (first < end)
		assert_int_equal(start, first);
}

static void check_gap(const struct model *model, uint64_t inside)
{
	uint64_t start, end;

	if (count_overlaps(model, inside, inside + 1))
		return;
	shca_extents_find_gap(&model->tree, inside, &start, &end);
	assert_true(start <= inside && inside < end);
	assert_int_equal(count_overlaps(model, start, end), 0);
	assert_true(!start || count_overlaps(model, start - 1, start));
	assert_true(end == UINT64_MAX || count_overlaps(model, end, end + 1));
}

static void searches_agree_with_the_array(SHCA_UNUSED void **state)
{
	const char *chosen = getenv("SHCA_SEED");
	unsigned int seed = chosen ? strtoul(chosen, NULL, 0) : 1;
	struct model model = { 0 };

	print_message("seed %u\n", seed);
	for (int round = 0; round < ROUNDS; round++) {
		struct shca_pinned *pinned = &model.extent[rand_r(&seed) % COUNT];
		uint64_t start = rand_r(&seed) % SPACE, end = start + rand_r(&seed) % 60;

		if (pinned->extent.length) {
			shca_extents_remove(&model.tree, pinned);
			pinned->extent.length = 0;
		} else {
			pinned->ref = (pinned - model.extent + 1) * sizeof(*pinned);
			pinned->extent.addr = rand_r(&seed) % SPACE / 4 * 4;
			pinned->extent.length = 1 + rand_r(&seed) % (round % 50 ? 24 : 500);
			shca_extents_insert(&model.tree, pinned);
		}
		check_find(&model, start, end);
		check_run(&model, start, end);
		check_gap(&model, start);
	}
}

static size_t depth_of(const struct shca_pinned *tree)
{
	size_t left, right;

	if (!tree)
		return 0;
	left = depth_of(tree->left);
	right = depth_of(tree->right);
	return 1 + shca_max(left, right);
}

/* The tree's functions are recursive, and may run on a small stack. */
static void rising_addresses_leave_the_tree_shallow(SHCA_UNUSED void **state)
{
	const size_t count = 100000;
	struct shca_pinned *all = calloc(count, sizeof(*all));
	struct shca_extents tree = { 0 };

	assert_non_null(all);
	for (size_t i = 0; i < count; i++) {
		all[i].ref = (i + 1) * sizeof(*all);
		all[i].extent = (struct shca_extent){ .addr = i, .length = 1 };
		shca_extents_insert(&tree, &all[i]);
	}
	assert_in_range(depth_of(tree.root), 17, 60);
	free(all);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(searches_agree_with_the_array),
		cmocka_unit_test(rising_addresses_leave_the_tree_shallow),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
