/* A program cannot tell that its private pages have been moved to shared memory. */
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "tests/mapped/paths.h"

#define SIZE (16 * SHCA_PAGE)

static uint8_t *filled_pages(struct shca_fixture *f)
{
	uint8_t *pages = shca_map(f, SIZE);

	shca_fill(pages, SIZE, 1);
	return pages;
}

/* The peer's side and the program's side are still the same memory. */
static void assert_coherent(struct shca_fixture *f, const struct ibv_mr *mr, uint8_t *at)
{
	shca_fill(f->a.buffer, SHCA_PAGE, 7);
	shca_aim(&f->a, IBV_WR_RDMA_WRITE, SHCA_PAGE, f->a.mr, 0, mr->rkey, at);
	shca_complete(&f->a);
	shca_assert_filled(at, SHCA_PAGE, 7);
	shca_fill(at, SHCA_PAGE, 8);
	shca_aim(&f->a, IBV_WR_RDMA_READ, SHCA_PAGE, f->a.mr, 0, mr->rkey, at);
	shca_complete(&f->a);
	shca_assert_filled(f->a.buffer, SHCA_PAGE, 8);
}

static int status_of(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

/* Returns whether a child survives reading *@byte, or writing it. */
static bool can_touch(volatile uint8_t *byte, bool write)
{
	pid_t child = fork();

	if (!child) {
		signal(SIGSEGV, _exit);
		if (write)
			*byte = 1;
		_exit(*byte * 0);
	}
	return !status_of(child);
}

/* ---- fork ---- */

static pid_t fork_by_number(void)
{
	return syscall(SYS_fork);
}

static const struct forking {
	const char *name;
	pid_t (*call)(void);
} forkings[] = { { "fork", fork }, { "_Fork", _Fork }, { "syscall", fork_by_number } };

SHCA_ALONE(parent_and_child_have_private_copies)
{
	uint8_t *pages = filled_pages(f), first = pages[0];
	struct ibv_mr *mr = shca_register_moved(f, pages, SIZE);
	pid_t child = ((const struct forking *)f->row)->call();

	if (!child) {
		raise(SIGSTOP);
		memset(pages + SHCA_PAGE, 0, SIZE - SHCA_PAGE);
		_exit(pages[0] != first);
	}
	assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
	assert_coherent(f, mr, pages);
	shca_fill(pages, SIZE, 2);
	assert_int_not_equal(pages[0], first);
	kill(child, SIGCONT);
	assert_int_equal(status_of(child), 0);
	shca_assert_filled(pages, SIZE, 2);
	shca_expect_path(mr, "copied", "forked");
}

SHCA_ALONE(that_takes_no_spare_descriptor)
{
	uint8_t *pages = filled_pages(f);
	struct rlimit limit;
	bool survived;

	shca_register_moved(f, pages, SIZE);
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 100, limit.rlim_max }), 0);
	while (dup(STDERR_FILENO) >= 0)
		;
	survived = can_touch(pages, true);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_true(survived);
	shca_assert_filled(pages, SIZE, 1);
}

/* libibverbs then keeps registered pages from a child, until they are deregistered. */
static void fork_after_fork_init(struct shca_fixture *f, struct shca_peer *parent)
{
	uint8_t *pages = filled_pages(f);
	struct ibv_mr *mr;

	(void)parent;
	assert_int_equal(ibv_fork_init(), 0);
	shca_pair(f, IBV_QPT_RC);
	mr = shca_register_moved(f, pages, SIZE);
	assert_int_equal(can_touch(pages, false), ibv_is_fork_initialized() == IBV_FORK_UNNEEDED);
	shca_assert_filled(pages, SIZE, 1);
	shca_release(f, mr);
	shca_release(f, shca_register_moved(f, pages, SIZE));
	assert_true(can_touch(pages, true));
	shca_assert_filled(pages, SIZE, 1);
}

static void ibv_fork_init_works_as_ever(struct shca_fixture *f)
{
	/* That has opened a device already, and it is too late then. */
	if (shca_surroundings_are("libfabric"))
		skip();
	shca_join(shca_fork(f, fork_after_fork_init));
}

/* ---- Changes to the mapping ---- */

static int advise_by_number(void *start, size_t length, int advice)
{
	return syscall(SYS_madvise, start, length, advice);
}

static const struct advising {
	const char *name;
	int (*call)(void *start, size_t length, int advice);
} advisings[] = { { "madvise", madvise }, { "syscall", advise_by_number } };

SHCA_ALONE(dontneed_gives_zeros_and_spares_the_rest)
{
	uint8_t *pages = filled_pages(f);
	struct ibv_mr *mr = shca_register_moved(f, pages, SIZE);

	assert_int_equal(
		((const struct advising *)f->row)->call(pages + SIZE / 2, SIZE / 2, MADV_DONTNEED),
		0);
	shca_assert_filled(pages, SIZE / 2, 1);
	shca_assert_zeros(pages + SIZE / 2, SIZE / 2);
	shca_expect_path(mr, "copied", "changed its mapping");
	assert_coherent(f, mr, pages + SIZE / 2);
}

SHCA_ALONE(advice_for_private_memory_is_taken_and_other_advice_is_not)
{
	uint8_t *pages = filled_pages(f);

	shca_register_moved(f, pages, SIZE / 2);
	shca_register_moved(f, pages + SIZE / 2, SIZE / 2);
	assert_int_equal(madvise(pages, SIZE / 2, MADV_FREE), 0);
	assert_int_equal(madvise(pages + SIZE / 2, SIZE / 2, MADV_REMOVE), -1);
	assert_int_equal(errno, EINVAL);
}

SHCA_ALONE(a_protection_holds_and_outlasts_the_region)
{
	uint8_t *pages = filled_pages(f);
	struct ibv_mr *mr = shca_register_moved(f, pages, SIZE);

	assert_int_equal(mprotect(pages + SHCA_PAGE, SHCA_PAGE, PROT_READ), 0);
	assert_false(can_touch(pages + SHCA_PAGE, true));
	shca_release(f, mr);
	assert_false(can_touch(pages + SHCA_PAGE, true));
	assert_true(can_touch(pages, true));
	shca_assert_filled(pages, SIZE, 1);
}

static const struct remapping {
	const char *name;
	bool touched, deregistered;
} remappings[] = { { "while registered", true, false },
		   { "afterwards", true, true },
		   { "afterwards, never touched before", false, true } };

/* That takes one mapping, so the moved part has to have joined up with the rest. */
SHCA_ALONE(mremap_grows_a_mapping_with_a_region_in_it)
{
	const struct remapping *row = f->row;
	uint8_t *pages = mmap(NULL, SIZE, SHCA_READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct ibv_mr *mr;

	if (row->touched)
		shca_fill(pages, SIZE, 1);
	mr = shca_register_moved(f, pages + SHCA_PAGE, 4 * SHCA_PAGE);
	shca_fill(pages, SIZE, 1);
	if (row->deregistered)
		shca_release(f, mr);
	pages = mremap(pages, SIZE, 64 * SIZE, MREMAP_MAYMOVE);
	assert_ptr_not_equal(pages, MAP_FAILED);
	shca_assert_filled(pages, SIZE, 1);
	shca_assert_zeros(pages + SIZE, 63 * SIZE);
	assert_int_equal(munmap(pages, 64 * SIZE), 0);
}

SHCA_ALONE(new_pages_at_an_unmapped_region_are_left_alone)
{
	uint8_t *pages = filled_pages(f);
	struct ibv_mr *old = shca_register_moved(f, pages, SIZE), *new;

	assert_int_equal(munmap(pages, SIZE), 0);
	assert_false(can_touch(pages, false));
	assert_ptr_equal(
		mmap(pages, SIZE, SHCA_READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		pages);
	shca_assert_zeros(pages, SIZE);
	new = shca_register_moved(f, pages, SIZE);
	shca_fill(pages, SIZE, 2);
	shca_release(f, old);
	shca_assert_filled(pages, SIZE, 2);
	assert_coherent(f, new, pages);
}

SHCA_ALONE(so_are_pages_that_are_mapped_over_a_region)
{
	uint8_t *pages = filled_pages(f), *half = pages + SIZE / 2;
	struct ibv_mr *mr = shca_register_moved(f, pages, SIZE);

	assert_ptr_equal(mmap(half, SIZE / 2, SHCA_READ_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 half);
	shca_fill(half, SIZE / 2, 2);
	shca_release(f, mr);
	shca_assert_filled(pages, SIZE / 2, 1);
	shca_assert_filled(half, SIZE / 2, 2);
}

SHCA_ALONE(a_new_region_that_ends_on_such_pages_reaches_them)
{
	uint8_t *pages = filled_pages(f), *half = pages + SIZE / 2;

	shca_register_moved(f, pages, SIZE);
	assert_ptr_equal(mmap(half, SIZE / 2, SHCA_READ_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 half);
	assert_coherent(f, shca_register(&f->b, pages, SIZE / 2 + 100, SHCA_ALL_RIGHTS),
			half + 100 - SHCA_PAGE);
}

SHCA_ALONE(locked_memory_stays_locked)
{
	uint8_t *pages = filled_pages(f);

	assert_int_equal(syscall(SYS_mlock, pages, SHCA_PAGE), 0);
	shca_register(&f->b, pages, SHCA_PAGE, SHCA_ALL_RIGHTS);
	assert_int_equal(msync(pages, SHCA_PAGE, MS_INVALIDATE), -1);
	assert_int_equal(errno, EBUSY);
}

static bool child_has_survived;

static void fork_on_this_stack(void)
{
	uint8_t byte = 0;

	child_has_survived = can_touch(&byte, true) && !byte;
}

SHCA_ALONE(pages_that_have_become_a_stack_move_back_too)
{
	uint8_t *pages = shca_map(f, SHCA_MIB);
	ucontext_t here, there;

	shca_register_moved(f, pages, SHCA_MIB);
	assert_int_equal(getcontext(&there), 0);
	there.uc_stack = (stack_t){ .ss_sp = pages, .ss_size = SHCA_MIB };
	there.uc_link = &here;
	makecontext(&there, fork_on_this_stack, 0);
	assert_int_equal(swapcontext(&here, &there), 0);
	assert_true(child_has_survived);
}

/* ---- The allocator, which changes mappings without passing through libc's front door ---- */

static const struct block {
	const char *name;
	size_t size;
	bool whole_pages; /* as a registration cache rounds it */
} blocks[] = { { "from the heap", 5 * SHCA_PAGE + 24, false },
	       { "from the heap, with its neighbours", 5 * SHCA_PAGE + 24, true },
	       { "mapped", SHCA_MIB, false },
	       { "mapped, with its header", SHCA_MIB, true } };

static struct ibv_mr *register_block(struct shca_fixture *f, uint8_t *block)
{
	const struct block *row = f->row;
	size_t lead = row->whole_pages ? (uintptr_t)block % SHCA_PAGE : 0;
	size_t length = lead + row->size;

	shca_fill(block, row->size, 1);
	return shca_register_moved(
		f, block - lead, row->whole_pages ? (length + SHCA_PAGE - 1) & -SHCA_PAGE : length);
}

static uint8_t *allocate_block(struct shca_fixture *f)
{
	mallopt(M_MMAP_THRESHOLD, SHCA_MIB / 2);
	return shca_allocate(f, ((const struct block *)f->row)->size);
}

SHCA_ALONE(realloc_keeps_the_bytes_and_they_stay_private)
{
	size_t size = ((const struct block *)f->row)->size;
	uint8_t *block = allocate_block(f);
	struct ibv_mr *mr = register_block(f, block);

	block = realloc(block, 8 * size);
	assert_non_null(block);
	shca_assert_filled(block, size, 1);
	shca_fill(block, 8 * size, 2);
	for (size_t at = 0; at < 8 * size; at += size)
		assert_true(can_touch(block + at + SHCA_PAGE, true));
	shca_release(f, mr);
	shca_assert_filled(block, 8 * size, 2);
	free(block);
}

SHCA_ALONE(a_block_can_be_registered_again_after_realloc)
{
	size_t size = 8 * ((const struct block *)f->row)->size;
	uint8_t *block = allocate_block(f), *page;
	struct ibv_mr *old = register_block(f, block), *new;

	block = realloc(block, size);
	assert_non_null(block);
	page = block + SHCA_PAGE - (uintptr_t)block % SHCA_PAGE;
	assert_int_equal(madvise(page, SHCA_PAGE, MADV_DONTNEED), 0);
	shca_assert_zeros(page, SHCA_PAGE);
	new = shca_register(&f->b, block, size, SHCA_ALL_RIGHTS);
	shca_release(f, old);
	assert_coherent(f, new, page);
	shca_release(f, new);
	free(block);
}

SHCA_ALONE(calloc_gives_zeros_after_free)
{
	size_t size = ((const struct block *)f->row)->size;
	uint8_t *block = allocate_block(f);
	struct ibv_mr *mr = register_block(f, block);

	free(block);
	malloc_trim(0);
	block = calloc(1, size);
	shca_assert_zeros(block, size);
	shca_fill(block, size, 2);
	shca_release(f, mr);
	shca_assert_filled(block, size, 2);
	free(block);
}

/* ---- Overlaps ---- */

SHCA_ALONE(overlapping_regions_are_the_same_memory_in_any_order)
{
	for (int first = 0; first < 3; first++) {
		uint8_t *pages = filled_pages(f), *common = pages + 6 * SHCA_PAGE;
		struct ibv_mr *mrs[3];

		mrs[0] = shca_register_moved(f, pages + 4 * SHCA_PAGE, 8 * SHCA_PAGE);
		mrs[1] = shca_register_moved(f, common - 100, SHCA_PAGE + 200);
		mrs[2] = shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS);
		shca_expect_path(mrs[2], "copied", "several mappings");
		for (int gone = 0; gone < 3; gone++) {
			for (int i = gone; i < 3; i++)
				assert_coherent(f, mrs[(first + i) % 3], common);
			shca_release(f, mrs[(first + gone) % 3]);
		}
		shca_assert_filled(pages, 6 * SHCA_PAGE, 1);
		assert_int_equal(madvise(pages, SIZE, MADV_DONTNEED), 0);
		shca_assert_zeros(pages, SIZE);
	}
}

SHCA_ALONE(untouched_pages_stay_so)
{
	const size_t size = 32 * SHCA_MIB;
	unsigned char resident[32 * SHCA_MIB / SHCA_PAGE];
	uint8_t *pages = shca_map(f, size);
	struct ibv_mr *mr;

	assert_int_equal(madvise(pages, size, MADV_NOHUGEPAGE), 0);
	pages[size / 2] = 1;
	mr = shca_register_moved(f, pages, size);
	for (int round = 0; round < 2; round++) {
		size_t count = 0;

		assert_int_equal(mincore(pages, size, resident), 0);
		for (size_t i = 0; i < sizeof(resident); i++)
			count += resident[i] & 1;
		assert_in_range(count, 1, 2);
		assert_int_equal(pages[size / 2], 1);
		if (!round)
			shca_release(f, mr);
	}
}

static const struct shca_test tests[] = {
	SHCA_TABLE(parent_and_child_have_private_copies, forkings),
	SHCA_TEST(that_takes_no_spare_descriptor),
	SHCA_TEST(ibv_fork_init_works_as_ever),
	SHCA_TABLE(dontneed_gives_zeros_and_spares_the_rest, advisings),
	SHCA_TEST(advice_for_private_memory_is_taken_and_other_advice_is_not),
	SHCA_TEST(a_protection_holds_and_outlasts_the_region),
	SHCA_TABLE(mremap_grows_a_mapping_with_a_region_in_it, remappings),
	SHCA_TEST(new_pages_at_an_unmapped_region_are_left_alone),
	SHCA_TEST(so_are_pages_that_are_mapped_over_a_region),
	SHCA_TEST(a_new_region_that_ends_on_such_pages_reaches_them),
	SHCA_TEST(locked_memory_stays_locked),
	SHCA_TEST(pages_that_have_become_a_stack_move_back_too),
	SHCA_TABLE(a_block_can_be_registered_again_after_realloc, blocks),
	SHCA_TABLE(realloc_keeps_the_bytes_and_they_stay_private, blocks),
	SHCA_TABLE(calloc_gives_zeros_after_free, blocks),
	SHCA_TEST(overlapping_regions_are_the_same_memory_in_any_order),
	SHCA_TEST(untouched_pages_stay_so),
};

SHCA_MAIN(tests)
