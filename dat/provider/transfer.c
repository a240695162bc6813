/* The calls that post transfers: from DAT's arguments to a work request. */
#include <inttypes.h>
#include <sys/param.h>

#include "dat/provider/api.h"
#include "dat/provider/post.h"

#define POST_FLAGS                                                                                 \
	(DAT_COMPLETION_SUPPRESS_FLAG | DAT_COMPLETION_SOLICITED_WAIT_FLAG |                       \
	 DAT_COMPLETION_UNSIGNALLED_FLAG | DAT_COMPLETION_BARRIER_FENCE_FLAG |                     \
	 DAT_COMPLETION_EVD_THRESHOLD_FLAG)
#define LENGTH_ERROR SHCA_DAT_ERROR(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE)
#define ATOMIC_SIZE 8

static struct ibv_sge sge_of(const DAT_LMR_TRIPLET *segment)
{
	return (struct ibv_sge){ .addr = segment->virtual_address,
				 .length = segment->segment_length,
				 .lkey = segment->lmr_context };
}

DAT_RETURN shca_dat_gather(const char *call, struct shca_dat_iov iov, DAT_COUNT limit,
			   struct ibv_sge *sges, int *sge_count, uint64_t *length)
{
	/* The usual case, which no queue refuses. */
	if (__builtin_expect(iov.count == 1 && iov.segments && iov.segments->segment_length,
			     true)) {
		sges[0] = sge_of(iov.segments);
		*sge_count = 1;
		*length = iov.segments->segment_length;
		return DAT_SUCCESS;
	}
	*sge_count = 0;
	*length = 0;
	if (iov.count < 0 || iov.count > MAX(limit, 1))
		return shca_dat_fail(
			call, SHCA_DAT_BAD_ARG(iov.position),
			"there are %d segments, but the queue was created for up to %d", iov.count,
			limit);
	if (iov.count && !iov.segments)
		return shca_dat_null(call, iov.position + 1, "iov");
	for (DAT_COUNT i = 0; i < iov.count; i++) {
		const DAT_LMR_TRIPLET *segment = &iov.segments[i];

		/* Some cards read a length of 0 as 2 GiB. */
		if (segment->segment_length)
			sges[(*sge_count)++] = sge_of(segment);
		*length += segment->segment_length;
	}
	return DAT_SUCCESS;
}

DAT_RETURN shca_dat_check_flags(const char *call, int position, DAT_COMPLETION_FLAGS *flags,
				DAT_COMPLETION_FLAGS ep_flags)
{
	if (*flags & ~POST_FLAGS)
		return shca_dat_fail(call, SHCA_DAT_BAD_ARG(position),
				     "flags has the unknown bits %#x", *flags & ~POST_FLAGS);
	*flags &= ep_flags | ~DAT_COMPLETION_UNSIGNALLED_FLAG;
	return DAT_SUCCESS;
}

static DAT_COUNT iov_limit(const struct shca_dat_ep *ep, enum shca_dat_op op)
{
	const DAT_EP_ATTR *attr = &ep->config.attr;

	if (op == SHCA_DAT_READ)
		return MIN(MAX(attr->max_request_iov, attr->max_rdma_read_iov),
			   shca_dat_ia_read_iov(ep->object.ia));
	if (op == SHCA_DAT_WRITE || op == SHCA_DAT_WRITE_IMMED)
		return MAX(attr->max_request_iov, attr->max_rdma_write_iov);
	return attr->max_request_iov;
}

static void trim(struct ibv_send_wr *wr, uint64_t *length, uint64_t wanted)
{
	while (*length > wanted) {
		struct ibv_sge *last = &wr->sg_list[wr->num_sge - 1];
		uint32_t cut = MIN(last->length, *length - wanted);

		last->length -= cut;
		*length -= cut;
		wr->num_sge -= !last->length;
	}
}

SHCA_DAT_RARE static void warn_of_short_read(const char *call, uint64_t local, uint32_t remote)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&warned))
		shca_dat_explain(call,
				 "warning: only the remote segment_length of %u bytes is read, as "
				 "DAT specifies; dapl would read the %" PRIu64
				 " of the local segments",
				 remote, local);
}

static DAT_RETURN set_remote(const char *call, struct shca_dat_request *request,
			     const DAT_RMR_TRIPLET *remote, uint64_t *length)
{
	struct ibv_send_wr *wr = request->wr;

	request->work.key = remote->rmr_context;
	request->work.remote_address = remote->virtual_address;
	if (request->work.op == SHCA_DAT_FETCH_ADD || request->work.op == SHCA_DAT_CMP_SWAP) {
		if (*length < ATOMIC_SIZE)
			return shca_dat_fail(call, LENGTH_ERROR,
					     "the local segment has %" PRIu64
					     " bytes, but the result has 8",
					     *length);
		trim(wr, length, ATOMIC_SIZE);
		wr->wr.atomic.remote_addr = remote->virtual_address;
		wr->wr.atomic.rkey = remote->rmr_context;
		return DAT_SUCCESS;
	}
	/* dapl never reads the remote length, so its programs may leave it 0. */
	if (request->work.op == SHCA_DAT_READ && remote->segment_length &&
	    remote->segment_length < *length) {
		warn_of_short_read(call, *length, remote->segment_length);
		trim(wr, length, remote->segment_length);
	}
	wr->wr.rdma.remote_addr = remote->virtual_address;
	wr->wr.rdma.rkey = remote->rmr_context;
	return DAT_SUCCESS;
}

static DAT_RETURN check_service(const char *call, const struct shca_dat_ep *ep, enum shca_dat_op op,
				uint64_t length)
{
	const struct shca_dat_ia *ia = ep->object.ia;
	bool ud = shca_dat_ep_is_ud(ep);
	uint32_t limit = ud ? shca_dat_ia_mtu(ia) : ia->port_attr.max_msg_sz;

	if (ud != (op == SHCA_DAT_SEND_UD))
		return shca_dat_fail(call, SHCA_DAT_UNSUPPORTED, "%s endpoint cannot post this %s",
				     ud ? "a UD" : "an RC", shca_dat_ops[op].name);
	if (length > limit)
		return shca_dat_fail(call, LENGTH_ERROR,
				     "the segments have %" PRIu64 " bytes, but %s allows %u (%s)",
				     length, shca_dat_ia_device(ia), limit,
				     ud ? "active_mtu" : "max_msg_sz");
	return DAT_SUCCESS;
}

/*
 * --check cannot watch a buffer that goes inline. An MPI program's own buffer comes as an RDMA
 * write, or as a further segment behind a header, so only a send of one segment may be long.
 */
static bool goes_inline(const struct shca_dat_ep *ep, const struct ibv_send_wr *wr, uint64_t length)
{
	return length && length <= ep->max_inline &&
	       (length <= SHCA_DAT_INLINE_SIZE || (wr->opcode == IBV_WR_SEND && wr->num_sge == 1));
}

DAT_RETURN shca_dat_post_transfer(const char *call, struct shca_dat_ep *ep,
				  struct shca_dat_request *request,
				  struct shca_dat_transfer transfer)
{
	const struct shca_dat_op_info *info = &shca_dat_ops[request->work.op];
	struct ibv_sge sges[SHCA_DAT_MAX_IOV];
	struct ibv_send_wr *wr = request->wr;
	uint64_t length = 0;
	DAT_RETURN ret = shca_dat_check_flags(call, transfer.flags_position, &transfer.flags,
					      ep->config.attr.request_completion_flags);

	wr->opcode = info->opcode;
	wr->sg_list = sges;
	if (!ret)
		ret = shca_dat_gather(call, transfer.iov, iov_limit(ep, request->work.op), sges,
				      &wr->num_sge, &length);
	if (!ret && transfer.remote)
		ret = set_remote(call, request, transfer.remote, &length);
	if (!ret)
		ret = check_service(call, ep, request->work.op, length);
	if (!ret) {
		if (info->carries_data && goes_inline(ep, wr, length))
			wr->send_flags |= IBV_SEND_INLINE;
		request->work.length = length;
		request->work.flags = transfer.flags;
		ret = shca_dat_post_request(call, ep, request);
	}
	wr->sg_list = NULL;
	return ret;
}

/* Clearing the whole of a work request would cost as much as the rest of a post. */
static struct shca_dat_request begin(struct ibv_send_wr *wr, enum shca_dat_op op,
				     DAT_DTO_COOKIE cookie)
{
	wr->next = NULL;
	wr->send_flags = 0;
	wr->imm_data = 0;
	return (struct shca_dat_request){ .work = { .op = op, .cookie = cookie }, .wr = wr };
}

static DAT_RETURN post_send(const char *call, DAT_EP_HANDLE handle, struct shca_dat_iov iov,
			    DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags,
			    const DAT_RMR_CONTEXT *invalidate)
{
	struct shca_dat_ep *ep = shca_dat_object(call, handle, DAT_HANDLE_TYPE_EP);
	struct ibv_send_wr wr;
	struct shca_dat_request request = begin(&wr, SHCA_DAT_SEND, cookie);

	if (!ep)
		return SHCA_DAT_BAD_HANDLE(EP);
	if (invalidate) {
		if (!shca_dat_ia_has_windows(ep->object.ia, IBV_MW_TYPE_2))
			return shca_dat_fail(
				call, SHCA_DAT_UNSUPPORTED,
				"%s cannot invalidate: it has no type 2 memory windows",
				shca_dat_ia_device(ep->object.ia));
		request.work.op = SHCA_DAT_SEND_INVALIDATE;
		request.work.key = *invalidate;
		wr.invalidate_rkey = *invalidate;
	}
	return shca_dat_post_transfer(call, ep, &request,
				      (struct shca_dat_transfer){ iov, NULL, flags, 5 });
}

SHCA_DAT_HOT DAT_RETURN shca_dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count,
					      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					      DAT_COMPLETION_FLAGS flags)
{
	return post_send(__func__, ep, (struct shca_dat_iov){ iov, count, 2 }, cookie, flags, NULL);
}

DAT_RETURN shca_dat_ep_post_send_with_invalidate(DAT_EP_HANDLE ep, DAT_COUNT count,
						 DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						 DAT_COMPLETION_FLAGS flags, DAT_BOOLEAN invalidate,
						 DAT_RMR_CONTEXT rmr_context)
{
	return post_send(__func__, ep, (struct shca_dat_iov){ iov, count, 2 }, cookie, flags,
			 invalidate ? &rmr_context : NULL);
}

static DAT_RETURN post_rdma(const char *call, DAT_EP_HANDLE handle, enum shca_dat_op op,
			    DAT_DTO_COOKIE cookie, struct shca_dat_transfer transfer)
{
	struct shca_dat_ep *ep = shca_dat_object(call, handle, DAT_HANDLE_TYPE_EP);
	struct ibv_send_wr wr;
	struct shca_dat_request request = begin(&wr, op, cookie);

	if (!ep)
		return SHCA_DAT_BAD_HANDLE(EP);
	if (!transfer.remote)
		return shca_dat_null(call, transfer.flags_position - 1, "remote");
	return shca_dat_post_transfer(call, ep, &request, transfer);
}

SHCA_DAT_HOT DAT_RETURN shca_dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count,
						    DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						    const DAT_RMR_TRIPLET *remote,
						    DAT_COMPLETION_FLAGS flags)
{
	return post_rdma(__func__, ep, SHCA_DAT_WRITE, cookie,
			 (struct shca_dat_transfer){ { iov, count, 2 }, remote, flags, 6 });
}

SHCA_DAT_HOT DAT_RETURN shca_dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count,
						   DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
						   const DAT_RMR_TRIPLET *remote,
						   DAT_COMPLETION_FLAGS flags)
{
	return post_rdma(__func__, ep, SHCA_DAT_READ, cookie,
			 (struct shca_dat_transfer){ { iov, count, 2 }, remote, flags, 6 });
}

/* A device takes no remote key for its own side, so the provider checks and translates the key. */
static DAT_RETURN translate_sink(const char *call, const struct shca_dat_ep *ep,
				 const DAT_RMR_TRIPLET *sink, DAT_LMR_TRIPLET *segment)
{
	const DAT_RETURN no_right = SHCA_DAT_ERROR(DAT_PRIVILEGES_VIOLATION, DAT_PRIVILEGES_WRITE);
	struct shca_dat_rkey_range found;

	if (!shca_dat_rmr_range(ep->object.ia, sink->rmr_context, &found) &&
	    !shca_dat_lmr_range(ep->object.ia, sink->rmr_context, &found))
		return shca_dat_fail(call, no_right, "no bound RMR or LMR has the context %#x",
				     sink->rmr_context);
	if (found.pz != ep->config.pz)
		return shca_dat_fail(
			call, SHCA_DAT_ERROR(DAT_PROTECTION_VIOLATION, DAT_PROTECTION_WRITE),
			"the context %#x is in another PZ than the endpoint", sink->rmr_context);
	if (!(found.privileges & DAT_MEM_PRIV_WRITE_FLAG))
		return shca_dat_fail(call, no_right, "the context %#x allows no writing",
				     sink->rmr_context);
	if (!shca_dat_covers(found.start, found.length, sink->virtual_address,
			     sink->segment_length))
		return shca_dat_fail(call, SHCA_DAT_BAD_ARG(2),
				     "%u bytes at %#" PRIx64 " are outside the %" PRIu64
				     " at %#" PRIx64 " that the context covers",
				     sink->segment_length, sink->virtual_address, found.length,
				     found.start);
	*segment =
		(DAT_LMR_TRIPLET){ sink->virtual_address, sink->segment_length, found.lmr_context };
	return DAT_SUCCESS;
}

DAT_RETURN shca_dat_ep_post_rdma_read_to_rmr(DAT_EP_HANDLE ep, const DAT_RMR_TRIPLET *local,
					     DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					     DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET segment;

	if (!shca_dat_object(__func__, ep, DAT_HANDLE_TYPE_EP))
		return SHCA_DAT_BAD_HANDLE(EP);

	DAT_RETURN ret = local ? translate_sink(__func__, ep, local, &segment)
			       : shca_dat_null(__func__, 2, "local");

	if (ret)
		return ret;
	return post_rdma(__func__, ep, SHCA_DAT_READ, cookie,
			 (struct shca_dat_transfer){ { &segment, 1, 2 }, remote, flags, 5 });
}

SHCA_DAT_HOT DAT_RETURN shca_dat_ep_post_recv(DAT_EP_HANDLE handle, DAT_COUNT count,
					      DAT_LMR_TRIPLET *iov, DAT_DTO_COOKIE cookie,
					      DAT_COMPLETION_FLAGS flags)
{
	struct shca_dat_ep *ep = shca_dat_object(__func__, handle, DAT_HANDLE_TYPE_EP);
	struct ibv_sge sges[SHCA_DAT_MAX_IOV];
	struct ibv_recv_wr wr = { .sg_list = sges };
	uint64_t length = 0;

	if (!ep)
		return SHCA_DAT_BAD_HANDLE(EP);
	if (ep->config.srq)
		return shca_dat_fail(__func__, SHCA_DAT_BAD_STATE(SRQ_IN_USE),
				     "the endpoint receives from an SRQ; use dat_srq_post_recv");
	if (!ep->config.pz)
		return shca_dat_fail(__func__, SHCA_DAT_BAD_STATE(EP_PZ), "the endpoint has no PZ");
	if (!ep->config.recv_evd)
		return shca_dat_fail(__func__, SHCA_DAT_BAD_STATE(EP_EVD_RECV),
				     "the endpoint has no receive EVD");

	DAT_RETURN ret =
		shca_dat_check_flags(__func__, 5, &flags, ep->config.attr.recv_completion_flags);

	if (!ret)
		ret = shca_dat_gather(__func__, (struct shca_dat_iov){ iov, count, 2 },
				      ep->config.attr.max_recv_iov, sges, &wr.num_sge, &length);
	if (ret)
		return ret;

	/* A receive cannot be suppressed: its event is the only word of the message. */
	const struct shca_dat_work work = { .op = SHCA_DAT_RECV,
					    .cookie = cookie,
					    .length = MIN(length, UINT32_MAX),
					    .flags = flags & DAT_COMPLETION_UNSIGNALLED_FLAG };

	return shca_dat_post_receive(__func__, ep, &work, &wr);
}
