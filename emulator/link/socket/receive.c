/* What a stream receives: requests go to the responder, answers and data to their requester. */
#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/requester.h"
#include "emulator/device/visit.h"
#include "emulator/link/socket/stream.h"
#include "emulator/link/trace.h"

#define LAST_WORD sizeof(uint64_t)
/* How often a request is tried again at once while a polling thread is in its way. */
#define BUSY_TRIES 1000
/*
 * A send up to this size is staged, which saves asking the kernel whether its buffer is mapped.
 * mlx5 too has the poll copy such a message.
 */
#define STAGED_SIZE 64

/* A part of the payload that is arriving, as a mover. */
struct part {
	struct shca_mover mover;
	struct shca_pass *pass;
	struct shca_stream *stream;
	const uint8_t *bytes; /* in stream->input, or NULL if they are still in the socket */
	uint32_t length;
	uint32_t taken; /* from the socket */
};

static enum shca_moved store(struct shca_mover *mover, const struct shca_process *owner,
			     const struct shca_payload *target, const void *bytes,
			     struct shca_cause *cause)
{
	return shca_store_own(shca_container_of(mover, struct part, mover)->pass->host, owner,
			      target, bytes, cause);
}

static enum shca_moved move(struct shca_mover *mover, const struct shca_process *owner,
			    const struct shca_payload *target, struct shca_cause *cause)
{
	struct part *part = shca_container_of(mover, struct part, mover);
	struct iovec ranges[SHCA_MAX_SGE];
	struct shca_transfer transfer = { .iov = ranges, .count = target->count };
	struct shca_host *host = part->pass->host;
	enum shca_moved moved;

	if (part->bytes)
		return store(mover, owner, target, part->bytes, cause);
	if (owner != host->self)
		return SHCA_MOVE_BROKEN;
	memcpy(ranges, target->iov, target->count * sizeof(ranges[0]));
	transfer.fd = shca_stream_fd(part->stream);
	shca_io_transfer(part->pass->io, &transfer, 1);
	part->taken = transfer.result > 0 ? transfer.result : 0;
	if (part->taken == part->length)
		return SHCA_MOVED;
	moved = shca_check_own(host, owner, target, cause);
	return moved == SHCA_MOVED ? SHCA_MOVE_BROKEN : moved;
}

/* ---- Requests ---- */

static void send_answer(struct shca_pass *pass, struct shca_stream *stream,
			const struct shca_packet *packet, const struct shca_answer *answer)
{
	struct shca_frame frame = {
		.type = SHCA_FRAME_ANSWER,
		.payload = strnlen(answer->cause.text, sizeof(answer->cause.text) - 1),
		.qpn = packet->src_qpn,
		.reply = { .attempt = packet->attempt,
			   .psn = answer->psn,
			   .kind = shca_min(answer->kind, SHCA_ANSWER_SILENCE),
			   .outcome = answer->outcome,
			   .rnr_timer = answer->rnr_timer,
			   .injected = answer->injected,
			   .value = answer->value },
	};

	shca_sockets_lock(pass->sockets);
	shca_stream_queue(stream, &frame, answer->cause.text);
	shca_sockets_unlock(pass->sockets);
}

void shca_stream_respond(struct shca_pass *pass, struct shca_stream *stream,
			 const struct shca_frame *frame, struct shca_mover *mover,
			 struct shca_answer *answer)
{
	const struct shca_packet *packet = &frame->packet;
	struct shca_host *host = pass->host;
	struct shca_arrival *arrival =
		shca_unlikely(host->tap) ? shca_trace_arrival(host, packet, &mover) : NULL;

	*answer = (struct shca_answer){ .kind = SHCA_ANSWER_BUSY };
	atomic_store(&pass->sockets->answering, true);
	for (int tries = 0; answer->kind == SHCA_ANSWER_BUSY && tries < BUSY_TRIES; tries++) {
		struct shca_visitor *visitor;

		if (tries)
			host->system->yield();
		visitor = shca_visit_begin(host, &pass->visitor_hint);
		shca_respond(host, visitor, frame->qpn, packet, mover, answer);
		shca_visit_end(visitor);
	}
	if (shca_unlikely(arrival))
		shca_trace_executed(host, arrival, answer);
	if (!shca_is_reliable(packet->transport)) {
		/* The rest of a UC message whose beginning was dropped is out of sequence. */
		if (answer->kind > SHCA_ANSWER_ACK && answer->kind != SHCA_ANSWER_SEQUENCE)
			shca_explain(host, SHCA_LEVEL_NOTE, NULL, 0,
				     "QP %#x: a %s of %u B from QP %#x of %s was dropped: %s",
				     frame->qpn, shca_op_name(packet->op), packet->length,
				     packet->src_qpn, stream->name, answer->cause.text);
	} else if (answer->kind != SHCA_ANSWER_NONE ||
		   (packet->op != SHCA_OP_READ && !stream->left)) {
		/* Even one of no kind tells the requester that a long message is getting through.
		 */
		send_answer(pass, stream, packet, answer);
	}
}

/* Returns false if the rest of the frame is of no use. */
static bool take_request(struct shca_pass *pass, struct shca_stream *stream, struct part *part)
{
	struct shca_packet *packet = &stream->frame.packet;
	struct shca_payload whole;
	struct shca_answer answer;

	if (packet->op == SHCA_OP_READ) {
		shca_stream_add_read(pass, stream, &stream->frame);
		return true;
	}
	if (!shca_op_is_atomic(packet->op))
		packet->piece = part->length;
	if (part->bytes && part->length == packet->length && part->length <= STAGED_SIZE) {
		whole.count = 1;
		whole.iov[0] = (struct iovec){ (void *)part->bytes, part->length };
		part->mover.readable = &whole;
	}
	shca_stream_respond(pass, stream, &stream->frame, &part->mover, &answer);
	part->mover.readable = NULL;
	packet->offset += part->length;
	return answer.kind == SHCA_ANSWER_NONE;
}

/* ---- Answers and data ---- */

static void count_reply(struct shca_pass *pass, struct shca_qp *qp, uint32_t bytes)
{
	struct shca_visitor *visitor = shca_visit_begin(pass->host, &pass->visitor_hint);

	shca_count_reply(visitor, qp->local.shared, bytes);
	shca_visit_end(visitor);
}

static void take_answer(struct shca_pass *pass, struct shca_qp *qp, const struct shca_frame *frame,
			const struct part *part)
{
	const struct shca_frame_reply *reply = &frame->reply;
	struct shca_answer answer = { .kind = reply->kind,
				      .outcome = reply->outcome,
				      .rnr_timer = reply->rnr_timer,
				      .injected = reply->injected,
				      .psn = reply->psn,
				      .value = reply->value };

	if (part->bytes)
		memcpy(answer.cause.text, part->bytes, part->length);
	if (answer.kind != SHCA_ANSWER_NONE && answer.kind != SHCA_ANSWER_SILENCE)
		count_reply(pass, qp, 0);
	shca_requester_answer(qp, reply->attempt, &answer);
}

static bool take_reply(struct shca_pass *pass, struct shca_stream *stream, struct part *part)
{
	struct shca_frame_reply *reply = &stream->frame.reply;
	struct shca_qp *qp = shca_qp_acquire(pass->host, stream->frame.qpn);
	bool useful = qp && qp->link.stream == stream->id;

	if (useful && stream->frame.type == SHCA_FRAME_ANSWER) {
		take_answer(pass, qp, &stream->frame, part);
	} else if (useful) {
		count_reply(pass, qp, part->length);
		useful = shca_requester_fetch(qp, reply->attempt, reply->psn, reply->offset,
					      part->length, &part->mover);
	}
	shca_qp_release(pass->host, qp);
	reply->offset += part->length;
	return useful;
}

/* ---- Cutting the stream up ---- */

bool shca_stream_is_in_payload(const struct shca_stream *stream)
{
	return stream->left > SHCA_FRAME_WHOLE && !stream->skipping && !stream->input.length;
}

/* Decides what to handle next. A payload's last bytes are always handled whole, from the input. */
static bool next_part(struct shca_stream *stream, struct part *part)
{
	size_t have = stream->input.length;
	int waiting = 0;

	part->bytes = shca_fifo_front(&stream->input);
	if (have >= stream->left || stream->skipping) {
		part->length = shca_min(have, stream->left);
		return part->length || !stream->left;
	}
	if (stream->left <= SHCA_FRAME_WHOLE)
		return false;
	if (!have) {
		syscall(SYS_ioctl, shca_stream_fd(stream), FIONREAD, &waiting);
		part->bytes = NULL;
		have = waiting;
	}
	part->length = shca_min(have, stream->left - LAST_WORD);
	return part->length;
}

/* Returns false if it has to wait for more of the payload. */
static bool take_part(struct shca_pass *pass, struct shca_stream *stream)
{
	struct part part = { .mover = { .move = move, .store = store },
			     .pass = pass,
			     .stream = stream };
	bool useful = false;

	if (!next_part(stream, &part))
		return false;
	stream->left -= part.length;
	if (!stream->skipping)
		useful = stream->frame.type == SHCA_FRAME_REQUEST
				 ? take_request(pass, stream, &part)
				 : take_reply(pass, stream, &part);
	stream->skipping = !useful;
	if (part.bytes)
		shca_fifo_drop(&stream->input, part.length);
	else
		stream->left += part.length - part.taken;
	pass->received = true;
	return true;
}

static void refuse(struct shca_pass *pass, struct shca_stream *stream, const char *fault)
{
	shca_explain(pass->host, SHCA_LEVEL_ERROR, NULL, 0,
		     "the connection to %s is closed, because it sent a frame with %s.",
		     stream->name, fault);
	shca_sockets_lock(pass->sockets);
	shca_stream_end(stream, "it sent a frame with %s", fault);
	shca_sockets_unlock(pass->sockets);
}

void shca_stream_receive(struct shca_pass *pass, struct shca_stream *stream)
{
	while (!atomic_load(&stream->ended)) {
		if (!stream->left) {
			const char *fault;
			int size = shca_frame_parse(shca_fifo_front(&stream->input),
						    stream->input.length, &stream->frame, &fault);

			if (size < 0)
				refuse(pass, stream, fault);
			if (size <= 0)
				return;
			shca_fifo_drop(&stream->input, size);
			stream->left = stream->frame.payload;
			stream->skipping = false;
		}
		if (!take_part(pass, stream))
			return;
	}
}
