/* The ways in which a program can change the mapping of a region's pages. */
#ifndef SHCA_TESTS_CHANGES_H
#define SHCA_TESTS_CHANGES_H

#include "tests/memory/memory.h"

#define SHCA_SCENE_SIZE (8 * SHCA_PAGE)

struct shca_scene {
	uint8_t *pages; /* SHCA_SCENE_SIZE bytes, which are registered */
	uint8_t *block; /* from malloc(), if the pages lie in one */
	uint8_t *start; /* of the part that is changed */
	size_t length;

	/* What the change leaves. */
	uint8_t *seen_at;   /* where the program still has that part, or NULL */
	uint8_t *successor; /* other memory, at the part's address if that can be had, or NULL */
	size_t successor_length;
};

enum shca_part {
	SHCA_PART_MIDDLE,
	SHCA_PART_END,
	SHCA_PART_NONE
};
enum shca_need {
	SHCA_NOTHING,
	SHCA_GLIBC,
	SHCA_JEMALLOC,
	SHCA_PROCESS_MADVISE
};

struct shca_change {
	const char *name;
	void (*make)(struct shca_scene *scene);
	void (*apply)(struct shca_scene *scene);
	enum shca_part part; /* to which it can be applied, besides the whole */
	enum shca_need needs;
};

extern const struct shca_change shca_changes[44];

bool shca_need_is_met(enum shca_need need);

#endif
