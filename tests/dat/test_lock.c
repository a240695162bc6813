/* The data path's lock, whose bypass the other tests are mostly too short to open. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/membarrier.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cmocka.h>

#include "dat/common/lock.h"

#define INTRUDERS 2
#define INTRUSIONS 300

struct shared {
	struct shca_dat_fast_lock lock;
	volatile unsigned long count; /* under the lock */
	atomic_int intruders;
};

static bool add_one(struct shared *shared)
{
	struct shca_dat_held held = shca_dat_fast_enter(&shared->lock);

	shared->count++;
	shca_dat_fast_leave(held);
	return held.bypassed;
}

static bool gets_the_bypass(struct shared *shared)
{
	for (int i = 0; i < SHCA_DAT_STREAK; i++)
		add_one(shared);
	return add_one(shared);
}

static void become_favourite(struct shared *shared)
{
	shca_dat_fast_init(&shared->lock);
#ifdef __SANITIZE_THREAD__
	assert_false(gets_the_bypass(shared));
	skip();
#endif
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0))
		skip();
	assert_true(gets_the_bypass(shared));
	shared->count = 0;
}

static void *intrude_once(void *shared)
{
	return add_one(shared) ? shared : NULL;
}

static void another_thread_waits_for_the_favourite_to_leave(void **state)
{
	static struct shared shared;
	pthread_t other;
	void *bypassed;

	(void)state;
	become_favourite(&shared);

	struct shca_dat_held held = shca_dat_fast_enter(&shared.lock);

	assert_int_equal(pthread_create(&other, NULL, intrude_once, &shared), 0);
	while (shared.lock.bypass)
		usleep(100);
	usleep(20000);
	assert_int_equal(shared.count, 0);
	shca_dat_fast_leave(held);
	pthread_join(other, &bypassed);
	assert_null(bypassed);
	assert_int_equal(shared.count, 1);
	assert_false(add_one(&shared));
	assert_true(gets_the_bypass(&shared));
}

static void *try_for_the_bypass(void *shared)
{
	return gets_the_bypass(shared) ? shared : NULL;
}

static void there_is_never_a_second_favourite(void **state)
{
	static struct shared shared;
	pthread_t other;
	void *bypassed;

	(void)state;
	become_favourite(&shared);
	assert_int_equal(pthread_create(&other, NULL, try_for_the_bypass, &shared), 0);
	pthread_join(other, &bypassed);
	assert_null(bypassed);
}

static void *intrude_on_each_bypass(void *argument)
{
	struct shared *shared = argument;

	for (int i = 0; i < INTRUSIONS; i++) {
		while (!shared->lock.bypass)
			usleep(10);
		add_one(shared);
	}
	shared->intruders--;
	return NULL;
}

static void no_update_is_lost_while_the_bypass_opens_and_closes(void **state)
{
	static struct shared shared = { .intruders = INTRUDERS };
	pthread_t others[INTRUDERS];
	unsigned long mine = 0;

	(void)state;
	become_favourite(&shared);
	for (int i = 0; i < INTRUDERS; i++)
		assert_int_equal(pthread_create(&others[i], NULL, intrude_on_each_bypass, &shared),
				 0);
	for (; shared.intruders; mine++)
		add_one(&shared);
	for (int i = 0; i < INTRUDERS; i++)
		pthread_join(others[i], NULL);
	assert_int_equal(shared.count, mine + (unsigned long)INTRUDERS * INTRUSIONS);
}

static bool refuse_membarrier(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { sizeof(rules) / sizeof(*rules), rules };

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

/* This test comes last, since the filter stays. */
static void a_late_seccomp_filter_leaves_a_plain_mutex(void **state)
{
	static struct shared shared;
	pthread_t other;

	(void)state;
	become_favourite(&shared);
	if (!refuse_membarrier())
		skip();
	assert_int_equal(pthread_create(&other, NULL, intrude_once, &shared), 0);
	pthread_join(other, NULL);
	assert_int_equal(shared.count, 1);
	assert_false(gets_the_bypass(&shared));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(another_thread_waits_for_the_favourite_to_leave),
		cmocka_unit_test(there_is_never_a_second_favourite),
		cmocka_unit_test(no_update_is_lost_while_the_bypass_opens_and_closes),
		cmocka_unit_test(a_late_seccomp_filter_leaves_a_plain_mutex),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
