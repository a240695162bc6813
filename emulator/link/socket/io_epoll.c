/* The back end where io_uring is refused, as container runtimes do by default. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/link/socket/io.h"

/* Raw system calls: libc's are cancellation points, and librspreload wraps them. */

struct epoll_io {
	struct shca_io io;
	int fd;
	struct f_owner_ex mark; /* all epoll descriptors have one inode, so this tells ours apart */
};

static struct epoll_io *epoll_of(const struct shca_io *io)
{
	return shca_container_of(io, struct epoll_io, io);
}

static int descriptor(const struct shca_io *io)
{
	struct f_owner_ex mark = { 0 };

	syscall(SYS_fcntl, epoll_of(io)->fd, F_GETOWN_EX, &mark);
	return mark.type == F_OWNER_TID && mark.pid == epoll_of(io)->mark.pid ? epoll_of(io)->fd
									      : -1;
}

static short arm(struct shca_io *io, int fd, uint64_t id, short events, short armed)
{
	struct epoll_event event = { .events = EPOLLONESHOT | events | armed, .data.u64 = id };
	long failed = syscall(SYS_epoll_ctl, epoll_of(io)->fd, EPOLL_CTL_MOD, fd, &event);

	if (failed && errno == ENOENT)
		failed = syscall(SYS_epoll_ctl, epoll_of(io)->fd, EPOLL_CTL_ADD, fd, &event);
	return failed && (errno == ENOMEM || errno == ENOSPC) ? 0 : events;
}

static bool submit(SHCA_UNUSED struct shca_io *io)
{
	return true;
}

static void collect(struct shca_io *io)
{
	struct epoll_event events[SHCA_IO_BATCH];
	long count =
		syscall(SYS_epoll_pwait, epoll_of(io)->fd, events, SHCA_IO_BATCH, 0, NULL, 0UL);

	for (long i = 0; i < count; i++)
		io->ready(io->owner, events[i].data.u64, POLLIN | POLLOUT);
}

static void transfer(SHCA_UNUSED struct shca_io *io, struct shca_transfer *batch, size_t count)
{
	shca_io_transfer(NULL, batch, count);
}

static void close_epoll(struct shca_io *io, bool forked)
{
	syscall(SYS_close, descriptor(io));
	if (!forked)
		free(epoll_of(io));
}

struct shca_io *shca_io_open_epoll(void)
{
	static const struct shca_io_ops ops = { descriptor, arm,      submit,
						collect,    transfer, close_epoll };
	struct epoll_io *epoll = calloc(1, sizeof(*epoll));

	if (!epoll)
		return NULL;
	epoll->fd = syscall(SYS_epoll_create1, EPOLL_CLOEXEC);
	if (epoll->fd < 0) {
		free(epoll);
		return NULL;
	}
	epoll->mark = (struct f_owner_ex){ F_OWNER_TID, syscall(SYS_gettid) };
	syscall(SYS_fcntl, epoll->fd, F_SETOWN_EX, &epoll->mark);
	epoll->io.ops = &ops;
	return &epoll->io;
}
