/* Whatever the frame parser passes must be safe for the responder and the requester to act on. */
#include <infiniband/verbs.h>
#include <stdlib.h>

#include "emulator/link/socket/frame.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
	if (!holds)
		abort();
}

static void check_request(const struct shca_frame *frame)
{
	const struct shca_packet *packet = &frame->packet;

	require(packet->op < SHCA_OPS);
	require((uint64_t)packet->offset + packet->piece <= packet->length);
	require((uint64_t)packet->length + SHCA_GRH_SIZE <= UINT32_MAX);
	require(shca_packet_count(packet->length, packet->log_mtu) <= SHCA_PSN_MASK / 2 + 1);
	require(frame->payload == (packet->op <= SHCA_OP_WRITE ? packet->piece : 0));
	if (shca_op_is_atomic(packet->op))
		require(packet->offset == 0 && packet->piece == sizeof(uint64_t));
	if (packet->transport == IBV_QPT_UD)
		require(packet->op == SHCA_OP_SEND && !packet->offset &&
			frame->payload <= SHCA_FRAME_WHOLE);
	if (packet->flags & SHCA_PACKET_INVALIDATE)
		require(packet->op == SHCA_OP_SEND);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct shca_frame frame;
	const char *fault;
	int used;

	while ((used = shca_frame_parse(data, size, &frame, &fault)) > 0) {
		require((size_t)used <= size && !fault && frame.payload <= SHCA_FRAME_MAX_PAYLOAD);
		/* A frame is taken only once all of its fixed part has come. */
		require(!shca_frame_parse(data, used - 1, &(struct shca_frame){ 0 }, &fault));
		if (frame.type == SHCA_FRAME_REQUEST)
			check_request(&frame);
		else if (frame.type == SHCA_FRAME_ANSWER)
			require(frame.payload < sizeof(struct shca_cause) &&
				frame.reply.kind <= SHCA_ANSWER_SILENCE);
		else
			require((uint64_t)frame.reply.offset + frame.payload <= UINT32_MAX);
		data += used;
		size -= used;
	}
	require((used < 0) == (fault != NULL));
	return 0;
}
