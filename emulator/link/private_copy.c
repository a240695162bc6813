#include "emulator/link/private_copy.h"

#include "emulator/device/handover.h"
#include "emulator/device/payload.h"

/* Below this, half of a copy takes less time than the further system call for its last word. */
#define SHORTEST_SHARED (128U << 10)
#define CACHE_LINE 64

/* Has the kernel copy the bytes from *@done up to @end, which do not end the message. */
static enum shca_moved copy_up_to(const struct shca_copy *copy, uint32_t end, uint32_t *done,
				  struct shca_cause *cause)
{
	struct shca_payload theirs;
	struct shca_copy part = *copy;

	shca_payload_slice(copy->theirs, 0, end, &theirs);
	part.theirs = &theirs;
	part.last = false;
	return shca_kernel_copy(&part, done, cause);
}

/* The owner gets the first half. Whatever goes wrong here happens again when the rest is copied. */
static void share(const struct shca_copy *copy, struct shca_range ours,
		  struct shca_private_progress *progress, uint32_t *done, struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	struct shca_range theirs = copy->theirs->range[0];
	uint32_t end = theirs.length - (copy->last ? SHCA_LAST_WORD : 0);

	ours.length = theirs.length = shca_align_up(theirs.length / 2, CACHE_LINE);
	if (!shca_handover_share(proc, copy->theirs->hazard, copy->owner, theirs, ours,
				 copy->reads))
		return;
	progress->start = progress->end = theirs.length;
	copy_up_to(copy, end, &progress->end, cause);
	*done = shca_handover_collect(proc, copy->owner);
}

/* Returns false if the owner could not help with such a copy, even with a thread at hand. */
static bool ask_owner(const struct shca_copy *copy, bool fills_receive,
		      struct shca_private_progress *progress, uint32_t *done,
		      struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	struct shca_payload ours;
	struct shca_short_copy whole = { copy->owner, copy->theirs->range[0], &ours,
					 copy->reads	 ? SHCA_COPY_READS
					 : fills_receive ? SHCA_COPY_FILLS_RECEIVE
							 : SHCA_COPY_WRITES };

	shca_payload_slice(copy->ours, copy->offset, whole.theirs.length, &ours);
	/* A read whose own buffer is bad has none. */
	if (shca_payload_length(&ours) != whole.theirs.length)
		return false;
	if (shca_handover_suits(proc, &whole)) {
		if (shca_handover_is_likely(copy->owner))
			*done = shca_handover_copy(proc, &whole);
		return true;
	}
	if (whole.theirs.length < SHORTEST_SHARED ||
	    ours.range[0].length < whole.theirs.length / 2 + CACHE_LINE || !ours.range[0].region ||
	    !shca_handover_can_share(proc, copy->owner))
		return false;
	if (shca_handover_is_likely(copy->owner))
		share(copy, ours.range[0], progress, done, cause);
	return true;
}

enum shca_moved shca_private_copy(const struct shca_copy *copy, bool fills_receive,
				  struct shca_private_progress *progress, uint32_t *done,
				  struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	bool could_help = copy->theirs->count == 1 && !*done && !progress->end &&
			  ask_owner(copy, fills_receive, progress, done, cause);
	uint64_t started = could_help && !*done ? shca_now(proc) : 0;
	enum shca_moved moved = SHCA_MOVED;

	if (*done < progress->start)
		moved = copy_up_to(copy, progress->start, done, cause);
	if (moved == SHCA_MOVED) {
		*done = shca_max(*done, progress->end);
		moved = shca_kernel_copy(copy, done, cause);
	}
	if (started)
		shca_handover_note_unaided(proc, copy->owner, started);
	return moved;
}
