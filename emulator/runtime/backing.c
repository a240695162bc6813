#include "emulator/runtime/backing.h"

#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/guarded.h"
#include "emulator/device/keys.h"
#include "emulator/device/views.h"
#include "emulator/device/visit.h"
#include "emulator/protocol/memory_watch.h"
#include "emulator/runtime/page_move.h"
#include "emulator/runtime/solitude.h"
#include "emulator/runtime/thread.h"
#include "emulator/runtime/view_mapping.h"

/*
 * Moving 1 MiB there and back takes about 2 ms, which a buffer that is used once never earns. So
 * backings are paid for in bytes, from a credit that refills at about 2% of the time.
 */
#define MAX_MOVE (256LL << 20)
#define FULL_CREDIT (64LL << 20)
#define NS_PER_BYTE 100
#define FIXED_PRICE (256LL << 10)
/* The rest are kept for regions that have earned theirs. */
#define UNEARNED_BACKINGS (SHCA_BACKINGS / 2)

struct entry {
	/* What the watcher compares with. `end` is 0 once the backing has been withdrawn. */
	_Atomic uintptr_t start, end;
	void *_Atomic parked;	      /* if its pages have been moved */
	struct shca_runtime *runtime; /* NULL if the entry is free */
	struct shca_backed_range range;
	uint32_t regions;
};

/* A region that is to have a backing. */
struct applicant {
	struct shca_key *key;
	uint64_t version; /* of that if it is `earned`, as long as it is the same region */
	struct shca_grant grant;
	bool alone;  /* the process has just been seen to have no other thread */
	bool earned; /* copies of it have cost as much as a backing does */
};

/* The watcher takes the lock, so whoever holds it blocks signals and allocates nothing. */
static struct shca_lock lock;
static struct entry entries[SHCA_BACKINGS];
static _Atomic uint32_t entries_used;
static uint32_t serial;
static _Atomic uint64_t repaid_at; /* when the credit is full again */

struct held {
	uint64_t signals;
	int error;
};

static struct held take_lock(void)
{
	struct held held = { .error = errno };

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, &held.signals,
		sizeof(held.signals));
	shca_lock_take(&lock);
	return held;
}

static void give_lock(struct held held)
{
	shca_lock_give(&lock);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &held.signals, NULL, sizeof(held.signals));
	errno = held.error;
}

static struct shca_backing *backing_of(const struct entry *entry)
{
	return &entry->runtime->host.self->backing[entry - entries];
}

/* Keeps peers' copies off @range, until it is called with NULL. */
static void hold_peers(struct shca_runtime *runtime, const struct shca_backed_range *range)
{
	if (range)
		atomic_store(&runtime->host.self->moving_start, range->addr);
	atomic_store(&runtime->host.self->moving_end, range ? range->addr + range->length : 0);
	if (range)
		shca_fence(&runtime->host);
}

static void move_back(struct shca_runtime *runtime, struct entry *entry)
{
	bool exclusive = !shca_pages_are_in_use(runtime, &entry->range) &&
			 !shca_has_other_threads(runtime) && !shca_has_async_io(runtime) &&
			 shca_thread_pause(runtime);

	hold_peers(runtime, &entry->range);
	shca_pages_return(&entry->range, entry->parked, exclusive, &runtime->maps);
	hold_peers(runtime, NULL);
	if (exclusive)
		shca_thread_resume(runtime);
}

static void withdraw(struct entry *entry, enum shca_reach why)
{
	struct shca_runtime *runtime = entry->runtime;

	if (!entry->end)
		return;
	backing_of(entry)->reach = why;
	atomic_store(&backing_of(entry)->serial, 0);
	if (entry->parked)
		move_back(runtime, entry);
	else
		shca_fence(&runtime->host);
	entry->parked = NULL;
	entry->end = 0;
	shca_descriptor_close(&entry->range.file);
	shca_views_recall(&runtime->host, backing_of(entry));
}

/* The kernel would go on using pinned pages, so those move back only when they must. */
static bool may_be_pinned(const struct entry *entry)
{
	return entry->parked && shca_has_async_io(entry->runtime);
}

static void end(struct entry *entry, enum shca_reach why)
{
	withdraw(entry, why);
	if (!entry->regions)
		entry->runtime = NULL;
}

static bool is_concerned(struct entry *entry, enum shca_memory_change change, uintptr_t start,
			 size_t length)
{
	uintptr_t first = atomic_load(&entry->start);

	if (change != SHCA_CHANGE_MAPPING || length == SIZE_MAX)
		return atomic_load(&entry->parked);
	return length && start < atomic_load(&entry->end) &&
	       (first <= start || first - start < length);
}

static void watch(enum shca_memory_change change, uintptr_t start, size_t length)
{
	static const uint8_t reach_after[] = { [SHCA_CHANGE_MAPPING] = SHCA_REACH_REMAPPED,
					       [SHCA_CHANGE_FORK] = SHCA_REACH_FORKED,
					       [SHCA_CHANGE_THREAD] = SHCA_REACH_THREADS,
					       [SHCA_CHANGE_ASYNC_IO] = SHCA_REACH_ASYNC_IO };

	for (struct entry *entry = entries; entry < entries + atomic_load(&entries_used); entry++) {
		struct held held;

		if (!is_concerned(entry, change, start, length))
			continue;
		held = take_lock();
		if (is_concerned(entry, change, start, length) &&
		    (change == SHCA_CHANGE_MAPPING || change == SHCA_CHANGE_FORK ||
		     !may_be_pinned(entry)))
			end(entry, reach_after[change]);
		give_lock(held);
	}
}

static bool is_watched(void)
{
	static shca_memory_watch_entry *_Atomic start_watching;

	if (!start_watching)
		start_watching =
			(shca_memory_watch_entry *)dlsym(RTLD_DEFAULT, SHCA_MEMORY_WATCH_ENTRY);
	return start_watching && start_watching(watch);
}

static bool has_credit(uint64_t now)
{
	return repaid_at < now + FULL_CREDIT * NS_PER_BYTE;
}

/* The price may be more than is left. */
static bool pay(uint64_t now, uint64_t bytes)
{
	if (!has_credit(now))
		return false;
	repaid_at = shca_max(repaid_at, now) + bytes * NS_PER_BYTE;
	return true;
}

/* entry->range is the region's whole pages. */
static enum shca_reach move(struct shca_runtime *runtime, struct entry *entry, bool earned)
{
	struct shca_backed_range *range = &entry->range;

	if (shca_pages_are_in_use(runtime, range))
		return SHCA_REACH_SPECIAL;
	if (range->length > MAX_MOVE)
		return SHCA_REACH_TOO_LARGE;
	if (!earned && !pay(runtime->host.system->now(), FIXED_PRICE + range->length))
		return SHCA_REACH_NOT_YET;
	if (shca_has_async_io(runtime))
		return SHCA_REACH_ASYNC_IO;
	if (shca_page_begins_block(range->addr)) {
		range->addr += sysconf(_SC_PAGESIZE);
		range->length -= sysconf(_SC_PAGESIZE);
	}
	if (!range->length)
		return SHCA_REACH_NO_PAGE;
	if (!shca_thread_pause(runtime))
		return SHCA_REACH_FAILED;
	hold_peers(runtime, range);
	entry->parked = shca_pages_move(range);
	hold_peers(runtime, NULL);
	shca_thread_resume(runtime);
	return entry->parked ? SHCA_REACH_MOVED : SHCA_REACH_FAILED;
}

static enum shca_reach share(struct shca_runtime *runtime, const struct shca_area *area,
			     struct entry *entry, bool earned)
{
	entry->range = (struct shca_backed_range){ .addr = area->start,
						   .length = area->end - area->start,
						   .offset = area->offset };
	if (!earned && !pay(runtime->host.system->now(), FIXED_PRICE))
		return SHCA_REACH_NOT_YET;
	return shca_open_area_file(area, &entry->range.file) ? SHCA_REACH_SHARED
							     : SHCA_REACH_NO_FILE;
}

static void publish(struct shca_runtime *runtime, struct entry *entry, enum shca_reach reach)
{
	struct shca_backing *backing;

	entry->runtime = runtime;
	backing = backing_of(entry);
	backing->range = entry->range;
	backing->reach = reach;
	atomic_store(&entry->start, entry->range.addr);
	atomic_store(&entry->end, entry->range.addr + entry->range.length);
	shca_raise_mark(&entries_used, entry - entries + 1);
	atomic_store(&backing->serial, runtime->host.self->serial << 32 | ++serial);
}

static bool has_file_of(const struct entry *entry, const struct shca_area *area)
{
	return entry->end && area->shared && entry->range.file.inode == area->inode &&
	       entry->range.file.device == area->device;
}

/* Parts of the entry's range may have been replaced unseen, so it must be just that area still. */
static bool backs(const struct entry *entry, const struct shca_area *area)
{
	return has_file_of(entry, area) && entry->range.addr == area->start &&
	       entry->end == area->end && entry->range.offset == area->offset;
}

static enum shca_reach attach_locked(struct shca_runtime *runtime, const struct shca_area *area,
				     const struct shca_backed_range *pages,
				     const struct applicant *applicant)
{
	struct entry *entry, *vacant = NULL;
	enum shca_reach reach;

	for (entry = entries; entry < entries + SHCA_BACKINGS; entry++) {
		if (entry->runtime == runtime && backs(entry, area))
			break;
		/* That file is softhca's own, and no shared memory of the program. */
		if (entry->parked && has_file_of(entry, area)) {
			end(entry, SHCA_REACH_REMAPPED);
			return SHCA_REACH_REMAPPED;
		}
		if (!entry->runtime && !vacant)
			vacant = entry;
	}
	if (entry == entries + SHCA_BACKINGS) {
		entry = vacant;
		if (!applicant->earned && (!entry || entry - entries >= UNEARNED_BACKINGS))
			return SHCA_REACH_NOT_YET;
		if (!entry)
			return SHCA_REACH_TOO_MANY;
		entry->range = *pages;
		reach = area->shared ? share(runtime, area, entry, applicant->earned)
				     : move(runtime, entry, applicant->earned);
		if (!shca_reach_is_mapped(reach))
			return reach;
		publish(runtime, entry, reach);
	}
	entry->regions++;
	applicant->key->backing = entry - entries + 1;
	return backing_of(entry)->reach;
}

static enum shca_reach check_area(struct shca_runtime *runtime, const struct shca_area *area,
				  const struct shca_backed_range *pages, bool alone)
{
	bool watched = is_watched();

	if (!(area->rights & PROT_WRITE))
		return SHCA_REACH_READ_ONLY;
	if (area->shared)
		return SHCA_REACH_SHARED;
	if (!pages->length)
		return SHCA_REACH_NO_PAGE;
	if (!watched)
		return SHCA_REACH_UNWATCHED;
	if (!alone && shca_seems_crowded(runtime))
		return SHCA_REACH_THREADS;
	return shca_pages_can_move(area, pages) ? SHCA_REACH_MOVED : SHCA_REACH_SPECIAL;
}

static struct shca_backed_range whole_pages(const struct shca_grant *grant)
{
	uint64_t page = sysconf(_SC_PAGESIZE), first = shca_align_up(grant->addr, page);
	uint64_t last = shca_max((grant->addr + grant->length) & -page, first);

	return (struct shca_backed_range){ .addr = first, .length = last - first };
}

/* With the lock held. Another thread may have deregistered the region, or decided about it. */
static bool still_applies(const struct applicant *applicant)
{
	return !applicant->earned || (atomic_load(&applicant->key->version) == applicant->version &&
				      applicant->key->reach == SHCA_REACH_NOT_YET);
}

static void attach(struct shca_runtime *runtime, const struct applicant *applicant)
{
	struct shca_backed_range pages = whole_pages(&applicant->grant);
	uint64_t start = pages.length ? pages.addr : applicant->grant.addr;
	enum shca_reach reach = SHCA_REACH_FAILED;
	const struct shca_area *area = NULL;
	struct shca_key *key = applicant->key;
	struct shca_areas areas;
	int saved = errno;

	if (shca_areas_open(&areas, &runtime->maps, true)) {
		area = shca_areas_find(&areas, start);
		reach = !area || area->start > start || area->end < start + pages.length
				? SHCA_REACH_SCATTERED
				: check_area(runtime, area, &pages, applicant->alone);
	}
	if (applicant->earned || shca_reach_is_mapped(reach)) {
		struct held held = take_lock();

		if (still_applies(applicant))
			key->reach = shca_reach_is_mapped(reach)
					     ? attach_locked(runtime, area, &pages, applicant)
					     : reach;
		give_lock(held);
	} else {
		key->reach = reach;
	}
	shca_areas_close(&areas);
	errno = saved;
}

/* It takes no lock, so true is only a hint. */
static bool has_room_for_unearned(const struct shca_runtime *runtime)
{
	for (struct entry *entry = entries; entry < entries + UNEARNED_BACKINGS; entry++)
		if (!atomic_load(&entry->end))
			return has_credit(runtime->host.system->now());
	return false;
}

/* Turns most private regions down without a look at their area, the cheapest reason first. */
static enum shca_reach screen_private(struct shca_runtime *runtime, const struct shca_grant *grant)
{
	if (!whole_pages(grant).length)
		return SHCA_REACH_NO_PAGE;
	if (!has_room_for_unearned(runtime))
		return SHCA_REACH_NOT_YET;
	return shca_seems_crowded(runtime) ? SHCA_REACH_THREADS : SHCA_REACH_MOVED;
}

void shca_backing_attach(struct shca_runtime *runtime, struct shca_key *key,
			 const struct shca_grant *grant, bool is_private)
{
	enum shca_reach reach = SHCA_REACH_SHARED;

	shca_store_relaxed(&key->heat, 0);
	if (!runtime->host.views)
		reach = runtime->unmapped;
	else if (grant->access & IBV_ACCESS_ON_DEMAND)
		reach = SHCA_REACH_ON_DEMAND;
	else if (is_private)
		reach = screen_private(runtime, grant);
	if (shca_reach_is_mapped(reach))
		attach(runtime,
		       &(struct applicant){ .key = key, .grant = *grant, .alone = is_private });
	else
		key->reach = reach;
}

void shca_backing_promote(struct shca_runtime *runtime)
{
	struct shca_fabric *fabric = runtime->host.fabric;
	uint32_t number = atomic_exchange(&runtime->host.self->hot_key, 0);
	struct applicant applicant = { .key = shca_key_entry(fabric, number), .earned = true };

	applicant.version = atomic_load(&applicant.key->version);
	if (shca_key_read(fabric, number, &applicant.grant) &&
	    applicant.key->owner == runtime->host.index && applicant.key->kind == SHCA_KEY_REGION &&
	    applicant.key->reach == SHCA_REACH_NOT_YET)
		attach(runtime, &applicant);
}

void shca_backing_detach(struct shca_key *key)
{
	struct held held;

	/* Otherwise another thread may be giving it a backing. */
	if (key->reach != SHCA_REACH_NOT_YET && !key->backing)
		return;
	held = take_lock();
	if (key->backing) {
		struct entry *entry = &entries[key->backing - 1];

		key->backing = 0;
		if (!--entry->regions && !may_be_pinned(entry))
			end(entry, SHCA_REACH_REMAPPED);
	}
	give_lock(held);
}

int shca_backings_start(struct shca_runtime *runtime)
{
	const struct shca_settings *settings = &runtime->settings;

	shca_areas_keep(&runtime->maps);
	if (settings->map_memory == SHCA_MAP_MEMORY_OFF)
		runtime->unmapped = SHCA_REACH_OFF;
	else if (settings->link == SHCA_LINK_CHOICE_SOCKET)
		runtime->unmapped = SHCA_REACH_SOCKET;
	else if (settings->check)
		runtime->unmapped = SHCA_REACH_CHECKED;
	else if (!shca_guarded_is_available())
		runtime->unmapped = SHCA_REACH_UNSUPPORTED;
	else
		return shca_views_enable(&runtime->host);
	return 0;
}

void shca_backings_leave(struct shca_runtime *runtime)
{
	struct held held = take_lock();

	for (struct entry *entry = entries; entry < entries + SHCA_BACKINGS; entry++)
		if (entry->runtime == runtime)
			end(entry, SHCA_REACH_REMAPPED);
	give_lock(held);
}

void shca_backings_before_fork(void)
{
	watch(SHCA_CHANGE_FORK, 0, SIZE_MAX);
}

void shca_backings_forked(void)
{
	for (struct entry *entry = entries; entry < entries + SHCA_BACKINGS; entry++) {
		shca_descriptor_close(&entry->range.file);
		*entry = (struct entry){ .runtime = NULL };
	}
	lock = (struct shca_lock){ 0 };
	shca_solitude_forked();
	repaid_at = 0;
}
