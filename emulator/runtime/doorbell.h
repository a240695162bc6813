/*
 * The doorbell wakes a process's library thread. It is a datagram socket with an abstract address,
 * so one descriptor serves to ring every peer. The datagrams say nothing.
 *
 * Threads: any may ring; only the library thread drains.
 */
#ifndef SHCA_RUNTIME_DOORBELL_H
#define SHCA_RUNTIME_DOORBELL_H

#include "emulator/runtime/runtime.h"

/* Opens runtime->doorbell, and publishes its address. Returns 0 or an errno. */
int shca_doorbell_open(struct shca_runtime *runtime);
/* Never blocks, and leaves errno alone. */
void shca_doorbell_ring(struct shca_host *host, const struct shca_process *process);
void shca_doorbell_drain(struct shca_runtime *runtime);

#endif
