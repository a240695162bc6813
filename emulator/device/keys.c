#include "emulator/device/keys.h"

#include <inttypes.h>

#include "emulator/device/cause.h"

#define CHANGE (1ULL << 32)
/* Under --check an rkey differs from its lkey. Both still work, so that the program can go on. */
#define FLIP 0x6b /* not a change that a test of wrong keys would make */

uint32_t shca_key_create(struct shca_proc *proc, enum shca_key_kind kind, uint16_t device)
{
	uint32_t index = shca_pool_take(&proc->keys);
	struct shca_key *entry = &proc->fabric->key[index];

	if (!index)
		return 0;
	shca_store_relaxed(&entry->owner, proc->index);
	shca_store_relaxed(&entry->kind, kind);
	entry->device = device;
	entry->flip = shca_checks(proc, SHCA_DISTINCT_RKEY) && kind == SHCA_KEY_REGION ? FLIP : 0;
	shca_store_relaxed(&entry->export, 0);
	shca_store_relaxed(&entry->pages, 0);
	shca_store_relaxed(&entry->checks_left, SHCA_NEVER_TRUSTED);
	shca_store_relaxed(&entry->findings, shca_is_checked(proc) ? SHCA_FOUND_WATCHED : 0);
	return index << 8 | entry->next_tag++;
}

void shca_key_revoke(struct shca_fabric *fabric, uint32_t key)
{
	_Atomic uint64_t *version = &shca_key_entry(fabric, key)->version;

	atomic_store(version, (shca_load_relaxed(version) & -CHANGE) + CHANGE);
}

void shca_key_grant(struct shca_proc *proc, uint32_t key, const struct shca_grant *grant)
{
	struct shca_key *entry = shca_key_entry(proc->fabric, key);

	shca_key_revoke(proc->fabric, key);
	/* A reader that sees any of the new grant must also see that the version has changed. */
	atomic_thread_fence(memory_order_release);
	entry->grant = *grant;
	shca_store_relaxed(&entry->next_tag, key + 1);
	shca_store_release(&entry->version, (shca_load_relaxed(&entry->version) & -CHANGE) | key);
}

void shca_key_destroy(struct shca_proc *proc, uint32_t key)
{
	shca_store_relaxed(&shca_key_entry(proc->fabric, key)->kind, SHCA_KEY_FREE);
	shca_pool_give(&proc->keys, shca_key_index(key));
}

bool shca_key_read(struct shca_fabric *fabric, uint32_t key, struct shca_grant *grant)
{
	struct shca_key *entry = shca_key_entry(fabric, key);
	uint64_t version;

	do {
		version = atomic_load(&entry->version);
		if (!key || ((uint32_t)version != key && (uint32_t)version != (key ^ entry->flip)))
			return false;
		*grant = entry->grant;
		atomic_thread_fence(memory_order_acquire);
	} while (shca_load_relaxed(&entry->version) != version);
	return true;
}

static const char *key_name(const struct shca_access *access)
{
	return access->needs & SHCA_ACCESS_REMOTE ? "rkey" : "lkey";
}

static SHCA_COLD enum shca_status
unknown_key(struct shca_fabric *fabric, const struct shca_access *access, struct shca_cause *cause)
{
	const struct shca_key *entry = shca_key_entry(fabric, access->key);
	const char *why = "is not the key of any region or window";

	if (entry->kind == SHCA_KEY_WINDOW_1 || entry->kind == SHCA_KEY_WINDOW_2)
		why = "names a memory window that is not bound, or is bound with another key";
	else if (entry->owner && (uint8_t)(entry->next_tag - access->key - 1) < 8)
		why = "is no longer valid: its region has been deregistered";
	shca_cause_set(cause, "%s %#x %s. Use the key of a region that is registered now.",
		       key_name(access), access->key, why);
	return SHCA_LOCAL_KEY;
}

static SHCA_COLD enum shca_status out_of_bounds(struct shca_fabric *fabric,
						const struct shca_access *access,
						const struct shca_grant *grant,
						struct shca_cause *cause)
{
	const struct shca_key *entry = shca_key_entry(fabric, access->key);
	bool early = access->iova < grant->iova;
	const char *advice =
		grant->access & IBV_ACCESS_ZERO_BASED && grant->iova
			? "mlx5 ignores IBV_ACCESS_ZERO_BASED: use ibv_reg_mr_iova() with iova 0."
			: "Check the address, or register a larger region.";

	shca_cause_set(cause,
		       "[%#" PRIx64 ", +%" PRIu64 ") %s %" PRIu64 " B %s %s %s %#x [%#" PRIx64
		       ", +%" PRIu64 ") of %s. %s",
		       access->iova, access->length, early ? "starts" : "ends",
		       early ? grant->iova - access->iova
			     : access->iova - grant->iova + access->length - grant->length,
		       early ? "before" : "past",
		       entry->kind == SHCA_KEY_REGION ? "region" : "window", key_name(access),
		       access->key, grant->iova, grant->length, SHCA_WHO(fabric, entry->owner),
		       advice);
	return SHCA_LOCAL_BOUNDS;
}

static SHCA_COLD enum shca_status misplaced_key(struct shca_fabric *fabric,
						const struct shca_access *access, const char *why,
						struct shca_cause *cause)
{
	shca_cause_set(cause, "%s %#x of %s %s.", key_name(access), access->key,
		       SHCA_WHO(fabric, shca_key_entry(fabric, access->key)->owner), why);
	return SHCA_LOCAL_KEY;
}

static void log_store(struct shca_store_log *log, uint64_t addr, uint64_t length)
{
	uint32_t at = atomic_fetch_add(&log->count, 1) % SHCA_LOGGED_STORES;

	shca_store_relaxed(&log->store[at].addr, addr);
	atomic_store(&log->store[at].length, length);
}

static void note_use(struct shca_fabric *fabric, const struct shca_access *access,
		     const struct shca_span *span)
{
	struct shca_key *entry = shca_key_entry(fabric, span->region);
	struct shca_shared_proc *owner = &fabric->process[entry->owner % SHCA_MAX_PROCESSES];
	bool news = false;

	if (atomic_load(&entry->findings) & SHCA_FOUND_STALE)
		news |= shca_key_newly_found(entry, SHCA_FOUND_STALE_USED);
	if (access->needs & SHCA_ACCESS_REMOTE && entry->flip &&
	    shca_key_current(fabric, span->region) == access->key)
		news |= shca_key_newly_found(entry, SHCA_FOUND_LKEY_USED);
	if (news)
		atomic_store(&owner->has_findings, true);
	if (access->needs & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
		log_store(&owner->store_log, span->addr, access->length);
}

enum shca_status shca_key_check(struct shca_fabric *fabric, const struct shca_access *access,
				struct shca_span *span, struct shca_cause *cause)
{
	const struct shca_key *entry = shca_key_entry(fabric, access->key);
	struct shca_grant grant;

	if (shca_key_plainly_allows(fabric, access, span))
		return SHCA_OK;
	if (!shca_key_read(fabric, access->key, &grant))
		return unknown_key(fabric, access, cause);
	if (grant.pd != access->pd)
		return misplaced_key(fabric, access,
				     "belongs to another protection domain than the QP or SRQ that "
				     "uses it",
				     cause);
	if (entry->kind != SHCA_KEY_REGION && !(access->needs & SHCA_ACCESS_REMOTE))
		return misplaced_key(fabric, access, "is a memory window, which only peers can use",
				     cause);
	if (grant.qpn && grant.qpn != access->qpn)
		return misplaced_key(fabric, access,
				     "is a type 2 window that was bound through another QP", cause);
	if (access->needs & ~grant.access) {
		shca_cause_set(cause, "%s %#x of %s does not grant %s. Add it to the access flags.",
			       key_name(access), access->key, SHCA_WHO(fabric, entry->owner),
			       shca_access_name(access->needs & ~grant.access));
		return SHCA_LOCAL_RIGHTS;
	}
	if (entry->kind == SHCA_KEY_REGION && shca_load_relaxed(&entry->pages) & SHCA_PAGES_NULL) {
		*span = (struct shca_span){ access->needs ? SHCA_NULL_SINK : 0, access->key };
		return SHCA_OK;
	}
	if (!shca_grant_covers(&grant, access))
		return out_of_bounds(fabric, access, &grant, cause);
	span->addr = grant.addr + (access->iova - grant.iova);
	span->region = entry->kind == SHCA_KEY_REGION ? access->key : entry->region;
	if (shca_load_relaxed(&shca_key_entry(fabric, span->region)->findings) & SHCA_FOUND_WATCHED)
		note_use(fabric, access, span);
	return SHCA_OK;
}

enum shca_status shca_key_add_sge(struct shca_fabric *fabric, const struct shca_sge *sge,
				  uint64_t pd, uint32_t needs, struct shca_payload *payload,
				  struct shca_cause *cause)
{
	struct shca_access access = {
		.key = sge->lkey, .needs = needs, .iova = sge->addr, .length = sge->length, .pd = pd
	};
	struct shca_span span = { 0 };
	enum shca_status status = shca_key_check(fabric, &access, &span, cause);

	if (status != SHCA_OK)
		return status;
	payload->range[payload->count++] =
		(struct shca_range){ span.addr, sge->length, span.region };
	return SHCA_OK;
}

bool shca_key_can_invalidate(struct shca_fabric *fabric, uint32_t key, uint64_t pd, uint32_t qpn,
			     struct shca_cause *cause)
{
	struct shca_grant grant;
	const char *why;

	if (!shca_key_read(fabric, key, &grant))
		why = "is not valid";
	else if (shca_key_entry(fabric, key)->kind != SHCA_KEY_WINDOW_2)
		why = "is not a type 2 memory window";
	else if (grant.pd != pd)
		why = "belongs to another protection domain";
	else if (grant.qpn != qpn)
		why = "is a window that was bound through another QP";
	else
		return true;
	shca_cause_set(cause, "the key to invalidate, %#x, %s.", key, why);
	return false;
}
