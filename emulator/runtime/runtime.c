#include "emulator/runtime/runtime.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "emulator/device/cause.h"
#include "emulator/device/guarded.h"
#include "emulator/device/section.h"
#include "emulator/instrument/history.h"
#include "emulator/memory/calls.h"
#include "emulator/memory/mapping.h"
#include "emulator/runtime/report.h"
#include "emulator/runtime/thread.h"
#include "emulator/runtime/wakeup.h"

static shca_settings_source *get_settings;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the next two, and `users` */
static struct shca_runtime *current;
static LIST_HEAD(, shca_runtime) runtimes; /* `current`, and those that have failed */

static void close_descriptors(struct shca_runtime *runtime)
{
	shca_descriptor_close(&runtime->system.wakeup);
	shca_descriptor_close(&runtime->memory.maps.file);
	shca_memory_files_close(&runtime->memory.files);
	shca_descriptor_close(&runtime->enrolment.memory);
	shca_descriptor_close(&runtime->enrolment.connection);
}

static void before_fork(void)
{
	pthread_mutex_lock(&lock);
	if (current)
		shca_sockets_before_fork(&current->links.sockets);
}

static void in_parent(void)
{
	if (current)
		shca_sockets_after_fork(&current->links.sockets, false);
	pthread_mutex_unlock(&lock);
}

/* The agent must see the connection close when the parent dies, whatever its children do. */
static void in_child(void)
{
	struct shca_runtime *runtime;

	if (current)
		shca_sockets_after_fork(&current->links.sockets, true);
	LIST_FOREACH(runtime, &runtimes, link) {
		runtime->inherited = true;
		shca_exports_forked(&runtime->memory);
		close_descriptors(runtime);
	}
	current = NULL;
	shca_system_forked();
	shca_report_forked();
	shca_faults_forked();
	shca_check_forked();
	shca_history_forked();
	pthread_mutex_unlock(&lock);
}

/* A card has sent all that it has acknowledged or completed, however soon the program exits. */
static __attribute__((destructor)) void at_exit(void)
{
	if (pthread_mutex_trylock(&lock))
		return;
	if (current) {
		if (shca_is_checked(&current->proc))
			shca_check_exit(&current->instruments.check);
		shca_quiesce(&current->proc);
		shca_sockets_drain(&current->links.sockets);
	}
	pthread_mutex_unlock(&lock);
}

static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

static int failed(struct shca_error *error, int err, const char *what)
{
	snprintf(error->text, sizeof(error->text), "cannot %s: %s", what, strerror(err));
	return err;
}

/* As Open MPI, PMIx, Hydra and mpirun_rsh give it. Returns -1 outside an MPI job. */
static int32_t mpi_rank(void)
{
	static const char *const variables[] = { "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
						 "MV2_COMM_WORLD_RANK" };

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(variables); i++) {
		const char *value = getenv(variables[i]);

		if (value && *value >= '0' && *value <= '9')
			return (int32_t)shca_min(strtoull(value, NULL, 10), INT32_MAX);
	}
	return -1;
}

static void describe_self(struct shca_runtime *runtime)
{
	struct shca_shared_proc *self = runtime->proc.self;
	struct stat space;

	snprintf(self->name, sizeof(self->name), "%s", program_invocation_short_name);
	self->rank = mpi_rank();
	self->guard = (uintptr_t)runtime->guard;
	self->uses_memory = true;
	self->pid_space = stat("/proc/thread-self/ns/pid", &space) ? 0 : space.st_ino;
}

static int join(struct shca_runtime *runtime, struct shca_error *error)
{
	struct shca_enrolment *enrolment = &runtime->enrolment;
	struct shca_fabric *fabric;
	int err = shca_enrolment_join(enrolment, &runtime->settings, error);

	if (err)
		return err;
	fabric = shca_map_shared(&enrolment->memory, 0, sizeof(*fabric));
	if (!fabric)
		return failed(error, errno, "map the fabric's shared memory (see `ulimit -v`)");
	shca_system_init(&runtime->system, &enrolment->memory, &runtime->memory.files);
	shca_links_init(&runtime->links, &runtime->proc, enrolment, &runtime->memory.files,
			&runtime->settings);
	if (shca_proc_init(&runtime->proc, fabric, enrolment->index, &runtime->system.ops,
			   &runtime->links.ops)) {
		shca_unmap(fabric, sizeof(*fabric));
		runtime->proc.fabric = NULL;
		return failed(error, ENOMEM, "map the fabric's shared memory (see `ulimit -v`)");
	}
	runtime->guard = shca_map_guard();
	if (!runtime->guard)
		return failed(error, errno, "map a page");
	describe_self(runtime);
	runtime->memory.proc = &runtime->proc;
	shca_maps_open(&runtime->memory.maps);
	if (shca_exports_start(&runtime->memory, &runtime->settings) ||
	    shca_pinning_start(&runtime->memory))
		return failed(error, ENOMEM, "set the device up");
	err = shca_instruments_start(&runtime->instruments, &runtime->proc, &runtime->settings,
				     error);
	if (!err && runtime->settings.network.key.length)
		err = shca_sockets_load_cipher(&runtime->links.sockets, error);
	if (err)
		return err;
	/* To overtake a taker, a requester needs restartable sequences and its program counter. */
	runtime->proc.self->handover.is_open =
		shca_guarded_is_available() &&
		runtime->system.ops.stopped_at(runtime->system.ops.thread_id());
	err = shca_wakeup_open(&runtime->system.wakeup, runtime->proc.self);
	if (err)
		return failed(error, err, "open a socket (see `ulimit -n`)");
	shca_memory_files_open(&runtime->memory.files, &runtime->proc, enrolment);
	if (!shca_memory_calls_are_watched())
		shca_explain(&runtime->proc, SHCA_LEVEL_WARNING, NULL, 0,
			     "softhca cannot redirect the C library's munmap(), free() and their "
			     "like in this process. A region whose memory they release will not "
			     "keep its pages, as it would on a card.");
	err = shca_thread_start(runtime);
	if (runtime->start_error == ENOMEM) /* Some kernels count a ring as locked memory. */
		return failed(error, ENOMEM,
			      "set io_uring up, which --io uring asks for (see `ulimit -l`)");
	if (runtime->start_error)
		return failed(error, runtime->start_error,
			      "set io_uring up, which --io uring asks for");
	return err ? failed(error, err, "start a thread (see `ulimit -u` and `ulimit -v`)") : 0;
}

static void leave(struct shca_runtime *runtime)
{
	if (runtime->proc.fabric) {
		struct shca_shared_proc *self = runtime->proc.self;

		shca_pinning_stop(&runtime->memory);
		shca_instruments_stop(&runtime->instruments);
		shca_proc_destroy(&runtime->proc);
		self->uses_memory = false;
		shca_unmap(runtime->proc.fabric, sizeof(struct shca_fabric));
	}
	if (runtime->guard)
		shca_unmap(runtime->guard, 1);
	close_descriptors(runtime);
	free(runtime);
}

static int create(struct shca_error *error)
{
	struct shca_runtime *runtime = calloc(1, sizeof(*runtime));
	int err;

	if (!runtime)
		return failed(error, ENOMEM, "set the device up");
	err = get_settings(&runtime->settings, error);
	shca_report_configure(&runtime->settings);
	if (!err)
		err = join(runtime, error);
	if (err) {
		leave(runtime);
		return err;
	}
	LIST_INSERT_HEAD(&runtimes, runtime, link);
	current = runtime;
	return 0;
}

void shca_runtime_configure(shca_settings_source *source)
{
	get_settings = source;
}

struct shca_runtime *shca_runtime_acquire(struct shca_watcher *watcher)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct shca_runtime *runtime;
	struct shca_error error;
	int err = 0;

	pthread_once(&once, watch_forks);
	pthread_mutex_lock(&lock);
	/* A runtime whose agent has died lives on for its contexts, but takes no new ones. */
	if (!current || current->proc.fatal)
		err = create(&error);
	runtime = err ? NULL : current;
	if (runtime) {
		runtime->users++;
		shca_watcher_add(&runtime->proc, watcher);
		/* A fault may be due for this device. */
		if (shca_has_faults(runtime->proc.fabric, runtime->proc.self))
			shca_wakeup_send(&runtime->system.wakeup, runtime->proc.self);
	}
	pthread_mutex_unlock(&lock);
	if (!runtime) {
		shca_report_alone("ibv_open_device", error.text);
		errno = err;
	}
	return runtime;
}

void shca_runtime_release(struct shca_runtime *runtime, struct shca_watcher *watcher)
{
	pthread_mutex_lock(&lock);
	shca_watcher_remove(&runtime->proc, watcher);
	if (!--runtime->users) {
		if (current == runtime)
			current = NULL;
		LIST_REMOVE(runtime, link);
		shca_thread_stop(runtime);
		leave(runtime);
	}
	pthread_mutex_unlock(&lock);
}
