/*
 * Explains a request that is held up for long, although it has not failed: first in the log, and
 * then on stderr too. Threads: the caller holds the QP's lock.
 */
#ifndef SHCA_DEVICE_STALL_H
#define SHCA_DEVICE_STALL_H

#include "emulator/device/host.h"

struct shca_stall {
	uint64_t since; /* 0 before the QP's first */
	uint32_t request;
	uint8_t remarks; /* made of it so far */
};

/* The oldest request has got nowhere because of @why, and is next tried in @pause nanoseconds. */
void shca_stall_note(struct shca_qp *qp, uint64_t pause, const char *why);

#endif
