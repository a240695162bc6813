/*
 * Memory keys: the fabric-wide table that every access is checked against.
 *
 * Ownership: an entry belongs to the process that took it, which serialises its own changes. A
 *            peer's only change is to invalidate a type 2 window.
 * Threads:   checks take no lock. Their result holds until the end of the caller's section.
 */
#ifndef SHCA_DEVICE_KEYS_H
#define SHCA_DEVICE_KEYS_H

#include "emulator/device/proc.h"

#define SHCA_ACCESS_REMOTE                                                                         \
	(IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)

/*
 * Under --check, this bit is in the keys of a region with IBV_ACCESS_RELAXED_ORDERING, so that a
 * requester on any host knows which of its writes it may reorder.
 */
#define SHCA_KEY_RELAXED (1U << (SHCA_KEY_INDEX_BITS + 8))

/* Values of a key's `checks_left`. */
#define SHCA_CHECKED_USES 64
#define SHCA_NEVER_TRUSTED UINT8_MAX

/* One access through a key. */
struct shca_access {
	uint32_t key;
	uint32_t needs; /* enum ibv_access_flags; with a remote right, `key` is an rkey */
	uint64_t iova;
	uint64_t length;
	uint64_t pd;
	uint32_t qpn; /* remote accesses only: the responder's QP */
};

/* The memory that an access resolves to. */
struct shca_span {
	uint64_t addr;
	uint32_t region; /* the key of the region that has those pages */
};

static inline uint32_t shca_key_index(uint32_t key)
{
	return (key >> 8) % SHCA_MAX_KEYS;
}

static inline struct shca_key *shca_key_entry(struct shca_fabric *fabric, uint32_t key)
{
	return &fabric->key[shca_key_index(key)];
}

/* Returns the key that the entry of @key is valid for now, or 0. */
static inline uint32_t shca_key_current(struct shca_fabric *fabric, uint32_t key)
{
	return (uint32_t)atomic_load(&shca_key_entry(fabric, key)->version);
}

/* What --check has found out about a region. */
enum shca_key_finding {
	SHCA_FOUND_STALE = 1 << 0, /* some of its pages have been unmapped, discarded or moved */
	SHCA_FOUND_STALE_USED = 1 << 1,
	SHCA_FOUND_STALE_REPORTED = 1 << 2,
	SHCA_FOUND_LKEY_USED = 1 << 3, /* as an rkey */
	SHCA_FOUND_LKEY_REPORTED = 1 << 4,
	SHCA_FOUND_MARKED = 1 << 5,  /* see emulator/instrument/check/marks.h */
	SHCA_FOUND_WATCHED = 1 << 6, /* the region's owner is under --check */
};

/* Records @finding. Returns false if it was recorded already. */
static inline bool shca_key_newly_found(struct shca_key *entry, enum shca_key_finding finding)
{
	return !(atomic_fetch_or(&entry->findings, finding) & finding);
}

/* Returns a key that grants nothing yet, or 0 if the fabric has none left. */
uint32_t shca_key_create(struct shca_proc *proc, enum shca_key_kind kind, uint16_t device);
/* Makes @key valid, in place of whatever its entry granted. The key's tag may be new. */
void shca_key_grant(struct shca_proc *proc, uint32_t key, const struct shca_grant *grant);
/* Makes the entry of @key invalid. Accesses that are under way go on until shca_quiesce(). */
void shca_key_revoke(struct shca_fabric *fabric, uint32_t key);
/* Frees an entry, after shca_key_revoke() and shca_quiesce(). */
void shca_key_destroy(struct shca_proc *proc, uint32_t key);

/* Copies what @key grants. Returns false if it is not valid. */
bool shca_key_read(struct shca_fabric *fabric, uint32_t key, struct shca_grant *grant);

static inline bool shca_grant_covers(const struct shca_grant *grant,
				     const struct shca_access *access)
{
	uint64_t offset = access->iova - grant->iova;

	return access->iova >= grant->iova && offset <= grant->length &&
	       access->length <= grant->length - offset;
}

/*
 * The usual case of shca_key_check(): returns true and @span if a region, not under --check, allows
 * the access. After false, shca_key_check() has to decide.
 */
static inline bool shca_key_plainly_allows(struct shca_fabric *fabric,
					   const struct shca_access *access, struct shca_span *span)
{
	struct shca_key *entry = shca_key_entry(fabric, access->key);
	uint64_t version = atomic_load(&entry->version);

	if (shca_unlikely(!access->key || (uint32_t)version != access->key ||
			  entry->kind != SHCA_KEY_REGION ||
			  shca_load_relaxed(&entry->findings) & SHCA_FOUND_WATCHED ||
			  entry->grant.pd != access->pd || access->needs & ~entry->grant.access ||
			  !shca_grant_covers(&entry->grant, access)))
		return false;
	*span = (struct shca_span){ .addr = entry->grant.addr + (access->iova - entry->grant.iova),
				    .region = access->key };
	atomic_thread_fence(memory_order_acquire);
	return shca_likely(shca_load_relaxed(&entry->version) == version);
}

/* Returns SHCA_OK and @span, or SHCA_LOCAL_KEY, _RIGHTS or _BOUNDS and @cause. */
enum shca_status shca_key_check(struct shca_fabric *fabric, const struct shca_access *access,
				struct shca_span *span, struct shca_cause *cause);

/* Checks one SGE of a work request, and appends the memory that it names to @payload. */
enum shca_status shca_key_add_sge(struct shca_fabric *fabric, const struct shca_sge *sge,
				  uint64_t pd, uint32_t needs, struct shca_payload *payload,
				  struct shca_cause *cause);

/* Only a type 2 window of @pd that was bound through the QP @qpn can be invalidated. */
bool shca_key_can_invalidate(struct shca_fabric *fabric, uint32_t key, uint64_t pd, uint32_t qpn,
			     struct shca_cause *cause);

#endif
