/* rdma_set_option(). */
#include "emulator/agent/cm/call.h"
#include "emulator/agent/cm/events.h"

static int int_value(const struct shca_cm_call *call)
{
	int value;

	memcpy(&value, call->request->option, sizeof(value));
	return value;
}

static int set_tos(struct shca_cm_call *call)
{
	call->id->tos = call->request->option[0];
	return 0;
}

static int set_reuse_address(struct shca_cm_call *call)
{
	enum shca_cm_state state = call->id->state;

	if (state != SHCA_CM_IDLE && (!int_value(call) || state == SHCA_CM_LISTENING))
		return shca_cm_refuse_state(call, SHCA_LEVEL_PROBE,
					    "Set RDMA_OPTION_ID_REUSEADDR before binding.");
	call->id->reuse_address = int_value(call);
	return 0;
}

static int set_af_only(struct shca_cm_call *call)
{
	if (call->id->state != SHCA_CM_IDLE && call->id->state != SHCA_CM_BOUND)
		return shca_cm_refuse_state(call, SHCA_LEVEL_PROBE,
					    "Set RDMA_OPTION_ID_AFONLY before listening.");
	call->id->af_only = int_value(call) != 0;
	return 0;
}

static int set_ack_timeout(struct shca_cm_call *call)
{
	if (call->id->own.qp_type != IBV_QPT_RC && call->id->own.qp_type != IBV_QPT_XRC_SEND)
		return shca_cm_refuse(call, SHCA_LEVEL_PROBE, EINVAL,
				      "only a reliable QP has an ACK timeout.");
	call->id->ack_timeout = call->request->option[0];
	return 0;
}

/* Takes the place of rdma_resolve_route(). */
static int set_path(struct shca_cm_call *call)
{
	struct shca_cm_id *id = call->id;
	struct ibv_path_data data;

	if (id->state != SHCA_CM_ADDR_RESOLVED)
		return shca_cm_refuse_state(call, SHCA_LEVEL_ERROR,
					    "Set a path right after rdma_resolve_addr.");
	for (size_t at = 0; at < call->in.set_option.optlen; at += sizeof(data)) {
		memcpy(&data, call->request->option + at, sizeof(data));
		if (data.flags != SHCA_CM_PATH_FLAGS)
			continue;
		id->path = data.path;
		id->has_path = true;
		id->state = SHCA_CM_ROUTE_RESOLVED;
		shca_cm_post_plain(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
		return 0;
	}
	return shca_cm_refuse(call, SHCA_LEVEL_ERROR, EINVAL,
			      "no path has just the flags GMP, PRIMARY and BIDIRECTIONAL.");
}

static const struct option {
	uint32_t level;
	uint32_t name;
	uint32_t size;
	bool repeats; /* the value is an array */
	shca_cm_handler *set;
} options[] = {
	{ RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, sizeof(uint8_t), false, set_tos },
	{ RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, sizeof(int), false, set_reuse_address },
	{ RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, sizeof(int), false, set_af_only },
	{ RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, sizeof(uint8_t), false, set_ack_timeout },
	{ RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, sizeof(struct ibv_path_data), true, set_path },
};

static bool fits(const struct option *option, uint32_t size)
{
	return option->repeats ? size % option->size == 0 && size <= SHCA_CM_MAX_SIZE
			       : size == option->size;
}

int shca_cm_set_option(struct shca_cm_call *call)
{
	const struct rdma_ucm_set_option *command = &call->in.set_option;

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(options); i++) {
		const struct option *option = &options[i];

		if (option->level != command->level || option->name != command->optname)
			continue;
		if (!fits(option, command->optlen))
			return shca_cm_refuse(call, SHCA_LEVEL_ERROR, EINVAL,
					      "option %u of level %u takes %u B, not %u B.",
					      option->name, option->level, option->size,
					      command->optlen);
		return option->set(call);
	}
	return shca_cm_refuse(call, SHCA_LEVEL_PROBE, ENOSYS, "there is no option %u at level %u.",
			      command->optname, command->level);
}
