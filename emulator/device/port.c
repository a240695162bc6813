#include "emulator/device/port.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <stdio.h>
#include <string.h>

#include "emulator/device/cause.h"
#include "emulator/protocol/port_address.h"

/* Header sizes in bytes, from the InfiniBand specification. */
#define LOCAL_HEADERS (8 + 12 + 4)    /* LRH, BTH, ICRC */
#define DATAGRAM_HEADERS (12 + 8 + 4) /* BTH, DETH, ICRC */
#define ACK_HEADER 4
#define UDP_HEADER 8
#define NEXT_HEADER_IB 0x1b

static bool gid_is_unused(const struct shca_gid *gid)
{
	return shca_same_address(gid, &(struct shca_gid){ 0 });
}

bool shca_gid_is_multicast(const struct shca_gid *gid)
{
	return gid->raw[0] == 0xff || (shca_ip_is_v4(gid) && gid->raw[12] >> 4 == 0xe);
}

int shca_path_from_attr(struct shca_host *host, const char *call, uint8_t device,
			const struct ibv_ah_attr *attr, struct shca_path *path)
{
	const struct shca_device *port = &host->fabric->device[device];
	uint8_t index = attr->grh.sgid_index;

	if (attr->port_num != SHCA_PORT)
		return shca_refuse(host, call, EINVAL,
				   "the address has port_num %u, but %s has only port 1.",
				   attr->port_num, port->name);
	if (!attr->is_global && shca_is_roce(host->fabric))
		return shca_refuse(host, call, EINVAL,
				   "the address has is_global 0, but RoCE has no LIDs. Set "
				   "is_global, grh.dgid and grh.sgid_index.");
	if (attr->is_global && (index >= SHCA_MAX_GIDS || gid_is_unused(&port->gid[index].gid)))
		return shca_refuse(host, call, EINVAL,
				   "the address has grh.sgid_index %u, where %s has no GID. "
				   "ibv_devinfo -v lists them.",
				   index, port->name);

	*path = (struct shca_path){ .dlid = attr->dlid, .sl = attr->sl & 0xf };
	if (attr->is_global) {
		memcpy(path->dgid.raw, attr->grh.dgid.raw, sizeof(path->dgid.raw));
		path->global = 1;
		path->sgid_index = index;
		path->flow_label = attr->grh.flow_label & 0xfffff;
		path->hop_limit = attr->grh.hop_limit;
		path->traffic_class = attr->grh.traffic_class;
	}
	return 0;
}

void shca_port_stamp(const struct shca_fabric *fabric, uint8_t device, struct shca_packet *packet)
{
	const struct shca_device *port = &fabric->device[device];
	const struct shca_gid_entry *source = &port->gid[packet->path.sgid_index];

	packet->slid = port->lid;
	packet->sgid = source->gid;
	if (source->roce_v2)
		packet->flags |= SHCA_PACKET_ROCE_V2;
}

bool shca_port_is_at(const struct shca_fabric *fabric, uint8_t device, const struct shca_path *path)
{
	const struct shca_device *port = &fabric->device[device];

	return (shca_is_roce(fabric) || path->dlid == port->lid) &&
	       (!path->global || shca_device_has_gid(port, &path->dgid));
}

bool shca_path_returns(const struct shca_fabric *fabric, const struct shca_path *path,
		       const struct shca_packet *packet)
{
	if (!shca_is_roce(fabric) && path->dlid != packet->slid)
		return false;
	if (!path->global || shca_same_address(&path->dgid, &packet->sgid))
		return true;
	/* Another address of the sender's port does as well. */
	for (uint32_t i = 0; i < fabric->device_count; i++)
		if (shca_device_has_gid(&fabric->device[i], &packet->sgid) &&
		    shca_device_has_gid(&fabric->device[i], &path->dgid))
			return true;
	return false;
}

const char *shca_where(const struct shca_fabric *fabric, const struct shca_path *path,
		       char text[72])
{
	char gid[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, path->dgid.raw, gid, sizeof(gid));
	if (shca_is_roce(fabric))
		snprintf(text, 72, "GID %s", gid);
	else if (path->global)
		snprintf(text, 72, "LID %#x, GID %s", path->dlid, gid);
	else
		snprintf(text, 72, "LID %#x", path->dlid);
	return text;
}

/* RoCE v2 over IPv4 leaves the IP header in the last 20 bytes, and nothing in the first. */
static void write_ipv4_header(const struct shca_packet *packet, uint16_t length, uint8_t *grh)
{
	struct iphdr header = {
		.version = 4,
		.ihl = sizeof(header) / 4,
		.tos = packet->path.traffic_class,
		.tot_len = htons(sizeof(header) + length),
		.frag_off = htons(IP_DF),
		.ttl = packet->path.hop_limit,
		.protocol = IPPROTO_UDP,
	};
	uint16_t words[sizeof(header) / 2];
	uint32_t sum = 0;

	memcpy(&header.saddr, &packet->sgid.raw[12], sizeof(header.saddr));
	memcpy(&header.daddr, &packet->path.dgid.raw[12], sizeof(header.daddr));
	memcpy(words, &header, sizeof(words));
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(words); i++)
		sum += words[i];
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	header.check = ~sum;
	memset(grh, 0, SHCA_GRH_SIZE - sizeof(header));
	memcpy(grh + SHCA_GRH_SIZE - sizeof(header), &header, sizeof(header));
}

void shca_port_write_grh(const struct shca_packet *packet, uint8_t grh[SHCA_GRH_SIZE])
{
	bool udp = packet->flags & SHCA_PACKET_ROCE_V2;
	uint16_t length = shca_align_up(packet->length, 4) + DATAGRAM_HEADERS +
			  (udp ? UDP_HEADER : 0) + (packet->flags & SHCA_PACKET_IMM ? 4 : 0);
	struct ibv_grh header = {
		.version_tclass_flow = htonl(6U << 28 | packet->path.traffic_class << 20 |
					     packet->path.flow_label),
		.paylen = htons(length),
		.next_hdr = udp ? IPPROTO_UDP : NEXT_HEADER_IB,
		.hop_limit = packet->path.hop_limit,
	};

	if (udp && shca_ip_is_v4(&packet->sgid)) {
		write_ipv4_header(packet, length, grh);
		return;
	}
	memcpy(header.sgid.raw, packet->sgid.raw, sizeof(header.sgid.raw));
	memcpy(header.dgid.raw, packet->path.dgid.raw, sizeof(header.dgid.raw));
	memcpy(grh, &header, sizeof(header));
}

uint8_t shca_port_reported_sl(const struct shca_fabric *fabric, const struct shca_packet *packet)
{
	enum {
		ROCE_V1,
		ROCE_V2_IPV6,
		ROCE_V2_IPV4
	};

	if (!shca_is_roce(fabric))
		return packet->path.sl;
	if (!(packet->flags & SHCA_PACKET_ROCE_V2))
		return ROCE_V1;
	return shca_ip_is_v4(&packet->sgid) ? ROCE_V2_IPV4 : ROCE_V2_IPV6;
}

struct flow {
	uint64_t bytes;
	uint64_t packets;
};

static struct flow flow_of(const struct shca_path *path, unsigned int log_mtu, uint32_t bytes)
{
	uint64_t headers = LOCAL_HEADERS + (path->global ? SHCA_GRH_SIZE : 0);
	uint64_t packets = shca_packet_count(bytes, log_mtu);

	return (struct flow){ shca_align_up(bytes, 4) + packets * headers, packets };
}

/* Returns false if nothing went over the wire yet: the piece will be offered again. */
static bool measure(const struct shca_packet *packet, const struct shca_answer *answer,
		    struct flow *request, struct flow *reply)
{
	const struct flow none = { 0 }, small = flow_of(&packet->path, packet->log_mtu, ACK_HEADER);
	struct flow data = flow_of(&packet->path, packet->log_mtu, packet->piece);
	bool answered = shca_is_reliable(packet->transport) && answer->kind != SHCA_ANSWER_NONE &&
			answer->kind < SHCA_ANSWER_SILENCE;

	*request = data;
	*reply = answered ? small : none;
	if (packet->op == SHCA_OP_READ) {
		*request = packet->offset ? none : small;
		if (answer->kind == SHCA_ANSWER_NONE || answer->kind == SHCA_ANSWER_RESPONSE)
			*reply = data;
	}
	return answer->kind <= SHCA_ANSWER_SILENCE;
}

/* A visitor has one writer, so this need not be one atomic step. */
static void add(_Atomic uint64_t *counter, uint64_t amount)
{
	shca_store_relaxed(counter, shca_load_relaxed(counter) + amount);
}

static void count(struct shca_traffic *traffic, struct flow out, struct flow in)
{
	add(&traffic->xmit_bytes, out.bytes);
	add(&traffic->xmit_packets, out.packets);
	add(&traffic->rcv_bytes, in.bytes);
	add(&traffic->rcv_packets, in.packets);
}

void shca_count_requester(struct shca_visitor *visitor, uint8_t device,
			  const struct shca_packet *packet, const struct shca_answer *answer,
			  bool with_reply)
{
	struct flow request, reply;

	if (measure(packet, answer, &request, &reply))
		count(&visitor->traffic[device], request, with_reply ? reply : (struct flow){ 0 });
}

void shca_count_responder(struct shca_visitor *visitor, uint8_t device,
			  const struct shca_packet *packet, const struct shca_answer *answer)
{
	struct flow request, reply;

	if (measure(packet, answer, &request, &reply))
		count(&visitor->traffic[device], reply, request);
}

SHCA_FLAT void shca_count_acknowledged(struct shca_visitor *visitor, const struct shca_object *qp,
				       uint8_t device, uint32_t length)
{
	struct flow data = flow_of(&qp->qp.path, qp->qp.log_mtu, length);
	struct flow ack = flow_of(&qp->qp.path, qp->qp.log_mtu, ACK_HEADER);

	count(&visitor->traffic[qp->device], data, ack);
	count(&visitor->traffic[device], ack, data);
}

void shca_count_reply(struct shca_visitor *visitor, const struct shca_object *qp, uint32_t bytes)
{
	count(&visitor->traffic[qp->device], (struct flow){ 0 },
	      flow_of(&qp->qp.path, qp->qp.log_mtu, bytes ? bytes : ACK_HEADER));
}
