#include "emulator/memory/mapping.h"
#include "emulator/control/memory_watch.h"

#include <errno.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The guard lies at a random place this far below the other mappings, where nothing else goes. */
#define GUARD_DISTANCE (64ULL << 30)

long shca_memory_call(long number, uintptr_t start, size_t length, long third, long fourth,
		      long fifth)
{
	const struct shca_system_call call = {
		number, { (long)start, (long)length, third, fourth, fifth }
	};

	return shca_libc_result(shca_call_kernel(&call));
}

static void *map(uintptr_t hint, size_t size, int rights, int flags, int fd, uint64_t offset)
{
	void *base =
		(void *)syscall(SYS_mmap, hint, size, (long)rights, (long)flags, (long)fd, offset);

	return base == MAP_FAILED ? NULL : base;
}

size_t shca_huge_page_size(int fd)
{
	struct statfs system;

	if (syscall(SYS_fstatfs, fd, &system) || system.f_type != HUGETLBFS_MAGIC)
		return 0;
	return system.f_bsize;
}

/* After mlockall(MCL_FUTURE) a new mapping is locked whole, but one that grows stays as it is. */
void *shca_map_unlocked(int fd, uint64_t offset, size_t size, int rights)
{
	const int flags = MAP_SHARED | MAP_NORESERVE;
	size_t page = sysconf(_SC_PAGESIZE);
	uintptr_t first;
	long grown;

	/* A mapping of huge pages cannot grow, and is never locked. */
	if (shca_huge_page_size(fd))
		return map(0, size, rights, flags, fd, offset);
	first = (uintptr_t)map(0, page, rights, flags, fd, offset);
	if (!first)
		return NULL;
	shca_memory_call(SYS_munlock, first, page, 0, 0, 0);
	grown = shca_memory_call(SYS_mremap, first, page, (long)size, MREMAP_MAYMOVE, 0);
	if (grown != -1)
		return (void *)grown;
	shca_unmap((void *)first, page);
	return NULL;
}

void *shca_map_shared(const struct shca_descriptor *file, uint64_t offset, size_t size)
{
	int fd = shca_descriptor_get(file);
	void *base = fd < 0 ? NULL : shca_map_unlocked(fd, offset, size, PROT_READ | PROT_WRITE);

	if (base)
		shca_advise((uintptr_t)base, size, MADV_DONTDUMP);
	return base;
}

void *shca_map_guard(void)
{
	uintptr_t page = sysconf(_SC_PAGESIZE);
	uint64_t random = getpid();
	char *guard;

	syscall(SYS_getrandom, &random, sizeof(random), GRND_NONBLOCK);
	guard = map(((uintptr_t)shca_map_guard - GUARD_DISTANCE - random % GUARD_DISTANCE) & -page,
		    page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (guard)
		shca_advise((uintptr_t)guard, page, MADV_DONTFORK);
	return guard;
}

void shca_unmap(void *base, size_t size)
{
	shca_memory_call(SYS_munmap, (uintptr_t)base, size, 0, 0, 0);
}

void shca_discard(void *pages, size_t size)
{
	int saved = errno;

	/* MADV_REMOVE fails on locked memory, and where a page is larger than the block. */
	if (size % sysconf(_SC_PAGESIZE) || shca_advise((uintptr_t)pages, size, MADV_REMOVE))
		memset(pages, 0, size);
	errno = saved;
}

/* Returns 0 if all of a range is mapped, with any rights, and else an errno. */
static int find_hole(uintptr_t start, size_t length)
{
	uintptr_t first = start & -(uintptr_t)sysconf(_SC_PAGESIZE);
	int saved = errno;
	int err = syscall(SYS_msync, first, start + length - first, MS_ASYNC) ? errno : 0;

	errno = saved;
	return err;
}

int shca_populate(uintptr_t start, size_t length, bool writable)
{
	uintptr_t first = start & -(uintptr_t)sysconf(_SC_PAGESIZE);
	int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
	int saved = errno, err = 0;

	if (shca_advise(first, start + length - first, advice)) {
		err = errno;
		/* Before Linux 5.14 there is no such advice; check at least for a mapping. */
		if (err == EINVAL && shca_advise(first, 0UL, advice))
			err = find_hole(start, length);
	}
	errno = saved;
	return err;
}
