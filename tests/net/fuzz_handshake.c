/*
 * Feeds an agent's reader what another host could send: the handshake, and the messages after it.
 *
 * The first byte of the input chooses the reader's side, how the bytes are cut up, and whether a
 * peer that has the key does the handshake first. Without that peer no message may get through.
 */
#include <stdlib.h>

#include "emulator/agent/cm/message.h"
#include "emulator/agent/net/reader.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct shca_net_key key = { { 1 } };

static void require(bool condition)
{
	if (!condition)
		abort();
}

/* Indexes with what the agent indexes with, so that the sanitizers see a value out of range. */
static void use(const struct shca_net_message *message)
{
	static volatile uint8_t entries[SHCA_MAX_ATTACHMENTS], kinds[SHCA_CM_MESSAGE_KINDS];
	const struct shca_net_hello *hello = &message->hello;
	struct shca_cm_message cm;

	switch (message->header.kind) {
	case SHCA_NET_OPEN:
	case SHCA_NET_OPENED:
		require(strlen(message->open.name) < sizeof(message->open.name));
		break;
	case SHCA_NET_HELLO:
		for (uint32_t i = 0; i < hello->device_count; i++)
			require(hello->device[i].address_count <= SHCA_INTERFACE_ADDRESSES);
		break;
	case SHCA_NET_ATTACHMENT:
		entries[message->attachment.entry]++;
		break;
	case SHCA_NET_PARCEL:
		memcpy(&cm, message->parcel.bytes, sizeof(cm));
		if (shca_cm_message_is_valid(&cm)) {
			kinds[cm.kind]++;
			require(strlen(cm.cause.text) < sizeof(cm.cause.text));
		}
		break;
	default:
		require(message->header.kind < SHCA_NET_KINDS);
	}
}

/* Returns false if the reader has refused the bytes. */
static bool feed(struct shca_reader *reader, const void *data, size_t size, size_t piece)
{
	for (size_t at = 0, count; at < size; at += count) {
		uint8_t *room = shca_reader_room(reader, &count);
		enum shca_reading reading;
		struct shca_error error;

		require(count && room + count <= reader->bytes + sizeof(reader->bytes));
		count = shca_min(shca_min(count, piece), size - at);
		memcpy(room, (const uint8_t *)data + at, count);
		if (shca_reader_advance(reader, count, &reading, &error))
			return false;
		if (reading == SHCA_READ_MESSAGE)
			use(&reader->message);
	}
	return true;
}

static void shake_hands(struct shca_reader *reader, size_t piece)
{
	struct shca_handshake *own = &reader->handshake, peer;
	struct shca_error error;

	shca_handshake_begin(&peer, &key, !own->caller, (uint8_t[SHCA_CHALLENGE_SIZE]){ 2 });
	require(!shca_handshake_take(&peer, &own->own, &error));
	require(feed(reader, &peer.own, sizeof(peer.own), piece));
	if (own->caller)
		require(!shca_handshake_take(&peer, &own->reply, &error));
	require(feed(reader, &peer.reply, sizeof(peer.reply), piece) && !own->wants);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const uint8_t zeros[sizeof(struct shca_net_message)];
	struct shca_announcement announcement;
	struct shca_reader reader = { 0 };
	bool trusted = size && data[0] & 2;
	size_t piece;

	if (!size)
		return 0;
	piece = 1 + (data[0] >> 2) * 16;
	require(!shca_announcement_read(&announcement, &key, data, size));
	shca_handshake_begin(&reader.handshake, &key, data[0] & 1,
			     (uint8_t[SHCA_CHALLENGE_SIZE]){ 1 });
	if (trusted)
		shake_hands(&reader, piece);
	/* The zeros finish a long message that a short input has begun. */
	if (feed(&reader, data + 1, size - 1, piece))
		feed(&reader, zeros, sizeof(zeros), piece);
	require(trusted || reader.handshake.wants);
	return 0;
}
