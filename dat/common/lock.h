/*
 * The data path's lock: a mutex that its usual holder takes and leaves with plain loads and stores.
 *
 * Most queues are only ever used by one thread, and an atomic instruction after a post waits for
 * the post's own stores. So the first thread that takes a lock many times in a row becomes its
 * favourite, for good, and gets a bypass. Any other thread takes the mutex and closes the bypass,
 * which costs it a system call. The favourite opens it again with another such streak.
 *
 * Ownership: embedded in what it guards. It needs no clean-up.
 * Threads:   any. It is not recursive.
 * Ordering:  the favourite stores @inside, then loads @bypass; another thread clears @bypass, then
 *            loads @inside. membarrier(2) in the second is the fence for both. Where the kernel
 *            refuses that call, and under ThreadSanitizer, this is a plain mutex.
 */
#ifndef SHCA_DAT_LOCK_H
#define SHCA_DAT_LOCK_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "dat/common/guard.h"

/* A function of the data path is compiled as one piece, but for its rare branches. */
#define SHCA_DAT_HOT __attribute__((flatten))
#define SHCA_DAT_RARE __attribute__((cold, noinline))

/* Long enough that closing the bypass after every streak would cost less than the mutex does. */
#define SHCA_DAT_STREAK 1024

struct shca_dat_fast_lock {
	_Atomic(const void *) bypass; /* the favourite while it may pass the mutex, else NULL */
	atomic_bool inside;	      /* only the favourite writes this */

	pthread_mutex_t mutex; /* guards all below, and writes to @bypass */
	const void *favourite;
	const void *last;
	unsigned int streak;
};

/* What shca_dat_fast_leave() needs to know. */
struct shca_dat_held {
	struct shca_dat_fast_lock *lock;
	bool bypassed;
};

/* The first call in a process that has threads can take some milliseconds. */
void shca_dat_fast_init(struct shca_dat_fast_lock *lock);
SHCA_DAT_RARE void shca_dat_fast_enter_by_mutex(struct shca_dat_fast_lock *lock,
						const void *thread);

static inline struct shca_dat_held shca_dat_fast_enter(struct shca_dat_fast_lock *lock)
{
	const void *thread = __builtin_thread_pointer();

	if (atomic_load_explicit(&lock->bypass, memory_order_relaxed) == thread) {
		atomic_store_explicit(&lock->inside, true, memory_order_relaxed);
		atomic_signal_fence(memory_order_seq_cst);
		if (atomic_load_explicit(&lock->bypass, memory_order_acquire) == thread)
			return (struct shca_dat_held){ lock, true };
		atomic_store_explicit(&lock->inside, false, memory_order_release);
	}
	shca_dat_fast_enter_by_mutex(lock, thread);
	return (struct shca_dat_held){ lock, false };
}

static inline void shca_dat_fast_leave(struct shca_dat_held held)
{
	if (__builtin_expect(held.bypassed, true))
		atomic_store_explicit(&held.lock->inside, false, memory_order_release);
	else
		pthread_mutex_unlock(&held.lock->mutex);
}

static inline void shca_dat_fast_guard_leave(const struct shca_dat_held *held)
{
	shca_dat_fast_leave(*held);
}

/* As shca_dat_guard(), but a cancellation point in the block needs shca_dat_uncancellable(). */
#define shca_dat_fast_guard(lock)                                                                  \
	const struct shca_dat_held SHCA_DAT_GUARD_NAME(guard, __LINE__)                            \
		__attribute__((cleanup(shca_dat_fast_guard_leave), unused)) =                      \
			shca_dat_fast_enter(lock)

#endif
