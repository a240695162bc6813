#include "emulator/memory/kernel_copy.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"

#define BUFFER_SIZE 4096
/* In place of a memory file. */
#define NO_FILE (-1)

/* One system call. */
struct call {
	const struct shca_copy *copy;
	struct shca_hazard *hazard;
	struct shca_location ours, theirs;
	bool last; /* the call ends a message */
};

static ssize_t process_vm(bool reads, pid_t tid, const struct iovec *local, size_t local_count,
			  const struct iovec *remote, size_t remote_count)
{
	return syscall(reads ? SYS_process_vm_readv : SYS_process_vm_writev, tid, local,
		       local_count, remote, remote_count, 0UL);
}

/*
 * Puts the first @length bytes of @location in @iov, and returns how many ranges they are. The
 * kernel copies one range after the other, but in no set order within one. So the last word of a
 * message gets a range of its own.
 */
static uint32_t list_ranges(struct iovec *iov, const struct shca_location *location, size_t length,
			    bool last)
{
	uint32_t count = 0;

	for (; length; length -= iov[count++].iov_len) {
		iov[count] = location->iov[count];
		iov[count].iov_len = shca_min(iov[count].iov_len, length);
	}
	if (!last || iov[count - 1].iov_len <= SHCA_LAST_WORD)
		return count;
	iov[count - 1].iov_len -= SHCA_LAST_WORD;
	iov[count] = (struct iovec){ (char *)iov[count - 1].iov_base + iov[count - 1].iov_len,
				     SHCA_LAST_WORD };
	return count + 1;
}

/* Each side's first range is the guard byte. Returns the bytes copied, or a negative errno. */
static ssize_t call_process_vm(const struct call *call)
{
	struct shca_hazard *hazard = call->hazard;
	uint32_t count =
		1 + list_ranges(&hazard->iov[1], &call->theirs, call->theirs.length, call->last);
	char guard = 0;
	struct iovec local[1 + SHCA_MAX_SGE];
	ssize_t done;

	local[0] = (struct iovec){ &guard, 1 };
	hazard->iov[0].iov_len = 1;
	atomic_store(&hazard->iov_count, count);
	done = process_vm(call->copy->reads, call->copy->owner->tid, local,
			  1 + list_ranges(&local[1], &call->ours, call->theirs.length, false),
			  hazard->iov, count);
	shca_store_release(&hazard->iov_count, 0);
	return done < 0 ? -errno : done - 1;
}

/*
 * Likewise for the first of the peer's ranges. The first local range takes the place of the guard,
 * so that disarming the reader fails this call too.
 */
static ssize_t call_file(const struct call *call, int fd)
{
	struct shca_hazard *hazard = call->hazard;
	const struct iovec *theirs = call->theirs.iov;
	void *guard = (void *)call->copy->owner->guard;
	struct iovec local[1 + SHCA_MAX_SGE] = { 0 };
	uint32_t count = list_ranges(local, &call->ours, theirs->iov_len,
				     call->last && call->theirs.count == 1);
	ssize_t done;

	if (!__atomic_compare_exchange_n(&hazard->iov[0].iov_base, &guard, local[0].iov_base, false,
					 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		return -EFAULT;
	hazard->iov[0].iov_len = local[0].iov_len;
	memcpy(&hazard->iov[1], &local[1], (count - 1) * sizeof(local[0]));
	atomic_store(&hazard->iov_count, count);
	done = syscall(call->copy->reads ? SYS_preadv : SYS_pwritev, fd, hazard->iov, (long)count,
		       theirs->iov_base, 0L);
	shca_store_release(&hazard->iov_count, 0);
	__atomic_compare_exchange_n(&hazard->iov[0].iov_base, &local[0].iov_base, guard, false,
				    __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
	return done < 0 ? -errno : done;
}

#define OWNER(copy)                                                                                \
	SHCA_WHO((copy)->files->proc->fabric, (copy)->owner - (copy)->files->proc->fabric->process)

enum shca_moved shca_copy_must_wait(const struct shca_copy *copy, struct shca_cause *cause)
{
	shca_cause_set(cause,
		       "%s has stopped while it was changing the mapping of registered memory.",
		       OWNER(copy));
	return shca_process_is_alive(copy->owner) ? SHCA_MOVE_BUSY : SHCA_MOVE_TARGET_GONE;
}

/*
 * Copies as many bytes from @done on as one system call can, and sets @copied, which is 0 if the
 * first page on either side is inaccessible in this way. Returns SHCA_MOVE_REFUSED if the system
 * refuses process_vm_writev().
 */
static enum shca_moved copy_some(const struct shca_copy *copy, int fd, uint32_t done,
				 uint32_t *copied, struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	uint32_t left = shca_payload_length(copy->theirs) - done;
	struct call call;
	ssize_t result = 0;

	call.copy = copy;
	call.hazard = copy->theirs->hazard;
	*copied = 0;
	if (!shca_copy_begin(proc, call.hazard, copy->owner))
		return shca_copy_must_wait(copy, cause);
	shca_payload_locate(proc, copy->ours, copy->offset + done, left, &call.ours);
	shca_payload_locate(proc, copy->theirs, done, call.ours.length, &call.theirs);
	call.last = copy->last && call.theirs.length == left;
	if (call.theirs.length)
		result = fd == NO_FILE ? call_process_vm(&call) : call_file(&call, fd);
	shca_copy_end(call.hazard);
	if (shca_likely(result > 0)) {
		*copied = result;
		return SHCA_MOVED;
	}
	if (!shca_process_is_alive(copy->owner) || result == -ESRCH)
		return SHCA_MOVE_TARGET_GONE;
	if (shca_hazard_is_disarmed(call.hazard))
		return SHCA_MOVE_CANCELLED;
	return fd == NO_FILE && result && result != -EFAULT ? SHCA_MOVE_REFUSED : SHCA_MOVED;
}

static bool is_on_demand(const struct shca_copy *copy)
{
	return shca_payload_pages(copy->files->proc->fabric, copy->theirs) & SHCA_PAGES_ON_DEMAND;
}

static SHCA_COLD enum shca_moved no_file(const struct shca_copy *copy, struct shca_cause *cause)
{
	if (errno == ETIMEDOUT) {
		shca_cause_set(cause, "the agent does not answer. Is it stopped?");
		return SHCA_MOVE_BUSY;
	}
	shca_cause_set(cause,
		       "softhca cannot reach the memory of %s: process_vm_%s is refused, and its "
		       "memory file is not to be had (%m). Use --link auto.",
		       OWNER(copy), copy->reads ? "readv" : "writev");
	return shca_process_is_alive(copy->owner) ? SHCA_MOVE_REFUSED : SHCA_MOVE_TARGET_GONE;
}

/* As copy_some(), by whichever way the system allows. */
static enum shca_moved copy_as_allowed(const struct shca_copy *copy, uint32_t done,
				       uint32_t *copied, struct shca_cause *cause)
{
	int fd;

	if (shca_likely(!shca_peer_is_refused(copy->files, copy->owner))) {
		enum shca_moved moved = copy_some(copy, NO_FILE, done, copied, cause);

		if (shca_likely(moved != SHCA_MOVE_REFUSED))
			return moved;
		shca_store_relaxed(&shca_peer_memory_of(copy->files, copy->owner)->refused,
				   copy->owner->serial);
	}
	fd = shca_memory_file_of(copy->files, copy->owner);
	if (fd < 0)
		return no_file(copy, cause);
	if (!is_on_demand(copy))
		return copy_some(copy, fd, done, copied, cause);
	/* The file would write to a page that is read-only. */
	shca_cause_set(cause,
		       "process_vm_%s is refused, so only %s itself can use its on-demand "
		       "region. Use --link auto.",
		       copy->reads ? "readv" : "writev", OWNER(copy));
	return SHCA_MOVE_OWNER_ONLY;
}

/*
 * The kernel does not say which side has stopped a copy. So the next bytes go through a buffer, one
 * side at a time, and each side ignores the protection of its pages.
 */
static SHCA_COLD enum shca_moved copy_through_buffer(const struct shca_copy *whole, uint32_t done,
						     uint32_t *copied, struct shca_cause *cause)
{
	struct shca_proc *proc = whole->files->proc;
	uint32_t left = shca_payload_length(whole->theirs) - done;
	uint32_t length = left > BUFFER_SIZE ? shca_min(left - SHCA_LAST_WORD, BUFFER_SIZE) : left;
	struct shca_payload ours, theirs;
	struct shca_copy part = {
		whole->files, whole->owner,	     &theirs,
		&ours,	      .reads = whole->reads, .last = whole->last && length == left
	};
	uint8_t buffer[BUFFER_SIZE];
	enum shca_moved moved;

	shca_payload_slice(whole->theirs, done, length, &theirs);
	shca_payload_of_bytes(&ours, theirs.hazard, buffer, length);
	if (!whole->reads &&
	    !shca_payload_load(proc, whole->ours, whole->offset + done, length, buffer))
		return SHCA_MOVE_SOURCE_FAULT;
	moved = copy_as_allowed(&part, 0, copied, cause);
	if (moved == SHCA_MOVED && !*copied && !shca_peer_is_refused(part.files, part.owner) &&
	    !is_on_demand(&part)) {
		int fd = shca_memory_file_of(part.files, part.owner);

		if (fd >= 0)
			moved = copy_some(&part, fd, 0, copied, cause);
		else if (shca_payload_pages(proc->fabric, &theirs) & SHCA_PAGES_PROTECTED)
			moved = no_file(&part, cause) == SHCA_MOVE_BUSY ? SHCA_MOVE_BUSY
									: SHCA_MOVE_OWNER_ONLY;
	}
	if (moved != SHCA_MOVED)
		return moved;
	if (!*copied)
		return shca_memory_gone(proc->fabric, whole->owner, &theirs, 0, cause);
	if (whole->reads &&
	    !shca_payload_store(proc, whole->ours, whole->offset + done, *copied, buffer))
		return SHCA_MOVE_SOURCE_FAULT;
	return SHCA_MOVED;
}

enum shca_moved shca_kernel_copy(const struct shca_copy *copy, uint32_t *done,
				 struct shca_cause *cause)
{
	uint32_t length = shca_payload_length(copy->theirs), copied = 0;
	enum shca_moved moved = SHCA_MOVED;
	int saved = errno;

	/* A pid from another PID namespace means some other process here. */
	if (shca_unlikely(copy->owner->pid_space != copy->files->proc->self->pid_space)) {
		shca_cause_set(cause,
			       "softhca cannot reach the memory of %s, which is in another PID "
			       "namespace. Use --link auto.",
			       OWNER(copy));
		return SHCA_MOVE_REFUSED;
	}
	while (moved == SHCA_MOVED && *done < length) {
		moved = copy_as_allowed(copy, *done, &copied, cause);
		if (shca_unlikely(moved == SHCA_MOVED && !copied))
			moved = copy_through_buffer(copy, *done, &copied, cause);
		if (moved == SHCA_MOVED)
			*done += copied;
	}
	errno = saved;
	return moved;
}

/*
 * A thread that is told to stop does so right after the call. So the call's last range copies the
 * offer's length to hazard->progress.stored, for a requester that overtakes the thread there.
 */
uint32_t shca_kernel_copy_offer(struct shca_proc *proc, struct shca_hazard *hazard,
				const struct shca_shared_proc *requester,
				const struct shca_copy_offer *offer)
{
	bool reads = offer->kind == SHCA_OFFER_FETCH;
	uint32_t *length = &proc->self->handover.offer.range.length;
	void *stored = (void *)&hazard->progress.stored; /* whose low half comes first */
	uintptr_t distance = offer->requester.fabric - (uintptr_t)proc->fabric;
	char guard = 0;
	const struct iovec local[] = { { &guard, 1 },
				       { (void *)offer->range.addr, offer->range.length },
				       { reads ? stored : length, sizeof(*length) } };
	int saved = errno;
	ssize_t done = 0;

	if (!shca_copy_try(proc, hazard, requester))
		return 0;
	hazard->iov[0].iov_len = 1;
	hazard->iov[1] = (struct iovec){ (void *)offer->requester.range.addr, offer->range.length };
	hazard->iov[2] = (struct iovec){ (void *)((uintptr_t)(reads ? length : stored) + distance),
					 sizeof(*length) };
	atomic_store(&hazard->iov_count, SHCA_ARRAY_SIZE(local));
	if (!shca_region_pages(proc->fabric, offer->range.lkey) &&
	    !shca_region_pages(proc->fabric, offer->requester.range.lkey))
		done = process_vm(reads, requester->tid, local, SHCA_ARRAY_SIZE(local), hazard->iov,
				  SHCA_ARRAY_SIZE(local));
	shca_store_release(&hazard->iov_count, 0);
	shca_copy_end(hazard);
	errno = saved;
	return done > 0 ? shca_min(done - 1, offer->range.length) : 0;
}

bool shca_kernel_can_copy(struct shca_memory_files *files, const struct shca_shared_proc *owner)
{
	char byte = 0;
	struct iovec local = { &byte, 1 }, guard = { (void *)owner->guard, 1 };
	int saved = errno;
	bool can_copy = process_vm(true, owner->tid, &local, 1, &guard, 1) == 1 &&
			process_vm(false, owner->tid, &local, 1, &guard, 1) == 1;

	if (!can_copy) {
		shca_store_relaxed(&shca_peer_memory_of(files, owner)->refused, owner->serial);
		can_copy = shca_memory_file_of(files, owner) >= 0 || errno == ETIMEDOUT;
	}
	errno = saved;
	return can_copy;
}
