/* A request whose copy is handed over has the same results as any other. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "emulator/control/memory_watch.h"
#include "tests/handover/target.h"

#define AT SHCA_RECEIVE_AT
#define ROUNDS 100
#define STOPS 200

static const struct request {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	uint32_t first_sge; /* its length, if there are two */
	unsigned int flags;
} requests[] = {
	{ "the shortest send", IBV_WR_SEND, 33, 0, 0 },
	{ "an inline send of two SGEs", IBV_WR_SEND_WITH_IMM, 64, 9, IBV_SEND_INLINE },
	{ "a send of two SGEs", IBV_WR_SEND, 4105, 9, 0 },
	{ "a long send", IBV_WR_SEND, 300001, 0, 0 },
	{ "a write of one byte", IBV_WR_RDMA_WRITE, 1, 0, 0 },
	{ "a write of two SGEs", IBV_WR_RDMA_WRITE, 16384, 1000, 0 },
	{ "a write with immediate data", IBV_WR_RDMA_WRITE_WITH_IMM, 3001, 0, 0 },
	{ "a long write", IBV_WR_RDMA_WRITE, 2 * 65536 + 3, 70000, 0 },
	{ "a read of two SGEs", IBV_WR_RDMA_READ, 3001, 7, 0 },
	{ "a long read", IBV_WR_RDMA_READ, 300001, 0, 0 },
};

/* A gap lies between two SGEs. */
static void perform(struct shca_end *end, const struct request *request)
{
	struct ibv_send_wr *wr = shca_prepare(end, request->opcode, request->length);
	uint32_t first = request->first_sge;
	uint8_t *second = end->buffer + SHCA_TARGET_SIZE / 2;
	struct ibv_sge sge[2] = { { (uintptr_t)end->buffer, first, end->mr->lkey },
				  { (uintptr_t)second, request->length - first, end->mr->lkey } };

	wr->wr.rdma.remote_addr += AT;
	wr->send_flags |= request->flags;
	if (first) {
		wr->sg_list = sge;
		wr->num_sge = 2;
		memcpy(second, end->buffer + first, sge[1].length);
		memset(end->buffer + first, 0, sge[1].length);
	}
	shca_complete(end);
	if (first)
		memcpy(end->buffer + first, second, sge[1].length);
}

/* The bytes are there when the request completes, and their neighbours are untouched. */
static void check(struct shca_fixture *f, const struct shca_target *target,
		  const struct request *request, uint32_t seed)
{
	static uint8_t bytes[SHCA_TARGET_SIZE];
	uint32_t length = request->length;

	if (request->opcode == IBV_WR_RDMA_READ) {
		shca_fill(bytes, length, seed);
		shca_poke(target, AT, bytes, length);
		f->a.buffer[length] = 0;
		perform(&f->a, request);
		assert_int_equal(memcmp(f->a.buffer, bytes, length), 0);
		assert_int_equal(f->a.buffer[length], 0);
		return;
	}
	shca_fill(f->a.buffer, length, seed);
	shca_poke(target, AT + length, "", 1);
	perform(&f->a, request);
	shca_peek(target, AT - 1, bytes, length + 2);
	assert_int_equal(memcmp(f->a.buffer, bytes + 1, length), 0);
	assert_int_equal(bytes[0] | bytes[length + 1], 0);
}

static void check_until_handed_over(struct shca_fixture *f, const struct shca_target *target,
				    const struct request *request)
{
	struct shca_wait wait = { 0 };

	for (uint32_t seed = 0; shca_status_sum("handovers") < 3;
	     shca_keep_waiting(&wait, "handovers"))
		for (int i = 0; i < ROUNDS; i++)
			check(f, target, request, seed++);
}

static void a_polling_target_makes_the_copy(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_polling_target);

	check_until_handed_over(f, &target, f->row);
}

/* This one also runs where process_vm_writev() is refused. */
static void filling_a_receive_needs_no_rights_over_the_target(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_polling_target);

	check_until_handed_over(f, &target, &requests[2]);
}

/* Adds 1 to the target's first word, which must be @count. */
static void add_one(struct shca_end *end, uint64_t count)
{
	shca_prepare(end, IBV_WR_ATOMIC_FETCH_AND_ADD, sizeof(count))->wr.atomic.compare_add = 1;
	shca_complete(end);
	assert_memory_equal(end->buffer, &count, sizeof(count));
}

static uint64_t cpu_time_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	assert_int_equal(clock_getcpuclockid(pid, &clock), 0);
	assert_int_equal(clock_gettime(clock, &time), 0);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void a_sleeping_target_attends_a_stream_and_then_sleeps_again(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_passive_peer);
	struct shca_wait stream = { 0 }, rest = { 0 };
	uint64_t count = 0, before;

	for (; !shca_status_sum("handovers"); shca_keep_waiting(&stream, "handovers"))
		for (int i = 0; i < 100 * ROUNDS; i++)
			add_one(&f->a, count++);
	do {
		shca_keep_waiting(&rest, "the target to sleep");
		before = cpu_time_of(target.peer->pid);
		usleep(20000);
	} while (cpu_time_of(target.peer->pid) != before);
}

/* ---- Trouble in the middle of a copy ---- */

static struct {
	pid_t target;
	_Atomic uint64_t rounds;
	_Atomic int stops;
	int stop, resume; /* signals */
} stopping;

/* The requester fails the test if it waits for too long. */
static void *stop_often(void *unused)
{
	for (; stopping.stops < STOPS; stopping.stops++) {
		usleep(200 + stopping.stops);
		kill(stopping.target, stopping.stop);
		for (uint64_t rounds = stopping.rounds; stopping.rounds < rounds + 4;)
			usleep(20);
		kill(stopping.target, stopping.resume);
	}
	return unused;
}

static pthread_t start_stopping(const struct shca_target *target, int stop, int resume)
{
	pthread_t thread;

	stopping.target = target->peer->pid;
	stopping.stop = stop;
	stopping.resume = resume;
	stopping.rounds = 0;
	stopping.stops = 0;
	assert_int_equal(pthread_create(&thread, NULL, stop_often, NULL), 0);
	return thread;
}

/* Without sends, which would run out of receives. */
static void serve_while_held_up(struct shca_fixture *f, shca_peer_main *run, int stop, int resume)
{
	struct shca_target target = shca_start_target(f, run);
	const struct request *request = f->row;
	pthread_t thread;

	check_until_handed_over(f, &target, request);
	thread = start_stopping(&target, stop, resume);
	for (; stopping.stops < STOPS; stopping.rounds++) {
		check(f, &target, request, stopping.rounds);
		add_one(&f->a, stopping.rounds);
	}
	assert_int_equal(pthread_join(thread, NULL), 0);
}

/* Most stops come in an atomic here, and some between its load and its store. */
static void each_atomic_is_applied_once_by_a_target_that_stops(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_polling_target);
	pthread_t thread = start_stopping(&target, SIGSTOP, SIGCONT);

	for (; stopping.stops < STOPS; stopping.rounds++)
		add_one(&f->a, stopping.rounds);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

static void a_target_that_stops_in_mid_copy_is_served(struct shca_fixture *f)
{
	serve_while_held_up(f, shca_polling_target, SIGSTOP, SIGCONT);
}

static void handle(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };

	assert_int_equal(sigaction(number, &action, NULL), 0);
}

static sigset_t resuming;

/* As a garbage collector parks a thread. Real-time signals are queued, so none is lost. */
static void park(int number)
{
	sigwait(&resuming, &number);
}

static void poll_and_park(struct shca_fixture *f, struct shca_peer *parent)
{
	sigemptyset(&resuming);
	sigaddset(&resuming, SIGRTMIN + 1);
	pthread_sigmask(SIG_BLOCK, &resuming, NULL);
	handle(SIGRTMIN, park);
	shca_polling_target(f, parent);
}

static void a_target_that_is_parked_in_mid_copy_is_served(struct shca_fixture *f)
{
	serve_while_held_up(f, poll_and_park, SIGRTMIN, SIGRTMIN + 1);
}

static const struct request one_sided[] = {
	{ "a word", IBV_WR_RDMA_WRITE, 8, 0, 0 },
	{ "a write", IBV_WR_RDMA_WRITE, 16384, 0, 0 },
	{ "a long read", IBV_WR_RDMA_READ, 131072, 0, 0 },
};

static struct shca_fixture *interrupted;

static void replace_pages(int number)
{
	(void)number;
	if (mmap(interrupted->b.buffer, SHCA_TARGET_SIZE, PROT_NONE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
		abort();
}

static void leave(int number)
{
	(void)number;
	exit(0);
}

static void poll_with_handlers(struct shca_fixture *f, struct shca_peer *parent)
{
	interrupted = f;
	handle(SIGUSR1, replace_pages);
	handle(SIGUSR2, leave);
	shca_polling_target(f, parent);
}

static void signal_target(int number)
{
	(void)number;
	kill(stopping.target, stopping.stops++ ? SIGUSR2 : SIGUSR1);
}

/* The signal comes while this thread is busy with requests. */
static void signal_soon(void)
{
	handle(SIGALRM, signal_target);
	assert_int_equal(
		setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 300 }, NULL), 0);
}

static void a_signal_handler_may_unmap_the_pages(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, poll_with_handlers);
	const struct request write = one_sided[1],
			     read = { "", IBV_WR_RDMA_READ, write.length, 0, 0 };

	check_until_handed_over(f, &target, &write);
	stopping.target = target.peer->pid;
	stopping.stops = 0;
	signal_soon();
	for (int seed = 1, after = 0; after < ROUNDS; seed++, after += stopping.stops) {
		memset(f->a.buffer, seed | 1, write.length);
		perform(&f->a, &write);
		memset(f->a.buffer, 0, write.length);
		perform(&f->a, &read);
		assert_int_equal(f->a.buffer[0], (uint8_t)(seed | 1));
		assert_int_equal(memcmp(f->a.buffer, f->a.buffer + 1, write.length - 1), 0);
	}
}

/* The exit waits for the requester, which waits for the thread that the signal has interrupted. */
static void a_signal_handler_may_exit(struct shca_fixture *f)
{
	const struct request *request = f->row;
	struct shca_target target;

	shca_make_impatient(&f->a);
	target = shca_start_target(f, poll_with_handlers);
	check_until_handed_over(f, &target, request);
	stopping.target = target.peer->pid;
	stopping.stops = 1;
	signal_soon();
	do
		shca_submit(&f->a, request->opcode, request->length);
	while (shca_poll(f->a.cq).status == IBV_WC_SUCCESS);
	shca_expect_cause(f, "is gone");
	shca_join(target.peer);
}

/* Writes of ones and of twos come in turns. */
static void leave_in_mid_copy(int number)
{
	const uint8_t *bytes = interrupted->b.buffer + AT;

	if (!memcmp(bytes, "\1\1\1\1", 4) &&
	    !memcmp(bytes + one_sided[1].length - 4, "\2\2\2\2", 4))
		leave(number);
}

/* The handler comes first in the kernel's struct sigaction. */
static void poll_with_unseen_handler(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct itimerval often = { { .tv_usec = 1000 }, { .tv_usec = 1000 } };
	uintptr_t action[4];

	interrupted = f;
	shca_open_end(&f->b); /* which sees the handlers that are there already */
	handle(SIGALRM, leave_in_mid_copy);
	assert_false(shca_call_kernel(&(struct shca_system_call){
		SYS_rt_sigaction, { SIGALRM, 0, (long)action, sizeof(uint64_t) } }));
	action[0] = (uintptr_t)leave_in_mid_copy;
	assert_false(shca_call_kernel(&(struct shca_system_call){
		SYS_rt_sigaction, { SIGALRM, (long)action, 0, sizeof(uint64_t) } }));
	assert_int_equal(setitimer(ITIMER_REAL, &often, NULL), 0);
	shca_polling_target(f, parent);
}

/* The requester cannot tell how far the copy has got, and must not keep the exit waiting. */
static void an_unseen_signal_handler_may_exit(struct shca_fixture *f)
{
	const struct request *write = &one_sided[1];
	struct shca_target target;
	int round = 0;

	shca_make_impatient(&f->a);
	target = shca_start_target(f, poll_with_unseen_handler);
	check_until_handed_over(f, &target, write);
	do {
		memset(f->a.buffer, 1 + round++ % 2, write->length);
		shca_prepare(&f->a, write->opcode, write->length)->wr.rdma.remote_addr += AT;
		shca_post(&f->a);
	} while (shca_poll(f->a.cq).status == IBV_WC_SUCCESS);
	shca_expect_cause(f, "is gone");
	shca_join(target.peer);
}

static void a_busy_source_that_was_unmapped_unseen_is_an_error(struct shca_fixture *f)
{
	struct shca_target target = shca_start_target(f, shca_polling_target);

	check_until_handed_over(f, &target, &requests[0]);
	assert_false(shca_call_kernel(
		&(struct shca_system_call){ SYS_munmap, { (long)f->a.buffer, SHCA_PAGE } }));
	usleep(100);
	shca_submit(&f->a, IBV_WR_SEND, requests[0].length);
	shca_expect(&f->a, IBV_WC_LOC_PROT_ERR);
	shca_expect_cause(f, "raw system call");
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_polling_target_makes_the_copy, requests),
	SHCA_TEST(filling_a_receive_needs_no_rights_over_the_target),
	SHCA_TEST(a_sleeping_target_attends_a_stream_and_then_sleeps_again),
	SHCA_TEST(each_atomic_is_applied_once_by_a_target_that_stops),
	SHCA_TABLE(a_target_that_stops_in_mid_copy_is_served, one_sided),
	SHCA_TABLE(a_target_that_is_parked_in_mid_copy_is_served, one_sided),
	SHCA_TEST(a_signal_handler_may_unmap_the_pages),
	SHCA_TABLE(a_signal_handler_may_exit, one_sided),
	SHCA_TEST(an_unseen_signal_handler_may_exit),
	SHCA_TEST(a_busy_source_that_was_unmapped_unseen_is_an_error),
};

SHCA_MAIN(tests)
