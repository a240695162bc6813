/*
 * The fixture of the behaviour tests. It uses public libibverbs and the `softhca` command only.
 *
 * Ownership: the fixture destroys what it is given with shca_own(), newest first, when the test
 *            ends. A test fails if that fails, if it leaves an asynchronous event unread, or if
 *            something was logged although it expected no cause.
 * Threads:   a fixture and its assertions belong to one thread. A forked peer has its own.
 * Time:      nothing is taken to be instant. Whatever waits does so until a generous deadline.
 */
#ifndef SHCA_TESTS_FIXTURE_H
#define SHCA_TESTS_FIXTURE_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

#include <cmocka.h>

#include "tests/lib/end.h"

#define SHCA_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SHCA_PAGE ((size_t)SHCA_TEST_PAGE_SIZE) /* the real size, or a multiple of it */
#define SHCA_MIB ((size_t)1 << 20)

struct shca_fixture {
	struct shca_end a; /* by habit the requester */
	struct shca_end b; /* and the responder */
	const void *row;   /* of a SHCA_TABLE() */
	struct shca_owned *owned;
	bool causes_expected;
};

/* ---- Declaring tests ---- */

struct shca_test {
	const char *name;
	void (*run)(struct shca_fixture *f);
	const void *rows;
	size_t row_count;
	size_t row_size;
};

/* clang-format off */
#define SHCA_TEST(function) { #function, function, NULL, 1, 0 }
/* Runs @function once for each row of the array @rows. A row starts with `const char *name`. */
#define SHCA_TABLE(function, rows) { #function, function, rows, SHCA_COUNT(rows), sizeof((rows)[0]) }
/* clang-format on */

/* Defines main(). Its optional argument is a pattern, such as '*fence*', of the tests to run. */
#define SHCA_MAIN(tests)                                                                           \
	int main(int argc, char **argv)                                                            \
	{                                                                                          \
		return shca_run_tests(tests, SHCA_COUNT(tests), argc > 1 ? argv[1] : NULL);        \
	}

int shca_run_tests(const struct shca_test *tests, size_t count, const char *pattern);

_Noreturn void shca_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* @call returns NULL and sets errno to @error. */
#define shca_assert_refused(call, error)                                                           \
	do {                                                                                       \
		errno = 0;                                                                         \
		assert_null(call);                                                                 \
		assert_int_equal(errno, error);                                                    \
	} while (0)

/* ---- Owning things ---- */

/* Returns 0 or an errno. */
typedef int shca_destructor(void *object);

shca_destructor shca_close_device, shca_dealloc_pd, shca_dereg_mr, shca_dealloc_mw, shca_destroy_cq,
	shca_destroy_channel, shca_destroy_qp, shca_destroy_srq, shca_destroy_ah, shca_close_xrcd,
	shca_free_dm, shca_dealloc_td, shca_free;

/* clang-format off */
#define SHCA_DESTRUCTOR_OF(object) _Generic((object),                                              \
	struct ibv_context *: shca_close_device,                                                   \
	struct ibv_pd *: shca_dealloc_pd,                                                          \
	struct ibv_mr *: shca_dereg_mr,                                                            \
	struct ibv_mw *: shca_dealloc_mw,                                                          \
	struct ibv_cq *: shca_destroy_cq,                                                          \
	struct ibv_cq_ex *: shca_destroy_cq,                                                       \
	struct ibv_comp_channel *: shca_destroy_channel,                                           \
	struct ibv_qp *: shca_destroy_qp,                                                          \
	struct ibv_srq *: shca_destroy_srq,                                                        \
	struct ibv_ah *: shca_destroy_ah,                                                          \
	struct ibv_xrcd *: shca_close_xrcd,                                                        \
	struct ibv_dm *: shca_free_dm,                                                             \
	struct ibv_td *: shca_dealloc_td,                                                          \
	void *: shca_free)
/* clang-format on */

/* Fails the test if @call returns NULL. Otherwise hands its result to @f, and returns it. */
#define shca_own(f, call)                                                                          \
	((__typeof__(call))shca_own_with(f, call, SHCA_DESTRUCTOR_OF(call), #call))

void *shca_own_with(struct shca_fixture *f, void *object, shca_destructor *destroy,
		    const char *origin);

/* Destroys @object now, which must succeed. */
void shca_release(struct shca_fixture *f, void *object);

/* Destroys everything. Returns false, and says why, if there was trouble. */
bool shca_release_all(struct shca_fixture *f);

/* Owned pages of zeros. The test may unmap or protect them. */
uint8_t *shca_map(struct shca_fixture *f, size_t size);
/* Takes one of those pages away with a raw system call, which softhca cannot see. */
void shca_unmap_unseen(void *page);

/* ---- Causes, and the `softhca` command ---- */

/* Waits until this test has put a line into `softhca log` that matches the extended @regex. */
void shca_expect_cause(struct shca_fixture *f, const char *regex, ...)
	__attribute__((format(printf, 2, 3)));

/* Returns how many lines the log has gained since the last call, and prints them if asked to. */
size_t shca_consume_causes(bool print);

/* Returns what `softhca VERB [OPTION]` prints, which the caller frees. */
char *shca_command_output(const char *verb, const char *option);

/* Adds up the numbers that have the name @field in `softhca status --json`. There must be one. */
long shca_status_sum(const char *field);

/* The fabric must be running. */
pid_t shca_agent_pid(void);

/* Runs `softhca fault @words`, which must succeed. */
void shca_fault_command(const char *words);

/* ---- Time ---- */

uint64_t shca_now_us(void);

struct shca_wait {
	uint64_t deadline_us;
	unsigned int rounds;
};

/*
 * Call this in a loop with a zeroed @wait. It gives way to other threads, and fails the test once
 * the deadline has passed, saying that it waited for @what.
 */
void shca_keep_waiting(struct shca_wait *wait, const char *what);

/* ---- Data ---- */

/* Writes a pattern that depends on @seed and on the offset, and that has no zero byte. */
void shca_fill(void *data, size_t length, uint32_t seed);
void shca_assert_filled(const void *data, size_t length, uint32_t seed);
void shca_assert_zeros(const void *data, size_t length);

/* Returns the number in the file @path, which is relative to the sysfs folder of @end's port. */
uint64_t shca_port_counter(const struct shca_end *end, const char *path);

#endif
