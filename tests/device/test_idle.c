/* How often a thread that polls in vain gives way, on a simulated clock. */
#include "emulator/runtime/idle.h"
#include "tests/device/sim.h"

#define POLLS 1000000

static uint64_t slow_clock(SHCA_UNUSED const struct shca_proc *proc)
{
	static uint64_t time;

	return time += 3 * SIM_US;
}

static void find_no_other_thread(void)
{
}

static void a_slow_machine_does_not_pass_for_a_crowded_one(SHCA_UNUSED void **state)
{
	static struct shca_system_ops system = { .now = slow_clock, .yield = find_no_other_thread };
	static struct shca_proc proc = { .system = &system };
	int yields = 0;

	for (int i = 0; i < POLLS; i++)
		yields += shca_idle_continue(&proc, 1);
	/* A crowded thread yields after four polls, and each real preemption adds some dozens. */
	assert_in_range(yields, POLLS / 2048, POLLS / 16);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_slow_machine_does_not_pass_for_a_crowded_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
