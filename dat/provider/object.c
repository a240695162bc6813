#include "dat/provider/object.h"

#include <inttypes.h>
#include <stdlib.h>

#include "dat/provider/ia.h"

#define FIRST_LIVE 0x5ca0da70u
#define FREED 0xdeadda70u
#define QUARANTINE 256
#define UNCOUNTED DCNT_IA_ALL_COUNTERS

pthread_mutex_t shca_dat_lock = PTHREAD_MUTEX_INITIALIZER;
unsigned int shca_dat_live = FIRST_LIVE;

static const struct kind {
	const char *name;
	void (*release)(struct shca_dat_object *object);
	DAT_IA_COUNTERS created;
	DAT_IA_COUNTERS freed;
	DAT_RETURN bad_handle;
	DAT_RETURN in_use;
	const char *users;
} kinds[SHCA_DAT_TYPES] = {
	[DAT_HANDLE_TYPE_IA] = { .name = "IA", .bad_handle = SHCA_DAT_BAD_HANDLE(IA) },
#define KIND(type, release_, created_, freed_, ...)                                                \
	[DAT_HANDLE_TYPE_##type] = { .name = #type,                                                \
				     .release = shca_dat_##release_##_release,                     \
				     .created = (created_),                                        \
				     .freed = (freed_),                                            \
				     .bad_handle = __VA_ARGS__ }
	KIND(CR, cr, DCNT_IA_SP_CR, UNCOUNTED, SHCA_DAT_BAD_HANDLE(CR)),
	KIND(CSP, sp, UNCOUNTED, UNCOUNTED, SHCA_DAT_BAD_HANDLE(CSP)),
	KIND(PSP, sp, DCNT_IA_PSP_CREATE, DCNT_IA_PSP_FREE, SHCA_DAT_BAD_HANDLE(PSP)),
	KIND(RSP, sp, DCNT_IA_RSP_CREATE, DCNT_IA_RSP_FREE, SHCA_DAT_BAD_HANDLE(RSP)),
	KIND(RMR, rmr, DCNT_IA_RMR_CREATE, DCNT_IA_RMR_FREE, SHCA_DAT_BAD_HANDLE(RMR)),
	KIND(EP, ep, DCNT_IA_EP_CREATE, DCNT_IA_EP_FREE, SHCA_DAT_BAD_HANDLE(EP),
	     SHCA_DAT_BAD_STATE(EP_RESERVED), "RSP or pending request"),
	KIND(EVD, evd, DCNT_IA_EVD_CREATE, DCNT_IA_EVD_FREE, SHCA_DAT_BAD_EVD,
	     SHCA_DAT_BAD_STATE(EVD_IN_USE), "endpoint queue(s), service point(s) or IA(s)"),
	KIND(CNO, cno, UNCOUNTED, UNCOUNTED, SHCA_DAT_BAD_HANDLE(CNO),
	     SHCA_DAT_BAD_STATE(CNO_IN_USE), "EVD(s)"),
	KIND(LMR, lmr, DCNT_IA_LMR_CREATE, DCNT_IA_LMR_FREE, SHCA_DAT_BAD_HANDLE(LMR),
	     SHCA_DAT_BAD_STATE(LMR_IN_USE), "bound RMR(s)"),
	KIND(PZ, pz, DCNT_IA_PZ_CREATE, DCNT_IA_PZ_FREE, SHCA_DAT_BAD_HANDLE(PZ),
	     SHCA_DAT_BAD_STATE(PZ_IN_USE), "endpoint(s), LMR(s), RMR(s) or SRQ(s)"),
	KIND(SRQ, srq, DCNT_IA_SRQ_CREATE, DCNT_IA_SRQ_FREE, SHCA_DAT_BAD_HANDLE(SRQ),
	     SHCA_DAT_BAD_STATE(SRQ_IN_USE), "endpoint(s)"),
};

const char *shca_dat_kind_name(DAT_HANDLE_TYPE type)
{
	return kinds[type].name;
}

static bool is_live(DAT_HANDLE handle)
{
	for (DAT_HANDLE_TYPE type = 0; type < SHCA_DAT_TYPES; type++)
		if (shca_dat_is(handle, type))
			return true;
	return false;
}

static const char *why_invalid(const struct shca_dat_object *object)
{
	if (object->magic >= FIRST_LIVE && object->magic < shca_dat_live)
		return "belongs to the parent process; a forked child must open its own IA";
	return object->magic == FREED ? "has been freed" : "is not this provider's";
}

static void explain_handle(const char *call, DAT_HANDLE handle, const char *wanted, DAT_RETURN ret)
{
	const struct shca_dat_object *object = handle;

	if ((uintptr_t)handle < 4096)
		shca_dat_report(call, ret, "the %s handle is %s", wanted,
				handle ? "an IA's" : "null");
	else if (is_live(handle))
		shca_dat_report(call, ret, "the %s handle %p is of type %s", wanted, handle,
				kinds[object->type].name);
	else
		shca_dat_report(call, ret, "the %s handle %p %s", wanted, handle,
				why_invalid(object));
}

SHCA_DAT_RARE void shca_dat_explain_handle(const char *call, DAT_HANDLE handle,
					   DAT_HANDLE_TYPE type)
{
	explain_handle(call, handle, kinds[type].name, SHCA_DAT_ERROR(DAT_INVALID_HANDLE, 0));
}

void *shca_dat_object_of(const char *call, const struct shca_dat_ia *ia, DAT_HANDLE handle,
			 DAT_HANDLE_TYPE type)
{
	struct shca_dat_object *object = shca_dat_object(call, handle, type);

	if (!object || object->ia == ia)
		return object;
	shca_dat_report(call, SHCA_DAT_ERROR(DAT_INVALID_HANDLE, 0),
			"the %s %p belongs to another IA", kinds[type].name, handle);
	return NULL;
}

DAT_RETURN shca_dat_check_query(const char *call, DAT_HANDLE handle, DAT_HANDLE_TYPE type,
				DAT_UINT64 mask, DAT_UINT64 all, const void *param)
{
	if (!shca_dat_object(call, handle, type))
		return kinds[type].bad_handle;
	if (mask & ~all)
		return shca_dat_fail(call, SHCA_DAT_BAD_ARG(2),
				     "the mask has the unknown bits %#" PRIx64, mask & ~all);
	return param ? DAT_SUCCESS : shca_dat_null(call, 3, "param");
}

DAT_RETURN shca_dat_check_close_flags(const char *call, DAT_CLOSE_FLAGS flags)
{
	if (flags == DAT_CLOSE_ABRUPT_FLAG || flags == DAT_CLOSE_GRACEFUL_FLAG)
		return DAT_SUCCESS;
	return shca_dat_fail(call, SHCA_DAT_BAD_ARG(2), "flags is %#x, neither abrupt nor graceful",
			     flags);
}

DAT_HANDLE shca_dat_publish(struct shca_dat_object *object, struct shca_dat_ia *ia,
			    DAT_HANDLE_TYPE type)
{
	object->provider = ia->object.provider;
	object->magic = shca_dat_live + type;
	object->type = type;
	object->ia = ia;
	LIST_INSERT_HEAD(&ia->objects[type], object, link);
	if (kinds[type].created != UNCOUNTED)
		shca_dat_count(&ia->counters[kinds[type].created], 1);
	return object;
}

void shca_dat_retire(struct shca_dat_object *object)
{
	static struct shca_dat_object *quarantine[QUARANTINE];
	static unsigned int next;

	LIST_REMOVE(object, link);
	object->magic = FREED;
	object->provider = &shca_dat_table;
	free(quarantine[next]);
	quarantine[next] = object;
	next = (next + 1) % QUARANTINE;
}

void shca_dat_destroy(struct shca_dat_object *object)
{
	const struct kind *kind = &kinds[object->type];

	kind->release(object);
	if (kind->freed != UNCOUNTED)
		shca_dat_count(&object->ia->counters[kind->freed], 1);
	shca_dat_retire(object);
}

void shca_dat_disown_all(void)
{
	shca_dat_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	shca_dat_live += SHCA_DAT_TYPES;
	LIST_INIT(&shca_dat_ias);
}

void shca_dat_hold(void *object)
{
	if (object)
		((struct shca_dat_object *)object)->users++;
}

void shca_dat_drop(void *object)
{
	if (object)
		((struct shca_dat_object *)object)->users--;
}

static DAT_RETURN free_object(const char *call, DAT_HANDLE handle, DAT_HANDLE_TYPE type)
{
	shca_dat_guard(&shca_dat_lock);

	if (type == DAT_HANDLE_TYPE_EVD || type == DAT_HANDLE_TYPE_CNO)
		shca_dat_progress_await_agent();

	struct shca_dat_object *object = shca_dat_object(call, handle, type);

	if (!object)
		return kinds[type].bad_handle;
	if (object->users)
		return shca_dat_fail(call, kinds[type].in_use, "the %s is still used by %u %s",
				     kinds[type].name, object->users, kinds[type].users);
	shca_dat_destroy(object);
	return DAT_SUCCESS;
}

#define FREE_ENTRY(name, type)                                                                     \
	DAT_RETURN shca_dat_##name##_free(DAT_HANDLE handle)                                       \
	{                                                                                          \
		return free_object(__func__, handle, DAT_HANDLE_TYPE_##type);                      \
	}

FREE_ENTRY(cno, CNO)
FREE_ENTRY(csp, CSP)
FREE_ENTRY(ep, EP)
FREE_ENTRY(evd, EVD)
FREE_ENTRY(lmr, LMR)
FREE_ENTRY(psp, PSP)
FREE_ENTRY(pz, PZ)
FREE_ENTRY(rmr, RMR)
FREE_ENTRY(rsp, RSP)
FREE_ENTRY(srq, SRQ)

static DAT_RETURN check_any(const char *call, DAT_HANDLE handle)
{
	const DAT_RETURN bad = SHCA_DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);

	if (is_live(handle))
		return DAT_SUCCESS;
	explain_handle(call, handle, "object", bad);
	return bad;
}

DAT_RETURN shca_dat_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context)
{
	DAT_RETURN ret = check_any(__func__, handle);

	if (!ret)
		((struct shca_dat_object *)handle)->context = context.as_64;
	return ret;
}

DAT_RETURN shca_dat_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context)
{
	DAT_RETURN ret =
		context ? check_any(__func__, handle) : shca_dat_null(__func__, 2, "context");

	if (!ret)
		context->as_64 = ((struct shca_dat_object *)handle)->context;
	return ret;
}

DAT_RETURN shca_dat_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type)
{
	DAT_RETURN ret = type ? check_any(__func__, handle) : shca_dat_null(__func__, 2, "type");

	if (!ret)
		*type = ((struct shca_dat_object *)handle)->type;
	return ret;
}
