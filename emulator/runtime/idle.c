#include "emulator/runtime/idle.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/*
 * Empty polls in a round. While the thread has a core to itself, a round outlasts a round trip,
 * which a yield would lengthen. Rounds are shorter while other threads want the core.
 */
#define ROUND 1024
#define HOGGED_ROUND 256
#define CROWDED_ROUND 4
/* A yield that takes longer has let another poller run, or a thread that does not yield. */
#define CROWDED_YIELD_NS 1500
#define HOGGED_YIELD_NS 700000
/* On a slow machine any yield takes that long, so after this many the kernel is asked. */
#define YIELDS_BETWEEN_QUESTIONS 64
/* How long naps are taken before a yield is tried again. */
#define HOGGED_PERIOD_NS 100000000
/* Longer than waking a peer takes, so that two threads that each have a core keep spinning. */
#define SPIN_BEFORE_NAP_NS 30000
/* A round that takes longer is not spinning: the program does other work between its polls. */
#define SLOW_ROUND_NS 200000
/* The program may also be waiting for something that does not come through the device. */
#define NAP_NS 200000

static _Thread_local struct idle {
	uint32_t empty_polls;
	uint8_t crowded_yields;
	bool is_crowded;
	long switches;	/* that the thread has had against its will, when it last asked */
	bool announced; /* `napping` was set a round ago, so every CQ has been polled since */
	uint64_t hogged_until;
	uint64_t spinning_since; /* 0 after a poll that found something */
	uint64_t last_round;
} this_thread;

/* Has another thread had the core since the last call? */
static bool has_made_way(struct idle *idle)
{
	long before = idle->switches;
	struct rusage usage;
	int saved = errno;

	idle->switches = getrusage(RUSAGE_THREAD, &usage) ? before + 1 : usage.ru_nivcsw;
	errno = saved;
	return idle->switches != before;
}

static void yield(struct shca_proc *proc, struct idle *idle, uint64_t start)
{
	uint64_t end;

	proc->system->yield();
	end = shca_now(proc);
	if (end - start <= CROWDED_YIELD_NS || end - start > HOGGED_YIELD_NS)
		idle->is_crowded = false;
	else if (!idle->is_crowded || ++idle->crowded_yields % YIELDS_BETWEEN_QUESTIONS == 0)
		idle->is_crowded = has_made_way(idle);
	idle->hogged_until = end - start > HOGGED_YIELD_NS ? end + HOGGED_PERIOD_NS : 0;
}

static void nap(struct shca_proc *proc, struct idle *idle, uint64_t now)
{
	int saved = errno;

	if (!idle->spinning_since || now - idle->last_round > SLOW_ROUND_NS) {
		idle->spinning_since = now;
		idle->announced = false;
	} else if (idle->announced && atomic_load(&proc->self->napping)) {
		syscall(SYS_futex, &proc->self->napping, FUTEX_WAIT, 1,
			&(struct timespec){ .tv_nsec = NAP_NS }, NULL, 0);
		now = shca_now(proc);
	} else if (now - idle->spinning_since > SPIN_BEFORE_NAP_NS) {
		atomic_store(&proc->self->napping, 1);
		idle->announced = true;
	}
	idle->last_round = now;
	errno = saved;
}

static uint32_t round_of(const struct idle *idle)
{
	if (idle->is_crowded)
		return CROWDED_ROUND;
	return idle->hogged_until ? HOGGED_ROUND : ROUND;
}

void shca_idle_end(void)
{
	this_thread.empty_polls = 0;
	this_thread.spinning_since = 0;
}

static SHCA_COLD void give_way(struct shca_proc *proc, struct idle *idle)
{
	uint64_t now = shca_now(proc);

	idle->empty_polls = 0;
	if (now < idle->hogged_until)
		nap(proc, idle, now);
	else
		yield(proc, idle, now);
}

bool shca_idle_continue(struct shca_proc *proc, uint32_t cost)
{
	struct idle *idle = &this_thread;

	idle->empty_polls += cost;
	if (idle->empty_polls < round_of(idle))
		return false;
	give_way(proc, idle);
	return true;
}

void shca_idle_wake(struct shca_shared_proc *process)
{
	int saved = errno;

	atomic_store(&process->napping, 0);
	syscall(SYS_futex, &process->napping, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
	errno = saved;
}
