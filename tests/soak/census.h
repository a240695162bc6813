/*
 * What the fabric, its agent and the surviving workers hold while those rest.
 *
 * Threads: the conductor's.
 */
#ifndef SHCA_TESTS_SOAK_CENSUS_H
#define SHCA_TESTS_SOAK_CENSUS_H

#include "tests/soak/crew.h"

enum shca_holding {
	SHCA_WORKERS_DESCRIPTORS,
	SHCA_WORKERS_THREADS,
	SHCA_WORKERS_MAPPINGS,
	SHCA_WORKERS_HEAP,
	SHCA_AGENTS_DESCRIPTORS,
	SHCA_AGENTS_MEMORY,
	SHCA_FABRICS_PROCESSES,
	SHCA_FABRICS_QUEUES,
	SHCA_FABRICS_TABLES,
	SHCA_FABRICS_FILES,
	SHCA_HOLDINGS,
};

struct shca_census {
	pid_t agent;
	uint64_t admissions; /* of processes to the fabric, so far */
	uint64_t held[SHCA_HOLDINGS];
};

/* Counts for every worker that there is. */
struct shca_census shca_take_census(const struct shca_crew *crew);
/* Returns the name of something that has grown from @baseline to @now, or NULL. */
const char *shca_census_growth(const struct shca_census *baseline, const struct shca_census *now);
void shca_census_print(const struct shca_census *baseline, const struct shca_census *now);

#endif
