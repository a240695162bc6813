/*
 * The folder that holds the fabric's sysfs files and device nodes: where it is, and its life.
 *
 * Its name follows from the user, the fabric, the host and the network namespace. Only the elected
 * agent uses that name, so a folder that is there already was left by an agent that was killed.
 */
#ifndef SHCA_AGENT_TREE_H
#define SHCA_AGENT_TREE_H

#include "emulator/agent/counters.h"
#include "emulator/agent/devices.h"

/* Zero it, and set the first two fields. */
struct shca_tree {
	const char *fabric_name;
	const struct shca_devices *devices;
	char path[SHCA_TREE_PATH_MAX]; /* empty while there is no tree */
	struct shca_counter_files *counters[SHCA_MAX_DEVICES];
};

/* Builds the tree, or builds it again if it has been deleted. Returns 0, or an errno and @error. */
int shca_tree_ensure(struct shca_tree *tree, struct shca_error *error);

/* Returns whether any counter has moved. */
bool shca_tree_refresh_counters(struct shca_tree *tree);

void shca_tree_remove(struct shca_tree *tree);

#endif
