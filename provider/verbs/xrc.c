/*
 * XRC domains, and the handles to XRC targets that several processes can hold.
 *
 * A target belongs to the process that created it. It outlives its creator's handle while others
 * are open, but not its creator's context.
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "emulator/device/visit.h"
#include "provider/verbs/operations.h"

/* Keeps the ids of domains that have a file apart from those of shca_host_new_domain(). */
#define FILE_DOMAIN (1ULL << 63)

static bool is_open_somewhere(struct shca_fabric *fabric, uint64_t id)
{
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->object_block_owner); block++) {
		const struct shca_object *first = &fabric->object[block * SHCA_OBJECTS_PER_BLOCK];

		if (!atomic_load(&fabric->object_block_owner[block]))
			continue;
		for (const struct shca_object *at = first; at < first + SHCA_OBJECTS_PER_BLOCK;
		     at++)
			if (atomic_load(&at->number) && at->kind == SHCA_OBJECT_XRCD &&
			    at->queue.xrcd == id)
				return true;
	}
	return false;
}

static int find_id(struct shca_context *context, const char *call,
		   const struct ibv_xrcd_init_attr *attr, uint64_t *id)
{
	struct shca_host *host = context->host;
	struct stat file;
	bool exists;

	if (attr->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS))
		return shca_refuse(host, call, EINVAL,
				   "comp_mask must have the bits of fd and oflags.");
	if (attr->fd == -1) {
		*id = shca_host_new_domain(host);
		return 0;
	}
	if (fstat(attr->fd, &file))
		return shca_refuse(host, call, EBADF, "descriptor %d is not open.", attr->fd);
	*id = FILE_DOMAIN | (file.st_ino * 0x9e3779b97f4a7c15ULL + file.st_dev) * SHCA_MAX_DEVICES |
	      context->device_index;
	exists = is_open_somewhere(host->fabric, *id);
	if (!exists && !(attr->oflags & O_CREAT))
		return shca_refuse_limit(
			host, call, EAGAIN,
			"the file has no XRC domain yet, and oflags lacks O_CREAT.");
	if (exists && attr->oflags & O_EXCL)
		return shca_refuse_limit(
			host, call, EINVAL,
			"the file has an XRC domain already, and oflags has O_EXCL.");
	return 0;
}

static void serve_nothing(SHCA_UNUSED struct shca_local *local, SHCA_UNUSED uint32_t pending)
{
}

static void destroy_domain(struct shca_resource *resource)
{
	struct shca_xrcd *xrcd = resource->memory;

	shca_local_withdraw(&xrcd->local, NULL);
	shca_retire(xrcd->local.host, &xrcd->local, (struct shca_block){ 0 });
}

struct ibv_xrcd *shca_open_xrcd(struct ibv_context *ibv, struct ibv_xrcd_init_attr *attr)
{
	static const char call[] = "ibv_open_xrcd";
	struct shca_context *context = shca_context_of(ibv);
	struct shca_xrcd *xrcd =
		SHCA_RESOURCE_NEW(context, call, SHCA_RESOURCE_XRCD, struct shca_xrcd);

	if (!xrcd)
		return NULL;
	if (find_id(context, call, attr, &xrcd->id))
		return shca_resource_free(&xrcd->resource);
	if (shca_local_create(&xrcd->local, context->host, SHCA_OBJECT_XRCD,
			      context->device_index)) {
		shca_refuse(context->host, call, ENOMEM, SHCA_NO_OBJECTS);
		return shca_resource_free(&xrcd->resource);
	}
	xrcd->local.serve = serve_nothing;
	xrcd->local.shared->queue.xrcd = xrcd->id;
	shca_local_publish(&xrcd->local);
	xrcd->resource.destroy = destroy_domain;
	xrcd->ibv.context = ibv;
	return &xrcd->ibv;
}

int shca_close_xrcd(struct ibv_xrcd *xrcd)
{
	return shca_resource_destroy(&shca_xrcd_of(xrcd)->resource, "ibv_close_xrcd");
}

bool shca_xrc_abandon(struct shca_verbs_qp *qp)
{
	if (qp->own.type != IBV_QPT_XRC_RECV)
		return false;
	/* It no longer keeps the program from closing the domain. */
	shca_resource_drop_parents(&qp->resource);
	atomic_store(&qp->abandoned, true);
	return atomic_fetch_sub(&qp->own.local.shared->qp.openers, 1) > 1;
}

struct shca_verbs_qp *shca_xrc_target(struct shca_verbs_qp *handle)
{
	struct shca_context *context = handle->resource.context;
	struct shca_verbs_qp *found = NULL;
	struct shca_resource *resource;

	pthread_mutex_lock(&context->lock);
	LIST_FOREACH(resource, &context->resources[SHCA_RESOURCE_QP], link) {
		struct shca_verbs_qp *qp = resource->memory;

		if (qp->core && qp->shell.qp.qp_num == handle->shell.qp.qp_num)
			found = qp;
	}
	pthread_mutex_unlock(&context->lock);
	return found;
}

static void close_handle(struct shca_resource *resource)
{
	struct shca_verbs_qp *handle = resource->memory, *target;
	struct shca_object *shared =
		shca_object_find(resource->context->host->fabric, handle->shell.qp.qp_num);

	if (!shared || atomic_fetch_sub(&shared->qp.openers, 1) > 1)
		return;
	/* Nobody refers to it any more, so it must stop receiving, even where it cannot be freed.
	 */
	atomic_store(&shared->qp.state, IBV_QPS_ERR);
	target = shca_xrc_target(handle);
	if (target && !resource->context->closing)
		shca_resource_free(&target->resource);
}

static bool add_opener(struct shca_object *target, uint64_t xrcd)
{
	uint32_t openers;

	if (!target || target->kind != SHCA_OBJECT_QP || target->qp.type != IBV_QPT_XRC_RECV ||
	    target->qp.pd != xrcd)
		return false;
	openers = atomic_load(&target->qp.openers);
	while (openers && !atomic_compare_exchange_weak(&target->qp.openers, &openers, openers + 1))
		;
	return openers;
}

struct ibv_qp *shca_open_qp(struct ibv_context *ibv, struct ibv_qp_open_attr *attr)
{
	static const char call[] = "ibv_open_qp";
	const uint32_t needed =
		IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
	struct shca_context *context = shca_context_of(ibv);
	struct shca_verbs_qp *qp;

	if ((attr->comp_mask & ~IBV_QP_OPEN_ATTR_CONTEXT) != needed || !attr->xrcd ||
	    attr->qp_type != IBV_QPT_XRC_RECV) {
		shca_refuse(
			context->host, call, EINVAL,
			"it needs qp_num, xrcd and qp_type IBV_QPT_XRC_RECV, each with its bit in "
			"comp_mask.");
		return NULL;
	}
	qp = SHCA_RESOURCE_NEW(context, call, SHCA_RESOURCE_QP, struct shca_verbs_qp);
	if (!qp)
		return NULL;
	if (shca_resource_use(&qp->resource, call, &shca_xrcd_of(attr->xrcd)->resource))
		return shca_resource_free(&qp->resource);
	if (!add_opener(shca_object_find(context->host->fabric, attr->qp_num),
			shca_xrcd_of(attr->xrcd)->id)) {
		shca_refuse(context->host, call, EINVAL, "the XRC domain has no target QP %#x.",
			    attr->qp_num);
		return shca_resource_free(&qp->resource);
	}
	qp->resource.destroy = close_handle;
	shca_qp_shell_init(qp, attr->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT ? attr->qp_context : NULL,
			   IBV_QPT_XRC_RECV, attr->qp_num);
	return &qp->shell.qp;
}
