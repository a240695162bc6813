/*
 * Fabrics, domains and memory regions.
 *
 * Ownership: a fabric owns its IA, and a domain its PZ. @users counts the objects made on each.
 * Threads:   all but @users is constant.
 */
#ifndef SHCA_FI_FABRIC_H
#define SHCA_FI_FABRIC_H

#include "dat/mpi/adapter.h"

struct shca_fi_fabric {
	struct fid_fabric fid;
	DAT_IA_HANDLE ia;
	struct shca_fi_limits limits;
	atomic_uint users;
};

struct shca_fi_domain {
	struct fid_domain fid;
	struct shca_fi_fabric *fabric;
	DAT_PZ_HANDLE pz;
	atomic_uint users;
};

struct shca_fi_region {
	DAT_LMR_HANDLE lmr; /* null for an empty region */
	DAT_LMR_CONTEXT local_key;
	DAT_RMR_CONTEXT remote_key;
};

int shca_fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		    const struct fi_info *hints, struct fi_info **result);
int shca_fi_domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
			void *context);

int shca_fi_region_register(struct shca_fi_domain *domain, const void *start, size_t size,
			    DAT_MEM_PRIV_FLAGS privileges, struct shca_fi_region *region);
/* Does nothing to a region that is all zeroes. */
void shca_fi_region_release(struct shca_fi_region *region);

/* An MR's descriptor is its local key. */
static inline DAT_LMR_CONTEXT shca_fi_key_of(const void *descriptor)
{
	return (uintptr_t)descriptor;
}

#endif
