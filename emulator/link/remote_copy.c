#include "emulator/link/remote_copy.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/payload.h"
#include "emulator/device/visit.h"

/* One call of the kernel. The first range on either side is the guard byte. */
struct copy {
	struct shca_remote_mover *remote;
	const struct shca_process *owner;
	struct iovec local[1 + SHCA_MAX_SGE];
	uint32_t local_count;
	bool reads;
};

static ssize_t call_kernel(bool reads, pid_t tid, const struct iovec *local, size_t local_count,
			   const struct iovec *remote, size_t remote_count)
{
	return syscall(reads ? SYS_process_vm_readv : SYS_process_vm_writev, tid, local,
		       local_count, remote, remote_count, 0UL);
}

static void *address_at(const struct iovec *iov, size_t offset)
{
	for (; offset >= iov->iov_len; iov++)
		offset -= iov->iov_len;
	return (char *)iov->iov_base + offset;
}

static bool is_readable(pid_t tid, void *address)
{
	char byte;

	return call_kernel(true, tid, &(struct iovec){ &byte, 1 }, 1, &(struct iovec){ address, 1 },
			   1) == 1;
}

/* The kernel does not say which side stopped a copy, so look at the side that was being read. */
static SHCA_COLD enum shca_moved blame(const struct copy *copy, const struct shca_payload *target,
				       size_t done, struct shca_cause *cause)
{
	struct shca_host *host = copy->remote->host;
	void *theirs = address_at(target->iov, done);
	void *ours = address_at(&copy->local[1], done);

	if (!shca_process_is_alive(copy->owner))
		return SHCA_MOVE_TARGET_GONE;
	if (copy->reads ? is_readable(copy->owner->tid, theirs)
			: !is_readable(host->self->tid, ours))
		return SHCA_MOVE_SOURCE_FAULT;
	return shca_memory_gone(host->fabric, copy->owner, theirs, cause);
}

static SHCA_COLD enum shca_moved refused(const struct copy *copy, int err, struct shca_cause *cause)
{
	struct shca_host *host = copy->remote->host;

	if (!shca_process_is_alive(copy->owner) || err == ESRCH)
		return SHCA_MOVE_TARGET_GONE;
	if (err == EFAULT && shca_visit_is_disarmed(copy->remote->visitor))
		return SHCA_MOVE_CANCELLED;
	shca_cause_set(cause,
		       "softhca cannot reach the memory of %s: process_vm_%s: %s. Use --link auto.",
		       SHCA_WHO(host->fabric, copy->owner - host->fabric->process),
		       copy->reads ? "readv" : "writev", strerror(err));
	return SHCA_MOVE_REFUSED;
}

/*
 * Programs spin on the last bytes of a write. The kernel copies one remote range after the other,
 * but in no set order within one, so those bytes get a range of their own.
 */
static uint32_t split_last_word(struct iovec *iov, uint32_t count)
{
	struct iovec *last = &iov[count - 1];

	if (last->iov_len <= sizeof(uint64_t))
		return count;
	last->iov_len -= sizeof(uint64_t);
	iov[count] = (struct iovec){ (char *)last->iov_base + last->iov_len, sizeof(uint64_t) };
	return count + 1;
}

static bool is_moving(const struct shca_process *owner, const struct shca_payload *target)
{
	uint64_t end = atomic_load(&owner->moving_end);

	for (uint32_t i = 0; end && i < target->count; i++) {
		uintptr_t start = (uintptr_t)target->iov[i].iov_base;

		if (start < end &&
		    start + target->iov[i].iov_len > atomic_load(&owner->moving_start))
			return true;
	}
	return false;
}

static enum shca_moved run(struct copy *copy, const struct shca_payload *target, bool ordered,
			   struct shca_cause *cause)
{
	struct shca_visitor *visitor = copy->remote->visitor;
	uint32_t count = 1 + target->count;
	int saved = errno, err;
	char guard = 0;
	ssize_t done;

	/* A pid from another PID namespace means some other process here. */
	if (copy->owner->pid_space != copy->remote->host->self->pid_space)
		return refused(copy, EPERM, cause);
	if (is_moving(copy->owner, target)) {
		shca_cause_set(cause, "%s has stopped while softhca was moving those pages in it.",
			       SHCA_WHO(copy->remote->host->fabric,
					copy->owner - copy->remote->host->fabric->process));
		return SHCA_MOVE_BUSY;
	}
	copy->local[0] = (struct iovec){ &guard, 1 };
	visitor->iov[0].iov_len = 1;
	memcpy(&visitor->iov[1], target->iov, target->count * sizeof(target->iov[0]));
	if (ordered)
		count = split_last_word(visitor->iov, count);

	atomic_store(&visitor->iov_count, count);
	done = call_kernel(copy->reads, copy->owner->tid, copy->local, copy->local_count,
			   visitor->iov, count);
	err = errno;
	shca_store_release(&visitor->iov_count, 0);
	errno = saved;

	if (done < 1)
		return refused(copy, err, cause);
	if ((size_t)done - 1 < shca_payload_length(target))
		return blame(copy, target, done - 1, cause);
	return SHCA_MOVED;
}

enum shca_moved shca_remote_move(struct shca_remote_mover *remote, const struct shca_process *owner,
				 const struct shca_payload *target, uint32_t offset,
				 uint32_t length, struct shca_cause *cause)
{
	const struct shca_packet *packet = remote->packet;
	struct shca_payload part;
	struct copy copy;

	copy.remote = remote;
	copy.owner = owner;
	copy.reads = packet->op == SHCA_OP_READ;
	copy.local_count = 1 + shca_payload_slice(remote->payload, packet->offset + offset, length,
						  &copy.local[1]);
	part.count = shca_payload_slice(target, offset, length, part.iov);
	return run(&copy, &part,
		   packet->op != SHCA_OP_SEND && packet->offset + offset + length == packet->length,
		   cause);
}

static enum shca_moved store(struct shca_mover *mover, const struct shca_process *owner,
			     const struct shca_payload *target, const void *bytes,
			     struct shca_cause *cause)
{
	struct copy copy = { .remote = shca_container_of(mover, struct shca_remote_mover, mover),
			     .owner = owner,
			     .local[1] = { (void *)bytes, shca_payload_length(target) },
			     .local_count = 2 };

	return run(&copy, target, false, cause);
}

void shca_remote_mover_init(struct shca_remote_mover *remote, struct shca_host *host,
			    struct shca_visitor *visitor, const struct shca_packet *packet,
			    const struct shca_payload *payload)
{
	*remote = (struct shca_remote_mover){
		.mover = { .store = store,
			   .readable = payload && !payload->on_demand ? payload : NULL },
		.host = host,
		.visitor = visitor,
		.packet = packet,
		.payload = payload,
	};
}

bool shca_remote_is_reachable(const struct shca_process *process)
{
	char byte = 0;
	struct iovec local = { &byte, 1 }, guard = { (void *)process->guard, 1 };
	int saved = errno;
	bool reachable = call_kernel(true, process->tid, &local, 1, &guard, 1) == 1 &&
			 call_kernel(false, process->tid, &local, 1, &guard, 1) == 1;

	errno = saved;
	return reachable;
}
