/* Hands the calls that change mappings to the runtime; see emulator/control/memory_watch.h. */
#include "provider/preload/wrap_memory.h"

#include <gnu/lib-names.h>
#include <link.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/control/memory_watch.h"
#include "provider/preload/detour.h"
#include "provider/preload/next.h"
#include "provider/preload/wrap_close.h"
#include "provider/preload/wrap_signals.h"

/* Where libc keeps the end of the heap. */
extern void *__curbrk;

static const struct shca_memory_watcher *_Atomic watcher;

/* UCX's hooks for brk() and sbrk(), which make the system call themselves. */
static int (*_Atomic ucx_brk)(void *end);
static void *(*_Atomic ucx_sbrk)(intptr_t change);

static void after_mprotect(const struct shca_system_call *call);

static long make(const struct shca_system_call *call)
{
	long result = shca_load_acquire(&watcher)->make(call);

	if (call->number == SYS_mprotect)
		after_mprotect(call);
	return shca_libc_result(result);
}

#define MAKE(number, ...) make(&(struct shca_system_call){ number, { __VA_ARGS__ } })

/* ---- For the wrappers that open files ---- */

bool shca_may_lose_pages(int folder, const char *path)
{
	return shca_load_acquire(&watcher) && watcher->may_lose_pages(folder, path);
}

int shca_open_watched(int folder, const char *path, int flags, mode_t mode)
{
	return (int)MAKE(SYS_openat, folder, (long)path, flags, mode);
}

/* ---- What libc's functions jump to ---- */

static long on_mmap(long start, long length, int rights, int flags, int fd, long offset)
{
	return MAKE(SYS_mmap, start, length, rights, flags, fd, offset);
}

static long on_munmap(long start, long length)
{
	return MAKE(SYS_munmap, start, length);
}

static long on_mremap(long start, long length, long new_length, int flags, long to)
{
	return MAKE(SYS_mremap, start, length, new_length, flags,
		    flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? to : 0);
}

static long on_madvise(long start, long length, int advice)
{
	return MAKE(SYS_madvise, start, length, advice);
}

static long on_process_madvise(int pidfd, long ranges, long count, int advice, unsigned int flags)
{
	return MAKE(SYS_process_madvise, pidfd, ranges, count, advice, flags);
}

static long on_remap_file_pages(long start, long length, int rights, long page, int flags)
{
	return MAKE(SYS_remap_file_pages, start, length, rights, page, flags);
}

static long on_mprotect(long start, long length, int rights)
{
	return MAKE(SYS_mprotect, start, length, rights);
}

static long on_pkey_mprotect(long start, long length, int rights, int key)
{
	return MAKE(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, start, length, rights, key);
}

static long on_shmat(int id, long start, int flags)
{
	return MAKE(SYS_shmat, id, start, flags);
}

static long on_shmdt(long start)
{
	return MAKE(SYS_shmdt, start);
}

static long on_truncate(long path, long length)
{
	return MAKE(SYS_truncate, path, length);
}

static long on_ftruncate(int fd, long length)
{
	return MAKE(SYS_ftruncate, fd, length);
}

static long on_fallocate(int fd, int mode, long offset, long length)
{
	return MAKE(SYS_fallocate, fd, mode, offset, length);
}

/* Lets the watcher see the heap shrink to @end, and then grows it again for UCX to shrink. */
static void rehearse_brk(char *end)
{
	if (end && end < (char *)__curbrk && MAKE(SYS_brk, (long)end) == (long)end)
		MAKE(SYS_brk, (long)__curbrk);
}

static int on_brk(void *end)
{
	if (ucx_brk) {
		rehearse_brk(end);
		return ucx_brk(end);
	}
	__curbrk = (void *)MAKE(SYS_brk, (long)end);
	return (int)shca_libc_result((char *)__curbrk < (char *)end ? -ENOMEM : 0);
}

static void *on_sbrk(intptr_t change)
{
	if (change < 0)
		rehearse_brk((char *)__curbrk + change);
	return ucx_sbrk(change);
}

/* ---- Keeping the functions redirected ---- */

static struct hook {
	const char *name;
	const void *replacement;
	void *function; /* libc's, or NULL if this release has none */
} hooks[] = {
	{ "brk", on_brk, NULL },
	{ "sbrk", on_sbrk, NULL },
	{ "mmap", on_mmap, NULL },
	{ "munmap", on_munmap, NULL },
	{ "mremap", on_mremap, NULL },
	{ "madvise", on_madvise, NULL },
	{ "process_madvise", on_process_madvise, NULL },
	{ "remap_file_pages", on_remap_file_pages, NULL },
	{ "mprotect", on_mprotect, NULL },
	{ "pkey_mprotect", on_pkey_mprotect, NULL },
	{ "shmat", on_shmat, NULL },
	{ "shmdt", on_shmdt, NULL },
	{ "truncate", on_truncate, NULL },
	{ "ftruncate", on_ftruncate, NULL },
	{ "fallocate", on_fallocate, NULL },
};

static bool is_of_ucx(void *function)
{
	Dl_info library;

	return dladdr(function, &library) && strstr(library.dli_fname, "libucm");
}

static bool install(const struct hook *hook)
{
	bool moves_break = hook->replacement == on_brk || hook->replacement == on_sbrk;
	void *other = shca_detour_of(hook->function);

	/* Another library's hook goes through syscall(). What lies under a breakpoint does not. */
	if (other == hook->replacement || (other && !(moves_break && is_of_ucx(other))))
		return !shca_has_breakpoint(hook->function);
	if (hook->replacement == on_brk)
		ucx_brk = (int (*)(void *))other;
	if (hook->replacement == on_sbrk && !other)
		return true; /* libc's sbrk() calls brk(). */
	if (hook->replacement == on_sbrk)
		ucx_sbrk = (void *(*)(intptr_t))other;
	return shca_detour(hook->function, hook->replacement);
}

/* Another library has just put a hook in place, or has taken one away. */
static void after_mprotect(const struct shca_system_call *call)
{
	if (call->arg[2] != (PROT_READ | PROT_EXEC))
		return;
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(hooks); i++)
		if ((uintptr_t)hooks[i].function - call->arg[0] < (uintptr_t)call->arg[1])
			install(&hooks[i]);
}

/* dlclose() unmaps a library with the loader's own munmap(), which has no exported name. */
static int redirect_loader(struct dl_phdr_info *library, SHCA_UNUSED size_t size, void *inside)
{
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
		uintptr_t start = library->dlpi_addr + segment->p_vaddr;
		void *function;

		if (segment->p_type != PT_LOAD || (uintptr_t)inside - start >= segment->p_filesz)
			continue;
		function = shca_find_system_call((void *)start, segment->p_filesz, SYS_munmap);
		return function && shca_detour(function, on_munmap);
	}
	return false;
}

SHCA_EXPORT shca_memory_watch_entry shca_watch_memory;

bool shca_watch_memory(const struct shca_memory_watcher *chosen)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	bool all = true;

	if (!libc)
		return false;
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(hooks); i++)
		hooks[i].function = dlsym(libc, hooks[i].name);
	dlerror();
	atomic_store(&watcher, chosen);
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(hooks); i++)
		all &= !hooks[i].function || install(&hooks[i]);
	return dl_iterate_phdr(redirect_loader, dlsym(libc, "__tls_get_addr")) && all;
}

#if SHCA_WATCHES_MEMORY

/* Rewords the older calls that open a file as openat. */
static struct shca_system_call in_one_form(const struct shca_system_call *call)
{
#ifdef SYS_open
	const long *arg = call->arg;

	if (call->number == SYS_open)
		return (struct shca_system_call){ SYS_openat,
						  { AT_FDCWD, arg[0], arg[1], arg[2] } };
	if (call->number == SYS_creat)
		return (struct shca_system_call){ SYS_openat,
						  { AT_FDCWD, arg[0], SHCA_CREAT_FLAGS, arg[1] } };
#endif
	return *call;
}

static bool is_watched(const struct shca_system_call *call)
{
	switch (call->number) {
	case SYS_openat:
		return shca_open_truncates((int)call->arg[2]);
	case SYS_openat2:
	case SYS_process_madvise:
	case SYS_brk:
	case SYS_fallocate:
	case SYS_ftruncate:
	case SYS_madvise:
	case SYS_mmap:
	case SYS_mprotect:
	case SYS_mremap:
	case SYS_munmap:
	case SYS_pkey_mprotect:
	case SYS_remap_file_pages:
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_truncate:
		return true;
	default:
		return false;
	}
}

SHCA_LOADED_NEXT(syscall)

static long pass_on(const struct shca_system_call *call)
{
	const long *arg = call->arg;
	long result = next_syscall ? next_syscall(call->number, arg[0], arg[1], arg[2], arg[3],
						  arg[4], arg[5])
				   : shca_libc_result(shca_call_kernel(call));

	shca_count_if_closing(call->number);
	return result;
}

/* As libc's does, it takes six words whether or not they were passed. */
SHCA_EXPORT __attribute__((no_sanitize("address"))) long syscall(long number, ...)
{
	struct shca_system_call call = { .number = number }, reworded;
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(call.arg); i++)
		call.arg[i] = va_arg(list, long);
	va_end(list);
	reworded = in_one_form(&call);
	if (is_watched(&reworded) && shca_load_relaxed(&watcher))
		return make(&reworded);
	if (number == SYS_rt_sigaction || number == SYS_rt_sigprocmask)
		return shca_make_signal_call(&call, pass_on);
	return pass_on(&call);
}

#endif
