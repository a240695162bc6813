/*
 * The operating system, as the device is handed it.
 *
 * Threads: any.
 */
#ifndef SHCA_RUNTIME_SYSTEM_H
#define SHCA_RUNTIME_SYSTEM_H

#include "emulator/device/host.h"

/* Its hosts must be embedded in a struct shca_runtime. */
extern const struct shca_system_ops shca_system;

/* In the child of a fork. */
void shca_system_forked(void);

#endif
