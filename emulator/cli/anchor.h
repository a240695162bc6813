/* Makes the file names in options absolute, so that they hold after a program changes folder. */
#ifndef SHCA_CLI_ANCHOR_H
#define SHCA_CLI_ANCHOR_H

/* Rewrites the variables of those options. */
void shca_anchor_paths(void);

#endif
