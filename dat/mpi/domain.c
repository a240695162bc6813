/* Domains and their memory regions. */
#include "dat/mpi/ep.h"
#include "dat/mpi/guard.h"
#include "dat/mpi/unsupported.h"

struct shca_fi_mr {
	struct fid_mr fid;
	struct shca_fi_domain *domain;
	struct shca_fi_region region;
};

static atomic_uint open_domains;

unsigned int shca_fi_open_domains(void)
{
	return open_domains;
}

int shca_fi_region_register(struct shca_fi_domain *domain, const void *start, size_t size,
			    DAT_MEM_PRIV_FLAGS privileges, struct shca_fi_region *region)
{
	const DAT_REGION_DESCRIPTION where = { .for_va = (void *)start };

	*region = (struct shca_fi_region){ 0 };
	/* MPI has empty windows, and DAT has no empty LMRs. */
	if (!size)
		return 0;
	return shca_fi_error(dat_lmr_create(domain->fabric->ia, DAT_MEM_TYPE_VIRTUAL, where, size,
					    domain->pz, privileges, DAT_VA_TYPE_VA, &region->lmr,
					    &region->local_key, &region->remote_key, NULL, NULL));
}

void shca_fi_region_release(struct shca_fi_region *region)
{
	if (region->lmr)
		dat_lmr_free(region->lmr);
	region->lmr = DAT_HANDLE_NULL;
}

static int close_mr(struct fid *fid)
{
	struct shca_fi_mr *mr = container_of(fid, struct shca_fi_mr, fid.fid);

	shca_fi_region_release(&mr->region);
	mr->domain->users--;
	free(mr);
	return 0;
}

static struct fi_ops mr_fid_ops = SHCA_FI_OPS(close_mr, shca_fi_no_bind, shca_fi_no_control);

/* No more than was asked for, so that constant data can be sent. */
static DAT_MEM_PRIV_FLAGS privileges_for(uint64_t access)
{
	DAT_MEM_PRIV_FLAGS privileges = DAT_MEM_PRIV_LOCAL_READ_FLAG;

	if (access & (FI_RECV | FI_READ))
		privileges |= DAT_MEM_PRIV_LOCAL_WRITE_FLAG;
	if (access & FI_REMOTE_READ)
		privileges |= DAT_MEM_PRIV_REMOTE_READ_FLAG;
	if (access & FI_REMOTE_WRITE)
		privileges |= DAT_MEM_PRIV_WRITE_FLAG;
	return privileges;
}

static int register_buffer(struct fid *fid, const void *start, size_t size, uint64_t access,
			   uint64_t offset SHCA_UNUSED, uint64_t requested_key SHCA_UNUSED,
			   uint64_t flags SHCA_UNUSED, struct fid_mr **result, void *context)
{
	struct shca_fi_domain *domain = container_of(fid, struct shca_fi_domain, fid.fid);
	struct shca_fi_mr *mr = calloc(1, sizeof(*mr));

	if (!mr)
		return -FI_ENOMEM;

	int err = shca_fi_region_register(domain, start, size, privileges_for(access), &mr->region);

	if (err) {
		free(mr);
		return err;
	}
	mr->fid.fid = (struct fid){ FI_CLASS_MR, context, &mr_fid_ops };
	mr->fid.mem_desc = (void *)(uintptr_t)mr->region.local_key;
	mr->fid.key = mr->region.remote_key;
	mr->domain = domain;
	domain->users++;
	*result = &mr->fid;
	return 0;
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
			   uint64_t offset, uint64_t requested_key, uint64_t flags,
			   struct fid_mr **result, void *context)
{
	if (count != 1)
		return shca_fi_refuse(FI_EINVAL, "an MR has 1 buffer (mr_iov_limit), not %zu",
				      count);
	return register_buffer(fid, iov->iov_base, iov->iov_len, access, offset, requested_key,
			       flags, result, context);
}

static int register_described(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
			      struct fid_mr **result)
{
	return register_vector(fid, attr->mr_iov, attr->iov_count, attr->access, attr->offset,
			       attr->requested_key, flags, result, attr->context);
}

static int close_domain(struct fid *fid)
{
	struct shca_fi_domain *domain = container_of(fid, struct shca_fi_domain, fid.fid);

	if (domain->users)
		return -FI_EBUSY;
	dat_pz_free(domain->pz);
	domain->fabric->users--;
	open_domains--;
	free(domain);
	return 0;
}

static struct fi_ops fid_ops = SHCA_FI_OPS(close_domain, shca_fi_no_bind, shca_fi_no_control);

static struct fi_ops_mr mr_ops = {
	.size = sizeof(mr_ops),
	.reg = register_buffer,
	.regv = register_vector,
	.regattr = register_described,
};

static struct fi_ops_domain domain_ops = {
	.size = offsetof(struct fi_ops_domain, query_atomic),
	.av_open = shca_fi_no_av,
	.cq_open = shca_fi_cq_open,
	.endpoint = shca_fi_ep_open,
	.scalable_ep = shca_fi_no_scalable_ep,
	.cntr_open = shca_fi_no_counter,
	.poll_open = shca_fi_no_poll_set,
	.stx_ctx = shca_fi_no_shared_tx,
	.srx_ctx = shca_fi_no_shared_rx,
};

int shca_fi_domain_open(struct fid_fabric *fid, struct fi_info *info SHCA_UNUSED,
			struct fid_domain **result, void *context)
{
	struct shca_fi_fabric *fabric = container_of(fid, struct shca_fi_fabric, fid);
	struct shca_fi_domain *domain = calloc(1, sizeof(*domain));
	int err = domain ? shca_fi_error(dat_pz_create(fabric->ia, &domain->pz)) : -FI_ENOMEM;

	if (err) {
		free(domain);
		return err;
	}
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &mr_ops;
	domain->fabric = fabric;
	fabric->users++;
	open_domains++;
	*result = &domain->fid;
	return 0;
}
