#include "emulator/cli/snapshot.h"

#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/cli/output.h"
#include "emulator/cli/snapshot_use.h"
#include "emulator/layout/names.h"
#include "emulator/layout/port_address.h"
#include "emulator/layout/rate.h"
#include "emulator/layout/rule_cut.h"
#include "emulator/layout/traffic.h"

/* What is in use, and why if it is not the first choice. */
struct choice {
	const char *name;
	const char *reason;
};

static const struct choice links[] = {
	[SHCA_LINK_NONE] = { "none", "" },
	[SHCA_LINK_DIRECT] = { "direct", "" },
	[SHCA_LINK_UNIX_CHOSEN] = { "socket", "chosen by --link socket" },
	[SHCA_LINK_UNIX_NAMESPACE] = { "socket", "the peer is in another PID namespace" },
	[SHCA_LINK_UNIX_REFUSED] = { "socket", "process_vm_writev on the peer is refused" },
	[SHCA_LINK_UNIX_TRACED] = { "socket", "the peer records what arrives, for --trace" },
	[SHCA_LINK_UNIX_MUTUAL] = { "socket", "the peer sends over a socket" },
	[SHCA_LINK_UNIX_OWNER_ONLY] = { "socket", "a request has needed a thread of the peer" },
	[SHCA_LINK_UNIX_NO_ROOM] = { "socket",
				     "the peer's queues cannot be mapped; see ulimit -v" },
	[SHCA_LINK_TCP] = { "socket", "TCP, as the peer is on another host" },
};

static const struct choice back_ends[] = {
	[SHCA_IO_NONE] = { "none", "" },
	[SHCA_IO_URING] = { "uring", "io_uring is allowed" },
	[SHCA_IO_EPOLL_CHOSEN] = { "epoll", "chosen by --io epoll" },
	[SHCA_IO_EPOLL_REFUSED] = { "epoll", "io_uring is refused or missing" },
};

/* In the order of their bits in enum ibv_access_flags. */
static const char *const rights[] = {
	"local_write", "remote_write", "remote_read", "remote_atomic",
	"mw_bind",     "zero_based",   "on_demand",
};

static void add_text_or_null(cJSON *json, const char *name, const char *text)
{
	cJSON_AddItemToObject(json, name, *text ? cJSON_CreateString(text) : cJSON_CreateNull());
}

/* A JSON number cannot hold 64 bits. */
static void add_hex(cJSON *json, const char *name, uint64_t value, int digits)
{
	char text[20];

	snprintf(text, sizeof(text), "0x%0*" PRIx64, digits, value);
	cJSON_AddStringToObject(json, name, text);
}

static void add_gid(cJSON *json, const char *name, const struct shca_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	cJSON_AddStringToObject(json, name, inet_ntop(AF_INET6, gid->raw, text, sizeof(text)));
}

/* Without --nodes there is no such field. */
static void add_node_name(cJSON *json, const struct shca_fabric *fabric, uint16_t node)
{
	if (shca_has_nodes(fabric))
		cJSON_AddStringToObject(json, "node", shca_node_name(fabric, node));
}

static void add_gids(cJSON *gids, const struct shca_port *port)
{
	for (uint32_t i = 0; i < port->gid_count; i++) {
		const struct shca_gid_entry *entry = &port->gid[i];
		cJSON *item;

		if (!shca_port_has_gid(port, &entry->gid))
			continue;
		item = shca_json_add_item(gids);
		cJSON_AddNumberToObject(item, "index", i);
		add_gid(item, "gid", &entry->gid);
		cJSON_AddStringToObject(item, "type", entry->roce_v2 ? "RoCE v2" : "IB/RoCE v1");
		if (shca_port_is_roce(port))
			cJSON_AddStringToObject(item, "netdev", port->netdev);
	}
}

static void add_ip(cJSON *json, const struct shca_port *port)
{
	struct shca_endpoint endpoint = { shca_ip4_mapped(port->ip), 0 };

	if (port->ip)
		cJSON_AddStringToObject(json, "address", shca_endpoint_text(&endpoint).text);
}

/* The rules of single processes apart. */
static unsigned int state_of(const struct shca_fabric *fabric, const struct shca_port *port)
{
	struct shca_way way = { fabric, "", port, SHCA_RULE_ANY, .now = shca_monotonic_ns() };

	return shca_rules_cut(NULL, &way) ? IBV_PORT_DOWN : port->setup.state;
}

/* A device has one item for each of its ports. */
static void add_port(cJSON *json, const struct shca_fabric *fabric, uint32_t index)
{
	const struct shca_port *port = &fabric->port[index];
	const struct shca_device *device = &fabric->device[port->device];
	struct shca_traffic_total traffic = shca_traffic_of(fabric, index);

	cJSON_AddStringToObject(json, "name", device->name);
	add_node_name(json, fabric, port->node);
	cJSON_AddNumberToObject(json, "port", port->number);
	cJSON_AddNumberToObject(json, "port_count", device->port_count);
	cJSON_AddStringToObject(json, "state", shca_port_state_name(state_of(fabric, port)));
	cJSON_AddStringToObject(json, "link_layer", shca_link_layer_name(port->setup.link_layer));
	cJSON_AddStringToObject(json, "profile", device->profile.name);
	add_hex(json, "guid", port->guid, 16);
	cJSON_AddNumberToObject(json, "lid", shca_port_shown_lid(port));
	add_ip(json, port);
	add_gids(cJSON_AddArrayToObject(json, "gids"), port);
	cJSON_AddNumberToObject(json, "xmit_bytes", (double)traffic.xmit_bytes);
	cJSON_AddNumberToObject(json, "xmit_packets", (double)traffic.xmit_packets);
	cJSON_AddNumberToObject(json, "rcv_bytes", (double)traffic.rcv_bytes);
	cJSON_AddNumberToObject(json, "rcv_packets", (double)traffic.rcv_packets);
}

static void add_nodes(cJSON *nodes, const struct shca_fabric *fabric)
{
	for (uint32_t i = 0; shca_has_nodes(fabric) && i < fabric->node_count; i++) {
		cJSON *json = shca_json_add_item(nodes);

		cJSON_AddStringToObject(json, "name", fabric->node[i].name);
		add_ip(json, &fabric->port[fabric->node[i].main_port]);
	}
}

static void add_peer(cJSON *json, const struct shca_fabric *fabric, const struct shca_shared_qp *qp)
{
	const struct shca_object *peer = &fabric->object[shca_object_index(qp->dest_qpn)];
	const struct shca_shared_proc *owner = &fabric->process[peer->owner % SHCA_MAX_PROCESSES];

	cJSON_AddNumberToObject(json, "qpn", qp->dest_qpn);
	cJSON_AddNumberToObject(json, "lid", qp->path.dlid);
	if (qp->path.global)
		add_gid(json, "gid", &qp->path.dgid);
	if (fabric->networked && !shca_path_is_local(&qp->path, fabric))
		cJSON_AddTrueToObject(json, "other_host");
	else if (peer->number == qp->dest_qpn && peer->kind == SHCA_OBJECT_QP) {
		cJSON_AddNumberToObject(json, "pid", owner->pid);
		add_node_name(json, fabric, owner->node);
	}
}

static void add_qp(cJSON *json, const struct shca_census *census, const struct shca_object *object)
{
	const struct shca_fabric *fabric = census->fabric;
	const struct shca_shared_qp *qp = &object->qp;
	const struct choice *link = &links[qp->link % SHCA_ARRAY_SIZE(links)];
	uint32_t state = qp->state;

	cJSON_AddNumberToObject(json, "qpn", object->number);
	cJSON_AddStringToObject(json, "device",
				fabric->device[object->device % SHCA_FABRIC_DEVICES].name);
	cJSON_AddStringToObject(json, "type", shca_qp_type_name(qp->type));
	cJSON_AddStringToObject(json, "state", shca_qp_state_name(state));
	cJSON_AddStringToObject(json, "link", link->name);
	add_text_or_null(json, "link_reason", link->reason);
	if (qp->type != IBV_QPT_UD && state >= IBV_QPS_RTR && qp->dest_qpn)
		add_peer(cJSON_AddObjectToObject(json, "peer"), fabric, qp);
	else
		cJSON_AddNullToObject(json, "peer");
	shca_snapshot_add_qp_use(json, shca_census_queue(census, object->number));
}

static void add_objects(cJSON *json, const struct shca_census *census, uint16_t owner)
{
	const struct shca_fabric *fabric = census->fabric;
	cJSON *qps = cJSON_AddArrayToObject(json, "qps");
	unsigned int cqs = 0, srqs = 0;

	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->object_block_owner); block++) {
		uint16_t holder = fabric->object_block_owner[block];

		if (holder != owner && !(holder && fabric->process[owner].opens_targets))
			continue;
		for (size_t i = 0; i < SHCA_OBJECTS_PER_BLOCK; i++) {
			const struct shca_object *object =
				&fabric->object[block * SHCA_OBJECTS_PER_BLOCK + i];

			if (!object->number || object->owner != owner)
				continue;
			if (object->kind == SHCA_OBJECT_QP)
				add_qp(shca_json_add_item(qps), census, object);
			cqs += object->kind == SHCA_OBJECT_CQ;
			srqs += object->kind == SHCA_OBJECT_SRQ;
		}
	}
	cJSON_AddNumberToObject(json, "cq_count", cqs);
	cJSON_AddNumberToObject(json, "srq_count", srqs);
}

static void add_region(cJSON *regions, const struct shca_fabric *fabric, const struct shca_key *key)
{
	uint64_t version = key->version;
	struct shca_grant grant = key->grant;
	uint8_t access_path = key->access_path;
	cJSON *json, *access;

	if (!(uint32_t)version || key->kind != SHCA_KEY_REGION || key->version != version)
		return;
	json = shca_json_add_item(regions);
	cJSON_AddNumberToObject(json, "key", (uint32_t)version);
	cJSON_AddStringToObject(json, "device",
				fabric->device[key->device % SHCA_FABRIC_DEVICES].name);
	add_hex(json, "iova", grant.iova, 1);
	cJSON_AddNumberToObject(json, "length", (double)grant.length);
	access = cJSON_AddArrayToObject(json, "access");
	for (size_t bit = 0; bit < SHCA_ARRAY_SIZE(rights); bit++) {
		if (grant.access & 1U << bit)
			cJSON_AddItemToArray(access, cJSON_CreateString(rights[bit]));
	}
	if (shca_access_path_is_mapped(access_path) && key->pages)
		access_path = SHCA_ACCESS_PATH_REMAPPED;
	cJSON_AddStringToObject(json, "path",
				shca_access_path_is_mapped(access_path) ? "mapped" : "copied");
	cJSON_AddStringToObject(json, "path_reason", shca_access_path_reason(access_path));
}

static void add_process(cJSON *json, const struct shca_census *census,
			const struct shca_census_process *surveyed)
{
	const struct shca_fabric *fabric = census->fabric;
	uint16_t index = surveyed->index;
	const struct shca_shared_proc *process = &fabric->process[index];
	const struct choice *io = &back_ends[process->io % SHCA_ARRAY_SIZE(back_ends)];
	uint64_t fast = 0, handovers = 0;
	cJSON *regions;

	cJSON_AddNumberToObject(json, "pid", surveyed->pid);
	cJSON_AddStringToObject(json, "name", surveyed->name);
	add_node_name(json, fabric, process->node);
	cJSON_AddStringToObject(json, "io", io->name);
	add_text_or_null(json, "io_reason", io->reason);
	for (uint32_t i = 0; i < shca_min(process->hazards_used, SHCA_HAZARDS); i++) {
		fast += process->hazard[i].fast_path_requests;
		handovers += process->hazard[i].handovers;
	}
	cJSON_AddNumberToObject(json, "fast_path_requests", (double)fast);
	cJSON_AddNumberToObject(json, "handovers", (double)handovers);
	add_objects(json, census, index);
	shca_snapshot_add_process_use(json, surveyed);
	regions = cJSON_AddArrayToObject(json, "mrs");
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->key_block_owner); block++) {
		if (fabric->key_block_owner[block] != index)
			continue;
		for (size_t i = 0; i < SHCA_KEYS_PER_BLOCK; i++)
			add_region(regions, fabric, &fabric->key[block * SHCA_KEYS_PER_BLOCK + i]);
	}
}

static void add_cm_id(cJSON *json, const struct shca_fabric *fabric,
		      const struct shca_cm_listing *listing)
{
	cJSON_AddNumberToObject(json, "pid", listing->pid);
	add_node_name(json, fabric, listing->node);
	cJSON_AddStringToObject(json, "port_space", listing->port_space);
	cJSON_AddStringToObject(json, "state", listing->state);
	add_text_or_null(json, "source", listing->source);
	add_text_or_null(json, "destination", listing->destination);
	add_text_or_null(json, "unread_event", listing->unread_event);
}

static void add_hosts(cJSON *hosts, struct shca_observer *observer)
{
	struct shca_request request = { .kind = SHCA_REQUEST_HOST_LIST };
	struct shca_host_listing listing;
	struct shca_reply reply;
	int err;

	for (; !(err = shca_observer_ask(observer, &request, &reply)); request.command++) {
		cJSON *json = shca_json_add_item(hosts), *lids;

		memcpy(&listing, reply.out, sizeof(listing));
		cJSON_AddStringToObject(json, "address", listing.address);
		cJSON_AddStringToObject(json, "state", listing.state);
		lids = cJSON_AddArrayToObject(json, "lids");
		for (uint32_t i = 0; i < listing.device_count && listing.lid[i]; i++)
			cJSON_AddItemToArray(lids, cJSON_CreateNumber(listing.lid[i]));
	}
	if (err == ETIMEDOUT)
		exit(SHCA_EXIT_FAILURE);
}

static void *allocate(size_t size)
{
	return shca_need(malloc(size));
}

cJSON *shca_snapshot_take(const char *fabric_name, struct shca_observer *observer)
{
	const struct shca_fabric *fabric = observer ? observer->fabric : NULL;
	cJSON *json, *devices, *processes, *cm_ids, *hosts;
	struct shca_census census;

	/* cJSON would otherwise leave out, in silence, whatever it has no memory for. */
	cJSON_InitHooks(&(cJSON_Hooks){ .malloc_fn = allocate, .free_fn = free });
	json = cJSON_CreateObject();
	cJSON_AddStringToObject(json, "fabric", fabric_name);
	cJSON_AddBoolToObject(json, "running", fabric != NULL);
	if (fabric) {
		cJSON_AddNumberToObject(json, "agent_pid", observer->client.welcome.agent_pid);
		cJSON_AddStringToObject(json, "tree", observer->client.welcome.tree);
		cJSON_AddStringToObject(json, "link_layer",
					shca_link_layer_name(fabric->link_layer));
		add_nodes(cJSON_AddArrayToObject(json, "nodes"), fabric);
	}
	devices = cJSON_AddArrayToObject(json, "devices");
	processes = cJSON_AddArrayToObject(json, "processes");
	cm_ids = cJSON_AddArrayToObject(json, "cm_ids");
	hosts = cJSON_AddArrayToObject(json, "hosts");
	if (!shca_census_take(&census, observer, SHCA_CENSUS_ALL, NULL, 0))
		exit(SHCA_EXIT_FAILURE);
	for (size_t i = 0; fabric && i < census.cm_id_count; i++)
		add_cm_id(shca_json_add_item(cm_ids), fabric, &census.cm_ids[i]);
	if (observer)
		add_hosts(hosts, observer);
	for (uint32_t i = 0; fabric && i < fabric->port_count; i++)
		add_port(shca_json_add_item(devices), fabric, i);
	for (size_t i = 0; fabric && i < census.process_count; i++) {
		if (census.processes[i].index)
			add_process(shca_json_add_item(processes), &census, &census.processes[i]);
	}
	shca_snapshot_add_waits(json, &census);
	shca_census_free(&census);
	return json;
}
