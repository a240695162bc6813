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

static _Noreturn void copy_for_ever(struct scene *scene, bool in_order)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;) {
		uint64_t stored = scene->hazard.progress.stored;
		uint32_t done = stored % LENGTH;

		if (shca_guarded_copy_own(&scene->hazard, scene->to,
					  scene->from[stored / LENGTH % 2], LENGTH, &done,
					  in_order) != SHCA_GUARDED_DISARMED)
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

static struct scene *start_copier(bool in_order)
{
	struct scene *scene = mmap(NULL, sizeof(*scene), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t copier;

	assert_ptr_not_equal(scene, MAP_FAILED);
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
		copy_for_ever(scene, in_order);
	scene->hazard.tid = copier;
	return scene;
}

static void hold_up_and_disarm(struct scene *scene, int number)
{
	scene->hazard.own_copy = 1;
	scene->resumed = scene->cancelled;
	usleep(100);
	assert_int_equal(kill(scene->hazard.tid, number), 0);
	assert_int_equal(waitpid(scene->hazard.tid, NULL, WUNTRACED), scene->hazard.tid);
	shca_hazard_disarm(&scene->hazard);
}

static void resume_until_cancelled(const struct scene *scene)
{
	assert_int_equal(kill(scene->hazard.tid, SIGCONT), 0);
	while (scene->cancelled == scene->resumed)
		usleep(10);
}

static void end_copier(const struct scene *scene)
{
	kill(scene->hazard.tid, SIGKILL);
	waitpid(scene->hazard.tid, NULL, 0);
}

static void hold_up_often(int number)
{
	struct scene *scene = start_copier(true);
	unsigned int uncounted = 0;
	struct shca_system system;

	shca_system_init(&system, NULL, NULL);
	for (int stop = 0; stop < STOPS; stop++) {
		uint64_t stored;

		hold_up_and_disarm(scene, number);
		if (!system.ops.stopped_at(scene->hazard.tid))
			skip(); /* The system keeps even a parent from tracing. */
		assert_true(shca_guarded_progress(&scene->hazard, system.ops.stopped_at, &stored));
		assert_stored(scene, stored);
		uncounted += stored != scene->hazard.progress.stored;

		resume_until_cancelled(scene);
		assert_stored(scene, stored);
		assert_int_equal(scene->hazard.progress.stored, stored);
	}
	if (number == SIGSTOP)
		printf("%u of %d stops came between a store and its count\n", uncounted, STOPS);
	end_copier(scene);
}

static void a_copy_in_any_order_ends_where_the_thread_is_held_up(SHCA_UNUSED void **state)
{
	struct scene *scene = start_copier(false);
	uint8_t seen[LENGTH];

	for (int stop = 0; stop < STOPS; stop++) {
		hold_up_and_disarm(scene, stop % 2 ? SIGSTOP : SIGUSR1);
		memcpy(seen, scene->to, LENGTH);
		resume_until_cancelled(scene);
		assert_memory_equal(scene->to, seen, LENGTH);
		assert_stored(scene, scene->hazard.progress.stored);
	}
	end_copier(scene);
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
		cmocka_unit_test(a_copy_in_any_order_ends_where_the_thread_is_held_up),
	};

	return shca_has_sequences() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
