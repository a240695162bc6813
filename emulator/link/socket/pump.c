/* One pass over the streams: read them, execute what came, and write what is waiting. */
#include "emulator/link/socket/pump.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/requester.h"
#include "emulator/link/socket/encryption.h"

/* How much is read beyond the frame that is arriving: enough for many small frames. */
#define INPUT_SIZE (16U << 10)
/*
 * A large frame takes three reads: its first record's size, the frame's own size, and the rest.
 * Each that follows takes two. Reading several in one pass lets their responses share a write.
 */
#define READS 3
#define READS_OF_LARGE_FRAMES 9

/* Ends the stream if the @result of a read is an error or the end of the file. */
static void check_read(struct shca_pass *pass, struct shca_stream *stream, ssize_t result)
{
	if (result > 0 || result == -EAGAIN || result == -EINTR)
		return;
	shca_sockets_lock(pass->sockets);
	shca_stream_end(stream, "%s", result ? strerror(-result) : "the peer has closed it");
	shca_sockets_unlock(pass->sockets);
}

static struct shca_fifo *arrivals(struct shca_stream *stream)
{
	return shca_stream_is_encrypted(stream) ? &stream->records : &stream->input;
}

/*
 * Leaves in @streams those that may have the rest of a frame waiting, if that is more than @least
 * bytes, and returns their count.
 */
static size_t read_once(struct shca_pass *pass, struct shca_stream **streams, size_t count,
			uint32_t least)
{
	struct shca_transfer batch[SHCA_IO_BATCH];
	uint64_t now = shca_now(pass->proc);
	size_t unfinished = 0;

	for (size_t i = 0; i < count; i++) {
		size_t size = streams[i]->missing + INPUT_SIZE;
		void *room = shca_fifo_reserve(arrivals(streams[i]), size);

		batch[i] = (struct shca_transfer){ .fd = shca_stream_fd_at(streams[i], now),
						   .iov = { room, size } };
	}
	shca_io_transfer(pass->io, batch, count);
	for (size_t i = 0; i < count; i++) {
		struct shca_stream *stream = streams[i];

		check_read(pass, stream, batch[i].result);
		if (batch[i].result == -EAGAIN && !pass->received)
			shca_stream_check_early(stream, now);
		if (batch[i].result <= 0)
			continue;
		arrivals(stream)->length += batch[i].result;
		pass->received = true;
		shca_store_relaxed(&stream->heard_at, now);
		shca_stream_receive(pass, stream);
		shca_stream_trim(stream, &stream->records);
		shca_stream_trim(stream, &stream->input);
		if (stream->missing > least && (size_t)batch[i].result == batch[i].iov.iov_len)
			streams[unfinished++] = stream;
	}
	return unfinished;
}

static void read_batch(struct shca_pass *pass, struct shca_stream **streams, size_t count)
{
	for (int reads = 1; reads <= READS_OF_LARGE_FRAMES && count; reads++)
		count = read_once(pass, streams, count, reads < READS ? 0 : INPUT_SIZE);
}

/* The caller holds `lock`. */
static bool has_more_to_write(const struct shca_stream *stream)
{
	return stream->backlog.length || stream->waiters.length || stream->reads.length;
}

/* Ends the stream's turn at writing. The caller holds `lock`. */
static void renew_budget(struct shca_stream *stream)
{
	stream->budget = SHCA_STREAM_BUDGET;
	atomic_store(&stream->has_output, has_more_to_write(stream));
}

/* Leaves in @streams those that have more to write, and returns their count. */
static size_t flush_batch(struct shca_pass *pass, struct shca_stream **streams, size_t count)
{
	size_t unfinished = 0;

	shca_sockets_lock(pass->sockets);
	shca_streams_flush(pass, streams, count);
	for (size_t i = 0; i < count; i++) {
		if (has_more_to_write(streams[i]))
			streams[unfinished++] = streams[i];
		else
			renew_budget(streams[i]);
	}
	shca_sockets_unlock(pass->sockets);
	return unfinished;
}

void shca_resume_waiter(struct shca_proc *proc, uint32_t number, bool again)
{
	struct shca_qp *qp = shca_qp_acquire(proc, number);

	if (qp) {
		qp->link.waits_on = 0;
		if (again)
			shca_requester_relink(qp);
		else
			shca_requester_resume(qp);
	}
	shca_qp_release(proc, qp);
}

/* A QP that has to wait again goes to the back of the queue, and the others keep their order. */
static void resume_waiters(struct shca_pass *pass, struct shca_stream *stream)
{
	for (;;) {
		uint32_t number;
		bool found;

		shca_sockets_lock(pass->sockets);
		found = !stream->backlog.length && stream->budget &&
			shca_fifo_pop(&stream->waiters, &number, sizeof(number));
		shca_sockets_unlock(pass->sockets);
		if (!found)
			return;
		shca_resume_waiter(pass->proc, number, false);
	}
}

/* Reads and this end's own requests take turns at going first, so that neither starves. */
static void write_batch(struct shca_pass *pass, struct shca_stream **streams, size_t count)
{
	count = flush_batch(pass, streams, count);
	for (size_t i = 0; i < count; i++) {
		struct shca_stream *stream = streams[i];

		stream->reads_first = !stream->reads_first;
		if (stream->reads_first)
			shca_stream_serve_reads(pass, stream);
		resume_waiters(pass, stream);
		shca_stream_serve_reads(pass, stream);
		shca_sockets_lock(pass->sockets);
		shca_streams_flush(pass, &stream, 1);
		renew_budget(stream);
		shca_sockets_unlock(pass->sockets);
	}
}

static bool is_ready(struct shca_stream *stream)
{
	bool ready = stream->ready;

	stream->ready = false;
	return ready && !atomic_load(&stream->ended);
}

static bool has_output(struct shca_stream *stream)
{
	return atomic_load(&stream->has_output);
}

static void in_batches(struct shca_pass *pass, bool (*wanted)(struct shca_stream *),
		       void (*handle)(struct shca_pass *, struct shca_stream **, size_t))
{
	struct shca_stream *batch[SHCA_IO_BATCH], *stream;
	size_t count = 0;

	LIST_FOREACH(stream, &pass->sockets->streams, link) {
		if (wanted(stream))
			batch[count++] = stream;
		if (count && (count == SHCA_IO_BATCH || !LIST_NEXT(stream, link))) {
			handle(pass, batch, count);
			count = 0;
		}
	}
}

/* Every QP that had requests on the stream, or waited for it, resends from its oldest request. */
static void relink_users(struct shca_proc *proc, uint64_t id)
{
	struct shca_local *local;

	pthread_mutex_lock(&proc->lock);
	LIST_FOREACH(local, &proc->queues, link) {
		struct shca_qp *qp = shca_container_of(local, struct shca_qp, local);

		if (local->shared->kind != SHCA_OBJECT_QP)
			continue;
		shca_lock_take(&qp->lock);
		if (qp->link.stream == id)
			shca_requester_relink(qp);
		shca_lock_give(&qp->lock);
	}
	pthread_mutex_unlock(&proc->lock);
}

void shca_sockets_end_linger(struct shca_sockets *sockets, uint32_t stream_id)
{
	struct shca_notice notice = { .kind = SHCA_NOTICE_CLOSED, .number = stream_id };

	if (stream_id)
		shca_enrolment_tell(sockets->enrolment, &notice);
}

void shca_stream_close(struct shca_sockets *sockets, struct shca_stream *stream)
{
	shca_sockets_lock(sockets);
	LIST_REMOVE(stream, link);
	shca_route_closed(sockets, stream);
	shca_encryption_stop(stream);
	atomic_fetch_sub(&sockets->stream_count, 1);
	shca_sockets_unlock(sockets);
	/* An io_uring poll holds the socket open, and the shutdown ends that poll. */
	syscall(SYS_shutdown, shca_descriptor_get(&stream->socket), SHUT_RDWR);
	shca_descriptor_close(&stream->socket);
	shca_sockets_end_linger(sockets, stream->stream_id);
	shca_fifo_free(&stream->backlog);
	shca_fifo_free(&stream->waiters);
	shca_fifo_free(&stream->input);
	shca_fifo_free(&stream->reads);
	free(stream);
}

static void close_ended(struct shca_pass *pass)
{
	struct shca_stream *stream, *next;

	for (stream = LIST_FIRST(&pass->sockets->streams); stream; stream = next) {
		uint64_t id = stream->id;

		next = LIST_NEXT(stream, link);
		if (!atomic_load(&stream->ended))
			continue;
		shca_stream_close(pass->sockets, stream);
		relink_users(pass->proc, id);
	}
}

SHCA_FLAT void shca_pump(struct shca_pass *pass)
{
	shca_holds_expire(pass);
	in_batches(pass, is_ready, read_batch);
	in_batches(pass, has_output, write_batch);
	if (shca_load_relaxed(&pass->sockets->responding))
		atomic_store(&pass->sockets->responding, false);
	close_ended(pass);
}

static void poll_batch(SHCA_UNUSED struct shca_pass *pass, struct shca_stream **streams,
		       size_t count)
{
	struct pollfd fds[SHCA_IO_BATCH];

	/* ppoll() costs a system call too, so one or two streams are simply read. */
	for (size_t i = 0; i < count; i++)
		fds[i] = (struct pollfd){ streams[i]->socket.fd, POLLIN, POLLIN };
	if (count > 2)
		syscall(SYS_ppoll, fds, count, &(struct timespec){ 0 }, NULL, 0UL);
	for (size_t i = 0; i < count; i++)
		streams[i]->ready = fds[i].revents;
}

static bool every(SHCA_UNUSED struct shca_stream *stream)
{
	return true;
}

SHCA_FLAT void shca_pump_find_ready(struct shca_pass *pass)
{
	in_batches(pass, every, poll_batch);
}
