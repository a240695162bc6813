#include "emulator/memory/exports.h"

#include <errno.h>

#include "emulator/device/guarded.h"
#include "emulator/device/peer_mappings.h"
#include "emulator/memory/memory.h"
#include "emulator/memory/shared_files.h"

int shca_exports_start(struct shca_memory *memory, const struct shca_settings *settings)
{
	struct shca_exports *exports = &memory->exports;

	pthread_mutex_init(&exports->lock, NULL);
	if (settings->map_memory == SHCA_MAP_MEMORY_OFF)
		exports->unmapped = SHCA_ACCESS_PATH_OFF;
	else if (settings->link == SHCA_LINK_CHOICE_SOCKET)
		exports->unmapped = SHCA_ACCESS_PATH_SOCKET;
	else if (settings->check)
		exports->unmapped = SHCA_ACCESS_PATH_CHECKED;
	else if (!shca_guarded_is_available())
		exports->unmapped = SHCA_ACCESS_PATH_UNSUPPORTED;
	else
		return shca_peer_mappings_enable(memory->proc);
	return 0;
}

static bool is_export_of(const struct shca_exported_range *range, const struct shca_area *area)
{
	return range->file.inode == area->inode && range->file.device == area->device &&
	       range->addr == area->start && range->length == area->end - area->start &&
	       range->offset == area->offset;
}

/* Returns the index of the exported range for @area, or of a free one, or SHCA_EXPORTS. */
static size_t find_export(const struct shca_exports *exports, const struct shca_area *area)
{
	size_t vacant = SHCA_EXPORTS;

	for (size_t i = SHCA_EXPORTS; i--;) {
		if (!exports->regions[i])
			vacant = i;
		else if (is_export_of(&exports->range[i], area))
			return i;
	}
	return vacant;
}

static enum shca_access_path attach_locked(struct shca_memory *memory, struct shca_key *key,
					   const struct shca_area *area)
{
	struct shca_exports *exports = &memory->exports;
	struct shca_shared_proc *self = memory->proc->self;
	size_t index = find_export(exports, area);

	if (index == SHCA_EXPORTS)
		return SHCA_ACCESS_PATH_TOO_MANY;
	if (!exports->regions[index]) {
		struct shca_exported_range *range = &exports->range[index];

		*range = (struct shca_exported_range){ .addr = area->start,
						       .length = area->end - area->start,
						       .offset = area->offset };
		if (!shca_open_area_file(area, &range->file))
			return SHCA_ACCESS_PATH_NO_FILE;
		/* Whoever sees the new range sees that the last one has been withdrawn. */
		atomic_thread_fence(memory_order_release);
		self->export[index].range = *range;
		atomic_store(&self->export[index].serial, self->serial << 32 | ++exports->serial);
	}
	exports->regions[index]++;
	key->export = index + 1;
	return SHCA_ACCESS_PATH_SHARED;
}

static enum shca_access_path attach(struct shca_memory *memory, struct shca_key *key,
				    const struct shca_grant *grant, struct shca_areas *areas)
{
	const struct shca_area *area = shca_areas_find(areas, grant->addr);
	enum shca_access_path access_path;

	if (!area || area->start > grant->addr || area->end < grant->addr + grant->length)
		return SHCA_ACCESS_PATH_SCATTERED;
	if (!area->shared)
		return SHCA_ACCESS_PATH_PRIVATE;
	if (!(area->rights & PROT_WRITE))
		return SHCA_ACCESS_PATH_READ_ONLY;
	pthread_mutex_lock(&memory->exports.lock);
	access_path = attach_locked(memory, key, area);
	pthread_mutex_unlock(&memory->exports.lock);
	return access_path;
}

void shca_export_attach(struct shca_memory *memory, struct shca_key *key,
			const struct shca_grant *grant, bool is_private)
{
	struct shca_areas areas;
	int saved = errno;

	if (!memory->proc->peer_mappings) {
		key->access_path = memory->exports.unmapped;
	} else if (grant->access & IBV_ACCESS_ON_DEMAND) {
		key->access_path = SHCA_ACCESS_PATH_ON_DEMAND;
	} else if (is_private) {
		key->access_path = SHCA_ACCESS_PATH_PRIVATE;
	} else {
		key->access_path = shca_areas_open(&areas, &memory->maps.file, true)
					   ? attach(memory, key, grant, &areas)
					   : SHCA_ACCESS_PATH_FAILED;
		shca_areas_close(&areas);
	}
	errno = saved;
}

void shca_export_detach(struct shca_memory *memory, struct shca_key *key)
{
	struct shca_exports *exports = &memory->exports;
	size_t index = atomic_exchange(&key->export, 0);

	if (!index--)
		return;
	pthread_mutex_lock(&exports->lock);
	if (!--exports->regions[index]) {
		atomic_store(&memory->proc->self->export[index].serial, 0);
		shca_descriptor_close(&exports->range[index].file);
		shca_peer_mappings_recall(memory->proc, &memory->proc->self->export[index]);
	}
	pthread_mutex_unlock(&exports->lock);
}

void shca_exports_forked(struct shca_memory *memory)
{
	for (size_t i = 0; i < SHCA_EXPORTS; i++)
		shca_descriptor_close(&memory->exports.range[i].file);
}
