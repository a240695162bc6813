/*
 * A device's port: its addresses, and what it counts.
 *
 * Threads: any. Of the addresses, only GIDs change while the fabric is in use.
 */
#ifndef SHCA_DEVICE_PORT_H
#define SHCA_DEVICE_PORT_H

#include "emulator/device/proc.h"
#include "emulator/layout/address.h"

static inline bool shca_is_reliable(enum ibv_qp_type type)
{
	return type != IBV_QPT_UC && type != IBV_QPT_UD;
}

/* Counts at the port of @qp. */
static inline void shca_port_count(struct shca_fabric *fabric, const struct shca_object *qp,
				   enum shca_counter counter)
{
	atomic_fetch_add_explicit(&fabric->port[shca_load_relaxed(&qp->port)].counter[counter], 1,
				  memory_order_relaxed);
}

/* The port of @device that has @number, or NULL. */
const struct shca_port *shca_port_numbered(const struct shca_fabric *fabric, uint16_t device,
					   unsigned int number);

/* Checks an address that a program gave to @call, and converts it. Returns 0 or an errno. */
int shca_path_from_attr(struct shca_proc *proc, const char *call, uint16_t device,
			const struct ibv_ah_attr *attr, struct shca_path *path);

/* Fills in the sender's addresses, for a packet that leaves @port along segment->path. */
void shca_port_stamp(const struct shca_port *port, struct shca_segment *segment);

/* Does @port carry every packet of a path MTU of 2^@log_mtu bytes? */
static inline bool shca_port_carries(const struct shca_port *port, unsigned int log_mtu)
{
	return shca_port_is_active(port) && 1U << log_mtu <= port->setup.active_mtu;
}

/* Returns true, and @response, if @port loses @segment or its response, at either end. */
bool shca_port_loses(const struct shca_fabric *fabric, const struct shca_port *port,
		     const struct shca_segment *segment, struct shca_response *response);

/* Likewise if the entry of the GID table that @segment is sent from has been emptied. */
bool shca_port_lacks_source(const struct shca_segment *segment, struct shca_response *response);

/* Would a packet along @path arrive at @port, or at any port of @device? */
bool shca_port_is_at(const struct shca_port *port, const struct shca_path *path);
bool shca_device_is_at(const struct shca_fabric *fabric, uint16_t device,
		       const struct shca_path *path);
/* Would a response along @path get back to the sender of @segment? */
bool shca_path_returns(const struct shca_fabric *fabric, const struct shca_path *path,
		       const struct shca_segment *segment);

/* For "%s": "LID 0x2", "GID fe80::1" or both. The text lives until the end of the block. */
#define SHCA_WHERE(path) shca_where(path, (char[72]){ 0 })
const char *shca_where(const struct shca_path *path, char text[72]);

/* Writes the 40 bytes that a UD receive begins with. */
void shca_port_write_grh(const struct shca_segment *segment, uint8_t grh[SHCA_GRH_SIZE]);
/* A receive's wc.sl. On RoCE a ConnectX puts the kind of network header there; UCX reads it. */
uint8_t shca_port_reported_sl(const struct shca_segment *segment);

/*
 * Add the packets that a segment and its response stand for to the traffic of the requester's port,
 * or of the responder's.
 */
void shca_count_requester(struct shca_fabric *fabric, struct shca_hazard *hazard, uint16_t port,
			  const struct shca_segment *segment, const struct shca_response *response,
			  bool with_reply);
void shca_count_responder(struct shca_fabric *fabric, struct shca_hazard *hazard, uint16_t port,
			  const struct shca_segment *segment, const struct shca_response *response);

/* Counts at both ports a whole send or write of @length bytes from @qp to @port, with ACK. */
void shca_count_acknowledged(struct shca_fabric *fabric, struct shca_hazard *hazard,
			     const struct shca_object *qp, uint16_t port, uint32_t length);

/* Counts a reply that shca_count_requester() left out: @bytes of read data, or an ACK. */
void shca_count_reply(struct shca_fabric *fabric, struct shca_hazard *hazard,
		      const struct shca_object *qp, uint32_t bytes);

#endif
