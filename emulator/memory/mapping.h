/*
 * The library's own memory mappings. The functions make raw system calls, because UCX, libfabric
 * and Open MPI patch libc's functions, and would call back into verbs from there. So would the
 * preload layer.
 *
 * Threads: any.
 */
#ifndef SHCA_MEMORY_MAPPING_H
#define SHCA_MEMORY_MAPPING_H

#include <sys/syscall.h>

#include "emulator/base/descriptor.h"

/* As syscall(), for the calls that change a mapping, but unseen by the preload layer. */
long shca_memory_call(long number, uintptr_t start, size_t length, long third, long fourth,
		      long fifth);

static inline int shca_advise(uintptr_t start, size_t length, int advice)
{
	return (int)shca_memory_call(SYS_madvise, start, length, advice, 0, 0);
}

/* Returns 0 unless @fd is a file of huge pages. */
size_t shca_huge_page_size(int fd);
/* Maps part of a file, shared and unlocked. Returns NULL with errno set if it cannot. */
void *shca_map_unlocked(int fd, uint64_t offset, size_t size, int rights);
/* Likewise, for reading and writing, and left out of core dumps. */
void *shca_map_shared(const struct shca_descriptor *file, uint64_t offset, size_t size);
/* Maps a page at an address that no child, and in all likelihood no program after exec, has. */
void *shca_map_guard(void);
void shca_unmap(void *base, size_t size);
/* Frees the memory behind whole pages of a shared mapping. They read as zeros afterwards. */
void shca_discard(void *pages, size_t size);
/* Faults the pages of a range in. Returns 0, or an errno if they do not allow that access. */
int shca_populate(uintptr_t start, size_t length, bool writable);

#endif
