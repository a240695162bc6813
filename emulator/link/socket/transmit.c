/* The requester's side of the socket link. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/port.h"
#include "emulator/device/requester.h"
#include "emulator/link/socket/stream.h"

/* An unreliable QP may serve other peers too, so it does not wait longer for one that is stuck. */
#define STALL_LIMIT_NS 1000000000ULL
/* After this many TCP timeouts in a row, a new connection is quicker than TCP's next retry. */
#define BACKOFF_LIMIT 2
/* In place of a stream's id: the QP waits for a route or a stream. */
#define SEEKING UINT64_MAX

static void enqueue(struct shca_qp *qp, struct shca_fifo *queue, uint64_t id)
{
	if (qp->link.waits_on != id &&
	    shca_fifo_push(queue, &qp->local.number, sizeof(qp->local.number)))
		qp->link.waits_on = id;
}

static void turn_away(struct shca_sockets *sockets, struct shca_qp *qp, struct shca_stream *stream,
		      struct shca_response *response)
{
	uint64_t now = shca_now(sockets->proc);

	if (!stream->stalled_since)
		stream->stalled_since = now;
	shca_cause_set(&response->cause,
		       "the connection to %s takes no data. Is the network down, or that process "
		       "stopped?",
		       stream->name);
	if (!shca_is_reliable(qp->type) && now - stream->stalled_since > STALL_LIMIT_NS) {
		response->kind = SHCA_RESPONSE_MISSING;
		return;
	}
	response->kind = SHCA_RESPONSE_BLOCKED;
	enqueue(qp, &stream->waiters, stream->id);
	shca_store_relaxed(&stream->has_output, true);
}

static void send_segment(struct shca_sockets *sockets, struct shca_qp *qp,
			 struct shca_stream *stream, uint32_t qpn, enum shca_send_mode mode,
			 struct shca_segment *segment, const struct shca_payload *payload,
			 struct shca_response *response)
{
	bool carries = !shca_op_is_rd_atomic(segment->op);
	uint32_t wanted = carries ? segment->size : 0;
	uint32_t allowed = mode == SHCA_SEND_REGARDLESS && !stream->stalled_since
				   ? SHCA_FRAME_WHOLE
				   : shca_stream_allowance(stream, wanted);
	struct shca_frame frame = { .type = SHCA_FRAME_REQUEST, .qpn = qpn };

	qp->link.stream = stream->id;
	if (!allowed) {
		turn_away(sockets, qp, stream, response);
		return;
	}
	response->kind = SHCA_RESPONSE_PENDING;
	if (mode == SHCA_SEND_REHEARSE)
		return;
	if (carries)
		frame.payload = segment->size = shca_min(wanted, allowed);
	frame.segment = *segment;
	if (!shca_stream_send(NULL, stream, &frame, payload, segment->offset))
		response->kind = SHCA_RESPONSE_FAULT;
}

SHCA_FLAT void shca_sockets_transmit(struct shca_sockets *sockets, struct shca_qp *qp,
				     const struct shca_destination *destination,
				     enum shca_send_mode mode, struct shca_segment *segment,
				     const struct shca_payload *payload,
				     struct shca_response *response)
{
	struct shca_stream *stream;
	bool needs_thread = false;

	segment->size = segment->length - segment->offset;
	response->psn = segment->psn;
	response->cause.text[0] = '\0';
	shca_sockets_lock(sockets);
	stream = shca_route_find(sockets, destination, response);
	if (!stream) {
		enqueue(qp, &sockets->seekers, SEEKING);
	} else if (shca_qp_must_drain(qp, stream->id)) {
		response->kind = SHCA_RESPONSE_BLOCKED;
	} else {
		bool had_output = shca_load_relaxed(&stream->has_output);

		send_segment(sockets, qp, stream, destination->qpn, mode, segment, payload,
			     response);
		needs_thread = stream->ended || (!had_output && stream->has_output);
	}
	shca_sockets_unlock(sockets);
	if (needs_thread)
		sockets->proc->system->wake(sockets->proc, sockets->proc->self);
}

/* Returns 0 for a Unix socket, which has no TCP_INFO. */
static uint8_t timeouts_in_a_row(struct shca_stream *stream)
{
	struct tcp_info info = { 0 };
	socklen_t size = sizeof(info);

	syscall(SYS_getsockopt, shca_stream_fd(stream), IPPROTO_TCP, TCP_INFO, &info, &size);
	return info.tcpi_retransmits;
}

/*
 * A stream loses nothing, and its far end responds even where a card would not. So while TCP gets
 * its own acknowledgements, a missing response only means that the peer has had no core yet.
 */
bool shca_sockets_is_slow(struct shca_sockets *sockets, struct shca_qp *qp, uint64_t since)
{
	struct shca_proc *proc = sockets->proc;
	struct shca_stream *stream;
	struct shca_cause cause;
	uint8_t timeouts = 0;

	shca_sockets_lock(sockets);
	stream = shca_stream_find(sockets, qp->link.stream);
	if (stream) {
		since = shca_max(since, shca_load_relaxed(&stream->heard_at));
		timeouts = timeouts_in_a_row(stream);
		stream->cut_off |= timeouts >= BACKOFF_LIMIT;
		if (stream->cut_off)
			shca_stream_end(stream, "the network delivers nothing");
		shca_cause_set(&cause, "%s has answered nothing. %s", stream->name,
			       timeouts
				       ? "The network to it delivers nothing."
				       : "On the socket link it has to be running. Is it stopped?");
	}
	shca_sockets_unlock(sockets);
	if (stream)
		shca_requester_note_silence(qp, &cause);
	if (timeouts >= BACKOFF_LIMIT)
		proc->system->wake(proc, proc->self);
	return !timeouts && shca_now(proc) - since < SHCA_PATIENCE_NS;
}
