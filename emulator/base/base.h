/* Small definitions that the emulator and the provider share. Threads: no state. */
#ifndef SHCA_BASE_BASE_H
#define SHCA_BASE_BASE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SHCA_EXPORT __attribute__((visibility("default")))
#define SHCA_UNUSED __attribute__((unused))
#define SHCA_PRINTF(fmt, args) __attribute__((format(printf, fmt, args)))
#define SHCA_COLD __attribute__((cold, noinline))
/* For functions that every message passes: inlines the calls within the same file. */
#define SHCA_FLAT __attribute__((flatten))
/* Starts a cache line, so that fields with different writers do not share one. */
#define SHCA_OWN_LINE _Alignas(64)

#define SHCA_ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define shca_container_of(ptr, type, field) ((type *)(void *)((char *)(ptr)-offsetof(type, field)))
#define shca_likely(condition) __builtin_expect(!!(condition), 1)
#define shca_unlikely(condition) __builtin_expect(!!(condition), 0)

/*
 * For softhca's own invariants, in every build: a test tool that has lost track of its state must
 * not go on giving results. Never for what a program or another process has supplied.
 */
#define shca_assert(condition)                                                                     \
	(shca_likely(condition) ? (void)0 : shca_assertion_failed(__FILE__, __LINE__, #condition))

_Noreturn void shca_assertion_failed(const char *file, int line, const char *condition) SHCA_COLD;

/* C11 atomics, named for their ordering. Plain use of an _Atomic is sequentially consistent. */
#define shca_load_relaxed(ptr) atomic_load_explicit(ptr, memory_order_relaxed)
#define shca_load_acquire(ptr) atomic_load_explicit(ptr, memory_order_acquire)
#define shca_store_relaxed(ptr, value) atomic_store_explicit(ptr, value, memory_order_relaxed)
#define shca_store_release(ptr, value) atomic_store_explicit(ptr, value, memory_order_release)

/* Fetches a cache line for a read and a write in one transfer. x86's builtin only reads. */
static inline void shca_prefetch_to_write(const volatile void *address)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw (%0)" : : "r"(address));
#else
	__builtin_prefetch((const void *)address, 1);
#endif
}

static inline void shca_prefetch_range_to_write(uintptr_t start, size_t length)
{
	for (uintptr_t at = start & -64UL; at < start + length; at += 64)
		shca_prefetch_to_write((const void *)at);
}

/* Waits a few dozen cycles, @count times, without touching memory. */
static inline void shca_pause(SHCA_UNUSED int count)
{
#ifdef __x86_64__
	while (count--)
		__builtin_ia32_pause();
#elif defined(__aarch64__)
	while (count--)
		__asm__ volatile("isb"); /* yield takes no time on most cores */
#endif
}

static inline uint64_t shca_min(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t shca_max(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* For a guess that has failed again: how many chances to let pass, after @last the time before. */
static inline uint32_t shca_longer_pause(uint32_t last, uint32_t longest)
{
	return shca_min(2ULL * last + 1, longest);
}

/* @unit is a power of two. */
static inline uint64_t shca_align_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) & ~(unit - 1);
}

/* The smallest n for which 2^n is @value or more. */
static inline unsigned int shca_log2_up(uint64_t value)
{
	return value <= 1 ? 0 : 64 - (unsigned int)__builtin_clzll(value - 1);
}

#endif
