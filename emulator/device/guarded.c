#include "emulator/device/guarded.h"

#include <signal.h>
#include <string.h>

/* Where there are no restartable sequences, this keeps a signal handler from coming in between. */
static SHCA_COLD bool copy_without_signals(const _Atomic uint8_t *changed, void *to,
					   const void *from, size_t length)
{
	sigset_t all, before;
	bool in_place;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	in_place = !shca_load_relaxed(changed);
	if (in_place)
		memcpy(to, from, length);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return in_place;
}

/*
 * A copy in order stores a unit, and counts it in progress.stored with the next instruction. While
 * it does so, progress.storing has the address of that instruction, and the unit's size in its top
 * byte.
 */
#define UNIT_SHIFT 56
#define COUNTS_AT(storing) ((storing) & ((1ULL << UNIT_SHIFT) - 1))
/* The whole sequence around that instruction is closer to it than this. */
#define SEQUENCE_REACH 128UL

/* The thread may resume at any time, but being disarmed it has one unit to count at most. */
bool shca_guarded_progress(const struct shca_hazard *hazard, uintptr_t (*stopped_at)(int32_t tid),
			   uint64_t *stored)
{
	uint64_t before = atomic_load(&hazard->progress.stored);
	uintptr_t at = stopped_at(atomic_load(&hazard->tid));
	uint64_t storing = atomic_load(&hazard->progress.storing);
	uint64_t counts_at = COUNTS_AT(storing);

	*stored = atomic_load(&hazard->progress.stored);
	if (!storing || *stored != before)
		return true;
	if (at == counts_at)
		*stored += storing >> UNIT_SHIFT;
	return at - counts_at + SEQUENCE_REACH < 2 * SEQUENCE_REACH;
}

#if defined(__x86_64__) || defined(__aarch64__)

#include <ucontext.h>

/* glibc has these since release 2.35. A build with an older one must still use them there. */
extern const ptrdiff_t __rseq_offset __attribute__((weak, visibility("default")));
extern const unsigned int __rseq_size __attribute__((weak, visibility("default")));

/* A debugger that steps through a sequence aborts the sequence every time. */
#define MAX_TRIES 64

/* How a sequence ends, besides enum shca_guarded. */
#define INTERRUPTED 3

/* From these lengths on, a copy that need keep no order is the faster. */
#define LONG_COPY 2048
#define SHORT_COPY 64

/* What a copy runs under. */
struct guard {
	struct shca_hazard *hazard;
	const volatile void *armed; /* a word that is 0 once the copy is cancelled */
	uint32_t unordered_from;
};

/* The sequences are in a section of their own, so that a signal can be traced to them. */
#define SEQUENCES __attribute__((section("shca_sequences"), noinline))
extern const char sequences_start[] __asm__("__start_shca_sequences")
	__attribute__((visibility("hidden")));
extern const char sequences_end[] __asm__("__stop_shca_sequences")
	__attribute__((visibility("hidden")));

/*
 * Each processor's header has these sequences, which return an enum shca_guarded or INTERRUPTED.
 * - copy_unordered() resumes a copy at *done, and keeps *done up to date. It needs at least
 *   SHORT_COPY bytes to copy, and may leave a few.
 * - copy_units() stores 1, 2, 4, 8 or largest_unit() bytes at a time, from the offset in
 * progress.stored on, while a whole unit fits before the offset @end. There must be room for one.
 *   Meanwhile PROGRESS_REGISTER points to the progress, and PROOF_REGISTER has that ^ PROOF.
 * - copy_word() stores 8 bytes, and counts nothing. Its caller has to be among the SEQUENCES.
 * - copy_short() cannot be resumed after an abort, only begun again.
 * - apply() does an atomic.
 */
#define PROOF 0x9e6c63d0876a9a47UL /* no other code has two registers that differ by this */
#define UNIT_INPUTS                                                                                \
	[to] "r"(to), [from] "r"(from), [end] "r"(end), [tag] "r"(unit << UNIT_SHIFT),             \
		[progress] "r"(&guard->hazard->progress)
#ifdef __x86_64__
#include "emulator/device/sequences_x86_64.h"
#else
#include "emulator/device/sequences_arm64.h"
#endif

bool shca_guarded_is_available(void)
{
	return &__rseq_size && __rseq_size;
}

bool shca_guarded_copy_short(const _Atomic uint8_t *changed, void *to, const void *from,
			     size_t length)
{
	uint32_t status = INTERRUPTED;

	if (shca_unlikely(!shca_guarded_is_available()))
		return copy_without_signals(changed, to, from, length);
	for (int tries = 0; status == INTERRUPTED && tries < MAX_TRIES; tries++)
		status = copy_short(changed, to, from, length);
	return status == SHCA_GUARDED_DONE;
}

/* A nonzero iov_count makes the owner wait for a page fault as for a copy by the kernel. */
static void begin(struct shca_hazard *hazard)
{
	shca_store_relaxed(&hazard->iov_count, 1);
}

static enum shca_guarded end(struct shca_hazard *hazard, uint32_t status)
{
	shca_store_release(&hazard->iov_count, 0);
	return status == INTERRUPTED ? SHCA_GUARDED_DECLINED : status;
}

/* Copies in units of @unit bytes from *@done on, for as long as they fit before @end. */
static inline uint32_t copy_in_order(const struct guard *guard, void *to, const void *from,
				     uint32_t end, uint32_t unit, uint32_t *done)
{
	uint64_t base = shca_load_relaxed(&guard->hazard->progress.stored) - *done;
	uint32_t status;

	if (*done + unit > end)
		return SHCA_GUARDED_DONE;
	status = copy_units(guard, (uintptr_t)to - base, (uintptr_t)from - base, base + end, unit);
	*done = shca_load_relaxed(&guard->hazard->progress.stored) - base;
	return status;
}

static uint32_t copy_body(const struct guard *guard, void *to, const void *from, uint32_t body,
			  uint32_t *done)
{
	const uint32_t units[] = { largest_unit(), sizeof(uint64_t), 1 };
	_Atomic uint64_t *stored = &guard->hazard->progress.stored;
	uint32_t status = SHCA_GUARDED_DONE, before = *done;

	if (body - *done >= guard->unordered_from) {
		status = copy_unordered(guard, to, from, body, done);
		shca_store_release(stored, shca_load_relaxed(stored) + *done - before);
	}
	for (size_t i = 0; status == SHCA_GUARDED_DONE && i < SHCA_ARRAY_SIZE(units); i++)
		status = copy_in_order(guard, to, from, body, units[i], done);
	return status;
}

static inline enum shca_guarded copy(const struct guard *guard, void *to, const void *from,
				     uint32_t length, uint32_t *done)
{
	uint32_t left = length - *done;
	uint32_t unit = left >= sizeof(uint64_t) ? sizeof(uint64_t) : left & -left;
	uint32_t body = length - unit;
	uint32_t status = left ? INTERRUPTED : SHCA_GUARDED_DONE;

	begin(guard->hazard);
	atomic_thread_fence(memory_order_release); /* after the last word of the copy before */
	for (int tries = 0; status == INTERRUPTED && tries < MAX_TRIES; tries++) {
		status = *done < body ? copy_body(guard, to, from, body, done) : SHCA_GUARDED_DONE;
		atomic_thread_fence(memory_order_release);
		if (status == SHCA_GUARDED_DONE)
			status = copy_in_order(guard, to, from, length, unit, done);
	}
	return end(guard->hazard, status);
}

enum shca_guarded shca_guarded_copy(struct shca_hazard *hazard, void *to, const void *from,
				    uint32_t length, uint32_t *done)
{
	return copy(&(struct guard){ hazard, &hazard->iov[0].iov_base, LONG_COPY }, to, from,
		    length, done);
}

SEQUENCES bool shca_guarded_copy_word(struct shca_hazard *hazard, void *to, const void *from)
{
	begin(hazard);
	atomic_thread_fence(memory_order_release); /* after the last word of the copy before */
	return end(hazard, copy_word(&hazard->iov[0].iov_base, to, from)) == SHCA_GUARDED_DONE;
}

enum shca_guarded shca_guarded_copy_own(struct shca_hazard *hazard, void *to, const void *from,
					uint32_t length, uint32_t *done, bool in_order)
{
	return copy(
		&(struct guard){ hazard, &hazard->own_copy, in_order ? UINT32_MAX : SHORT_COPY },
		to, from, length, done);
}

enum shca_guarded shca_guarded_atomic(struct shca_hazard *hazard, void *word,
				      const struct shca_segment *segment, uint64_t *found)
{
	uint32_t status = INTERRUPTED;

	begin(hazard);
	for (int tries = 0; status == INTERRUPTED && tries < MAX_TRIES; tries++)
		status = apply(hazard, word, segment, found);
	return end(hazard, status);
}

/* After a fault, the kernel has moved the thread to the end of its sequence, behind the signature.
 */
static bool is_aborted(uintptr_t at)
{
	uint32_t signature;

	memcpy(&signature, (const char *)at - sizeof(signature), sizeof(signature));
	return signature == RSEQ_SIG;
}

/* The count that the thread may be about to store is this one, and it stores no more units. */
static void settle(struct shca_hazard *hazard, uintptr_t at)
{
	uint64_t storing = atomic_load(&hazard->progress.storing);

	atomic_store(&hazard->own_copy, 0);
	if (at == COUNTS_AT(storing))
		atomic_fetch_add(&hazard->progress.stored, storing >> UNIT_SHIFT);
	atomic_store(&hazard->progress.storing, 0);
}

/* setuid() signals every thread, even ThreadSanitizer's own, which can run no instrumented code. */
__attribute__((no_sanitize("thread"))) bool shca_guarded_recover(void *context, bool is_fault)
{
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	uintptr_t at = PROGRAM_COUNTER(machine), progress = PROGRESS_REGISTER(machine);

	if (at < (uintptr_t)sequences_start + sizeof(uint32_t) || at >= (uintptr_t)sequences_end)
		return false;
	if (is_fault && is_aborted(at)) {
		STATUS_REGISTER(machine) = SHCA_GUARDED_DECLINED;
		return true;
	}
	if ((uintptr_t)PROOF_REGISTER(machine) == (progress ^ PROOF))
		settle(shca_container_of((void *)progress, struct shca_hazard, progress), at);
	return false;
}

#else

bool shca_guarded_is_available(void)
{
	return false;
}

enum shca_guarded shca_guarded_copy(SHCA_UNUSED struct shca_hazard *hazard, SHCA_UNUSED void *to,
				    SHCA_UNUSED const void *from, SHCA_UNUSED uint32_t length,
				    SHCA_UNUSED uint32_t *done)
{
	return SHCA_GUARDED_DECLINED;
}

enum shca_guarded shca_guarded_copy_own(struct shca_hazard *hazard, void *to, const void *from,
					uint32_t length, uint32_t *done, SHCA_UNUSED bool in_order)
{
	return shca_guarded_copy(hazard, to, from, length, done);
}

bool shca_guarded_copy_word(SHCA_UNUSED struct shca_hazard *hazard, SHCA_UNUSED void *to,
			    SHCA_UNUSED const void *from)
{
	return false;
}

bool shca_guarded_copy_short(const _Atomic uint8_t *changed, void *to, const void *from,
			     size_t length)
{
	return copy_without_signals(changed, to, from, length);
}

enum shca_guarded shca_guarded_atomic(SHCA_UNUSED struct shca_hazard *hazard,
				      SHCA_UNUSED void *word,
				      SHCA_UNUSED const struct shca_segment *segment,
				      SHCA_UNUSED uint64_t *found)
{
	return SHCA_GUARDED_DECLINED;
}

bool shca_guarded_recover(SHCA_UNUSED void *context, SHCA_UNUSED bool is_fault)
{
	return false;
}

#endif
