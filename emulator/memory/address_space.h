/*
 * What this process has mapped. A query makes no page resident, and allocates nothing.
 *
 * Threads: any. A struct shca_areas belongs to one thread.
 */
#ifndef SHCA_MEMORY_ADDRESS_SPACE_H
#define SHCA_MEMORY_ADDRESS_SPACE_H

#include <limits.h>

#include "emulator/base/descriptor.h"
#include "emulator/control/close_count.h"

/* One line of /proc/self/maps. */
struct shca_area {
	uintptr_t start, end;
	int rights; /* PROT_* */
	bool shared;
	uint64_t offset, device, inode;
	const char *name; /* until the next search; "" unless names were asked for */
};

/* An iterator over the areas: by ioctl, or before Linux 6.11 by reading the file in order. */
struct shca_areas {
	int fd;
	bool owns_fd, is_text, wants_names;
	size_t taken, filled;
	struct shca_area last;
	char buffer[PATH_MAX + 256];
};

/* A descriptor for all searches to share. */
struct shca_maps {
	struct shca_descriptor file;	  /* none if the kernel lacks the ioctl */
	const shca_close_counter *closes; /* or NULL */
	_Atomic uint64_t checked;	  /* 1 + that count when `file` was last checked, or 0 */
};

void shca_maps_open(struct shca_maps *maps);

/* Returns false if there is no /proc, or no free descriptor. */
bool shca_areas_open(struct shca_areas *areas, const struct shca_descriptor *kept,
		     bool wants_names);
/* Returns the first area that ends after @address, or NULL. @address must not decrease. */
const struct shca_area *shca_areas_find(struct shca_areas *areas, uintptr_t address);
void shca_areas_close(struct shca_areas *areas);

struct shca_survey {
	const char *fault; /* NULL, or what is wrong at `where`, as words that follow "it is" */
	uintptr_t where;
	bool is_private;   /* the range is known to have no shared page */
	bool is_anonymous; /* and no page of a file either */
};

/* Could a card pin this range? */
struct shca_survey shca_check_range(struct shca_maps *maps, uintptr_t start, size_t length,
				    bool writable);

#endif
