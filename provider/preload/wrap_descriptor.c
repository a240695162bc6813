/* libc's functions that work on the device nodes' descriptors. */
#include <sys/syscall.h>
#include <unistd.h>

#include "provider/preload/next.h"
#include "provider/preload/uverbs.h"

static __typeof__(&write) next_write(void)
{
	return SHCA_NEXT(write);
}

/* Signal handlers call write(), and must not be the first to: dlsym() is not safe there. */
static __attribute__((constructor)) void look_up_write(void)
{
	next_write();
}

/* Returns 0 or an errno, which is EBADF if @fd is not a device node after all. */
static SHCA_COLD int write_to_node(int fd, const void *data, size_t size)
{
	struct stat st;

	if (syscall(SYS_fstat, fd, &st))
		return EBADF;
	return shca_is_uverbs(fd, &st) ? shca_uverbs_write(data, size) : EBADF;
}

/* The nodes are open for reading only, so a write that succeeds is none of our business. */
SHCA_EXPORT ssize_t write(int fd, const void *data, size_t size)
{
	int before = errno, err;
	ssize_t written = next_write()(fd, data, size);

	if (written >= 0 || errno != EBADF)
		return written;
	err = write_to_node(fd, data, size);
	errno = err ? err : before;
	return err ? -1 : (ssize_t)size;
}
