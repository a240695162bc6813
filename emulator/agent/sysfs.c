#include "emulator/agent/sysfs.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "emulator/agent/cm/abi.h"
#include "emulator/agent/cm/cm.h"
#include "emulator/agent/port_files.h"

#define PCI_VENDOR 0x5348
/* System image GUID, reliable connection management, and extended speeds. */
#define PORT_CAPABILITIES 0x00014800
#define ROCE_PORT_CAPABILITIES 0x04010000

/* Writes @size bytes as groups of four hex digits, as GUIDs and GIDs are shown. */
static void put_groups(struct shca_folder folder, const char *name, const uint8_t *bytes,
		       size_t size)
{
	char text[48];
	int used = 0;

	for (size_t i = 0; i < size; i += 2)
		used += snprintf(text + used, sizeof(text) - used, "%s%02x%02x", i ? ":" : "",
				 bytes[i], bytes[i + 1]);
	shca_folder_put(folder, name, "%s", text);
}

static void fill_tables(struct shca_folder port, const struct shca_device *device)
{
	struct shca_folder gids = shca_folder_make(port, "gids");
	struct shca_folder types = shca_folder_make(port, "gid_attrs/types");
	struct shca_folder ndevs = shca_folder_make(port, "gid_attrs/ndevs");
	struct shca_folder pkeys = shca_folder_make(port, "pkeys");
	char name[12];

	for (unsigned int i = 0; i < SHCA_MAX_GIDS; i++) {
		const struct shca_gid_entry *entry = &device->gid[i];

		snprintf(name, sizeof(name), "%u", i);
		put_groups(gids, name, entry->gid.raw, sizeof(entry->gid));
		shca_folder_put(types, name, "%s", entry->roce_v2 ? "RoCE v2" : "IB/RoCE v1");
		if (entry->netdev[0])
			shca_folder_put(ndevs, name, "%s", entry->netdev);
	}
	for (unsigned int i = 0; i < SHCA_MAX_PKEYS; i++) {
		snprintf(name, sizeof(name), "%u", i);
		shca_folder_put(pkeys, name, "0x%04x", device->pkey[i]);
	}
	shca_folder_close(gids);
	shca_folder_close(types);
	shca_folder_close(ndevs);
	shca_folder_close(pkeys);
}

static void fill_port(struct shca_folder port, const struct shca_device *device, bool roce)
{
	shca_folder_put(port, "rate", "100 Gb/sec (4X EDR)");
	shca_folder_put(port, "link_layer", "%s", roce ? "Ethernet" : "InfiniBand");
	shca_folder_put(port, "lid", "0x%x", device->lid);
	shca_folder_put(port, "lid_mask_count", "0");
	shca_folder_put(port, "sm_lid", "0x%x", roce ? 0 : SHCA_SM_LID);
	shca_folder_put(port, "sm_sl", "0");
	shca_folder_put(port, "cap_mask", "0x%08x",
			roce ? ROCE_PORT_CAPABILITIES : PORT_CAPABILITIES);
	fill_tables(port, device);
}

static void fill_node(struct shca_folder node, const struct shca_device *device)
{
	uint64_t guid = htobe64(device->guid);
	char host[41] = "";

	gethostname(host, sizeof(host) - 1);
	shca_folder_put(node, "node_type", "1: CA");
	put_groups(node, "node_guid", (const uint8_t *)&guid, sizeof(guid));
	put_groups(node, "sys_image_guid", (const uint8_t *)&guid, sizeof(guid));
	shca_folder_put(node, "node_desc", "%s %s", host, device->name);
	shca_folder_put(node, "fw_ver", "%s", device->profile.fw_ver);
	shca_folder_put(node, "hw_rev", "%x", device->profile.hw_ver);
	shca_folder_put(node, "hca_type", "%s", device->profile.name);
	shca_folder_put(node, "board_id", "%s", device->profile.board_id);
}

/* Every CPU is local: a mask in groups of 32 bits, the highest first. */
static void put_local_cpus(struct shca_folder function)
{
	long cpus = (long)shca_min(shca_max(sysconf(_SC_NPROCESSORS_CONF), 1), 8192);
	char mask[8192 / 32 * 9 + 1];
	int used = snprintf(mask, sizeof(mask), "%x", UINT32_MAX >> (31 - (cpus - 1) % 32));

	for (long group = (cpus - 1) / 32; group > 0; group--)
		used += snprintf(mask + used, sizeof(mask) - used, ",ffffffff");
	shca_folder_put(function, "local_cpus", "%s", mask);
	shca_folder_put(function, "local_cpulist", cpus > 1 ? "0-%ld" : "%ld", cpus - 1);
}

/* No PCI modalias and no `subsystem` link: they would draw in real drivers and bus scans. */
static void fill_function(struct shca_folder function, const struct shca_device *device,
			  const struct shca_interface *interface)
{
	struct shca_folder net = shca_folder_make(function, "net/%s", interface->name);

	shca_folder_put(net, "dev_id", "0x0");
	shca_folder_put(net, "dev_port", "0");
	shca_folder_close(net);
	shca_folder_put(function, "modalias", "softhca:%s", device->profile.name);
	shca_folder_put(function, "vendor", "0x%04x", PCI_VENDOR);
	shca_folder_put(function, "device", "0x%04x", device->profile.vendor_part_id & 0xffff);
	shca_folder_put(function, "numa_node", "-1");
	shca_folder_put(function, "current_link_width", "16");
	shca_folder_put(function, "current_link_speed", "16.0 GT/s PCIe");
	shca_folder_link(function, "driver", "../../../bus/pci/drivers/softhca");
	put_local_cpus(function);
}

/* The node is /dev/null; provider/preload/uverbs.c says why. */
static void add_verbs_node(struct shca_folder root, const char *function, const char *device,
			   uint32_t index)
{
	struct shca_folder verbs =
		shca_folder_make(root, "sys/%s/infiniband_verbs/uverbs%u", function, index);
	struct stat null = { 0 };
	char path[64];

	stat("/dev/null", &null);
	shca_folder_put(verbs, "ibdev", "%s", device);
	shca_folder_put(verbs, "abi_version", "1");
	shca_folder_put(verbs, "dev", "%u:%u", major(null.st_rdev), minor(null.st_rdev));
	shca_folder_link(verbs, "device", "../../..%s", strrchr(function, '/'));
	shca_folder_close(verbs);
	snprintf(path, sizeof(path), "sys/class/infiniband_verbs/uverbs%u", index);
	shca_folder_link(root, path, "../../%s/infiniband_verbs/uverbs%u", function, index);
	snprintf(path, sizeof(path), "dev/infiniband/uverbs%u", index);
	shca_folder_link(root, path, "/dev/null");
}

static struct shca_counter_files *add_device(struct shca_folder root,
					     const struct shca_devices *devices, uint32_t index)
{
	static const struct timespec fixed_time[2];
	const struct shca_device *device = &devices->fabric->device[index];
	struct shca_folder function, node, port;
	struct shca_counter_files *counters;
	char path[64], link[64];

	snprintf(path, sizeof(path),
		 "devices/pci" SHCA_PCI_DOMAIN ":00/" SHCA_PCI_DOMAIN ":00:%02x.0", index);
	function = shca_folder_make(root, "sys/%s", path);
	node = shca_folder_make(function, "infiniband/%s", device->name);
	port = shca_folder_make(node, "ports/1");
	fill_function(function, device, &devices->interface[index]);
	fill_node(node, device);
	shca_folder_link(node, "device", "../../..%s", strrchr(path, '/'));
	fill_port(port, device, devices->plan.link_layer == SHCA_LINK_LAYER_ROCE);
	counters = shca_counter_files_create(port);
	/* libibverbs takes a folder with a new time for a new device. */
	futimens(node.fd, fixed_time);
	shca_folder_close(port);
	shca_folder_close(node);
	shca_folder_close(function);

	snprintf(link, sizeof(link), "sys/class/infiniband/%s", device->name);
	shca_folder_link(root, link, "../../%s/infiniband/%s", path, device->name);
	add_verbs_node(root, path, device->name, index);
	return counters;
}

void shca_sysfs_fill(struct shca_folder root, const struct shca_devices *devices,
		     struct shca_counter_files **counters)
{
	static const char *const folders[] = {
		"sys/class/infiniband",
		"sys/class/infiniband_verbs",
		"sys/bus/pci/drivers/softhca",
		"sys/class/misc/rdma_cm",
		"dev/infiniband",
		"proc/sys/net/rdma_ucm",
	};

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(folders); i++)
		shca_folder_close(shca_folder_make(root, "%s", folders[i]));
	shca_folder_put(root, "sys/class/infiniband_verbs/abi_version", "%d",
			IB_USER_VERBS_ABI_VERSION);
	shca_folder_put(root, "sys/class/misc/rdma_cm/abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
	shca_folder_put(root, "proc/sys/net/rdma_ucm/max_backlog", "%d", SHCA_CM_MAX_BACKLOG);
	shca_folder_link(root, "dev/infiniband/rdma_cm", "/dev/null");
	shca_port_files_add_down(root);
	for (uint32_t i = 0; i < devices->plan.device_count; i++)
		counters[i] = add_device(root, devices, i);
}
