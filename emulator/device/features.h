/* Refuses what a device's profile says that it lacks. Threads: any. */
#ifndef SHCA_DEVICE_FEATURES_H
#define SHCA_DEVICE_FEATURES_H

#include "emulator/device/host.h"

/* Of the enum shca_feature bits in @features, those that @device does not have. */
static inline uint32_t shca_lacks(const struct shca_fabric *fabric, uint8_t device,
				  uint32_t features)
{
	return features & ~fabric->device[device].profile.features;
}

/* Returns 0 if @device has all of @features. Otherwise refuses @call with EOPNOTSUPP. */
int shca_require(struct shca_host *host, uint8_t device, const char *call, uint32_t features);

/* Checks a request against the profile of the device of @qp. Returns 0, EINVAL or ENOMEM. */
int shca_require_for_request(const struct shca_qp *qp, const struct ibv_send_wr *wr);

/* What a QP of @type needs, with @operations of enum ibv_qp_create_send_ops_flags. */
uint32_t shca_features_for_qp(enum ibv_qp_type type, uint64_t operations);

#endif
