#include "emulator/memory/calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/uio.h>
#include <unistd.h>

#include "emulator/control/memory_watch.h"
#include "emulator/memory/mapping.h"
#include "emulator/memory/pinning.h"

/* Newer than the oldest headers that this builds with. */
#define ADVICE_DONTNEED_LOCKED 24
#define ADVICE_GUARD_INSTALL 102

/* A struct shca_areas is large, and every call passes dispatch(), also on a small stack. */
#define OWN_FRAME __attribute__((noinline))

/* A range of whole pages. The range is empty if the kernel is sure to refuse the call. */
struct pages {
	uint64_t start, end;
};

static uint64_t page_up(uint64_t address)
{
	return shca_align_up(address, sysconf(_SC_PAGESIZE));
}

static struct pages pages_of(uint64_t start, uint64_t length)
{
	uint64_t end = start + page_up(length);

	return (struct pages){ start, start == page_up(start) && end > start ? end : start };
}

static bool is_pinned(struct pages pages)
{
	return shca_find_pinned(&pages.start, pages.end);
}

static bool has_regions(void)
{
	return is_pinned((struct pages){ 0, UINTPTR_MAX });
}

/* madvise() acts on what is mapped of a range, and then reports the rest. */
static bool is_advised(long result)
{
	return !result || result == -ENOMEM;
}

/* madvise() stops at the first mapping that refuses the advice. Bisection finds that mapping. */
static uint64_t reached_by_madvise(struct shca_system_call call, struct pages pages)
{
	uint64_t page = page_up(1);

	while (pages.end - pages.start > page) {
		uint64_t middle = page_up(pages.start + (pages.end - pages.start) / 2);

		call.arg[0] = (long)pages.start;
		call.arg[1] = (long)(middle - pages.start);
		*(is_advised(shca_call_kernel(&call)) ? &pages.start : &pages.end) = middle;
	}
	return pages.start;
}

/* Returns the address below which @call has acted on @pages. */
static uint64_t reached_by(const struct shca_system_call *call, struct pages pages, long result)
{
	if (call->number == SYS_madvise)
		return is_advised(result) ? pages.end : reached_by_madvise(*call, pages);
	if (call->number == SYS_brk)
		return result == call->arg[0] ? pages.end : 0;
	return shca_call_failed(result) ? 0 : pages.end;
}

static long run(const struct shca_system_call *call, struct pages pages, enum shca_page_fate fate)
{
	/* A hole in a file takes pages from its other mappings too. */
	struct pages affected =
		fate == SHCA_FATE_PUNCHED ? (struct pages){ 0, UINTPTR_MAX } : pages;
	struct shca_change change;
	long result;

	if (!is_pinned(affected) || !shca_change_begin(&change))
		return shca_call_kernel(call);
	shca_change_prepare(&change, pages.start, pages.end, fate);
	result = shca_call_kernel(call);
	shca_change_settle(&change, reached_by(call, pages, result));
	shca_change_end(&change);
	return result;
}

/* The pages that are kept go to the new address, and a card goes on using them there. */
static long run_mremap(const struct shca_system_call *call)
{
	struct pages old = pages_of(call->arg[0], call->arg[1]);
	struct pages replaced =
		pages_of(call->arg[4], call->arg[3] & MREMAP_FIXED ? call->arg[2] : 0);
	uint64_t kept_end = old.start + shca_min(old.end - old.start, page_up(call->arg[2]));
	struct shca_change change;
	long result;

	if ((!is_pinned(old) && !is_pinned(replaced)) || !shca_change_begin(&change))
		return shca_call_kernel(call);
	shca_change_hold_copies(&change);
	shca_change_prepare(&change, kept_end, old.end, SHCA_FATE_UNMAPPED);
	/* The kernel refuses ranges that overlap. */
	if (replaced.end <= old.start || replaced.start >= old.end)
		shca_change_prepare(&change, replaced.start, replaced.end, SHCA_FATE_UNMAPPED);
	result = shca_call_kernel(call);
	shca_change_settle(&change, shca_call_failed(result) ? 0 : UINT64_MAX);
	if (!shca_call_failed(result))
		shca_change_follow(&change, old.start, kept_end, result);
	shca_change_end(&change);
	return result;
}

static OWN_FRAME bool refuses_madv_free(uint64_t address)
{
	const struct shca_area *area = NULL;
	struct shca_areas areas;

	if (shca_areas_open(&areas, &(struct shca_descriptor){ 0 }, false))
		area = shca_areas_find(&areas, address);
	shca_areas_close(&areas);
	return (area && (area->shared || area->inode)) || shca_is_locked(address, 1);
}

/* The kernel never reclaims a pinned page, so MADV_FREE is given only for the others. */
static long free_lazily(const struct shca_system_call *call, struct pages pages)
{
	struct shca_system_call part = *call;
	long result = 0;

	while (pages.start < pages.end && !result) {
		uint64_t pinned = pages.start, pinned_end = shca_find_pinned(&pinned, pages.end);

		if (!pinned_end)
			pinned = pinned_end = pages.end;
		else if (refuses_madv_free(pinned))
			pinned += page_up(1);
		part.arg[0] = (long)pages.start;
		part.arg[1] = (long)(pinned - pages.start);
		result = shca_call_kernel(&part);
		pages.start = pinned_end;
	}
	return result;
}

static long run_madvise(const struct shca_system_call *call, struct pages pages)
{
	switch ((int)call->arg[2]) {
	case MADV_DONTNEED:
	case ADVICE_DONTNEED_LOCKED:
		return run(call, pages, SHCA_FATE_CLEARED);
	case MADV_REMOVE:
		return run(call, pages, SHCA_FATE_PUNCHED);
	case ADVICE_GUARD_INSTALL:
		return run(call, pages, SHCA_FATE_UNMAPPED);
	case MADV_FREE:
		return is_pinned(pages) ? free_lazily(call, pages) : shca_call_kernel(call);
	default:
		return shca_call_kernel(call);
	}
}

static bool discards(int advice)
{
	return advice == MADV_DONTNEED || advice == ADVICE_DONTNEED_LOCKED ||
	       advice == MADV_REMOVE || advice == ADVICE_GUARD_INSTALL || advice == MADV_FREE;
}

/* Has the kernel check the arguments, and advise nothing. It discards only the caller's pages. */
static bool would_advise_own_pages(const struct shca_system_call *call)
{
	struct shca_system_call for_nobody = *call, on_nothing = *call;

	for_nobody.arg[0] = -1;
	on_nothing.arg[2] = 0;
	return shca_call_kernel(&for_nobody) == -EBADF && !shca_call_kernel(&on_nothing);
}

/* Takes the ranges one by one, as the kernel does, and no more bytes in all than it does. */
static long run_process_madvise(const struct shca_system_call *call)
{
	const struct iovec *ranges = (const struct iovec *)call->arg[1];
	const uint64_t most = INT_MAX & -page_up(1);
	long advised = 0, result = 0;

	if (!discards((int)call->arg[3]) || !has_regions() || !would_advise_own_pages(call))
		return shca_call_kernel(call);
	for (size_t i = 0; i < (unsigned int)call->arg[2] && !result; i++) {
		long start = (long)ranges[i].iov_base;
		long length = (long)shca_min(ranges[i].iov_len, most - advised);
		struct shca_system_call one = { SYS_madvise, { start, length, call->arg[3] } };

		if (length)
			result = run_madvise(&one, pages_of(start, length));
		if (!result)
			advised += length;
	}
	return advised ? advised : result;
}

static struct pages released_by_brk(uint64_t wanted)
{
	uint64_t current = shca_memory_call(SYS_brk, 0, 0, 0, 0, 0);

	return (struct pages){ page_up(wanted), wanted ? page_up(current) : 0 };
}

/* Other mappings may have replaced parts of the System V segment, whose ID is its inode. */
static void prepare_shmdt(struct shca_change *change, struct shca_areas *areas, uint64_t start)
{
	const struct shca_area *area = shca_areas_find(areas, start);
	struct shmid_ds shm;
	uint64_t id;

	if (!area || !area->shared || shmctl((int)area->inode, IPC_STAT, &shm))
		return;
	for (id = area->inode; area && area->start < start + shm.shm_segsz;
	     area = shca_areas_find(areas, area->end))
		if (area->shared && area->inode == id && area->start - area->offset == start)
			shca_change_prepare(change, area->start, area->end, SHCA_FATE_UNMAPPED);
}

static OWN_FRAME long run_shmdt(const struct shca_system_call *call)
{
	struct shca_change change;
	struct shca_areas areas;
	long result;

	if (!is_pinned((struct pages){ call->arg[0], UINT64_MAX }) || !shca_change_begin(&change))
		return shca_call_kernel(call);
	if (shca_areas_open(&areas, &(struct shca_descriptor){ 0 }, false))
		prepare_shmdt(&change, &areas, call->arg[0]);
	shca_areas_close(&areas);
	result = shca_call_kernel(call);
	shca_change_settle(&change, result ? 0 : UINT64_MAX);
	shca_change_end(&change);
	return result;
}

static struct pages replaced_by_shmat(const long *arg)
{
	struct shmid_ds shm;

	if (!((int)arg[2] & SHM_REMAP) || shmctl((int)arg[0], IPC_STAT, &shm))
		return pages_of(0, 0);
	return pages_of(arg[2] & SHM_RND ? arg[1] & -(long)SHMLBA : arg[1], shm.shm_segsz);
}

static bool find_file(const struct shca_system_call *call, struct shca_file_identity *file)
{
	const long *arg = call->arg;

	if (call->number == SYS_truncate)
		return shca_file_identify(file, AT_FDCWD, (const char *)arg[0]);
	if (call->number == SYS_openat || call->number == SYS_openat2)
		return shca_file_identify(file, (int)arg[0], (const char *)arg[1]);
	return shca_file_identify(file, (int)arg[0], NULL);
}

static long drop_pages(const struct shca_system_call *call, const struct shca_file_identity *file,
		       uint64_t start, uint64_t end, bool truncates)
{
	/* A file of huge pages loses only whole ones. Its length is a multiple of their size. */
	uint64_t page = shca_max(file->path ? 0 : shca_huge_page_size(file->fd), page_up(1));
	struct shca_change change;
	long result;

	start = shca_align_up(start, page);
	end = shca_min(end & -page, page_up(file->status.st_size));
	if (start >= end || !shca_change_begin(&change))
		return shca_call_kernel(call);
	shca_change_prepare_file(&change, file, start, end - start, truncates);
	if (!change.asides) {
		shca_change_end(&change);
		return shca_call_kernel(call);
	}
	result = shca_call_kernel(call);
	shca_change_settle(&change, shca_call_failed(result) ? 0 : UINT64_MAX);
	shca_change_end(&change);
	return result;
}

/* @call drops the pages that lie wholly in [@start, @end) of the file that it names. */
static OWN_FRAME long run_on_file(const struct shca_system_call *call, uint64_t start, uint64_t end,
				  bool truncates)
{
	struct shca_file_identity file;

	if (!has_regions() || !find_file(call, &file))
		return shca_call_kernel(call);
	return drop_pages(call, &file, start, end, truncates);
}

static long run_open(const struct shca_system_call *call, uint64_t flags)
{
	return shca_open_truncates((int)flags) ? run_on_file(call, 0, UINT64_MAX, true)
					       : shca_call_kernel(call);
}

/* The flags are the first word of a struct open_how. A call that must fail checks that address. */
static long run_openat2(const struct shca_system_call *call)
{
	struct shca_system_call nowhere = *call;

	nowhere.arg[0] = -1;
	nowhere.arg[1] = (long)".";
	if (!has_regions() || shca_call_kernel(&nowhere) != -EBADF)
		return shca_call_kernel(call);
	return run_open(call, *(const uint64_t *)call->arg[2]);
}

static long run_fallocate(const struct shca_system_call *call)
{
	uint64_t start = call->arg[2], length = call->arg[3];

	if (call->arg[1] & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE))
		return run_on_file(call, start, start + length, false);
	if (call->arg[1] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE))
		return run_on_file(call, start, UINT64_MAX, true);
	return shca_call_kernel(call);
}

static long dispatch(const struct shca_system_call *call)
{
	const long *arg = call->arg;
	struct pages pages = pages_of(arg[0], arg[1]);

	switch (call->number) {
	case SYS_mmap:
		if ((arg[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != MAP_FIXED)
			break;
		return run(call, pages, SHCA_FATE_UNMAPPED);
	case SYS_munmap:
	case SYS_remap_file_pages:
		return run(call, pages, SHCA_FATE_UNMAPPED);
	case SYS_mremap:
		return run_mremap(call);
	case SYS_madvise:
		return run_madvise(call, pages);
	case SYS_process_madvise:
		return run_process_madvise(call);
	case SYS_mprotect:
		if ((arg[2] & (PROT_READ | PROT_WRITE)) == (PROT_READ | PROT_WRITE))
			break;
		return run(call, pages, SHCA_FATE_PROTECTED);
	case SYS_pkey_mprotect:
		return run(call, pages, SHCA_FATE_PROTECTED);
	case SYS_brk:
		return run(call, released_by_brk(arg[0]), SHCA_FATE_UNMAPPED);
	case SYS_truncate:
	case SYS_ftruncate:
		return run_on_file(call, arg[1], UINT64_MAX, true);
	case SYS_fallocate:
		return run_fallocate(call);
	case SYS_openat:
		return run_open(call, arg[2]);
	case SYS_openat2:
		return run_openat2(call);
	case SYS_shmdt:
		return run_shmdt(call);
	case SYS_shmat:
		return run(call, replaced_by_shmat(arg), SHCA_FATE_UNMAPPED);
	default:
		break;
	}
	return shca_call_kernel(call);
}

static long make(const struct shca_system_call *call)
{
	int saved = errno;
	long result = dispatch(call);

	errno = saved;
	return result;
}

static bool may_lose_pages(int folder, const char *path)
{
	struct shca_file_identity file;
	int saved = errno;
	bool is_mapped = has_regions() && shca_file_identify(&file, folder, path) &&
			 file.status.st_size && shca_file_is_mapped(&file);

	errno = saved;
	return is_mapped;
}

static const struct shca_memory_watcher watcher = { make, may_lose_pages };
static bool watching;

/* The plug-in is loaded when the program first looks for devices, and is never unloaded. */
static __attribute__((constructor)) void start_watching(void)
{
	shca_memory_watch_entry *entry =
		(shca_memory_watch_entry *)dlsym(RTLD_DEFAULT, SHCA_MEMORY_WATCH_ENTRY);

	watching = entry && entry(&watcher);
}

bool shca_memory_calls_are_watched(void)
{
	return watching;
}
