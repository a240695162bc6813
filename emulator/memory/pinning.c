#include "emulator/memory/pinning.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/device/hooks.h"
#include "emulator/device/keys.h"
#include "emulator/device/section.h"
#include "emulator/memory/gaps.h"
#include "emulator/memory/mapping.h"
#include "emulator/memory/memory.h"
#include "emulator/memory/recent.h"

/* In pages of its own, which are all zeros in the child of any kind of fork. */
static struct watch {
	struct shca_memory *_Atomic memory; /* of the last runtime to have regions, or NULL */
	_Atomic bool has_extents;	    /* in the tree */
	/* A change to the tree holds both locks, so a search need not wait for a system call. */
	struct shca_lock change_lock;
	struct shca_lock tree_lock;
	struct shca_gaps gaps;	       /* between the tree's extents; changed under `tree_lock` */
	struct shca_recent recent;     /* drained under both locks, and stocked under the first */
	_Atomic uint32_t recent_users; /* threads that add to it or remove from it */
} * _Atomic watch;

static uint64_t take(struct shca_lock *lock)
{
	uint64_t signals = 0;

	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, &signals,
		sizeof(signals));
	shca_lock_take_unseen(lock);
	return signals;
}

static void give(struct shca_lock *lock, uint64_t signals)
{
	shca_lock_give_unseen(lock);
	syscall(SYS_rt_sigprocmask, SIG_SETMASK, &signals, NULL, sizeof(signals));
}

/* Where the kernel has no MADV_WIPEONFORK. */
static void forget_in_child(void)
{
	memset(watch, 0, sizeof(*watch));
}

int shca_pinning_start(struct shca_memory *memory)
{
	long page;

	memory->extents.proc = memory->proc;
	memory->asides.next = memory->asides.first = memory->proc->self->guard;
	if (watch)
		return 0;
	page = shca_memory_call(SYS_mmap, 0, sizeof(*watch), PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1);
	if (page == -1)
		return errno;
	watch = (struct watch *)page;
	return shca_advise(page, sizeof(*watch), MADV_WIPEONFORK)
		       ? pthread_atfork(NULL, NULL, forget_in_child)
		       : 0;
}

static struct shca_pinned *pinned_at(struct shca_extents *extents, shca_ref ref)
{
	return shca_heap_at(&extents->proc->heap, ref);
}

static struct shca_key *key_of(const struct shca_extents *extents, const struct shca_pinned *pinned)
{
	return shca_key_entry(extents->proc->fabric, pinned->key);
}

/* For an extent whose addresses are new to the tree. The caller holds both locks. */
static void occupy(struct shca_extents *extents, struct shca_pinned *pinned)
{
	shca_gaps_forget(&watch->gaps, pinned->extent.addr, shca_pinned_end(pinned));
	shca_extents_insert(extents, pinned);
	atomic_store(&watch->has_extents, true);
}

/* Moves the latest regions into the tree. The caller has just taken `change_lock`. */
static void adopt_recent(struct shca_memory *memory)
{
	/* A thread that adds a region which this misses must see that the lock is held. */
	atomic_thread_fence(memory_order_seq_cst);
	shca_lock_take_unseen(&watch->tree_lock);
	shca_recent_drain(&watch->recent, &memory->extents, occupy);
	shca_lock_give_unseen(&watch->tree_lock);
}

/* The extents of `recent` belong to the last runtime's heap. The caller holds `change_lock`. */
static void switch_to(struct shca_memory *memory)
{
	struct shca_memory *last;

	shca_lock_take_unseen(&watch->tree_lock);
	last = atomic_exchange(&watch->memory, NULL);
	while (atomic_load(&watch->recent_users))
		sched_yield();
	if (last)
		shca_recent_drain(&watch->recent, &last->extents, occupy);
	shca_recent_clear(&watch->recent);
	atomic_store(&watch->memory, memory);
	atomic_store(&watch->has_extents, memory && memory->extents.root);
	shca_lock_give_unseen(&watch->tree_lock);
}

void shca_pinning_stop(struct shca_memory *memory)
{
	uint64_t signals;

	if (!watch)
		return;
	signals = take(&watch->change_lock);
	if (watch->memory == memory)
		switch_to(NULL);
	give(&watch->change_lock, signals);
}

/* These two fail unless @memory has the watch, which it keeps until they return. */
static shca_ref add_recent(const struct shca_memory *memory, const struct shca_pinned *model)
{
	shca_ref ref;

	atomic_fetch_add(&watch->recent_users, 1);
	ref = watch->memory == memory ? shca_recent_add(&watch->recent, model) : 0;
	atomic_fetch_sub(&watch->recent_users, 1);
	return ref;
}

static bool remove_recent(const struct shca_memory *memory, shca_ref ref)
{
	bool is_removed;

	atomic_fetch_add(&watch->recent_users, 1);
	is_removed = watch->memory == memory && shca_recent_remove(&watch->recent, ref);
	atomic_fetch_sub(&watch->recent_users, 1);
	return is_removed;
}

static bool make_room(struct shca_memory *memory)
{
	uint64_t signals = take(&watch->change_lock);
	bool stocked;

	if (watch->memory)
		adopt_recent(watch->memory);
	/* A runtime that has failed moves no more data, and leaves the watch to its successor. */
	if (watch->memory != memory && !memory->proc->fatal)
		switch_to(memory);
	stocked = watch->memory == memory && shca_recent_stock(&watch->recent, &memory->extents);
	give(&watch->change_lock, signals);
	return stocked;
}

int shca_pin(struct shca_memory *memory, uint32_t key, const struct shca_grant *grant,
	     bool is_private)
{
	struct shca_fabric *fabric = memory->proc->fabric;
	uint64_t page = sysconf(_SC_PAGESIZE), start = grant->addr & -page;
	bool on_demand = grant->access & IBV_ACCESS_ON_DEMAND;
	uint64_t length = shca_align_up(grant->addr + grant->length, page) - start;
	const struct shca_pinned model = {
		.extent = { .home = start, .addr = start, .length = length },
		.key = key,
		.is_private = is_private,
	};
	shca_ref *first = &fabric->extents[shca_key_index(key)];

	shca_store_relaxed(&shca_key_entry(fabric, key)->pages,
			   on_demand ? SHCA_PAGES_ON_DEMAND : 0);
	*first = 0;
	if (on_demand || !grant->length)
		return 0;
	while (!(*first = add_recent(memory, &model)))
		if (!make_room(memory))
			return memory->proc->fatal ? 0 : ENOMEM;
	/* A change that has missed the region must be over before the region is used. */
	if (atomic_load(&watch->change_lock.held))
		give(&watch->change_lock, take(&watch->change_lock));
	return 0;
}

/* Unmaps the pages of [@start, @end) that no extent has. */
static void free_unused(const struct shca_extents *extents, uint64_t start, uint64_t end)
{
	while (start < end) {
		uint64_t used = start, used_end = shca_extents_find_run(extents, &used, end);

		if (!used_end)
			used = used_end = end;
		if (used > start)
			shca_unmap((void *)start, used - start);
		start = used_end;
	}
}

void shca_unpin(struct shca_memory *memory, uint32_t key)
{
	struct shca_extents *extents = &memory->extents;
	shca_ref *first = &memory->proc->fabric->extents[shca_key_index(key)];
	uint64_t signals;

	if (*first && remove_recent(memory, *first))
		*first = 0;
	if (!*first)
		return;
	signals = take(&watch->change_lock);
	for (struct shca_pinned *pinned; (pinned = pinned_at(extents, *first));) {
		*first = pinned->extent.next;
		shca_lock_take_unseen(&watch->tree_lock);
		if (pinned->extent.length)
			shca_extents_remove(extents, pinned);
		if (watch->memory == memory)
			atomic_store(&watch->has_extents, extents->root);
		shca_lock_give_unseen(&watch->tree_lock);
		if (pinned->is_aside)
			free_unused(extents, pinned->extent.addr, shca_pinned_end(pinned));
		shca_extents_free(extents, pinned);
	}
	give(&watch->change_lock, signals);
}

static uint64_t find_run_or_gap(const struct shca_extents *extents, uint64_t *start, uint64_t end)
{
	uint64_t run_end = shca_extents_find_run(extents, start, end), gap_start, gap_end;

	if (!run_end) {
		shca_extents_find_gap(extents, *start, &gap_start, &gap_end);
		shca_gaps_add(&watch->gaps, gap_start, gap_end, *start);
	}
	return run_end;
}

static uint64_t find_in_tree(uint64_t *start, uint64_t end)
{
	uint64_t signals, run_end = 0;

	if (*start >= end || !atomic_load(&watch->has_extents) ||
	    shca_gaps_cover(&watch->gaps, *start, end))
		return 0;
	signals = take(&watch->tree_lock);
	if (watch->memory)
		run_end = find_run_or_gap(&watch->memory->extents, start, end);
	give(&watch->tree_lock, signals);
	return run_end;
}

/* The latest regions come first, since they may move to the tree meanwhile. */
uint64_t shca_find_pinned(uint64_t *start, uint64_t end)
{
	uint64_t recent = *start, recent_end, run_end;

	if (!watch)
		return 0;
	recent_end = shca_recent_find(&watch->recent, &recent, end);
	run_end = find_in_tree(start, recent_end ? recent : end);
	if (run_end || !recent_end)
		return run_end;
	*start = recent;
	return recent_end;
}

/* ---- Changes ---- */

/* Returns the hazard record of a copy that a signal has interrupted in thread @tid, or NULL. */
static struct shca_hazard *interrupted_copy(int32_t tid)
{
	uint64_t signals = take(&watch->tree_lock);
	struct shca_shared_proc *self = watch->memory ? watch->memory->proc->self : NULL;
	struct shca_hazard *found = NULL;

	for (uint32_t i = 0; self && i < atomic_load(&self->hazards_used); i++) {
		struct shca_hazard *hazard = &self->hazard[i];

		if (atomic_load(&hazard->tid) == tid && shca_hazard_is_copying(hazard))
			found = hazard;
	}
	give(&watch->tree_lock, signals);
	return found;
}

bool shca_change_begin(struct shca_change *change)
{
	int32_t tid = syscall(SYS_gettid);
	struct shca_hazard *interrupted = interrupted_copy(tid);

	/* The lock's holder may be waiting for that copy, which counts as held up without a tid. */
	if (interrupted)
		atomic_store(&interrupted->tid, 0);
	*change = (struct shca_change){ .signals = take(&watch->change_lock) };
	if (interrupted)
		atomic_store(&interrupted->tid, tid);
	change->memory = watch->memory;
	if (change->memory)
		adopt_recent(change->memory);
	else
		give(&watch->change_lock, change->signals);
	return change->memory;
}

void shca_change_hold_copies(struct shca_change *change)
{
	if (change->holds_copies)
		return;
	change->holds_copies = true;
	atomic_store(&change->memory->proc->self->moving_pages, true);
	shca_quiesce_copies(change->memory->proc);
}

void shca_change_end(struct shca_change *change)
{
	struct shca_extents *extents = &change->memory->extents;
	uint64_t start = extents->stale_start, end = extents->stale_end;
	void (*went_stale)(uint64_t, uint64_t) =
		shca_is_checked(extents->proc) ? extents->proc->hooks->went_stale : NULL;

	extents->stale_end = 0;
	if (change->holds_copies)
		atomic_store(&change->memory->proc->self->moving_pages, false);
	give(&watch->change_lock, change->signals);
	/* Not under the lock: the hook may need the loader's, whose holder may be in munmap(). */
	if (end && went_stale)
		went_stale(start, end - start);
}

static void link_next(struct shca_extents *extents, struct shca_pinned *pinned, shca_ref next)
{
	pinned->extent.next = next;
	if (next)
		pinned_at(extents, next)->previous = pinned;
}

/* Cuts @pinned, which is not in the tree, at @address. Returns the second part, or NULL. */
static struct shca_pinned *cut(struct shca_extents *extents, struct shca_pinned *pinned,
			       uint64_t address)
{
	struct shca_pinned *rest = shca_extents_alloc(extents);
	uint64_t length = address - pinned->extent.addr;

	if (!rest)
		return NULL;
	rest->extent = (struct shca_extent){ pinned->extent.home + length, address,
					     pinned->extent.length - length, 0 };
	link_next(extents, rest, pinned->extent.next);
	rest->key = pinned->key;
	rest->is_private = pinned->is_private;
	rest->is_aside = pinned->is_aside;
	pinned->extent.length = length;
	link_next(extents, pinned, rest->ref);
	return rest;
}

/*
 * Takes the part of @pinned in [@start, @end) out of the tree, and returns it. If there is no
 * memory to cut the extent, the part that is left is given up, and NULL is returned.
 */
static struct shca_pinned *take_part(struct shca_extents *extents, struct shca_pinned *pinned,
				     uint64_t start, uint64_t end)
{
	struct shca_pinned *rest = pinned;

	shca_extents_remove(extents, pinned);
	if (pinned->extent.addr < start && (rest = cut(extents, pinned, start))) {
		shca_extents_insert(extents, pinned);
		pinned = rest;
	}
	if (rest && shca_pinned_end(pinned) > end && (rest = cut(extents, pinned, end)))
		shca_extents_insert(extents, rest);
	if (!rest)
		pinned->extent.length = 0;
	return rest ? pinned : NULL;
}

/* Joins @first, which may be NULL, and its region's next extent, if their pages are neighbours. */
static void join_next(struct shca_extents *extents, struct shca_pinned *first)
{
	struct shca_pinned *second = first ? pinned_at(extents, first->extent.next) : NULL;

	if (!second || !first->extent.length || !second->extent.length ||
	    first->is_aside != second->is_aside || shca_pinned_end(first) != second->extent.addr ||
	    first->extent.home + first->extent.length != second->extent.home)
		return;
	shca_extents_remove(extents, first);
	shca_extents_remove(extents, second);
	first->extent.length += second->extent.length;
	link_next(extents, first, second->extent.next);
	shca_extents_insert(extents, first);
	shca_extents_free(extents, second);
}

enum relocation {
	IS_STALE = 1 << 0, /* the program's addresses no longer lead to the pages */
	IS_ASIDE = 1 << 1,
};

static void note_stale(struct shca_extents *extents, const struct shca_pinned *pinned,
		       uint64_t start, uint64_t end)
{
	shca_key_newly_found(key_of(extents, pinned), SHCA_FOUND_STALE);
	extents->stale_start = extents->stale_end ? shca_min(extents->stale_start, start) : start;
	extents->stale_end = shca_max(extents->stale_end, end);
}

/* The pages of [@start, @end) are at @to now, or are lost if that is 0. */
static void relocate(struct shca_extents *extents, uint64_t start, uint64_t end, uint64_t to,
		     enum relocation how)
{
	shca_lock_take_unseen(&watch->tree_lock);
	for (struct shca_pinned *pinned; (pinned = shca_extents_find(extents, start, end, NULL));) {
		atomic_fetch_or(&key_of(extents, pinned)->pages, SHCA_PAGES_MOVED);
		if (how & IS_STALE)
			note_stale(extents, pinned, start, end);
		pinned = take_part(extents, pinned, start, end);
		if (pinned && to) {
			pinned->extent.addr += to - start;
			pinned->is_aside |= !!(how & IS_ASIDE);
			occupy(extents, pinned);
			/* A copy searches the region's list, which must therefore stay short. */
			join_next(extents, pinned);
			join_next(extents, pinned->previous);
		} else if (pinned) {
			pinned->extent.length = 0;
		}
	}
	shca_lock_give_unseen(&watch->tree_lock);
}

void shca_change_follow(struct shca_change *change, uint64_t start, uint64_t end, uint64_t to)
{
	if (to != start)
		relocate(&change->memory->extents, start, end, to, IS_STALE);
}

/*
 * The kernel can write to private pages whatever their protection, so private pages stay where they
 * are. Returns true if all the pages are private.
 */
static bool note_protection(struct shca_change *change, uint64_t start, uint64_t end)
{
	struct shca_extents *extents = &change->memory->extents;
	bool all_private = true;

	shca_memory_files_lend(&change->memory->files);
	for (const struct shca_pinned *pinned = NULL;
	     (pinned = shca_extents_find(extents, start, end, pinned));) {
		all_private &= pinned->is_private;
		if (atomic_load(&key_of(extents, pinned)->pages) & SHCA_PAGES_PROTECTED)
			continue;
		shca_change_hold_copies(change);
		atomic_fetch_or(&key_of(extents, pinned)->pages, SHCA_PAGES_PROTECTED);
	}
	return all_private;
}

/* An extent of no region records the part: `key` is the fate, `is_private` is was_moved. */
static void set_part_aside(struct shca_change *change, const struct shca_area *area_part,
			   enum shca_page_fate what, uint64_t changed_at)
{
	struct shca_memory *memory = change->memory;
	struct shca_pinned *record = shca_extents_alloc(&memory->extents);
	struct shca_aside aside;

	shca_change_hold_copies(change);
	if (!record) {
		relocate(&memory->extents, area_part->start, area_part->end, 0, IS_STALE);
		return;
	}
	aside = shca_set_aside(&memory->asides, &memory->files, area_part, what);
	record->extent = (struct shca_extent){ area_part->start, aside.addr,
					       area_part->end - area_part->start, 0 };
	record->key = what;
	record->changed_at = changed_at;
	record->is_private = aside.was_moved;
	record->right = change->asides;
	change->asides = record;
}

/*
 * Sets aside the registered pages of every mapping that shows the same part of a file as @hole.
 * Private mappings count only if @hole is not shared. The file is @file, or else that of @hole.
 */
static void set_aliases_aside(struct shca_change *change, const struct shca_area *hole,
			      const struct shca_file_identity *file)
{
	struct shca_memory *memory = change->memory;
	uint64_t hole_end = hole->offset + (hole->end - hole->start);
	struct shca_areas areas;

	if (!shca_areas_open(&areas, &memory->maps.file, true))
		return;
	for (const struct shca_area *area = NULL;
	     (area = shca_areas_find(&areas, area ? area->end : 0));) {
		uint64_t first = shca_max(hole->offset, area->offset);
		uint64_t last = shca_min(hole_end, area->offset + (area->end - area->start));
		uint64_t start = area->start + (first - area->offset), end = start + (last - first);

		if ((hole->shared && !area->shared) || first >= last ||
		    !(file ? shca_area_shows_file(area, file)
			   : shca_areas_show_one_file(area, hole)))
			continue;
		for (uint64_t run_end;
		     (run_end = shca_extents_find_run(&memory->extents, &start, end));
		     start = run_end) {
			struct shca_area area_part = { .start = start,
						       .end = run_end,
						       .shared = true };

			set_part_aside(change, &area_part, SHCA_FATE_PUNCHED, hole->start);
		}
	}
	shca_areas_close(&areas);
}

/* A hole shows in every mapping of its file, and so in those that have been set aside too. */
static SHCA_COLD void prepare_holes(struct shca_change *change, uint64_t start, uint64_t end)
{
	struct shca_areas areas;

	if (!shca_areas_open(&areas, &change->memory->maps.file, true))
		return;
	for (const struct shca_area *area;
	     start < end && (area = shca_areas_find(&areas, start)) && area->start < end;
	     start = area->end) {
		struct shca_area hole = *area;

		hole.start = shca_max(start, area->start);
		hole.end = shca_min(end, area->end);
		hole.offset += hole.start - area->start;
		if (hole.shared)
			set_aliases_aside(change, &hole, NULL);
	}
	shca_areas_close(&areas);
}

void shca_change_prepare_file(struct shca_change *change, const struct shca_file_identity *file,
			      uint64_t offset, uint64_t length, bool truncates)
{
	struct shca_area hole = { .end = length, .shared = !truncates, .offset = offset };

	set_aliases_aside(change, &hole, file);
}

void shca_change_prepare(struct shca_change *change, uint64_t start, uint64_t end,
			 enum shca_page_fate what)
{
	struct shca_memory *memory = change->memory;
	struct shca_areas areas;
	bool known;

	if (what == SHCA_FATE_PUNCHED) {
		prepare_holes(change, start, end);
		return;
	}
	if (!shca_extents_find(&memory->extents, start, end, NULL) ||
	    (what == SHCA_FATE_PROTECTED && note_protection(change, start, end)))
		return;
	known = shca_areas_open(&areas, &memory->maps.file, false);
	for (uint64_t run_end; (run_end = shca_extents_find_run(&memory->extents, &start, end));) {
		struct shca_area area_part = { .start = start, .end = run_end };
		const struct shca_area *area = known ? shca_areas_find(&areas, start) : &area_part;

		if (!area)
			break;
		area_part.shared = area->shared;
		area_part.start = shca_min(shca_max(start, area->start), run_end);
		area_part.end = shca_min(run_end, area->end);
		if (area_part.start < area_part.end && shca_fate_affects(what, area_part.shared))
			set_part_aside(change, &area_part, what, area_part.start);
		start = area_part.end;
	}
	shca_areas_close(&areas);
}

/* mmap() and mremap() may unmap what they are to replace, and then fail. */
static bool is_unmapped(uint64_t address)
{
	return shca_memory_call(SYS_msync, address, 1, MS_ASYNC, 0, 0) && errno == ENOMEM;
}

void shca_change_settle(struct shca_change *change, uint64_t reached)
{
	struct shca_extents *extents = &change->memory->extents;

	while (change->asides) {
		struct shca_pinned *record = change->asides;
		struct shca_extent area_part = record->extent;
		struct shca_aside aside = { area_part.addr, record->is_private };
		bool protects = record->key == SHCA_FATE_PROTECTED;
		bool has_acted = record->changed_at < reached || is_unmapped(area_part.home);

		change->asides = record->right;
		shca_extents_free(extents, record);
		/* An mprotect() that fails may have changed some of the pages. */
		if (!has_acted && !protects) {
			shca_aside_undo(aside, area_part.home, area_part.length);
		} else if (aside.addr || !protects) {
			uint64_t end = area_part.home + area_part.length;
			const struct shca_pinned *pinned =
				shca_extents_find(extents, area_part.home, end, NULL);
			bool was_aside = pinned && pinned->is_aside;

			shca_aside_keep(aside, area_part.length);
			relocate(extents, area_part.home, end, aside.addr,
				 IS_ASIDE | (protects ? 0 : IS_STALE));
			if (was_aside)
				free_unused(extents, area_part.home, end);
			if (!pinned && aside.addr)
				free_unused(extents, aside.addr, aside.addr + area_part.length);
		}
	}
}
