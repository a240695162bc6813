#include "emulator/memory/address_space.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "emulator/memory/mapping.h"

/* Linux 6.11's struct procmap_query, which older headers lack. */
struct map_query {
	uint64_t size, query_flags, query_addr;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define MAP_QUERY_RIGHTS 7 /* the same bits as PROT_* */
#define MAP_QUERY_SHARED 8
#define MAP_QUERY_OR_NEXT 16

static int open_maps(void)
{
	return syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
}

/* Returns 0 or an errno. */
static int query_area(struct shca_areas *areas, uintptr_t address)
{
	struct map_query query = { .size = sizeof(query),
				   .query_flags = MAP_QUERY_OR_NEXT,
				   .query_addr = address,
				   .name_size = areas->wants_names ? sizeof(areas->buffer) : 0,
				   .name = areas->wants_names ? (uintptr_t)areas->buffer : 0 };

	areas->buffer[0] = '\0';
	if (syscall(SYS_ioctl, areas->fd, MAP_QUERY, &query))
		return errno;
	areas->last = (struct shca_area){ .start = query.start,
					  .end = query.end,
					  .rights = query.flags & MAP_QUERY_RIGHTS,
					  .shared = query.flags & MAP_QUERY_SHARED,
					  .offset = query.offset,
					  .device = makedev(query.major, query.minor),
					  .inode = query.inode,
					  .name = areas->buffer };
	return 0;
}

static char *read_line(struct shca_areas *areas)
{
	for (;;) {
		char *line = areas->buffer + areas->taken;
		char *end = memchr(line, '\n', areas->filled - areas->taken);
		ssize_t got;

		if (end) {
			*end = '\0';
			areas->taken = end + 1 - areas->buffer;
			return line;
		}
		areas->filled -= areas->taken;
		areas->taken = 0;
		memmove(areas->buffer, line, areas->filled);
		got = syscall(SYS_read, areas->fd, areas->buffer + areas->filled,
			      sizeof(areas->buffer) - areas->filled);
		if (got <= 0)
			return NULL;
		areas->filled += got;
	}
}

/* A line is like "7f00-7f10 rw-p 0000 fe:01 123   name". */
static bool read_area(struct shca_areas *areas)
{
	struct shca_area *area = &areas->last;
	char *at = read_line(areas);
	unsigned int major;

	if (!at)
		return false;
	area->start = strtoull(at, &at, 16);
	area->end = strtoull(at + 1, &at, 16);
	area->rights = (at[1] == 'r' ? PROT_READ : 0) | (at[2] == 'w' ? PROT_WRITE : 0) |
		       (at[3] == 'x' ? PROT_EXEC : 0);
	area->shared = at[4] == 's';
	area->offset = strtoull(at + 5, &at, 16);
	major = strtoul(at, &at, 16);
	area->device = makedev(major, strtoul(at + 1, &at, 16));
	area->inode = strtoull(at, &at, 10);
	area->name = areas->wants_names ? at + strspn(at, " ") : "";
	return true;
}

static bool open_areas(struct shca_areas *areas, int kept, bool wants_names)
{
	areas->fd = kept;
	areas->owns_fd = areas->fd < 0;
	if (areas->owns_fd)
		areas->fd = open_maps();
	areas->is_text = false;
	areas->wants_names = wants_names;
	areas->taken = areas->filled = 0;
	areas->last = (struct shca_area){ .name = "" };
	return areas->fd >= 0;
}

bool shca_areas_open(struct shca_areas *areas, const struct shca_descriptor *kept, bool wants_names)
{
	return open_areas(areas, shca_descriptor_get(kept), wants_names);
}

const struct shca_area *shca_areas_find(struct shca_areas *areas, uintptr_t address)
{
	if (!areas->is_text) {
		int err = query_area(areas, address);

		if (!err || err == ENOENT)
			return err ? NULL : &areas->last;
		/* The kept descriptor has one position for all threads. */
		if (!areas->owns_fd)
			areas->fd = open_maps();
		areas->owns_fd = areas->is_text = true;
		areas->last.end = 0;
	}
	while (areas->last.end <= address)
		if (!read_area(areas))
			return NULL;
	return &areas->last;
}

void shca_areas_close(struct shca_areas *areas)
{
	if (areas->owns_fd && areas->fd >= 0)
		syscall(SYS_close, areas->fd);
}

void shca_maps_open(struct shca_maps *maps)
{
	struct shca_areas areas;

	maps->closes = dlsym(RTLD_DEFAULT, SHCA_CLOSE_COUNT);
	if (!open_areas(&areas, -1, false))
		return;
	if (query_area(&areas, 0))
		shca_areas_close(&areas);
	else
		shca_descriptor_adopt(&maps->file, areas.fd);
}

static const char *check_areas(struct shca_areas *areas, uintptr_t end, bool writable,
			       struct shca_survey *survey)
{
	uintptr_t *at = &survey->where;

	survey->is_private = survey->is_anonymous = true;
	while (*at < end) {
		const struct shca_area *area = shca_areas_find(areas, *at);

		if (!area || area->start > *at)
			return "not mapped";
		if (!(area->rights & (writable ? PROT_WRITE : PROT_READ | PROT_WRITE)))
			return area->rights & PROT_READ
				       ? "read-only, but the access flags allow writing"
				       : "mapped with PROT_NONE";
		if (area->inode && area->rights & PROT_READ &&
		    shca_populate(shca_min(area->end, end) - 1, 1, false) == EFAULT) {
			*at = shca_min(area->end, end) - 1;
			return "past the end of the file that is mapped there";
		}
		survey->is_private &= !area->shared;
		survey->is_anonymous &= !area->shared && !area->inode;
		*at = area->end;
	}
	return NULL;
}

/*
 * A check of the descriptor is a system call, so it holds until the program closes anything. After
 * a close that cannot be seen, the number names no file or one that refuses the ioctl.
 */
static int kept_fd(struct shca_maps *maps)
{
	uint64_t stamp = maps->closes ? 1ULL + atomic_load(maps->closes) : 0;
	int fd;

	if (stamp && shca_load_relaxed(&maps->checked) == stamp)
		return maps->file.fd;
	fd = shca_descriptor_get(&maps->file);
	shca_store_relaxed(&maps->checked, fd < 0 ? 0 : stamp);
	return fd;
}

struct shca_survey shca_check_range(struct shca_maps *maps, uintptr_t start, size_t length,
				    bool writable)
{
	struct shca_survey survey = { .where = start };
	struct shca_areas areas;
	int saved = errno;

	if (open_areas(&areas, kept_fd(maps), false))
		survey.fault = check_areas(&areas, start + length, writable, &survey);
	else if (shca_populate(start, length, writable)) /* as a card does */
		survey.fault = "not all mapped with those rights";
	if (areas.is_text)
		shca_store_relaxed(&maps->checked, 0);
	shca_areas_close(&areas);
	errno = saved;
	return survey;
}
