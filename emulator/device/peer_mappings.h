/*
 * Peer mappings: this process's mappings of registered memory that has an exported range (see
 * struct shca_export), its own included. A peer mapping is made when it is first needed.
 *
 * Ownership: struct shca_proc owns the mappings, and unmaps one once its exported range is gone and
 *            no access section can be using it. Until then a range's mapping is never replaced.
 * Threads:   look a mapping up in an access section. The result is valid until the section ends.
 */
#ifndef SHCA_DEVICE_PEER_MAPPINGS_H
#define SHCA_DEVICE_PEER_MAPPINGS_H

#include "emulator/device/keys.h"

struct shca_peer_mapping {
	uint64_t serial; /* of the exported range */
	uint64_t addr;	 /* of its first byte, in its owner */
	uint64_t length; /* 0 if the range cannot be mapped */
	char *base;
	bool can_fault; /* an access may raise SIGBUS */
	uint16_t owner;
	uint8_t export;
	SLIST_ENTRY(shca_peer_mapping) link;
};

/* Maps @export, numbered as in struct shca_key, unless it is mapped or cannot be mapped now. */
void shca_peer_mapping_open(struct shca_proc *proc, uint16_t owner, uint8_t export) SHCA_COLD;

static inline uint8_t shca_export_of(const struct shca_proc *proc, uint32_t region)
{
	return proc->peer_mappings
		       ? shca_load_relaxed(&shca_key_entry(proc->fabric, region)->export)
		       : 0;
}

/* Returns the peer mapping of the process @owner's @region, if there is one. */
static inline const struct shca_peer_mapping *
shca_peer_mapping_find(struct shca_proc *proc, uint16_t owner, uint32_t region)
{
	uint8_t export = shca_export_of(proc, region);
	const struct shca_peer_mapping *mapping =
		export ? atomic_load(&proc->peer_mappings[owner][export - 1]) : NULL;

	if (!mapping ||
	    mapping->serial != atomic_load(&proc->fabric->process[owner].export[export - 1].serial))
		return NULL;
	return mapping;
}

/* Likewise, but only if this thread can use it. */
static inline const struct shca_peer_mapping *
shca_peer_mapping_known(struct shca_proc *proc, uint16_t owner, uint32_t region)
{
	const struct shca_peer_mapping *mapping = shca_peer_mapping_find(proc, owner, region);

	return mapping && mapping->can_fault && !shca_survives_faults(proc) ? NULL : mapping;
}

/* Likewise, but makes the peer mapping if need be, and so may allocate. */
static inline const struct shca_peer_mapping *shca_peer_mapping_of(struct shca_proc *proc,
								   uint16_t owner, uint32_t region)
{
	const struct shca_peer_mapping *mapping = shca_peer_mapping_known(proc, owner, region);

	if (mapping || !shca_export_of(proc, region))
		return mapping;
	shca_peer_mapping_open(proc, owner, shca_export_of(proc, region));
	return shca_peer_mapping_known(proc, owner, region);
}

/* Translates an address of the owner. Returns NULL if @mapping is NULL or lacks any byte. */
static inline char *shca_peer_mapping_at(const struct shca_peer_mapping *mapping, uint64_t addr,
					 uint64_t length)
{
	if (!mapping || addr - mapping->addr >= mapping->length ||
	    length > mapping->length - (addr - mapping->addr))
		return NULL;
	return mapping->base + (addr - mapping->addr);
}

/* Lets this process use peer mappings. Returns 0 or ENOMEM. */
int shca_peer_mappings_enable(struct shca_proc *proc);
/* Unmaps the mappings whose exported range or owner is gone. Not in an access section. */
void shca_peer_mappings_sweep(struct shca_proc *proc);
void shca_peer_mappings_destroy(struct shca_proc *proc);

/* The owner has withdrawn @export: asks each process that has mapped it to sweep. */
void shca_peer_mappings_recall(struct shca_proc *proc, struct shca_export *export);

#endif
