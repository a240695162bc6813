#include "emulator/link/private_copy.h"

#include "emulator/device/handover.h"
#include "emulator/device/payload.h"

/* Below this, half of a copy takes less time than the further system call for its last word. */
#define SHORTEST_SHARED (128U << 10)
#define CACHE_LINE 64
#define KIB 1024
/* After each long write that was slower in parts, twice as many are not tried, up to this. */
#define LONGEST_PAUSE 1023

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

/* The owner gets the first half, @ours. Whatever goes wrong here happens again with the rest. */
static void share(const struct shca_copy *copy, struct shca_range ours,
		  struct shca_private_progress *progress, uint32_t *done, struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	struct shca_range theirs = copy->theirs->range[0];
	uint32_t end = theirs.length - (copy->last ? SHCA_LAST_WORD : 0);

	theirs.length = ours.length;
	if (!shca_handover_share(proc, copy->theirs->hazard, copy->owner, theirs, ours,
				 copy->reads))
		return;
	*progress = (struct shca_private_progress){ theirs.addr, theirs.length, theirs.length };
	copy_up_to(copy, end, &progress->end, cause);
	*done = shca_handover_collect(proc, copy->owner);
}

/* Describes @copy as @whole. Returns false if it does not suit. */
static bool suits(const struct shca_copy *copy, enum shca_short_copy_kind kind,
		  struct shca_short_copy *whole, struct shca_payload *ours)
{
	struct shca_range theirs = copy->theirs->range[0];

	*whole = (struct shca_short_copy){ copy->owner, theirs, ours, .kind = kind };
	shca_payload_slice(copy->ours, copy->offset, theirs.length, ours);
	/* A read whose own buffer is bad has none. */
	return shca_payload_length(ours) == theirs.length &&
	       shca_handover_suits(copy->files->proc, whole);
}

static struct shca_handover *handover_of(const struct shca_copy *copy)
{
	struct shca_shared_proc *process = copy->files->proc->fabric->process;

	return &process[copy->owner - process].handover;
}

/*
 * A program may watch any byte of a write, so its parts are stored in order. That takes a copy by
 * each process, and goes on only while it is faster than the kernel's one.
 */
static bool write_in_parts(const struct shca_copy *copy, uint32_t *done)
{
	struct shca_handover *handover = handover_of(copy);
	uint32_t skips = shca_load_relaxed(&handover->long_skips), pause;
	uint64_t kernel_ns = shca_load_relaxed(&handover->kernel_ns);
	struct shca_short_copy whole;
	struct shca_payload ours;
	bool is_slow;

	if (skips || !kernel_ns) {
		shca_store_relaxed(&handover->long_skips, skips - !!skips);
		return false;
	}
	if (!suits(copy, SHCA_COPY_WRITES, &whole, &ours))
		return false;
	if (!shca_handover_is_likely(copy->owner))
		return true;
	*done = shca_handover_in_parts(copy->files->proc, &whole, kernel_ns, &is_slow);
	if (!is_slow && *done < whole.theirs.length)
		return true;
	pause = shca_load_relaxed(&handover->long_pause);
	pause = is_slow ? shca_longer_pause(pause, LONGEST_PAUSE) : 0;
	shca_store_relaxed(&handover->long_skips, pause);
	shca_store_relaxed(&handover->long_pause, pause);
	return true;
}

/* Returns false if the owner could not help with such a copy, even with a thread at hand. */
static bool ask_owner(const struct shca_copy *copy, enum shca_short_copy_kind kind,
		      struct shca_private_progress *progress, uint32_t *done,
		      struct shca_cause *cause)
{
	struct shca_proc *proc = copy->files->proc;
	uint32_t length = copy->theirs->range[0].length;
	struct shca_short_copy whole;
	struct shca_payload ours;

	if (length <= SHCA_SHORT_COPY) {
		if (!suits(copy, kind, &whole, &ours))
			return false;
		if (shca_handover_is_likely(copy->owner))
			*done = shca_handover_copy(proc, &whole);
		return true;
	}
	if (kind == SHCA_COPY_WRITES)
		return write_in_parts(copy, done);
	shca_payload_slice(copy->ours, copy->offset, shca_align_up(length / 2, CACHE_LINE), &ours);
	if (length < SHORTEST_SHARED || ours.count != 1 || !ours.range[0].region ||
	    !shca_handover_can_share(proc, ours.hazard, copy->owner))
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
	enum shca_short_copy_kind kind = copy->reads	 ? SHCA_COPY_READS
					 : fills_receive ? SHCA_COPY_FILLS_RECEIVE
							 : SHCA_COPY_WRITES;
	uint32_t length = shca_payload_length(copy->theirs);
	bool is_long = length > SHCA_SHORT_COPY, could_help, alone;
	enum shca_moved moved = SHCA_MOVED;
	uint64_t started;

	/* The receive may have been taken back, and this may be another. */
	if (progress->end && progress->addr != copy->theirs->range[0].addr)
		*progress = (struct shca_private_progress){ 0 };
	could_help = copy->theirs->count == 1 && !*done && !progress->end &&
		     ask_owner(copy, kind, progress, done, cause);
	alone = !*done && !progress->end;
	started = !*done && (could_help || is_long) ? shca_now(proc) : 0;
	if (*done < progress->start)
		moved = copy_up_to(copy, progress->start, done, cause);
	if (moved != SHCA_MOVED)
		return moved;
	*done = shca_max(*done, progress->end);
	moved = shca_kernel_copy(copy, done, cause);
	if (started && could_help)
		shca_handover_note_unaided(proc, copy->owner, started);
	if (alone && is_long && moved == SHCA_MOVED)
		shca_store_relaxed(&handover_of(copy)->kernel_ns,
				   shca_min((shca_now(proc) - started) * KIB / length, UINT16_MAX));
	return moved;
}
