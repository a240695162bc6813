/* Any bytes as dat.conf: nothing crashes, every line is good or says why, and none hides another.
 */
#include <stdlib.h>
#include <string.h>

#include "dat/registry/conf.h"

#define LAST_LINE "\nlast u2.0 threadsafe default lib.so dapl.2.0 \"ib0 0\" \"\""

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static void check_lines(const struct shca_dat_conf *conf)
{
	DAT_PROVIDER_INFO wanted = { "absent", 2, 0, DAT_FALSE };
	char miss[512] = "";

	for (size_t i = 0; i < conf->count; i++) {
		const struct shca_dat_line *line = &conf->lines[i];

		require(line->number > (i ? line[-1].number : 0));
		require(line->problem ? *line->problem : *line->info.ia_name && *line->library);
	}
	if (conf->count > 1)
		memcpy(wanted.ia_name, conf->lines[0].info.ia_name, sizeof(wanted.ia_name));
	shca_dat_conf_near_miss(conf, &wanted, miss, sizeof(miss));
	require(*miss);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct shca_dat_conf conf = { 0 };
	char *longer = malloc(size + sizeof(LAST_LINE));

	require(longer);
	if (!shca_dat_conf_parse(&conf, (const char *)data, size))
		check_lines(&conf);
	shca_dat_conf_clear(&conf);

	memcpy(mempcpy(longer, data, size), LAST_LINE, sizeof(LAST_LINE));
	if (!shca_dat_conf_parse(&conf, longer, size + strlen(LAST_LINE))) {
		const struct shca_dat_line *last = &conf.lines[conf.count - 1];

		require(shca_dat_line_is_usable(last) && !strcmp(last->ia_params, "ib0 0"));
		check_lines(&conf);
	}
	shca_dat_conf_clear(&conf);
	free(longer);
	return 0;
}
