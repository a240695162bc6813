/* Makes the file names in options absolute, so that they hold after a program changes folder. */
#ifndef SHCA_CLI_ANCHOR_H
#define SHCA_CLI_ANCHOR_H

#include "emulator/protocol/settings.h"

/* Rewrites the variables of --profile, --key-file and --trace. */
void shca_anchor_paths(const struct shca_settings *settings);

#endif
