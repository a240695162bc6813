#include "emulator/device/mapped_write.h"

#include "emulator/device/fast_path_route.h"
#include "emulator/device/payload.h"

/* A region keeps its rights and its peer mapping for as long as its key keeps its version. */
static SHCA_FLAT __attribute__((noinline)) bool learn(struct shca_qp *qp, struct shca_sge range,
						      bool is_remote)
{
	struct shca_proc *proc = qp->local.proc;
	uint64_t version = atomic_load(&shca_key_entry(proc->fabric, range.lkey)->version);
	uint16_t owner = is_remote ? qp->route.owner : proc->index;
	struct shca_access access = {
		.key = range.lkey,
		.needs = is_remote ? IBV_ACCESS_REMOTE_WRITE : 0,
		.iova = range.addr,
		.length = range.length,
		.pd = (is_remote ? qp->route.target : qp->local.shared)->qp.pd
	};
	struct shca_span span;
	char *place;

	if (!shca_key_plainly_allows(proc->fabric, &access, &span))
		return false;
	place = shca_peer_mapping_at(shca_peer_mapping_find(proc, owner, span.region), span.addr,
				     range.length);
	if (place)
		qp->route.last_key[is_remote] =
			(struct shca_mapped_key){ version, (uintptr_t)place - range.addr };
	return place;
}

/*
 * Is @known true of the key of @range, and does that region have all of @range in place? An empty
 * @known is true only of the key 0, which grants nothing.
 */
static bool holds(struct shca_fabric *fabric, const struct shca_mapped_key *known,
		  struct shca_sge range)
{
	const struct shca_key *entry = shca_key_entry(fabric, range.lkey);
	const struct shca_access access = { .iova = range.addr, .length = range.length };
	bool allows = (uint32_t)known->version == range.lkey &&
		      shca_grant_covers(&entry->grant, &access) &&
		      !shca_load_relaxed(&entry->pages);

	atomic_thread_fence(memory_order_acquire);
	return shca_likely(allows && atomic_load(&entry->version) == known->version);
}

/* Returns where @range is mapped, if its key allows the write, or NULL. */
static char *mapped(struct shca_qp *qp, struct shca_sge range, bool is_remote)
{
	const struct shca_mapped_key *known = &qp->route.last_key[is_remote];
	struct shca_fabric *fabric = qp->local.proc->fabric;

	if (shca_unlikely(!holds(fabric, known, range)) &&
	    !(learn(qp, range, is_remote) && holds(fabric, known, range)))
		return NULL;
	return (char *)(range.addr + known->distance);
}

/* Returns where the bytes of @wr can be loaded, or NULL. */
static const char *find_source(struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	if (wr->send_flags & IBV_SEND_INLINE)
		return sge->length <= qp->cap.max_inline_data ? (const char *)sge->addr : NULL;
	return mapped(qp, (struct shca_sge){ sge->addr, sge->length, sge->lkey }, false);
}

/* Returns how many of the first bytes are in place. */
static uint32_t store(struct shca_qp *qp, const struct ibv_send_wr *wr, struct shca_hazard *hazard)
{
	uint32_t length = wr->sg_list->length, done = 0;
	const char *from;
	char *to;

	if (shca_unlikely(!(qp->route.target->qp.access & IBV_ACCESS_REMOTE_WRITE) ||
			  !shca_copy_is_allowed(qp->local.proc, shca_route_owner(qp))))
		return 0;
	to = mapped(qp, (struct shca_sge){ wr->wr.rdma.remote_addr, length, wr->wr.rdma.rkey },
		    true);
	from = find_source(qp, wr);
	if (shca_unlikely(!from || !to))
		return 0;
	if (length == sizeof(uint64_t) && shca_guarded_copy_word(hazard, to, from))
		return length;
	shca_guarded_copy(hazard, to, from, length, &done);
	return done;
}

static bool carry(struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	uint32_t length = wr->sg_list->length, done = 0;
	struct shca_hazard *hazard;
	uint8_t resets;

	if (shca_unlikely(!length || length > qp->route.longest ||
			  !shca_survives_faults(qp->local.proc)))
		return false;
	shca_request_begin(qp, qp->signal_all || wr->send_flags & IBV_SEND_SIGNALED);
	hazard = shca_section_begin_with(qp->local.proc, &qp->requester.hazard_hint,
					 SHCA_SECTION_IS_COPY);
	if (shca_likely(shca_route_admits(qp, hazard, &resets)))
		done = store(qp, wr, hazard);
	if (shca_likely(done == length)) {
		shca_route_advance(qp, resets, length);
		shca_wake_pollers(qp->local.proc, shca_route_owner(qp));
	} else if (done) {
		shca_route_leave_unfinished(qp, resets, done);
	}
	return shca_route_finish(qp, wr, hazard, done == length, done);
}

/*
 * The peer is probably spinning on the target's cache line. The checks hide the prefetch, and end
 * before the peer can take the line back. A wrong guess does no harm.
 */
static void prefetch_target(const struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	const struct shca_mapped_key *known = &qp->route.last_key[true];

	if ((uint32_t)known->version == wr->wr.rdma.rkey)
		shca_prefetch_to_write((void *)(wr->wr.rdma.remote_addr + known->distance));
}

SHCA_FLAT bool shca_mapped_write(struct shca_qp *qp, const struct ibv_send_wr *wr,
				 enum shca_fast_path_context context)
{
	bool carried;

	shca_lock_take(&qp->lock);
	prefetch_target(qp, wr);
	carried = shca_route_is_clear(qp, context) && carry(qp, wr);
	shca_lock_give(&qp->lock);
	return carried;
}
