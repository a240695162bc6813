/*
 * The direct link: the posting thread runs the responder itself, against the peer's shared memory.
 * So the target needs no CPU, as with a card. The link uses loads and stores where both ends of a
 * copy are mapped, and private_copy.h for the rest.
 *
 * Threads: the link keeps no state. See struct shca_link_ops.
 */
#ifndef SHCA_LINK_DIRECT_H
#define SHCA_LINK_DIRECT_H

#include "emulator/memory/proc_files.h"

/* @qpn is as for shca_respond(). */
void shca_direct_transmit(struct shca_memory_files *files, uint32_t qpn,
			  struct shca_segment *segment, const struct shca_payload *payload,
			  struct shca_response *response);

#endif
