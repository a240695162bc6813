#include "emulator/agent/net/reader.h"

#include <errno.h>

static size_t wanted(const struct shca_reader *reader)
{
	const struct shca_net_header *header = &reader->message.header;

	if (reader->handshake.wants)
		return reader->handshake.wants;
	return sizeof(*header) + (reader->filled < sizeof(*header) ? 0 : header->size);
}

void *shca_reader_room(struct shca_reader *reader, size_t *size)
{
	*size = wanted(reader) - reader->filled;
	return reader->bytes + reader->filled;
}

int shca_reader_advance(struct shca_reader *reader, size_t count, enum shca_reading *reading,
			struct shca_error *error)
{
	const struct shca_net_header *header = &reader->message.header;

	*reading = SHCA_READ_PART;
	reader->filled += count;
	if (!reader->handshake.wants && reader->filled == sizeof(*header) &&
	    !shca_net_header_is_valid(header))
		return shca_error_set(error, EBADMSG,
				      "it sent a bad message, of kind %u and with %u bytes.",
				      header->kind, header->size);
	if (reader->filled < wanted(reader))
		return 0;
	reader->filled = 0;
	if (reader->handshake.wants) {
		*reading = SHCA_READ_STEP;
		return shca_handshake_take(&reader->handshake, reader->bytes, error);
	}
	if (!shca_net_body_is_valid(&reader->message))
		return shca_error_set(
			error, EBADMSG,
			"it sent a bad message, of kind %u, with a value out of range.",
			header->kind);
	*reading = SHCA_READ_MESSAGE;
	return 0;
}
