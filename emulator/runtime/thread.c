#include "emulator/runtime/thread.h"

#include <errno.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/cause.h"
#include "emulator/device/peer_mappings.h"
#include "emulator/instrument/fault/inject.h"
#include "emulator/memory/faults.h"
#include "emulator/runtime/attend.h"
#include "emulator/runtime/survey.h"
#include "emulator/runtime/thread_count.h"
#include "emulator/runtime/wakeup.h"

/* The default is `ulimit -s`, all of which mlockall() would lock. */
#define STACK_SIZE (512UL << 10)

/* Peers read the mutex to see whether this process lives: the kernel marks it at exit or exec. */
static void hold_life(struct shca_shared_proc *self)
{
	pthread_mutexattr_t attr;

	pthread_mutexattr_init(&attr);
	pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	/* qemu-user, for one, has no robust mutexes. Peers then wait for the agent's notice. */
	if (pthread_mutex_init(&self->life, &attr))
		pthread_mutex_init(&self->life, NULL);
	pthread_mutexattr_destroy(&attr);
	pthread_mutex_lock(&self->life);
}

static void fail_device(struct shca_runtime *runtime, const char *why)
{
	shca_explain(
		&runtime->proc, SHCA_LEVEL_ERROR, NULL, 0,
		"the device has failed (IBV_EVENT_DEVICE_FATAL): %s Close the device and open it "
		"again.",
		why);
	atomic_store(&runtime->proc.fatal, true);
	shca_watchers_tell(&runtime->proc, NULL, IBV_EVENT_DEVICE_FATAL);
	shca_proc_notify_all(&runtime->proc, SHCA_PENDING_FATAL);
}

/* Returns false if the agent has gone. */
static bool take_notices(struct shca_runtime *runtime)
{
	bool peer_gone = false;
	struct shca_notice notice;
	int err, fd;

	while (!(err = shca_enrolment_hear(&runtime->enrolment, &notice, &fd))) {
		if (notice.kind == SHCA_NOTICE_PEER_GONE)
			peer_gone = true;
		else
			shca_links_hear(&runtime->links, &notice, fd);
	}
	if (peer_gone) {
		shca_proc_notify_all(&runtime->proc, SHCA_PENDING_RECOVER);
		shca_peer_mappings_sweep(&runtime->proc);
		shca_memory_files_sweep(&runtime->memory.files);
	}
	return err == EAGAIN;
}

static void sleep_until(struct shca_proc *proc, uint64_t deadline, struct pollfd *fds, size_t count)
{
	uint64_t now = shca_now(proc);
	uint64_t wait = deadline > now ? deadline - now : 0;
	struct timespec timeout = { wait / 1000000000, wait % 1000000000 };

	atomic_store(&proc->self->asleep, 1);
	if (!shca_proc_has_pending(proc))
		syscall(SYS_ppoll, fds, count, deadline == UINT64_MAX ? NULL : &timeout, NULL, 0UL);
	atomic_store(&proc->self->asleep, 0);
}

/* Returns why the device has failed, perhaps in @room, or NULL when the thread is told to stop. */
static const char *serve(struct shca_runtime *runtime, struct shca_cause *room)
{
	struct shca_proc *proc = &runtime->proc;

	while (!atomic_load(&runtime->stopping)) {
		uint64_t deadline = shca_attend_stream(proc) ? 0 : UINT64_MAX;
		const struct shca_rule *fatal =
			shca_faults_tick(&runtime->instruments.faults, &deadline);
		int streams = shca_sockets_serve(&runtime->links.sockets, &deadline);
		struct pollfd fds[] = {
			{ shca_descriptor_get(&runtime->system.wakeup), POLLIN, 0 },
			{ shca_descriptor_get(&runtime->enrolment.connection), POLLIN, 0 },
			{ streams, POLLIN, 0 },
		};

		if (fds[0].fd < 0 || fds[1].fd < 0 || streams == SHCA_BACK_END_LOST)
			return "the program has closed a descriptor that softhca had opened.";
		if (fatal) {
			shca_cause_set(room, SHCA_INJECTED ".", fatal->text);
			return room->text;
		}
		shca_survey_answer(proc, &runtime->survey);
		if (shca_is_checked(proc))
			shca_check_tick(&runtime->instruments.check, &deadline);
		sleep_until(proc, shca_min(deadline, shca_proc_run_timers(proc)), fds,
			    SHCA_ARRAY_SIZE(fds));
		shca_proc_serve_pending(proc);
		if (fds[0].revents)
			shca_wakeup_drain(&runtime->system.wakeup);
		if (atomic_load(&proc->self->has_stale_mappings)) {
			atomic_store(&proc->self->has_stale_mappings, false);
			shca_peer_mappings_sweep(proc);
		}
		if (fds[1].revents && shca_descriptor_get(&runtime->enrolment.connection) >= 0 &&
		    !take_notices(runtime))
			return "the fabric's agent has died.";
	}
	return NULL;
}

static void *run(void *argument)
{
	struct shca_runtime *runtime = argument;
	struct shca_shared_proc *self = runtime->proc.self;
	struct shca_cause cause;
	const char *failure;
	int err = 0;

	prctl(PR_SET_NAME, "softhca", 0, 0, 0);
	prctl(PR_SET_TIMERSLACK, 1000, 0, 0, 0); /* the shortest RNR timer is 10 us */
	self->tid = runtime->proc.system->thread_id();
	shca_fault_guard()->adopt_thread();
	hold_life(self);
	shca_leave_thread_count();
	if (runtime->settings.io == SHCA_IO_CHOICE_URING)
		err = runtime->start_error = shca_sockets_start(&runtime->links.sockets);
	sem_post(&runtime->started);

	failure = err ? NULL : serve(runtime, &cause);
	shca_sockets_stop(&runtime->links.sockets);
	pthread_mutex_unlock(&self->life);
	if (failure)
		fail_device(runtime, failure);
	/* The program may never close the device. This is the last use of the runtime. */
	if (failure && !atomic_exchange(&runtime->stopping, true))
		pthread_detach(pthread_self());
	shca_rejoin_thread_count();
	return NULL;
}

/* glibc takes the program's thread-local storage out of each stack. */
static int add_local_storage(struct dl_phdr_info *library, SHCA_UNUSED size_t size, void *sum)
{
	for (size_t i = 0; i < library->dlpi_phnum; i++) {
		if (library->dlpi_phdr[i].p_type == PT_TLS)
			*(size_t *)sum +=
				library->dlpi_phdr[i].p_memsz + library->dlpi_phdr[i].p_align;
	}
	return 0;
}

static int create_thread(struct shca_runtime *runtime)
{
	size_t stack_size = STACK_SIZE;
	pthread_attr_t attr;
	int err;

	dl_iterate_phdr(add_local_storage, &stack_size);
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, stack_size);
	err = pthread_create(&runtime->thread, &attr, run, runtime);
	pthread_attr_destroy(&attr);
	return err;
}

int shca_thread_start(struct shca_runtime *runtime)
{
	sigset_t all, saved;
	int err, cancellation;

	sem_init(&runtime->started, 0, 0);
	sigfillset(&all);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_sigmask(SIG_SETMASK, &all, &saved);
	err = create_thread(runtime);
	while (!err && sem_wait(&runtime->started))
		;
	if (!err && runtime->start_error) {
		pthread_join(runtime->thread, NULL);
		err = runtime->start_error;
	}
	pthread_sigmask(SIG_SETMASK, &saved, NULL);
	pthread_setcancelstate(cancellation, NULL);
	return err;
}

void shca_thread_stop(struct shca_runtime *runtime)
{
	int cancellation;

	if (atomic_exchange(&runtime->stopping, true))
		return; /* The device has failed, and the thread has left by itself. */
	shca_wakeup_send(&runtime->system.wakeup, runtime->proc.self);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
	pthread_join(runtime->thread, NULL);
	pthread_setcancelstate(cancellation, NULL);
}
