/* The gaps between extents against a map of pages, under random operations. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "emulator/memory/gaps.h"

#include <cmocka.h>

#define PAGE 4096ULL
#define BASE 0x7f1200000000ULL
#define SPACE 400
#define ROUNDS 20000

static bool covers(const struct shca_gaps *gaps, size_t first, size_t end)
{
	return shca_gaps_cover(gaps, BASE + first * PAGE, BASE + end * PAGE);
}

static void add(struct shca_gaps *gaps, size_t first, size_t end)
{
	shca_gaps_add(gaps, BASE + first * PAGE, BASE + end * PAGE, BASE + first * PAGE);
}

/* Each page has the number of its gap, or 0. */
static void erase_gaps(int *gap_of, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++)
		for (int gap = gap_of[i], j = 0; gap && j < SPACE; j++)
			gap_of[j] = gap_of[j] == gap ? 0 : gap_of[j];
}

static void gaps_agree_with_the_map(SHCA_UNUSED void **state)
{
	static struct shca_gaps gaps;
	int gap_of[SPACE] = { 0 };
	unsigned int seed = 1;

	for (int round = 1; round <= ROUNDS; round++) {
		size_t first = rand_r(&seed) % (SPACE - 20), end = first + 1 + rand_r(&seed) % 20;

		assert_int_equal(covers(&gaps, first, end),
				 gap_of[first] && gap_of[first] == gap_of[end - 1]);
		erase_gaps(gap_of, first, end);
		if (round % 3 == 0) {
			shca_gaps_forget(&gaps, BASE + first * PAGE, BASE + end * PAGE);
			continue;
		}
		add(&gaps, first, end);
		for (size_t i = first; i < end; i++)
			gap_of[i] = round;
	}
}

static void a_full_set_takes_new_gaps(SHCA_UNUSED void **state)
{
	static struct shca_gaps gaps;

	for (size_t i = 3 * SHCA_GAPS; i > 0; i--) {
		add(&gaps, 2 * i, 2 * i + 1);
		assert_true(covers(&gaps, 2 * i, 2 * i + 1));
		assert_false(covers(&gaps, 2 * i + 1, 2 * i + 2));
	}
}

static void a_vast_gap_covers_nothing_beyond_its_ends(SHCA_UNUSED void **state)
{
	for (int bit = 13; bit < 64; bit++) {
		struct shca_gaps gaps = { 0 };
		uint64_t start = (1ULL << bit) + PAGE;

		shca_gaps_add(&gaps, start, UINT64_MAX, start);
		assert_true(bit >= 48 || shca_gaps_cover(&gaps, start, start + 1000 * PAGE));
		assert_false(shca_gaps_cover(&gaps, start - PAGE, start));
		assert_false(shca_gaps_cover(&gaps, PAGE, 2 * PAGE));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gaps_agree_with_the_map),
		cmocka_unit_test(a_full_set_takes_new_gaps),
		cmocka_unit_test(a_vast_gap_covers_nothing_beyond_its_ends),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
