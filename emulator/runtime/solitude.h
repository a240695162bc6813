/*
 * Whether the calling thread is the only thing in this process that can touch its memory, once the
 * library thread has been paused and signals are blocked.
 *
 * Threads: any. Nothing is allocated.
 */
#ifndef SHCA_RUNTIME_SOLITUDE_H
#define SHCA_RUNTIME_SOLITUDE_H

#include "emulator/runtime/runtime.h"

bool shca_has_other_threads(const struct shca_runtime *runtime);
/* The same for a new region, but quicker: after many in a row it may say so without looking. */
bool shca_seems_crowded(const struct shca_runtime *runtime);
void shca_solitude_forked(void);

/* Could the kernel use memory behind this thread's back: for io_uring, AIO, or a device's DMA? */
bool shca_has_async_io(const struct shca_runtime *runtime);

/* A move needs this thread's stack and its own variables, and the library thread its mutex. */
bool shca_pages_are_in_use(const struct shca_runtime *runtime,
			   const struct shca_backed_range *range);

#endif
