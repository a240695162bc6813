/*
 * One life of a seat: a process that is connected to every other, and checks all that it gets.
 *
 * Ownership: the worker's fixture owns its verbs objects.
 * Threads:   the main thread's, but for what orders.c reads. A failed check aborts the process.
 */
#ifndef SHCA_TESTS_SOAK_WORKER_H
#define SHCA_TESTS_SOAK_WORKER_H

#include <sys/queue.h>

#include "tests/soak/board.h"

#define SHCA_LARGEST_SEND 6000

struct shca_worker {
	struct shca_board *board;
	struct shca_seat *seat;
	uint32_t index; /* of its seat */
	uint32_t life;
	char **argv;
	uint64_t dice;
	bool device_failed;
	uint32_t idle_turns; /* since the last completion */
	/* Its `a` has the device, the CQ, any SRQ, and that one's buffers. */
	struct shca_fixture fixture;
	struct shca_pairing *current[SHCA_SEATS];
	LIST_HEAD(, shca_pairing) pairings; /* those, and earlier ones that are being wound up */
	struct shca_area *withdrawn;	    /* see shca_area_free() */
};

/* ---- orders.c ---- */

/* Forks or calls exec, if the conductor has said so. */
void shca_obey(struct shca_worker *worker, uint64_t *dice);
/* Leaves that to a thread, so that it happens wherever the main thread is. */
void shca_obey_in_a_thread(struct shca_worker *worker);

#endif
