/*
 * Decides which regions this process's threads may come to access with plain loads and stores; see
 * shca_region_is_trusted().
 *
 * Threads: the thread that registers the region, before its key is valid.
 */
#ifndef SHCA_MEMORY_TRUST_H
#define SHCA_MEMORY_TRUST_H

#include "emulator/device/proc.h"
#include "emulator/memory/address_space.h"

/* @survey is of the pages of the region @key. */
void shca_trust_grant(struct shca_proc *proc, uint32_t key, const struct shca_survey *survey);

#endif
