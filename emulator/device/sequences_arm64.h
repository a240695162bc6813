/* The restartable sequences of guarded.c, which alone includes this, for arm64. */
#ifndef SHCA_DEVICE_SEQUENCES_ARM64_H
#define SHCA_DEVICE_SEQUENCES_ARM64_H

#define RSEQ_SIG 0xd428bc00
#define PROGRAM_COUNTER(machine) ((machine)->pc)
#define STATUS_REGISTER(machine) ((machine)->regs[9])
#define PROGRESS_REGISTER(machine) ((machine)->regs[13])
#define PROOF_REGISTER(machine) ((machine)->regs[14])

/*
 * @body either moves its pointer on in the instruction that stores, or has its only store as its
 * last instruction. @body may use the labels 6 to 9 and x10 to x12, and branch to 2 when it is
 * done.
 * @load reads a word, on which @cancel branches if the sequence is cancelled. The status is in x9,
 * where a signal handler can change it. @then follows a body that has ended, and may branch to 0 to
 * run it again.
 */
#define CHECKED_SEQUENCE(load, cancel, body, then)                                                 \
	".pushsection __rseq_cs, \"aw\"\n"                                                         \
	".balign 32\n"                                                                             \
	"3: .long 0, 0\n"                                                                          \
	".quad 1f, 2f - 1f, 4f\n"                                                                  \
	".popsection\n"                                                                            \
	"mov w9, %[declined]\n"                                                                    \
	"ldr w10, [%[area], #4]\n" /* the thread's CPU, if it is registered */                     \
	"tbnz w10, #31, 4f\n"                                                                      \
	"mov w9, %[interrupted]\n"                                                                 \
	"0: adrp x10, 3b\n"                                                                        \
	"add x10, x10, :lo12:3b\n"                                                                 \
	"str x10, [%[area], #8]\n"                                                                 \
	"1: " load ", [%[armed]]\n" cancel " x10, 5f\n" body "\n"                                  \
	"2: " then "\nmov w9, %[done]\n"                                                           \
	"b 4f\n"                                                                                   \
	"5: mov w9, %[disarmed]\n"                                                                 \
	"b 4f\n"                                                                                   \
	".inst 0xd428bc00\n" /* RSEQ_SIG */                                                        \
	"4: mov %w[status], w9\n"
#define SEQUENCE_THEN(body, then) CHECKED_SEQUENCE("ldr x10", "cbz", body, then)
#define SEQUENCE(body) SEQUENCE_THEN(body, "")
#define INPUTS(word)                                                                               \
	[area] "r"((char *)__builtin_thread_pointer() + __rseq_offset), [armed] "r"(word),         \
		[done] "i"(SHCA_GUARDED_DONE), [disarmed] "i"(SHCA_GUARDED_DISARMED),              \
		[declined] "i"(SHCA_GUARDED_DECLINED), [interrupted] "i"(INTERRUPTED)
#define CLOBBERS "x9", "x10", "x11", "x12", "memory", "cc"

/* Copies up to `end` by 16 bytes, and then by bytes. The source is `distance` from the target. */
#define COPY_LOOP                                                                                  \
	"7: sub x10, %[end], %[target]\n"                                                          \
	"cmp x10, #16\n"                                                                           \
	"b.lo 8f\n"                                                                                \
	"add x10, %[target], %[distance]\n"                                                        \
	"ldp x11, x12, [x10]\n"                                                                    \
	"stp x11, x12, [%[target]], #16\n"                                                         \
	"b 7b\n"                                                                                   \
	"8: cmp %[target], %[end]\n"                                                               \
	"b.eq 2f\n"                                                                                \
	"ldrb w11, [%[target], %[distance]]\n"                                                     \
	"strb w11, [%[target]], #1\n"                                                              \
	"b 8b"
#define COPY_INPUTS(to, from, length)                                                              \
	[end] "r"((char *)(to) + (length)), [distance] "r"((uintptr_t)(from) - (uintptr_t)(to))

static SEQUENCES uint32_t copy_unordered(const struct guard *guard, void *to, const void *from,
					 uint32_t length, uint32_t *done)
{
	char *target = (char *)to + *done;
	uint32_t status;

	__asm__ volatile(SEQUENCE(COPY_LOOP)
			 : [status] "=r"(status), [target] "+&r"(target)
			 : INPUTS(guard->armed), COPY_INPUTS(to, from, length)
			 : CLOBBERS);
	*done = target - (char *)to;
	return status;
}

static uint32_t largest_unit(void)
{
	return 16;
}

/* clang-format off */
#define COPY_UNITS(width, scratch, size)                                                           \
	__asm__ volatile("mov x13, %[progress]\n"                                                  \
			 "eor x14, x13, %[proof]\n"                                                \
			 "adr x10, 2f\n"                                                           \
			 "add x10, x10, %[tag]\n"                                                  \
			 "str x10, [%[progress]]\n"                                                \
			 SEQUENCE_THEN("sub x11, %[next], #" #size "\n"                            \
				       "ldr" width " " scratch ", [%[from], x11]\n"                \
				       "str" width " " scratch ", [%[to], x11]",                   \
				       "str %[next], [%[progress], #8]\n"                          \
				       "add %[next], %[next], #" #size "\n"                        \
				       "cmp %[next], %[end]\n"                                     \
				       "b.ls 0b")                                                  \
			 "stlr xzr, [%[progress]]\n"                                               \
			 "mov x14, x13"                                                            \
			 : [status] "=&r"(status), [next] "+&r"(next)                              \
			 : INPUTS(guard->armed), UNIT_INPUTS, [proof] "r"(PROOF)                   \
			 : CLOBBERS, "x13", "x14", "v0")
/* clang-format on */

static SEQUENCES uint32_t copy_units(const struct guard *guard, uintptr_t to, uintptr_t from,
				     uint64_t end, uint64_t unit)
{
	uint64_t next = shca_load_relaxed(&guard->hazard->progress.stored) + unit;
	uint32_t status;

	if (unit == sizeof(uint64_t))
		COPY_UNITS("", "x10", 8);
	else if (unit == 16)
		COPY_UNITS("", "q0", 16);
	else if (unit == sizeof(uint32_t))
		COPY_UNITS("", "w10", 4);
	else if (unit == sizeof(uint16_t))
		COPY_UNITS("h", "w10", 2);
	else
		COPY_UNITS("b", "w10", 1);
	return status;
}

static inline __attribute__((always_inline)) uint32_t copy_word(const volatile void *armed,
								void *to, const void *from)
{
	uint32_t status;

	__asm__ volatile(SEQUENCE("ldr x10, [%[from]]\nstr x10, [%[to]]")
			 : [status] "=r"(status)
			 : INPUTS(armed), [to] "r"(to), [from] "r"(from)
			 : CLOBBERS);
	return status;
}

static SEQUENCES uint32_t copy_short(const _Atomic uint8_t *changed, void *to, const void *from,
				     size_t length)
{
	char *target = to;
	uint32_t status;

	__asm__ volatile(CHECKED_SEQUENCE("ldrb w10", "cbnz", COPY_LOOP, "")
			 : [status] "=r"(status), [target] "+&r"(target)
			 : INPUTS(changed), COPY_INPUTS(to, from, length)
			 : CLOBBERS);
	return status;
}

/* @compute leaves the new value in x11. An exclusive store that fails has stored nothing. */
#define ATOMIC(compute)                                                                            \
	__asm__ volatile(SEQUENCE("ldaxr %[value], [%[word]]\n" compute "\n"                       \
				  "stlxr %w[failed], x11, [%[word]]")                              \
			 : [status] "=r"(status), [value] "=&r"(value), [failed] "+&r"(failed)     \
			 : INPUTS(&hazard->iov[0].iov_base), [word] "r"(word),                     \
			   [operand] "r"(segment->operand), [swap] "r"(segment->swap)              \
			 : CLOBBERS)

static SEQUENCES uint32_t apply(struct shca_hazard *hazard, void *word,
				const struct shca_segment *segment, uint64_t *found)
{
	uint32_t status, failed = 0;
	uint64_t value;

	if (segment->op == SHCA_OP_COMPARE_SWAP)
		ATOMIC("cmp %[value], %[operand]\nb.ne 2f\nmov x11, %[swap]");
	else if (segment->op == SHCA_OP_FETCH_ADD)
		ATOMIC("add x11, %[value], %[operand]");
	else
		ATOMIC("mov x11, %[operand]");
	if (failed)
		return INTERRUPTED;
	if (status == SHCA_GUARDED_DONE)
		*found = value;
	return status;
}

#endif
