/*
 * The interface between the registry (libdat2) and a provider library.
 *
 * The registry calls the library's dat_provider_init() for a line of dat.conf, and that registers
 * a table of functions. The first word of every object points at its provider's table.
 *
 * Ownership: a table is the provider's, and must stay valid until it is removed.
 * Threads:   all of these may be called from any thread.
 */
#ifndef SHCA_DAT2_REGISTRY_H
#define SHCA_DAT2_REGISTRY_H

#include <dat2/udat.h>
#include <stdarg.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The calls that reach a provider with their own signature, in the order of its table. */
/* clang-format off */
#define SHCA_DAT_FORWARDED_CALLS(X) \
	X(ia_query) X(ia_close) X(set_consumer_context) X(get_consumer_context) \
	X(get_handle_type) X(cno_create) X(cno_modify_agent) X(cno_query) X(cno_free) \
	X(cno_wait) X(cr_query) X(cr_accept) X(cr_reject) X(cr_handoff) X(evd_create) \
	X(evd_query) X(evd_modify_cno) X(evd_enable) X(evd_disable) X(evd_wait) X(evd_resize) \
	X(evd_post_se) X(evd_dequeue) X(evd_free) X(ep_create) X(ep_query) X(ep_modify) \
	X(ep_connect) X(ep_dup_connect) X(ep_disconnect) X(ep_post_send) X(ep_post_recv) \
	X(ep_post_rdma_read) X(ep_post_rdma_write) X(ep_get_status) X(ep_free) X(lmr_create) \
	X(lmr_query) X(lmr_free) X(rmr_create) X(rmr_query) X(rmr_bind) X(rmr_free) \
	X(psp_create) X(psp_query) X(psp_free) X(rsp_create) X(rsp_query) X(rsp_free) \
	X(pz_create) X(pz_query) X(pz_free) X(psp_create_any) X(ep_reset) X(evd_set_unwaitable) \
	X(evd_clear_unwaitable) X(lmr_sync_rdma_read) X(lmr_sync_rdma_write) \
	X(ep_create_with_srq) X(ep_recv_query) X(ep_set_watermark) X(srq_create) X(srq_free) \
	X(srq_post_recv) X(srq_query) X(srq_resize) X(srq_set_lw) X(csp_create) X(csp_query) \
	X(csp_free) X(ep_common_connect) X(rmr_create_for_ep) X(ep_post_send_with_invalidate) \
	X(ep_post_rdma_read_to_rmr) X(cno_fd_create) X(cno_trigger)
/* clang-format on */

#define SHCA_DAT_TABLE_ENTRY(call) __typeof__(dat_##call) *call##_func;

typedef DAT_RETURN (*DAT_IA_OPEN_FUNC)(const char *name, DAT_COUNT async_qlen,
				       DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *ia);
typedef DAT_RETURN (*DAT_IA_HA_RELATED_FUNC)(DAT_IA_HANDLE ia, const char *name,
					     DAT_BOOLEAN *related);
typedef DAT_RETURN (*DAT_HANDLE_EXTENDEDOP_FUNC)(DAT_HANDLE handle, DAT_EXTENDED_OP op,
						 va_list args);

typedef struct dat_provider {
	const char *device_name; /* the IA name */
	DAT_PVOID extension;	 /* the provider's own */
	DAT_IA_OPEN_FUNC ia_open_func;
	SHCA_DAT_FORWARDED_CALLS(SHCA_DAT_TABLE_ENTRY)
	DAT_IA_HA_RELATED_FUNC ia_ha_related_func;
	DAT_HANDLE_EXTENDEDOP_FUNC handle_extendedop_func;
} DAT_PROVIDER;

#define DAT_HANDLE_TO_PROVIDER(handle) (*(DAT_PROVIDER **)(handle))

/* What a provider library exports. @ia_params is the seventh field of the line. */
typedef void (*DAT_PROVIDER_INIT_FUNC)(const DAT_PROVIDER_INFO *info, const char *ia_params);
typedef void (*DAT_PROVIDER_FINI_FUNC)(const DAT_PROVIDER_INFO *info);
#define DAT_PROVIDER_INIT_FUNC_NAME dat_provider_init
#define DAT_PROVIDER_FINI_FUNC_NAME dat_provider_fini
#define DAT_PROVIDER_INIT_FUNC_STR "dat_provider_init"
#define DAT_PROVIDER_FINI_FUNC_STR "dat_provider_fini"

DAT_RETURN dat_registry_add_provider(const DAT_PROVIDER *provider, const DAT_PROVIDER_INFO *info);
DAT_RETURN dat_registry_remove_provider(const DAT_PROVIDER *provider,
					const DAT_PROVIDER_INFO *info);

/* Programs know an IA by a small number, providers by a pointer. Turns either into the other. */
DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE handle, DAT_IA_HANDLE *other);

typedef enum dat_ha_relationship {
	DAT_HA_FALSE,
	DAT_HA_TRUE,
	DAT_HA_UNKNOWN,
	DAT_HA_CONFLICTING,
	DAT_HA_EXTENSION_BASE,
} DAT_HA_RELATIONSHIP;

/* Whether two IAs share hardware, so that one is no stand-by for the other. */
DAT_RETURN dat_registry_providers_related(const char *first, const char *second,
					  DAT_HA_RELATIONSHIP *relationship);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
