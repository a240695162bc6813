/*
 * The signal handler that stands in front of the program's, and what each thread knows of it.
 *
 * The kernel gets the program's own mask and flags, with one of this file's entry points as the
 * handler. Each entry point stands for one handler of the program's, for good. The kernel's table
 * is thus the only record of a disposition, and threads, fork() and vfork() need no care.
 *
 * The handler is in front for SIGSEGV and SIGBUS unless they are ignored, which has to outlast
 * exec. For another signal it is in front only if the program has a handler.
 *
 * Threads: any, also in a signal handler. Nothing here allocates, takes a lock or changes errno.
 */
#ifndef SHCA_PRELOAD_FRONT_HANDLER_H
#define SHCA_PRELOAD_FRONT_HANDLER_H

#include <signal.h>
#include <stdint.h>

#include "emulator/control/fault_guard.h"

#define SHCA_SIGNAL_BIT(number) (1ULL << ((number)-1))
#define SHCA_FAULT_SIGNALS (SHCA_SIGNAL_BIT(SIGSEGV) | SHCA_SIGNAL_BIT(SIGBUS))

/* The flag that libc adds on x86-64, and keeps out of its headers. */
#define SHCA_SA_RESTORER 0x04000000UL

/* What rt_sigaction takes on x86-64 and arm64. */
struct shca_signal_action {
	void *handler;
	unsigned long flags;
	void *restorer;
	uint64_t mask;
};

/* Puts the handler in front of the actions that are set. Call it once later changes are seen. */
const struct shca_fault_guard *shca_front_start(shca_fault_recovery *recovery);

/* Turns the program's @action for the signal @number into the one for the kernel, and back. */
void shca_front_insert(int number, struct shca_signal_action *action);
void shca_front_remove(struct shca_signal_action *action);

/* The action for the signal @number has been set. */
void shca_front_note_action(int number);
/* This thread's signal mask changes, as by sigprocmask() with @how and @signals. */
void shca_front_note_mask(int how, uint64_t signals);

#endif
