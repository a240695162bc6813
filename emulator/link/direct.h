/*
 * The direct link: the posting thread runs the responder itself, against the peer's shared memory.
 * So the target needs no CPU, as with a card, and a small send needs no system call.
 *
 * Threads: it keeps no state of its own. See struct shca_link_ops.
 */
#ifndef SHCA_LINK_DIRECT_H
#define SHCA_LINK_DIRECT_H

#include "emulator/device/host.h"

/* @qpn is as for shca_respond(). */
void shca_direct_transmit(struct shca_host *host, struct shca_visitor *visitor, uint32_t qpn,
			  struct shca_packet *packet, const struct shca_payload *payload,
			  struct shca_answer *answer);
void shca_direct_attend(struct shca_host *host, struct shca_object *object);

#endif
