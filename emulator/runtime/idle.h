/*
 * Lets programs that spin on a CQ share the cores. A card makes progress while its users wait for a
 * core; here the peer that has the work may be the one that is waiting.
 *
 * Threads: each has its own state.
 */
#ifndef SHCA_RUNTIME_IDLE_H
#define SHCA_RUNTIME_IDLE_H

#include <stdbool.h>

/* Call it after each poll, holding no lock. It yields after many polls that found nothing. */
void shca_idle_after_poll(bool found);

#endif
