/* No write is lost while pages move, and none arrives after deregistration. */
#include <dlfcn.h>
#include <liburing.h>
#include <linux/aio_abi.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "tests/mapped/paths.h"

#define PAGES 64
#define SIZE (PAGES * SHCA_PAGE)
#define WORDS (SHCA_PAGE / sizeof(uint64_t))
#define ROUNDS 40
#define REGIONS 14
#define BUSY_REGIONS 4

/* Each page has a counter. The region leaves out the first and the last, which share its pages. */
static struct tally {
	volatile uint64_t *words;
	int pipe[2]; /* if open, the kernel writes the counters */
	uint64_t passes;
	atomic_bool started, stop;
} tally;

static void count_once(void)
{
	for (size_t page = 0; page < PAGES; page++) {
		volatile uint64_t *word = &tally.words[page * WORDS + (page ? WORDS - 1 : 0)];
		uint64_t next = *word + 1;

		if (!tally.pipe[1])
			*word = next;
		else if (write(tally.pipe[1], &next, sizeof(next)) < 0 ||
			 read(tally.pipe[0], (void *)word, sizeof(next)) < 0)
			abort();
	}
	tally.passes++;
	tally.started = true;
}

static void *count_on(void *unused)
{
	while (!tally.stop)
		count_once();
	return unused;
}

static void count_on_signal(int number)
{
	(void)number;
	count_once();
}

static void begin_tally(struct shca_fixture *f)
{
	tally.words = (uint64_t *)(void *)shca_map(f, SIZE);
	tally.passes = 0;
	tally.started = tally.stop = false;
}

static void assert_tally(void)
{
	assert_true(tally.passes > 0);
	for (size_t page = 0; page < PAGES; page++)
		assert_int_equal(tally.words[page * WORDS + (page ? WORDS - 1 : 0)], tally.passes);
}

static struct ibv_mr *register_tally(struct shca_fixture *f)
{
	return shca_register(&f->b, (void *)(tally.words + 1), SIZE - 2 * sizeof(uint64_t),
			     SHCA_ALL_RIGHTS);
}

typedef __typeof__(pthread_create) thread_starter;

static pthread_t start_counting(thread_starter *start)
{
	struct shca_wait wait = { 0 };
	pthread_t thread;

	assert_int_equal(start(&thread, NULL, count_on, NULL), 0);
	while (!tally.started)
		shca_keep_waiting(&wait, "the thread");
	return thread;
}

static void stop_counting(pthread_t thread)
{
	tally.stop = true;
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_tally();
}

/* A thread that has been joined is listed for a moment longer. */
static struct ibv_mr *register_once_alone(struct shca_fixture *f)
{
	struct shca_wait wait = { 0 };
	size_t moved = shca_count_areas("softhca-region");

	for (;;) {
		struct ibv_mr *mr = register_tally(f);

		if (shca_count_areas("softhca-region") > moved)
			return mr;
		shca_release(f, mr);
		shca_keep_waiting(&wait, "the pages to be moved");
	}
}

static const struct writer {
	const char *name;
	bool by_system_call;
} writers[] = { { "by stores", false }, { "by system calls", true } };

static void choose_writer(struct shca_fixture *f)
{
	if (((const struct writer *)f->row)->by_system_call)
		assert_int_equal(pipe(tally.pipe), 0);
}

SHCA_ALONE(a_thread_that_is_there_keeps_pages_where_they_are)
{
	pthread_t thread;

	choose_writer(f);
	begin_tally(f);
	thread = start_counting(pthread_create);
	for (int i = 0; i < ROUNDS; i++)
		shca_release(f, register_tally(f));
	shca_expect_path(register_tally(f), "copied", "other threads");
	stop_counting(thread);
}

SHCA_ALONE(a_busy_region_stays_where_it_is_beside_a_later_thread)
{
	struct ibv_mr *mr;
	pthread_t thread;

	shca_use_up_backings(f);
	begin_tally(f);
	mr = register_tally(f);
	shca_expect_path(mr, "copied", "not used enough yet");
	thread = start_counting(pthread_create);
	for (int i = 0; i < 4000; i++) {
		shca_aim(&f->a, IBV_WR_RDMA_WRITE, 8, f->a.mr, 0, mr->rkey,
			 (void *)(tally.words + WORDS));
		shca_complete(&f->a);
	}
	shca_expect_path(mr, "copied", "other threads");
	stop_counting(thread);
}

SHCA_ALONE(pages_move_back_before_a_thread_starts)
{
	struct ibv_mr *mr;
	pthread_t thread;

	choose_writer(f);
	begin_tally(f);
	mr = register_once_alone(f);
	thread = start_counting(pthread_create);
	shca_expect_path(mr, "copied", "other threads");
	shca_release(f, mr);
	stop_counting(thread);
}

/* Starts threads as libc does for timers. AddressSanitizer has to hear of them, and comes next. */
static thread_starter *unseen_starter(void)
{
	void *start = dlsym(RTLD_DEFAULT, "__interceptor_pthread_create");

	return start ? start
		     : dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "pthread_create");
}

SHCA_ALONE(a_thread_that_starts_unseen_loses_nothing_either)
{
	choose_writer(f);
	for (int i = 0; i < ROUNDS / 4; i++) {
		struct ibv_mr *mr;
		pthread_t thread;

		begin_tally(f);
		mr = register_once_alone(f);
		thread = start_counting(unseen_starter());
		if (!i)
			shca_expect_path(mr, "mapped", "moved");
		shca_release(f, mr);
		stop_counting(thread);
		assert_int_equal(madvise((void *)tally.words, SIZE, MADV_DONTNEED), 0);
		shca_assert_zeros((void *)tally.words, SIZE);
	}
}

SHCA_ALONE(a_signal_handler_loses_nothing)
{
	struct itimerval often = { { .tv_usec = 400 }, { .tv_usec = 400 } };
	struct sigaction action = { .sa_handler = count_on_signal, .sa_flags = SA_RESTART };

	choose_writer(f);
	begin_tally(f);
	assert_int_equal(sigaction(SIGALRM, &action, NULL), 0);
	assert_int_equal(setitimer(ITIMER_REAL, &often, NULL), 0);
	for (int i = 0; i < ROUNDS; i++)
		shca_release(f, register_once_alone(f));
	signal(SIGALRM, SIG_IGN);
	assert_tally();
}

SHCA_ALONE(pages_stay_where_they_are_once_the_kernel_may_write_to_them_by_itself)
{
	struct ibv_mr *earlier = shca_register_moved(f, shca_map(f, SIZE), SIZE);
	aio_context_t context = 0;

	if (syscall(SYS_io_setup, 1, &context))
		return; /* Then the kernel will not. */
	shca_expect_path(earlier, "copied", "native AIO");
	shca_expect_path(shca_register(&f->b, shca_map(f, SIZE), SIZE, SHCA_ALL_RIGHTS), "copied",
			 "native AIO");
}

/* liburing makes its system calls unseen. */
SHCA_ALONE(a_rings_fixed_buffer_outlasts_the_region_and_a_new_thread)
{
	uint8_t *pages = shca_map(f, SIZE);
	struct ibv_mr *mr = shca_register_moved(f, pages, SIZE);
	struct io_uring_cqe *done;
	struct io_uring ring;

	if (io_uring_queue_init(4, &ring, 0))
		return; /* It is refused here. */
	assert_int_equal(io_uring_register_buffers(&ring, &(struct iovec){ pages, SHCA_PAGE }, 1),
			 0);
	begin_tally(f);
	stop_counting(start_counting(pthread_create));
	shca_release(f, mr);
	assert_int_equal(pipe(tally.pipe), 0);
	assert_int_equal(write(tally.pipe[1], "hello", 6), 6);
	io_uring_prep_read_fixed(io_uring_get_sqe(&ring), tally.pipe[0], pages, 6, 0, 0);
	assert_int_equal(io_uring_submit(&ring), 1);
	assert_int_equal(io_uring_wait_cqe(&ring, &done), 0);
	assert_string_equal((char *)pages, "hello");
	io_uring_queue_exit(&ring);
}

/* Returns whether the pages are plain anonymous memory afterwards. */
static bool close_after_a_ring(struct shca_fixture *f, uint8_t *pages)
{
	struct ibv_mr *mr;
	struct io_uring ring;

	shca_init_end(&f->b, f);
	shca_open_device(&f->b);
	mr = shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS);
	if (!shca_count_areas("softhca-region"))
		return false; /* The last round's thread is still listed. */
	if (io_uring_queue_init(4, &ring, 0))
		return true; /* It is refused here. */
	shca_release(f, mr);
	io_uring_queue_exit(&ring);
	assert_true(shca_release_all(f));
	return !madvise(pages, SIZE, MADV_FREE);
}

/* The library's thread has ended by then, but may be listed for a moment longer. */
static void close_after_rings(struct shca_fixture *f, struct shca_peer *parent)
{
	struct shca_wait wait = { 0 };

	(void)parent;
	for (;; shca_keep_waiting(&wait, "the pages to return as they were")) {
		uint8_t *pages =
			mmap(NULL, SIZE, SHCA_READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		bool plain = close_after_a_ring(f, pages);

		assert_true(shca_release_all(f));
		assert_int_equal(munmap(pages, SIZE), 0);
		if (plain)
			return;
	}
}

static void pages_that_a_ring_has_held_up_return_when_the_device_closes(struct shca_fixture *f)
{
	shca_join(shca_fork(f, close_after_rings));
}

/* ---- The library's own thread ---- */

static void *page_of(const void *address)
{
	return (void *)((uintptr_t)address & -SHCA_PAGE);
}

/* The page of the mutex that pauses the thread is one that does not. */
static bool moves_for_a_moment(struct shca_fixture *f, void *pages, size_t size)
{
	size_t before = shca_count_areas("softhca-region");
	struct ibv_mr *mr = shca_register(&f->b, pages, size, SHCA_ALL_RIGHTS);
	bool moved = shca_count_areas("softhca-region") > before;

	shca_release(f, mr);
	return moved;
}

/* A registration cache rounds regions up to pages, so they take in the library's own objects. */
static void register_the_librarys_pages(struct shca_fixture *f, struct shca_peer *parent)
{
	static const char retries[] = "hw_counters/rnr_nak_retry_err";
	struct shca_wait wait = { 0 };
	uint8_t *heap_start, *heap_end;
	uint64_t before;
	int moves;

	(void)parent;
	mallopt(M_MMAP_THRESHOLD, SHCA_MIB / 4); /* so that most of them are on the heap */
	f->a.setup.attr.rnr_retry = 7;
	f->b.setup.attr.min_rnr_timer = 1;
	heap_start = page_of((char *)sbrk(0) - mallinfo2().keepcost);
	shca_pair(f, IBV_QPT_RC);
	heap_end = page_of(sbrk(0));

	/* The thread now takes the locks of the device and of the QP every 10 us. */
	shca_fill(f->a.buffer, 8, 1);
	shca_submit(&f->a, IBV_WR_SEND, 8);
	moves = moves_for_a_moment(f, page_of(f->a.qp), SHCA_PAGE) +
		moves_for_a_moment(f, page_of(f->a.cq), SHCA_PAGE);
	for (uint8_t *page = heap_start; page + 4 * SHCA_PAGE <= heap_end; page += 4 * SHCA_PAGE)
		moves += moves_for_a_moment(f, page, 4 * SHCA_PAGE);
	assert_true(moves > 0);
	before = shca_port_counter(&f->a, retries);
	while (shca_port_counter(&f->a, retries) == before)
		shca_keep_waiting(&wait, "a retry");
	shca_post_recv(&f->b, 0, 8);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, 8, 1);
}

static void the_librarys_thread_goes_on_when_its_locks_are_moved(struct shca_fixture *f)
{
	f->causes_expected = true; /* a stall, on a slow machine */
	shca_join(shca_fork(f, register_the_librarys_pages));
}

/* ---- Peers ---- */

struct target {
	void *addr;
	uint32_t rkey;
};

/* Its buffer is registered once in a way that is never mapped, and again and again so that it is.
 */
static void churn(struct shca_fixture *f, struct shca_peer *parent)
{
	struct target target;

	shca_connect_to(&f->b, parent);
	begin_tally(f);
	target.addr = (void *)tally.words;
	target.rkey =
		shca_register(&f->b, target.addr, SIZE, SHCA_ALL_RIGHTS | IBV_ACCESS_ON_DEMAND)
			->rkey;
	shca_tell(parent, &target, sizeof(target));
	shca_meet(parent);
	for (int i = 0; i < 2 * ROUNDS; i++)
		shca_release(f, register_once_alone(f));
	tally.words[1] = 1;
	shca_meet(parent);
}

static uint64_t perform_on(struct shca_fixture *f, enum ibv_wr_opcode opcode, struct target target,
			   size_t word, uint64_t value)
{
	memcpy(f->a.buffer, &value, sizeof(value));
	shca_aim(&f->a, opcode, sizeof(value), f->a.mr, 0, target.rkey,
		 (uint64_t *)target.addr + word);
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		f->a.wr.wr.atomic.compare_add = 1;
	shca_complete(&f->a);
	memcpy(&value, f->a.buffer, sizeof(value));
	return value;
}

/* Goes on until the peer sets the second word. */
static void count_in(struct shca_fixture *f, struct shca_peer *peer)
{
	struct target target;

	shca_hear(peer, &target, sizeof(target));
	shca_meet(peer);
	for (uint64_t pass = 0; !perform_on(f, IBV_WR_RDMA_READ, target, 1, 0); pass++) {
		assert_int_equal(perform_on(f, IBV_WR_ATOMIC_FETCH_AND_ADD, target, WORDS + 1, 0),
				 pass);
		for (size_t page = 0; page < PAGES; page++) {
			assert_int_equal(perform_on(f, IBV_WR_RDMA_READ, target, page * WORDS, 0),
					 pass);
			perform_on(f, IBV_WR_RDMA_WRITE, target, page * WORDS, pass + 1);
		}
	}
	shca_meet(peer);
}

static void a_peer_loses_nothing(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, churn);

	shca_connect_to(&f->a, peer);
	count_in(f, peer);
	shca_join(peer);
}

static void poll_until_moved(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	shca_use_up_backings(f);
	for (int i = 0; i < BUSY_REGIONS; i++) {
		size_t moved = shca_count_areas("softhca-region");
		struct shca_wait wait = { 0 };
		struct ibv_mr *mr;
		struct ibv_wc wc;

		begin_tally(f);
		mr = shca_register(&f->b, (void *)tally.words, SIZE, SHCA_ALL_RIGHTS);
		shca_expect_path(mr, "copied", "not used enough yet");
		shca_tell(parent, &(struct target){ mr->addr, mr->rkey }, sizeof(struct target));
		shca_meet(parent);
		while (shca_count_areas("softhca-region") == moved) {
			assert_int_equal(ibv_poll_cq(f->b.cq, 1, &wc), 0);
			shca_keep_waiting(&wait, "the pages to be moved");
		}
		shca_expect_path(mr, "mapped", "moved");
		tally.words[1] = 1;
		shca_meet(parent);
	}
}

static void nor_does_it_when_its_own_traffic_has_the_pages_moved(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, poll_until_moved);

	shca_connect_to(&f->a, peer);
	for (int i = 0; i < BUSY_REGIONS; i++)
		count_in(f, peer);
	shca_join(peer);
}

static void *sleep_for_ever(void *unused)
{
	pause();
	return unused;
}

/* Each round's region is deregistered, beside a thread, while a write through another is under way.
 */
static void deregister_beside_a_thread(struct shca_fixture *f, struct shca_peer *parent)
{
	struct ibv_mr *moved[REGIONS];
	uint8_t *pages[REGIONS];
	pthread_t thread;

	shca_connect_to(&f->b, parent);
	for (int i = 0; i < REGIONS; i++) {
		pages[i] = shca_map(f, SHCA_MIB);
		moved[i] = shca_register_moved(f, pages[i], SHCA_MIB);
	}
	assert_int_equal(unseen_starter()(&thread, NULL, sleep_for_ever, NULL), 0);
	for (int i = 0; i < REGIONS; i++) {
		struct ibv_mr *mr = shca_register(&f->b, pages[i], SHCA_MIB,
						  SHCA_ALL_RIGHTS | IBV_ACCESS_ON_DEMAND);

		shca_tell(parent, &(struct target){ pages[i], mr->rkey }, sizeof(struct target));
		usleep(i * 10);
		shca_release(f, moved[i]);
		shca_meet(parent);
		shca_assert_filled(pages[i], SHCA_MIB, 1);
	}
}

static void nor_does_it_beside_a_thread_that_started_unseen(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, deregister_beside_a_thread);
	struct target target;

	f->a.setup.buffer_size = SHCA_MIB;
	shca_connect_to(&f->a, peer);
	shca_fill(f->a.buffer, SHCA_MIB, 1);
	for (int i = 0; i < REGIONS; i++) {
		shca_hear(peer, &target, sizeof(target));
		shca_aim(&f->a, IBV_WR_RDMA_WRITE, SHCA_MIB, f->a.mr, 0, target.rkey, target.addr);
		shca_complete(&f->a);
		shca_meet(peer);
	}
	shca_join(peer);
}

static void write_until_refused(struct shca_fixture *f, struct shca_peer *parent)
{
	struct target target;
	struct ibv_wc wc;

	f->b.setup.buffer_size = SHCA_MIB;
	shca_connect_to(&f->b, parent);
	shca_fill(f->b.buffer, SHCA_MIB, 1);
	shca_hear(parent, &target, sizeof(target));
	do {
		shca_aim(&f->b, IBV_WR_RDMA_WRITE, SHCA_MIB, f->b.mr, 0, target.rkey, target.addr);
		shca_post(&f->b);
		wc = shca_poll(f->b.cq);
	} while (wc.status == IBV_WC_SUCCESS);
	assert_int_equal(wc.status, IBV_WC_REM_ACCESS_ERR);
	f->causes_expected = true;
}

/* The file stays mapped in the writer, which is nearly always in the middle of a copy. */
static void a_stopped_writer_adds_nothing_after_deregistration(struct shca_fixture *f)
{
	for (int round = 0; round < 5; round++) {
		struct shca_peer *peer = shca_fork(f, write_until_refused);
		struct shca_end *end = round ? shca_sibling(&f->a) : &f->a;
		struct shca_wait wait = { 0 };
		struct ibv_mr *mr;
		uint8_t *pages;
		int fd;

		shca_connect_to(end, peer);
		pages = shca_map_file(f, SHCA_MIB, &fd);
		mr = shca_register(end, pages, SHCA_MIB, SHCA_ALL_RIGHTS);
		close(fd);
		shca_expect_path(mr, "mapped", "shared memory");
		shca_tell(peer, &(struct target){ pages, mr->rkey }, sizeof(struct target));
		while (!((volatile uint8_t *)pages)[SHCA_MIB - 1])
			shca_keep_waiting(&wait, "the first write");
		shca_stop(peer);
		shca_release(f, mr);
		memset(pages, 0, SHCA_MIB);
		shca_resume(peer);
		shca_join(peer);
		shca_assert_zeros(pages, SHCA_MIB);
		shca_expect_event(end, IBV_EVENT_QP_ACCESS_ERR, end->qp);
	}
	shca_expect_cause(f, "deregistered");
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_thread_that_is_there_keeps_pages_where_they_are, writers),
	SHCA_TEST(a_busy_region_stays_where_it_is_beside_a_later_thread),
	SHCA_TABLE(pages_move_back_before_a_thread_starts, writers),
	SHCA_TABLE(a_thread_that_starts_unseen_loses_nothing_either, writers),
	SHCA_TABLE(a_signal_handler_loses_nothing, writers),
	SHCA_TEST(pages_stay_where_they_are_once_the_kernel_may_write_to_them_by_itself),
	SHCA_TEST(a_rings_fixed_buffer_outlasts_the_region_and_a_new_thread),
	SHCA_TEST(pages_that_a_ring_has_held_up_return_when_the_device_closes),
	SHCA_TEST(the_librarys_thread_goes_on_when_its_locks_are_moved),
	SHCA_TEST(a_peer_loses_nothing),
	SHCA_TEST(nor_does_it_when_its_own_traffic_has_the_pages_moved),
	SHCA_TEST(nor_does_it_beside_a_thread_that_started_unseen),
	SHCA_TEST(a_stopped_writer_adds_nothing_after_deregistration),
};

SHCA_MAIN(tests)
