#include "emulator/device/mapped_write.h"

#include "emulator/device/fast_path_route.h"
#include "emulator/device/payload.h"

static char *mapped(struct shca_proc *proc, uint16_t owner, struct shca_range range)
{
	return shca_peer_mapping_at(shca_peer_mapping_find(proc, owner, range.region), range.addr,
				    range.length);
}

/* Returns where the bytes of @wr can be loaded, or NULL. Sets *@region unless they are inline. */
static const char *find_source(const struct shca_qp *qp, const struct ibv_send_wr *wr,
			       uint32_t *region)
{
	struct shca_proc *proc = qp->local.proc;
	const struct ibv_sge *sge = wr->sg_list;
	struct shca_access access = { .key = sge->lkey,
				      .iova = sge->addr,
				      .length = sge->length,
				      .pd = qp->local.shared->qp.pd };
	struct shca_span span;

	if (wr->send_flags & IBV_SEND_INLINE)
		return sge->length <= qp->cap.max_inline_data ? (const char *)sge->addr : NULL;
	if (shca_unlikely(!shca_key_plainly_allows(proc->fabric, &access, &span)))
		return NULL;
	*region = span.region;
	return mapped(proc, proc->index,
		      (struct shca_range){ span.addr, sge->length, span.region });
}

/* Returns how many of the first bytes are in place. */
static uint32_t store(struct shca_qp *qp, const struct ibv_send_wr *wr, struct shca_hazard *hazard)
{
	struct shca_proc *proc = qp->local.proc;
	uint32_t source = 0, done = 0;
	struct shca_range target;
	const char *from;
	char *to;

	if (shca_unlikely(!shca_route_allows_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr,
						   wr->sg_list->length, &target)))
		return 0;
	from = find_source(qp, wr, &source);
	to = mapped(proc, qp->route.owner, target);
	if (shca_unlikely(!from || !to || !shca_copy_is_allowed(proc, shca_route_owner(qp))))
		return 0;
	if (shca_likely(!shca_region_pages(proc->fabric, target.region) &&
			!shca_region_pages(proc->fabric, source))) {
		if (target.length == sizeof(uint64_t) && shca_guarded_copy_word(hazard, to, from))
			done = target.length;
		else
			shca_guarded_copy(hazard, to, from, target.length, &done);
	}
	qp->route.last_iova = wr->wr.rdma.remote_addr;
	qp->route.last_written = to;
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
	/*
	 * The peer is probably spinning on the target's cache line. The checks hide the prefetch,
	 * and end before the peer can take the line back. A wrong guess does no harm.
	 */
	if (wr->wr.rdma.remote_addr == qp->route.last_iova)
		shca_prefetch_to_write(qp->route.last_written);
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

SHCA_FLAT bool shca_mapped_write(struct shca_qp *qp, const struct ibv_send_wr *wr,
				 enum shca_fast_path_context context)
{
	bool carried;

	shca_lock_take(&qp->lock);
	carried = shca_route_is_clear(qp, context) && carry(qp, wr);
	shca_lock_give(&qp->lock);
	return carried;
}
