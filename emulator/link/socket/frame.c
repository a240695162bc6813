#include "emulator/link/socket/frame.h"

#include <infiniband/verbs.h>
#include <string.h>

#define MAX_NUMBER 0xffffffU
#define MAX_MESSAGE (1U << 31)
#define ALWAYS_ALLOWED (SHCA_PACKET_SOLICITED | SHCA_PACKET_ROCE_V2)

static bool is_refusal(uint8_t outcome)
{
	return outcome >= SHCA_REMOTE_INVALID && outcome <= SHCA_REMOTE_OPERATION;
}

static const char *check_operation(const struct shca_packet *packet)
{
	uint8_t allowed = ALWAYS_ALLOWED;

	switch (packet->transport) {
	case IBV_QPT_UD:
		if (packet->op != SHCA_OP_SEND || packet->piece != packet->length ||
		    packet->length > 1U << packet->log_mtu)
			return "a datagram that is not one whole send";
		break;
	case IBV_QPT_UC:
		if (shca_op_has_response(packet->op))
			return "a read or an atomic on UC";
		break;
	case IBV_QPT_RC:
	case IBV_QPT_XRC_SEND:
		if (packet->op == SHCA_OP_SEND && !(packet->flags & SHCA_PACKET_IMM))
			allowed |= SHCA_PACKET_INVALIDATE;
		break;
	default:
		return "an unknown transport";
	}
	if (!shca_op_has_response(packet->op))
		allowed |= SHCA_PACKET_IMM;
	return packet->flags & ~allowed ? "flags that its operation does not have" : NULL;
}

static const char *check_request(const struct shca_frame *frame)
{
	const struct shca_packet *packet = &frame->packet;
	bool has_response = shca_op_has_response(packet->op);

	if (packet->op >= SHCA_OPS)
		return "an unknown operation";
	if (packet->log_mtu < 8 || packet->log_mtu > 12)
		return "an impossible MTU";
	if ((packet->psn | packet->dest_qpn | packet->src_qpn | packet->srqn) > MAX_NUMBER)
		return "a number of more than 24 bits";
	if (frame->qpn != packet->dest_qpn &&
	    (packet->dest_qpn != SHCA_MULTICAST_QPN || packet->transport != IBV_QPT_UD))
		return "two different QP numbers";
	if (packet->length > MAX_MESSAGE || packet->offset > packet->length ||
	    packet->piece > packet->length - packet->offset)
		return "a piece that lies outside its message";
	if (frame->payload != (has_response ? 0 : packet->piece))
		return "a payload that is not as long as its piece";
	if (has_response && packet->piece != packet->length - packet->offset)
		return "a read or an atomic in pieces";
	if (shca_op_is_atomic(packet->op) && (packet->length != sizeof(uint64_t) || packet->offset))
		return "an atomic that is not 8 bytes long";
	if (packet->refuse && !is_refusal(packet->refuse))
		return "a refusal for an unknown reason";
	return check_operation(packet);
}

static const char *check_reply(const struct shca_frame *frame)
{
	const struct shca_frame_reply *reply = &frame->reply;

	if (reply->psn > MAX_NUMBER)
		return "a number of more than 24 bits";
	if (frame->type == SHCA_FRAME_DATA)
		return frame->payload && reply->offset <= MAX_MESSAGE - frame->payload
			       ? NULL
			       : "data that lies outside any message";
	if (frame->payload >= sizeof(struct shca_cause))
		return "a cause that is too long";
	if (reply->kind > SHCA_ANSWER_SILENCE)
		return "an unknown kind of answer";
	if (reply->kind == SHCA_ANSWER_NAK && !is_refusal(reply->outcome))
		return "a refusal for an unknown reason";
	return NULL;
}

int shca_frame_parse(const uint8_t *bytes, size_t count, struct shca_frame *frame,
		     const char **fault)
{
	const size_t head = offsetof(struct shca_frame, packet);

	*fault = NULL;
	if (count < head)
		return 0;
	memcpy(frame, bytes, head);
	if (frame->type < SHCA_FRAME_REQUEST || frame->type > SHCA_FRAME_DATA)
		*fault = "an unknown type";
	else if (frame->payload > SHCA_FRAME_MAX_PAYLOAD)
		*fault = "a payload that is too long";
	else if (frame->qpn > MAX_NUMBER)
		*fault = "a number of more than 24 bits";
	if (*fault)
		return -1;
	if (count < shca_frame_size(frame))
		return 0;
	memcpy(frame, bytes, shca_frame_size(frame));
	*fault = frame->type == SHCA_FRAME_REQUEST ? check_request(frame) : check_reply(frame);
	return *fault ? -1 : (int)shca_frame_size(frame);
}
