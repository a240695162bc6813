/*
 * The digest of a message, which tells whether its bytes have changed, and roughly which. A short
 * message is its own digest, and a longer one has a hash for each part.
 *
 * Threads: no state. Adding bytes takes no lock, and allocates nothing.
 */
#ifndef SHCA_INSTRUMENT_CHECK_DIGEST_H
#define SHCA_INSTRUMENT_CHECK_DIGEST_H

#include "emulator/base/base.h"

#define SHCA_DIGEST_PARTS 32

struct shca_digest {
	uint32_t length; /* of the message */
	union {
		uint32_t part[SHCA_DIGEST_PARTS];
		uint8_t bytes[SHCA_DIGEST_PARTS * sizeof(uint32_t)];
	};
};

/*
 * A shca_scanner, whose argument is a digest that was zeroed but for its length. Digests can be
 * compared only if their messages were cut at the same places.
 */
void shca_digest_add(void *digest, uint32_t offset, const uint8_t *bytes, uint32_t length);

/* For two digests of one message that differ: finds the offsets between which it has changed. */
void shca_digest_find_change(const struct shca_digest *before, const struct shca_digest *now,
			     uint64_t *first, uint64_t *last);

#endif
