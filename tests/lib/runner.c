/* Runs a table of tests under CMocka, each with a fresh fixture. */
#include <stdio.h>
#include <unistd.h>

#include "tests/lib/fixture.h"

/* Ends a test that is stuck in a call, where no deadline can be looked at. */
#ifdef __SANITIZE_THREAD__
#define WATCHDOG_SECONDS 500
#else
#define WATCHDOG_SECONDS 100
#endif

struct test_case {
	char name[200];
	void (*run)(struct shca_fixture *f);
	struct shca_fixture fixture;
};

static size_t cases_begun;

void shca_fail(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vprint_error(format, args);
	va_end(args);
	print_error("\n");
	fail();
	abort();
}

static int set_up(void **state)
{
	struct shca_fixture *f = &((struct test_case *)*state)->fixture;

	cases_begun++;
	alarm(WATCHDOG_SECONDS);
	shca_init_end(&f->a, f);
	shca_init_end(&f->b, f);
	return 0;
}

static void run_case(void **state)
{
	struct test_case *test = *state;

	test->run(&test->fixture);
}

static int tear_down(void **state)
{
	struct shca_fixture *f = &((struct test_case *)*state)->fixture;
	bool clean = shca_release_all(f);

	if (shca_consume_causes(!f->causes_expected) && !f->causes_expected) {
		print_error("the test expected nothing to be logged\n");
		clean = false;
	}
	return clean ? 0 : -1;
}

static void describe(struct test_case *out, const struct shca_test *test, size_t row)
{
	out->run = test->run;
	if (!test->rows) {
		snprintf(out->name, sizeof(out->name), "%s", test->name);
		return;
	}
	out->fixture.row = (const char *)test->rows + row * test->row_size;
	snprintf(out->name, sizeof(out->name), "%s: %s", test->name,
		 *(const char *const *)out->fixture.row);
}

int shca_run_tests(const struct shca_test *tests, size_t count, const char *pattern)
{
	size_t total = 0, used = 0;
	struct CMUnitTest *units;
	struct test_case *cases;
	int failures;

	for (size_t i = 0; i < count; i++)
		total += tests[i].row_count;
	if (!total)
		return EXIT_FAILURE;
	cases = calloc(total, sizeof(*cases));
	units = calloc(total, sizeof(*units));
	if (!cases || !units)
		abort();

	for (size_t i = 0; i < count; i++) {
		for (size_t row = 0; row < tests[i].row_count; row++, used++) {
			describe(&cases[used], &tests[i], row);
			units[used] = (struct CMUnitTest){ cases[used].name, run_case, set_up,
							   tear_down, &cases[used] };
		}
	}
	cmocka_set_test_filter(pattern);
	failures = _cmocka_run_group_tests(program_invocation_short_name, units, total, NULL, NULL);
	free(units);
	free(cases);
	if (pattern && !cases_begun) {
		fprintf(stderr,
			"%s: the pattern '%s' matches none of the %zu cases. It must match "
			"a whole name, with * and ? as wildcards.\n",
			program_invocation_short_name, pattern, total);
		return EXIT_FAILURE;
	}
	return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
