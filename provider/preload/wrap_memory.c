/*
 * libc's functions that treat shared pages differently from private ones. Each tells the runtime
 * first; see emulator/protocol/memory_watch.h.
 */
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>
#include <unistd.h>

#include "emulator/protocol/memory_watch.h"
#include "provider/preload/next.h"
#include "provider/preload/wrap_close.h"

#if SHCA_WRAPS_SYSCALL

static shca_memory_watcher *_Atomic watcher;
static atomic_bool has_fault_handler;

static void announce(enum shca_memory_change change, uintptr_t start, size_t length)
{
	shca_memory_watcher *tell = shca_load_acquire(&watcher);

	if (tell)
		tell(change, start, length);
}

#define RANGE(start, length) announce(SHCA_CHANGE_MAPPING, (uintptr_t)(start), length)
#define ALL(change) announce(change, 0, SIZE_MAX)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and statements */
#define WRAP(name, parameters, arguments, announcement)                                            \
	SHCA_EARLY_NEXT(name)                                                                      \
	SHCA_EXPORT int name parameters                                                            \
	{                                                                                          \
		announcement;                                                                      \
		return next_##name() arguments;                                                    \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * The memory hooks of UCX, libfabric and Open MPI patch the code that dlsym() finds under these
 * names. That has to be libc's, or they would miss its calls to itself. Programs are linked to a
 * version of each, and dlsym() passes over a version that is not marked as the default.
 */
#define OUT_OF_SIGHT(name)                                                                         \
	SHCA_EARLY_NEXT(name)                                                                      \
	SHCA_EXPORT __typeof__(name) shca_wrap_##name;                                             \
	__asm__(".symver shca_wrap_" #name ", " #name "@GLIBC_2.2.5");

OUT_OF_SIGHT(madvise)
OUT_OF_SIGHT(mremap)
OUT_OF_SIGHT(munmap)
OUT_OF_SIGHT(mprotect)

static void before_advice(uintptr_t start, size_t length, int advice)
{
	if (advice != MADV_WILLNEED && advice != MADV_POPULATE_READ &&
	    advice != MADV_POPULATE_WRITE)
		RANGE(start, length);
}

int shca_wrap_madvise(void *start, size_t length, int advice)
{
	before_advice((uintptr_t)start, length, advice);
	return next_madvise()(start, length, advice);
}

/* An old length of 0 asks for a second mapping of the same pages. */
static void before_mremap(uintptr_t start, size_t length, size_t new_length, int flags,
			  uintptr_t to)
{
	RANGE(start, length ? length : new_length);
	if (flags & MREMAP_FIXED)
		RANGE(to, new_length);
}

void *shca_wrap_mremap(void *start, size_t length, size_t new_length, int flags, ...)
{
	va_list list;
	void *to;

	va_start(list, flags);
	to = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? va_arg(list, void *) : NULL;
	va_end(list);
	before_mremap((uintptr_t)start, length, new_length, flags, (uintptr_t)to);
	return next_mremap()(start, length, new_length, flags, to);
}

int shca_wrap_munmap(void *start, size_t length)
{
	RANGE(start, length);
	return next_munmap()(start, length);
}

int shca_wrap_mprotect(void *start, size_t length, int rights)
{
	RANGE(start, length);
	return next_mprotect()(start, length, rights);
}

/* clang-format off */
WRAP(pkey_mprotect, (void *start, size_t length, int rights, int key),
     (start, length, rights, key), RANGE(start, length))
WRAP(mlock, (const void *start, size_t length), (start, length), RANGE(start, length))
WRAP(mlock2, (const void *start, size_t length, unsigned int flags), (start, length, flags),
     RANGE(start, length))
WRAP(munlock, (const void *start, size_t length), (start, length), RANGE(start, length))
WRAP(pthread_create,
     (pthread_t *thread, const pthread_attr_t *attr, void *(*run)(void *), void *argument),
     (thread, attr, run, argument), ALL(SHCA_CHANGE_THREAD))
WRAP(thrd_create, (thrd_t *thread, thrd_start_t run, void *argument), (thread, run, argument),
     ALL(SHCA_CHANGE_THREAD))
/* For fork() itself the runtime has a handler. */
WRAP(_Fork, (void), (), ALL(SHCA_CHANGE_FORK))
/* clang-format on */

#if __GLIBC_PREREQ(2, 36)
SHCA_EARLY_NEXT(process_madvise)

SHCA_EXPORT ssize_t process_madvise(int process, const struct iovec *ranges, size_t count,
				    int advice, unsigned int flags)
{
	ALL(SHCA_CHANGE_MAPPING);
	return next_process_madvise()(process, ranges, count, advice, flags);
}
#endif

SHCA_EARLY_NEXT(clone)

SHCA_EXPORT int clone(int (*run)(void *), void *stack, int flags, void *argument, ...)
{
	void *parent_tid, *tls, *child_tid;
	va_list list;

	va_start(list, argument);
	parent_tid = va_arg(list, void *);
	tls = va_arg(list, void *);
	child_tid = va_arg(list, void *);
	va_end(list);
	ALL(flags & CLONE_VM ? SHCA_CHANGE_THREAD : SHCA_CHANGE_FORK);
	return next_clone()(run, stack, flags, argument, parent_tid, tls, child_tid);
}

static void before_system_call(long number, const long *word)
{
	switch (number) {
	case SYS_madvise:
		before_advice(word[0], word[1], (int)word[2]);
		break;
	case SYS_mremap:
		before_mremap(word[0], word[1], word[2], (int)word[3], word[4]);
		break;
	case SYS_munmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_mlock:
	case SYS_mlock2:
	case SYS_munlock:
	case SYS_mbind:
		RANGE(word[0], word[1]);
		break;
	case SYS_process_madvise:
		ALL(SHCA_CHANGE_MAPPING);
		break;
	case SYS_fork:
	case SYS_clone:
	case SYS_clone3:
		ALL(SHCA_CHANGE_FORK);
		break;
	case SYS_userfaultfd:
		atomic_store(&has_fault_handler, true);
		ALL(SHCA_CHANGE_MAPPING);
		break;
	case SYS_io_setup:
	case SYS_io_uring_setup:
		ALL(SHCA_CHANGE_ASYNC_IO);
		break;
	default:
		break;
	}
}

SHCA_EARLY_NEXT(syscall)

/* As libc's does, it takes six words whether or not they were passed. */
SHCA_EXPORT __attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
	long word[6], result;
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(word); i++)
		word[i] = va_arg(list, long);
	va_end(list);
	before_system_call(number, word);
	result = next_syscall()(number, word[0], word[1], word[2], word[3], word[4], word[5]);
	shca_count_if_closing(number);
	return result;
}

static bool is_here(const void *function)
{
	Dl_info theirs, ours;

	return dladdr(function, &theirs) && dladdr((void *)&watcher, &ours) &&
	       theirs.dli_fbase == ours.dli_fbase;
}

/* A sanitizer that is linked into the program comes first, and then goes straight to libc. */
static bool comes_first(void)
{
	static const char *const hidden[] = { "madvise", "mremap", "munmap", "mprotect" };
	static const char *const plain[] = { "pthread_create", "syscall" };

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(hidden); i++)
		if (!is_here(dlvsym(RTLD_DEFAULT, hidden[i], "GLIBC_2.2.5")))
			return false;
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(plain); i++)
		if (!is_here(dlsym(RTLD_DEFAULT, plain[i])))
			return false;
	return true;
}

SHCA_EXPORT shca_memory_watch_entry shca_watch_memory;

bool shca_watch_memory(shca_memory_watcher *function)
{
	static atomic_bool first;

	if (!atomic_exchange(&watcher, function))
		first = comes_first();
	return first && !has_fault_handler;
}

#endif
