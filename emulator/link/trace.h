/*
 * --trace: writes the requests that this process sends and gets, and their answers, as packets.
 *
 * A requester records its own, and marks them with its file's identity. A responder records those
 * that have another mark, so processes that share a file record nothing twice. It sees them only on
 * the socket link, which such peers therefore choose.
 *
 * Ownership: the runtime embeds it, zeroed, and hands `tap` to the host.
 * Threads:   as struct shca_tap says. Arrivals are handled outside a visit.
 */
#ifndef SHCA_LINK_TRACE_H
#define SHCA_LINK_TRACE_H

#include "emulator/device/responder.h"
#include "emulator/protocol/error.h"

struct shca_trace {
	struct shca_tap tap;
	const char *path;
	_Atomic bool failing; /* and it has said so */
	pthread_mutex_t lock; /* a leaf; guards `unfinished` */
	LIST_HEAD(, shca_arrival) unfinished;
};

/* Does nothing if @path, which must outlive @host, is empty. Returns 0, or an errno and @error. */
int shca_trace_start(struct shca_trace *trace, struct shca_host *host, const char *path,
		     struct shca_error *error);
void shca_trace_stop(struct shca_trace *trace);

/*
 * A piece of a request is about to go to shca_respond() in a host that has a tap. Returns NULL if
 * it is not to be recorded. Otherwise it replaces *@mover, and shca_trace_executed() must follow.
 */
struct shca_arrival *shca_trace_arrival(struct shca_host *host, const struct shca_packet *packet,
					struct shca_mover **mover);
void shca_trace_executed(struct shca_host *host, struct shca_arrival *arrival,
			 const struct shca_answer *answer);

#endif
