/*
 * The checked traffic on one RC QP. Each end lends the other a window of its memory, round after
 * round. The borrower writes, reads and does atomics there, compares what comes back with a model,
 * and returns the window with the model's hash, which the lender compares with its memory. Sends go
 * in between. The content of each follows from how many came before it.
 *
 * Ownership: the traffic owns its areas. Its end belongs to the pairing.
 * Threads:   the worker's main thread.
 */
#ifndef SHCA_TESTS_SOAK_TRAFFIC_H
#define SHCA_TESTS_SOAK_TRAFFIC_H

#include "tests/soak/area.h"

/* Requests that are posted together, each on its own part of the window. */
#define SHCA_BATCH 4

/* The message that lends a window, or that returns it. */
struct shca_loan {
	uint64_t address; /* 0 in one that returns it */
	uint32_t rkey;
	uint32_t length;
	uint64_t content; /* the key of its noise, or its hash */
	uint64_t sequence;
};

struct shca_errand {
	enum ibv_wr_opcode opcode;
	uint32_t offset;
	uint32_t length;
	uint64_t found; /* what an atomic must return */
};

struct shca_flow {
	struct shca_worker *worker;
	struct shca_end *end;
	struct shca_offer *offer;
	bool stopped;		    /* nothing more is posted, but what arrives is still checked */
	uint64_t sent, received;    /* messages, counted from a number that both ends know */
	uint64_t posted, completed; /* requests */

	struct shca_area *window;

	struct shca_loan loan;
	uint8_t *model;
	struct shca_area *mirror; /* the local memory of requests, at the window's offsets */
	uint32_t batches_left;
	struct shca_errand batch[SHCA_BATCH];
	uint32_t batch_size;
	uint32_t batch_done;
};

/* Both QPs are in RTS. */
void shca_flow_start(struct shca_flow *flow);
/* A message has arrived in @bytes. */
void shca_flow_receive(struct shca_flow *flow, const struct ibv_wc *wc, const uint8_t *bytes);
/* A request has completed, with any status. */
void shca_flow_complete(struct shca_flow *flow, const struct ibv_wc *wc);
/* The QP is gone. */
void shca_flow_free(struct shca_flow *flow);

#endif
