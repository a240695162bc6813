#include "emulator/device/features.h"

#include <errno.h>

#include "emulator/device/cause.h"
#include "emulator/device/qp.h"

#define LACKS "%s (profile %s) has no %s."

static const struct {
	uint32_t feature;
	const char *name; /* with the line of the profile that says so */
} names[] = {
	{ SHCA_FEATURE_UC, "UC QPs (uc: no)" },
	{ SHCA_FEATURE_XRC, "XRC (xrc: no)" },
	{ SHCA_FEATURE_ODP, "on-demand paging (odp: no)" },
	{ SHCA_FEATURE_MULTICAST, "multicast (multicast: no)" },
	{ SHCA_FEATURE_TIMESTAMPS, "completion timestamps (timestamps: no)" },
	{ SHCA_FEATURE_ATOMICS, "atomics (atomic_cap: ATOMIC_NONE)" },
	{ SHCA_FEATURE_SRQ, "shared receive queues (max_srq: 0)" },
	{ SHCA_FEATURE_WINDOWS, "memory windows (max_mw: 0)" },
	{ SHCA_FEATURE_DEVICE_MEMORY, "device memory (max_dm_size: 0)" },
	{ SHCA_FEATURE_INVALIDATE, "invalidation or type 2 windows (mem_mgt_extensions: no)" },
};

static const struct {
	uint32_t needs;
	uint64_t flag; /* in send_ops_flags */
} opcodes[] = {
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { SHCA_FEATURE_ATOMICS, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { SHCA_FEATURE_ATOMICS,
					  IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD },
	[IBV_WR_ATOMIC_WRITE] = { SHCA_FEATURE_ATOMICS, IBV_QP_EX_WITH_ATOMIC_WRITE },
	[IBV_WR_LOCAL_INV] = { SHCA_FEATURE_INVALIDATE, IBV_QP_EX_WITH_LOCAL_INV },
	[IBV_WR_SEND_WITH_INV] = { SHCA_FEATURE_INVALIDATE, IBV_QP_EX_WITH_SEND_WITH_INV },
	[IBV_WR_BIND_MW] = { SHCA_FEATURE_WINDOWS, IBV_QP_EX_WITH_BIND_MW },
};

static const char *first_name(uint32_t features)
{
	size_t i = 0;

	while (i + 1 < SHCA_ARRAY_SIZE(names) && !(features & names[i].feature))
		i++;
	return names[i].name;
}

int shca_require(struct shca_host *host, uint8_t device, const char *call, uint32_t features)
{
	const struct shca_device *card = &host->fabric->device[device];
	uint32_t lacking = shca_lacks(host->fabric, device, features);

	return lacking ? shca_refuse_limit(host, call, EOPNOTSUPP, LACKS, card->name,
					   card->profile.name, first_name(lacking))
		       : 0;
}

int shca_require_for_request(const struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	static const char call[] = "ibv_post_send";
	struct shca_host *host = qp->local.host;
	const struct shca_device *card = &host->fabric->device[qp->local.shared->device];
	uint32_t needs = wr->opcode < SHCA_ARRAY_SIZE(opcodes) ? opcodes[wr->opcode].needs : 0;
	uint32_t most = card->profile.max_sge_rd;

	if (needs & ~card->profile.features)
		return shca_refuse(host, call, EINVAL, "QP %#x: " LACKS, qp->local.number,
				   card->name, card->profile.name, first_name(needs));
	if (wr->opcode == IBV_WR_RDMA_READ && most && (uint32_t)wr->num_sge > most)
		return shca_refuse(host, call, ENOMEM,
				   "QP %#x: the RDMA read has %d SGEs, but the device allows %u "
				   "(max_sge_rd).",
				   qp->local.number, wr->num_sge, most);
	return 0;
}

uint32_t shca_features_for_qp(enum ibv_qp_type type, uint64_t operations)
{
	uint32_t needs = type == IBV_QPT_UC ? SHCA_FEATURE_UC : 0;

	if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
		needs |= SHCA_FEATURE_XRC;
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(opcodes); i++) {
		if (operations & opcodes[i].flag)
			needs |= opcodes[i].needs;
	}
	return needs;
}
