#include "emulator/device/peer_mappings.h"

#include <errno.h>
#include <stdlib.h>

#include "emulator/device/section.h"

int shca_peer_mappings_enable(struct shca_proc *proc)
{
	proc->peer_mappings = calloc(SHCA_MAX_PROCESSES, sizeof(*proc->peer_mappings));
	return proc->peer_mappings ? 0 : ENOMEM;
}

static struct shca_export *export_of(struct shca_proc *proc,
				     const struct shca_peer_mapping *mapping)
{
	return &proc->fabric->process[mapping->owner].export[mapping->export - 1];
}

static bool is_current(struct shca_proc *proc, const struct shca_peer_mapping *mapping)
{
	return atomic_load(&export_of(proc, mapping)->serial) == mapping->serial &&
	       shca_process_is_alive(&proc->fabric->process[mapping->owner]);
}

static void ask_to_sweep(struct shca_proc *proc, struct shca_shared_proc *process)
{
	if (!atomic_exchange(&process->has_stale_mappings, true))
		proc->system->wake(proc, process);
}

static void fill(struct shca_proc *proc, struct shca_peer_mapping *mapping)
{
	struct shca_export *export = export_of(proc, mapping);
	const struct shca_shared_proc *owner = &proc->fabric->process[mapping->owner];
	struct shca_exported_range range;

	atomic_fetch_or(&export->mappers[proc->index / 64], 1ULL << proc->index % 64);
	range = export->range;
	atomic_thread_fence(memory_order_acquire);
	if (!is_current(proc, mapping) || owner->pid_space != proc->self->pid_space)
		return;
	mapping->base = proc->system->map_export(owner, &range, &mapping->can_fault);
	mapping->addr = range.addr;
	mapping->length = mapping->base ? range.length : 0;
}

static void open_locked(struct shca_proc *proc, uint16_t owner, uint8_t export)
{
	uint64_t serial = atomic_load(&proc->fabric->process[owner].export[export - 1].serial);
	struct shca_peer_mapping *mapping = atomic_load(&proc->peer_mappings[owner][export - 1]);

	if (!serial || (mapping && mapping->serial == serial))
		return;
	mapping = calloc(1, sizeof(*mapping));
	if (!mapping)
		return;
	*mapping = (struct shca_peer_mapping){ .serial = serial, .owner = owner, .export = export };
	fill(proc, mapping);
	SLIST_INSERT_HEAD(&proc->all_mappings, mapping, link);
	if (atomic_exchange(&proc->peer_mappings[owner][export - 1], mapping) ||
	    !is_current(proc, mapping))
		ask_to_sweep(proc, proc->self);
}

void shca_peer_mapping_open(struct shca_proc *proc, uint16_t owner, uint8_t export)
{
	/* An access section does not wait. */
	if (pthread_mutex_trylock(&proc->mapping_lock))
		return;
	open_locked(proc, owner, export);
	pthread_mutex_unlock(&proc->mapping_lock);
}

static void free_mappings(struct shca_proc *proc, struct shca_peer_mappings *peer_mappings)
{
	while (!SLIST_EMPTY(peer_mappings)) {
		struct shca_peer_mapping *mapping = SLIST_FIRST(peer_mappings);

		SLIST_REMOVE_HEAD(peer_mappings, link);
		if (mapping->base)
			proc->system->unmap(mapping->base, mapping->length);
		free(mapping);
	}
}

void shca_peer_mappings_sweep(struct shca_proc *proc)
{
	struct shca_peer_mappings all, stale = SLIST_HEAD_INITIALIZER(stale);

	pthread_mutex_lock(&proc->mapping_lock);
	all = proc->all_mappings;
	SLIST_INIT(&proc->all_mappings);
	while (!SLIST_EMPTY(&all)) {
		struct shca_peer_mapping *mapping = SLIST_FIRST(&all);
		struct shca_peer_mapping *_Atomic *place =
			&proc->peer_mappings[mapping->owner][mapping->export - 1];

		SLIST_REMOVE_HEAD(&all, link);
		if (atomic_load(place) == mapping && !is_current(proc, mapping))
			atomic_store(place, NULL);
		SLIST_INSERT_HEAD(atomic_load(place) == mapping ? &proc->all_mappings : &stale,
				  mapping, link);
	}
	pthread_mutex_unlock(&proc->mapping_lock);
	if (!SLIST_EMPTY(&stale))
		shca_wait_for_own_readers(proc);
	free_mappings(proc, &stale);
}

void shca_peer_mappings_destroy(struct shca_proc *proc)
{
	free_mappings(proc, &proc->all_mappings);
	free((void *)proc->peer_mappings);
}

void shca_peer_mappings_recall(struct shca_proc *proc, struct shca_export *export)
{
	for (size_t word = 0; word < SHCA_ARRAY_SIZE(export->mappers); word++)
		for (uint64_t bits = atomic_exchange(&export->mappers[word], 0); bits;
		     bits &= bits - 1)
			ask_to_sweep(proc,
				     &proc->fabric->process[word * 64 + __builtin_ctzll(bits)]);
}
