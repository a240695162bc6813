/*
 * Lets a guarded copy survive SIGSEGV and SIGBUS, which a raw system call or a truncated file can
 * cause. The copy then returns SHCA_GUARDED_DECLINED. The handler is in place from when the plug-in
 * is loaded, and provider/preload/front_handler.h says how it is hidden from the program.
 *
 * Threads: any.
 */
#ifndef SHCA_MEMORY_FAULTS_H
#define SHCA_MEMORY_FAULTS_H

#include "emulator/control/fault_guard.h"

/* Never NULL. Without the preload layer or restartable sequences, the guard covers no thread. */
const struct shca_fault_guard *shca_fault_guard(void);

#endif
