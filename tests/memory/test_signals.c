/* softhca's handler for faults stands in front of the program's, which must not notice. */
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "emulator/base/base.h"
#include "tests/memory/memory.h"

#define HANDLED 77

struct kernel_action {
	void *handler;
	unsigned long flags;
	void *restorer;
	uint64_t mask;
};

static volatile uint8_t *forbidden;
static volatile sig_atomic_t calls;

/* On the socket link, the library thread makes a copy during the sleep. */
static void use_device(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	shca_assert_delivers(&f->a, &f->b);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	usleep(20000);
	shca_expect(&f->a, IBV_WC_SUCCESS);
}

static void set_action(int number, void *handler, int flags, int blocked)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };

	if (blocked)
		sigaddset(&action.sa_mask, blocked);
	assert_int_equal(sigaction(number, &action, NULL), 0);
}

static void leave(SHCA_UNUSED int number)
{
	_exit(HANDLED);
}

static void count(SHCA_UNUSED int number)
{
	calls++;
}

/* ---- How a program ends ---- */

static void fault(struct shca_fixture *f)
{
	use_device(f);
	*forbidden = 1;
}

static void fault_with_early_handler(struct shca_fixture *f)
{
	signal(SIGSEGV, leave);
	fault(f);
}

static void fault_with_late_handler(struct shca_fixture *f)
{
	use_device(f);
	sysv_signal(SIGSEGV, leave);
	*forbidden = 1;
}

static void fault_while_ignored(struct shca_fixture *f)
{
	signal(SIGSEGV, SIG_IGN);
	fault(f);
}

static void fault_in_child(struct shca_fixture *f)
{
	int status;

	use_device(f);
	signal(SIGSEGV, leave);
	if (!fork())
		*forbidden = 1;
	wait(&status);
	_exit(WEXITSTATUS(status));
}

/* As Python's subprocess does. The child shares this process's memory, but not its actions. */
static void fault_after_child_has_reset(struct shca_fixture *f)
{
	use_device(f);
	signal(SIGSEGV, leave);
	if (!vfork()) {			  /* NOLINT(*vfork,*Vfork) */
		signal(SIGSEGV, SIG_DFL); /* NOLINT(*Vfork) */
		_exit(0);
	}
	*forbidden = 1;
}

static void return_once(SHCA_UNUSED int number)
{
	struct sigaction action;

	if (calls++ || sigaction(SIGSEGV, NULL, &action) || action.sa_handler != SIG_DFL)
		_exit(1);
}

static void fault_with_handler_for_once(struct shca_fixture *f)
{
	set_action(SIGSEGV, return_once, SA_RESETHAND, 0);
	fault(f);
}

static int recurse(const volatile char *above)
{
	volatile char frame[1024] = { *above };

	return calls ? 0 : recurse(frame) + frame[1];
}

static void overflow_stack(struct shca_fixture *f)
{
	use_device(f);
	setrlimit(RLIMIT_STACK, &(struct rlimit){ SHCA_MIB, SHCA_MIB });
	recurse("");
}

static void overflow_with_second_stack(struct shca_fixture *f)
{
	assert_int_equal(
		sigaltstack(&(stack_t){ .ss_sp = shca_map(f, SHCA_MIB), .ss_size = SHCA_MIB },
			    NULL),
		0);
	set_action(SIGSEGV, leave, SA_ONSTACK, 0);
	overflow_stack(f);
}

static void raise_bus_error(struct shca_fixture *f)
{
	use_device(f);
	raise(SIGBUS);
}

static void be_killed(struct shca_fixture *f)
{
	use_device(f);
	kill(getpid(), SIGSEGV);
}

static void execute_and_be_killed(void)
{
	unsetenv("LD_PRELOAD"); /* a sanitizer would bring a handler */
	execl("/bin/sh", "sh", "-c", "kill -SEGV $$; exit 77", NULL);
}

static void ignore_across_exec(struct shca_fixture *f)
{
	use_device(f);
	signal(SIGSEGV, SIG_IGN);
	kill(getpid(), SIGSEGV);
	execute_and_be_killed();
}

static void handle_across_exec(struct shca_fixture *f)
{
	use_device(f);
	signal(SIGSEGV, leave);
	execute_and_be_killed();
}

static const struct ending {
	const char *name;
	void (*run)(struct shca_fixture *f);
	int signal; /* or 0 for an exit with HANDLED */
} endings[] = {
	{ "a fault", fault, SIGSEGV },
	{ "a fault with an early handler", fault_with_early_handler, 0 },
	{ "a fault with a late handler", fault_with_late_handler, 0 },
	{ "an ignored fault", fault_while_ignored, SIGSEGV },
	{ "a fault in a child", fault_in_child, 0 },
	{ "a fault after vfork", fault_after_child_has_reset, 0 },
	{ "SA_RESETHAND", fault_with_handler_for_once, SIGSEGV },
	{ "a stack overflow", overflow_stack, SIGSEGV },
	{ "SA_ONSTACK", overflow_with_second_stack, 0 },
	{ "raise", raise_bus_error, SIGBUS },
	{ "kill", be_killed, SIGSEGV },
	{ "SIG_IGN and exec", ignore_across_exec, 0 },
	{ "a handler and exec", handle_across_exec, SIGSEGV },
};

static void run_to_the_end(struct shca_fixture *f, SHCA_UNUSED struct shca_peer *parent)
{
	const struct ending *row = f->row;

	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	forbidden = mmap(NULL, SHCA_PAGE, PROT_NONE, SHCA_PRIVATE, -1, 0);
	row->run(f);
	_exit(0);
}

static void a_program_ends_as_it_would_without_softhca(struct shca_fixture *f)
{
	const struct ending *row = f->row;
	struct shca_peer *child = shca_fork(f, run_to_the_end);
	int status;

	assert_int_equal(waitpid(child->pid, &status, 0), child->pid);
	child->pid = 0;
	assert_int_equal(status & ~WCOREFLAG, W_EXITCODE(row->signal ? 0 : HANDLED, row->signal));
}

/* ---- What a handler sees ---- */

static sigset_t mask_in_handler;
static siginfo_t info_in_handler;
static void *frames[8];
static int frame_count;

static void mend(SHCA_UNUSED int number, siginfo_t *info, SHCA_UNUSED void *context)
{
	info_in_handler = *info;
	pthread_sigmask(SIG_BLOCK, NULL, &mask_in_handler);
	frame_count = backtrace(frames, SHCA_COUNT(frames));
	mprotect((void *)forbidden, SHCA_PAGE, SHCA_READ_WRITE);
}

static void fault_and_mend(SHCA_UNUSED struct shca_fixture *f)
{
	Dl_info library;

	backtrace(frames, 1); /* The first call loads a library. */
	for (int defers = 0; defers < 2; defers++) {
		forbidden = mmap(NULL, SHCA_PAGE, PROT_NONE, SHCA_PRIVATE, -1, 0);
		set_action(SIGSEGV, mend, SA_SIGINFO | (defers ? 0 : SA_NODEFER), SIGUSR2);
		errno = EDOM;
		forbidden[5] = 1;
		atomic_signal_fence(memory_order_seq_cst);
		assert_int_equal(errno, EDOM);
		assert_ptr_equal(info_in_handler.si_addr, forbidden + 5);
		assert_int_equal(info_in_handler.si_code, SEGV_ACCERR);
		assert_int_equal(sigismember(&mask_in_handler, SIGSEGV), defers);
		assert_true(sigismember(&mask_in_handler, SIGUSR2));
		assert_false(sigismember(&mask_in_handler, SIGUSR1));
	}
	for (int i = 0; i < frame_count; i++)
		assert_false(dladdr(frames[i], &library) &&
			     strstr(library.dli_fname, "libsofthca"));
	shca_assert_delivers(&f->a, &f->b);
}

/* ThreadSanitizer gives every handler a full mask. */
static void need_own_masks(void)
{
#ifdef __SANITIZE_THREAD__
	skip();
#endif
}

static void a_handler_gets_its_mask_and_the_details_and_may_return(struct shca_fixture *f)
{
	need_own_masks();
	shca_run_alone(f, fault_and_mend);
}

/* The copy unblocks faults for a moment. */
static void send_staged(struct shca_fixture *f)
{
	shca_post_recv(&f->b, 0, 8);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void wait_for_blocked_signal(struct shca_fixture *f, SHCA_UNUSED struct shca_peer *parent)
{
	siginfo_t info;
	sigset_t set;

	signal(SIGSEGV, count);
	sigemptyset(&set);
	sigaddset(&set, SIGSEGV);
	pthread_sigmask(SIG_BLOCK, &set, NULL);
	use_device(f);
	for (int i = 0; i < 3; i++) {
		assert_int_equal(sigqueue(getpid(), SIGSEGV, (union sigval){ .sival_int = i }), 0);
		usleep(20000);
		send_staged(f);
		assert_int_equal(sigtimedwait(&set, &info, &(struct timespec){ 10, 0 }), SIGSEGV);
		assert_int_equal(info.si_value.sival_int, i);
	}
	raise(SIGSEGV);
	send_staged(f);
	assert_int_equal(calls, 0);
	pthread_sigmask(SIG_UNBLOCK, &set, NULL);
	assert_int_equal(calls, 1);
}

static void a_signal_that_the_program_blocks_stays_pending(struct shca_fixture *f)
{
	shca_join(shca_fork(f, wait_for_blocked_signal));
}

/* ---- What is read back ---- */

static struct kernel_action action_by_number(int number)
{
	struct kernel_action action;

	assert_int_equal(syscall(SYS_rt_sigaction, number, NULL, &action, sizeof(action.mask)), 0);
	return action;
}

/* libc adds a flag of its own for the restorer. */
static void assert_is_set(int number, const void *handler, int flags)
{
	struct kernel_action raw = action_by_number(number);

	assert_ptr_equal(raw.handler, handler);
	assert_int_equal((uint32_t)raw.flags & ~0x04000000U, (uint32_t)flags);
	assert_int_equal(raw.mask, 1ULL << (SIGTERM - 1));
}

static void assert_is_as_sigusr1(int number)
{
	struct kernel_action raw = action_by_number(number), plain = action_by_number(SIGUSR1);
	struct sigaction action, expected;

	assert_memory_equal(&raw, &plain, sizeof(raw));
	assert_int_equal(sigaction(number, NULL, &action), 0);
	assert_int_equal(sigaction(SIGUSR1, NULL, &expected), 0);
	assert_ptr_equal(action.sa_handler, expected.sa_handler);
	assert_int_equal(action.sa_flags, expected.sa_flags);
	assert_ptr_equal(action.sa_restorer, expected.sa_restorer);
	assert_memory_equal(&action.sa_mask, &expected.sa_mask, sizeof(raw.mask));
}

static void set_and_read_back(struct shca_fixture *f, SHCA_UNUSED struct shca_peer *parent)
{
	static const int flags[] = { 0, SA_SIGINFO | SA_ONSTACK, SA_RESETHAND | SA_NODEFER,
				     SA_RESTART };
	void *const handlers[] = { SIG_DFL, SIG_IGN, count, leave };
	struct kernel_action untouched = { 0 };

	syscall(SYS_rt_sigaction, SIGSEGV, &untouched, NULL, sizeof(untouched.mask));
	syscall(SYS_rt_sigaction, SIGUSR1, &untouched, NULL, sizeof(untouched.mask));
	use_device(f);
	assert_is_as_sigusr1(SIGSEGV);
	for (size_t i = 0; i < SHCA_COUNT(flags) * SHCA_COUNT(handlers); i++) {
		void *handler = handlers[i / SHCA_COUNT(flags)];
		struct kernel_action raw;

		set_action(SIGUSR1, handler, flags[i % SHCA_COUNT(flags)], SIGTERM);
		set_action(SIGSEGV, handler, flags[i % SHCA_COUNT(flags)], SIGTERM);
		assert_is_set(SIGUSR1, handler, flags[i % SHCA_COUNT(flags)]);
		assert_is_as_sigusr1(SIGSEGV);
		raw = action_by_number(SIGUSR1);
		assert_int_equal(syscall(SYS_rt_sigaction, SIGBUS, &raw, &raw, sizeof(raw.mask)),
				 0);
		assert_is_as_sigusr1(SIGBUS);
	}
	assert_ptr_equal(signal(SIGSEGV, SIG_DFL), leave);
	set_action(SIGTERM, count, 0, SIGSEGV);
	assert_ptr_equal(signal(SIGTERM, SIG_DFL), count);
}

static void an_action_reads_back_as_it_was_set(struct shca_fixture *f)
{
	need_own_masks();
	shca_join(shca_fork(f, set_and_read_back));
}

SHCA_ALONE(bad_arguments_are_refused_as_before)
{
	struct sigaction action = { .sa_handler = count };
	sigset_t all, blocked;

	(void)f;
	assert_true(sigaction(0, &action, NULL) && errno == EINVAL);
	assert_true(sigaction(SIGKILL, &action, NULL) && errno == EINVAL);
	assert_true(sigaction(__SIGRTMIN, &action, NULL) && errno == EINVAL);
	assert_true(syscall(SYS_rt_sigaction, SIGSEGV, 8L, NULL, 8L) && errno == EFAULT);
	memset(&all, 0xff, sizeof(all));
	assert_int_equal(pthread_sigmask(-1, &all, NULL), EINVAL);
	assert_int_equal(pthread_sigmask(SIG_SETMASK, &all, NULL), 0);
	assert_int_equal(sigprocmask(SIG_BLOCK, NULL, &blocked), 0);
	assert_true(sigismember(&blocked, SIGSEGV));
	assert_false(sigismember(&blocked, __SIGRTMIN));
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_program_ends_as_it_would_without_softhca, endings),
	SHCA_TEST(a_handler_gets_its_mask_and_the_details_and_may_return),
	SHCA_TEST(a_signal_that_the_program_blocks_stays_pending),
	SHCA_TEST(an_action_reads_back_as_it_was_set),
	SHCA_TEST(bad_arguments_are_refused_as_before),
};

SHCA_MAIN(tests)
