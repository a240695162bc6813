/* Collects what the libraries print on stderr, so that tests can check the cause of a failure. */
#include "tests/dat/explanations.h"

#include <fnmatch.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define PREFIX "softhca: "

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char said[1 << 16];
static size_t said_size;

static ssize_t collect(void *cookie, const char *text, size_t size)
{
	(void)cookie;
	if (size < strlen(PREFIX) || memcmp(text, PREFIX, strlen(PREFIX)) != 0)
		return write(STDERR_FILENO, text, size);
	pthread_mutex_lock(&lock);
	if (size >= sizeof(said) - said_size)
		said_size = 0;
	memcpy(said + said_size, text, size);
	said_size += size;
	said[said_size] = '\0';
	/* No test may make the provider give up on the device. */
	if (strstr(said, "have not been flushed") || strstr(said, "keeps the region")) {
		dprintf(STDERR_FILENO, "%s", said);
		abort();
	}
	pthread_mutex_unlock(&lock);
	return size;
}

static void capture_explanations(void)
{
	setenv("SOFTHCA_EXPLAIN", "all", 1);
	stderr = fopencookie(NULL, "w", (cookie_io_functions_t){ .write = collect });
	setvbuf(stderr, NULL, _IONBF, 0);
}

int shca_run_dat_tests(const struct CMUnitTest *tests, size_t count, const char *pattern)
{
	size_t matches = 0;

	for (size_t i = 0; i < count; i++)
		matches += fnmatch(pattern, tests[i].name, 0) == 0;
	if (!matches) {
		fprintf(stderr, "the pattern '%s' matches none of the %zu cases\n", pattern, count);
		return EXIT_FAILURE;
	}
	capture_explanations();
	cmocka_set_test_filter(pattern);
	return _cmocka_run_group_tests("tests", tests, count, NULL, NULL) ? EXIT_FAILURE
									  : EXIT_SUCCESS;
}

void shca_forget_explanations(void)
{
	pthread_mutex_lock(&lock);
	said_size = 0;
	said[0] = '\0';
	pthread_mutex_unlock(&lock);
}

bool shca_was_explained(const char *text)
{
	pthread_mutex_lock(&lock);
	bool found = strstr(said, text);

	pthread_mutex_unlock(&lock);
	return found;
}

void shca_check_return(uint32_t got, uint32_t wanted, const char *text, const char *call,
		       const char *file, int line)
{
	if (got == wanted && (!text || shca_was_explained(text)))
		return;
	print_error("%s\nreturned %#x; expected %#x and \"%s\". The library said:\n", call, got,
		    wanted, text ? text : "");
	pthread_mutex_lock(&lock);
	dprintf(STDERR_FILENO, "%s", said);
	pthread_mutex_unlock(&lock);
	_fail(file, line);
	abort();
}
