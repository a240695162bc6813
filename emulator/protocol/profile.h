/*
 * A profile: the identity, limits and features of one model of card. The built-in ones are the
 * files in profiles/, which the build puts into the code.
 *
 * Ownership: plain values, with no padding, so two can be compared as bytes. The fabric holds a
 *            copy for each of its devices.
 * Threads:   any. Files are read with bare system calls, so the preload layer may load one.
 */
#ifndef SHCA_PROTOCOL_PROFILE_H
#define SHCA_PROTOCOL_PROFILE_H

#include "emulator/protocol/error.h"

/* What a card may lack, beside the objects whose limit can be 0. */
enum shca_feature {
	SHCA_FEATURE_UC = 1 << 0,
	SHCA_FEATURE_XRC = 1 << 1,
	SHCA_FEATURE_ODP = 1 << 2,
	SHCA_FEATURE_MULTICAST = 1 << 3,
	SHCA_FEATURE_INVALIDATE = 1 << 4, /* and type 2 windows: IBV_DEVICE_MEM_MGT_EXTENSIONS */
	SHCA_FEATURE_TIMESTAMPS = 1 << 5,
	/* These follow from other fields. */
	SHCA_FEATURE_ATOMICS = 1 << 6,
	SHCA_FEATURE_SRQ = 1 << 7,
	SHCA_FEATURE_WINDOWS = 1 << 8,
	SHCA_FEATURE_DEVICE_MEMORY = 1 << 9,
};

/* Fields are named as in ibv_devinfo. */
struct shca_profile {
	char name[32];
	char fw_ver[32];
	char board_id[32];
	uint64_t max_mr_size;
	uint32_t vendor_id; /* as the device reports it, which may not be as the file has it */
	uint32_t vendor_part_id;
	uint32_t hw_ver;

	uint32_t max_qp;
	uint32_t max_qp_wr;
	uint32_t max_sge;
	uint32_t max_sge_rd; /* 0 means max_sge */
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
	uint32_t max_mtu;    /* bytes */
	uint32_t active_mtu; /* likewise; what the port runs at */
	uint32_t max_dm_size;
	uint32_t atomic_cap; /* enum ibv_atomic_cap */
	uint32_t features;   /* enum shca_feature */
};

struct shca_builtin_profile {
	const char *name;
	const char *text;
};

/* Returns the @index-th built-in profile, or NULL past the last. The first is the default. */
const struct shca_builtin_profile *shca_profile_builtin(size_t index);
/* Returns the built-in profile of that name, or NULL. */
const struct shca_builtin_profile *shca_profile_find(const char *name);
/* Adds the names of them all to @error. */
void shca_profile_list(struct shca_error *error);

/*
 * Reads @length bytes of a profile file, or of the output of `ibv_devinfo -v`. Of that it takes the
 * device called @device, or the first if that is NULL. Returns 0, or EINVAL and @error.
 */
int shca_profile_parse(const char *text, size_t length, const char *device,
		       struct shca_profile *profile, struct shca_error *error);

/* Loads one entry of --profile: NAME, FILE or FILE:DEVICE. Returns 0, or EINVAL and @error. */
int shca_profile_load(const char *entry, struct shca_profile *profile, struct shca_error *error);

#endif
