/* The restartable sequences of guarded.c, which alone includes this, for x86-64. */
#ifndef SHCA_DEVICE_SEQUENCES_X86_64_H
#define SHCA_DEVICE_SEQUENCES_X86_64_H

#define RSEQ_SIG 0x53053053
#define PROGRAM_COUNTER(machine) ((machine)->gregs[REG_RIP])
#define STATUS_REGISTER(machine) ((machine)->gregs[REG_RDX])

/*
 * @body either moves its pointers on in the instruction that stores, as `movs` does, or has its
 * only store as its last instruction. @body may use the labels 7 to 9, and jump to 2 when it is
 * done. @check jumps to 5 if the sequence is cancelled. The status is in rdx, where a signal
 * handler can change it. @then follows a body that has ended.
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
	"movq %%r11, %%fs:8(%[area])\n"                                                            \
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

static SEQUENCES uint32_t copy_on(const struct guard *guard, void *to, const void *from,
				  uint32_t length, uint32_t *done)
{
	const char *source = (const char *)from + *done;
	char *target = (char *)to + *done, *end = (char *)to + length;
	/* By words: a CPU does that as fast as by bytes, and an emulator seven times faster. */
	size_t words = (length - *done) / sizeof(uint64_t);
	uint32_t status = SHCA_GUARDED_DONE;

	if (length - *done >= guard->unordered_from)
		__asm__ volatile(SEQUENCE("rep movsq")
				 : "=&d"(status), "+&D"(target), "+&S"(source), "+&c"(words)
				 : INPUTS(guard->armed)
				 : CLOBBERS);
	if (status == SHCA_GUARDED_DONE)
		__asm__ volatile(SEQUENCE("7: leaq 8(%%rdi), %%r10\n"
					  "cmpq %[end], %%r10\n"
					  "ja 8f\n"
					  "movsq\n"
					  "jmp 7b\n"
					  "8: cmpq %[end], %%rdi\n"
					  "je 2f\n"
					  "movsb\n"
					  "jmp 8b")
				 : "=&d"(status), "+&D"(target), "+&S"(source)
				 : INPUTS(guard->armed), [end] "r"(end)
				 : CLOBBERS);
	*done = target - (char *)to;
	return status;
}

#define COPY_UNIT(move, scratch)                                                                   \
	__asm__ volatile("leaq 2f(%%rip), %%r10\n"                                                 \
			 "movq %%r10, (%[note])\n" SEQUENCE_THEN(move " (%[from]), %%" scratch     \
								      "\n" move " %%" scratch      \
								      ", (%[to])",                 \
								 "movq %[made], (%[note])")        \
			 : "=&d"(status)                                                           \
			 : INPUTS(guard->armed), [to] "r"(to), [from] "r"(from),                   \
			   [note] "r"(&guard->hazard->last_store), [made] "i"(LAST_STORE_MADE)     \
			 : CLOBBERS)

static SEQUENCES uint32_t copy_unit(const struct guard *guard, void *to, const void *from,
				    size_t size)
{
	uint32_t status;

	if (size == sizeof(uint64_t))
		COPY_UNIT("movq", "r10");
	else if (size == sizeof(uint32_t))
		COPY_UNIT("movl", "r10d");
	else if (size == sizeof(uint16_t))
		COPY_UNIT("movw", "r10w");
	else
		COPY_UNIT("movb", "r10b");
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
