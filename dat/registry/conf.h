/*
 * dat.conf: which library serves which IA name.
 *
 * Ownership: a struct shca_dat_conf owns its lines and their strings.
 * Threads:   no shared state; one thread at a time for each object.
 */
#ifndef SHCA_DAT_CONF_H
#define SHCA_DAT_CONF_H

#include <dat2/udat.h>
#include <stdbool.h>

#define SHCA_DAT_CONF_MAX_LINE 4096
#define SHCA_DAT_CONF_MAX_SIZE (1 << 20)

/* A line that is neither blank nor a comment. */
struct shca_dat_line {
	unsigned int number;
	char *problem; /* NULL if the line is good; otherwise only info.ia_name may be set */
	DAT_PROVIDER_INFO info;
	bool kernel;
	bool is_default;
	char *library;
	char *ia_params;
};

struct shca_dat_conf {
	struct shca_dat_line *lines;
	size_t count;
};

/* Fills @conf, which must be empty, from any bytes. Returns NULL, or why the whole is refused. */
const char *shca_dat_conf_parse(struct shca_dat_conf *conf, const char *text, size_t size);
/* The same from a file. */
const char *shca_dat_conf_read(struct shca_dat_conf *conf, const char *path);
void shca_dat_conf_clear(struct shca_dat_conf *conf);

/* Whether a program in user space can open the line. */
bool shca_dat_line_is_usable(const struct shca_dat_line *line);
bool shca_dat_same_provider(const DAT_PROVIDER_INFO *a, const DAT_PROVIDER_INFO *b);

/* For a lookup that no usable line matches: describes the near miss, and returns its subtype. */
DAT_RETURN_SUBTYPE shca_dat_conf_near_miss(const struct shca_dat_conf *conf,
					   const DAT_PROVIDER_INFO *wanted, char *text,
					   size_t size);

#endif
