/* The risks that --check warns of. None of them is a bug for certain. */
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "emulator/memory/address_space.h"
#include "provider/verbs/objects.h"

/* A file system with no block device keeps its files on a disk too, unless it is one of these. */
static bool is_on_disk(dev_t device)
{
	static const char *const in_memory[] = { "tmpfs", "hugetlbfs", "ramfs", "devtmpfs" };
	FILE *mounts = major(device) ? NULL : fopen("/proc/thread-self/mountinfo", "re");
	bool on_disk = major(device);
	char *line = NULL, name[32], type[32];
	size_t room = 0;

	if (!mounts)
		return on_disk;
	snprintf(name, sizeof(name), " 0:%u ", minor(device));
	/* A memfd and anonymous shared memory are on mounts that are not listed. */
	while (!on_disk && getline(&line, &room, mounts) > 0) {
		const char *rest = strstr(line, " - ");

		on_disk = strstr(line, name) && rest && sscanf(rest, " - %31s", type) == 1;
		for (size_t i = 0; on_disk && i < SHCA_ARRAY_SIZE(in_memory); i++)
			on_disk = strcmp(type, in_memory[i]) != 0;
	}
	free(line);
	fclose(mounts);
	return on_disk;
}

/* See writable_file_mapping_allowed() in Linux's mm/gup.c. */
void shca_warn_of_disk_mapping(struct shca_context *context, const struct shca_grant *grant)
{
	uintptr_t end = grant->addr + grant->length;
	const struct shca_area *area;
	struct shca_areas areas;

	if (!shca_checks(context->proc, SHCA_DISK_MAPPING) ||
	    !shca_areas_open(&areas, &context->runtime->memory.maps.file, true))
		return;
	area = shca_areas_find(&areas, grant->addr);
	while (area && area->start < end && !(area->shared && is_on_disk(area->device)))
		area = shca_areas_find(&areas, area->end);
	if (area && area->start < end)
		shca_check_warn(
			context->proc, SHCA_DISK_MAPPING,
			"[%#" PRIx64 ", +%" PRIu64 ") is registered for writing, but is a "
			"shared mapping of %.160s. From Linux 6.5 on, ibv_reg_mr() would "
			"fail with EFAULT. Put the file on tmpfs, or use IBV_ACCESS_ON_DEMAND.",
			grant->addr, grant->length, area->name);
	shca_areas_close(&areas);
}

void shca_warn_of_pinning(struct shca_context *context, const struct shca_grant *grant, bool pins)
{
	static _Atomic uint64_t pinned;
	static _Atomic bool warned;
	uint64_t page = sysconf(_SC_PAGESIZE), total;
	uint64_t size = shca_align_up(grant->addr % page + grant->length, page);
	struct rlimit limit;

	if (!shca_is_checked(context->proc) || grant->access & IBV_ACCESS_ON_DEMAND)
		return;
	total = atomic_fetch_add(&pinned, pins ? size : -size) + size;
	if (pins && !getrlimit(RLIMIT_MEMLOCK, &limit) && total > limit.rlim_cur &&
	    !shca_is_capable(CAP_IPC_LOCK) && !atomic_exchange(&warned, true))
		shca_check_warn(
			context->proc, SHCA_MEMLOCK,
			"%" PRIu64 " KiB are registered, but RLIMIT_MEMLOCK is %" PRIu64
			" KiB. On a card, ibv_reg_mr() would fail with ENOMEM. Raise `ulimit -l`.",
			total / 1024, (uint64_t)limit.rlim_cur / 1024);
}

void shca_warn_of_leaks(struct shca_context *context)
{
	struct shca_error leaks = { "" };

	if (!shca_is_checked(context->proc))
		return;
	for (size_t kind = 0; kind < SHCA_RESOURCE_KINDS; kind++)
		if (context->count[kind])
			shca_error_append(&leaks, "%s%s: %u", leaks.text[0] ? ", " : "",
					  shca_resource_name(kind), context->count[kind]);
	if (leaks.text[0])
		shca_check_warn(context->proc, SHCA_OBJECTS_LEFT,
				"%s was closed with objects left (%s). Destroy them first.",
				context->device->name, leaks.text);
}
