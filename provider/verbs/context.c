#include "provider/verbs/context.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "emulator/base/event_socket.h"
#include "emulator/device/port.h"
#include "emulator/runtime/report.h"

#define COMPLETION_VECTORS 8
#define UNLIMITED 0

static const struct {
	const char *name;
	const char *limit_name;
	size_t limit;	/* the limit's offset in struct shca_profile */
	uint32_t needs; /* enum shca_feature */
} kinds[SHCA_RESOURCE_KINDS] = {
#define LIMIT(field) #field, .limit = offsetof(struct shca_profile, field)
	[SHCA_RESOURCE_AH] = { "address handle", LIMIT(max_ah) },
	[SHCA_RESOURCE_QP] = { "QP", LIMIT(max_qp) },
	[SHCA_RESOURCE_MW] = { "memory window", LIMIT(max_mw), SHCA_FEATURE_WINDOWS },
	[SHCA_RESOURCE_SRQ] = { "SRQ", LIMIT(max_srq), SHCA_FEATURE_SRQ },
	[SHCA_RESOURCE_MR] = { "memory region", LIMIT(max_mr) },
	[SHCA_RESOURCE_CQ] = { "CQ", LIMIT(max_cq) },
	[SHCA_RESOURCE_DM] = { "device memory", .limit = UNLIMITED },
	[SHCA_RESOURCE_XRCD] = { "XRC domain", .limit = UNLIMITED, SHCA_FEATURE_XRC },
	[SHCA_RESOURCE_PD] = { "protection domain", LIMIT(max_pd) },
	[SHCA_RESOURCE_TD] = { "thread domain", .limit = UNLIMITED },
#undef LIMIT
};

const char *shca_resource_name(enum shca_resource_kind kind)
{
	return kinds[kind].name;
}

int shca_refuse_inherited(struct shca_context *context, const char *call)
{
	/* Not an error by itself: a child often runs its parent's clean-up as it exits. */
	return shca_explain(context->proc, SHCA_LEVEL_NOTE, call, EACCES,
			    "the object was made before fork(), so only the parent can use it. The "
			    "child must make its own, from the protection domain up.");
}

int shca_context_check_present(struct shca_context *context, const char *call)
{
	if (!context->watcher.removed)
		return 0;
	return shca_refuse(context->proc, call, EIO,
			   "%s has been removed since this context was opened, so the context is "
			   "dead. Close it, and get the device list again.",
			   context->device->name);
}

int shca_unsupported(struct shca_context *context, const char *call, const char *what)
{
	return shca_explain(context->proc, SHCA_LEVEL_NOTE, call, EOPNOTSUPP,
			    "the device does not support %s.", what);
}

static uint32_t limit_of(const struct shca_context *context, enum shca_resource_kind kind)
{
	uint32_t limit = UINT32_MAX;

	if (kinds[kind].limit != UNLIMITED)
		memcpy(&limit, (char *)&context->device->profile + kinds[kind].limit,
		       sizeof(limit));
	return limit;
}

static bool enlist(struct shca_resource *resource)
{
	struct shca_context *context = resource->context;
	bool fits;

	pthread_mutex_lock(&context->lock);
	fits = context->count[resource->kind] < limit_of(context, resource->kind);
	if (fits) {
		context->count[resource->kind]++;
		LIST_INSERT_HEAD(&context->resources[resource->kind], resource, link);
	}
	pthread_mutex_unlock(&context->lock);
	return fits;
}

static int claim_after_fork(struct shca_context *context, const char *call);

void *shca_resource_alloc(struct shca_context *context, const char *call,
			  enum shca_resource_kind kind, size_t size, size_t offset)
{
	struct shca_resource *resource;
	char *memory;

	if (context->runtime->inherited && claim_after_fork(context, call))
		return NULL;
	if (shca_context_begin(context, call, SHCA_RULE_ANY))
		return NULL;
	if (context->proc->fatal) {
		shca_refuse(context->proc, call, EIO,
			    "the device has failed. Close it and open it again.");
		return NULL;
	}
	if (shca_context_check_present(context, call) ||
	    shca_context_require(context, call, kinds[kind].needs))
		return NULL;
	memory = calloc(1, size);
	if (!memory) {
		shca_refuse(context->proc, call, ENOMEM, "the process is out of memory.");
		return NULL;
	}
	resource = (struct shca_resource *)(void *)(memory + offset);
	resource->context = context;
	resource->kind = kind;
	resource->memory = memory;
	if (enlist(resource))
		return memory;
	free(memory);
	shca_refuse_limit(context->proc, call, ENOMEM,
			  "the device allows no further %s (%s is %u).", kinds[kind].name,
			  kinds[kind].limit_name, limit_of(context, kind));
	return NULL;
}

void shca_resource_set_handle(struct shca_resource *resource, struct ibv_context **context_field,
			      uint32_t *handle_field, uint32_t handle)
{
	*context_field = &resource->context->shell.verbs.context;
	*handle_field = resource->handle = handle;
	resource->context_field = context_field;
	resource->handle_field = handle_field;
}

int shca_resource_check(const struct shca_resource *resource, const char *call)
{
	struct shca_context *context = resource->context;
	int err = shca_context_check(context, call);

	if (err || !resource->handle_field)
		return err;
	if (*resource->context_field != &context->shell.verbs.context)
		return shca_refuse(context->proc, call, ENOENT,
				   "the `context` field of the %s has been overwritten. Leave the "
				   "fields of a verbs object as they are.",
				   kinds[resource->kind].name);
	if (*resource->handle_field != resource->handle)
		return shca_refuse(context->proc, call, ENOENT,
				   "the `handle` field of the %s has been overwritten: it is %#x, "
				   "and was %#x. Leave the fields of a verbs object as they are.",
				   kinds[resource->kind].name, *resource->handle_field,
				   resource->handle);
	return 0;
}

int shca_resource_use(struct shca_resource *resource, const char *call,
		      struct shca_resource *parent)
{
	size_t i = 0;

	if (!parent)
		return 0;
	if (shca_resource_check(parent, call))
		return errno;
	if (parent->context != resource->context)
		return shca_refuse(resource->context->proc, call, EINVAL,
				   "the %s belongs to another device context. Objects can be used "
				   "together only if they come from one ibv_open_device().",
				   kinds[parent->kind].name);
	while (resource->parent[i])
		i++;
	resource->parent[i] = parent;
	atomic_fetch_add(&parent->users, 1);
	return 0;
}

void shca_resource_drop_parents(struct shca_resource *resource)
{
	for (size_t i = 0; i < SHCA_MAX_PARENTS && resource->parent[i]; i++) {
		atomic_fetch_sub(&resource->parent[i]->users, 1);
		resource->parent[i] = NULL;
	}
}

void *shca_resource_free(struct shca_resource *resource)
{
	struct shca_context *context = resource->context;
	int saved = errno;

	pthread_mutex_lock(&context->lock);
	LIST_REMOVE(resource, link);
	context->count[resource->kind]--;
	pthread_mutex_unlock(&context->lock);
	if (resource->destroy)
		resource->destroy(resource);
	shca_resource_drop_parents(resource);
	free(resource->memory);
	errno = saved;
	return NULL;
}

static const char *name_a_user(struct shca_resource *used)
{
	struct shca_context *context = used->context;
	const char *name = "object";
	struct shca_resource *resource;

	pthread_mutex_lock(&context->lock);
	for (size_t kind = 0; kind < SHCA_RESOURCE_KINDS; kind++)
		LIST_FOREACH(resource, &context->resources[kind], link)
			for (size_t i = 0; i < SHCA_MAX_PARENTS; i++)
				if (resource->parent[i] == used)
					name = kinds[kind].name;
	pthread_mutex_unlock(&context->lock);
	return name;
}

int shca_resource_destroy(struct shca_resource *resource, const char *call)
{
	struct shca_context *context = resource->context;
	int err = shca_context_begin(context, call, SHCA_RULE_ANY);

	if (!err)
		err = shca_resource_check(resource, call);
	if (err)
		return err;
	/* Only a note: many programs tear down in the wrong order, and ignore the result. */
	if (atomic_load(&resource->users))
		return shca_explain(
			context->proc, SHCA_LEVEL_NOTE, call, EBUSY,
			"the %s is still in use by at least one %s. Destroy that first.",
			kinds[resource->kind].name, name_a_user(resource));
	shca_resource_free(resource);
	return 0;
}

static void report_event(struct shca_watcher *watcher, enum ibv_event_type event, uint8_t port)
{
	struct shca_context *context = shca_container_of(watcher, struct shca_context, watcher);

	shca_events_send(&context->async,
			 event == IBV_EVENT_DEVICE_FATAL ? NULL : (void *)(uintptr_t)port, event,
			 NULL);
}

void shca_async_event_read(struct ibv_context *ibv, SHCA_UNUSED struct ibv_async_event *event)
{
	struct shca_context *context = shca_context_of(ibv);

	if (!context->runtime->inherited)
		shca_events_refill(&context->async);
}

static int find_device(struct shca_context *context, const char *name)
{
	const struct shca_rule *removal;

	if (context->watcher.device == SHCA_NO_DEVICE)
		return shca_refuse(context->proc, "ibv_open_device", ENODEV,
				   "the fabric no longer has %s. Get the device list again.", name);
	context->device_index = context->watcher.device;
	context->device = &context->proc->fabric->device[context->device_index];
	removal = shca_fault_removal(context->proc, context->device_index, shca_now(context->proc));
	if (removal)
		return shca_refuse(context->proc, "ibv_open_device", ENODEV,
				   "%s has been removed, " SHCA_INJECTED ".", name, removal->text);
	return 0;
}

static int renew_async_fd(struct shca_context *context)
{
	int fd = context->shell.verbs.context.async_fd, fresh = shca_event_socket_open(), err = 0;

	if (fresh < 0)
		return errno;
	if (shca_descriptor_get(&context->async.descriptor) != fd)
		err = EBADF;
	else if (fcntl(fresh, F_SETFL, fcntl(fd, F_GETFL)) || dup3(fresh, fd, O_CLOEXEC) < 0)
		err = errno;
	close(fresh);
	return err ? err : shca_events_init(&context->async, fd, context->async.record_size);
}

/* Moves the parent's objects to a copy of @context, where every verb on them goes on failing. */
static void set_aside(struct shca_context *context, struct shca_context *copy)
{
	struct shca_resource *resource;

	for (size_t kind = 0; kind < SHCA_RESOURCE_KINDS; kind++) {
		LIST_FOREACH(resource, &context->resources[kind], link)
			resource->context = copy;
		LIST_INIT(&context->resources[kind]);
		context->count[kind] = 0;
	}
	LIST_INIT(&context->channels);
	pthread_mutex_init(&context->lock, NULL);
	context->before_fork = copy;
}

static int claim(struct shca_context *context, const char *call)
{
	struct shca_context *copy = malloc(sizeof(*copy));
	struct shca_runtime *runtime;
	int err = copy ? 0 : ENOMEM;

	if (copy) {
		*copy = *context;
		err = renew_async_fd(context);
	}
	runtime = err ? NULL : shca_runtime_acquire(&context->watcher);
	if (!runtime) {
		err = err ? err : errno;
		free(copy);
		return shca_refuse(
			context->proc, call, err,
			"the device was opened before fork(), and cannot be set up again "
			"in the child: %s.",
			strerror(err));
	}
	set_aside(context, copy);
	context->proc = &runtime->proc;
	context->device = &runtime->proc.fabric->device[context->device_index];
	atomic_thread_fence(memory_order_release);
	context->runtime = runtime;
	return 0;
}

/*
 * The kernel lets the child of a fork make new objects through its parent's context. Here the child
 * joins the fabric for that, and gets its own events under the same descriptor number.
 */
static int claim_after_fork(struct shca_context *context, const char *call)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* lets one thread do it */
	int err;

	pthread_mutex_lock(&lock);
	err = context->runtime->inherited ? claim(context, call) : 0;
	pthread_mutex_unlock(&lock);
	return err;
}

static int set_up(struct shca_context *context, const char *name)
{
	struct ibv_context *ibv = &context->shell.verbs.context;
	int err;

	ibv->num_comp_vectors = COMPLETION_VECTORS;
	ibv->async_fd = shca_event_socket_open();
	if (ibv->async_fd < 0) {
		char why[128];

		snprintf(why, sizeof(why), "cannot open a socket (see `ulimit -n`): %m");
		shca_report_alone("ibv_open_device", why);
		return errno;
	}
	err = shca_events_init(&context->async, ibv->async_fd,
			       sizeof(struct ib_uverbs_async_event_desc));
	if (err)
		return err;
	pthread_mutex_init(&context->lock, NULL);
	context->watcher.notice = report_event;
	context->watcher.name = name;
	context->runtime = shca_runtime_acquire(&context->watcher);
	if (!context->runtime)
		return errno;
	context->proc = &context->runtime->proc;
	err = find_device(context, name);
	return err ? err : shca_context_begin(context, "ibv_open_device", SHCA_RULE_ANY);
}

struct shca_context_shell *shca_context_open(struct ibv_device *device, int cmd_fd)
{
	struct shca_context_shell *shell =
		shca_shell_open(device, cmd_fd, sizeof(struct shca_context));
	int err;

	if (!shell)
		return NULL;
	err = set_up(shca_container_of(shell, struct shca_context, shell), device->name);
	if (!err)
		return shell;
	shca_context_close(&shell->verbs.context);
	errno = err;
	return NULL;
}

static void free_all(struct shca_context *context, enum shca_resource_kind kind)
{
	struct shca_resource *resource, *next;

	for (resource = LIST_FIRST(&context->resources[kind]); resource; resource = next) {
		next = LIST_NEXT(resource, link);
		shca_resource_free(resource);
	}
}

void shca_context_close(struct ibv_context *ibv)
{
	struct shca_context *context = shca_context_of(ibv);

	/* In the child of a fork, the parent cleans up everything but the descriptors. */
	if (context->runtime && !context->runtime->inherited) {
		context->closing = true;
		shca_check_release(&context->runtime->instruments.check);
		shca_warn_of_leaks(context);
		for (size_t kind = 0; kind < SHCA_RESOURCE_KINDS; kind++)
			free_all(context, kind);
		shca_runtime_release(context->runtime, &context->watcher);
		shca_events_destroy(&context->async);
	}
	for (struct shca_context *copy = context->before_fork, *older; copy; copy = older) {
		older = copy->before_fork;
		free(copy);
	}
	shca_shell_close(&context->shell);
}
