/*
 * The direct link's mover. It uses loads and stores where both ends of a copy are mapped, and
 * leaves the rest to the kernel.
 *
 * Threads: as in remote_copy.h.
 */
#ifndef SHCA_LINK_MAPPED_COPY_H
#define SHCA_LINK_MAPPED_COPY_H

#include "emulator/link/remote_copy.h"

/* As shca_remote_mover_init(). */
void shca_mapped_mover_init(struct shca_remote_mover *remote, struct shca_host *host,
			    struct shca_visitor *visitor, const struct shca_packet *packet,
			    const struct shca_payload *payload);

#endif
