#include "emulator/device/section.h"

#include <stdlib.h>

#include "emulator/layout/openers.h"

/* Most access sections end sooner than a check of the reader's thread would. */
#define PATIENT_SPINS 2000

struct shca_remains {
	uint32_t object_index;
	struct shca_block block;
	SLIST_ENTRY(shca_remains) link;
};

struct shca_hazard *shca_section_begin_if_free(struct shca_proc *proc, uint64_t flags)
{
	int32_t tid = proc->system->thread_id();

	for (uint8_t i = 0; i < SHCA_HAZARDS; i++) {
		struct shca_hazard *hazard = &proc->self->hazard[i];

		shca_raise_mark(&proc->self->hazards_used, i + 1);
		if (shca_load_relaxed(&hazard->sequence) % 2 == 0 &&
		    shca_section_try(hazard, flags)) {
			shca_store_relaxed(&hazard->tid, tid);
			return hazard;
		}
	}
	return NULL;
}

/* An XRC target must respond even before the agent has heard of its owner's death. */
static bool has_live_opener(const struct shca_fabric *fabric, const struct shca_object *object)
{
	uint16_t opener = 0;

	while (shca_is_target(object) && (opener = shca_openers_next(object, opener))) {
		if (shca_process_is_alive(&fabric->process[opener]))
			return true;
	}
	return false;
}

struct shca_object *shca_section_enter(struct shca_proc *proc, struct shca_hazard *hazard,
				       enum shca_section_role role, uint32_t number)
{
	struct shca_object *object = shca_object_find(proc->fabric, number);
	uint16_t owner;

	if (!object)
		return NULL;
	owner = object->owner % SHCA_MAX_PROCESSES;
	atomic_store(&hazard->target[role], owner);
	if (atomic_load(&object->number) != number ||
	    object->kind != (role == SHCA_SECTION_QP ? SHCA_OBJECT_QP : SHCA_OBJECT_SRQ))
		return NULL;
	if (object->owner == owner && shca_process_is_alive(&proc->fabric->process[owner]))
		return object;
	return has_live_opener(proc->fabric, object) ? object : NULL;
}

/* The reader of an XRC target may have named any process that has ever had it open. */
static bool protects_this_proc(const struct shca_proc *proc, const struct shca_hazard *hazard)
{
	if (shca_unlikely(shca_load_relaxed(&proc->self->opens_targets)))
		return true;
	return atomic_load(&hazard->target[SHCA_SECTION_QP]) == proc->index ||
	       atomic_load(&hazard->target[SHCA_SECTION_SRQ]) == proc->index;
}

static bool is_held_up(struct shca_proc *proc, const struct shca_shared_proc *process,
		       const struct shca_hazard *hazard)
{
	return (process != proc->self && !shca_process_is_alive(process) &&
		!atomic_load(&hazard->iov_count)) ||
	       proc->system->is_held_up(proc, process, hazard);
}

/* Returns false if the section, or with @copy_only its copy, is held up and so has not ended. */
static bool wait_for_reader(struct shca_proc *proc, const struct shca_shared_proc *process,
			    struct shca_hazard *hazard, bool copy_only)
{
	uint64_t sequence = atomic_load(&hazard->sequence);
	uint32_t copies = atomic_load(&hazard->copies);

	copy_only &= !(sequence & SHCA_SECTION_IS_COPY);
	/* This process's own readers use its memory, whatever their target. */
	if (sequence % 2 == 0 || (copy_only && copies % 2 == 0) ||
	    (process != proc->self && !protects_this_proc(proc, hazard)))
		return true;
	shca_hazard_disarm(hazard);
	for (unsigned int spins = 0; atomic_load(&hazard->sequence) == sequence; spins++) {
		if (copy_only && atomic_load(&hazard->copies) != copies)
			break;
		if (spins < PATIENT_SPINS)
			continue;
		if (is_held_up(proc, process, hazard))
			return false;
		proc->system->yield();
	}
	return true;
}

bool shca_section_overtake(struct shca_proc *proc, uint32_t id, uint64_t sequence)
{
	const struct shca_shared_proc *process = shca_hazard_process(proc->fabric, id);
	struct shca_hazard *hazard = shca_hazard_of(proc->fabric, id);

	if (atomic_load(&hazard->sequence) != sequence)
		return true;
	if (!is_held_up(proc, process, hazard))
		return false;
	shca_hazard_disarm(hazard);
	/* The reader may have resumed, and begun a copy, just before it was disarmed. */
	return is_held_up(proc, process, hazard);
}

void shca_wait_for_own_readers(struct shca_proc *proc)
{
	for (uint32_t i = 0; i < SHCA_HAZARDS; i++) {
		_Atomic uint64_t *sequence = &proc->self->hazard[i].sequence;
		uint64_t seen = atomic_load(sequence);

		while (seen % 2 && atomic_load(sequence) == seen)
			proc->system->yield();
	}
}

static bool wait_for_process(struct shca_proc *proc, struct shca_shared_proc *process,
			     bool copy_only)
{
	uint32_t hazards = shca_min(atomic_load(&process->hazards_used), SHCA_HAZARDS);
	bool ended = true;

	for (uint32_t i = 0; i < hazards; i++)
		ended &= wait_for_reader(proc, process, &process->hazard[i], copy_only);
	return ended;
}

static bool wait_for_peers(struct shca_proc *proc, bool copy_only)
{
	uint32_t processes =
		shca_min(atomic_load(&proc->fabric->processes_used), SHCA_MAX_PROCESSES);
	bool ended = true;

	for (uint32_t i = 1; i < processes; i++)
		if (i != proc->index)
			ended &= wait_for_process(proc, &proc->fabric->process[i], copy_only);
	return ended;
}

/*
 * Returns the hazard record in which this thread was taking a handover when a signal handler came,
 * or NULL.
 */
static struct shca_hazard *interrupted_taker(struct shca_proc *proc)
{
	uint32_t id = shca_handover_taker(atomic_load(&proc->self->handover.state));
	struct shca_hazard *taker = shca_hazard_of(proc->fabric, id);

	return id && atomic_load(&taker->tid) == proc->system->thread_id() ? taker : NULL;
}

/* A peer that is held up may leave an offer. Own threads come last: one may have taken it. */
bool shca_quiesce(struct shca_proc *proc)
{
	struct shca_hazard *interrupted = interrupted_taker(proc);
	bool ended;

	/* Its requester is waiting for it, and takes it for held up without a tid. */
	if (interrupted)
		atomic_store(&interrupted->tid, 0);
	ended = wait_for_peers(proc, false);
	if (interrupted)
		atomic_store(&interrupted->tid, proc->system->thread_id());
	shca_handover_void(&proc->self->handover);
	return wait_for_process(proc, proc->self, false) && ended;
}

void shca_quiesce_copies(struct shca_proc *proc)
{
	wait_for_peers(proc, true);
	wait_for_process(proc, proc->self, true);
}

static void release(struct shca_proc *proc, const struct shca_remains *remains)
{
	if (remains->object_index)
		shca_pool_give(&proc->objects, remains->object_index);
	shca_heap_free(&proc->heap, remains->block);
}

/* An XRC target that other processes have open. */
static bool lives_on(const struct shca_proc *proc, const struct shca_remains *remains)
{
	return atomic_load(&proc->fabric->object[remains->object_index].number);
}

static void quarantine(struct shca_proc *proc, struct shca_remains *remains)
{
	pthread_mutex_lock(&proc->quarantine_lock);
	SLIST_INSERT_HEAD(&proc->quarantine, remains, link);
	pthread_mutex_unlock(&proc->quarantine_lock);
}

void shca_retire(struct shca_proc *proc, const struct shca_local *local, struct shca_block block)
{
	struct shca_remains now = { .object_index = local ? shca_object_index(local->number) : 0,
				    .block = block };
	struct shca_remains *earlier, *kept;
	bool ended;

	pthread_mutex_lock(&proc->quarantine_lock);
	earlier = SLIST_FIRST(&proc->quarantine);
	SLIST_INIT(&proc->quarantine);
	pthread_mutex_unlock(&proc->quarantine_lock);

	ended = shca_quiesce(proc);
	while (earlier) {
		struct shca_remains *remains = earlier;

		earlier = SLIST_NEXT(remains, link);
		if (ended && !lives_on(proc, remains)) {
			release(proc, remains);
			free(remains);
		} else {
			quarantine(proc, remains);
		}
	}
	if (ended && !lives_on(proc, &now)) {
		release(proc, &now);
		return;
	}
	kept = malloc(sizeof(*kept));
	if (!kept)
		return; /* The slot and block stay unused until the process leaves. */
	*kept = now;
	quarantine(proc, kept);
}

void shca_quarantine_forget(struct shca_proc *proc)
{
	while (!SLIST_EMPTY(&proc->quarantine)) {
		struct shca_remains *remains = SLIST_FIRST(&proc->quarantine);

		SLIST_REMOVE_HEAD(&proc->quarantine, link);
		free(remains);
	}
}
