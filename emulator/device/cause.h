/*
 * Failures and their explanations. Every refusal and failure goes through shca_explain().
 *
 * Threads: any. shca_explain() does I/O, so an access section only writes a struct shca_cause, and
 * the thread reports the cause after the section.
 */
#ifndef SHCA_DEVICE_CAUSE_H
#define SHCA_DEVICE_CAUSE_H

#include "emulator/device/proc.h"
#include "emulator/layout/names.h"

/*
 * Reports one line, and returns @code. Sets errno to @code, unless @code is 0. @call names the verb
 * that is being refused, or is NULL.
 */
int shca_explain(struct shca_proc *proc, enum shca_level level, const char *call, int code,
		 const char *format, ...) SHCA_COLD SHCA_PRINTF(5, 6);

/* Refuses a call because of a mistake in the program. */
#define shca_refuse(proc, call, code, ...)                                                         \
	shca_explain(proc, SHCA_LEVEL_ERROR, call, code, __VA_ARGS__)
/* Refuses a call that exceeds a limit, which correct programs do in order to find the limit. */
#define shca_refuse_limit(proc, call, code, ...)                                                   \
	shca_explain(proc, SHCA_LEVEL_PROBE, call, code, __VA_ARGS__)

#define SHCA_NO_OBJECTS "the fabric has no number left: it holds 262144 QPs, CQs and SRQs in all."
#define SHCA_NO_QUEUE_MEMORY "shared memory for the queue could not be mapped. Check `ulimit -v`."

/* What is wrong with registered memory that the device cannot access. */
#define SHCA_PAGES_GONE                                                                            \
	"is registered, but gone: its region is on demand and it is not mapped with those "        \
	"rights, or a raw system call has unmapped or protected it, or its file has been "         \
	"truncated."

void shca_cause_set(struct shca_cause *cause, const char *format, ...) SHCA_COLD SHCA_PRINTF(2, 3);

#define SHCA_WHO_SIZE (44 + SHCA_NODE_NAME)

/* For "%s": a process as "pid 12 (name) on koa". The text lives until the end of the block. */
#define SHCA_WHO(fabric, index) shca_who(fabric, index, (char[SHCA_WHO_SIZE]){ 0 })
const char *shca_who(const struct shca_fabric *fabric, uint16_t index, char text[SHCA_WHO_SIZE]);

#endif
