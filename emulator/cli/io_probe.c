#include "emulator/cli/io_probe.h"

#include <errno.h>
#include <linux/io_uring.h>
#include <sys/syscall.h>
#include <unistd.h>

int shca_io_uring_refusal(void)
{
	struct io_uring_params parameters = { 0 };
	int fd = syscall(SYS_io_uring_setup, 1, &parameters);

	if (fd < 0)
		return errno;
	close(fd);
	return 0;
}
