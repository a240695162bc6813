#include "emulator/runtime/address_space.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/runtime/mapping.h"

/* The head of Linux 6.11's struct procmap_query, which older headers lack. */
struct map_query {
	uint64_t size, query_flags, query_addr;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t rest[8];
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define MAP_QUERY_READABLE 1
#define MAP_QUERY_WRITABLE 2

struct area {
	uintptr_t end;
	bool readable, writable, file;
};

/* /proc/self/maps, asked by ioctl, or on older kernels read as text from its start onwards. */
struct maps {
	int fd;
	FILE *text;
};

static bool read_area(struct maps *maps, uintptr_t address, struct area *area)
{
	uintptr_t start = UINTPTR_MAX;
	char *line = NULL, rights[5] = "";
	uint64_t inode = 0;
	size_t room = 0;

	area->end = 0;
	while (area->end <= address && getline(&line, &room, maps->text) > 0)
		if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %4s %*s %*s %" SCNu64, &start,
			   &area->end, rights, &inode) != 4)
			break;
	free(line);
	area->readable = rights[0] == 'r';
	area->writable = rights[1] == 'w';
	area->file = inode;
	return start <= address && address < area->end;
}

/* Returns false if nothing is mapped at @address. Addresses must rise from call to call. */
static bool find_area(struct maps *maps, uintptr_t address, struct area *area)
{
	struct map_query query = { .size = sizeof(query), .query_addr = address };

	if (maps->text)
		return read_area(maps, address, area);
	if (!syscall(SYS_ioctl, maps->fd, MAP_QUERY, &query)) {
		*area = (struct area){ query.end, query.flags & MAP_QUERY_READABLE,
				       query.flags & MAP_QUERY_WRITABLE, query.inode };
		return true;
	}
	if (errno == ENOENT)
		return false;
	maps->text = fdopen(maps->fd, "r");
	return maps->text && read_area(maps, address, area);
}

static const char *check_areas(struct maps *maps, uintptr_t end, bool writable, uintptr_t *at)
{
	struct area area;

	for (; *at < end; *at = area.end) {
		if (!find_area(maps, *at, &area))
			return "not mapped";
		if (writable ? !area.writable : !area.readable && !area.writable)
			return area.readable ? "read-only, but the access flags allow writing"
					     : "mapped with PROT_NONE";
		if (area.file && area.readable &&
		    shca_populate(shca_min(area.end, end) - 1, 1, false) == EFAULT) {
			*at = shca_min(area.end, end) - 1;
			return "past the end of the file that is mapped there";
		}
	}
	return NULL;
}

const char *shca_check_range(uintptr_t start, size_t length, bool writable, uintptr_t *where)
{
	struct maps maps = { .text = NULL };
	int saved = errno;
	const char *fault;

	*where = start;
	maps.fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	if (maps.fd < 0) /* Without /proc, or a descriptor to spare, do as a card does. */
		fault = shca_populate(start, length, writable) ? "not all mapped with those rights"
							       : NULL;
	else
		fault = check_areas(&maps, start + length, writable, where);
	if (maps.text)
		fclose(maps.text);
	else if (maps.fd >= 0)
		syscall(SYS_close, maps.fd);
	errno = saved;
	return fault;
}
