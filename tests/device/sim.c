/* The simulated fabric's processes, and the system that they are handed. */
#include "tests/device/sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "emulator/config/profiles.h"
#include "emulator/device/fast_path.h"
#include "emulator/device/guarded.h"
#include "emulator/device/keys.h"

#define LID 2
#define FABRIC_SIZE ((SHCA_FIRST_ARENA + SIM_PROCS) * SHCA_ARENA_SIZE)
#define MAPPED_SIZE (FABRIC_SIZE + SIM_PROCS * SIM_MEMORY)

static uint64_t now(const struct shca_proc *proc)
{
	return sim_proc_of(proc)->sim->now;
}

static int32_t thread_id(void)
{
	return 1;
}

static struct sim *checked_sim;

static void observe(struct sim *sim)
{
	if (sim->observe)
		sim->observe(sim->observer);
}

/* Only --check gives way without waiting for something. */
static void yield(void)
{
	if (!checked_sim) {
		fail_msg("the device waits for another thread, but there is none");
		return;
	}
	checked_sim->now += 10 * SIM_US;
	observe(checked_sim);
}

static uint64_t run_time(SHCA_UNUSED int32_t tid)
{
	return checked_sim->now;
}

/* sim_step() looks at every process anyway. */
static void wake(SHCA_UNUSED struct shca_proc *proc,
		 SHCA_UNUSED const struct shca_shared_proc *process)
{
}

static void *map_arena(struct shca_proc *proc, uint32_t arena)
{
	return (char *)proc->fabric + arena * SHCA_ARENA_SIZE;
}

static void unmap(SHCA_UNUSED void *base, SHCA_UNUSED size_t size)
{
}

static void discard(void *pages, size_t size)
{
	memset(pages, 0, size);
}

static bool begin_cover(SHCA_UNUSED uint64_t *mask)
{
	return false;
}

static bool is_mapped(SHCA_UNUSED struct iovec range, SHCA_UNUSED bool writable)
{
	return true;
}

static void journal(struct shca_proc *proc, enum shca_level level, SHCA_UNUSED const char *call,
		    const char *text)
{
	struct sim *sim = sim_proc_of(proc)->sim;

	sim->causes[level]++;
	snprintf(sim->last_cause, sizeof(sim->last_cause), "%s", text);
}

static const struct shca_system_ops system_ops = {
	.now = now,
	.thread_id = thread_id,
	.yield = yield,
	.run_time = run_time,
	.wake = wake,
	.map_arena = map_arena,
	.unmap = unmap,
	.discard = discard,
	.is_mapped = is_mapped,
	.survives_faults = shca_guarded_is_available,
	.begin_cover = begin_cover,
	.journal = journal,
};

static void count_event(struct shca_local *local, SHCA_UNUSED enum ibv_event_type event)
{
	sim_proc_of(local->proc)->sim->events++;
}

/* SplitMix64. */
uint32_t sim_draw(struct sim *sim, uint32_t bound)
{
	uint64_t bits = sim->random += 0x9e3779b97f4a7c15ULL;

	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
	return (bits ^ bits >> 31) % bound;
}

static uint32_t register_memory(struct sim_proc *own, uint32_t key_flags)
{
	uint32_t key = shca_key_create(&own->proc, SHCA_KEY_REGION, 0) | key_flags;

	shca_key_grant(&own->proc, key,
		       &(struct shca_grant){ .iova = (uintptr_t)own->memory,
					     .addr = (uintptr_t)own->memory,
					     .length = SIM_MEMORY,
					     .pd = own->pd,
					     .access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND |
						       SHCA_ACCESS_REMOTE });
	return key;
}

static uint32_t rkey_of(struct sim_proc *own, uint32_t key)
{
	return key ^ shca_key_entry(own->proc.fabric, key)->flip;
}

static void start_checking(struct sim_proc *own, uint64_t checks)
{
	static struct shca_settings settings = { .check = true };
	struct shca_error error;

	settings.seed = own->sim->random;
	/* The observer looks at buffers that the device owns. */
	settings.skipped_checks = ~checks | SHCA_CHECK_BIT(SHCA_EARLY_ACCESS);
	own->instruments = calloc(1, sizeof(*own->instruments));
	assert_non_null(own->instruments);
	assert_int_equal(shca_instruments_start(own->instruments, &own->proc, &settings, &error),
			 0);
}

/* Does what the agent and the runtime do for a process, and opens the device in it. */
static void start_proc(struct sim *sim, uint16_t index, uint64_t checks)
{
	struct sim_proc *own = &sim->proc[index - 1];
	struct shca_shared_proc *shared = &sim->fabric->process[index];

	shared->state = SHCA_PROCESS_LIVE;
	shared->serial = shared->pid = shared->life.__data.__lock = index;
	shared->guard = (uintptr_t)own;
	sim->fabric->processes_used = index + 1;
	own->sim = sim;
	own->memory = (uint8_t *)sim->fabric + FABRIC_SIZE + (size_t)(index - 1) * SIM_MEMORY;
	assert_int_equal(shca_proc_init(&own->proc, sim->fabric, index, &system_ops, &sim_link), 0);
	own->pd = shca_proc_new_domain(&own->proc);
	if (checks)
		start_checking(own, checks);
	own->key = register_memory(own, 0);
	own->rkey = rkey_of(own, own->key);
	own->relaxed_rkey = rkey_of(own, register_memory(own, SHCA_KEY_RELAXED));
	own->cq.local.raise = count_event;
	assert_int_equal(shca_cq_create(&own->cq, &own->proc, 0, 2 * SIM_QPS * SIM_DEPTH, false),
			 0);
}

struct sim *sim_create_checked(uint64_t seed, uint64_t checks)
{
	static struct shca_device device = { .name = "softhca0", .port_count = 1 };
	static const struct shca_port port = {
		.number = 1,
		.setup = { .state = IBV_PORT_ACTIVE, .max_mtu = 4096, .active_mtu = 4096 },
		.lid = LID,
		.pkey = { 0xffff },
	};
	struct sim *sim = calloc(1, sizeof(*sim));
	struct shca_error error = { "" };

	assert_non_null(sim);
	if (!device.profile.max_qp) {
		struct shca_card card;

		assert_int_equal(shca_card_load("generic", &card, &error, &error), 0);
		device.profile = card.profile;
	}
	sim->now = SIM_MS;
	sim->random = seed;
	sim->fabric = mmap(NULL, MAPPED_SIZE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_ptr_not_equal(sim->fabric, MAP_FAILED);
	madvise(sim->fabric, MAPPED_SIZE, MADV_NOHUGEPAGE);
	sim->fabric->device_count = sim->fabric->port_count = 1;
	memcpy(sim->fabric->port, &port, sizeof(port));
	memcpy(sim->fabric->device, &device, sizeof(device));
	for (uint16_t index = 1; index <= SIM_PROCS; index++)
		start_proc(sim, index, checks);
	checked_sim = checks ? sim : NULL;
	return sim;
}

struct sim *sim_create(uint64_t seed)
{
	return sim_create_checked(seed, 0);
}

void sim_destroy(struct sim *sim)
{
	sim_link_clear(sim);
	for (struct sim_proc *own = sim->proc; own < sim->proc + SIM_PROCS; own++) {
		for (size_t i = 0; i < own->qp_count; i++)
			shca_qp_destroy(&own->qp[i]);
		if (own->instruments) {
			shca_check_cq_ends(&own->cq);
			shca_instruments_stop(own->instruments);
		}
		assert_null(own->proc.timers);
		shca_cq_destroy(&own->cq);
		shca_proc_destroy(&own->proc);
		free(own->instruments);
	}
	munmap(sim->fabric, MAPPED_SIZE);
	free(sim);
}

static struct shca_qp *create_qp(struct sim_proc *own)
{
	struct shca_qp *qp = &own->qp[own->qp_count++];
	struct shca_qp_spec spec = { .type = IBV_QPT_RC,
				     .pd = own->pd,
				     .send_cq = &own->cq,
				     .recv_cq = &own->cq,
				     .cap = { SIM_DEPTH, SIM_DEPTH, 2, 1, 64 } };

	qp->local.raise = count_event;
	assert_int_equal(shca_qp_create(qp, &own->proc, &spec), 0);
	return qp;
}

static void bring_up(struct shca_qp *qp, const struct shca_qp *peer, struct ibv_qp_attr attr)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};

	attr.port_num = attr.ah_attr.port_num = 1;
	attr.ah_attr.dlid = LID;
	attr.qp_access_flags = SHCA_ACCESS_REMOTE;
	attr.dest_qp_num = peer->local.number;
	attr.rq_psn = attr.sq_psn;
	attr.max_dest_rd_atomic = attr.max_rd_atomic;
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		assert_int_equal(shca_qp_modify(qp, &attr, IBV_QP_STATE | masks[attr.qp_state]), 0);
}

void sim_connect(struct sim_proc *a, struct sim_proc *b, struct ibv_qp_attr attr,
		 struct shca_qp *qps[2])
{
	qps[0] = create_qp(a);
	qps[1] = create_qp(b);
	bring_up(qps[0], qps[1], attr);
	bring_up(qps[1], qps[0], attr);
}

void sim_post_send(struct shca_qp *qp, const struct ibv_send_wr *wr)
{
	if (shca_fast_path_post(qp, wr, SHCA_FAST_PATH_ALONE))
		return;
	shca_send_begin(qp);
	assert_int_equal(shca_send_add(qp, wr, NULL), 0);
	shca_send_commit(qp);
}

void sim_post_recv(struct shca_qp *qp, uint64_t wr_id, size_t offset, uint32_t length)
{
	struct sim_proc *own = sim_proc_of(qp->local.proc);
	struct ibv_sge sge = { (uintptr_t)own->memory + offset, length, own->key };
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = &sge, .num_sge = 1 }, *bad;

	assert_int_equal(shca_qp_post_recv(qp, &wr, &bad), 0);
}

/* The kernel marks the mutex at a death. */
void sim_kill(struct sim_proc *proc)
{
	proc->dead = true;
	proc->proc.self->life.__data.__lock = 0;
}

bool sim_step(struct sim *sim, uint64_t limit)
{
	uint64_t next = sim_link_next(sim);
	struct shca_proc *due = NULL;

	for (struct sim_proc *own = sim->proc; own < sim->proc + SIM_PROCS; own++) {
		if (own->dead)
			continue;
		shca_proc_serve_pending(&own->proc);
		if (own->proc.timers && own->proc.timers->deadline < next) {
			next = own->proc.timers->deadline;
			due = &own->proc;
		}
	}
	if (next >= limit)
		return false;
	sim->now = shca_max(sim->now, next);
	if (due)
		shca_proc_run_timers(due);
	else
		sim_link_deliver(sim);
	return true;
}

void sim_pass_time(struct sim *sim, uint64_t time)
{
	uint64_t end = sim->now + time;

	while (sim_step(sim, end))
		observe(sim);
	sim->now = shca_max(sim->now, end);
}

bool sim_poll(struct sim_proc *own, struct ibv_wc *wc)
{
	int got = shca_cq_poll(&own->cq, 1, wc, NULL);

	shca_check_polled(&own->cq, wc, got);
	observe(own->sim);
	return got;
}
