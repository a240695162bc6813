/* Plain operations on lists of memory ranges. */
#ifndef SHCA_DEVICE_PAYLOAD_H
#define SHCA_DEVICE_PAYLOAD_H

#include <string.h>

#include "emulator/device/host.h"

/* Given a bound, gcc would copy with `rep`, which takes longer to start than this to finish. */
static inline void shca_copy_staged(void *to, const void *from, size_t length)
{
	__asm__("" : "+r"(length));
	memcpy(to, from, length);
}

/* Copies this process's memory that @payload names to @bytes. */
static inline void shca_payload_gather(const struct shca_payload *payload, uint8_t *bytes)
{
	for (size_t i = 0, at = 0; i < payload->count; at += payload->iov[i++].iov_len)
		memcpy(bytes + at, payload->iov[i].iov_base, payload->iov[i].iov_len);
}

static inline void shca_payload_scatter(const struct shca_payload *payload, const uint8_t *bytes)
{
	for (size_t i = 0, at = 0; i < payload->count; at += payload->iov[i++].iov_len)
		memcpy(payload->iov[i].iov_base, bytes + at, payload->iov[i].iov_len);
}

static inline size_t shca_payload_length(const struct shca_payload *payload)
{
	size_t length = 0;

	for (uint32_t i = 0; i < payload->count; i++)
		length += payload->iov[i].iov_len;
	return length;
}

/* Puts the ranges of @length bytes from @offset on in @iov, and returns how many they are. */
static inline uint32_t shca_payload_slice(const struct shca_payload *payload, size_t offset,
					  size_t length, struct iovec *iov)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < payload->count && length; i++) {
		size_t skip = shca_min(offset, payload->iov[i].iov_len);
		size_t take = shca_min(payload->iov[i].iov_len - skip, length);

		if (take)
			iov[count++] =
				(struct iovec){ (char *)payload->iov[i].iov_base + skip, take };
		offset -= skip;
		length -= take;
	}
	return count;
}

static inline bool shca_payloads_overlap(const struct shca_payload *a, const struct shca_payload *b)
{
	for (uint32_t i = 0; i < a->count; i++) {
		for (uint32_t j = 0; j < b->count; j++) {
			uintptr_t x = (uintptr_t)a->iov[i].iov_base,
				  y = (uintptr_t)b->iov[j].iov_base;

			if (x < y + b->iov[j].iov_len && y < x + a->iov[i].iov_len)
				return true;
		}
	}
	return false;
}

#endif
