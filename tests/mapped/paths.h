/* What the tests of mapped memory share. */
#ifndef SHCA_TESTS_PATHS_H
#define SHCA_TESTS_PATHS_H

#include <sys/mman.h>

#include "tests/lib/peer.h"

#define SHCA_READ_WRITE (PROT_READ | PROT_WRITE)

/* See surroundings.c. */
bool shca_surroundings_are(const char *name);

/* `softhca status` says of @mr that it is "mapped" or "copied", for a reason that has @words. */
void shca_expect_path(const struct ibv_mr *mr, const char *path, const char *words);

/* Registers private memory in f->b, and expects it to be moved. */
struct ibv_mr *shca_register_moved(struct shca_fixture *f, void *addr, size_t length);

/* Registers so much in f->b that further regions are mapped only once they are busy. */
void shca_use_up_backings(struct shca_fixture *f);

/* As malloc(), but within one mapping: the heap of a forked process has several. */
uint8_t *shca_allocate(struct shca_fixture *f, size_t size);

/* Owned pages of a new memfd, whose descriptor is returned in @fd. */
uint8_t *shca_map_file(struct shca_fixture *f, size_t size, int *fd);

/* Sets end->wr to a request between these two places. */
struct ibv_send_wr *shca_aim(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length,
			     const struct ibv_mr *own, size_t own_offset, uint32_t rkey,
			     const void *remote);

/* How many lines of /proc/self/maps have @words. */
size_t shca_count_areas(const char *words);

/*
 * Runs @body in a new process, which therefore has no thread, no ring and all its credit for
 * moving pages. f->a and f->b are connected there.
 */
void shca_run_alone(struct shca_fixture *f, void (*body)(struct shca_fixture *f));

/* Defines the test @name, whose body follows, and is run in that way. */
#define SHCA_ALONE(name)                                                                           \
	static void name##_body(struct shca_fixture *f);                                           \
	static void name(struct shca_fixture *f)                                                   \
	{                                                                                          \
		shca_run_alone(f, name##_body);                                                    \
	}                                                                                          \
	static void name##_body(struct shca_fixture *f)

#endif
