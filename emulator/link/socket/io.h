/*
 * The socket link's back end: tells which streams are ready, and reads and writes many at once.
 *
 * Ownership: the link opens the back end with its first stream, and closes it when the link stops.
 * Threads:   only the library thread. An io_uring that a program's thread has used interrupts that
 *            thread's other system calls, and loses its requests when the thread ends. Nothing is
 *            left in flight but polls, so any thread may use the sockets themselves meanwhile.
 */
#ifndef SHCA_LINK_SOCKET_IO_H
#define SHCA_LINK_SOCKET_IO_H

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>

#include "emulator/base/base.h"
#include "emulator/base/memcheck.h"
#include "emulator/control/memory_watch.h"

#define SHCA_IO_BATCH 64

/* One read or write, which never blocks. */
struct shca_transfer {
	int fd;
	bool out;
	struct iovec iov;
	ssize_t result; /* bytes, or a negative errno */
	int flags;	/* of sendmsg(), besides those that every transfer has */
};

struct shca_io;

struct shca_io_ops {
	/* Returns the descriptor to poll for ready streams, or -1 if the program has closed it. */
	int (*descriptor)(const struct shca_io *io);
	/*
	 * Watches @fd, once, for @events (POLLIN, POLLOUT). @armed is being watched for already.
	 * Returns those of @events that there was room for.
	 */
	short (*arm)(struct shca_io *io, int fd, uint64_t id, short events, short armed);
	/* Hands what has been armed to the kernel. Returns false if the kernel has not taken it
	 * all. */
	bool (*submit)(struct shca_io *io);
	/* Calls `ready` for each watch that has fired. */
	void (*collect)(struct shca_io *io);
	/* Does up to SHCA_IO_BATCH transfers. It may call `ready` too. */
	void (*transfer)(struct shca_io *io, struct shca_transfer *batch, size_t count);
	/* With @forked, in the child of a fork, this only closes descriptors. */
	void (*close)(struct shca_io *io, bool forked);
};

struct shca_io {
	const struct shca_io_ops *ops;
	/* The watch on the stream @id has fired, and no longer looks for @disarmed. */
	void (*ready)(void *owner, uint64_t id, short disarmed);
	void *owner;
};

/* These return NULL with errno set if the back end is not available. */
struct shca_io *shca_io_open_uring(void);
struct shca_io *shca_io_open_epoll(void);

/*
 * With a NULL @io, as on a program's thread, each transfer is a system call of its own. It is made
 * inline, because a processor mispredicts each return that follows the kernel's.
 */
static inline void shca_io_transfer(struct shca_io *io, struct shca_transfer *batch, size_t count)
{
	if (io && count) {
		io->ops->transfer(io, batch, count);
		return;
	}
	shca_memcheck_mute(true); /* A card sends bytes that were never set, without a word. */
	for (struct shca_transfer *one = batch; one < batch + count; one++)
		one->result = shca_call_kernel(&(struct shca_system_call){
			.number = one->out ? SYS_sendto : SYS_recvfrom,
			.arg = { one->fd, (long)one->iov.iov_base, one->iov.iov_len,
				 MSG_DONTWAIT | MSG_NOSIGNAL | one->flags } });
	shca_memcheck_mute(false);
}

#endif
