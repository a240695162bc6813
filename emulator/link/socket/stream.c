/* What a stream sends. */
#include "emulator/link/socket/stream.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#include "emulator/device/payload.h"
#include "emulator/link/socket/encryption.h"

/* Small frames may queue up to here while the socket is full. */
#define BACKLOG_FOR_SMALL (128U << 10)
/* Responses are always queued, so a peer that sends but never reads could reach this limit. */
#define BACKLOG_LIMIT (64U << 20)
/* With more streams than this, none keeps an empty buffer of more than this size. */
#define FEW_STREAMS 8
#define KEPT_BUFFER (64U << 10)
/* A check's stamp has its time in ticks, above the low bits of the count of closes. */
#define TICK_NS 1024
#define CLOSE_BITS 24
#define CHECK_LIFE_TICKS 32

void shca_sockets_lock(struct shca_sockets *sockets)
{
	while (pthread_mutex_trylock(&sockets->lock))
		sockets->proc->system->yield();
}

void shca_sockets_unlock(struct shca_sockets *sockets)
{
	pthread_mutex_unlock(&sockets->lock);
}

/*
 * Checking that the descriptor is still ours is a system call, and would add a quarter to a small
 * message's latency. So a check holds until the program closes anything, and, since not every close
 * can be seen, for @life ticks at most.
 */
static int checked_fd(struct shca_stream *stream, uint64_t now, uint64_t life)
{
	const struct shca_sockets *sockets = stream->sockets;
	uint64_t stamp, change;

	if (!sockets->closes)
		return shca_descriptor_get(&stream->socket);
	stamp = (now / TICK_NS << CLOSE_BITS) + atomic_load(sockets->closes);
	change = stamp - shca_load_relaxed(&stream->checked);
	if (change % (1U << CLOSE_BITS) == 0 && change >> CLOSE_BITS < life)
		return stream->socket.fd;
	if (shca_descriptor_get(&stream->socket) < 0)
		return -1;
	shca_store_relaxed(&stream->checked, stamp);
	return stream->socket.fd;
}

int shca_stream_fd(struct shca_stream *stream)
{
	return shca_stream_fd_at(stream, shca_now(stream->sockets->proc));
}

int shca_stream_fd_at(struct shca_stream *stream, uint64_t now)
{
	return checked_fd(stream, now, CHECK_LIFE_TICKS);
}

void shca_stream_check_early(struct shca_stream *stream, uint64_t now)
{
	if (stream->sockets->closes)
		checked_fd(stream, now, CHECK_LIFE_TICKS / 2);
}

void shca_stream_trim(struct shca_stream *stream, struct shca_fifo *buffer)
{
	if (!buffer->length && buffer->room > KEPT_BUFFER &&
	    shca_load_relaxed(&stream->sockets->stream_count) > FEW_STREAMS)
		shca_fifo_free(buffer);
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

/* Returns room in which to build a frame of @size bytes, or NULL if the stream has ended. */
static uint8_t *begin_frame(struct shca_stream *stream, size_t size)
{
	uint8_t *room;

	if (stream->backlog.length + size > BACKLOG_LIMIT)
		shca_stream_end(stream, "the peer does not read it");
	if (stream->ended)
		return NULL;
	room = shca_fifo_reserve(&stream->backlog, shca_records_size(size));
	if (room && shca_stream_is_encrypted(stream))
		room = shca_fifo_reserve(&stream->sockets->plain, size);
	if (!room)
		shca_stream_end(stream, "this process is out of memory");
	return room;
}

/* Adds the frame that has been built in @room to the backlog. */
static void finish_frame(struct shca_stream *stream, const uint8_t *room, size_t size)
{
	struct shca_fifo *backlog = &stream->backlog;

	if (!shca_stream_is_encrypted(stream))
		backlog->length += size;
	else if (shca_stream_encrypt(stream, room, size,
				     (uint8_t *)shca_fifo_front(backlog) + backlog->length))
		backlog->length += shca_records_size(size);
	else
		shca_stream_end(stream, "this process cannot encrypt for it");
}

void shca_stream_queue(struct shca_stream *stream, const struct shca_frame *frame,
		       const void *payload)
{
	size_t head = shca_frame_size(frame);
	uint8_t *room = begin_frame(stream, head + frame->payload);
	bool first = !stream->backlog.length;

	if (!room)
		return;
	memcpy(mempcpy(room, frame, head), payload, frame->payload);
	finish_frame(stream, room, head + frame->payload);
	shca_store_relaxed(&stream->has_output, true);
	stream->hold.lone_ack = first && frame->type == SHCA_FRAME_RESPONSE &&
				frame->reply.kind == SHCA_RESPONSE_ACK;
}

/*
 * Takes the @result of writing the backlog. If the peer has gone, the backlog is dropped, but the
 * stream ends only when it is read to its end: the peer's last responses may still be in it.
 */
static void note_written(struct shca_stream *stream, ssize_t result)
{
	if (result == -EAGAIN || result == -ENOBUFS || result == -ENOMEM || result == -EINTR)
		return;
	stream->stalled_since = 0;
	if (result < 0 && result != -EPIPE && result != -ECONNRESET)
		shca_stream_end(stream, "%s", strerror(-result));
	shca_fifo_drop(&stream->backlog, result < 0 ? stream->backlog.length : (size_t)result);
	shca_stream_trim(stream, &stream->backlog);
}

static struct shca_transfer backlog_transfer(struct shca_stream *stream, uint64_t now)
{
	struct iovec iov = { shca_fifo_front(&stream->backlog), stream->backlog.length };

	return (struct shca_transfer){ .fd = shca_stream_fd_at(stream, now),
				       .out = true,
				       .iov = iov };
}

SHCA_FLAT void shca_streams_flush(struct shca_pass *pass, struct shca_stream **streams,
				  size_t count)
{
	struct shca_transfer batch[SHCA_IO_BATCH];
	struct shca_stream *flushed[SHCA_IO_BATCH];
	size_t used = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t now;

		if (!streams[i]->backlog.length)
			continue;
		now = shca_now(streams[i]->sockets->proc);
		flushed[used] = streams[i];
		batch[used] = backlog_transfer(streams[i], now);
		if (pass && shca_hold_begin(pass, streams[i], now))
			batch[used].flags = MSG_MORE;
		else
			shca_hold_end(streams[i], false);
		used++;
	}
	shca_io_transfer(pass ? pass->io : NULL, batch, used);
	for (size_t i = 0; i < used; i++)
		note_written(flushed[i], batch[i].result);
}

uint32_t shca_stream_allowance(struct shca_stream *stream, uint32_t wanted)
{
	if (stream->backlog.length)
		shca_streams_flush(NULL, &stream, 1);
	if (wanted <= SHCA_FRAME_WHOLE)
		return stream->backlog.length < BACKLOG_FOR_SMALL ? shca_max(wanted, 1) : 0;
	if (stream->backlog.length || !stream->budget)
		return 0;
	return shca_min(wanted, SHCA_FRAME_MAX_PAYLOAD);
}

static void write_backlog(struct shca_io *io, struct shca_stream *stream)
{
	struct shca_transfer transfer = backlog_transfer(stream, shca_now(stream->sockets->proc));

	shca_io_transfer(io, &transfer, 1);
	if (transfer.result > 0)
		shca_hold_end(stream, true);
	note_written(stream, transfer.result);
}

SHCA_FLAT bool shca_stream_send(struct shca_io *io, struct shca_stream *stream,
				const struct shca_frame *frame, const struct shca_payload *memory,
				uint32_t offset)
{
	size_t head = shca_frame_size(frame);
	uint8_t *room = begin_frame(stream, head + frame->payload);
	bool first = !stream->backlog.length;

	if (!room)
		return true;
	if (frame->payload &&
	    !shca_payload_load(stream->sockets->proc, memory, offset, frame->payload, room + head))
		return false;
	memcpy(room, frame, head);
	finish_frame(stream, room, head + frame->payload);
	stream->hold.lone_ack = false;
	if (frame->payload > SHCA_FRAME_WHOLE)
		stream->budget -= shca_min(stream->budget, frame->payload);
	if (first)
		write_backlog(io, stream);
	if (stream->backlog.length)
		shca_store_relaxed(&stream->has_output, true);
	return true;
}
