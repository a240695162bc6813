#include "emulator/agent/service.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define UPKEEP_MS 100

bool shca_service_init(struct shca_service *service, uv_loop_t *loop, const char *fabric_name,
		       void (*released)(void *owner), void *owner)
{
	service->fabric_name = fabric_name;
	service->tree.fabric_name = fabric_name;
	service->tree.devices = &service->devices;
	service->members.devices = &service->devices;
	service->switchboard.devices = &service->devices;
	uv_timer_init(loop, &service->upkeep);
	service->upkeep.data = service;
	service->cm = shca_cm_create(loop, &service->devices, released, owner);
	return service->cm;
}

bool shca_service_differs(const struct shca_service *service, const struct shca_fabric_plan *plan)
{
	return service->ready && memcmp(&service->devices.plan, plan, sizeof(*plan)) != 0;
}

int shca_service_explain_difference(const struct shca_service *service, struct shca_error *error)
{
	const struct shca_fabric_plan *plan = &service->devices.plan;

	shca_error_format(error, "fabric '%s' is in use with --link-layer %s --profile",
			  service->fabric_name, shca_link_layer_name(plan->link_layer));
	for (uint32_t i = 0; i < plan->device_count; i++)
		shca_error_append(error, "%c%s", i ? ',' : ' ', plan->profile[i].name);
	shca_error_append(error, "; ask for the same, or choose another name with --fabric");
	return EBUSY;
}

static void on_upkeep(uv_timer_t *timer)
{
	struct shca_service *service = timer->data;
	bool waiting = shca_members_reclaim(&service->members);

	shca_tree_refresh_counters(&service->tree);
	shca_switchboard_catch_up(&service->switchboard);
	if (!waiting && !service->member_count)
		uv_timer_stop(timer);
}

static int set_up(struct shca_service *service, const struct shca_fabric_plan *plan,
		  struct shca_error *error)
{
	if (!service->ready) {
		int err = shca_devices_create(&service->devices, plan, error);

		if (err)
			return err;
		service->ready = true;
	}
	return shca_tree_ensure(&service->tree, error);
}

static int admit_member(struct shca_service *service, int32_t pid, struct shca_welcome *welcome)
{
	welcome->index = shca_members_admit(&service->members, pid);
	if (!welcome->index)
		return shca_error_set(&welcome->error, ENOMEM,
				      "fabric '%s' is full: %d processes have a device open",
				      service->fabric_name, SHCA_MAX_PROCESSES - 1);
	if (!service->member_count++)
		uv_timer_start(&service->upkeep, on_upkeep, UPKEEP_MS, UPKEEP_MS);
	return 0;
}

int shca_service_admit(struct shca_service *service, const struct shca_hello *hello, int32_t pid,
		       struct shca_welcome *welcome)
{
	if (hello->role == SHCA_ROLE_USER || hello->role == SHCA_ROLE_MEMBER)
		welcome->err = set_up(service, &hello->plan, &welcome->error);
	else if (!service->ready)
		welcome->err = shca_error_set(&welcome->error, ESRCH, "fabric '%s' is not running",
					      service->fabric_name);
	if (!welcome->err && hello->role == SHCA_ROLE_MEMBER)
		welcome->err = admit_member(service, pid, welcome);
	if (welcome->err)
		return -1;
	welcome->agent_pid = getpid();
	welcome->device_count = service->devices.plan.device_count;
	memcpy(welcome->tree, service->tree.path, sizeof(welcome->tree));
	if (hello->role == SHCA_ROLE_MEMBER || hello->role == SHCA_ROLE_OBSERVER)
		return service->devices.memory;
	return -1;
}

void shca_service_dismiss(struct shca_service *service, uint16_t index)
{
	service->member_count--;
	shca_members_withdraw(&service->members, index);
	shca_switchboard_unplug(&service->switchboard, index);
	on_upkeep(&service->upkeep);
}

void shca_service_hear(struct shca_service *service, uint16_t index,
		       const struct shca_notice *notice)
{
	static const char alone[] = "the fabric has no key, so it reaches no other host. Give "
				    "every host the same --key-file.";
	const struct shca_switchboard *board = &service->switchboard;

	if (notice->kind == SHCA_NOTICE_CONNECT && !notice->peer.agent)
		shca_switchboard_connect(board, index, notice);
	else if (notice->kind == SHCA_NOTICE_CONNECT)
		shca_switchboard_decline(board, index, notice, SHCA_NOTICE_UNREACHABLE, ESRCH, "%s",
					 alone);
	else if (notice->kind == SHCA_NOTICE_RESOLVE)
		shca_switchboard_decline(board, index, notice, SHCA_NOTICE_RESOLVED, ENETUNREACH,
					 "%s", alone);
}

int shca_service_answer(struct shca_service *service, const struct shca_request *request,
			int32_t pid, struct shca_reply *reply)
{
	switch (request->kind) {
	case SHCA_REQUEST_COUNTERS:
		shca_tree_refresh_counters(&service->tree);
		break;
	case SHCA_REQUEST_CM_OPEN:
		return shca_cm_open(service->cm, pid, reply);
	case SHCA_REQUEST_CM_COMMAND:
		shca_cm_answer(service->cm, request, reply);
		break;
	case SHCA_REQUEST_CM_LIST:
		shca_cm_list(service->cm, request->command, reply);
		break;
	default:
		reply->err = EINVAL;
	}
	return -1;
}

void shca_service_close(struct shca_service *service)
{
	uv_close((uv_handle_t *)&service->upkeep, NULL);
	shca_cm_destroy(service->cm);
	shca_tree_remove(&service->tree);
	shca_members_destroy(&service->members);
	if (service->ready)
		shca_devices_destroy(&service->devices);
	service->ready = false;
}
