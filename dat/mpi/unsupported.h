/* libfabric calls through its tables unchecked, so these fill the gaps. Each gives -FI_ENOSYS. */
#ifndef SHCA_FI_UNSUPPORTED_H
#define SHCA_FI_UNSUPPORTED_H

#include "dat/mpi/base.h"

#define SHCA_FI_OPS(on_close, on_bind, on_control)                                                 \
	{                                                                                          \
		.size = offsetof(struct fi_ops, tostr), .close = (on_close), .bind = (on_bind),    \
		.control = (on_control), .ops_open = shca_fi_no_extension                          \
	}

int shca_fi_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int shca_fi_no_control(struct fid *fid, int command, void *argument);
int shca_fi_no_extension(struct fid *fid, const char *name, uint64_t flags, void **ops,
			 void *context);
int shca_fi_no_wait_set(struct fid_fabric *fabric, struct fi_wait_attr *attr,
			struct fid_wait **set);
int shca_fi_no_av(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av,
		  void *context);
int shca_fi_no_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			   void *context);
int shca_fi_no_counter(struct fid_domain *domain, struct fi_cntr_attr *attr,
		       struct fid_cntr **counter, void *context);
int shca_fi_no_poll_set(struct fid_domain *domain, struct fi_poll_attr *attr,
			struct fid_poll **set);
int shca_fi_no_shared_tx(struct fid_domain *domain, struct fi_tx_attr *attr, struct fid_stx **tx,
			 void *context);
int shca_fi_no_shared_rx(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **rx,
			 void *context);
ssize_t shca_fi_no_cancel(struct fid *fid, void *context);
int shca_fi_no_tx_context(struct fid_ep *ep, int index, struct fi_tx_attr *attr, struct fid_ep **tx,
			  void *context);
int shca_fi_no_rx_context(struct fid_ep *ep, int index, struct fi_rx_attr *attr, struct fid_ep **rx,
			  void *context);
ssize_t shca_fi_no_size_left(struct fid_ep *ep);
int shca_fi_no_setname(struct fid *fid, void *address, size_t size);
int shca_fi_no_getpeer(struct fid_ep *ep, void *address, size_t *size);
int shca_fi_no_connect(struct fid_ep *ep, const void *address, const void *data, size_t size);
int shca_fi_no_listen(struct fid_pep *pep);
int shca_fi_no_accept(struct fid_ep *ep, const void *data, size_t size);
int shca_fi_no_reject(struct fid_pep *pep, struct fid *handle, const void *data, size_t size);
int shca_fi_no_shutdown(struct fid_ep *ep, uint64_t flags);
ssize_t shca_fi_no_senddata(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
			    uint64_t data, fi_addr_t to, void *context);
ssize_t shca_fi_no_injectdata(struct fid_ep *ep, const void *buffer, size_t size, uint64_t data,
			      fi_addr_t to);

#endif
