/* The restartable sequences of guarded.c, which alone includes this, for x86-64. */
#ifndef SHCA_DEVICE_SEQUENCES_X86_64_H
#define SHCA_DEVICE_SEQUENCES_X86_64_H

#include <cpuid.h>

#define RSEQ_SIG 0x53053053
#define PROGRAM_COUNTER(machine) ((machine)->gregs[REG_RIP])
#define STATUS_REGISTER(machine) ((machine)->gregs[REG_RDX])
#define PROGRESS_REGISTER(machine) ((machine)->gregs[REG_R8])
#define PROOF_REGISTER(machine) ((machine)->gregs[REG_R9])

/*
 * @body either moves its pointers on in the instruction that stores, as `movs` does, or has its
 * only store as its last instruction. @body may use the labels 7 to 9, and jump to 2 when it is
 * done. @check jumps to 5 if the sequence is cancelled. The status is in rdx, where a signal
 * handler can change it. @then follows a body that has ended, and may jump to 0 to run it again.
 */
#define CHECKED_SEQUENCE(check, body, then)                                                        \
	".pushsection __rseq_cs, \"aw\"\n"                                                         \
	".balign 32\n"                                                                             \
	"3: .long 0, 0\n"                                                                          \
	".quad 1f, 2f - 1f, 4f\n"                                                                  \
	".popsection\n"                                                                            \
	"movl %[declined], %%edx\n"                                                                \
	"cmpl $0, %%fs:4(%[area])\n" /* the thread's CPU, if it is registered */                   \
	"jl 4f\n"                                                                                  \
	"movl %[interrupted], %%edx\n"                                                             \
	"leaq 3b(%%rip), %%r11\n"                                                                  \
	"0: movq %%r11, %%fs:8(%[area])\n"                                                         \
	"1: " check "\n" body "\n"                                                                 \
	"2: " then "\nmovl %[done], %%edx\n"                                                       \
	"jmp 4f\n"                                                                                 \
	"5: movl %[disarmed], %%edx\n"                                                             \
	"jmp 4f\n"                                                                                 \
	".byte 0x0f, 0xb9, 0x3d\n"                                                                 \
	".long %c[signature]\n"                                                                    \
	"4:\n"
#define SEQUENCE_THEN(body, then) CHECKED_SEQUENCE("cmpq $0, (%[armed])\nje 5f", body, then)
#define SEQUENCE(body) SEQUENCE_THEN(body, "")
#define INPUTS(word)                                                                               \
	[area] "r"(__rseq_offset), [armed] "r"(word), [signature] "i"(RSEQ_SIG),                   \
		[done] "i"(SHCA_GUARDED_DONE), [disarmed] "i"(SHCA_GUARDED_DISARMED),              \
		[declined] "i"(SHCA_GUARDED_DECLINED), [interrupted] "i"(INTERRUPTED)
#define CLOBBERS "r10", "r11", "memory", "cc"

#define VECTOR 32
/* From here on a string instruction beats vectors, if the CPU has fast ones at all. */
#define LONG_STRING 4096
#define CPUID_ERMS (1U << 9)

/* By words: a CPU does that as fast as by bytes, and an emulator seven times faster. */
static SEQUENCES uint32_t copy_string(const struct guard *guard, void *to, const void *from,
				      uint32_t length, uint32_t *done)
{
	const char *source = (const char *)from + *done;
	char *target = (char *)to + *done;
	size_t words = (length - *done) / sizeof(uint64_t);
	uint32_t status;

	__asm__ volatile(SEQUENCE("rep movsq")
			 : "=&d"(status), "+&D"(target), "+&S"(source), "+&c"(words)
			 : INPUTS(guard->armed)
			 : CLOBBERS);
	*done = target - (char *)to;
	return status;
}

/*
 * Each store ends the sequence, so an abort leaves none in doubt. If the thread is interrupted
 * between two sequences, the kernel clears their descriptor, and only then is the guard checked
 * again. A signal handler's copy must therefore leave it clear too.
 */
static SEQUENCES uint32_t copy_vectors(const struct guard *guard, void *to, const void *from,
				       uint32_t length, uint32_t *done)
{
	uint64_t at = *done;
	uint32_t status;

	__asm__ volatile(SEQUENCE_THEN(".p2align 5\n"
				       "7: cmpq %%r11, %%fs:8(%[area])\n"
				       "jne 0b\n"
				       "vmovups (%[from], %[at]), %%ymm0\n"
				       "vmovups %%ymm0, (%[to], %[at])",
				       "addq $32, %[at]\n"
				       "cmpq %[last], %[at]\n"
				       "jbe 7b") "movq $0, %%fs:8(%[area])\n"
						 "vzeroupper"
			 : "=&d"(status), [at] "+&r"(at)
			 : INPUTS(guard->armed), [to] "r"(to), [from] "r"(from),
			   [last] "r"((uint64_t)length - VECTOR)
			 : CLOBBERS, "xmm0");
	*done = at;
	return status;
}

/* In a VM the question takes microseconds, so it is asked once. */
static bool has_fast_strings(void)
{
	static _Atomic uint32_t known;
	unsigned int features = shca_load_relaxed(&known), unused;

	if (shca_unlikely(!features)) {
		__get_cpuid_count(7, 0, &unused, &features, &unused, &unused);
		shca_store_relaxed(&known, features | 1);
	}
	return features & CPUID_ERMS;
}

static uint32_t largest_unit(void)
{
	return __builtin_cpu_supports("avx") ? VECTOR : 16;
}

static uint32_t copy_unordered(const struct guard *guard, void *to, const void *from,
			       uint32_t length, uint32_t *done)
{
	return largest_unit() < VECTOR || (length - *done >= LONG_STRING && has_fast_strings())
		       ? copy_string(guard, to, from, length, done)
		       : copy_vectors(guard, to, from, length, done);
}

/* clang-format off */
#define COPY_UNITS(move, scratch, size)                                                            \
	__asm__ volatile("movq %[progress], %%r8\n"                                                \
			 "movabsq %[proof], %%r9\n"                                                \
			 "xorq %%r8, %%r9\n"                                                       \
			 "leaq 2f(%%rip), %%r10\n"                                                 \
			 "addq %[tag], %%r10\n"                                                    \
			 "movq %%r10, (%[progress])\n"                                             \
			 SEQUENCE_THEN(move " -" #size "(%[from], %[next]), %%" scratch "\n"       \
				       move " %%" scratch ", -" #size "(%[to], %[next])",          \
				       "movq %[next], 8(%[progress])\n"                            \
				       "addq $" #size ", %[next]\n"                                \
				       "cmpq %[end], %[next]\n"                                    \
				       "jbe 0b")                                                   \
			 "movq $0, (%[progress])\n"                                                \
			 "movq %%r8, %%r9"                                                         \
			 : "=&d"(status), [next] "+&r"(next)                                       \
			 : INPUTS(guard->armed), UNIT_INPUTS, [proof] "n"(PROOF)                   \
			 : CLOBBERS, "r8", "r9", "xmm0")
/* clang-format on */

static SEQUENCES uint32_t copy_units(const struct guard *guard, uintptr_t to, uintptr_t from,
				     uint64_t end, uint64_t unit)
{
	uint64_t next = shca_load_relaxed(&guard->hazard->progress.stored) + unit;
	uint32_t status;

	if (unit == sizeof(uint64_t))
		COPY_UNITS("movq", "r10", 8);
	else if (unit == 32)
		COPY_UNITS("vmovups", "ymm0", 32);
	else if (unit == 16)
		COPY_UNITS("movups", "xmm0", 16);
	else if (unit == sizeof(uint32_t))
		COPY_UNITS("movl", "r10d", 4);
	else if (unit == sizeof(uint16_t))
		COPY_UNITS("movw", "r10w", 2);
	else
		COPY_UNITS("movb", "r10b", 1);
	if (unit == 32)
		__asm__ volatile("vzeroupper");
	return status;
}

static inline __attribute__((always_inline)) uint32_t copy_word(const volatile void *armed,
								void *to, const void *from)
{
	uint32_t status;

	__asm__ volatile(SEQUENCE("movq (%[from]), %%r10\nmovq %%r10, (%[to])")
			 : "=&d"(status)
			 : INPUTS(armed), [to] "r"(to), [from] "r"(from)
			 : CLOBBERS);
	return status;
}

/* Copies words, and then the bytes that are left. */
static SEQUENCES uint32_t copy_short(const _Atomic uint8_t *changed, void *to, const void *from,
				     size_t length)
{
	uint32_t status;

	__asm__ volatile(CHECKED_SEQUENCE("cmpb $0, (%[armed])\njne 5f",
					  "7: subq $8, %%rcx\n"
					  "jb 8f\n"
					  "movq (%%rsi), %%r10\n"
					  "movq %%r10, (%%rdi)\n"
					  "addq $8, %%rsi\n"
					  "addq $8, %%rdi\n"
					  "jmp 7b\n"
					  "8: addq $8, %%rcx\n"
					  "9: jz 2f\n"
					  "movsb\n"
					  "decq %%rcx\n"
					  "jmp 9b",
					  "")
			 : "=&d"(status), "+&D"(to), "+&S"(from), "+&c"(length)
			 : INPUTS(changed)
			 : CLOBBERS);
	return status;
}

static SEQUENCES uint32_t apply(struct shca_hazard *hazard, void *word,
				const struct shca_segment *segment, uint64_t *found)
{
	uint64_t value = segment->operand;
	uint32_t status;

#define ATOMIC(instruction)                                                                        \
	__asm__ volatile(                                                                          \
		SEQUENCE(instruction ", (%[word])")                                                \
		: "=&d"(status), "+&a"(value)                                                      \
		: INPUTS(&hazard->iov[0].iov_base), [word] "r"(word), [swap] "r"(segment->swap)    \
		: CLOBBERS)
	if (segment->op == SHCA_OP_COMPARE_SWAP)
		ATOMIC("lock cmpxchgq %[swap]");
	else if (segment->op == SHCA_OP_FETCH_ADD)
		ATOMIC("lock xaddq %%rax");
	else
		ATOMIC("xchgq %%rax");
	*found = value;
	return status;
}

#endif
