/*
 * A target in another process, for f->a, whose buffer the test reaches without the device.
 *
 * Ownership: the fixture owns the target.
 * Threads:   as for the fixture.
 */
#ifndef SHCA_TESTS_HANDOVER_TARGET_H
#define SHCA_TESTS_HANDOVER_TARGET_H

#include "tests/lib/peer.h"

#define SHCA_TARGET_SIZE SHCA_MIB
/* Where the target's receives are, one for each send. */
#define SHCA_RECEIVE_AT 67

struct shca_target {
	struct shca_peer *peer;
	int memory; /* its /proc/PID/mem */
	uint64_t buffer;
};

/* Skips the test where there can be no handovers. @run connects f->b. */
struct shca_target shca_start_target(struct shca_fixture *f, shca_peer_main *run);

/* Polls without rest until it is killed, and posts each receive again. */
shca_peer_main shca_polling_target;

void shca_peek(const struct shca_target *target, size_t offset, void *bytes, size_t length);
void shca_poke(const struct shca_target *target, size_t offset, const void *bytes, size_t length);

#endif
