/*
 * --check's part that watches regions.
 *
 * A card keeps a region's pages whatever happens to its addresses. To see whether those have been
 * unmapped, and perhaps mapped again, the region's first page is locked: a new mapping does not
 * inherit that, and msync() tells in one quick call whether it is still so.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/keys.h"
#include "emulator/runtime/runtime.h"

#define MAX_MARKS 4096
#define AUDIT_PERIOD_NS 20000000ULL

static bool is_locked(uintptr_t page)
{
	int saved = errno;
	bool locked = syscall(SYS_msync, page, 1UL, MS_ASYNC | MS_INVALIDATE) && errno == EBUSY;

	errno = saved;
	return locked;
}

static struct shca_mark *find_key(struct shca_check *check, uint32_t key)
{
	for (size_t i = 0; i < check->mark_count; i++)
		if (check->marks[i].key >> 8 == key >> 8)
			return &check->marks[i];
	return NULL;
}

static struct shca_mark *find_page(struct shca_check *check, uintptr_t page)
{
	for (size_t i = 0; i < check->mark_count; i++)
		if (check->marks[i].page == page)
			return &check->marks[i];
	return NULL;
}

static void audit(struct shca_fabric *fabric, struct shca_mark *mark)
{
	if (!mark->page || is_locked(mark->page))
		return;
	mark->page = 0;
	shca_key_newly_found(shca_key_entry(fabric, mark->key), SHCA_FOUND_STALE);
}

static void report_findings(struct shca_host *host, uint32_t key)
{
	struct shca_key *entry = shca_key_entry(host->fabric, key);
	uint8_t found = atomic_load(&entry->findings);

	if (found & SHCA_FOUND_STALE_USED && shca_key_newly_found(entry, SHCA_FOUND_STALE_REPORTED))
		shca_check_bug(
			host,
			"a peer or a receive has used region %#x after its memory was unmapped or "
			"replaced. A card would use the old pages. Deregister memory before you "
			"free it.",
			key);
	if (found & SHCA_FOUND_LKEY_USED && shca_key_newly_found(entry, SHCA_FOUND_LKEY_REPORTED))
		shca_check_bug(host,
			       "a peer has used lkey %#x as an rkey. The two are equal on mlx5, "
			       "but not on "
			       "every card. Send the peer mr->rkey.",
			       key);
}

static void mark_page(struct shca_host *host, struct shca_check *check, struct shca_mark *mark,
		      uintptr_t page)
{
	struct shca_mark *other;

	/* Locking the page again would make an older region that has lost it look sound. */
	while ((other = find_page(check, page)) && !is_locked(page))
		audit(host->fabric, other);
	if (other)
		mark->locked_here = other->locked_here;
	else if (!is_locked(page))
		mark->locked_here = !syscall(SYS_mlock2, page, 1UL, MLOCK_ONFAULT);
	mark->page = is_locked(page) ? page : 0;
}

void shca_check_watch(struct shca_host *host, uint32_t key)
{
	struct shca_check *check = &shca_runtime_of(host)->check;
	const struct shca_grant *grant = &shca_key_entry(host->fabric, key)->grant;
	int saved = errno;

	if (!host->auditor)
		return;
	pthread_mutex_lock(&check->lock);
	if (!check->marks)
		check->marks = calloc(MAX_MARKS, sizeof(*check->marks));
	if (check->marks && check->mark_count < MAX_MARKS) {
		struct shca_mark mark = { .key = key };

		if (grant->length && !(grant->access & IBV_ACCESS_ON_DEMAND))
			mark_page(host, check, &mark,
				  grant->addr & -(uintptr_t)sysconf(_SC_PAGESIZE));
		check->marks[check->mark_count++] = mark;
	}
	pthread_mutex_unlock(&check->lock);
	errno = saved;
}

void shca_check_unwatch(struct shca_host *host, uint32_t key)
{
	struct shca_check *check = &shca_runtime_of(host)->check;
	struct shca_mark *found, mark;
	int saved = errno;

	if (!host->auditor)
		return;
	report_findings(host, key);
	pthread_mutex_lock(&check->lock);
	found = find_key(check, key);
	if (found) {
		mark = *found;
		*found = check->marks[--check->mark_count];
		if (mark.page && mark.locked_here && !find_page(check, mark.page))
			syscall(SYS_munlock, mark.page, 1UL);
	}
	pthread_mutex_unlock(&check->lock);
	atomic_store(&shca_key_entry(host->fabric, key)->findings, 0);
	errno = saved;
}

bool shca_check_is_stale(struct shca_host *host, uint32_t key)
{
	struct shca_check *check = &shca_runtime_of(host)->check;
	struct shca_mark *mark;

	pthread_mutex_lock(&check->lock);
	mark = find_key(check, key);
	if (mark)
		audit(host->fabric, mark);
	pthread_mutex_unlock(&check->lock);
	return mark && atomic_load(&shca_key_entry(host->fabric, key)->findings) & SHCA_FOUND_STALE;
}

void shca_check_tick(struct shca_host *host, uint64_t *deadline)
{
	struct shca_check *check = &shca_runtime_of(host)->check;
	uint64_t now;

	if (!host->auditor)
		return;
	now = host->system->now();
	pthread_mutex_lock(&check->lock);
	if (now >= check->next_audit) {
		for (size_t i = 0; i < check->mark_count; i++) {
			audit(host->fabric, &check->marks[i]);
			report_findings(host, check->marks[i].key);
		}
		check->next_audit = now + AUDIT_PERIOD_NS;
	}
	*deadline = shca_min(*deadline, check->next_audit);
	pthread_mutex_unlock(&check->lock);
}
