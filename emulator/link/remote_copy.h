/*
 * Copies between this process's memory and a peer's, through process_vm_readv() and _writev().
 *
 * Threads: in a visit that has been armed for that peer; see emulator/device/visit.h.
 */
#ifndef SHCA_LINK_REMOTE_COPY_H
#define SHCA_LINK_REMOTE_COPY_H

#include "emulator/device/responder.h"

/* A mover for one piece. The pointers are borrowed for as long as it is used. */
struct shca_remote_mover {
	struct shca_mover mover;
	struct shca_host *host;
	struct shca_visitor *visitor;
	const struct shca_packet *packet;
	const struct shca_payload *payload; /* the requester's side of the whole message */
};

/* Leaves `move` and `apply` unset. */
void shca_remote_mover_init(struct shca_remote_mover *remote, struct shca_host *host,
			    struct shca_visitor *visitor, const struct shca_packet *packet,
			    const struct shca_payload *payload);

/* As the `move` of a mover, for the @length bytes from @offset in the piece on. */
enum shca_moved shca_remote_move(struct shca_remote_mover *remote, const struct shca_process *owner,
				 const struct shca_payload *target, uint32_t offset,
				 uint32_t length, struct shca_cause *cause);

/* Does the system let this process at the memory of @process, which is in its PID namespace? */
bool shca_remote_is_reachable(const struct shca_process *process);

#endif
