/* An endpoint's life: opening, binding, enabling and closing. */
#include "dat/mpi/ep.h"

#include "dat/mpi/listener.h"
#include "dat/mpi/unsupported.h"

static int open_ring(struct shca_fi_ep *ep, struct shca_fi_ring *ring, size_t depth, uint64_t flags)
{
	size_t limit = ep->domain->fabric->limits.queue_size;

	if (!depth || depth > limit)
		return shca_fi_refuse(FI_EINVAL,
				      "a queue's size is %zu, but the IA allows 1 to %zu", depth,
				      limit);
	ring->ep = ep;
	ring->depth = depth;
	ring->default_flags = flags;
	while (ring->mask + 1 < depth)
		ring->mask = 2 * ring->mask + 1;
	pthread_mutex_init(&ring->lock, NULL);
	ring->slots = calloc(ring->mask + 1, sizeof(*ring->slots));
	return ring->slots ? 0 : -FI_ENOMEM;
}

static int register_memory(struct shca_fi_ep *ep)
{
	size_t slots = ep->tx.mask + 1;

	ep->staging = calloc(slots, sizeof(*ep->staging));
	if (!ep->staging)
		return -FI_ENOMEM;

	int err = shca_fi_region_register(ep->domain, ep->staging, slots * sizeof(*ep->staging),
					  DAT_MEM_PRIV_LOCAL_READ_FLAG, &ep->staging_region);

	if (err)
		return err;
	return shca_fi_region_register(ep->domain, &ep->close_flag, sizeof(ep->close_flag),
				       DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_WRITE_FLAG,
				       &ep->close_flag_region);
}

static DAT_EP_ATTR attributes_of(const struct shca_fi_ep *ep)
{
	const struct shca_fi_limits *limits = &ep->domain->fabric->limits;

	return (DAT_EP_ATTR){
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = limits->message_size,
		.max_rdma_size = limits->message_size,
		.qos = DAT_QOS_LOW_LATENCY, /* so that ofi_rxm's control messages go inline */
		.request_completion_flags = DAT_COMPLETION_SUPPRESS_FLAG,
		.max_recv_dtos = ep->rx.depth,
		.max_request_dtos = ep->tx.depth + 1, /* and the close flag */
		.max_recv_iov = limits->iov_count,
		.max_request_iov = limits->iov_count,
		.max_rdma_read_in = limits->read_depth,
		.max_rdma_read_out = limits->read_depth,
		.srq_soft_hw = DAT_HW_DEFAULT,
		.max_rdma_read_iov = limits->iov_count,
		.max_rdma_write_iov = limits->iov_count,
	};
}

int shca_fi_ep_enable(struct shca_fi_ep *ep)
{
	if (ep->handle)
		return 0;
	if (!ep->eq)
		return shca_fi_refuse(FI_ENOEQ, "the endpoint is not bound to an EQ");
	if (!ep->tx.cq || !ep->rx.cq)
		return shca_fi_refuse(FI_ENOCQ, "the endpoint has no CQ for %s",
				      ep->tx.cq ? "FI_RECV" : "FI_TRANSMIT");

	const DAT_EP_ATTR attr = attributes_of(ep);
	DAT_RETURN ret = dat_ep_create(ep->domain->fabric->ia, ep->domain->pz, ep->rx.cq->queue.evd,
				       ep->tx.cq->queue.evd, ep->eq->queue.evd, &attr, &ep->handle);

	if (!ret)
		ret = dat_set_consumer_context(ep->handle, (DAT_CONTEXT){ .as_ptr = ep });
	return shca_fi_error(ret);
}

static void bind_ring(struct shca_fi_ring *ring, struct shca_fi_cq *cq, uint64_t flags)
{
	ring->cq = cq;
	ring->selective = flags & FI_SELECTIVE_COMPLETION;
	ring->ep->references++;
	cq->queue.users++;
}

static int bind_ep(struct fid *fid, struct fid *other, uint64_t flags)
{
	struct shca_fi_ep *ep = shca_fi_ep_of(fid);
	bool tx = flags & FI_TRANSMIT, rx = flags & FI_RECV;

	if (other->fclass == FI_CLASS_EQ && !ep->eq) {
		ep->eq = container_of(other, struct shca_fi_eq, fid.fid);
		ep->eq->queue.users++;
		return 0;
	}
	if (other->fclass != FI_CLASS_CQ || !(tx || rx) || (tx && ep->tx.cq) || (rx && ep->rx.cq))
		return shca_fi_refuse(FI_EINVAL, "an endpoint takes one EQ, one CQ for FI_TRANSMIT "
						 "and one for FI_RECV, and nothing else");
	if (tx)
		bind_ring(&ep->tx, container_of(other, struct shca_fi_cq, fid.fid), flags);
	if (rx)
		bind_ring(&ep->rx, container_of(other, struct shca_fi_cq, fid.fid), flags);
	return 0;
}

static int control(struct fid *fid, int command, void *argument SHCA_UNUSED)
{
	return command == FI_ENABLE ? shca_fi_ep_enable(shca_fi_ep_of(fid)) : -FI_ENOSYS;
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
	return shca_fi_get_option(shca_fi_ep_of(fid)->domain->fabric, level, name, value, size);
}

void shca_fi_ep_put(struct shca_fi_ep *ep)
{
	if (--ep->references)
		return;
	free(ep->staging);
	free(ep->tx.slots);
	free(ep->rx.slots);
	free(ep);
}

/* No event may name the endpoint afterwards: ofi_rxm would take the endpoint for live. */
static void free_handle(struct shca_fi_ep *ep)
{
	shca_dat_guard(&ep->eq->lock);

	shca_fi_eq_collect(ep->eq);
	dat_ep_free(ep->handle);
	ep->handle = DAT_HANDLE_NULL;
	shca_fi_eq_purge(ep->eq, &ep->fid.fid);
}

static int close_ep(struct fid *fid)
{
	struct shca_fi_ep *ep = shca_fi_ep_of(fid);

	if (ep->handle) {
		shca_fi_ep_disconnect(ep);
		free_handle(ep);
	}
	shca_fi_region_release(&ep->staging_region);
	shca_fi_region_release(&ep->close_flag_region);
	if (ep->eq)
		ep->eq->queue.users--;
	if (ep->tx.cq)
		shca_fi_cq_retire(ep->tx.cq, &ep->tx);
	if (ep->rx.cq)
		shca_fi_cq_retire(ep->rx.cq, &ep->rx);
	ep->domain->users--;
	shca_fi_ep_put(ep);
	return 0;
}

static struct fi_ops fid_ops = SHCA_FI_OPS(close_ep, bind_ep, control);

static struct fi_ops_ep ep_ops = {
	.size = sizeof(ep_ops),
	.cancel = shca_fi_no_cancel,
	.getopt = get_option,
	.setopt = shca_fi_set_option,
	.tx_ctx = shca_fi_no_tx_context,
	.rx_ctx = shca_fi_no_rx_context,
	.rx_size_left = shca_fi_no_size_left,
	.tx_size_left = shca_fi_no_size_left,
};

int shca_fi_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		    void *context)
{
	if (!info->tx_attr || !info->rx_attr)
		return shca_fi_refuse(FI_EINVAL, "fi_endpoint needs an fi_info from fi_getinfo");

	struct shca_fi_ep *ep = calloc(1, sizeof(*ep));

	if (!ep)
		return -FI_ENOMEM;
	ep->fid = (struct fid_ep){ .fid = { FI_CLASS_EP, context, &fid_ops },
				   .ops = &ep_ops,
				   .cm = &shca_fi_cm_ops,
				   .msg = &shca_fi_msg_ops,
				   .rma = &shca_fi_rma_ops };
	ep->references = 1;
	ep->domain = container_of(fid, struct shca_fi_domain, fid);
	ep->domain->users++;
	if (info->handle && info->handle->fclass == FI_CLASS_CONNREQ)
		ep->request = container_of(info->handle, struct shca_fi_request, fid);
	shca_fi_address_read(&ep->peer.address, info->dest_addr, info->dest_addrlen);

	int err = open_ring(ep, &ep->tx, info->tx_attr->size, info->tx_attr->op_flags);

	if (!err)
		err = open_ring(ep, &ep->rx, info->rx_attr->size, info->rx_attr->op_flags);
	if (!err)
		err = register_memory(ep);
	if (err)
		close_ep(&ep->fid.fid);
	else
		*result = &ep->fid;
	return err;
}
