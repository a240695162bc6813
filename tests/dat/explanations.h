/* Checks of a DAT call's return and explanation, for either version. They are the main thread's. */
#ifndef SHCA_TESTS_DAT_EXPLANATIONS_H
#define SHCA_TESTS_DAT_EXPLANATIONS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

/* Defines main(), whose optional argument is a pattern of the tests to run. */
#define SHCA_DAT_MAIN(...)                                                                         \
	int main(int argc, char **argv)                                                            \
	{                                                                                          \
		const struct CMUnitTest tests[] = { __VA_ARGS__ };                                 \
                                                                                                   \
		return shca_run_dat_tests(tests, sizeof(tests) / sizeof(tests[0]),                 \
					  argc > 1 ? argv[1] : "*");                               \
	}

/* Fails if @pattern matches no test's name. */
int shca_run_dat_tests(const struct CMUnitTest *tests, size_t count, const char *pattern);

void shca_forget_explanations(void);
/* Whether the library has printed @text since the last shca_forget_explanations(). */
bool shca_was_explained(const char *text);
void shca_check_return(uint32_t got, uint32_t wanted, const char *text, const char *call,
		       const char *file, int line);

#define shca_returns(call, ret) shca_check_return(call, ret, NULL, #call, __FILE__, __LINE__)
#define shca_ok(call) shca_check_return(call, DAT_SUCCESS, NULL, #call, __FILE__, __LINE__)
/* @call fails with DAT_@type and DAT_@subtype, and says @text. */
#define shca_refused(call, type, subtype, text)                                                    \
	(shca_forget_explanations(),                                                               \
	 shca_check_return(call, DAT_CLASS_ERROR | DAT_##type | DAT_##subtype, text, #call,        \
			   __FILE__, __LINE__))
#define shca_explained(text) shca_check_return(0, 0, text, "the explanation", __FILE__, __LINE__)

#endif
