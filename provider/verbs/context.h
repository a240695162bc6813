/*
 * An open device, and the book-keeping that all its objects share.
 *
 * Ownership: a context owns its objects, and destroys those that are left when it is closed, as the
 *            kernel would. An object counts its users, and cannot be destroyed while it has any.
 * Threads:   any, as libibverbs promises.
 * Fork:      a child can make new objects, but cannot use those that it has inherited.
 */
#ifndef SHCA_VERBS_CONTEXT_H
#define SHCA_VERBS_CONTEXT_H

#include <errno.h>

#include "emulator/device/cause.h"
#include "emulator/device/opcode.h"
#include "emulator/instrument/fault/inject.h"
#include "emulator/runtime/runtime.h"
#include "provider/verbs/binding.h"
#include "provider/verbs/events.h"

/* In the order in which they can be destroyed. */
enum shca_resource_kind {
	SHCA_RESOURCE_AH,
	SHCA_RESOURCE_QP,
	SHCA_RESOURCE_MW,
	SHCA_RESOURCE_SRQ,
	SHCA_RESOURCE_MR,
	SHCA_RESOURCE_CQ,
	SHCA_RESOURCE_DM,
	SHCA_RESOURCE_XRCD,
	SHCA_RESOURCE_PD,
	SHCA_RESOURCE_TD,
	SHCA_RESOURCE_KINDS,
};

#define SHCA_MAX_PARENTS 4

/* Embedded in every verbs object. */
struct shca_resource {
	struct shca_context *context;
	enum shca_resource_kind kind;
	void *memory; /* the object that embeds this resource */
	/* Undoes what creation did in the device. NULL if there is nothing, or not yet. */
	void (*destroy)(struct shca_resource *resource);
	struct shca_resource *parent[SHCA_MAX_PARENTS]; /* the objects that this one uses */
	_Atomic uint32_t users;
	/* The fields by which a kernel finds the object, or NULL, and the handle that it was given.
	 */
	struct ibv_context *const *context_field;
	const uint32_t *handle_field;
	uint32_t handle;
	LIST_ENTRY(shca_resource) link;
};

struct shca_context {
	struct shca_context_shell shell;
	struct shca_runtime *runtime;
	struct shca_proc *proc;
	struct shca_device *device;
	uint16_t device_index;
	bool closing; /* nobody is left to acknowledge events */
	struct shca_watcher watcher;
	struct shca_events async;
	struct shca_context *before_fork; /* in a child: holds the objects that are the parent's */

	pthread_mutex_t lock; /* guards the rest */
	LIST_HEAD(, shca_resource) resources[SHCA_RESOURCE_KINDS];
	uint32_t count[SHCA_RESOURCE_KINDS];
	LIST_HEAD(, shca_channel) channels;
};

static inline struct shca_context *shca_context_of(struct ibv_context *context)
{
	return shca_container_of(context, struct shca_context, shell.verbs.context);
}

struct shca_context_shell *shca_context_open(struct ibv_device *device, int cmd_fd);
void shca_context_close(struct ibv_context *ibv);
void shca_async_event_read(struct ibv_context *ibv, struct ibv_async_event *event);

int shca_refuse_inherited(struct shca_context *context, const char *call) SHCA_COLD;

/* Each verb first checks its object's context. Returns 0, or an errno for an inherited one. */
static inline int shca_context_check(struct shca_context *context, const char *call)
{
	return shca_unlikely(context->runtime->inherited) ? shca_refuse_inherited(context, call)
							  : 0;
}

/* The same, once a call, for verbs that a fault rule can fail. @qpn may be SHCA_RULE_ANY. */
static inline int shca_context_begin(struct shca_context *context, const char *call, int32_t qpn)
{
	int err = shca_context_check(context, call);

	if (err)
		return err;
	return shca_has_faults(context->proc->fabric, context->proc->self)
		       ? shca_fault_call(context->proc, call, context->device_index, qpn)
		       : 0;
}

/* Returns 0, or EIO if the context's device has been removed. Objects can still be destroyed. */
int shca_context_check_present(struct shca_context *context, const char *call);

const char *shca_resource_name(enum shca_resource_kind kind);

/* warnings.c: what --check warns of. */
void shca_warn_of_leaks(struct shca_context *context);
void shca_warn_of_disk_mapping(struct shca_context *context, const struct shca_grant *grant);
void shca_warn_of_pinning(struct shca_context *context, const struct shca_grant *grant, bool pins);

/* capability.c: does the calling thread have @capability, such as CAP_NET_RAW? */
bool shca_is_capable(int capability);

/* Refuses something that the device does not have. */
int shca_unsupported(struct shca_context *context, const char *call, const char *what) SHCA_COLD;

/* Refuses the call unless the device's profile has all the enum shca_feature bits in @features. */
static inline int shca_context_require(struct shca_context *context, const char *call,
				       uint32_t features)
{
	return shca_require(context->proc, context->device_index, call, features);
}

/*
 * Returns @size zeroed bytes with a listed resource at @offset, or NULL with errno set. Undo it
 * with shca_resource_free().
 */
void *shca_resource_alloc(struct shca_context *context, const char *call,
			  enum shca_resource_kind kind, size_t size, size_t offset);
#define SHCA_RESOURCE_NEW(context, call, kind, type)                                               \
	((type *)shca_resource_alloc(context, call, kind, sizeof(type), offsetof(type, resource)))

/* Gives the public structure @ibv of @resource its `context` and `handle`. */
#define SHCA_RESOURCE_NAME(resource, ibv, number)                                                  \
	shca_resource_set_handle(resource, &(ibv)->context, &(ibv)->handle, number)
void shca_resource_set_handle(struct shca_resource *resource, struct ibv_context **context_field,
			      uint32_t *handle_field, uint32_t handle);
/*
 * As shca_context_check(), for a verb that a card's driver passes to the kernel. Returns ENOENT if
 * the program has changed either field.
 */
int shca_resource_check(const struct shca_resource *resource, const char *call);

/* Notes that @resource uses @parent, or NULL. Returns EINVAL if their contexts differ. */
int shca_resource_use(struct shca_resource *resource, const char *call,
		      struct shca_resource *parent);
/* Undoes shca_resource_use() for all the parents of @resource. */
void shca_resource_drop_parents(struct shca_resource *resource);
/* Destroys and frees the object whether or not it is in use. Keeps errno, and returns NULL. */
void *shca_resource_free(struct shca_resource *resource);
/* As shca_resource_free(), for a verb: returns EBUSY instead if the object is in use. */
int shca_resource_destroy(struct shca_resource *resource, const char *call);

#endif
