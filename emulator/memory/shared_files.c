#include "emulator/memory/shared_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/memory/mapping.h"

#define MAX_LEFT_OPEN 16

static _Atomic unsigned int left_open;

/* O_PATH has no effect on the file, whatever that turns out to be, and neither has closing it. */
static bool open_path(const char *path, uint64_t device, uint64_t inode,
		      struct shca_descriptor *file)
{
	if (shca_descriptor_adopt(file, syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC)))
		return false;
	if (file->device != device || file->inode != inode)
		shca_descriptor_close(file);
	return file->inode;
}

static void try_descriptor(const char *number, const struct shca_area *area,
			   struct shca_descriptor *file)
{
	char path[64], name[PATH_MAX];
	ssize_t length;

	snprintf(path, sizeof(path), "/proc/thread-self/fd/%.16s", number);
	length = syscall(SYS_readlinkat, AT_FDCWD, path, name, sizeof(name) - 1);
	name[length > 0 ? length : 0] = '\0';
	if (!strcmp(name, area->name))
		open_path(path, area->device, area->inode, file);
}

static bool open_by_descriptor(const struct shca_area *area, struct shca_descriptor *file)
{
	int folder = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/fd", O_RDONLY | O_CLOEXEC);
	struct dirent64 entries[4], *entry;
	ssize_t length;

	if (folder < 0)
		return false;
	while (!file->inode &&
	       (length = syscall(SYS_getdents64, folder, entries, sizeof(entries))) > 0)
		for (ssize_t at = 0; at < length && !file->inode; at += entry->d_reclen) {
			entry = (struct dirent64 *)(void *)((char *)entries + at);
			try_descriptor(entry->d_name, area, file);
		}
	syscall(SYS_close, folder);
	return file->inode;
}

bool shca_open_area_file(const struct shca_area *area, struct shca_descriptor *file)
{
	struct statfs system;
	struct stat st;
	char path[64];

	/* Only a privileged process may follow these links. */
	snprintf(path, sizeof(path), "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, area->start,
		 area->end);
	if (!open_path(path, area->device, area->inode, file) &&
	    !open_path(area->name, area->device, area->inode, file) &&
	    !open_by_descriptor(area, file))
		return false;
	/* A device node is in such a file system too. */
	if (syscall(SYS_fstatfs, file->fd, &system) || system.f_type != TMPFS_MAGIC ||
	    syscall(SYS_fstat, file->fd, &st) || !S_ISREG(st.st_mode))
		shca_descriptor_close(file);
	return file->inode;
}

/* Closing any descriptor of a file gives up the record locks that this process has on it. */
static void close_unless_locked(int fd)
{
	struct flock lock = { .l_type = F_WRLCK };

	if (!syscall(SYS_fcntl, fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK)
		left_open++;
	else
		syscall(SYS_close, fd);
}

static int open_range_file(const struct shca_shared_proc *owner,
			   const struct shca_exported_range *range)
{
	struct shca_descriptor file = { 0 };
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd/%d", owner->tid, range->file.fd);
	if (left_open >= MAX_LEFT_OPEN ||
	    !open_path(path, range->file.device, range->file.inode, &file))
		return -1;
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", file.fd);
	fd = syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	shca_descriptor_close(&file);
	return fd;
}

void *shca_map_export(const struct shca_shared_proc *owner, const struct shca_exported_range *range,
		      bool *can_fault)
{
	int saved = errno;
	int fd = open_range_file(owner, range);
	void *base = NULL;
	long seals;

	if (fd >= 0) {
		seals = syscall(SYS_fcntl, fd, F_GET_SEALS);
		*can_fault = seals < 0 || !(seals & F_SEAL_SHRINK);
		base = shca_map_unlocked(fd, range->offset, range->length,
					 SHCA_PEER_MAPPING_RIGHTS);
		close_unless_locked(fd);
	}
	if (base) {
		shca_advise((uintptr_t)base, range->length, MADV_DONTDUMP);
		shca_advise((uintptr_t)base, range->length, MADV_DONTFORK);
	}
	errno = saved;
	return base;
}
