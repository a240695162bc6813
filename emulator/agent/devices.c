#include "emulator/agent/devices.h"

#include <endian.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A locally administered OUI. */
#define GUID_PREFIX 0x025348ULL

_Static_assert(2 * (1 + SHCA_INTERFACE_ADDRESSES) <= SHCA_MAX_GIDS, "each address is two GIDs");

static struct shca_gid link_local_gid(uint64_t guid)
{
	struct shca_gid gid = { .raw = { 0xfe, 0x80 } };
	uint64_t interface_id = htobe64(guid);

	memcpy(&gid.raw[8], &interface_id, sizeof(interface_id));
	return gid;
}

/* As on a ConnectX, each address appears for RoCE v1 and then for v2, the link-local one first. */
static void fill_roce_gids(struct shca_device *device, const struct shca_interface *interface)
{
	for (unsigned int i = 0; i < 2 * (1 + interface->address_count); i++) {
		struct shca_gid_entry *entry = &device->gid[i];

		entry->gid = i < 2 ? link_local_gid(device->guid) : interface->address[i / 2 - 1];
		entry->roce_v2 = i % 2;
		memcpy(entry->netdev, interface->name, sizeof(entry->netdev));
	}
}

static void fill_device(struct shca_devices *devices, uint8_t index)
{
	struct shca_device *device = &devices->fabric->device[index];

	snprintf(device->name, sizeof(device->name), "softhca%u", index);
	device->profile = devices->plan.profile[index];
	device->guid = GUID_PREFIX << 40 | (uint64_t)shca_host_identity() << 8 | (index + 1U);
	device->pkey[0] = 0xffff;
	if (devices->plan.link_layer == SHCA_LINK_LAYER_ROCE) {
		fill_roce_gids(device, &devices->interface[index]);
	} else {
		device->lid = SHCA_SM_LID + 1 + index;
		device->gid[0].gid = link_local_gid(device->guid);
	}
}

static int map_memory(struct shca_devices *devices, struct shca_error *error)
{
	if (ftruncate(devices->memory, SHCA_FILE_SIZE))
		return shca_error_set(
			error, errno, "cannot size the fabric's memory file: %m%s",
			errno == EFBIG ? "; it is sparse, but needs ulimit -f unlimited" : "");
	devices->fabric = mmap(NULL, sizeof(struct shca_fabric), PROT_READ | PROT_WRITE, MAP_SHARED,
			       devices->memory, 0);
	if (devices->fabric == MAP_FAILED)
		return shca_error_set(error, errno,
				      "the agent cannot map the fabric's memory: %m; "
				      "is ulimit -v too low?");
	/* A core dump would fill every hole. */
	madvise(devices->fabric, sizeof(struct shca_fabric), MADV_DONTDUMP);
	return 0;
}

int shca_devices_create(struct shca_devices *devices, const struct shca_fabric_plan *plan,
			struct shca_error *error)
{
	int err;

	devices->plan = *plan;
	devices->memory = memfd_create("softhca-fabric", MFD_CLOEXEC);
	if (devices->memory < 0)
		return shca_error_set(error, errno, "cannot create the fabric's memory file: %m");
	err = map_memory(devices, error);
	if (err) {
		close(devices->memory);
		return err;
	}
	devices->fabric->layout_version = SHCA_LAYOUT_VERSION;
	devices->fabric->link_layer = plan->link_layer;
	devices->fabric->device_count = plan->device_count;
	devices->fabric->processes_used = 1;
	shca_host_interfaces(devices->interface, plan->device_count);
	for (uint32_t i = 0; i < plan->device_count; i++)
		fill_device(devices, i);
	return 0;
}

void shca_devices_destroy(struct shca_devices *devices)
{
	munmap(devices->fabric, sizeof(struct shca_fabric));
	close(devices->memory);
}
