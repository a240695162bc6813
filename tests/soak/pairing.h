/*
 * A worker's connections: one to the present life of each other seat, made through the board, and
 * wound up when that life is over.
 *
 * Ownership: the worker's list owns the pairings.
 * Threads:   the worker's main thread.
 */
#ifndef SHCA_TESTS_SOAK_PAIRING_H
#define SHCA_TESTS_SOAK_PAIRING_H

#include "tests/soak/worker.h"

/* Opens the device, with the queues that all pairings share. */
void shca_pairings_open(struct shca_worker *worker);
/* Takes every pairing a step further. Without @wanted, all are wound up and none is made. */
void shca_pairings_tend(struct shca_worker *worker, bool wanted);
/* Takes completions until the CQ is empty, or for a while. Returns true if it is empty. */
bool shca_pairings_poll(struct shca_worker *worker);
/* Takes the asynchronous events that are there. */
void shca_pairings_listen(struct shca_worker *worker);

#endif
