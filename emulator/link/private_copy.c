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

/* Describes the @length bytes of @copy from @offset on. Returns false if they do not suit. */
static bool suits(const struct shca_copy *copy, enum shca_short_copy_kind kind, uint32_t offset,
		  uint32_t length, struct shca_short_copy *part, struct shca_payload *ours)
{
	struct shca_range theirs = copy->theirs->range[0];

	*part = (struct shca_short_copy){
		copy->owner, { theirs.addr + offset, length, theirs.region }, ours, .kind = kind
	};
	shca_payload_slice(copy->ours, copy->offset + offset, length, ours);
	/* A read whose own buffer is bad has none. */
	return shca_payload_length(ours) == length && shca_handover_suits(copy->files->proc, part);
}

static struct shca_handover *handover_of(const struct shca_copy *copy)
{
	struct shca_shared_proc *process = copy->files->proc->fabric->process;

	return &process[copy->owner - process].handover;
}

/*
 * A program may watch any byte of a write, so its parts are stored in order. That takes two copies
 * of each, and goes on only while it is faster than the kernel's one.
 */
static bool write_in_parts(const struct shca_copy *copy, uint32_t *done)
{
	struct shca_handover *handover = handover_of(copy);
	struct shca_proc *proc = copy->files->proc;
	uint32_t length = copy->theirs->range[0].length;
	uint32_t skips = shca_load_relaxed(&handover->long_skips);
	uint64_t kernel_ns = shca_load_relaxed(&handover->kernel_ns), start = shca_now(proc);
	uint32_t pause = 0;

	if (skips || !kernel_ns) {
		shca_store_relaxed(&handover->long_skips, skips - !!skips);
		return false;
	}
	while (*done < length && !pause) {
		uint32_t left = length - *done, size = shca_min(left, SHCA_HANDOVER_BYTES), copied;
		struct shca_short_copy part;
		struct shca_payload ours;

		if (size < left && left - size < SHCA_LAST_WORD)
			size -= CACHE_LINE;
		if (!suits(copy, SHCA_COPY_WRITES, *done, size, &part, &ours))
			return false;
		copied = shca_handover_is_likely(copy->owner) ? shca_handover_copy(proc, &part) : 0;
		*done += copied;
		if (copied < size)
			return true;
		/* One part's time is allowed for a hiccup. */
		if (shca_now(proc) - start >
		    kernel_ns * (*done + (*done < length ? SHCA_HANDOVER_BYTES : 0)) / KIB)
			pause = shca_longer_pause(shca_load_relaxed(&handover->long_pause),
						  LONGEST_PAUSE);
	}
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
		if (!suits(copy, kind, 0, length, &whole, &ours))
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
