/*
 * Loads and stores in a peer's mapped memory. The memory's owner can cancel them as it cancels a
 * copy by the kernel: by disarming the reader (see section.h).
 *
 * Each runs as a restartable sequence (rseq) that first checks whether the reader is armed. The
 * kernel aborts the sequence of a thread that is preempted or stopped, and the check is repeated.
 * So the owner waits only for a running reader, and a reader that resumes later touches nothing.
 *
 * Threads: in an access section that has been armed. The sequences need glibc 2.35, on x86-64 or
 * arm64, and do not work under valgrind.
 */
#ifndef SHCA_DEVICE_GUARDED_H
#define SHCA_DEVICE_GUARDED_H

#include "emulator/layout/fabric.h"

enum shca_guarded {
	SHCA_GUARDED_DONE,
	SHCA_GUARDED_DISARMED,
	SHCA_GUARDED_DECLINED, /* the caller has to do or finish the access in another way */
};

bool shca_guarded_is_available(void);

/*
 * Copies the bytes from *@done up to @length, and keeps *@done up to date. Each byte is stored
 * once. The last word is stored last and whole, since programs spin on that word.
 */
enum shca_guarded shca_guarded_copy(struct shca_hazard *hazard, void *to, const void *from,
				    uint32_t length, uint32_t *done);
/* The same for 8 bytes, in one try. Returns false if nothing is stored. */
bool shca_guarded_copy_word(struct shca_hazard *hazard, void *to, const void *from);
/*
 * As shca_guarded_copy() within this process, for as long as hazard->own_copy is set. The section
 * need not be armed. With @in_order, all bytes are stored in ascending order.
 */
enum shca_guarded shca_guarded_copy_own(struct shca_hazard *hazard, void *to, const void *from,
					uint32_t length, uint32_t *done, bool in_order);

/*
 * For a thread that is held up and has been disarmed: finds out how many bytes its copies have
 * stored since it cleared hazard->progress.stored. @stopped_at gives a thread's program counter, or
 * 0. Returns false if up to 32 more may be stored, because the counter does not tell. The part of a
 * copy that keeps no order is counted only once the thread has left it.
 */
bool shca_guarded_progress(const struct shca_hazard *hazard, uintptr_t (*stopped_at)(int32_t tid),
			   uint64_t *stored);

/*
 * Copies a few bytes within this process, unless *@changed is set, which a signal handler may do in
 * mid-copy. Returns false if the copy is incomplete. Needs no section, and works everywhere.
 */
bool shca_guarded_copy_short(const _Atomic uint8_t *changed, void *to, const void *from,
			     size_t length);
/* Applies the atomic @segment to the aligned @word, and returns what was there in @found. */
enum shca_guarded shca_guarded_atomic(struct shca_hazard *hazard, void *word,
				      const struct shca_segment *segment, uint64_t *found);

/*
 * For a signal handler, with its ucontext_t. If the signal @is_fault of a guarded access, makes
 * that access return SHCA_GUARDED_DECLINED, and returns true. Any other signal cancels a copy in
 * order within the process, and makes its progress exact, however long the program's handler then
 * takes.
 */
bool shca_guarded_recover(void *context, bool is_fault);

#endif
