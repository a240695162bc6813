/* A provider that needs no device: it opens, closes and reports its IA parameters. One at a time.
 */
#include <dat2/dat_registry.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *ia_params);
EXPORTED void dat_provider_fini(const DAT_PROVIDER_INFO *info);

static DAT_PROVIDER table;
static DAT_PROVIDER *only_ia = &table;
static DAT_PROVIDER_INFO registered;
static char params[DAT_NAME_MAX_LENGTH];

static DAT_RETURN open_ia(const char *name, DAT_COUNT qlen, DAT_EVD_HANDLE *evd, DAT_IA_HANDLE *ia)
{
	(void)name, (void)qlen, (void)evd;
	*ia = &only_ia;
	return DAT_SUCCESS;
}

static DAT_RETURN query_ia(DAT_IA_HANDLE ia, DAT_EVD_HANDLE *evd, DAT_IA_ATTR_MASK ia_mask,
			   DAT_IA_ATTR *attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			   DAT_PROVIDER_ATTR *provider_attr)
{
	(void)evd, (void)ia_mask, (void)provider_mask, (void)provider_attr;
	memcpy(attr->adapter_name, params, sizeof(params));
	return ia == &only_ia ? DAT_SUCCESS : DAT_INVALID_HANDLE;
}

static DAT_RETURN close_ia(DAT_IA_HANDLE ia, DAT_CLOSE_FLAGS flags)
{
	(void)flags;
	return ia == &only_ia ? DAT_SUCCESS : DAT_INVALID_HANDLE;
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *ia_params)
{
	if (!strcmp(ia_params, "refuse"))
		return;
	registered = *info;
	snprintf(params, sizeof(params), "%s", ia_params);
	table = (DAT_PROVIDER){ .device_name = registered.ia_name,
				.ia_open_func = open_ia,
				.ia_query_func = query_ia,
				.ia_close_func = close_ia };
	dat_registry_add_provider(&table, info);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	dat_registry_remove_provider(&table, info);
}
