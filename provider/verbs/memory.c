/* Memory regions and windows. */
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#include "emulator/base/memcheck.h"
#include "emulator/device/keys.h"
#include "emulator/device/payload.h"
#include "emulator/device/region.h"
#include "emulator/memory/address_space.h"
#include "emulator/memory/mapping.h"
#include "emulator/memory/trust.h"
#include "provider/verbs/operations.h"

#define PEER_WRITES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define ANY_WRITES (IBV_ACCESS_LOCAL_WRITE | PEER_WRITES | IBV_ACCESS_MW_BIND)
#define KNOWN_ACCESS                                                                               \
	(ANY_WRITES | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ZERO_BASED | IBV_ACCESS_ON_DEMAND |      \
	 IBV_ACCESS_HUGETLB)
#define FLUSH_ACCESS (3U << 8) /* newer than the oldest header that this builds with */

#define NO_KEYS "the fabric has no key left: it holds 1048576 regions and windows in all."

struct shca_mr {
	struct shca_mr_shell shell;
	struct shca_resource resource;
	struct shca_grant grant;
};

struct shca_mw {
	struct ibv_mw ibv;
	struct shca_resource resource;
	uint32_t key; /* the program may change ibv.rkey */
};

static struct shca_mr *mr_of(struct ibv_mr *mr)
{
	return shca_container_of(mr, struct shca_mr, shell.mr);
}

static int check_access(struct shca_context *context, const char *call, uint32_t access)
{
	if (access & FLUSH_ACCESS)
		return shca_unsupported(context, call, "the flush operation");
	if (access & ~KNOWN_ACCESS)
		return shca_refuse(context->proc, call, EINVAL, "access has the unknown flags %#x.",
				   access & ~KNOWN_ACCESS);
	if (access & PEER_WRITES && !(access & IBV_ACCESS_LOCAL_WRITE))
		return shca_refuse(context->proc, call, EINVAL,
				   "access has %s, which needs IBV_ACCESS_LOCAL_WRITE too.",
				   shca_access_name(access & PEER_WRITES));
	return shca_context_require(context, call,
				    access & IBV_ACCESS_ON_DEMAND ? SHCA_FEATURE_ODP : 0);
}

static int check_memory(struct shca_context *context, const char *call,
			const struct shca_grant *grant, struct shca_survey *survey)
{
	uint64_t page = sysconf(_SC_PAGESIZE);
	bool on_demand = grant->access & IBV_ACCESS_ON_DEMAND;

	if (on_demand && !grant->addr && grant->length == SIZE_MAX && !grant->iova)
		return 0; /* implicit: the whole address space */
	if (grant->length > context->device->profile.max_mr_size)
		return shca_refuse_limit(context->proc, call, EINVAL,
					 "length is %" PRIu64 ", but the device allows %" PRIu64
					 " (max_mr_size).",
					 grant->length, context->device->profile.max_mr_size);
	if (!grant->length && grant->addr % page == 0)
		return shca_refuse(context->proc, call, EINVAL,
				   "length is 0, so it covers no page.");
	if (grant->length > UINT64_MAX - page - shca_max(grant->addr, grant->iova))
		return shca_refuse(context->proc, call, EINVAL,
				   "[%#" PRIx64 ", +%" PRIu64
				   ") runs past the end of the address space.",
				   grant->addr, grant->length);
	if (grant->iova % page != grant->addr % page)
		return shca_refuse(context->proc, call, EINVAL,
				   "iova %#" PRIx64 " and addr %#" PRIx64
				   " must have the same offset in a page.",
				   grant->iova, grant->addr);
	if (on_demand)
		return 0;
	*survey = shca_check_range(&context->runtime->memory.maps, grant->addr, grant->length,
				   grant->access & ANY_WRITES);
	if (!survey->fault && !survey->is_private && grant->access & ANY_WRITES)
		shca_warn_of_disk_mapping(context, grant);
	if (!survey->fault)
		return 0;
	return shca_refuse(context->proc, call, EFAULT,
			   "[%#" PRIx64 ", +%" PRIu64 ") cannot be registered: at %#" PRIxPTR
			   " it is %s.",
			   grant->addr, grant->length, survey->where, survey->fault);
}

/* Returns 0 or ENOMEM. */
static int take_pages(struct shca_mr *mr, const char *call, uint32_t key,
		      const struct shca_survey *survey)
{
	struct shca_context *context = mr->resource.context;

	if (shca_pin(&context->runtime->memory, key, &mr->grant, survey->is_private))
		return shca_refuse(
			context->proc, call, ENOMEM,
			"shared memory for the region could not be mapped. Check `ulimit -v`.");
	shca_export_attach(&context->runtime->memory, shca_key_entry(context->proc->fabric, key),
			   &mr->grant, survey->is_private);
	shca_trust_grant(context->proc, key, survey);
	if (mr->grant.access & ANY_WRITES && !(mr->grant.access & IBV_ACCESS_ON_DEMAND))
		shca_memcheck_define((void *)mr->grant.addr, mr->grant.length);
	shca_warn_of_pinning(context, &mr->grant, true);
	return 0;
}

/* The region's key has been withdrawn already. */
static void release_pages(struct shca_mr *mr)
{
	struct shca_context *context = mr->resource.context;
	uint32_t key = mr->resource.handle;
	struct shca_key *entry = shca_key_entry(context->proc->fabric, key);

	shca_export_detach(&context->runtime->memory, entry);
	shca_unpin(&context->runtime->memory, key);
	if (shca_is_checked(context->proc))
		shca_check_unwatch(context->proc, key);
	atomic_fetch_and(&entry->findings, SHCA_FOUND_WATCHED);
	shca_warn_of_pinning(context, &mr->grant, false);
}

static void destroy_region(struct shca_resource *resource)
{
	struct shca_mr *mr = resource->memory;

	shca_region_withdraw(resource->context->proc, mr->resource.handle);
	release_pages(mr);
	shca_key_destroy(resource->context->proc, mr->resource.handle);
}

/* Returns @key as a region with the flags @access has it. */
static uint32_t key_for(const struct shca_proc *proc, uint32_t key, unsigned int access)
{
	bool relaxed = shca_is_checked(proc) && access & IBV_ACCESS_RELAXED_ORDERING;

	return (key & ~SHCA_KEY_RELAXED) | (relaxed ? SHCA_KEY_RELAXED : 0);
}

static void publish_key(struct shca_mr *mr, uint32_t key)
{
	struct shca_proc *proc = mr->resource.context->proc;

	shca_key_grant(proc, key, &mr->grant);
	SHCA_RESOURCE_NAME(&mr->resource, &mr->shell.mr, key);
	mr->shell.mr.lkey = key;
	mr->shell.mr.rkey = key ^ shca_key_entry(proc->fabric, key)->flip;
}

static struct ibv_mr *create_region(const char *call, struct ibv_pd *pd, struct shca_dm *dm,
				    struct shca_grant grant)
{
	struct shca_context *context = shca_context_of(pd->context);
	struct shca_mr *mr = SHCA_RESOURCE_NEW(context, call, SHCA_RESOURCE_MR, struct shca_mr);
	struct shca_survey survey = { .is_private = false };
	unsigned int access = grant.access;
	uint32_t key;

	if (!mr)
		return NULL;
	grant.access &= ~IBV_ACCESS_OPTIONAL_RANGE;
	if (check_access(context, call, grant.access) ||
	    (!dm && check_memory(context, call, &grant, &survey)) ||
	    shca_resource_use(&mr->resource, call, &shca_pd_of(pd)->resource) ||
	    shca_resource_use(&mr->resource, call, SHCA_RESOURCE(dm)))
		return shca_resource_free(&mr->resource);
	key = shca_key_create(context->proc, SHCA_KEY_REGION, context->device_index);
	if (!key) {
		shca_refuse(context->proc, call, ENOMEM, NO_KEYS);
		return shca_resource_free(&mr->resource);
	}
	mr->grant = grant;
	mr->grant.pd = shca_pd_of(pd)->id;
	if (take_pages(mr, call, key, &survey)) {
		shca_key_destroy(context->proc, key);
		return shca_resource_free(&mr->resource);
	}
	mr->resource.destroy = destroy_region;
	mr->shell.type = dm ? SHCA_MR_TYPE_NO_PAGES : 0;
	mr->shell.access = grant.access;
	mr->shell.mr = (struct ibv_mr){ .pd = pd, .length = grant.length };
	publish_key(mr, key_for(context->proc, key, access));
	return &mr->shell.mr;
}

/* IBV_ACCESS_ZERO_BASED changes nothing; see set_mkc_access_pd_addr_fields() in Linux's mlx5/mr.c.
 */
struct ibv_mr *shca_reg_mr(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova, int access)
{
	return create_region("ibv_reg_mr", pd, NULL,
			     (struct shca_grant){ .iova = iova,
						  .length = length,
						  .addr = (uintptr_t)addr,
						  .access = access });
}

struct ibv_mr *shca_reg_dm_mr(struct ibv_pd *pd, struct ibv_dm *dm, uint64_t offset, size_t length,
			      unsigned int access)
{
	static const char call[] = "ibv_reg_dm_mr";
	struct shca_dm *memory = shca_container_of(dm, struct shca_dm, ibv);
	struct shca_proc *proc = shca_context_of(pd->context)->proc;

	if (!(access & IBV_ACCESS_ZERO_BASED) ||
	    access & (IBV_ACCESS_ON_DEMAND | IBV_ACCESS_MW_BIND)) {
		shca_refuse(
			proc, call, EINVAL,
			"device memory needs IBV_ACCESS_ZERO_BASED, and has no windows or paging.");
		return NULL;
	}
	if (offset > memory->length || length > memory->length - offset) {
		shca_refuse(proc, call, EINVAL,
			    "[%" PRIu64 ", +%zu) is not within the %zu B of the device memory.",
			    offset, length, memory->length);
		return NULL;
	}
	return create_region(call, pd, memory,
			     (struct shca_grant){ .length = length,
						  .addr = (uintptr_t)memory->bytes + offset,
						  .access = access });
}

static void destroy_null_region(struct shca_resource *resource)
{
	struct shca_mr *mr = resource->memory;

	shca_region_withdraw(resource->context->proc, resource->handle);
	shca_key_destroy(resource->context->proc, resource->handle);
	munmap((void *)mr->grant.addr, 2UL * SHCA_NULL_CHUNK);
}

struct ibv_mr *shca_alloc_null_mr(struct ibv_pd *pd)
{
	static const char call[] = "ibv_alloc_null_mr";
	struct shca_context *context = shca_context_of(pd->context);
	struct shca_mr *mr = SHCA_RESOURCE_NEW(context, call, SHCA_RESOURCE_MR, struct shca_mr);
	void *chunks;
	uint32_t key;

	if (!mr)
		return NULL;
	if (shca_context_require(context, call, SHCA_FEATURE_NULL_MR) ||
	    shca_resource_use(&mr->resource, call, &shca_pd_of(pd)->resource))
		return shca_resource_free(&mr->resource);
	/* On mlx5 a null region is only a well-known key, so it does not hold its domain. */
	shca_resource_drop_parents(&mr->resource);
	key = shca_key_create(context->proc, SHCA_KEY_REGION, context->device_index);
	if (!key) {
		shca_refuse(context->proc, call, ENOMEM, NO_KEYS);
		return shca_resource_free(&mr->resource);
	}
	chunks = mmap(NULL, 2UL * SHCA_NULL_CHUNK, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (chunks == MAP_FAILED) {
		shca_key_destroy(context->proc, key);
		shca_refuse(context->proc, call, ENOMEM, "the process is out of memory.");
		return shca_resource_free(&mr->resource);
	}
	mr->grant = (struct shca_grant){ .addr = (uintptr_t)chunks,
					 .pd = shca_pd_of(pd)->id,
					 .access = IBV_ACCESS_LOCAL_WRITE };
	atomic_store(&shca_key_entry(context->proc->fabric, key)->pages, SHCA_PAGES_NULL);
	mr->resource.destroy = destroy_null_region;
	mr->shell.type = SHCA_MR_TYPE_NO_PAGES;
	mr->shell.mr = (struct ibv_mr){ .pd = pd, .length = SIZE_MAX };
	publish_key(mr, key);
	mr->shell.mr.rkey = 0;
	return &mr->shell.mr;
}

static int check_no_window(struct shca_context *context, const char *call, uint32_t region)
{
	struct shca_resource *resource;
	uint32_t bound = 0;

	pthread_mutex_lock(&context->lock);
	LIST_FOREACH(resource, &context->resources[SHCA_RESOURCE_MW], link) {
		const struct shca_mw *mw = resource->memory;

		if (mw->key && shca_window_is_bound_to(context->proc, mw->key, region))
			bound = mw->ibv.rkey;
	}
	pthread_mutex_unlock(&context->lock);
	if (!bound)
		return 0;
	return shca_refuse(
		context->proc, call, EBUSY,
		"window %#x is still bound to region %#x. Invalidate or deallocate it first.",
		bound, region);
}

/* Checks what both ways of changing a region have in common. */
static int check_change(struct shca_mr *mr, const char *call)
{
	struct shca_context *context = mr->resource.context;
	int err = shca_resource_check(&mr->resource, call);

	if (!err && mr->grant.access & IBV_ACCESS_MW_BIND)
		err = check_no_window(context, call, mr->resource.handle);
	return err;
}

/* The verb @call is about to take the region's pages from the device. */
static void prepare_end(struct shca_mr *mr, const char *call)
{
	struct shca_proc *proc = mr->resource.context->proc;

	if (shca_is_checked(proc))
		shca_check_region_ends(proc, mr->resource.handle, &mr->grant, call);
}

/* mlx5 keeps a region's pages when only its domain changes, or rights that need no more of them. */
static bool needs_other_pages(const struct shca_grant *old, const struct shca_grant *grant,
			      int flags)
{
	return flags & IBV_REREG_MR_CHANGE_TRANSLATION ||
	       (old->access ^ grant->access) & IBV_ACCESS_ON_DEMAND ||
	       (grant->access & ANY_WRITES && !(old->access & ANY_WRITES));
}

int shca_rereg_mr(struct ibv_mr *ibv, int flags, struct ibv_pd *pd, void *addr, size_t length,
		  int access)
{
	static const char call[] = "ibv_rereg_mr";
	struct shca_mr *mr = mr_of(ibv);
	struct shca_context *context = mr->resource.context;
	struct shca_grant grant = mr->grant;
	struct shca_survey survey = { .is_private = false };
	int err = check_change(mr, call);
	bool repins;

	if (err)
		return err;
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		pd = ibv->pd;
	if (!pd || pd->context != ibv->context)
		return shca_refuse(context->proc, call, EINVAL,
				   "the new protection domain is not one of this device context.");
	if (shca_resource_check(&shca_pd_of(pd)->resource, call))
		return errno;
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		grant.access = access & ~IBV_ACCESS_OPTIONAL_RANGE;
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION) {
		grant.addr = grant.iova = (uintptr_t)addr;
		grant.length = length;
	}
	grant.pd = shca_pd_of(pd)->id;
	repins = needs_other_pages(&mr->grant, &grant, flags);
	if (check_access(context, call, grant.access) ||
	    (repins && check_memory(context, call, &grant, &survey)))
		return errno;
	if (repins)
		prepare_end(mr, call);
	shca_region_withdraw(context->proc, ibv->handle);
	if (repins)
		release_pages(mr);
	mr->grant = grant;
	/* As on a card, a change that fails leaves a region that can only be deregistered. */
	if (repins && take_pages(mr, call, ibv->handle, &survey)) {
		mr->grant.access |= IBV_ACCESS_ON_DEMAND;
		return errno;
	}
	publish_key(mr, flags & IBV_REREG_MR_CHANGE_ACCESS
				? key_for(context->proc, ibv->handle, access)
				: ibv->handle);
	mr->shell.access = grant.access;
	shca_resource_drop_parents(&mr->resource);
	return shca_resource_use(&mr->resource, call, &shca_pd_of(pd)->resource);
}

int shca_dereg_mr(struct ibv_mr *ibv)
{
	static const char call[] = "ibv_dereg_mr";
	int err = check_change(mr_of(ibv), call);

	if (err)
		return err;
	prepare_end(mr_of(ibv), call);
	return shca_resource_destroy(&mr_of(ibv)->resource, call);
}

int shca_advise_mr(struct ibv_pd *pd, enum ibv_advise_mr_advice advice, uint32_t flags,
		   struct ibv_sge *sg_list, uint32_t num_sge)
{
	static const char call[] = "ibv_advise_mr";
	struct shca_context *context = shca_pd_of(pd)->resource.context;
	bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	int err = shca_resource_check(&shca_pd_of(pd)->resource, call);

	if (err)
		return err;
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return shca_unsupported(context, call, "that advice");
	if (flags & ~IBV_ADVISE_MR_FLAG_FLUSH)
		return shca_refuse(context->proc, call, EINVAL, "flags has an unknown bit: %#x.",
				   flags);
	for (const struct ibv_sge *sge = sg_list; sge < sg_list + num_sge; sge++) {
		struct shca_access access = { .key = sge->lkey,
					      .needs = writes ? IBV_ACCESS_LOCAL_WRITE : 0,
					      .iova = sge->addr,
					      .length = sge->length,
					      .pd = shca_pd_of(pd)->id };
		struct shca_cause cause;
		struct shca_span span;
		enum shca_status status =
			shca_key_check(context->proc->fabric, &access, &span, &cause);

		if (status != SHCA_OK)
			return shca_refuse(context->proc, call,
					   status == SHCA_LOCAL_BOUNDS	 ? EFAULT
					   : status == SHCA_LOCAL_RIGHTS ? EPERM
									 : ENOENT,
					   "%s", cause.text);
		if (!(shca_region_pages(context->proc->fabric, span.region) & SHCA_PAGES_ON_DEMAND))
			return shca_refuse(context->proc, call, EINVAL,
					   "region %#x lacks IBV_ACCESS_ON_DEMAND.", sge->lkey);
		if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
		    shca_populate(span.addr, sge->length, writes) && flags)
			return shca_refuse(context->proc, call, EFAULT,
					   "[%#" PRIx64
					   ", +%u) is not all mapped with those rights.",
					   sge->addr, sge->length);
	}
	return 0;
}

static void destroy_window(struct shca_resource *resource)
{
	shca_window_destroy(resource->context->proc, ((struct shca_mw *)resource->memory)->key);
}

struct ibv_mw *shca_alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	static const char call[] = "ibv_alloc_mw";
	struct shca_context *context = shca_context_of(pd->context);
	struct shca_mw *mw;

	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) {
		shca_refuse(context->proc, call, EINVAL, "type is %d; it must be 1 or 2.", type);
		return NULL;
	}
	if (type == IBV_MW_TYPE_2 &&
	    shca_context_require(context, call, SHCA_FEATURE_WINDOWS | SHCA_FEATURE_INVALIDATE))
		return NULL;
	mw = SHCA_RESOURCE_NEW(context, call, SHCA_RESOURCE_MW, struct shca_mw);
	if (!mw)
		return NULL;
	if (shca_resource_use(&mw->resource, call, &shca_pd_of(pd)->resource))
		return shca_resource_free(&mw->resource);
	mw->key =
		shca_window_create(context->proc, type, context->device_index, shca_pd_of(pd)->id);
	if (!mw->key) {
		shca_refuse(context->proc, call, ENOMEM, NO_KEYS);
		return shca_resource_free(&mw->resource);
	}
	mw->resource.destroy = destroy_window;
	mw->ibv = (struct ibv_mw){ .pd = pd, .rkey = mw->key, .type = type };
	SHCA_RESOURCE_NAME(&mw->resource, &mw->ibv, mw->key);
	return &mw->ibv;
}

int shca_dealloc_mw(struct ibv_mw *mw)
{
	return shca_resource_destroy(&shca_container_of(mw, struct shca_mw, ibv)->resource,
				     "ibv_dealloc_mw");
}
