/* Of a thread that is held up in a guarded copy, others can tell exactly what it has stored. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "emulator/device/guarded.h"
#include "emulator/device/section.h"
#include "emulator/runtime/system.h"
#include "tests/lib/sequences.h"

#define STOPS 1000
#define LENGTH 1007 /* takes units of every size that a body has */

/* The copier counts on from copy to copy, and changes every byte in each. */
struct scene {
	struct shca_hazard hazard;
	_Atomic uint32_t cancelled, resumed;
	uint8_t from[2][LENGTH], to[LENGTH];
};

static void stop_in_handler(SHCA_UNUSED int number, SHCA_UNUSED siginfo_t *info, void *context)
{
	shca_guarded_recover(context, false);
	raise(SIGSTOP);
}

static _Noreturn void copy_for_ever(struct scene *scene)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		uint64_t stored = scene->hazard.progress.stored;
		uint32_t done = stored % LENGTH;

		if (shca_guarded_copy_own(&scene->hazard, scene->to,
					  scene->from[stored / LENGTH % 2], LENGTH, &done,
					  true) != SHCA_GUARDED_DISARMED)
			continue;
		for (scene->cancelled++; scene->resumed != scene->cancelled;)
			usleep(10);
	}
}

static void assert_stored(const struct scene *scene, uint64_t stored)
{
	size_t copy = stored / LENGTH % 2, done = stored % LENGTH;

	assert_memory_equal(scene->to, scene->from[copy], done);
	assert_memory_equal(scene->to + done, scene->from[!copy] + done, LENGTH - done);
}

static void hold_up_often(int number)
{
	struct scene *scene = mmap(NULL, sizeof(*scene), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned int uncounted = 0;
	struct shca_system system;
	pid_t copier;

	assert_ptr_not_equal(scene, MAP_FAILED);
	shca_system_init(&system, NULL, NULL);
	memset(scene->from[0], 1, LENGTH);
	scene->hazard.own_copy = 1;
	assert_int_equal(sigaction(SIGUSR1,
				   &(struct sigaction){ .sa_sigaction = stop_in_handler,
							.sa_flags = SA_SIGINFO },
				   NULL),
			 0);
	copier = fork();
	assert_true(copier >= 0);
	if (!copier)
		copy_for_ever(scene);
	scene->hazard.tid = copier;
	for (uint32_t stop = 1; stop <= STOPS; stop++) {
		uint64_t stored;

		usleep(100);
		assert_int_equal(kill(copier, number), 0);
		assert_int_equal(waitpid(copier, NULL, WUNTRACED), copier);
		if (!system.ops.stopped_at(copier))
			skip(); /* The system keeps even a parent from tracing. */
		shca_hazard_disarm(&scene->hazard);
		assert_true(shca_guarded_progress(&scene->hazard, system.ops.stopped_at, &stored));
		assert_stored(scene, stored);
		uncounted += stored != scene->hazard.progress.stored;

		assert_int_equal(kill(copier, SIGCONT), 0);
		while (scene->cancelled != stop)
			usleep(10);
		assert_stored(scene, stored);
		assert_int_equal(scene->hazard.progress.stored, stored);
		scene->hazard.own_copy = 1;
		scene->resumed = stop;
	}
	if (number == SIGSTOP)
		printf("%u of %d stops came between a store and its count\n", uncounted, STOPS);
	kill(copier, SIGKILL);
	waitpid(copier, NULL, 0);
}

static void the_count_is_exact_wherever_the_thread_stops(SHCA_UNUSED void **state)
{
	hold_up_often(SIGSTOP);
}

static void the_count_is_exact_wherever_a_handler_comes(SHCA_UNUSED void **state)
{
	hold_up_often(SIGUSR1);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_count_is_exact_wherever_the_thread_stops),
		cmocka_unit_test(the_count_is_exact_wherever_a_handler_comes),
	};

	return shca_has_sequences() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
