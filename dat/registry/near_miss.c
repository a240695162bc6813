/* Finds the line of dat.conf that a failed lookup most likely meant. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "dat/registry/conf.h"

/* How a line that has the wanted name falls short, the nearest last. */
enum miss {
	OTHER_NAME,
	KERNEL,
	MAJOR,
	MINOR,
	SAFETY,
	NOT_DEFAULT,
	MALFORMED,
};

static enum miss classify(const struct shca_dat_line *line, const DAT_PROVIDER_INFO *wanted)
{
	if (strcmp(line->info.ia_name, wanted->ia_name) != 0)
		return OTHER_NAME;
	if (line->problem)
		return MALFORMED;
	if (line->kernel)
		return KERNEL;
	if (line->info.dapl_version_major != wanted->dapl_version_major)
		return MAJOR;
	if (line->info.dapl_version_minor != wanted->dapl_version_minor)
		return MINOR;
	return !line->info.is_thread_safe != !wanted->is_thread_safe ? SAFETY : NOT_DEFAULT;
}

/* Levenshtein's distance, ignoring case. Both names are shorter than DAT_NAME_MAX_LENGTH. */
static size_t distance(const char *a, const char *b)
{
	size_t row[DAT_NAME_MAX_LENGTH] = { 0 };
	size_t length = strlen(b);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *a; a++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t change = diagonal + (tolower((unsigned char)*a) !=
						    tolower((unsigned char)b[j - 1]));

			diagonal = row[j];
			row[j] = MIN(change, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

static void suggest_name(const struct shca_dat_conf *conf, const char *name, char *text,
			 size_t size)
{
	const struct shca_dat_line *closest = NULL;
	size_t least = SIZE_MAX;

	for (size_t i = 0; i < conf->count; i++) {
		const struct shca_dat_line *line = &conf->lines[i];
		size_t edits = shca_dat_line_is_usable(line) ? distance(name, line->info.ia_name)
							     : SIZE_MAX;

		if (edits < least) {
			least = edits;
			closest = line;
		}
	}
	if (closest)
		snprintf(text, size, "the closest name is '%s' on line %u", closest->info.ia_name,
			 closest->number);
	else
		snprintf(text, size, "it has no usable line");
}

static const char *safety(const DAT_PROVIDER_INFO *info)
{
	return info->is_thread_safe ? "threadsafe" : "nonthreadsafe";
}

DAT_RETURN_SUBTYPE shca_dat_conf_near_miss(const struct shca_dat_conf *conf,
					   const DAT_PROVIDER_INFO *wanted, char *text, size_t size)
{
	const struct shca_dat_line *line = NULL;
	enum miss nearest = OTHER_NAME;

	for (size_t i = 0; i < conf->count; i++) {
		enum miss miss = classify(&conf->lines[i], wanted);

		if (miss > nearest) {
			nearest = miss;
			line = &conf->lines[i];
		}
	}
	switch (nearest) {
	case OTHER_NAME:
		suggest_name(conf, wanted->ia_name, text, size);
		break;
	case KERNEL:
		snprintf(text, size, "line %u has that name, but for kernel DAT", line->number);
		break;
	case MAJOR:
	case MINOR:
		snprintf(text, size,
			 "line %u has that name for u%u.%u, but the program needs u%u.%u",
			 line->number, line->info.dapl_version_major, line->info.dapl_version_minor,
			 wanted->dapl_version_major, wanted->dapl_version_minor);
		return nearest == MAJOR ? DAT_MAJOR_NOT_FOUND : DAT_MINOR_NOT_FOUND;
	case SAFETY:
		snprintf(text, size, "line %u has that name as %s, but the program needs %s",
			 line->number, safety(&line->info), safety(wanted));
		return DAT_THREAD_SAFETY_NOT_FOUND;
	case NOT_DEFAULT:
		snprintf(text, size, "line %u has that name, but is marked nondefault",
			 line->number);
		break;
	case MALFORMED:
		snprintf(text, size, "line %u has that name, but %s", line->number, line->problem);
		break;
	}
	return DAT_NAME_NOT_REGISTERED;
}
