#include "dat/mpi/unsupported.h"

int shca_fi_no_bind(struct fid *fid SHCA_UNUSED, struct fid *other SHCA_UNUSED,
		    uint64_t flags SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_control(struct fid *fid SHCA_UNUSED, int command SHCA_UNUSED,
		       void *argument SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_extension(struct fid *fid SHCA_UNUSED, const char *name SHCA_UNUSED,
			 uint64_t flags SHCA_UNUSED, void **ops SHCA_UNUSED,
			 void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_wait_set(struct fid_fabric *fabric SHCA_UNUSED,
			struct fi_wait_attr *attr SHCA_UNUSED, struct fid_wait **set SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_av(struct fid_domain *domain SHCA_UNUSED, struct fi_av_attr *attr SHCA_UNUSED,
		  struct fid_av **av SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_scalable_ep(struct fid_domain *domain SHCA_UNUSED, struct fi_info *info SHCA_UNUSED,
			   struct fid_ep **ep SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_counter(struct fid_domain *domain SHCA_UNUSED, struct fi_cntr_attr *attr SHCA_UNUSED,
		       struct fid_cntr **counter SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_poll_set(struct fid_domain *domain SHCA_UNUSED,
			struct fi_poll_attr *attr SHCA_UNUSED, struct fid_poll **set SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_shared_tx(struct fid_domain *domain SHCA_UNUSED, struct fi_tx_attr *attr SHCA_UNUSED,
			 struct fid_stx **tx SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_shared_rx(struct fid_domain *domain SHCA_UNUSED, struct fi_rx_attr *attr SHCA_UNUSED,
			 struct fid_ep **rx SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

ssize_t shca_fi_no_cancel(struct fid *fid SHCA_UNUSED, void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_tx_context(struct fid_ep *ep SHCA_UNUSED, int index SHCA_UNUSED,
			  struct fi_tx_attr *attr SHCA_UNUSED, struct fid_ep **tx SHCA_UNUSED,
			  void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_rx_context(struct fid_ep *ep SHCA_UNUSED, int index SHCA_UNUSED,
			  struct fi_rx_attr *attr SHCA_UNUSED, struct fid_ep **rx SHCA_UNUSED,
			  void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

ssize_t shca_fi_no_size_left(struct fid_ep *ep SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_setname(struct fid *fid SHCA_UNUSED, void *address SHCA_UNUSED,
		       size_t size SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_getpeer(struct fid_ep *ep SHCA_UNUSED, void *address SHCA_UNUSED,
		       size_t *size SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_connect(struct fid_ep *ep SHCA_UNUSED, const void *address SHCA_UNUSED,
		       const void *data SHCA_UNUSED, size_t size SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_listen(struct fid_pep *pep SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_accept(struct fid_ep *ep SHCA_UNUSED, const void *data SHCA_UNUSED,
		      size_t size SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_reject(struct fid_pep *pep SHCA_UNUSED, struct fid *handle SHCA_UNUSED,
		      const void *data SHCA_UNUSED, size_t size SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

int shca_fi_no_shutdown(struct fid_ep *ep SHCA_UNUSED, uint64_t flags SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

ssize_t shca_fi_no_senddata(struct fid_ep *ep SHCA_UNUSED, const void *buffer SHCA_UNUSED,
			    size_t size SHCA_UNUSED, void *descriptor SHCA_UNUSED,
			    uint64_t data SHCA_UNUSED, fi_addr_t to SHCA_UNUSED,
			    void *context SHCA_UNUSED)
{
	return -FI_ENOSYS;
}

ssize_t shca_fi_no_injectdata(struct fid_ep *ep SHCA_UNUSED, const void *buffer SHCA_UNUSED,
			      size_t size SHCA_UNUSED, uint64_t data SHCA_UNUSED,
			      fi_addr_t to SHCA_UNUSED)
{
	return -FI_ENOSYS;
}
