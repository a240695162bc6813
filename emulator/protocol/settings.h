/*
 * The options of `softhca run`, which reach every process as SOFTHCA_* variables.
 *
 * Threads: plain values. Reading the environment must not race with setenv().
 */
#ifndef SHCA_PROTOCOL_SETTINGS_H
#define SHCA_PROTOCOL_SETTINGS_H

#include "emulator/protocol/fabric.h"

#define SHCA_FABRIC_NAME_MAX 48

/* Why something failed, as one line for a person. */
struct shca_error {
	char text[400];
};

enum shca_explain {
	SHCA_EXPLAIN_ERRORS,
	SHCA_EXPLAIN_ALL,
	SHCA_EXPLAIN_OFF,
};

struct shca_settings {
	char fabric[SHCA_FABRIC_NAME_MAX + 1];
	enum shca_link_layer link_layer;
	uint32_t device_count;
	struct shca_profile profile[SHCA_MAX_DEVICES];
	enum shca_explain explain;
};

/* Fills in the defaults, and then the variables that are set. Returns 0, or EINVAL and @error. */
int shca_settings_from_env(struct shca_settings *settings, struct shca_error *error);

#endif
