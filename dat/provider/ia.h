/*
 * An interface adapter: one port of one device.
 *
 * Ownership: an IA has a verbs context of its own, so the device's events on that context are
 *            only about the IA's objects. The IA owns those objects.
 * Threads:   the attributes are constant after the open; shca_dat_lock guards the rest.
 */
#ifndef SHCA_DAT_IA_H
#define SHCA_DAT_IA_H

#include "dat/common/version1.h"
#include "dat/provider/find_port.h"
#include "dat/provider/progress.h"

#define SHCA_DAT_NAMED_ATTRS 15

/* DAT 2.0 gives watermarks reasons, but no event number. */
#define SHCA_DAT_WATERMARK_EVENT DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR

/* What rdma_cm carries on InfiniBand, in bytes. */
#define SHCA_DAT_MAX_REQUEST_DATA 56
#define SHCA_DAT_MAX_ACCEPT_DATA 196
#define SHCA_DAT_MAX_REJECT_DATA 148
#define SHCA_DAT_MAX_UD_REPLY_DATA 136

/* A line of dat.conf that names this library. */
struct shca_dat_instance {
	DAT_PROVIDER table;
	const DAT_PROVIDER *nameless; /* the table for freed objects, which outlive the instance */
	DAT_PROVIDER_INFO info;
	LIST_ENTRY(shca_dat_instance) link;
	char params[];
};

struct shca_dat_ia {
	struct shca_dat_object object;
	const struct shca_dat_instance *instance;
	struct shca_dat_port port;
	struct ibv_context *verbs;
	struct ibv_device_attr device_attr;
	struct ibv_port_attr port_attr;
	struct shca_dat_objects objects[SHCA_DAT_TYPES];

	struct shca_dat_watch async_watch;
	struct shca_dat_evd *async_evd; /* may be another IA's, or NULL */
	struct ibv_cq *idle_cq;		/* for a queue that has no EVD; made when first needed */
	bool lacks_inline;
	bool lost; /* the device has failed */

	pthread_mutex_t window_lock;
	void *windows; /* tsearch(3) tree of the bound RMRs, under window_lock */

	DAT_NAMED_ATTR named[SHCA_DAT_NAMED_ATTRS];
	char named_values[SHCA_DAT_NAMED_ATTRS][64];
	shca_dat_counter counters[DCNT_IA_ALL_COUNTERS];
	DAT_UINT64 samples[DCNT_IA_ALL_COUNTERS]; /* the device's counters at the start */
};

extern LIST_HEAD(shca_dat_instances, shca_dat_instance) shca_dat_instances;

struct shca_dat_instance *shca_dat_find_instance(const char *name, DAT_UINT32 major,
						 bool thread_safe);

/* Makes an object from calloc() valid, and returns its handle. */
DAT_HANDLE shca_dat_publish(struct shca_dat_object *object, struct shca_dat_ia *ia,
			    DAT_HANDLE_TYPE type);
/* Makes a released object's handle invalid, and frees the memory some time later. */
void shca_dat_retire(struct shca_dat_object *object);

/* The rest need no lock. */

/* The handle by which the program knows the IA. */
DAT_IA_HANDLE shca_dat_ia_handle(struct shca_dat_ia *ia);

/* Whether the program uses DAT 1.2, through libdat.so.1. */
static inline bool shca_dat_ia_is_1_2(const struct shca_dat_ia *ia)
{
	return shca_dat_is_1_2(&ia->instance->info);
}

static inline const char *shca_dat_ia_device(const struct shca_dat_ia *ia)
{
	return ibv_get_device_name(ia->port.device);
}

static inline unsigned int shca_dat_ia_mtu(const struct shca_dat_ia *ia)
{
	return 128u << ia->port_attr.active_mtu;
}

/* A device's limit on segments, cut to what the provider handles. */
static inline int shca_dat_iov_limit(int device_limit)
{
	return device_limit < SHCA_DAT_MAX_IOV ? device_limit : SHCA_DAT_MAX_IOV;
}

/* Some drivers report no limit of their own for reads. */
static inline int shca_dat_ia_read_iov(const struct shca_dat_ia *ia)
{
	const struct ibv_device_attr *device = &ia->device_attr;

	return shca_dat_iov_limit(device->max_sge_rd ? device->max_sge_rd : device->max_sge);
}

/* iWARP has no immediate data and no datagrams. */
static inline bool shca_dat_ia_is_ib(const struct shca_dat_ia *ia)
{
	return ia->port.device->transport_type == IBV_TRANSPORT_IB;
}

static inline bool shca_dat_ia_has_atomics(const struct shca_dat_ia *ia)
{
	return ia->device_attr.atomic_cap != IBV_ATOMIC_NONE;
}

static inline bool shca_dat_ia_has_windows(const struct shca_dat_ia *ia, enum ibv_mw_type type)
{
	unsigned int wanted = type == IBV_MW_TYPE_1 ? IBV_DEVICE_MEM_WINDOW
						    : IBV_DEVICE_MEM_WINDOW_TYPE_2A |
							      IBV_DEVICE_MEM_WINDOW_TYPE_2B;

	return ia->device_attr.max_mw && (ia->device_attr.device_cap_flags & wanted);
}

static inline bool shca_dat_ia_has_any_windows(const struct shca_dat_ia *ia)
{
	return shca_dat_ia_has_windows(ia, IBV_MW_TYPE_1) ||
	       shca_dat_ia_has_windows(ia, IBV_MW_TYPE_2);
}

#endif
