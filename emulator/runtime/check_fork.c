/*
 * --check's part that watches fork().
 *
 * After ibv_fork_init(), libibverbs keeps registered pages from a child, with whatever else lies in
 * them. It does not tell the plug-in, so the kernel is asked which pages those are.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/keys.h"
#include "emulator/runtime/runtime.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards `watched`, and keeps it alive */
static struct shca_host *watched;

/* Warns of a region that starts or ends inside a page of [@start, @end). */
static bool warn_of_part(struct shca_host *host, uintptr_t start, uintptr_t end)
{
	struct shca_check *check = &shca_runtime_of(host)->check;
	uintptr_t page = sysconf(_SC_PAGESIZE), edge = 0;
	uint32_t key = 0;

	pthread_mutex_lock(&check->lock);
	for (size_t i = 0; i < check->mark_count && !key; i++) {
		const struct shca_grant *grant =
			&shca_key_entry(host->fabric, check->marks[i].key)->grant;

		edge = grant->addr % page ? grant->addr : grant->addr + grant->length;
		if (edge % page && edge >= start && edge < end)
			key = check->marks[i].key;
	}
	pthread_mutex_unlock(&check->lock);
	if (key)
		shca_explain(host, SHCA_LEVEL_WARNING, NULL, 0,
			     "check: warning: region %#x is only a part of the page at %#" PRIxPTR
			     ", but after ibv_fork_init() a forked child loses the whole page. "
			     "Register memory that is aligned to pages at both ends.",
			     key, edge - edge % page);
	return key;
}

static bool warn_of_lost_pages(struct shca_host *host)
{
	FILE *maps = fopen("/proc/self/smaps", "re");
	uintptr_t start = 0, end = 0;
	char *line = NULL, *rest;
	bool warned = false;
	size_t room = 0;

	while (maps && !warned && getline(&line, &room, maps) > 0) {
		uintptr_t number = strtoull(line, &rest, 16);

		if (*rest == '-') {
			start = number;
			end = strtoull(rest + 1, NULL, 16);
		} else if (!strncmp(line, "VmFlags:", strlen("VmFlags:")) && strstr(line, " dc")) {
			warned = warn_of_part(host, start, end);
		}
	}
	free(line);
	if (maps)
		fclose(maps);
	return warned;
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
}

static void in_parent(void)
{
	int saved = errno;

	if (watched && warn_of_lost_pages(watched))
		watched = NULL;
	pthread_mutex_unlock(&lock);
	errno = saved;
}

static void in_child(void)
{
	watched = NULL;
	pthread_mutex_unlock(&lock);
}

/* Early, so that `lock` is taken after the runtime's, as it is when the watch changes. */
static __attribute__((constructor)) void add_handlers(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

void shca_check_watch_forks(struct shca_host *host, bool on)
{
	pthread_mutex_lock(&lock);
	if (on || watched == host)
		watched = on ? host : NULL;
	pthread_mutex_unlock(&lock);
}
