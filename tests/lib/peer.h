/*
 * A peer in another process, which opens the device for itself.
 *
 * Ownership: the parent's fixture owns the peer, and kills it if the test has not joined it.
 *            The child gets a fixture with the parent's setups and row, and none of its objects.
 * Threads:   as for the fixture. A failed assertion ends the child, and so fails the parent.
 */
#ifndef SHCA_TESTS_PEER_H
#define SHCA_TESTS_PEER_H

#include <sys/types.h>

#include "tests/lib/fixture.h"

struct shca_peer {
	pid_t pid; /* 0 once it has been reaped */
	int socket;
};

typedef void shca_peer_main(struct shca_fixture *f, struct shca_peer *parent);

struct shca_peer *shca_fork(struct shca_fixture *f, shca_peer_main *run);

void shca_tell(struct shca_peer *peer, const void *data, size_t length);
void shca_hear(struct shca_peer *peer, void *data, size_t length);
/* Returns once the other side has called this too. Meanwhile it sleeps, outside verbs. */
void shca_meet(struct shca_peer *peer);

/* Opens @end, and sets end->peer to the end that the other side passes. */
void shca_swap_addresses(struct shca_end *end, struct shca_peer *peer);
/* Does that, and returns when both QPs are in RTS. */
void shca_connect_to(struct shca_end *end, struct shca_peer *peer);

/* Each of these returns once it has taken effect. */
void shca_join(struct shca_peer *peer); /* it must end with success */
void shca_kill(struct shca_peer *peer);
void shca_stop(struct shca_peer *peer);
void shca_resume(struct shca_peer *peer);

/* A peer that connects f->b, and then only waits for one meeting. */
shca_peer_main shca_passive_peer;

#endif
