#include "dat/provider/sleep.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <time.h>

#include "dat/common/guard.h"

uint64_t shca_dat_deadline(DAT_TIMEOUT timeout)
{
	struct timespec now;

	if (timeout == DAT_TIMEOUT_INFINITE)
		return SHCA_DAT_NEVER;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * UINT64_C(1000000) + now.tv_nsec / 1000 + timeout;
}

uint64_t shca_dat_time_left(uint64_t deadline)
{
	uint64_t now = shca_dat_deadline(0);

	return deadline > now ? deadline - now : 0;
}

int shca_dat_poll(struct pollfd *fds, nfds_t count, uint64_t deadline)
{
	if (deadline == SHCA_DAT_NEVER)
		return poll(fds, count, -1);

	uint64_t left = shca_dat_time_left(deadline);
	struct timespec timeout = { .tv_sec = left / 1000000, .tv_nsec = left % 1000000 * 1000 };

	return ppoll(fds, count, &timeout, NULL);
}

int shca_dat_set_nonblocking(int fd)
{
	return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void shca_dat_wake(int fd)
{
	shca_dat_uncancellable();

	eventfd_write(fd, 1);
}

void shca_dat_clear_wakes(int fd)
{
	shca_dat_uncancellable();
	eventfd_t ignored;

	eventfd_read(fd, &ignored);
}
