#include "emulator/link/direct.h"

#include "emulator/device/atomics.h"
#include "emulator/device/cause.h"
#include "emulator/device/guarded.h"
#include "emulator/device/handover.h"
#include "emulator/device/payload.h"
#include "emulator/device/peer_mappings.h"
#include "emulator/link/private_copy.h"

/* The mover for one segment. */
struct direct {
	struct shca_mover mover;
	struct shca_memory_files *files;
	const struct shca_segment *segment;
	const struct shca_payload *payload; /* the requester's side of the whole message */
	struct shca_private_progress progress;
};

static struct direct *direct_of(struct shca_mover *mover)
{
	return shca_container_of(mover, struct direct, mover);
}

/* Within a copy: returns where all of @owner's @payload is mapped in this process, or NULL. */
static char *mapped(struct shca_proc *proc, const struct shca_shared_proc *owner,
		    const struct shca_payload *payload)
{
	const struct shca_range *range = payload->range;

	if (payload->count != 1 || shca_payload_pages(proc->fabric, payload))
		return NULL;
	if (!range->region)
		return (char *)range->addr;
	return shca_peer_mapping_at(
		shca_peer_mapping_known(proc, owner - proc->fabric->process, range->region),
		range->addr, range->length);
}

/* Maps @owner's @payload here, which is not allowed within a copy. Returns false if it cannot. */
static bool is_mappable(struct shca_proc *proc, const struct shca_shared_proc *owner,
			const struct shca_payload *payload)
{
	return payload->count == 1 && (!payload->range[0].region ||
				       shca_peer_mapping_of(proc, owner - proc->fabric->process,
							    payload->range[0].region));
}

/*
 * The requester's buffer needs a peer mapping too: the file behind the buffer may have been
 * truncated, and only a copy through a peer mapping survives that.
 */
static enum shca_moved move(struct shca_mover *mover, const struct shca_shared_proc *owner,
			    const struct shca_payload *target, uint32_t *done,
			    struct shca_cause *cause)
{
	struct direct *direct = direct_of(mover);
	const struct shca_segment *segment = direct->segment;
	const struct shca_copy copy = { direct->files,
					owner,
					target,
					direct->payload,
					segment->offset,
					.reads = segment->op == SHCA_OP_READ,
					.last = segment->offset + segment->size ==
						segment->length };
	struct shca_proc *proc = direct->files->proc;
	enum shca_guarded status = SHCA_GUARDED_DECLINED;
	char *ours, *theirs;

	if (!is_mappable(proc, owner, target) || !is_mappable(proc, proc->self, copy.ours))
		return shca_private_copy(&copy, segment->op == SHCA_OP_SEND, &direct->progress,
					 done, cause);
	if (!shca_copy_begin(proc, target->hazard, owner))
		return shca_copy_must_wait(&copy, cause);
	theirs = mapped(proc, owner, target);
	ours = mapped(proc, proc->self, copy.ours);
	if (ours && theirs)
		status = shca_guarded_copy(target->hazard, copy.reads ? ours + copy.offset : theirs,
					   copy.reads ? theirs : ours + copy.offset,
					   target->range[0].length, done);
	shca_copy_end(target->hazard);
	if (status == SHCA_GUARDED_DECLINED)
		return shca_kernel_copy(&copy, done, cause);
	return status == SHCA_GUARDED_DONE ? SHCA_MOVED : SHCA_MOVE_CANCELLED;
}

static enum shca_moved copy_bytes(struct shca_mover *mover, const struct shca_shared_proc *owner,
				  const struct shca_payload *target, const void *bytes, bool reads,
				  struct shca_cause *cause)
{
	struct shca_payload ours;

	shca_payload_of_bytes(&ours, target->hazard, bytes, shca_payload_length(target));
	return shca_private_copy(&(struct shca_copy){ direct_of(mover)->files, owner, target, &ours,
						      .reads = reads },
				 direct_of(mover)->segment->op == SHCA_OP_SEND,
				 &(struct shca_private_progress){ 0 }, &(uint32_t){ 0 }, cause);
}

static enum shca_moved store(struct shca_mover *mover, const struct shca_shared_proc *owner,
			     const struct shca_payload *target, const void *bytes,
			     struct shca_cause *cause)
{
	return copy_bytes(mover, owner, target, bytes, false, cause);
}

static enum shca_moved load(struct shca_mover *mover, const struct shca_shared_proc *owner,
			    const struct shca_payload *target, void *bytes,
			    struct shca_cause *cause)
{
	return copy_bytes(mover, owner, target, bytes, true, cause);
}

static enum shca_guarded apply_in_mapping(struct shca_proc *proc,
					  const struct shca_segment *segment,
					  const struct shca_shared_proc *owner,
					  const struct shca_payload *word, uint64_t *found)
{
	enum shca_guarded status = SHCA_GUARDED_DECLINED;
	char *address;

	if (!is_mappable(proc, owner, word) || !shca_copy_begin(proc, word->hazard, owner))
		return status;
	address = mapped(proc, owner, word);
	if (address)
		status = shca_guarded_atomic(word->hazard, address, segment, found);
	shca_copy_end(word->hazard);
	return status;
}

static enum shca_moved apply(struct shca_mover *mover, const struct shca_shared_proc *owner,
			     const struct shca_payload *word, uint64_t *found,
			     struct shca_cause *cause)
{
	const struct shca_segment *segment = direct_of(mover)->segment;
	struct shca_proc *proc = direct_of(mover)->files->proc;
	uint16_t device = shca_key_entry(proc->fabric, word->range[0].region)->device;
	enum shca_guarded status = apply_in_mapping(proc, segment, owner, word, found);
	enum shca_atomic_step step;
	enum shca_moved moved;
	uint64_t result;

	if (status != SHCA_GUARDED_DECLINED)
		return status == SHCA_GUARDED_DONE ? SHCA_MOVED : SHCA_MOVE_CANCELLED;
	if (owner == proc->self)
		return shca_atomic_apply_own(proc, segment, word, found, cause);
	if (proc->fabric->device[device].profile.atomic_cap == IBV_ATOMIC_GLOB) {
		shca_cause_set(cause,
			       "with ATOMIC_GLOB, a thread of %s has to do an atomic on its "
			       "private memory. Use --link auto.",
			       SHCA_WHO(proc->fabric, owner - proc->fabric->process));
		return SHCA_MOVE_OWNER_ONLY;
	}
	step = shca_handover_atomic(proc, owner, word, segment, found);
	moved = step == SHCA_ATOMIC_UNTOUCHED ? load(mover, owner, word, found, cause) : SHCA_MOVED;
	if (moved != SHCA_MOVED || step == SHCA_ATOMIC_STORED)
		return moved;
	/* Writing the same value back could undo a store of the owner's, or a peer's RDMA write. */
	result = shca_atomic_result(segment, *found);
	return result == *found ? SHCA_MOVED : store(mover, owner, word, &result, cause);
}

void shca_direct_transmit(struct shca_memory_files *files, uint32_t qpn,
			  struct shca_segment *segment, const struct shca_payload *payload,
			  struct shca_response *response)
{
	struct direct direct = {
		{ move, store, load, apply, payload }, files, segment, payload, { 0 }
	};

	segment->size = shca_min(segment->length - segment->offset, SHCA_DIRECT_SEGMENT);
	shca_respond(files->proc, payload->hazard, qpn, segment, &direct.mover, response);
}
