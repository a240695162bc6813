/* What a stream sends. */
#include "emulator/link/socket/stream.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/payload.h"

/* Small frames may queue up to here while the socket is full. */
#define BACKLOG_FOR_SMALL (128U << 10)
/* Answers must always be taken, so only a peer that asks and never listens gets it this long. */
#define BACKLOG_LIMIT (64U << 20)
/* A socket that seems to have less room is offered this much all the same. */
#define LEAST_PIECE (32U << 10)
#define CHECK_LIFE_NS 32768

void shca_sockets_lock(struct shca_sockets *sockets)
{
	while (pthread_mutex_trylock(&sockets->lock))
		sockets->host->system->yield();
}

void shca_sockets_unlock(struct shca_sockets *sockets)
{
	pthread_mutex_unlock(&sockets->lock);
}

/*
 * A check is a system call, and would add a quarter to a small message's latency. So it holds until
 * the program closes anything. Not every close can be seen, so it also holds only for a moment.
 */
int shca_stream_fd(struct shca_stream *stream)
{
	const struct shca_sockets *sockets = stream->sockets;
	uint64_t epoch;

	if (!sockets->closes)
		return shca_descriptor_get(&stream->socket);
	epoch = (sockets->host->system->now() / CHECK_LIFE_NS << 24) + atomic_load(sockets->closes);
	if (shca_load_relaxed(&stream->checked) == epoch)
		return stream->socket.fd;
	if (shca_descriptor_get(&stream->socket) < 0)
		return -1;
	shca_store_relaxed(&stream->checked, epoch);
	return stream->socket.fd;
}

struct shca_stream *shca_stream_find(struct shca_sockets *sockets, uint64_t id)
{
	struct shca_stream *stream;

	LIST_FOREACH(stream, &sockets->streams, link)
		if (stream->id == id)
			break;
	return stream;
}

void shca_stream_end(struct shca_stream *stream, const char *format, ...)
{
	va_list args;

	if (atomic_load(&stream->ended))
		return;
	va_start(args, format);
	vsnprintf(stream->ending.text, sizeof(stream->ending.text), format, args);
	va_end(args);
	atomic_store(&stream->ended, true);
}

static void append(struct shca_stream *stream, const void *bytes, size_t count)
{
	if (stream->backlog.length + count > BACKLOG_LIMIT)
		shca_stream_end(stream, "the peer does not read it");
	else if (count && !stream->ended && !shca_fifo_push(&stream->backlog, bytes, count))
		shca_stream_end(stream, "this process is out of memory");
	stream->hold.lone_ack = false;
	shca_store_relaxed(&stream->has_output, true);
}

void shca_stream_queue(struct shca_stream *stream, const struct shca_frame *frame,
		       const void *payload)
{
	bool first = !stream->backlog.length;

	append(stream, frame, shca_frame_size(frame));
	append(stream, payload, frame->payload);
	stream->hold.lone_ack =
		first && frame->type == SHCA_FRAME_ANSWER && frame->reply.kind == SHCA_ANSWER_ACK;
}

/*
 * Returns how many of @offered bytes are done with. If the peer has gone they are dropped, but the
 * stream ends only when it is read to its end: the peer's last answers may still be in it.
 */
static size_t taken(struct shca_stream *stream, ssize_t result, size_t offered)
{
	if (result == -EAGAIN || result == -ENOBUFS || result == -ENOMEM || result == -EINTR)
		return 0;
	stream->stalled_since = 0;
	if (result >= 0)
		return result;
	if (result != -EPIPE && result != -ECONNRESET)
		shca_stream_end(stream, "%s", strerror(-result));
	return offered;
}

void shca_streams_flush(struct shca_pass *pass, struct shca_stream **streams, size_t count)
{
	struct shca_transfer batch[SHCA_IO_BATCH];
	struct shca_stream *flushed[SHCA_IO_BATCH];
	struct iovec iov[SHCA_IO_BATCH];
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		if (!streams[i]->backlog.length)
			continue;
		flushed[used] = streams[i];
		iov[used] = (struct iovec){ shca_fifo_front(&streams[i]->backlog),
					    streams[i]->backlog.length };
		batch[used] = (struct shca_transfer){
			.fd = shca_stream_fd(streams[i]), .out = true, .iov = &iov[used], .count = 1
		};
		if (pass && shca_hold_begin(pass, streams[i]))
			batch[used].flags = MSG_MORE;
		else
			shca_hold_end(streams[i], false);
		used++;
	}
	shca_io_transfer(pass ? pass->io : NULL, batch, used);
	for (size_t i = 0; i < used; i++)
		shca_fifo_drop(&flushed[i]->backlog,
			       taken(flushed[i], batch[i].result, iov[i].iov_len));
}

/* An estimate, since the kernel counts its own overhead too. */
static uint32_t room_in_socket(int fd)
{
	uint32_t info[SK_MEMINFO_VARS] = { 0 };
	socklen_t size = sizeof(info);
	uint32_t used;

	syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_MEMINFO, info, &size);
	used = shca_max(info[SK_MEMINFO_WMEM_ALLOC], info[SK_MEMINFO_WMEM_QUEUED]);
	return info[SK_MEMINFO_SNDBUF] > used ? (info[SK_MEMINFO_SNDBUF] - used) / 8 * 7 : 0;
}

/*
 * Each frame costs the receiver a dozen system calls. Filling a full socket up with small ones
 * would slow down the very end that is behind, so that waits until the kernel calls it writable.
 */
static uint32_t fit_to_socket(struct shca_stream *stream, uint32_t piece)
{
	struct pollfd socket = { .fd = shca_stream_fd(stream), .events = POLLOUT };
	uint32_t room = room_in_socket(socket.fd) & -SHCA_FRAME_WHOLE;

	if (room >= piece)
		return piece;
	if (socket.fd >= 0 && !syscall(SYS_ppoll, &socket, 1UL, &(struct timespec){ 0 }, NULL, 0UL))
		return 0;
	return shca_max(room, LEAST_PIECE);
}

uint32_t shca_stream_allowance(struct shca_stream *stream, uint32_t wanted)
{
	uint32_t piece = shca_min(wanted, SHCA_FRAME_MAX_PAYLOAD);

	shca_streams_flush(NULL, &stream, 1);
	if (wanted <= SHCA_FRAME_WHOLE)
		return stream->backlog.length < BACKLOG_FOR_SMALL ? shca_max(wanted, 1) : 0;
	if (stream->backlog.length || !stream->budget)
		return 0;
	if (piece > LEAST_PIECE)
		piece = fit_to_socket(stream, piece);
	if (!piece) {
		/* Nobody need ask again before the next pass. */
		stream->budget = 0;
		shca_store_relaxed(&stream->has_output, true);
	}
	return piece;
}

/* Copies the frame from byte @done on to the backlog. */
static bool keep_rest(struct shca_stream *stream, const struct iovec *iov, size_t count,
		      size_t done)
{
	size_t before = stream->backlog.length;
	bool begun = done;

	for (size_t i = 0; i < count; i++) {
		size_t skip = shca_min(done, iov[i].iov_len);
		struct iovec rest = { (char *)iov[i].iov_base + skip, iov[i].iov_len - skip };

		done -= skip;
		if (i && rest.iov_len && !stream->sockets->host->system->is_mapped(rest, false)) {
			stream->backlog.length = before;
			if (begun)
				shca_stream_end(stream,
						"memory was unmapped while it was being sent");
			return false;
		}
		append(stream, rest.iov_base, rest.iov_len);
	}
	return true;
}

bool shca_stream_send(struct shca_io *io, struct shca_stream *stream,
		      const struct shca_frame *frame, const struct shca_payload *memory,
		      uint32_t offset)
{
	struct iovec iov[1 + SHCA_MAX_SGE] = { { (void *)frame, shca_frame_size(frame) } };
	size_t length = iov[0].iov_len + frame->payload;
	struct shca_transfer transfer = { .out = true, .iov = iov, .result = -EAGAIN };
	size_t done;

	transfer.count = 1 + shca_payload_slice(memory, offset, frame->payload, &iov[1]);
	if (frame->payload > SHCA_FRAME_WHOLE)
		stream->budget -= shca_min(stream->budget, frame->payload);
	if (!stream->backlog.length && !stream->ended) {
		transfer.fd = shca_stream_fd(stream);
		shca_io_transfer(io, &transfer, 1);
	}
	if (transfer.result == -EFAULT)
		return false;
	if (transfer.result > 0)
		shca_hold_end(stream, true);
	done = taken(stream, transfer.result, length);
	return done == length || keep_rest(stream, iov, transfer.count, done);
}
