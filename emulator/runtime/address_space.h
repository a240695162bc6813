/*
 * What this process has mapped, for registration. Nothing is made resident by asking.
 *
 * Threads: any.
 */
#ifndef SHCA_RUNTIME_ADDRESS_SPACE_H
#define SHCA_RUNTIME_ADDRESS_SPACE_H

#include "emulator/protocol/base.h"

/*
 * Could a card pin this range? Returns NULL, or what is wrong at *@where, as words that follow
 * "it is".
 */
const char *shca_check_range(uintptr_t start, size_t length, bool writable, uintptr_t *where);

#endif
