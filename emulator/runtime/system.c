#include "emulator/runtime/system.h"

#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "emulator/layout/address.h"
#include "emulator/memory/faults.h"
#include "emulator/memory/mapping.h"
#include "emulator/memory/shared_files.h"
#include "emulator/runtime/idle.h"
#include "emulator/runtime/report.h"
#include "emulator/runtime/wakeup.h"

#define BRIEF_SLEEP_NS 1000000

/*
 * The alignment is for the whole thread-local block. gcc 12's LeakSanitizer misreads one that lies
 * 16 bytes into a page, and crashes when the program exits.
 */
static _Thread_local _Alignas(32) int32_t known_tid;

static const struct shca_system *system_of(const struct shca_proc *proc)
{
	return shca_container_of(proc->system, struct shca_system, ops);
}

static uint64_t now(SHCA_UNUSED const struct shca_proc *proc)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static int32_t thread_id(void)
{
	if (shca_unlikely(!known_tid))
		known_tid = syscall(SYS_gettid);
	return known_tid;
}

void shca_system_forked(void)
{
	known_tid = 0;
}

static void yield(void)
{
	sched_yield();
}

/* Not nanosleep(), where the thread could be cancelled. */
static void sleep_briefly(void)
{
	int saved = errno;

	syscall(SYS_nanosleep, &(struct timespec){ .tv_nsec = BRIEF_SLEEP_NS }, NULL);
	errno = saved;
}

static void wake(struct shca_proc *proc, const struct shca_shared_proc *process)
{
	shca_wakeup_send(&system_of(proc)->wakeup, process);
}

static void *map_arena(struct shca_proc *proc, uint32_t arena)
{
	return shca_map_shared(system_of(proc)->fabric_file, arena * SHCA_ARENA_SIZE,
			       SHCA_ARENA_SIZE);
}

/* Returns the letter that /proc has for the thread's state, or 0. */
static char thread_state(int32_t tid)
{
	const char *end_of_name;
	char line[128];

	shca_read_text(line, sizeof(line), "/proc/%d/task/%d/stat", tid, tid);
	end_of_name = strrchr(line, ')');
	return end_of_name && end_of_name[1] ? end_of_name[2] : 0;
}

static bool is_runnable(int32_t tid)
{
	return thread_state(tid) == 'R';
}

/* The clock's id is the kernel's MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED). */
static uint64_t run_time(int32_t tid)
{
	struct timespec time = { 0 };

	clock_gettime((clockid_t)(~(uint32_t)tid << 3 | 6), &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

/*
 * A thread of another process can touch this one's memory only inside process_vm_writev() or a
 * guarded copy, where it is running or in a sleep that cannot be interrupted. A thread of this
 * process can do so at any time.
 */
static bool is_held_up(struct shca_proc *proc, const struct shca_shared_proc *process,
		       const struct shca_hazard *hazard)
{
	int32_t tid = shca_load_relaxed(&hazard->tid);
	int saved = errno;
	bool gone = false;
	char state = 0;

	if (!tid)
		return true; /* The section has yet to make its checks, or has ended. */
	if (process->pid_space == proc->self->pid_space) {
		/* Not thread_id(): the first use of thread-local storage allocates. */
		if (tid == syscall(SYS_gettid))
			return true; /* A signal handler interrupted this thread's section. */
		state = thread_state(tid);
		gone = state ? state == 'Z' : kill(tid, 0) && errno == ESRCH;
	}
	errno = saved;
	if (gone || process == proc->self)
		return gone;
	if (!state || state == 'D')
		return !atomic_load(&hazard->iov_count);
	return state != 'R';
}

static bool can_trace(struct shca_proc *proc, const struct shca_shared_proc *process)
{
	return !shca_peer_is_refused(system_of(proc)->files, process);
}

/* The line ends with the program counter, unless it is "running". */
static uintptr_t stopped_at(int32_t tid)
{
	int saved = errno;
	const char *last_word;
	uintptr_t counter;
	char line[256];

	shca_read_text(line, sizeof(line), "/proc/%d/task/%d/syscall", tid, tid);
	last_word = strrchr(line, ' ');
	counter = last_word ? strtoul(last_word, NULL, 16) : 0;
	errno = saved;
	return counter;
}

static bool is_mapped(struct iovec range, bool writable)
{
	return !shca_populate((uintptr_t)range.iov_base, range.iov_len, writable);
}

static bool copy_own(struct shca_proc *proc, struct iovec range, void *bytes, bool stores,
		     bool forces)
{
	return shca_copy_own(system_of(proc)->files, range, bytes, stores, forces);
}

/* Connecting a datagram socket looks the route up. */
static bool has_route(const struct shca_gid *address)
{
	struct sockaddr_in ip4 = { .sin_family = AF_INET,
				   .sin_port = htons(SHCA_DEFAULT_TCP_PORT) };
	struct sockaddr_in6 ip6 = { .sin6_family = AF_INET6, .sin6_port = ip4.sin_port };
	bool is_ip4 = shca_ip_is_v4(address), found;
	int fd = syscall(SYS_socket, is_ip4 ? AF_INET : AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return errno != EAFNOSUPPORT;
	ip4.sin_addr.s_addr = htonl(shca_ip4_of(address));
	memcpy(&ip6.sin6_addr, address, sizeof(*address));
	found = !(is_ip4 ? syscall(SYS_connect, fd, &ip4, sizeof(ip4))
			 : syscall(SYS_connect, fd, &ip6, sizeof(ip6))) ||
		errno == EACCES;
	syscall(SYS_close, fd);
	return found;
}

void shca_system_init(struct shca_system *system, const struct shca_descriptor *fabric_file,
		      struct shca_memory_files *files)
{
	system->fabric_file = fabric_file;
	system->files = files;
	system->ops = (struct shca_system_ops){
		.now = now,
		.thread_id = thread_id,
		.yield = yield,
		.sleep = sleep_briefly,
		.wake = wake,
		.wake_pollers = shca_idle_wake,
		.has_route = has_route,
		.map_arena = map_arena,
		.map_export = shca_map_export,
		.unmap = shca_unmap,
		.discard = shca_discard,
		.run_time = run_time,
		.is_runnable = is_runnable,
		.is_held_up = is_held_up,
		.can_trace = can_trace,
		.stopped_at = stopped_at,
		.is_mapped = is_mapped,
		.survives_faults = shca_fault_guard()->covers_thread,
		.begin_cover = shca_fault_guard()->begin_cover,
		.end_cover = shca_fault_guard()->end_cover,
		.copy_own = copy_own,
		.journal = shca_report,
	};
}
