/* Sends, receives, reads and writes. Only injected bytes are copied. */
#include "dat/mpi/ep.h"
#include "dat/mpi/unsupported.h"

#define SEND (FI_MSG | FI_SEND)
#define RECEIVE (FI_MSG | FI_RECV)
#define READ (FI_RMA | FI_READ)
#define WRITE (FI_RMA | FI_WRITE)

/* All of libfabric's ways to post come down to this. */
struct transfer {
	uint64_t kind; /* one of the four above */
	const struct iovec *iov;
	void **descriptors;
	size_t count;
	uint64_t flags;
	void *context;
	bool unreported;
	uint64_t address;
	uint64_t key;
	uint64_t data;
};

struct segments {
	DAT_LMR_TRIPLET at[SHCA_FI_MAX_IOV];
	DAT_COUNT count;
	size_t size;
};

static int gather(const struct shca_fi_ep *ep, const struct transfer *transfer,
		  struct segments *segments)
{
	const struct shca_fi_limits *limits = &ep->domain->fabric->limits;
	size_t room = transfer->flags & FI_INJECT ? SHCA_FI_INJECT_SIZE : limits->message_size;

	if (transfer->count > limits->iov_count)
		return shca_fi_refuse(FI_EINVAL, "there are %zu buffers, but iov_limit is %zu",
				      transfer->count, limits->iov_count);
	segments->count = transfer->count;
	segments->size = 0;
	for (size_t i = 0; i < transfer->count; i++) {
		const struct iovec *iov = &transfer->iov[i];
		void *descriptor = transfer->descriptors ? transfer->descriptors[i] : NULL;

		if (iov->iov_len > room - segments->size)
			return shca_fi_refuse(
				FI_EMSGSIZE, "a transfer has more than %zu bytes (%s)", room,
				transfer->flags & FI_INJECT ? "inject_size" : "max_msg_size");
		segments->at[i] = (DAT_LMR_TRIPLET){ (uintptr_t)iov->iov_base, iov->iov_len,
						     shca_fi_key_of(descriptor) };
		segments->size += iov->iov_len;
	}
	return 0;
}

/* Replaces the caller's buffers with a copy that belongs to the next slot. */
static void stage(struct shca_fi_ep *ep, const struct transfer *transfer, struct segments *segments)
{
	uint8_t *start = ep->staging[ep->tx.head & ep->tx.mask], *end = start;

	for (size_t i = 0; i < transfer->count; i++)
		if (transfer->iov[i].iov_len)
			end = mempcpy(end, transfer->iov[i].iov_base, transfer->iov[i].iov_len);
	segments->count = 1;
	segments->at[0] =
		(DAT_LMR_TRIPLET){ (uintptr_t)start, end - start, ep->staging_region.local_key };
}

static bool is_full(struct shca_fi_ring *ring)
{
	return ring->head - atomic_load_explicit(&ring->tail, memory_order_acquire) == ring->depth;
}

static bool has_room(struct shca_fi_ring *ring)
{
	if (!is_full(ring))
		return true;
	shca_fi_cq_collect(ring->cq);
	return !is_full(ring);
}

static enum shca_fi_report report_of(const struct shca_fi_ring *ring,
				     const struct transfer *transfer)
{
	if (transfer->unreported)
		return SHCA_FI_REPORT_NEVER;
	return !ring->selective || (transfer->flags & FI_COMPLETION) ? SHCA_FI_REPORT_ALWAYS
								     : SHCA_FI_REPORT_FAILURE;
}

static DAT_RETURN submit(DAT_EP_HANDLE ep, const struct transfer *transfer,
			 struct segments *segments, struct shca_fi_op *op,
			 DAT_COMPLETION_FLAGS flags)
{
	const DAT_RMR_TRIPLET remote = { transfer->address, segments->size, transfer->key };
	const DAT_DTO_COOKIE cookie = { .as_ptr = op };

	if (transfer->kind == RECEIVE)
		return dat_ep_post_recv(ep, segments->count, segments->at, cookie, flags);
	if (transfer->flags & FI_FENCE)
		flags |= DAT_COMPLETION_BARRIER_FENCE_FLAG;
	if (transfer->kind == SEND)
		return dat_ep_post_send(ep, segments->count, segments->at, cookie, flags);
	if (transfer->kind == READ)
		return dat_ep_post_rdma_read(ep, segments->count, segments->at, cookie, &remote,
					     flags);
	if (transfer->flags & FI_REMOTE_CQ_DATA)
		return dat_ib_post_rdma_write_immed(ep, segments->count, segments->at, cookie,
						    &remote, htonl(transfer->data), flags);
	return dat_ep_post_rdma_write(ep, segments->count, segments->at, cookie, &remote, flags);
}

static int enqueue(struct shca_fi_ring *ring, const struct transfer *transfer,
		   struct segments *segments)
{
	shca_dat_fast_guard(&ring->lock);
	struct shca_fi_ep *ep = ring->ep;

	if (!has_room(ring))
		return -FI_EAGAIN;

	struct shca_fi_op *op = &ring->slots[ring->head & ring->mask];

	*op = (struct shca_fi_op){ .ring = ring,
				   .context = transfer->context,
				   .flags = transfer->kind,
				   .sequence = ring->head,
				   .report = report_of(ring, transfer) };
	if (transfer->flags & FI_INJECT)
		stage(ep, transfer, segments);

	/* Only an event frees slots, so some operations get one that nobody asked for. */
	bool suppress = ring == &ep->tx && op->report != SHCA_FI_REPORT_ALWAYS &&
			ring->suppressed < ring->depth / 4;
	DAT_RETURN ret =
		submit(ep->handle, transfer, segments, op,
		       suppress ? DAT_COMPLETION_SUPPRESS_FLAG : DAT_COMPLETION_DEFAULT_FLAG);

	if (ret)
		return shca_fi_error(ret);
	ring->suppressed = suppress ? ring->suppressed + 1 : 0;
	ring->head++;
	return 0;
}

static ssize_t post(struct fid_ep *fid, struct transfer *transfer)
{
	struct shca_fi_ep *ep = shca_fi_ep_of(&fid->fid);
	struct segments segments;

	if (!ep->handle)
		return -FI_EOPBADSTATE;
	if (transfer->kind == RECEIVE || transfer->kind == READ)
		transfer->flags &= ~FI_INJECT;
	if (transfer->kind == SEND && (transfer->flags & FI_REMOTE_CQ_DATA))
		return shca_fi_refuse(FI_ENOSYS, "DAT carries CQ data with writes, not with sends");

	int err = gather(ep, transfer, &segments);

	return err ? err
		   : enqueue(transfer->kind == RECEIVE ? &ep->rx : &ep->tx, transfer, &segments);
}

/* For the calls that take no flags. */
static ssize_t post_vector(struct fid_ep *fid, struct transfer transfer, const struct iovec *iov,
			   void **descriptors, size_t count)
{
	const struct shca_fi_ep *ep = shca_fi_ep_of(&fid->fid);

	transfer.iov = iov;
	transfer.descriptors = descriptors;
	transfer.count = count;
	transfer.flags |= transfer.kind == RECEIVE ? ep->rx.default_flags : ep->tx.default_flags;
	return post(fid, &transfer);
}

static ssize_t post_buffer(struct fid_ep *fid, struct transfer transfer, const void *buffer,
			   size_t size, void *descriptor)
{
	const struct iovec iov = { (void *)buffer, size };

	return post_vector(fid, transfer, &iov, &descriptor, 1);
}

static ssize_t post_injected(struct fid_ep *fid, struct transfer transfer, const void *buffer,
			     size_t size)
{
	transfer.flags |= FI_INJECT;
	transfer.unreported = true;
	return post_buffer(fid, transfer, buffer, size, NULL);
}

static ssize_t post_message(struct fid_ep *fid, uint64_t kind, const struct fi_msg *message,
			    uint64_t flags)
{
	struct transfer transfer = { .kind = kind,
				     .iov = message->msg_iov,
				     .descriptors = message->desc,
				     .count = message->iov_count,
				     .flags = flags,
				     .context = message->context };

	return post(fid, &transfer);
}

static ssize_t post_rma_message(struct fid_ep *fid, uint64_t kind, const struct fi_msg_rma *message,
				uint64_t flags)
{
	if (message->rma_iov_count != 1)
		return shca_fi_refuse(FI_EINVAL,
				      "there are %zu remote buffers, but rma_iov_limit is 1",
				      message->rma_iov_count);

	struct transfer transfer = { .kind = kind,
				     .iov = message->msg_iov,
				     .descriptors = message->desc,
				     .count = message->iov_count,
				     .flags = flags,
				     .context = message->context,
				     .address = message->rma_iov->addr,
				     .key = message->rma_iov->key,
				     .data = message->data };

	return post(fid, &transfer);
}

static struct transfer message_of(uint64_t kind, void *context)
{
	return (struct transfer){ .kind = kind, .context = context };
}

static struct transfer rma_of(uint64_t kind, uint64_t address, uint64_t key, void *context)
{
	return (struct transfer){
		.kind = kind, .context = context, .address = address, .key = key
	};
}

static struct transfer with_data(struct transfer transfer, uint64_t data)
{
	transfer.flags |= FI_REMOTE_CQ_DATA;
	transfer.data = data;
	return transfer;
}

SHCA_DAT_HOT static ssize_t receive_buffer(struct fid_ep *ep, void *buffer, size_t size,
					   void *descriptor, fi_addr_t peer SHCA_UNUSED,
					   void *context)
{
	return post_buffer(ep, message_of(RECEIVE, context), buffer, size, descriptor);
}

static ssize_t receive_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			      size_t count, fi_addr_t peer SHCA_UNUSED, void *context)
{
	return post_vector(ep, message_of(RECEIVE, context), iov, descriptors, count);
}

static ssize_t receive_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	return post_message(ep, RECEIVE, message, flags);
}

SHCA_DAT_HOT static ssize_t send_buffer(struct fid_ep *ep, const void *buffer, size_t size,
					void *descriptor, fi_addr_t peer SHCA_UNUSED, void *context)
{
	return post_buffer(ep, message_of(SEND, context), buffer, size, descriptor);
}

static ssize_t send_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			   size_t count, fi_addr_t peer SHCA_UNUSED, void *context)
{
	return post_vector(ep, message_of(SEND, context), iov, descriptors, count);
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags)
{
	return post_message(ep, SEND, message, flags);
}

SHCA_DAT_HOT static ssize_t inject(struct fid_ep *ep, const void *buffer, size_t size,
				   fi_addr_t peer SHCA_UNUSED)
{
	return post_injected(ep, message_of(SEND, NULL), buffer, size);
}

static ssize_t read_buffer(struct fid_ep *ep, void *buffer, size_t size, void *descriptor,
			   fi_addr_t peer SHCA_UNUSED, uint64_t address, uint64_t key,
			   void *context)
{
	return post_buffer(ep, rma_of(READ, address, key, context), buffer, size, descriptor);
}

static ssize_t read_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			   size_t count, fi_addr_t peer SHCA_UNUSED, uint64_t address, uint64_t key,
			   void *context)
{
	return post_vector(ep, rma_of(READ, address, key, context), iov, descriptors, count);
}

static ssize_t read_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_rma_message(ep, READ, message, flags);
}

static ssize_t write_buffer(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
			    fi_addr_t peer SHCA_UNUSED, uint64_t address, uint64_t key,
			    void *context)
{
	return post_buffer(ep, rma_of(WRITE, address, key, context), buffer, size, descriptor);
}

static ssize_t write_vector(struct fid_ep *ep, const struct iovec *iov, void **descriptors,
			    size_t count, fi_addr_t peer SHCA_UNUSED, uint64_t address,
			    uint64_t key, void *context)
{
	return post_vector(ep, rma_of(WRITE, address, key, context), iov, descriptors, count);
}

static ssize_t write_message(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags)
{
	return post_rma_message(ep, WRITE, message, flags);
}

static ssize_t write_with_data(struct fid_ep *ep, const void *buffer, size_t size, void *descriptor,
			       uint64_t data, fi_addr_t peer SHCA_UNUSED, uint64_t address,
			       uint64_t key, void *context)
{
	return post_buffer(ep, with_data(rma_of(WRITE, address, key, context), data), buffer, size,
			   descriptor);
}

static ssize_t inject_write(struct fid_ep *ep, const void *buffer, size_t size,
			    fi_addr_t peer SHCA_UNUSED, uint64_t address, uint64_t key)
{
	return post_injected(ep, rma_of(WRITE, address, key, NULL), buffer, size);
}

static ssize_t inject_write_with_data(struct fid_ep *ep, const void *buffer, size_t size,
				      uint64_t data, fi_addr_t peer SHCA_UNUSED, uint64_t address,
				      uint64_t key)
{
	return post_injected(ep, with_data(rma_of(WRITE, address, key, NULL), data), buffer, size);
}

struct fi_ops_msg shca_fi_msg_ops = {
	.size = sizeof(shca_fi_msg_ops),
	.recv = receive_buffer,
	.recvv = receive_vector,
	.recvmsg = receive_message,
	.send = send_buffer,
	.sendv = send_vector,
	.sendmsg = send_message,
	.inject = inject,
	.senddata = shca_fi_no_senddata,
	.injectdata = shca_fi_no_injectdata,
};

struct fi_ops_rma shca_fi_rma_ops = {
	.size = sizeof(shca_fi_rma_ops),
	.read = read_buffer,
	.readv = read_vector,
	.readmsg = read_message,
	.write = write_buffer,
	.writev = write_vector,
	.writemsg = write_message,
	.inject = inject_write,
	.writedata = write_with_data,
	.injectdata = inject_write_with_data,
};
