/*
 * Decides which regions peers may map, gives those a backing (see struct shca_backing), and takes
 * it away before the program could notice it. docs/memory.md has the rules and their reasons.
 *
 * Ownership: the backings are the process's. Regions on the same pages share one.
 * Threads:   any, outside a visit, holding no lock of the device but a QP's post_lock.
 */
#ifndef SHCA_RUNTIME_BACKING_H
#define SHCA_RUNTIME_BACKING_H

#include "emulator/runtime/runtime.h"

/* Sets `backing` and `reach` in @key, which is not valid yet, for the memory that @grant names.
 * @is_private says that none of that is shared, and is false if it is not known. */
void shca_backing_attach(struct shca_runtime *runtime, struct shca_key *key,
			 const struct shca_grant *grant, bool is_private);
/* Does so after all for host.self->hot_key. A thread of the program calls it, not the library's. */
void shca_backing_promote(struct shca_runtime *runtime) SHCA_COLD;
/* Undoes that, once @key has been withdrawn. */
void shca_backing_detach(struct shca_key *key);

/* Lets @runtime use views, unless its settings or the system forbid it. Returns 0 or ENOMEM. */
int shca_backings_start(struct shca_runtime *runtime);
/* @runtime has no regions left, and is about to go. */
void shca_backings_leave(struct shca_runtime *runtime);
void shca_backings_before_fork(void);
void shca_backings_forked(void);

#endif
