#include "dat/provider/qp.h"

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "dat/provider/completion.h"
#include "dat/provider/srq.h"

/* For DAT_QOS_LOW_LATENCY. No longer message is ever sent inline. */
#define LONG_INLINE_SIZE 256

/* The parts of an endpoint, under construction. */
struct parts {
	struct ibv_qp *qp;
	uint32_t max_inline;
	struct shca_dat_work *requests;
	struct shca_dat_work *receives;
};

static uint32_t request_depth(const struct shca_dat_ep_config *config)
{
	return config->pz && config->request_evd ? config->attr.max_request_dtos : 0;
}

static uint32_t receive_depth(const struct shca_dat_ep_config *config)
{
	return config->pz && config->recv_evd && !config->srq ? config->attr.max_recv_dtos : 0;
}

static uint32_t slots_for(uint32_t depth)
{
	uint32_t slots = 1;

	while (slots < depth)
		slots *= 2;
	return slots;
}

static bool index_qp(struct shca_dat_evd *evd, struct ibv_qp *qp)
{
	shca_dat_fast_guard(&evd->lock);

	return tsearch(qp, &evd->srq_eps, shca_dat_compare_qps);
}

/* Adds a queue to an EVD's account if @sign is 1, and takes the queue off if @sign is -1. */
static void account(struct shca_dat_evd *evd, int sign, uint32_t depth, bool solicited)
{
	if (!evd)
		return;

	shca_dat_fast_guard(&evd->lock);
	bool was_solicited = shca_dat_evd_is_solicited(evd);

	evd->committed += sign * (long long)depth;
	evd->queues += sign;
	evd->solicited_queues += sign * solicited;
	if (sign > 0)
		shca_dat_evd_fit(evd);
	if (was_solicited && evd->armed)
		ibv_req_notify_cq(evd->cq, shca_dat_evd_is_solicited(evd));
}

static void account_config(const struct shca_dat_ep_config *config, int sign)
{
	void *held[] = { config->pz, config->srq, config->recv_evd, config->request_evd,
			 config->connect_evd };
	bool solicited = config->attr.recv_completion_flags & DAT_COMPLETION_SOLICITED_WAIT_FLAG;

	for (size_t i = 0; i < SHCA_DAT_COUNT_OF(held); i++)
		(sign > 0 ? shca_dat_hold : shca_dat_drop)(held[i]);
	account(config->request_evd, sign, request_depth(config), false);
	account(config->recv_evd, sign, receive_depth(config), solicited);
}

/* A queue pair needs two completion queues, even for a queue that will never be used. */
static struct ibv_cq *cq_of(struct shca_dat_ia *ia, const struct shca_dat_evd *evd)
{
	if (evd)
		return evd->cq;
	if (!ia->idle_cq)
		ia->idle_cq = ibv_create_cq(ia->verbs, 1, NULL, NULL, 0);
	return ia->idle_cq;
}

/* Returns false if the device has refused the sizes. */
static bool try_inline(struct ibv_pd *pd, struct ibv_qp_init_attr init, uint32_t size,
		       struct parts *parts)
{
	init.cap.max_inline_data = size;
	parts->qp = ibv_create_qp(pd, &init);
	parts->max_inline = parts->qp ? MIN(init.cap.max_inline_data, LONG_INLINE_SIZE) : 0;
	return parts->qp || errno != EINVAL;
}

static void create_qp(struct shca_dat_ep *ep, const struct shca_dat_ep_config *config,
		      struct parts *parts)
{
	struct shca_dat_ia *ia = ep->object.ia;
	const DAT_EP_ATTR *attr = &config->attr;
	int rdma_iov = MAX(attr->max_rdma_read_iov, attr->max_rdma_write_iov);
	struct ibv_qp_init_attr init = {
		.qp_context = ep,
		.qp_type = attr->service_type == DAT_SERVICE_TYPE_RC ? IBV_QPT_RC : IBV_QPT_UD,
		.send_cq = cq_of(ia, config->request_evd),
		.recv_cq = cq_of(ia, config->recv_evd),
		.srq = config->srq ? config->srq->verbs : NULL,
		.cap.max_send_wr = MAX(request_depth(config), 1),
		.cap.max_send_sge = MAX(MAX(attr->max_request_iov, rdma_iov), 1),
		.cap.max_recv_wr = config->srq ? 0 : MAX(receive_depth(config), 1),
		.cap.max_recv_sge = config->srq ? 0 : MAX(attr->max_recv_iov, 1),
	};

	if (!init.send_cq || !init.recv_cq)
		return;
	/* The limit on inline data cannot be queried. */
	if (attr->qos & DAT_QOS_LOW_LATENCY &&
	    try_inline(config->pz->pd, init, LONG_INLINE_SIZE, parts))
		return;
	if (!ia->lacks_inline && try_inline(config->pz->pd, init, SHCA_DAT_INLINE_SIZE, parts))
		return;
	parts->qp = ibv_create_qp(config->pz->pd, &init);
	/* The device lacks inline data, unless a large queue merely left no room for any. */
	if (parts->qp && init.cap.max_send_wr <= 1024 && init.cap.max_send_sge <= 4)
		ia->lacks_inline = true;
}

/* An RC queue pair waits in INIT for its connection; a UD one is ready at once. */
static int start_qp(struct ibv_qp *qp, uint8_t port)
{
	bool ud = qp->qp_type == IBV_QPT_UD;
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = port,
				    .qkey = RDMA_UDP_QKEY };
	int err = ibv_modify_qp(qp, &attr,
				IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
					(ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));

	if (err || !ud)
		return err;
	attr.qp_state = IBV_QPS_RTR;
	err = ibv_modify_qp(qp, &attr, IBV_QP_STATE);
	attr.qp_state = IBV_QPS_RTS;
	return err ? err : ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN);
}

static DAT_RETURN make_parts(const char *call, struct shca_dat_ep *ep,
			     const struct shca_dat_ep_config *config, struct parts *parts)
{
	const struct shca_dat_ia *ia = ep->object.ia;

	if (!config->pz)
		return DAT_SUCCESS;
	parts->requests = calloc(slots_for(request_depth(config)), sizeof(*parts->requests));
	parts->receives = calloc(slots_for(receive_depth(config)), sizeof(*parts->receives));
	if (!parts->requests || !parts->receives)
		return shca_dat_no_memory(call);
	create_qp(ep, config, parts);
	if (!parts->qp)
		return shca_dat_fail(call, SHCA_DAT_EXHAUSTED(TEP),
				     "%s cannot make a queue pair for %u requests and %u receives: "
				     "%m (max_qp is %d; see also `ulimit -l`)",
				     shca_dat_ia_device(ia), request_depth(config),
				     receive_depth(config), ia->device_attr.max_qp);
	errno = start_qp(parts->qp, ia->port.number);
	if (errno)
		return shca_dat_fail(call, SHCA_DAT_EXHAUSTED(TEP),
				     "%s cannot start a queue pair on port %u: %m",
				     shca_dat_ia_device(ia), ia->port.number);
	if (config->srq && !index_qp(config->recv_evd, parts->qp))
		return shca_dat_no_memory(call);
	return DAT_SUCCESS;
}

static void reset_queue(struct shca_dat_ep *ep, struct shca_dat_queue *queue,
			struct shca_dat_work *slots, uint32_t depth)
{
	free(queue->slots);
	queue->ep = ep;
	queue->slots = slots;
	queue->depth = depth;
	queue->mask = slots_for(depth) - 1;
	queue->unsignalled = 0;
	queue->head = 0;
	queue->tail = 0;
}

DAT_RETURN shca_dat_ep_build(const char *call, struct shca_dat_ep *ep,
			     const struct shca_dat_ep_config *config)
{
	static uint64_t serial;
	const struct shca_dat_ep_config wanted = *config; /* @config may be &ep->config */
	struct parts parts = { 0 };

	/* First, so that a completion queue is resized before the new queue pair is attached. */
	account_config(&wanted, 1);
	if (wanted.srq)
		shca_dat_srq_will_feed(wanted.srq, wanted.recv_evd);

	DAT_RETURN ret = make_parts(call, ep, &wanted, &parts);

	if (ret) {
		if (parts.qp)
			ibv_destroy_qp(parts.qp);
		free(parts.requests);
		free(parts.receives);
		account_config(&wanted, -1);
		return ret;
	}
	shca_dat_ep_dismantle(ep);
	ep->config = wanted;
	ep->qp = parts.qp;
	ep->qp_serial = ++serial;
	ep->max_inline = parts.max_inline;
	reset_queue(ep, &ep->requests, parts.requests, request_depth(&wanted));
	reset_queue(ep, &ep->receives, parts.receives, receive_depth(&wanted));
	return DAT_SUCCESS;
}

void shca_dat_qp_set_error(struct shca_dat_ep *ep)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };

	ibv_modify_qp(ep->qp, &attr, IBV_QP_STATE);
}

/* The index points into the queue pair, so no poller may run between these steps. */
static void destroy_srq_qp(struct shca_dat_ep *ep, struct shca_dat_evd *evd)
{
	shca_dat_fast_guard(&evd->lock);

	shca_dat_qp_set_error(ep);
	shca_dat_evd_drain(evd, SIZE_MAX);
	tdelete(ep->qp, &evd->srq_eps, shca_dat_compare_qps);
	ibv_destroy_qp(ep->qp);
	shca_dat_evd_notify(evd);
}

void shca_dat_ep_dismantle(struct shca_dat_ep *ep)
{
	const struct shca_dat_ep_config *config = &ep->config;

	if (ep->qp) {
		/* Some devices discard a destroyed queue pair's completions, and some keep them. */
		shca_dat_evd_flush(config->request_evd);
		shca_dat_evd_flush(config->recv_evd);
		if (config->srq)
			destroy_srq_qp(ep, config->recv_evd);
		else
			ibv_destroy_qp(ep->qp);
		shca_dat_evd_flush(config->request_evd);
		shca_dat_evd_flush(config->recv_evd);
	}
	account_config(config, -1);
	reset_queue(ep, &ep->requests, NULL, 0);
	reset_queue(ep, &ep->receives, NULL, 0);
	ep->config = (struct shca_dat_ep_config){ 0 };
	ep->qp = NULL;
	ep->alerts = 0;
	ep->left_srq = false;
}
