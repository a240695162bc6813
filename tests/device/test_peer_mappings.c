/* A QP remembers where a region is mapped, so two threads must not map it one after the other. */
#include "emulator/device/peer_mappings.h"
#include "tests/device/sim.h"

int real_trylock(pthread_mutex_t *mutex) __asm__("__real_pthread_mutex_trylock");
int late_trylock(pthread_mutex_t *mutex) __asm__("__wrap_pthread_mutex_trylock");

static struct sim *sim;
static bool is_preempted;
static int mappings_made;

static void open_first_range(void)
{
	shca_peer_mapping_open(&sim->proc[0].proc, sim->proc[1].proc.index, 1);
}

/* Another thread comes first. */
int late_trylock(pthread_mutex_t *mutex)
{
	if (is_preempted) {
		is_preempted = false;
		open_first_range();
	}
	return real_trylock(mutex);
}

static void *map_export(SHCA_UNUSED const struct shca_shared_proc *owner,
			SHCA_UNUSED const struct shca_exported_range *range, bool *can_fault)
{
	*can_fault = false;
	return sim->proc[1].memory + mappings_made++;
}

static void a_thread_that_comes_late_keeps_the_mapping_that_is_there(SHCA_UNUSED void **state)
{
	struct shca_system_ops system;
	struct shca_proc *proc;

	sim = sim_create(0);
	proc = &sim->proc[0].proc;
	system = *proc->system;
	system.map_export = map_export;
	proc->system = &system;
	assert_int_equal(shca_peer_mappings_enable(proc), 0);
	sim->proc[1].proc.self->export[0].serial = 1;
	is_preempted = true;
	open_first_range();
	assert_false(is_preempted);
	assert_int_equal(mappings_made, 1);
	sim_destroy(sim);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_thread_that_comes_late_keeps_the_mapping_that_is_there),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
