#include "emulator/agent/procs.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/layout/openers.h"
#include "emulator/layout/traffic.h"

/* The owner of a block whose process has gone, but in which an XRC target lives on. */
#define LEFT_BEHIND SHCA_MAX_PROCESSES

static uint32_t hazards_of(const struct shca_shared_proc *process)
{
	return shca_min(process->hazards_used, SHCA_HAZARDS);
}

uint16_t shca_procs_admit(struct shca_procs *procs, int32_t pid, uint16_t node)
{
	struct shca_fabric *fabric = procs->devices->fabric;

	for (uint16_t index = 1; index < SHCA_MAX_PROCESSES; index++) {
		struct shca_shared_proc *process = &fabric->process[index];

		if (process->state != SHCA_PROCESS_FREE)
			continue;
		memset(process, 0, offsetof(struct shca_shared_proc, hazards_used));
		for (uint32_t i = 0; i < hazards_of(process); i++) {
			process->hazard[i].fast_path_requests = 0;
			process->hazard[i].handovers = 0;
		}
		shca_traffic_settle(fabric, process);
		process->pid = pid;
		process->node = node;
		process->serial = ++procs->admissions;
		if (fabric->processes_used <= index)
			fabric->processes_used = index + 1;
		process->state = SHCA_PROCESS_LIVE;
		return index;
	}
	return 0;
}

/* ---- The first step: withdrawing ---- */

static void withdraw_object(struct shca_object *object, uint16_t process, bool in_its_block)
{
	if (!object->number)
		return;
	if (shca_is_target(object) && object->qp.target.openings
		    ? shca_openers_leave(object, process)
		    : in_its_block)
		object->number = 0;
}

static void withdraw_objects(struct shca_fabric *fabric, uint16_t process)
{
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->object_block_owner); block++) {
		uint16_t owner = fabric->object_block_owner[block];

		if (owner != process && !(owner && fabric->process[process].opens_targets))
			continue;
		for (size_t i = 0; i < SHCA_OBJECTS_PER_BLOCK; i++)
			withdraw_object(&fabric->object[block * SHCA_OBJECTS_PER_BLOCK + i],
					process, owner == process);
	}
}

static void withdraw_keys(struct shca_fabric *fabric, uint16_t owner)
{
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->key_block_owner); block++) {
		if (fabric->key_block_owner[block] != owner)
			continue;
		for (size_t i = 0; i < SHCA_KEYS_PER_BLOCK; i++) {
			struct shca_key *key = &fabric->key[block * SHCA_KEYS_PER_BLOCK + i];

			key->version &= ~(uint64_t)UINT32_MAX;
			key->kind = SHCA_KEY_FREE;
		}
	}
}

static void withdraw_attachments(struct shca_fabric *fabric, uint16_t owner)
{
	for (size_t i = 0; i < SHCA_MAX_ATTACHMENTS; i++) {
		if (fabric->attachment[i].owner == owner) {
			fabric->attachment[i].qpn = 0;
			fabric->attachment[i].owner = 0;
		}
	}
}

static void give_back_device_memory(struct shca_fabric *fabric, struct shca_shared_proc *process)
{
	const struct shca_node *node = &fabric->node[process->node];

	for (uint32_t i = 0; i < node->device_count; i++) {
		fabric->device[node->first_device + i].dm_used -= process->dm_held[i];
		process->dm_held[i] = 0;
	}
}

static void end_own_sections(struct shca_shared_proc *process)
{
	for (uint32_t i = 0; i < hazards_of(process); i++) {
		struct shca_hazard *hazard = &process->hazard[i];

		hazard->iov_count = 0;
		hazard->target[0] = 0;
		hazard->target[1] = 0;
		if (hazard->sequence % 2)
			hazard->sequence++;
	}
}

/* Returns the record's odd `sequence` if its access section targets @proc; else 0. */
static uint64_t section_for(const struct shca_hazard *hazard, uint16_t proc)
{
	uint64_t sequence = hazard->sequence;

	return sequence % 2 && (hazard->target[0] == proc || hazard->target[1] == proc) ? sequence
											: 0;
}

/* The dead process's pid may be reused, so copies that have not begun must fail. */
static void cancel_copies(struct shca_hazard *hazard)
{
	uint32_t count = shca_min(hazard->iov_count, SHCA_HAZARD_IOVS);

	for (uint32_t i = 0; i < count; i++)
		__atomic_store_n(&hazard->iov[i].iov_base, NULL, __ATOMIC_SEQ_CST);
}

static void note_hazards(struct shca_procs *procs, uint16_t proc)
{
	struct shca_fabric *fabric = procs->devices->fabric;

	for (uint32_t index = 1; index < fabric->processes_used; index++) {
		for (uint32_t i = 0; i < hazards_of(&fabric->process[index]); i++) {
			struct shca_hazard *hazard = &fabric->process[index].hazard[i];
			uint64_t sequence = section_for(hazard, proc);

			if (!sequence)
				continue;
			cancel_copies(hazard);
			if (procs->awaited[proc])
				procs->awaited[proc][index][i] = sequence;
		}
	}
}

void shca_procs_withdraw(struct shca_procs *procs, uint16_t index)
{
	struct shca_fabric *fabric = procs->devices->fabric;
	struct shca_shared_proc *process = &fabric->process[index];

	process->state = SHCA_PROCESS_DEAD;
	withdraw_objects(fabric, index);
	withdraw_keys(fabric, index);
	withdraw_attachments(fabric, index);
	give_back_device_memory(fabric, process);
	end_own_sections(process);
	procs->awaited[index] = calloc(SHCA_MAX_PROCESSES, sizeof(*procs->awaited[index]));
	note_hazards(procs, index);
}

/* ---- The second step: reclaiming ---- */

/* If there was no memory to note the readers in, any section counts, however late it began. */
static bool has_hazards(const struct shca_procs *procs, uint16_t proc)
{
	const struct shca_fabric *fabric = procs->devices->fabric;

	for (uint32_t index = 1; index < fabric->processes_used; index++) {
		for (uint32_t i = 0; i < hazards_of(&fabric->process[index]); i++) {
			const struct shca_hazard *hazard = &fabric->process[index].hazard[i];
			uint64_t awaited = procs->awaited[proc] ? procs->awaited[proc][index][i]
								: section_for(hazard, proc);

			if (awaited && hazard->sequence == awaited)
				return true;
		}
	}
	return false;
}

/* A program can close the connection behind the library's back, and go on using its queues. */
static bool lives_on(const struct shca_shared_proc *process)
{
	int life = __atomic_load_n(&process->life.__data.__lock, __ATOMIC_RELAXED);

	if (!process->uses_memory || life & FUTEX_OWNER_DIED)
		return false;
	return process->pid ? !kill(process->pid, 0) : life != 0;
}

/* An XRC target that ended with another process has to wait for that process's readers. */
static bool holds_a_target(const struct shca_fabric *fabric, size_t block, uint16_t reclaimed)
{
	const struct shca_object *first = &fabric->object[block * SHCA_OBJECTS_PER_BLOCK];

	for (const struct shca_object *at = first; at < first + SHCA_OBJECTS_PER_BLOCK; at++) {
		uint16_t owner = at->owner % SHCA_MAX_PROCESSES;

		if (shca_is_target(at) &&
		    (at->number ||
		     (owner != reclaimed && fabric->process[owner].state == SHCA_PROCESS_DEAD)))
			return true;
	}
	return false;
}

static void free_object_blocks(struct shca_fabric *fabric, uint16_t process)
{
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->object_block_owner); block++) {
		_Atomic uint16_t *owner = &fabric->object_block_owner[block];

		if (*owner == process || *owner == LEFT_BEHIND)
			*owner = holds_a_target(fabric, block, process) ? LEFT_BEHIND : 0;
	}
}

static void free_key_blocks(struct shca_fabric *fabric, uint16_t process)
{
	for (size_t block = 0; block < SHCA_ARRAY_SIZE(fabric->key_block_owner); block++) {
		if (fabric->key_block_owner[block] == process)
			fabric->key_block_owner[block] = 0;
	}
}

/* A free arena must read as zeros, so an arena that cannot be emptied is put out of use. */
static void free_arenas(const struct shca_devices *devices, uint16_t owner)
{
	for (size_t i = SHCA_FIRST_ARENA; i < SHCA_MAX_ARENAS; i++) {
		int failed;

		if (devices->fabric->arena_owner[i] != owner)
			continue;
		failed = fallocate(devices->memory, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				   (off_t)(i * SHCA_ARENA_SIZE), SHCA_ARENA_SIZE);
		devices->fabric->arena_owner[i] = failed ? SHCA_MAX_PROCESSES : 0;
	}
}

static void reclaim(struct shca_procs *procs, uint16_t index)
{
	struct shca_fabric *fabric = procs->devices->fabric;

	free_arenas(procs->devices, index);
	free_object_blocks(fabric, index);
	free_key_blocks(fabric, index);
	free(procs->awaited[index]);
	procs->awaited[index] = NULL;
	fabric->process[index].state = SHCA_PROCESS_FREE;
}

bool shca_procs_reclaim(struct shca_procs *procs)
{
	const struct shca_fabric *fabric = procs->devices->fabric;
	bool waiting = false;

	for (uint32_t index = 1; index < fabric->processes_used; index++) {
		if (fabric->process[index].state != SHCA_PROCESS_DEAD)
			continue;
		if (lives_on(&fabric->process[index]) || has_hazards(procs, index))
			waiting = true;
		else
			reclaim(procs, index);
	}
	return waiting;
}

void shca_procs_destroy(struct shca_procs *procs)
{
	for (size_t i = 0; i < SHCA_MAX_PROCESSES; i++)
		free(procs->awaited[i]);
}
