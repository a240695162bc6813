/*
 * A profile: the identity and limits of one model of card.
 *
 * Ownership: built-in profiles are static. The fabric holds a copy for each of its devices.
 * Threads:   read-only.
 */
#ifndef SHCA_PROTOCOL_PROFILE_H
#define SHCA_PROTOCOL_PROFILE_H

#include "emulator/protocol/base.h"

/* Fields are named as in ibv_devinfo. */
struct shca_profile {
	char name[32];
	char fw_ver[32];
	char board_id[32];
	uint32_t vendor_id;
	uint32_t vendor_part_id;
	uint32_t hw_ver;

	uint32_t max_qp;
	uint32_t max_qp_wr;
	uint32_t max_sge;
	uint32_t max_sge_rd;
	uint32_t max_cq;
	uint32_t max_cqe;
	uint32_t max_mr;
	uint32_t max_mw;
	uint32_t max_pd;
	uint32_t max_ah;
	uint32_t max_qp_rd_atom;
	uint32_t max_qp_init_rd_atom;
	uint32_t max_srq;
	uint32_t max_srq_wr;
	uint32_t max_srq_sge;
	uint32_t max_inline;	/* connected QPs */
	uint32_t max_inline_ud; /* datagram QPs */
	uint32_t max_msg_sz;
	uint32_t max_mtu; /* bytes */
	uint32_t max_dm_size;
};

/* Returns the @index-th built-in profile, or NULL past the last. The first is the default. */
const struct shca_profile *shca_profile_builtin(size_t index);

#endif
