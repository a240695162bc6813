/*
 * A lock for the paths that every message takes. Locking costs one atomic instruction and unlocking
 * a plain store, where a pthread mutex costs two atomic instructions and two calls. The store can
 * miss a waiter that has just arrived, so waiters also retry after a timeout.
 *
 * Ownership: all zeros is a free lock, which needs no destruction.
 * Threads:   any within one process. The lock is not recursive.
 */
#ifndef SHCA_BASE_LOCK_H
#define SHCA_BASE_LOCK_H

#include "emulator/base/base.h"

/* In a program built with ThreadSanitizer, which does not see this library's atomics. */
void shca_tsan_acquire(const void *address) __asm__("__tsan_acquire") __attribute__((weak));
void shca_tsan_release(const void *address) __asm__("__tsan_release") __attribute__((weak));

struct shca_lock {
	_Atomic uint32_t held;
	_Atomic uint32_t waiters;
};

void shca_lock_wait(struct shca_lock *lock) SHCA_COLD;
void shca_lock_wake(struct shca_lock *lock) SHCA_COLD;

/* For a thread that may be ending, which ThreadSanitizer can no longer be told about. */
static inline void shca_lock_take_unseen(struct shca_lock *lock)
{
	if (shca_unlikely(atomic_exchange_explicit(&lock->held, 1, memory_order_acquire)))
		shca_lock_wait(lock);
}

static inline void shca_lock_take(struct shca_lock *lock)
{
	shca_lock_take_unseen(lock);
	if (shca_unlikely(shca_tsan_acquire))
		shca_tsan_acquire(lock);
}

/* Returns false if the lock is held. */
static inline bool shca_lock_try(struct shca_lock *lock)
{
	if (atomic_exchange_explicit(&lock->held, 1, memory_order_acquire))
		return false;
	if (shca_unlikely(shca_tsan_acquire))
		shca_tsan_acquire(lock);
	return true;
}

/* After false, all that the last holder did is visible. */
static inline bool shca_lock_is_held(const struct shca_lock *lock)
{
	return shca_load_acquire(&lock->held);
}

static inline void shca_lock_give_unseen(struct shca_lock *lock)
{
	/* Read first: whoever takes the lock next may free it. */
	bool wanted = shca_load_relaxed(&lock->waiters);

	shca_store_release(&lock->held, 0);
	if (shca_unlikely(wanted))
		shca_lock_wake(lock);
}

static inline void shca_lock_give(struct shca_lock *lock)
{
	if (shca_unlikely(shca_tsan_release))
		shca_tsan_release(lock);
	shca_lock_give_unseen(lock);
}

#endif
