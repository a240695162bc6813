/*
 * Registered memory of a random kind, which shares its first and last page with guard bytes.
 *
 * Ownership: whoever makes an area frees it.
 * Threads:   the worker's main thread, or the child of a fork.
 */
#ifndef SHCA_TESTS_SOAK_AREA_H
#define SHCA_TESTS_SOAK_AREA_H

#include "tests/soak/worker.h"

enum shca_area_kind {
	SHCA_AREA_HEAP,
	SHCA_AREA_PRIVATE,
	SHCA_AREA_SHARED,
	SHCA_AREA_KINDS,
};

struct shca_area {
	uint8_t *bytes; /* aligned for atomics */
	size_t length;
	struct ibv_mr *mr;

	enum shca_area_kind kind;
	uint8_t *block; /* with the guards */
	size_t block_size;
	int fd; /* of a shared one, if it was left open */
};

struct shca_area *shca_area_make(struct shca_worker *worker, size_t length);
void shca_area_check_guards(const struct shca_area *area);
/*
 * Deregisters @area, which may be NULL. Its memory is kept until the next call, which sees that
 * nothing has written to it meanwhile.
 */
void shca_area_free(struct shca_worker *worker, struct shca_area *area);

/* For the child of a fork: overwrites its copy of some private areas, and sees that it lasts. */
void shca_areas_scribble(void);

/* Fails, naming the first wrong byte of @what, unless the two are equal. */
void shca_compare(const uint8_t *found, const uint8_t *expected, size_t length, const char *what);

#endif
