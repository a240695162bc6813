/*
 * --trace: writes what this process's requesters send, and the answers that they get, as packets.
 * Every packet has one requester, so processes that share a file record nothing twice.
 *
 * Ownership: the runtime embeds it, and hands `tap` to the host. It holds nothing to release.
 * Threads:   as struct shca_tap says.
 */
#ifndef SHCA_LINK_TRACE_H
#define SHCA_LINK_TRACE_H

#include "emulator/device/host.h"
#include "emulator/protocol/error.h"

struct shca_trace {
	struct shca_tap tap;
	const char *path;
	_Atomic bool failing; /* and it has said so */
};

/* Does nothing if @path, which must outlive @host, is empty. Returns 0, or an errno and @error. */
int shca_trace_start(struct shca_trace *trace, struct shca_host *host, const char *path,
		     struct shca_error *error);

#endif
