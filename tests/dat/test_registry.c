/* The registry and dat.conf. No device is needed: the provider is stub_provider.c. */
#include <unistd.h>

#include "tests/dat/fixture.h"

#define LINE(name, kind, params) name " " kind " \"" SHCA_STUB "\" dapl.2.0 \"" params "\" \"\""
#define GOOD(name, params) LINE(name, "u2.0 nonthreadsafe default", params)
#define NOT_FOUND(name, subtype, text)                                                             \
	shca_refused(try_open(name), PROVIDER_NOT_FOUND, subtype, text)

/* Each call makes a new file, and removes the one before. */
static void use_bytes(const char *text, size_t size)
{
	static FILE *file;
	FILE *previous = file;
	char path[32];

	file = tmpfile();
	assert_int_equal(fwrite(text, 1, size, file), size);
	assert_int_equal(fflush(file), 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	setenv("DAT_OVERRIDE", path, 1);
	if (previous)
		fclose(previous);
	shca_forget_explanations();
}

static void use(const char *text)
{
	use_bytes(text, strlen(text));
}

static DAT_RETURN try_open(const char *name)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE ia;
	DAT_RETURN ret = dat_ia_open(name, 1, &async, &ia);

	return ret ? ret : dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

/* The stub gives its IA parameters as the adapter's name. */
static void expect_params(const char *name, const char *params)
{
	DAT_EVD_HANDLE async = NULL;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	shca_ok(dat_ia_open(name, 1, &async, &ia));
	shca_ok(dat_ia_query(ia, NULL, DAT_IA_ALL, &attr, 0, NULL));
	assert_string_equal(attr.adapter_name, params);
	shca_ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
}

static void files_parse_as_administrators_keep_them(void **state)
{
	(void)state;
	static const char *const files[] = {
		GOOD("x", "ib0 0"),
		"\xef\xbb\xbf" GOOD("x", "ib0 0") "\r\n",
		"# caf\xe9 \"\r\r" GOOD("y", "no") "\r" GOOD("x", "ib0 0") "\r",
		"\n \t\n\tx\tu2.0\t\tnonthreadsafe default\t\"" SHCA_STUB
		"\"\tdapl.2.0\t\"ib0 0\"\t\"\"\t\n",
		GOOD("x", "ib0 0") "# the first port\n",
		LINE("\"x\"", "U2.0 NonThreadSafe Default", "ib0 0") "\n",
		LINE("x", "u1.2 nonthreadsafe default", "old") "\n" LINE(
			"x", "k2.0 nonthreadsafe default",
			"kernel") "\n" LINE("x", "u2.0 nonthreadsafe nondefault",
					    "other") "\n" GOOD("x", "ib0 0") "\n" GOOD("x",
										       "duplicate"),
	};

	for (size_t i = 0; i < sizeof(files) / sizeof(*files); i++) {
		use(files[i]);
		expect_params("x", "ib0 0");
		assert_false(shca_was_explained("softhca"));
	}
	use(GOOD("x", "a\\\"b # c\\\\"));
	expect_params("x", "a\"b # c\\");
}

static void bad_line_is_reported_once_by_number_and_hides_nothing(void **state)
{
	(void)state;
	static const struct {
		const char *line;
		const char *complaint;
	} bad[] = {
		{ "x u2.0 nonthreadsafe default lib.so", "there are 5 fields, not 8" },
		{ "x u2.0 nonthreadsafe default lib.so dapl.2.0 ib0 0 \"\"", "there are 9 fields" },
		{ "x u2.0 \"open", "the quote in column 8 is never closed" },
		{ LINE("x", "2.0 nonthreadsafe default", ""), "field 2 is '2.0'" },
		{ LINE("x", "u2.99999999999 nonthreadsafe default", ""), "field 2 is" },
		{ LINE("x", "u2.0 safe default", ""), "field 3 is 'safe'" },
		{ LINE("x", "u2.0 threadsafe yes", ""), "field 4 is 'yes'" },
		{ "x u2.0 threadsafe default \"\" dapl.2.0 \"\" \"\"",
		  "field 5, the library, is empty" },
		{ "x\xc2\xa0u2.0", "column 2 has a no-break space" },
		{ "x \xe2\x80\x9cib0", "column 3 has a curly quote" },
		{ "x \x1b", "column 3 has the control character 0x1b" },
	};
	char text[1000];

	for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++) {
		snprintf(text, sizeof(text), "# one\r\n\n%s\n%s", bad[i].line, GOOD("y", "after"));
		use(text);
		expect_params("y", "after");
		shca_explained("line 3 is ignored: ");
		shca_explained(bad[i].complaint);
		NOT_FOUND("x", NAME_NOT_REGISTERED,
			  i == 8 ? "closest name is 'y'" : "line 3 has that name, but ");
		assert_false(shca_was_explained("is ignored"));
	}
}

static void first_library_that_loads_wins(void **state)
{
	(void)state;
	use("x u2.0 nonthreadsafe default libabsent.so.2 dapl.2.0 \"\" \"\"\n"
	    "x u2.0 nonthreadsafe default libc.so.6 dapl.2.0 \"\" \"\"\n" GOOD(
		    "x", "refuse") "\n" GOOD("x", "fourth") "\n"
							    "y u2.0 nonthreadsafe default "
							    "libabsent.so.2 dapl.2.0 \"\" \"\"\n");
	expect_params("x", "fourth");
	shca_explained("line 1 cannot load libabsent.so.2");
	shca_explained("line 2 cannot load libc.so.6: the library has no dat_provider_init");
	shca_explained("did not register");
	NOT_FOUND("y", NAME_NOT_REGISTERED, "no library that");
}

static void failed_lookup_names_the_near_miss(void **state)
{
	(void)state;
	use(LINE("OpenIB-cma", "u1.2 nonthreadsafe default", "") "\n" LINE(
		"minor", "u2.1 nonthreadsafe default",
		"") "\n" LINE("safe", "u2.0 threadsafe default",
			      "") "\n" LINE("spare", "u2.0 nonthreadsafe nondefault",
					    "") "\n" GOOD("ofa-v2-ib0",
							  "") "\n" GOOD("ofa-v2-mlx5_0-1", ""));
	NOT_FOUND("OpenIB-cma", MAJOR_NOT_FOUND,
		  "line 1 has that name for u1.2, but the program needs u2.0");
	NOT_FOUND("minor", MINOR_NOT_FOUND, "line 2 has that name for u2.1");
	NOT_FOUND("safe", THREAD_SAFETY_NOT_FOUND, "line 3 has that name as threadsafe");
	NOT_FOUND("spare", NAME_NOT_REGISTERED, "line 4 has that name, but is marked nondefault");
	NOT_FOUND("OFA_V2_IB0", NAME_NOT_REGISTERED, "the closest name is 'ofa-v2-ib0' on line 5");
	NOT_FOUND("ofa-v2-mlx5_0", NAME_NOT_REGISTERED, "'ofa-v2-mlx5_0-1' on line 6");
}

static void long_lines_and_unfit_files_are_refused(void **state)
{
	(void)state;
	static char text[(1 << 20) + 1];

	memset(text, 'a', sizeof(text));
	use_bytes(text, sizeof(text));
	NOT_FOUND("x", NAME_NOT_REGISTERED, "larger than 1 MiB");
	text[256] = '\0';
	shca_refused(try_open(text), INVALID_PARAMETER, INVALID_ARG1, "longer than 255");
	snprintf(text + 5000, 1000, "\n%s", GOOD("x", "fine"));
	use_bytes(text, 5000 + strlen(text + 5000));
	expect_params("x", "fine");
	shca_explained("line 1 is ignored: the line has 5000 bytes");

	for (size_t i = 1; i < 10000; i += 2)
		text[i] = '\n';
	use_bytes(text, 10000);
	NOT_FOUND("x", NAME_NOT_REGISTERED, "more than 4096 entries");
	use_bytes("\xff\xfex\0", 4);
	NOT_FOUND("x", NAME_NOT_REGISTERED, "UTF-16");
	use("");
	NOT_FOUND("x", NAME_NOT_REGISTERED, "no usable line");
	setenv("DAT_OVERRIDE", "/dev/zero", 1);
	NOT_FOUND("x", NAME_NOT_REGISTERED, "larger than 1 MiB");
	setenv("DAT_OVERRIDE", "/", 1);
	NOT_FOUND("x", NAME_NOT_REGISTERED, "Is a directory");
	setenv("DAT_OVERRIDE", "/nonexistent/dat.conf", 1);
	NOT_FOUND("x", NAME_NOT_REGISTERED, "/nonexistent/dat.conf: No such file");
}

static void pipe_is_read_once_and_remembered(void **state)
{
	(void)state;
	static const char text[] = GOOD("x", "piped");
	char path[32];
	int ends[2];

	assert_int_equal(pipe(ends), 0);
	assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
	close(ends[1]);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[0]);
	setenv("DAT_OVERRIDE", path, 1);
	expect_params("x", "piped");
	expect_params("x", "piped");
	close(ends[0]);
}

static void list_has_each_usable_line_once_and_registered_providers(void **state)
{
	(void)state;
	DAT_PROVIDER_INFO infos[4], *list[] = { &infos[0], &infos[1], &infos[2], NULL };
	const DAT_PROVIDER_INFO own = { "own", 2, 0, DAT_FALSE };
	const DAT_PROVIDER table = { .device_name = "own" };
	DAT_COUNT count;

	use(GOOD("a", "") "\n" GOOD("a", "") "\n" LINE(
		"b", "u1.2 threadsafe default", "") "\n" LINE("c", "u2.0 threadsafe nondefault",
							      "") "\n");
	shca_ok(dat_registry_add_provider(&table, &own));
	shca_refused(dat_registry_add_provider(&table, &own), PROVIDER_ALREADY_REGISTERED,
		     NO_SUBTYPE, "'own'");
	shca_refused(dat_registry_list_providers(0, &count, NULL), INVALID_PARAMETER, INVALID_ARG1,
		     NULL);
	assert_int_equal(count, 3);
	shca_ok(dat_registry_list_providers(4, &count, list));
	assert_int_equal(count, 3);
	assert_string_equal(infos[0].ia_name, "a");
	assert_int_equal(infos[1].dapl_version_minor, 2);
	assert_string_equal(infos[2].ia_name, "own");
	shca_refused(dat_registry_list_providers(2, &count, list + 2), INVALID_PARAMETER,
		     INVALID_ARG3, "list[1] is NULL");
	shca_ok(dat_registry_remove_provider(&table, &own));
	shca_refused(dat_registry_remove_provider(&table, &own), PROVIDER_NOT_FOUND,
		     NAME_NOT_REGISTERED, "not registered");
}

static void open_ia_holds_its_provider_and_has_a_small_number(void **state)
{
	(void)state;
	const DAT_PROVIDER_INFO info = { "x", 2, 0, DAT_FALSE };
	DAT_IA_HANDLE ia, object, number;
	DAT_EVD_HANDLE async = NULL;
	DAT_PZ_HANDLE pz;

	use(GOOD("x", ""));
	shca_ok(dat_ia_open("x", 1, &async, &ia));
	assert_ptr_equal(ia, 1);
	shca_ok(dats_get_ia_handle(ia, &object));
	shca_ok(dats_get_ia_handle(object, &number));
	assert_ptr_equal(number, ia);
	shca_refused(dat_pz_create(ia, &pz), NOT_IMPLEMENTED, NO_SUBTYPE,
		     "the provider of 'x' does not have this call");
	shca_refused(dat_registry_remove_provider(DAT_HANDLE_TO_PROVIDER(object), &info),
		     PROVIDER_IN_USE, NO_SUBTYPE, "1 open IAs");
	shca_ok(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	shca_refused(dats_get_ia_handle(ia, &object), INVALID_HANDLE, INVALID_HANDLE_IA, NULL);
}

static void strerror_always_gives_two_strings(void **state)
{
	(void)state;
	const char *type, *subtype;

	shca_ok(dat_strerror(0x8006002a, &type, &subtype));
	assert_string_equal(type, "DAT_INVALID_PARAMETER");
	assert_string_equal(subtype, "DAT_INVALID_ARG6");
	shca_ok(dat_strerror(DAT_QUEUE_EMPTY, &type, &subtype));
	assert_string_equal(subtype, "");
	shca_refused(dat_strerror(0x1234abcd, &type, &subtype), INVALID_PARAMETER, INVALID_ARG1,
		     "no DAT_RETURN");
	assert_string_equal(type, "unknown type");
}

static void explanations_can_be_limited_or_switched_off(void **state)
{
	(void)state;
	setenv("SOFTHCA_EXPLAIN", "off", 1);
	shca_refused(dat_pz_free(NULL), INVALID_HANDLE, INVALID_HANDLE_PZ, NULL);
	assert_false(shca_was_explained("softhca"));
	unsetenv("SOFTHCA_EXPLAIN");
	shca_refused(dat_pz_free(NULL), INVALID_HANDLE, INVALID_HANDLE_PZ,
		     "softhca: dat_pz_free: argument 1 is a null handle [DAT_INVALID_HANDLE, "
		     "DAT_INVALID_HANDLE_PZ]\n");
	for (int i = 0; i < 100; i++)
		dat_pz_free(NULL);
	shca_explained("more like this are held back");
	setenv("SOFTHCA_EXPLAIN", "all", 1);
}

SHCA_DAT_MAIN(cmocka_unit_test(files_parse_as_administrators_keep_them),
	      cmocka_unit_test(bad_line_is_reported_once_by_number_and_hides_nothing),
	      cmocka_unit_test(first_library_that_loads_wins),
	      cmocka_unit_test(failed_lookup_names_the_near_miss),
	      cmocka_unit_test(long_lines_and_unfit_files_are_refused),
	      cmocka_unit_test(pipe_is_read_once_and_remembered),
	      cmocka_unit_test(list_has_each_usable_line_once_and_registered_providers),
	      cmocka_unit_test(open_ia_holds_its_provider_and_has_a_small_number),
	      cmocka_unit_test(strerror_always_gives_two_strings),
	      cmocka_unit_test(explanations_can_be_limited_or_switched_off))
