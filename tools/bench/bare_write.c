/*
 * Prints the mean microseconds of one process_vm_writev() to another process's private memory,
 * which is what a copy between processes costs with no device around it.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static double microseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* The child sleeps until the pipe is closed. Its buffer has the same address, and its own pages. */
static pid_t start_target(const struct iovec *buffer)
{
	int ready[2], end[2];
	pid_t target;
	char byte = 0;

	if (pipe(ready) || pipe(end) || (target = fork()) < 0)
		err(1, "cannot start the target");
	memset(buffer->iov_base, !target, buffer->iov_len);
	if (!target) {
		close(end[1]);
		_exit(write(ready[1], &byte, 1) != 1 || read(end[0], &byte, 1));
	}
	close(ready[1]);
	if (read(ready[0], &byte, 1) != 1)
		errx(1, "the target has died");
	return target;
}

static void write_often(pid_t target, const struct iovec *buffer, unsigned long count)
{
	while (count--)
		if (process_vm_writev(target, buffer, 1, buffer, 1, 0) != (ssize_t)buffer->iov_len)
			err(1, "process_vm_writev");
}

int main(int argc, char **argv)
{
	struct iovec buffer = { .iov_len = argc == 3 ? strtoul(argv[1], NULL, 10) : 0 };
	unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;
	pid_t target;
	double start;

	if (!buffer.iov_len || !count)
		errx(2, "usage: bare_write BYTES COUNT");
	if (posix_memalign(&buffer.iov_base, sysconf(_SC_PAGESIZE), buffer.iov_len))
		errx(1, "out of memory");
	target = start_target(&buffer);
	write_often(target, &buffer, count / 10);
	start = microseconds();
	write_often(target, &buffer, count);
	printf("%.4f\n", (microseconds() - start) / (double)count);
	return 0;
}
