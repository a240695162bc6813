/* What a stream receives: requests go to the responder, responses and data to the requester. */
#include <errno.h>

#include "emulator/device/atomics.h"
#include "emulator/device/cause.h"
#include "emulator/device/hooks.h"
#include "emulator/device/payload.h"
#include "emulator/device/port.h"
#include "emulator/device/requester.h"
#include "emulator/device/section.h"
#include "emulator/link/socket/encryption.h"

/* How often a request is retried at once while another process keeps the responder busy. */
#define BUSY_TRIES 1000

/* The payload of a frame that has arrived, as a mover. */
struct part {
	struct shca_mover mover;
	struct shca_pass *pass;
	const struct shca_segment *segment; /* if the frame is a request */
	const uint8_t *bytes;		    /* in stream->input */
};

static struct part *part_of(struct shca_mover *mover)
{
	return shca_container_of(mover, struct part, mover);
}

static enum shca_moved store_from(struct shca_proc *proc, const struct shca_shared_proc *owner,
				  const struct shca_payload *target, uint32_t offset,
				  const uint8_t *bytes, struct shca_cause *cause)
{
	if (owner != proc->self)
		return SHCA_MOVE_BROKEN;
	if (shca_payload_store(proc, target, offset, shca_payload_length(target) - offset,
			       bytes + offset))
		return SHCA_MOVED;
	return shca_memory_gone(proc->fabric, owner, target, offset, cause);
}

static enum shca_moved store(struct shca_mover *mover, const struct shca_shared_proc *owner,
			     const struct shca_payload *target, const void *bytes,
			     struct shca_cause *cause)
{
	return store_from(part_of(mover)->pass->proc, owner, target, 0, bytes, cause);
}

static enum shca_moved load(struct shca_mover *mover, const struct shca_shared_proc *owner,
			    const struct shca_payload *target, void *bytes,
			    struct shca_cause *cause)
{
	struct shca_proc *proc = part_of(mover)->pass->proc;

	if (owner != proc->self)
		return SHCA_MOVE_BROKEN;
	if (shca_payload_load(proc, target, 0, shca_payload_length(target), bytes))
		return SHCA_MOVED;
	return shca_memory_gone(proc->fabric, owner, target, 0, cause);
}

static enum shca_moved move(struct shca_mover *mover, const struct shca_shared_proc *owner,
			    const struct shca_payload *target, uint32_t *done,
			    struct shca_cause *cause)
{
	const struct part *part = part_of(mover);
	enum shca_moved moved =
		store_from(part->pass->proc, owner, target, *done, part->bytes, cause);

	if (moved == SHCA_MOVED)
		*done = shca_payload_length(target);
	return moved;
}

static enum shca_moved apply(struct shca_mover *mover, const struct shca_shared_proc *owner,
			     const struct shca_payload *word, uint64_t *found,
			     struct shca_cause *cause)
{
	const struct part *part = part_of(mover);

	if (owner != part->pass->proc->self)
		return SHCA_MOVE_BROKEN;
	return shca_atomic_apply_own(part->pass->proc, part->segment, word, found, cause);
}

/* ---- Requests ---- */

static void send_response(struct shca_pass *pass, struct shca_stream *stream,
			  const struct shca_segment *segment, const struct shca_response *response)
{
	struct shca_stream *outward;
	struct shca_frame frame = {
		.type = SHCA_FRAME_RESPONSE,
		.payload = strnlen(response->cause.text, sizeof(response->cause.text) - 1),
		.qpn = segment->src_qpn,
		.reply = { .attempt = segment->attempt,
			   .psn = response->psn,
			   .kind = shca_min(response->kind, SHCA_RESPONSE_MISSING),
			   .status = response->status,
			   .rnr_timer = response->rnr_timer,
			   .injected = response->injected,
			   .value = response->value },
	};

	shca_sockets_lock(pass->sockets);
	shca_stream_queue(stream, &frame, response->cause.text);
	/* If both ends connected at once, a reply on the other stream must not pass the ACK. */
	outward = response->kind == SHCA_RESPONSE_ACK ? shca_route_outward(stream) : NULL;
	if (outward && outward != stream)
		shca_stream_queue(outward, &frame, response->cause.text);
	shca_sockets_unlock(pass->sockets);
}

void shca_stream_respond(struct shca_pass *pass, struct shca_stream *stream,
			 const struct shca_frame *frame, struct shca_mover *mover,
			 struct shca_response *response)
{
	const struct shca_segment *segment = &frame->segment;
	struct shca_proc *proc = pass->proc;
	void *arrival = shca_is_hooked(proc) ? proc->hooks->receiving(proc, segment, &mover) : NULL;

	memset(response, 0, offsetof(struct shca_response, cause));
	response->kind = SHCA_RESPONSE_BUSY;
	atomic_store(&pass->sockets->responding, true);
	for (int tries = 0; response->kind == SHCA_RESPONSE_BUSY && tries < BUSY_TRIES; tries++) {
		struct shca_hazard *hazard;

		if (tries)
			proc->system->yield();
		hazard = shca_section_begin(proc, &pass->hazard_hint);
		shca_respond(proc, hazard, frame->qpn, segment, mover, response);
		shca_section_end(hazard);
	}
	if (shca_unlikely(arrival))
		proc->hooks->received(proc, arrival, response);
	if (!shca_is_reliable(segment->transport)) {
		/* The rest of a UC message whose beginning was dropped is out of sequence. */
		if (response->kind > SHCA_RESPONSE_ACK && response->kind != SHCA_RESPONSE_SEQUENCE)
			shca_explain(proc, SHCA_LEVEL_NOTE, NULL, 0,
				     "QP %#x: a %s of %u B from QP %#x of %s was dropped: %s",
				     frame->qpn, shca_op_name(segment->op), segment->length,
				     segment->src_qpn, stream->name, response->cause.text);
	} else if (response->kind != SHCA_RESPONSE_PENDING || segment->op != SHCA_OP_READ) {
		/* Even PENDING tells the requester that a long message is getting through. */
		send_response(pass, stream, segment, response);
	}
}

static void take_request(struct shca_pass *pass, struct shca_stream *stream,
			 const struct shca_frame *frame, struct part *part)
{
	struct shca_payload whole;
	struct shca_response response;

	if (frame->segment.op == SHCA_OP_READ) {
		shca_stream_add_read(pass, stream, frame);
		return;
	}
	shca_payload_of_bytes(&whole, NULL, part->bytes, frame->payload);
	part->segment = &frame->segment;
	part->mover.readable = frame->payload == frame->segment.length ? &whole : NULL;
	shca_stream_respond(pass, stream, frame, &part->mover, &response);
	part->mover.readable = NULL;
}

/* ---- Responses and data ---- */

static void count_reply(struct shca_pass *pass, struct shca_qp *qp, uint32_t bytes)
{
	struct shca_hazard *hazard = shca_section_begin(pass->proc, &pass->hazard_hint);

	shca_count_reply(qp->local.proc->fabric, hazard, qp->local.shared, bytes);
	shca_section_end(hazard);
}

static void take_response(struct shca_qp *qp, const struct shca_frame *frame,
			  const struct part *part)
{
	const struct shca_frame_reply *reply = &frame->reply;
	struct shca_response response; /* An initialiser would clear the whole cause. */

	response.kind = reply->kind;
	response.status = reply->status;
	response.rnr_timer = reply->rnr_timer;
	response.injected = reply->injected;
	response.psn = reply->psn;
	response.value = reply->value;
	memcpy(response.cause.text, part->bytes, frame->payload);
	response.cause.text[frame->payload] = '\0';
	shca_requester_response(qp, reply->attempt, &response);
}

static bool have_one_peer(const struct shca_stream *stream, uint64_t other_id)
{
	const struct shca_stream *other = shca_stream_find(stream->sockets, other_id);

	return other && other->peer.agent == stream->peer.agent &&
	       other->peer.serial == stream->peer.serial;
}

static void take_reply(struct shca_pass *pass, struct shca_stream *stream,
		       const struct shca_frame *frame, struct part *part)
{
	const struct shca_frame_reply *reply = &frame->reply;
	struct shca_qp *qp = shca_qp_acquire(pass->proc, frame->qpn);
	bool useful = qp && qp->link.stream == stream->id;

	if (useful && frame->type == SHCA_FRAME_RESPONSE) {
		if (reply->kind != SHCA_RESPONSE_PENDING && reply->kind != SHCA_RESPONSE_MISSING)
			count_reply(pass, qp, 0);
		take_response(qp, frame, part);
	} else if (useful) {
		count_reply(pass, qp, frame->payload);
		shca_requester_fetch(qp, reply->attempt, reply->psn, reply->offset, frame->payload,
				     part->bytes);
	} else if (qp && frame->type == SHCA_FRAME_RESPONSE && reply->kind == SHCA_RESPONSE_ACK &&
		   have_one_peer(stream, qp->link.stream)) {
		take_response(qp, frame, part);
	}
	shca_qp_release(pass->proc, qp);
}

/* ---- Splitting the stream into frames ---- */

static void refuse(struct shca_pass *pass, struct shca_stream *stream, const char *why,
		   const char *detail)
{
	shca_explain(pass->proc, SHCA_LEVEL_ERROR, NULL, 0,
		     "the connection to %s is closed, because %s%s.", stream->name, why, detail);
	shca_sockets_lock(pass->sockets);
	shca_stream_end(stream, "%s%s", why, detail);
	shca_sockets_unlock(pass->sockets);
}

static void take_frames(struct shca_pass *pass, struct shca_stream *stream)
{
	struct part part = { .mover = { move, store, load, apply, NULL }, .pass = pass };
	struct shca_fifo *input = &stream->input;

	while (!atomic_load(&stream->ended)) {
		const uint8_t *bytes = shca_fifo_front(input);
		struct shca_frame frame;
		const char *fault;
		int head = shca_frame_parse(bytes, input->length, &frame, &fault);

		if (head < 0)
			refuse(pass, stream, "it sent a frame with ", fault);
		if (head <= 0)
			return;
		if (input->length < head + frame.payload) {
			stream->missing =
				shca_max(stream->missing, head + frame.payload - input->length);
			return;
		}
		part.bytes = bytes + head;
		if (frame.type == SHCA_FRAME_REQUEST)
			take_request(pass, stream, &frame, &part);
		else
			take_reply(pass, stream, &frame, &part);
		shca_fifo_drop(input, head + frame.payload);
	}
}

/* The frames before a bad record are authentic, and are taken first. */
SHCA_FLAT void shca_stream_receive(struct shca_pass *pass, struct shca_stream *stream)
{
	int err = shca_stream_decrypt(stream, &stream->missing);

	take_frames(pass, stream);
	if (err == EBADMSG)
		refuse(pass, stream, "it sent ", SHCA_BAD_RECORD);
	else if (err)
		refuse(pass, stream, "this process is out of memory", "");
}
