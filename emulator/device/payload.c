#include "emulator/device/payload.h"

#include <signal.h>

#include "emulator/base/memcheck.h"
#include "emulator/device/section.h"

/* Moving pages takes microseconds, unless their owner has no core. */
#define MOVE_PATIENCE_NS 100000000ULL
#define SCAN_UNIT 4096

/* Neither sanitizer can follow what orders a device's accesses with the program's. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));
typedef uint64_t unaligned_pair __attribute__((vector_size(16), aligned(1), may_alias));

void shca_payload_slice(const struct shca_payload *payload, uint32_t offset, uint32_t length,
			struct shca_payload *part)
{
	shca_payload_init(part, payload->hazard);
	for (uint32_t i = 0; i < payload->count && length; i++) {
		struct shca_range range = payload->range[i];
		uint32_t skip = shca_min(offset, range.length);

		range.addr += skip;
		range.length = shca_min(range.length - skip, length);
		if (range.length)
			part->range[part->count++] = range;
		offset -= skip;
		length -= range.length;
	}
}

bool shca_copy_wait(const struct shca_proc *proc, struct shca_hazard *hazard,
		    const struct shca_shared_proc *owner)
{
	uint64_t deadline = shca_now(proc) + MOVE_PATIENCE_NS;

	do {
		if (owner != proc->self &&
		    (!shca_process_is_alive(owner) || shca_now(proc) > deadline))
			return false;
		proc->system->yield();
	} while (!shca_copy_try(proc, hazard, owner));
	return true;
}

static bool append(struct shca_location *location, uint64_t addr, uint64_t length)
{
	if (location->count == SHCA_ARRAY_SIZE(location->iov))
		return false;
	location->iov[location->count++] = (struct iovec){ (void *)addr, length };
	location->length += length;
	return true;
}

static SHCA_COLD bool append_extents(struct shca_proc *proc, struct shca_range range,
				     struct shca_location *location)
{
	shca_ref first = proc->fabric->extents[shca_key_index(range.region)];

	for (const struct shca_extent *extent = shca_heap_at(&proc->heap, first);
	     extent && range.length; extent = shca_heap_at(&proc->heap, extent->next)) {
		uint64_t skip = range.addr - extent->home, take;

		if (skip >= extent->length)
			continue;
		take = shca_min(extent->length - skip, range.length);
		if (!append(location, extent->addr + skip, take))
			break;
		range.addr += take;
		range.length -= take;
	}
	return !range.length;
}

static SHCA_COLD bool append_null(struct shca_proc *proc, struct shca_range range,
				  struct shca_location *location)
{
	uint64_t chunk = shca_key_entry(proc->fabric, range.region)->grant.addr +
			 (range.addr >= SHCA_NULL_SINK ? SHCA_NULL_CHUNK : 0);

	while (range.length && append(location, chunk, shca_min(range.length, SHCA_NULL_CHUNK)))
		range.length -= shca_min(range.length, SHCA_NULL_CHUNK);
	return !range.length;
}

static bool append_range(struct shca_proc *proc, const struct shca_range *range,
			 struct shca_location *location)
{
	uint8_t pages = shca_region_pages(proc->fabric, range->region);

	if (pages & SHCA_PAGES_NULL)
		return append_null(proc, *range, location);
	return pages & SHCA_PAGES_MOVED ? append_extents(proc, *range, location)
					: append(location, range->addr, range->length);
}

void shca_payload_locate(struct shca_proc *proc, const struct shca_payload *payload,
			 uint32_t offset, uint32_t length, struct shca_location *location)
{
	struct shca_payload part;
	bool more = true;

	shca_payload_slice(payload, offset, length, &part);
	location->count = location->length = 0;
	for (const struct shca_range *range = part.range; more && range < part.range + part.count;
	     range++)
		more = append_range(proc, range, location);
}

UNSANITIZED void shca_copy_in_order(void *to, const void *from, size_t length)
{
	size_t body = length >= SHCA_LAST_WORD ? length - SHCA_LAST_WORD : length, at = 0;
	const char *source = from;
	char *target = to;

	for (; at + sizeof(unaligned_pair) <= body; at += sizeof(unaligned_pair))
		*(volatile unaligned_pair *)(target + at) = *(const unaligned_pair *)(source + at);
	for (; at + sizeof(unaligned_word) <= body; at += sizeof(unaligned_word))
		*(volatile unaligned_word *)(target + at) = *(const unaligned_word *)(source + at);
	for (; at < body; at++)
		((volatile char *)target)[at] = source[at];
	atomic_thread_fence(memory_order_release);
	if (at < length)
		*(volatile unaligned_word *)(target + at) = *(const unaligned_word *)(source + at);
	shca_memcheck_define(to, length);
}

/* Without a cover, another thread may take the pages between the question and the copy. */
bool shca_copy_staged_with_care(struct shca_proc *proc, struct shca_hazard *hazard, uint32_t key,
				struct iovec range, void *bytes, bool stores)
{
	uint64_t mask;
	bool covered = proc->system->begin_cover(&mask);
	bool in_place = (covered || proc->system->is_mapped(range, stores)) &&
			shca_copy_staged_at_once(proc, hazard, key, range, bytes, stores);

	if (covered)
		proc->system->end_cover(mask);
	return in_place;
}

/* What is done with each range of a payload: a copy to or from `bytes`, or else a scan. */
struct use {
	bool (*with)(struct shca_proc *proc, struct iovec range, const struct use *use,
		     uint32_t offset, uint8_t pages);
	char *bytes;
	bool stores;
	shca_scanner *scanner;
	void *argument;
	uint32_t first;		     /* the offset in the payload at which a scan goes on */
	struct shca_hazard *covered; /* the section, if the thread survives faults for now */
};

/* Nothing keeps the program from changing on-demand or protected pages in the middle of a copy. */
static bool is_plain(struct shca_proc *proc, struct iovec range, const struct use *use,
		     uint8_t pages)
{
	return !(pages & (SHCA_PAGES_ON_DEMAND | SHCA_PAGES_PROTECTED)) &&
	       (use->covered || proc->system->is_mapped(range, use->stores));
}

/* Returns how many bytes are done, which is fewer if a raw system call has taken pages. */
static size_t copy_plain(struct iovec range, void *bytes, const struct use *use)
{
	void *to = use->stores ? range.iov_base : bytes;
	const void *from = use->stores ? bytes : range.iov_base;
	uint32_t done = 0;

	if (!use->covered) {
		shca_copy_in_order(to, from, range.iov_len);
		return range.iov_len;
	}
	shca_store_relaxed(&use->covered->own_copy, 1);
	shca_guarded_copy_own(use->covered, to, from, range.iov_len, &done, use->stores);
	return done;
}

/* Pages that move keep their offsets within SCAN_UNIT, so the cuts stay where they were. */
static bool scan_range(struct shca_proc *proc, struct iovec range, const struct use *use,
		       uint32_t offset, uint8_t pages)
{
	bool plain = is_plain(proc, range, use, pages), in_place = plain && !use->covered;
	SHCA_OWN_LINE uint8_t bytes[SCAN_UNIT];

	for (size_t done = 0, size; done < range.iov_len; done += size) {
		uint8_t *at = (uint8_t *)range.iov_base + done;
		struct iovec unit;

		size = shca_min(range.iov_len - done, SCAN_UNIT - (uintptr_t)at % SCAN_UNIT);
		unit = (struct iovec){ at, size };
		if (!in_place && (!plain || copy_plain(unit, bytes, use) < size) &&
		    !proc->system->copy_own(proc, unit, bytes, false,
					    !(pages & SHCA_PAGES_ON_DEMAND)))
			return false;
		use->scanner(use->argument, use->first + offset + done, in_place ? at : bytes,
			     size);
	}
	return true;
}

static bool copy_range(struct shca_proc *proc, struct iovec range, const struct use *use,
		       uint32_t offset, uint8_t pages)
{
	char *bytes = use->bytes + offset, *at = range.iov_base;
	bool forces = !(pages & SHCA_PAGES_ON_DEMAND);
	size_t done = is_plain(proc, range, use, pages) ? copy_plain(range, bytes, use) : 0;
	size_t body_end = range.iov_len - shca_min(range.iov_len - done, SHCA_LAST_WORD);
	struct iovec body = { at + done, body_end - done };
	struct iovec last = { at + body_end, range.iov_len - body_end };

	return (!body.iov_len ||
		proc->system->copy_own(proc, body, bytes + done, use->stores, forces)) &&
	       (!last.iov_len ||
		proc->system->copy_own(proc, last, bytes + body_end, use->stores, forces));
}

static bool use_ranges(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
		       uint32_t length, const struct use *use)
{
	struct shca_location location;
	bool copied = true;
	uint8_t pages;

	shca_copy_begin(proc, payload->hazard, proc->self);
	/* --check may have told valgrind that the device owns the bytes. */
	shca_memcheck_mute(true);
	pages = shca_payload_pages(proc->fabric, payload);
	for (uint32_t done = 0; copied && done < length;) {
		shca_payload_locate(proc, payload, offset + done, length - done, &location);
		copied = location.count;
		for (uint32_t i = 0; copied && i < location.count; i++) {
			copied = use->with(proc, location.iov[i], use, done, pages);
			done += location.iov[i].iov_len;
		}
	}
	shca_memcheck_mute(false);
	shca_copy_end(payload->hazard);
	return copied;
}

/* A signal handler that remaps memory could not wait for the copy that it interrupted. */
static bool access_own(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
		       uint32_t length, struct use *use)
{
	sigset_t all, before;
	uint64_t mask;
	bool copied;

	if (proc->system->begin_cover(&mask)) {
		use->covered = payload->hazard;
		copied = use_ranges(proc, payload, offset, length, use);
		proc->system->end_cover(mask);
		return copied;
	}
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	copied = use_ranges(proc, payload, offset, length, use);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return copied;
}

uint32_t shca_payload_copy_trusted(struct shca_proc *proc, const struct shca_payload *payload,
				   void *bytes, enum shca_own_copy kind)
{
	bool loads = kind == SHCA_OWN_LOAD, whole = true;
	uint32_t total = 0;

	if (!shca_own_copy_try(proc, payload->hazard))
		return 0;
	for (uint32_t i = 0; whole && i < payload->count; i++) {
		const struct shca_range *range = &payload->range[i];
		void *to = loads ? (char *)bytes + total : (char *)range->addr;
		const void *from = loads ? (char *)range->addr : (char *)bytes + total;
		uint32_t done = 0;

		if (!range->region)
			memcpy(to, from, done = range->length);
		else if (!shca_region_pages(proc->fabric, range->region) &&
			 shca_guarded_copy_own(payload->hazard, to, from, range->length, &done,
					       kind == SHCA_OWN_STORE_IN_ORDER) ==
				 SHCA_GUARDED_DECLINED)
			shca_region_distrust(proc->fabric, range->region);
		whole = done == range->length;
		total += done;
	}
	shca_copy_end(payload->hazard);
	return total;
}

static bool copy_own(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
		     uint32_t length, char *bytes, enum shca_own_copy kind)
{
	struct use use = { copy_range, .stores = kind != SHCA_OWN_LOAD };
	struct shca_payload part;
	uint32_t done = 0;

	shca_payload_slice(payload, offset, length, &part);
	/* A store with no region is to memory that the program has deregistered. */
	if ((!use.stores || (part.count && part.range[0].region)) &&
	    shca_payload_is_trusted(proc->fabric, &part))
		done = shca_payload_copy_trusted(proc, &part, bytes, kind);
	use.bytes = bytes + done;
	return done == length || access_own(proc, payload, offset + done, length - done, &use);
}

static bool is_own_bytes(const struct shca_payload *payload)
{
	return payload->count == 1 && !payload->range[0].region;
}

bool shca_payload_load(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
		       uint32_t length, void *bytes)
{
	if (!is_own_bytes(payload))
		return copy_own(proc, payload, offset, length, bytes, SHCA_OWN_LOAD);
	memcpy(bytes, (const char *)payload->range[0].addr + offset, length);
	return true;
}

bool shca_payload_store(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
			uint32_t length, const void *bytes)
{
	return copy_own(proc, payload, offset, length, (char *)bytes, SHCA_OWN_STORE_IN_ORDER);
}

/* The processor's own prefetching stops at the end of a page. */
static void prefetch_unit(uint64_t addr, uint32_t left)
{
	for (uint32_t at = 0; at < shca_min(left, SCAN_UNIT); at += 64)
		__builtin_prefetch((const char *)addr + at);
}

/* Returns how many of the first bytes @scanner has seen. The cuts are those of scan_range(). */
static uint32_t scan_trusted(struct shca_proc *proc, const struct shca_payload *payload,
			     shca_scanner *scanner, void *argument)
{
	SHCA_OWN_LINE uint8_t bytes[SCAN_UNIT];
	struct shca_payload unit;
	uint32_t done = 0;

	unit.hazard = payload->hazard;
	unit.count = 1;
	for (uint32_t i = 0; i < payload->count; i++) {
		for (struct shca_range rest = payload->range[i]; rest.length;) {
			uint32_t size = shca_min(rest.length, SCAN_UNIT - rest.addr % SCAN_UNIT);

			unit.range[0] = (struct shca_range){ rest.addr, size, rest.region };
			if (shca_payload_copy_trusted(proc, &unit, bytes, SHCA_OWN_LOAD) < size)
				return done;
			rest.addr += size;
			rest.length -= size;
			prefetch_unit(rest.addr, rest.length);
			scanner(argument, done, bytes, size);
			done += size;
		}
	}
	return done;
}

bool shca_payload_scan(struct shca_proc *proc, const struct shca_payload *payload,
		       shca_scanner *scanner, void *argument)
{
	uint32_t length = shca_payload_length(payload), done = 0;

	if (shca_payload_is_trusted(proc->fabric, payload))
		done = scan_trusted(proc, payload, scanner, argument);
	return done == length || access_own(proc, payload, done, length - done,
					    &(struct use){ scan_range, .scanner = scanner,
							   .argument = argument, .first = done });
}
