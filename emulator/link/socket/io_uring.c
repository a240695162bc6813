/* The main back end: one system call arms every stream, or reads or writes all that are ready. */
#include <errno.h>
#include <liburing.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "emulator/base/descriptor.h"
#include "emulator/link/socket/io.h"

#define ENTRIES (2 * SHCA_IO_BATCH)

/* The low bits of a request's user data. Above them is a stream's id, or a batch index. */
enum tag {
	TRANSFER,
	READABLE,
	WRITABLE,
	WITHDRAWN,
	TAGS
};

struct uring_io {
	struct shca_io io;
	struct io_uring ring;
	struct shca_descriptor descriptor;
};

static struct uring_io *uring_of(const struct shca_io *io)
{
	return shca_container_of(io, struct uring_io, io);
}

static int descriptor(const struct shca_io *io)
{
	return shca_descriptor_get(&uring_of(io)->descriptor);
}

static bool submit(struct shca_io *io)
{
	if (io_uring_sq_ready(&uring_of(io)->ring))
		io_uring_submit(&uring_of(io)->ring);
	return !io_uring_sq_ready(&uring_of(io)->ring);
}

static struct io_uring_sqe *next_request(struct shca_io *io)
{
	if (!io_uring_sq_space_left(&uring_of(io)->ring))
		submit(io);
	return io_uring_get_sqe(&uring_of(io)->ring);
}

static short arm_one(struct shca_io *io, int fd, short event, uint64_t data)
{
	struct io_uring_sqe *request = event ? next_request(io) : NULL;

	if (!request)
		return 0;
	io_uring_prep_poll_add(request, fd, event);
	request->user_data = data;
	return event;
}

static short arm(struct shca_io *io, int fd, uint64_t id, short events, SHCA_UNUSED short armed)
{
	return arm_one(io, fd, events & POLLIN, id * TAGS + READABLE) |
	       arm_one(io, fd, events & POLLOUT, id * TAGS + WRITABLE);
}

/* Returns how many of the completions belonged to @batch. */
static size_t reap(struct shca_io *io, struct shca_transfer *batch)
{
	struct io_uring_cqe *completion;
	size_t transfers = 0;

	while (!io_uring_peek_cqe(&uring_of(io)->ring, &completion)) {
		uint64_t data = completion->user_data;

		if (data % TAGS == READABLE || data % TAGS == WRITABLE) {
			io->ready(io->owner, data / TAGS,
				  data % TAGS == READABLE ? POLLIN : POLLOUT);
		} else if (data % TAGS == TRANSFER && batch) {
			batch[data / TAGS].result = completion->res;
			transfers++;
		}
		io_uring_cqe_seen(&uring_of(io)->ring, completion);
	}
	return transfers;
}

static void collect(struct shca_io *io)
{
	reap(io, NULL);
}

/* Transfers that the kernel has not taken point at the stack, and must never be run later. */
static void withdraw_transfers(struct io_uring *ring)
{
	for (unsigned int i = 0; i < ENTRIES; i++) {
		struct io_uring_sqe *request = &ring->sq.sqes[i];

		if (request->user_data % TAGS == TRANSFER) {
			io_uring_prep_nop(request);
			request->user_data = WITHDRAWN;
		}
	}
}

/* With MSG_DONTWAIT a request is over when it has been submitted. */
static void transfer(struct shca_io *io, struct shca_transfer *batch, size_t count)
{
	struct msghdr messages[SHCA_IO_BATCH];
	size_t waiting = 0;

	for (size_t i = 0; i < count; i++) {
		struct io_uring_sqe *request = next_request(io);

		batch[i].result = -EIO;
		if (!request)
			continue;
		messages[i] = (struct msghdr){ .msg_iov = &batch[i].iov, .msg_iovlen = 1 };
		if (batch[i].out)
			io_uring_prep_sendmsg(request, batch[i].fd, &messages[i],
					      MSG_DONTWAIT | MSG_NOSIGNAL | batch[i].flags);
		else
			io_uring_prep_recvmsg(request, batch[i].fd, &messages[i], MSG_DONTWAIT);
		request->user_data = i * TAGS + TRANSFER;
		waiting++;
	}
	while (waiting) {
		int result = io_uring_submit_and_wait(&uring_of(io)->ring, 1);

		waiting -= reap(io, batch);
		if (result < 0 && result != -EINTR && result != -EBUSY && result != -EAGAIN) {
			withdraw_transfers(&uring_of(io)->ring);
			return;
		}
	}
}

static void close_uring(struct shca_io *io, bool forked)
{
	struct uring_io *uring = uring_of(io);

	shca_descriptor_close(&uring->descriptor);
	if (forked)
		return;
	/* liburing would close it only after unmapping the rings, long after any check. */
	uring->ring.ring_fd = -1;
	io_uring_queue_exit(&uring->ring);
	free(uring);
}

/* A seccomp filter may allow a ring's setup but not its use. Linux 5.7 has all that is needed. */
static int try_out(struct uring_io *uring, uint32_t features)
{
	struct io_uring_sqe *request = io_uring_get_sqe(&uring->ring);
	int result;

	if (!request || !(features & IORING_FEAT_FAST_POLL))
		return ENOSYS;
	io_uring_prep_nop(request);
	request->user_data = WITHDRAWN;
	result = io_uring_submit_and_wait(&uring->ring, 1);
	reap(&uring->io, NULL);
	return result < 0 ? -result : 0;
}

struct shca_io *shca_io_open_uring(void)
{
	static const struct shca_io_ops ops = { descriptor, arm,      submit,
						collect,    transfer, close_uring };
	struct uring_io *uring = calloc(1, sizeof(*uring));
	struct io_uring_params parameters = { 0 };
	int err = uring ? -io_uring_queue_init_params(ENTRIES, &uring->ring, &parameters) : ENOMEM;

	if (uring && !err) {
		uring->io.ops = &ops;
		err = shca_descriptor_borrow(&uring->descriptor, uring->ring.ring_fd);
		if (!err)
			err = try_out(uring, parameters.features);
		if (!err)
			return &uring->io;
		io_uring_queue_exit(&uring->ring);
	}
	free(uring);
	errno = err;
	return NULL;
}
