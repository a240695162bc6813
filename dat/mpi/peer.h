/*
 * Who is at the other end of a connection, and whether it left in good order.
 *
 * DAT reports a peer that closes and a peer that dies with the same event. So each end shows the
 * other one word of its memory, and writes a farewell there before it disconnects.
 *
 * Threads: the functions that take an endpoint say what they need.
 * Peer:    a greeting comes from the network, and is checked before use.
 */
#ifndef SHCA_FI_PEER_H
#define SHCA_FI_PEER_H

#include "dat/mpi/eq.h"

struct shca_fi_ep;

/* Opens the private data of every request, accept and reject. Numbers are big-endian. */
struct shca_fi_greeting {
	uint16_t mark;
	uint16_t data_size; /* of the caller's data, which follows: the wire pads it */
	uint32_t pid;
	uint32_t rank; /* UINT32_MAX if no launcher gave one */
	uint32_t farewell_key;
	uint64_t farewell_address;
};

struct shca_fi_private_data {
	struct shca_fi_greeting greeting;
	uint8_t data[SHCA_FI_MAX_EVENT_DATA];
};

struct shca_fi_peer {
	union shca_dat_address address;
	struct shca_fi_greeting greeting;
};

/* How many bytes a caller may add to a greeting. */
size_t shca_fi_data_room(const struct shca_fi_fabric *fabric);
/* Returns the size of @message, or a negative code. @ep is NULL for a reject. */
int shca_fi_greet(const struct shca_fi_fabric *fabric, const struct shca_fi_ep *ep,
		  const void *data, size_t size, struct shca_fi_private_data *message);
/* Splits private data between @greeting and @event. False if no channel sent it. */
bool shca_fi_read_greeting(const void *message, DAT_COUNT size, struct shca_fi_greeting *greeting,
			   struct shca_fi_event *event);

/* Waits a short while for the farewell, and all sends before it, to arrive. Needs no lock. */
void shca_fi_peer_take_leave(struct shca_fi_ep *ep);
/* The connection has ended with @status: reports, once, if no end meant it to. Allows any lock. */
void shca_fi_peer_check(struct shca_fi_ep *ep, DAT_DTO_COMPLETION_STATUS status);

#endif
