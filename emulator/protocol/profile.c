#include "emulator/protocol/profile.h"

static const struct shca_profile builtin[] = {
	{
		/*
		 * A ConnectX's limits under a neutral identity: Mellanox's vendor id would send
		 * programs into mlx5's private interface. This one is a locally administered OUI.
		 */
		.name = "generic",
		.fw_ver = SHCA_VERSION,
		.board_id = "softhca-generic",
		.vendor_id = 0x025348,
		.vendor_part_id = 1,
		.max_qp = 131072,
		.max_qp_wr = 32768,
		.max_sge = 30,
		.max_sge_rd = 30,
		.max_cq = 65536,
		.max_cqe = 4194303,
		.max_mr = 524288,
		.max_mw = 262144,
		.max_pd = 65536,
		.max_ah = 1048576,
		.max_qp_rd_atom = 16,
		.max_qp_init_rd_atom = 16,
		.max_srq = 32768,
		.max_srq_wr = 32767,
		.max_srq_sge = 31,
		.max_inline = 988,
		.max_inline_ud = 512,
		.max_msg_sz = 0x40000000,
		.max_mtu = 4096,
		.max_dm_size = 131072,
	},
};

const struct shca_profile *shca_profile_builtin(size_t index)
{
	return index < SHCA_ARRAY_SIZE(builtin) ? &builtin[index] : NULL;
}
