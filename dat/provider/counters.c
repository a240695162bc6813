#include "dat/provider/counters.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "dat/provider/ep.h"
#include "dat/provider/evd.h"

#define NAME(counter) #counter,

static const char *const ia_names[] = { SHCA_DAT_IA_COUNTERS(NAME) };
static const char *const ep_names[] = { SHCA_DAT_EP_COUNTERS(NAME) };
static const char *const evd_names[] = { SHCA_DAT_EVD_COUNTERS(NAME) };

/* The counters that a call selects. */
struct selection {
	shca_dat_counter *values;
	const char *const *names;
	int count;
};

static DAT_RETURN select_counters(const char *call, DAT_HANDLE handle, int counter,
				  struct selection *selection)
{
	if (shca_dat_is(handle, DAT_HANDLE_TYPE_IA))
		*selection = (struct selection){ ((struct shca_dat_ia *)handle)->counters, ia_names,
						 DCNT_IA_ALL_COUNTERS };
	else if (shca_dat_is(handle, DAT_HANDLE_TYPE_EP))
		*selection = (struct selection){ ((struct shca_dat_ep *)handle)->counters, ep_names,
						 DCNT_EP_ALL_COUNTERS };
	else if (shca_dat_is(handle, DAT_HANDLE_TYPE_EVD))
		*selection = (struct selection){ ((struct shca_dat_evd *)handle)->counters,
						 evd_names, DCNT_EVD_ALL_COUNTERS };
	else
		return shca_dat_fail(call, SHCA_DAT_ERROR(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1),
				     "only an IA, an endpoint or an EVD has counters");
	if (counter < 0 || counter > selection->count)
		return shca_dat_fail(call, SHCA_DAT_BAD_ARG(2),
				     "counter is %d, but must be 0 to %d for this kind of object",
				     counter, selection->count);
	if (counter < selection->count)
		*selection = (struct selection){ selection->values + counter,
						 selection->names + counter, 1 };
	return DAT_SUCCESS;
}

static DAT_UINT64 take(shca_dat_counter *counter, bool reset)
{
	return reset ? atomic_exchange(counter, 0) : atomic_load(counter);
}

DAT_RETURN shca_dat_query_counters(const char *call, DAT_HANDLE handle, int counter,
				   DAT_UINT64 *values, bool reset)
{
	struct selection selection;
	DAT_RETURN ret = values ? select_counters(call, handle, counter, &selection)
				: shca_dat_null(call, 3, "values");

	for (int i = 0; !ret && i < selection.count; i++)
		values[i] = take(&selection.values[i], reset);
	return ret;
}

DAT_RETURN shca_dat_print_counters(const char *call, DAT_HANDLE handle, int counter, bool reset)
{
	struct selection selection;
	DAT_RETURN ret = select_counters(call, handle, counter, &selection);

	for (int i = 0; !ret && i < selection.count; i++) {
		DAT_UINT64 value = take(&selection.values[i], reset);

		if (value || selection.count == 1)
			printf("%s = %" PRIu64 "\n", selection.names[i], value);
	}
	return ret;
}

#define LINK(counter, file)                                                                        \
	{                                                                                          \
		DCNT_IA_LNK, DCNT_IA_LNK_##counter, file                                           \
	}
#define DIAG(counter, file)                                                                        \
	{                                                                                          \
		DCNT_IA_DIAG, DCNT_IA_DIAG_ERR_##counter, file                                     \
	}

/* The device's own counters, by their names in sysfs. Only mlx4 has the second group. */
static const struct source {
	DAT_IA_COUNTER_TYPE group;
	DAT_IA_COUNTERS counter;
	const char *file;
} sources[] = {
	LINK(ERR_RCV, "port_rcv_errors"),
	LINK(ERR_RCV_REM_PHYS, "port_rcv_remote_physical_errors"),
	LINK(ERR_RCV_CONSTRAINT, "port_rcv_constraint_errors"),
	LINK(ERR_XMT_DISCARDS, "port_xmit_discards"),
	LINK(ERR_XMT_CONTRAINT, "port_xmit_constraint_errors"),
	LINK(ERR_INTEGRITY, "local_link_integrity_errors"),
	LINK(ERR_EXC_BUF_OVERRUN, "excessive_buffer_overrun_errors"),
	LINK(WARN_RCV_SW_RELAY, "port_rcv_switch_relay_errors"),
	LINK(WARN_XMT_WAIT, "port_xmit_wait"),
	DIAG(RQ_RAE, "rq_num_rae"),
	DIAG(RQ_OOS, "rq_num_oos"),
	DIAG(RQ_RIRE, "rq_num_rire"),
	DIAG(RQ_UDSDPRD, "rq_num_udsdprd"),
	DIAG(SQ_RAE, "sq_num_rae"),
	DIAG(SQ_OOS, "sq_num_oos"),
	DIAG(SQ_RIRE, "sq_num_rire"),
	DIAG(SQ_RREE, "sq_num_rree"),
	DIAG(SQ_TREE, "sq_num_tree"),
};

static bool read_source(const struct shca_dat_ia *ia, const struct source *source,
			DAT_UINT64 *value)
{
	char path[PATH_MAX];
	char text[32];

	snprintf(path, sizeof(path), "%s/ports/%u/%s/%s", ia->port.device->ibdev_path,
		 ia->port.number, source->group == DCNT_IA_LNK ? "counters" : "hw_counters",
		 source->file);

	FILE *file = fopen(path, "re");
	bool found = file && fgets(text, sizeof(text), file);

	if (found)
		*value = strtoull(text, NULL, 10);
	if (file)
		fclose(file);
	return found;
}

DAT_RETURN shca_dat_sample_counters(const char *call, DAT_HANDLE handle, int group, bool start)
{
	shca_dat_guard(&shca_dat_lock);
	struct shca_dat_ia *ia = shca_dat_object(call, handle, DAT_HANDLE_TYPE_IA);
	bool found = group == DCNT_IA_CM; /* the provider's own, which always run */

	if (!ia)
		return SHCA_DAT_BAD_HANDLE(IA);
	if (group < DCNT_IA_CM || group > DCNT_IA_DIAG)
		return shca_dat_fail(call, SHCA_DAT_BAD_ARG(2),
				     "the group is %d, not a DAT_IA_COUNTER_TYPE", group);
	for (size_t i = 0; i < SHCA_DAT_COUNT_OF(sources); i++) {
		DAT_IA_COUNTERS counter = sources[i].counter;
		DAT_UINT64 value;

		if ((int)sources[i].group != group || !read_source(ia, &sources[i], &value))
			continue;
		found = true;
		if (start)
			ia->samples[counter] = value;
		ia->counters[counter] = value - ia->samples[counter];
	}
	if (!found)
		return shca_dat_fail(call, SHCA_DAT_UNSUPPORTED,
				     "%s keeps none of that group's counters",
				     shca_dat_ia_device(ia));
	return DAT_SUCCESS;
}
