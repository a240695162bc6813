#include "emulator/runtime/page_move.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/runtime/mapping.h"
#include "emulator/runtime/view_mapping.h"

/* realloc() can lengthen a mapping unseen, and must find zeros there. */
#define FILE_SIZE (1LL << 46)
#define PRESENT_OR_SWAPPED (3ULL << 62)
#define READ_WRITE (PROT_READ | PROT_WRITE)

bool shca_pages_can_move(const struct shca_area *area, const struct shca_backed_range *pages)
{
	/* That call does nothing to anonymous memory, but fails if it is locked. */
	return !area->inode && !(area->rights & PROT_EXEC) && strcmp(area->name, "[stack]") != 0 &&
	       !syscall(SYS_msync, pages->addr, pages->length, (long)MS_INVALIDATE);
}

__attribute__((no_sanitize("address"))) bool shca_page_begins_block(uintptr_t page)
{
	const volatile size_t *header = (const volatile size_t *)page;
	const size_t is_mapped = 2;

	return !header[0] && header[1] % sysconf(_SC_PAGESIZE) == is_mapped;
}

/* The kernel copies, so that a sanitizer does not mind the bytes between allocations. */
static bool transfer(long call, int fd, uintptr_t memory, uint64_t start, uint64_t end)
{
	while (start < end) {
		ssize_t done = syscall(call, fd, memory + start, end - start, start);

		if (done <= 0)
			return false;
		start += done;
	}
	return true;
}

static bool remap(uintptr_t from, uintptr_t to, size_t length)
{
	return shca_memory_call(SYS_mremap, from, length, (long)length,
				MREMAP_MAYMOVE | MREMAP_FIXED, (long)to) != -1;
}

static int create_file(struct shca_descriptor *file)
{
	struct rlimit limit;

	/* Going past that limit raises a signal. */
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < FILE_SIZE ||
	    shca_descriptor_adopt(file, syscall(SYS_memfd_create, "softhca-region",
						(long)(MFD_CLOEXEC | MFD_ALLOW_SEALING))) ||
	    syscall(SYS_ftruncate, file->fd, FILE_SIZE) ||
	    syscall(SYS_fcntl, file->fd, F_ADD_SEALS, (long)(F_SEAL_SHRINK | F_SEAL_SEAL)))
		return -1;
	return file->fd;
}

static bool copy_touched(int pagemap, int fd, const struct shca_backed_range *range)
{
	uint64_t page = sysconf(_SC_PAGESIZE), run = 0, entry[256];

	for (uint64_t at = 0; at < range->length; at += page) {
		size_t index = at / page % SHCA_ARRAY_SIZE(entry);
		ssize_t size =
			shca_min((range->length - at) / page * sizeof(*entry), sizeof(entry));

		if (!index && syscall(SYS_pread64, pagemap, entry, size,
				      (range->addr + at) / page * sizeof(*entry)) != size)
			return false;
		if (entry[index] & PRESENT_OR_SWAPPED)
			continue;
		if (!transfer(SYS_pwrite64, fd, range->addr, run, at))
			return false;
		run = at + page;
	}
	return transfer(SYS_pwrite64, fd, range->addr, run, range->length);
}

static bool fill_file(int fd, const struct shca_backed_range *range)
{
	int pagemap =
		syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
	bool filled = pagemap >= 0 && copy_touched(pagemap, fd, range);

	if (pagemap >= 0)
		syscall(SYS_close, pagemap);
	return filled;
}

static void *exchange(int fd, const struct shca_backed_range *range)
{
	long parked = syscall(SYS_mmap, 0L, range->length, (long)PROT_NONE,
			      (long)(MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE), -1L, 0L);

	if (parked == -1)
		return NULL;
	if (!remap(range->addr, parked, range->length)) {
		shca_unmap((void *)parked, range->length);
		return NULL;
	}
	if (syscall(SYS_mmap, range->addr, range->length, (long)READ_WRITE,
		    (long)(MAP_SHARED | MAP_FIXED), (long)fd, 0L) == -1) {
		remap(parked, range->addr, range->length);
		return NULL;
	}
	shca_advise(parked, range->length, MADV_DONTNEED);
	return (void *)parked;
}

void *shca_pages_move(struct shca_backed_range *range)
{
	int fd = create_file(&range->file);
	void *parked = NULL;

	/* A mapping that has never had a page forgets where it was, and would not join up again. */
	if (fd >= 0 && !shca_populate(range->addr, 1, true) && fill_file(fd, range))
		parked = exchange(fd, range);
	if (!parked)
		shca_descriptor_close(&range->file);
	return parked;
}

/* Finds the next part of the file before @limit that is not a hole. */
static bool find_data(int fd, uint64_t *start, uint64_t *end, uint64_t limit)
{
	long data = syscall(SYS_lseek, fd, *end, (long)SEEK_DATA);

	if (data < 0 || (uint64_t)data >= limit)
		return false;
	*start = data;
	*end = shca_min(syscall(SYS_lseek, fd, data, (long)SEEK_HOLE), limit);
	return true;
}

/* For when the file has been closed. */
static __attribute__((no_sanitize("address", "thread"))) void
copy_words(uintptr_t to, uintptr_t from, size_t length)
{
	for (size_t i = 0; i < length / sizeof(long); i++)
		((volatile long *)to)[i] = ((const volatile long *)from)[i];
}

static bool unpark(int fd, const struct shca_area *area, uintptr_t parked)
{
	uint64_t length = area->end - area->start, start, end = area->offset;

	if (fd < 0)
		copy_words(parked + area->offset, area->start, length);
	while (fd >= 0 && find_data(fd, &start, &end, area->offset + length))
		if (!transfer(SYS_pread64, fd, parked, start, end))
			return false;
	return remap(parked + area->offset, area->start, length);
}

/* Once each page has been copied on write, the file can be emptied, as MADV_DONTNEED expects. */
static void copy_on_write(int fd, const struct shca_area *area)
{
	uint64_t length = area->end - area->start, start, end = area->offset;

	if (syscall(SYS_mmap, area->start, length, (long)area->rights,
		    (long)(MAP_PRIVATE | MAP_FIXED), (long)fd, area->offset) == -1)
		return;
	while (find_data(fd, &start, &end, area->offset + length))
		if (!shca_advise(area->start + start - area->offset, end - start,
				 MADV_POPULATE_WRITE))
			syscall(SYS_fallocate, fd,
				(long)(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE), start,
				end - start);
}

static bool is_of(const struct shca_area *area, const struct shca_backed_range *range)
{
	return area->shared && area->inode == range->file.inode &&
	       area->device == range->file.device && area->rights != SHCA_VIEW_RIGHTS;
}

/* Returns how many bytes it has found, in the areas between @at and @end. */
static size_t return_between(struct shca_backed_range *range, void *parked, uintptr_t at,
			     uintptr_t end, const struct shca_descriptor *maps)
{
	const struct shca_area *area;
	struct shca_areas areas;
	size_t found = 0;
	int fd;

	/* The program may have used up every other descriptor. */
	if (!shca_areas_open(&areas, maps, false)) {
		shca_descriptor_close(&range->file);
		if (!shca_areas_open(&areas, maps, false))
			return 0;
	}
	fd = shca_descriptor_get(&range->file);
	for (; at < end && (area = shca_areas_find(&areas, at)); at = area->end) {
		bool as_it_was = area->start - area->offset == range->addr &&
				 area->end <= range->addr + range->length &&
				 area->rights == READ_WRITE;

		if (!is_of(area, range))
			continue;
		found += area->end - area->start;
		if (!parked || !as_it_was || !unpark(fd, area, (uintptr_t)parked))
			copy_on_write(fd, area);
	}
	shca_areas_close(&areas);
	return found;
}

void shca_pages_return(struct shca_backed_range *range, void *parked, bool exclusive,
		       const struct shca_descriptor *maps)
{
	/* free() and realloc() may have taken some away, or elsewhere. */
	if (return_between(range, exclusive ? parked : NULL, range->addr,
			   range->addr + range->length, maps) < range->length)
		return_between(range, NULL, 0, UINTPTR_MAX, maps);
	shca_unmap(parked, range->length);
}
