#include "emulator/link/select.h"

#include "emulator/device/cause.h"
#include "emulator/device/fast_path.h"
#include "emulator/device/multicast.h"
#include "emulator/device/port.h"
#include "emulator/device/section.h"
#include "emulator/layout/port_address.h"
#include "emulator/link/direct.h"
#include "emulator/memory/kernel_copy.h"

#define KIND_BITS 8

/* One segment on its way to a link. */
struct outgoing {
	struct shca_links *links;
	struct shca_qp *qp;
	struct shca_segment *segment;
	const struct shca_payload *payload;
};

static struct shca_links *links_of(const struct shca_proc *proc)
{
	return shca_container_of(proc->link, struct shca_links, ops);
}

static enum shca_link_kind try_process(struct shca_links *links, struct shca_proc *proc,
				       const struct shca_shared_proc *process)
{
	if (links->choice != SHCA_LINK_CHOICE_AUTO)
		return links->choice == SHCA_LINK_CHOICE_DIRECT ? SHCA_LINK_DIRECT
								: SHCA_LINK_UNIX_CHOSEN;
	if (process->pid_space != proc->self->pid_space)
		return SHCA_LINK_UNIX_NAMESPACE;
	if (process->capture && process->capture != proc->self->capture)
		return SHCA_LINK_UNIX_TRACED;
	return shca_kernel_can_copy(links->files, process) ? SHCA_LINK_DIRECT
							   : SHCA_LINK_UNIX_REFUSED;
}

static enum shca_link_kind link_to(struct shca_links *links, struct shca_proc *proc, uint16_t index)
{
	const struct shca_shared_proc *process = &proc->fabric->process[index];
	uint64_t known = shca_load_relaxed(&links->link_to[index]);

	if (shca_unlikely(known >> KIND_BITS != process->serial)) {
		known = process->serial << KIND_BITS | try_process(links, proc, process);
		shca_store_relaxed(&links->link_to[index], known);
	}
	return known & ((1U << KIND_BITS) - 1);
}

/* The direct link to process @index has failed. The requester will retry on the socket link. */
static SHCA_COLD void change_over(struct shca_links *links, struct shca_proc *proc, uint16_t index,
				  struct shca_response *response)
{
	enum shca_link_kind kind = response->kind == SHCA_RESPONSE_NO_ROOM ? SHCA_LINK_UNIX_NO_ROOM
				   : response->kind == SHCA_RESPONSE_OWNER_ONLY
					   ? SHCA_LINK_UNIX_OWNER_ONLY
					   : SHCA_LINK_UNIX_REFUSED;

	shca_store_relaxed(&links->link_to[index],
			   proc->fabric->process[index].serial << KIND_BITS | kind);
	response->kind = SHCA_RESPONSE_BUSY;
}

static void note_link(struct shca_qp *qp, enum shca_link_kind kind)
{
	if (shca_unlikely(qp->local.shared->qp.link != kind))
		qp->local.shared->qp.link = kind;
}

/* Returns the index of the live process that owns the memory behind @to, or 0. */
static uint16_t local_owner(struct shca_fabric *fabric, const struct shca_destination *to)
{
	const struct shca_object *object = shca_object_find(fabric, to->number);
	uint16_t owner;

	if (!object)
		object = shca_object_find(fabric, to->qpn);
	owner = object ? object->owner % SHCA_MAX_PROCESSES : 0;
	return owner && shca_process_is_alive(&fabric->process[owner]) ? owner : 0;
}

/* The direct link orders only a message's last word. A read's bytes are stored at the requester. */
static bool must_store_in_order(const struct outgoing *out, uint32_t qpn)
{
	const struct shca_object *storing =
		out->segment->op == SHCA_OP_READ
			? out->qp->local.shared
			: shca_object_find(out->qp->local.proc->fabric, qpn);

	return storing && storing->kind == SHCA_OBJECT_QP &&
	       shca_load_relaxed(&storing->qp.stores_in_order);
}

static void carry(const struct outgoing *out, struct shca_destination to, enum shca_send_mode mode,
		  struct shca_response *response)
{
	struct shca_proc *proc = out->qp->local.proc;
	uint16_t owner = to.path ? 0 : local_owner(proc->fabric, &to);
	/* If no process owns the destination, the direct link finds the cause. */
	enum shca_link_kind kind = to.path ? SHCA_LINK_TCP
				   : owner ? link_to(out->links, proc, owner)
					   : SHCA_LINK_DIRECT;

	if (to.path || owner)
		note_link(out->qp, kind);
	response->kind = SHCA_RESPONSE_PENDING;
	if (kind != SHCA_LINK_DIRECT) {
		to.serial = proc->fabric->process[owner].serial;
		shca_sockets_transmit(&out->links->sockets, out->qp, &to, mode, out->segment,
				      out->payload, response);
	} else if (shca_unlikely(shca_qp_must_drain(out->qp, 0))) {
		response->kind = SHCA_RESPONSE_BLOCKED;
		response->cause.text[0] = '\0';
	} else if (shca_unlikely(owner && must_store_in_order(out, to.qpn))) {
		response->kind = SHCA_RESPONSE_OWNER_ONLY;
		shca_cause_set(&response->cause,
			       "ibv_query_qp_data_in_order() has promised an order that only the "
			       "socket link keeps. Use --link auto.");
	} else if (mode != SHCA_SEND_REHEARSE) {
		uint32_t stamp = shca_fast_path_stamp(proc->fabric, to.qpn);

		out->qp->link.stream = 0;
		shca_direct_transmit(out->links->files, to.qpn, out->segment, out->payload,
				     response);
		if (response->kind == SHCA_RESPONSE_ACK && !response->cause.text[0])
			shca_fast_path_open(out->qp, stamp);
	} else if (owner && !shca_can_map_queues(proc, to.qpn)) {
		response->kind = SHCA_RESPONSE_NO_ROOM;
		response->cause.text[0] = '\0';
	}
	if (shca_unlikely(shca_link_cannot_serve(response)) && kind == SHCA_LINK_DIRECT &&
	    out->links->choice == SHCA_LINK_CHOICE_AUTO)
		change_over(out->links, proc, owner, response);
}

static bool must_wait(const struct shca_response *response)
{
	return response->kind == SHCA_RESPONSE_BLOCKED || response->kind == SHCA_RESPONSE_BUSY;
}

static void to_mcast_members(const struct outgoing *out, enum shca_send_mode mode,
			     struct shca_response *response)
{
	struct shca_fabric *fabric = out->qp->local.proc->fabric;
	struct shca_mcast_member member;
	struct shca_response one;

	response->kind = SHCA_RESPONSE_PENDING;
	for (uint32_t at = 0; shca_multicast_next(fabric, &out->segment->path, &at, &member);) {
		if (out->qp->blocks_own_multicast && !member.elsewhere &&
		    member.qpn == out->qp->local.number)
			continue;
		carry(out,
		      (struct shca_destination){ .qpn = member.qpn,
						 .number = member.qpn,
						 .path = member.elsewhere ? &member.home : NULL },
		      mode, &one);
		if (mode == SHCA_SEND_REHEARSE ? !must_wait(&one) : one.kind <= SHCA_RESPONSE_ACK)
			continue;
		/* A datagram that one member has got cannot be retried, so this one loses it. */
		response->kind = mode == SHCA_SEND_REHEARSE || one.kind == SHCA_RESPONSE_FAULT
					 ? one.kind
					 : SHCA_RESPONSE_MISSING;
		response->cause = one.cause;
		if (mode == SHCA_SEND_REHEARSE)
			return;
	}
}

static void multicast(const struct outgoing *out, struct shca_response *response)
{
	const struct shca_local *local = &out->qp->local;

	out->segment->size = out->segment->length;
	to_mcast_members(out, SHCA_SEND_REHEARSE, response);
	if (must_wait(response))
		return;
	shca_port_count(local->proc->fabric, local->shared, SHCA_COUNT_MULTICAST_XMIT_PACKETS);
	to_mcast_members(out, SHCA_SEND_REGARDLESS, response);
}

static void transmit(struct shca_qp *qp, struct shca_hazard *hazard, struct shca_segment *segment,
		     const struct shca_payload *payload, struct shca_response *response)
{
	struct shca_proc *proc = qp->local.proc;
	struct outgoing out = { links_of(proc), qp, segment, payload };
	struct shca_destination to = {
		.qpn = segment->dest_qpn,
		.number = qp->type == IBV_QPT_XRC_SEND ? segment->srqn : segment->dest_qpn,
	};
	const struct shca_port *port = shca_port_of(proc->fabric, qp->local.shared);

	if ((shca_unlikely(!shca_port_carries(port, segment->log_mtu)) &&
	     shca_port_loses(proc->fabric, port, segment, response)) ||
	    (segment->path.roce && shca_port_lacks_source(segment, response))) {
		segment->size = segment->length - segment->offset;
		return;
	}
	if (segment->dest_qpn == SHCA_MULTICAST_QPN && qp->type == IBV_QPT_UD) {
		multicast(&out, response);
	} else {
		if (proc->fabric->networked && !shca_path_is_local(&segment->path, proc->fabric))
			to.path = &segment->path;
		carry(&out, to, SHCA_SEND, response);
	}
	/* A response that comes over a socket is counted when it arrives. */
	shca_count_requester(proc->fabric, hazard, qp->local.shared->port, segment, response,
			     !qp->link.stream);
}

static bool is_slow(struct shca_qp *qp, uint64_t since)
{
	struct shca_proc *proc = qp->local.proc;

	if (qp->link.stream)
		return shca_sockets_is_slow(&links_of(proc)->sockets, qp, since);
	return shca_now(proc) - since < SHCA_PATIENCE_NS;
}

static void conclude(struct shca_qp *qp)
{
	shca_sockets_conclude(&links_of(qp->local.proc)->sockets, qp);
}

static void attached(struct shca_proc *proc)
{
	if (proc->fabric->networked)
		shca_enrolment_tell(links_of(proc)->sockets.enrolment,
				    &(struct shca_notice){ .kind = SHCA_NOTICE_ATTACHED });
}

/* A reply on the direct link would pass the ACK that is still in the socket. */
static void follow_peer(struct shca_links *links, uint64_t serial)
{
	struct shca_proc *proc = links->sockets.proc;

	for (uint32_t index = 1; index < atomic_load(&proc->fabric->processes_used); index++) {
		uint64_t known = shca_load_relaxed(&links->link_to[index]);

		if (proc->fabric->process[index].serial == serial &&
		    (known >> KIND_BITS != serial || (uint8_t)known == SHCA_LINK_DIRECT))
			shca_store_relaxed(&links->link_to[index],
					   serial << KIND_BITS | SHCA_LINK_UNIX_MUTUAL);
	}
}

void shca_links_hear(struct shca_links *links, struct shca_notice *notice, int fd)
{
	if (notice->kind == SHCA_NOTICE_STREAM && !notice->peer.agent &&
	    links->choice == SHCA_LINK_CHOICE_AUTO)
		follow_peer(links, notice->peer.serial);
	shca_sockets_hear(&links->sockets, notice, fd);
}

void shca_links_init(struct shca_links *links, struct shca_proc *proc,
		     struct shca_enrolment *enrolment, struct shca_memory_files *files,
		     const struct shca_settings *settings)
{
	links->ops = (struct shca_link_ops){ .transmit = transmit,
					     .is_slow = is_slow,
					     .conclude = conclude,
					     .copy_half = shca_kernel_copy_offer,
					     .attached = attached };
	links->choice = settings->link;
	links->files = files;
	shca_sockets_init(&links->sockets, proc, enrolment, settings->io);
}
