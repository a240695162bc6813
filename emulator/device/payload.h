/*
 * The bytes of a message in registered memory: where its pages are now, and copies to and from this
 * process's own.
 *
 * A card pins a region's pages, so it goes on using them when the program unmaps or protects their
 * addresses. Here the owner moves such pages out of the way, and the region's extents record the
 * new place. Every access to registered memory therefore lies between shca_copy_begin() and
 * shca_copy_end(), or in a section with SHCA_SECTION_IS_COPY, and the owner moves pages only while
 * no copy is under way.
 *
 * Threads: in the section that the payload names. A copy allocates nothing and takes no lock, since
 * a thread that waits for the copy may be inside malloc.
 */
#ifndef SHCA_DEVICE_PAYLOAD_H
#define SHCA_DEVICE_PAYLOAD_H

#include <string.h>

#include "emulator/device/guarded.h"
#include "emulator/device/keys.h"

/* Programs spin on the last word of a message, so that word is stored last, and whole. */
#define SHCA_LAST_WORD sizeof(uint64_t)

static inline void shca_payload_init(struct shca_payload *payload, struct shca_hazard *hazard)
{
	payload->hazard = hazard;
	payload->count = 0;
}

/* Makes @payload name bytes of the library's own. */
static inline void shca_payload_of_bytes(struct shca_payload *payload, struct shca_hazard *hazard,
					 const void *bytes, uint32_t length)
{
	payload->hazard = hazard;
	payload->count = 1;
	payload->range[0] = (struct shca_range){ (uintptr_t)bytes, length, 0 };
}

static inline uint32_t shca_payload_length(const struct shca_payload *payload)
{
	uint32_t length = 0;

	for (uint32_t i = 0; i < payload->count; i++)
		length += payload->range[i].length;
	return length;
}

/* Makes @part the @length bytes of @payload from @offset on. */
void shca_payload_slice(const struct shca_payload *payload, uint32_t offset, uint32_t length,
			struct shca_payload *part);

/* The enum shca_pages bits of the region @key, which may be 0. Valid until the copy ends. */
static inline uint8_t shca_region_pages(struct shca_fabric *fabric, uint32_t key)
{
	return key ? shca_load_relaxed(&shca_key_entry(fabric, key)->pages) : 0;
}

/* The union of those bits over the regions of @payload. */
static inline uint8_t shca_payload_pages(struct shca_fabric *fabric,
					 const struct shca_payload *payload)
{
	uint8_t pages = 0;

	for (uint32_t i = 0; i < payload->count; i++)
		pages |= shca_region_pages(fabric, payload->range[i].region);
	return pages;
}

static inline void shca_copy_end(struct shca_hazard *hazard)
{
	shca_store_release(&hazard->copies, shca_load_relaxed(&hazard->copies) + 1);
}

/* Ask only once the copy has begun. */
static inline bool shca_copy_is_allowed(const struct shca_proc *proc,
					const struct shca_shared_proc *owner)
{
	return shca_likely(!atomic_load(&proc->self->moving_pages) &&
			   !atomic_load(&owner->moving_pages));
}

/* Begins a copy unless this process or @owner is moving pages. */
static inline bool shca_copy_try(const struct shca_proc *proc, struct shca_hazard *hazard,
				 const struct shca_shared_proc *owner)
{
	atomic_store(&hazard->copies, (shca_load_relaxed(&hazard->copies) + 1) | 1);
	if (shca_copy_is_allowed(proc, owner))
		return true;
	shca_copy_end(hazard);
	return false;
}

bool shca_copy_wait(const struct shca_proc *proc, struct shca_hazard *hazard,
		    const struct shca_shared_proc *owner) SHCA_COLD;

/*
 * Begins a copy between this process's memory and @owner's. Returns false if @owner is another
 * process, which has stopped or died while it was moving pages.
 */
static inline bool shca_copy_begin(const struct shca_proc *proc, struct shca_hazard *hazard,
				   const struct shca_shared_proc *owner)
{
	return shca_copy_try(proc, hazard, owner) || shca_copy_wait(proc, hazard, owner);
}

/*
 * May the owner's threads load and store in the region @key, which may be 0, without asking the
 * kernel about its pages each time? Only a raw system call can take plain private pages away
 * unseen, and a guarded copy survives that. A region's first uses are checked all the same. The
 * call counts as a use, from any process.
 */
static inline bool shca_region_is_trusted(struct shca_fabric *fabric, uint32_t key)
{
	_Atomic uint8_t *checks_left = &shca_key_entry(fabric, key)->checks_left;
	uint8_t left = key ? shca_load_relaxed(checks_left) : 0;

	if (shca_likely(!left))
		return !shca_region_pages(fabric, key);
	/* The key may have been withdrawn, and its entry given to another region. */
	if (left != SHCA_NEVER_TRUSTED)
		atomic_compare_exchange_strong(checks_left, &left, left - 1);
	return false;
}

static inline bool shca_payload_is_trusted(struct shca_fabric *fabric,
					   const struct shca_payload *payload)
{
	bool trusted = true;

	for (uint32_t i = 0; i < payload->count; i++)
		trusted &= shca_region_is_trusted(fabric, payload->range[i].region);
	return trusted;
}

/* A guarded copy in the trusted region @key has been declined, so its next uses are checked. */
static inline void shca_region_distrust(struct shca_fabric *fabric, uint32_t key)
{
	uint8_t trusted = 0;

	atomic_compare_exchange_strong(&shca_key_entry(fabric, key)->checks_left, &trusted,
				       SHCA_CHECKED_USES);
}

/*
 * Begins a copy by shca_guarded_copy_own(), unless this process is moving pages, or a fault would
 * end the program. Copy only in regions for which shca_region_pages() then gives 0.
 */
static inline bool shca_own_copy_try(const struct shca_proc *proc, struct shca_hazard *hazard)
{
	if (shca_unlikely(!shca_survives_faults(proc)))
		return false;
	shca_store_relaxed(&hazard->own_copy, 1);
	return shca_copy_try(proc, hazard, proc->self);
}

enum shca_own_copy {
	SHCA_OWN_LOAD,
	SHCA_OWN_STORE,
	SHCA_OWN_STORE_IN_ORDER,
};

/*
 * Copies all of this process's trusted @payload to or from @bytes, with no system call. Returns how
 * many of the first bytes are done, which is fewer if pages are changing or gone, and none on a
 * thread that would not survive a fault.
 */
uint32_t shca_payload_copy_trusted(struct shca_proc *proc, const struct shca_payload *payload,
				   void *bytes, enum shca_own_copy kind);

/* Where bytes of a payload are in their owner's memory now. */
struct shca_location {
	struct iovec iov[SHCA_MAX_SGE];
	uint32_t count;
	uint32_t length; /* the total */
};

/*
 * During a copy. Finds the @length bytes from @offset on, or as many of the first as @location has
 * room for. Stops before a page that could not be set aside.
 */
void shca_payload_locate(struct shca_proc *proc, const struct shca_payload *payload,
			 uint32_t offset, uint32_t length, struct shca_location *location);

/*
 * Copy @length bytes of this process's @payload, from @offset on, to or from @bytes. Both functions
 * begin and end the copy themselves, and return false if the memory is gone.
 */
bool shca_payload_load(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
		       uint32_t length, void *bytes);
bool shca_payload_store(struct shca_proc *proc, const struct shca_payload *payload, uint32_t offset,
			uint32_t length, const void *bytes);

/* Gets @length bytes, which start at @offset in a payload. It must take no lock. */
typedef void shca_scanner(void *argument, uint32_t offset, const uint8_t *bytes, uint32_t length);

/* Shows @scanner all of this process's @payload, cut at the same places each time. */
bool shca_payload_scan(struct shca_proc *proc, const struct shca_payload *payload,
		       shca_scanner *scanner, void *argument);

/* Copies in ascending order, and stores each byte once, which memcpy() does not. */
void shca_copy_in_order(void *to, const void *from, size_t length);

/* As shca_copy_staged(), on a thread that would not survive a fault. */
bool shca_copy_staged_with_care(struct shca_proc *proc, struct shca_hazard *hazard, uint32_t key,
				struct iovec range, void *bytes, bool stores);

/* As shca_copy_staged(), whatever a fault would do. */
static inline bool shca_copy_staged_at_once(struct shca_proc *proc, struct shca_hazard *hazard,
					    uint32_t key, struct iovec range, void *bytes,
					    bool stores)
{
	static const _Atomic uint8_t unregistered;
	bool in_place;

	shca_copy_begin(proc, hazard, proc->self);
	in_place = shca_guarded_copy_short(
		key ? &shca_key_entry(proc->fabric, key)->pages : &unregistered,
		stores ? range.iov_base : bytes, stores ? bytes : range.iov_base, range.iov_len);
	shca_copy_end(hazard);
	return in_place;
}

/*
 * Copies a staged send from @range of the region @key to @bytes, or back if @stores. Returns false
 * unless the region has all its pages in place. Makes system calls only on a thread that would not
 * survive a fault.
 */
static inline bool shca_copy_staged(struct shca_proc *proc, struct shca_hazard *hazard,
				    uint32_t key, struct iovec range, void *bytes, bool stores)
{
	return !key || shca_likely(shca_survives_faults(proc))
		       ? shca_copy_staged_at_once(proc, hazard, key, range, bytes, stores)
		       : shca_copy_staged_with_care(proc, hazard, key, range, bytes, stores);
}

#endif
