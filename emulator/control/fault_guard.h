/*
 * How the runtime has the preload layer keep a signal handler in front of the program's. The layer
 * holds each thread's state, since only its thread-local storage can be used without allocating.
 *
 * Threads: any, also in a signal handler. Nothing here allocates or takes a lock.
 */
#ifndef SHCA_CONTROL_FAULT_GUARD_H
#define SHCA_CONTROL_FAULT_GUARD_H

#include <stdbool.h>
#include <stdint.h>

/*
 * Gets the ucontext_t of each signal before the program's handler does. Returns true if the signal
 * @is_fault, and it has dealt with that.
 */
typedef bool shca_fault_recovery(void *context, bool is_fault);

struct shca_fault_guard {
	/* Would a fault on this thread reach the recovery? It seldom makes a system call. */
	bool (*covers_thread)(void);
	/*
	 * Covers any thread for a moment, in which it takes no other signal. Each is a system call.
	 * If the first returns true, the second must follow with what it has put in *@mask.
	 */
	bool (*begin_cover)(uint64_t *mask);
	void (*end_cover)(uint64_t mask);
	/*
	 * For a thread of softhca's that blocks every signal: unblocks faults. None of the
	 * program's handlers runs on it, and a signal that it takes goes back to the process.
	 */
	void (*adopt_thread)(void);
};

#define SHCA_FAULT_GUARD_ENTRY "shca_guard_faults"

/* Sets the one recovery, for good. Returns NULL if libc's functions cannot be redirected. */
typedef const struct shca_fault_guard *shca_fault_guard_entry(shca_fault_recovery *recovery);

#endif
