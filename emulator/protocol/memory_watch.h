/*
 * How the runtime hears, from the preload layer, that the program is about to do something that
 * would show it that some of its pages are shared with peers.
 *
 * Threads: the watcher runs in the thread that makes the call, before it takes effect. That may be
 *          inside an allocator or a signal handler, so the watcher must not allocate.
 */
#ifndef SHCA_PROTOCOL_MEMORY_WATCH_H
#define SHCA_PROTOCOL_MEMORY_WATCH_H

#include "emulator/protocol/base.h"

enum shca_memory_change {
	SHCA_CHANGE_MAPPING, /* of the given range; the others concern all memory */
	SHCA_CHANGE_FORK,
	SHCA_CHANGE_THREAD,
	SHCA_CHANGE_ASYNC_IO, /* the kernel may use memory by itself from now on */
};

typedef void shca_memory_watcher(enum shca_memory_change change, uintptr_t start, size_t length);

#define SHCA_MEMORY_WATCH_ENTRY "shca_watch_memory"

/*
 * Sets the one watcher, for good. Returns false if some calls may not reach it, because something
 * else stands in front of the preload layer, or has been given the kernel's leave to fill pages.
 */
typedef bool shca_memory_watch_entry(shca_memory_watcher *watcher);

#endif
