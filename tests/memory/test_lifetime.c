/* How long pages are kept, and the regions and calls for which they are not. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/memory/memory.h"

#define SIZE (8 * SHCA_PAGE)

static struct ibv_mr *register_filled(struct shca_fixture *f, uint8_t *pages, unsigned int access)
{
	shca_fill(pages, SIZE, 1);
	return shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS | access);
}

static const struct sharing {
	const char *name;
	int flags;
} sharings[] = { { "private", MAP_PRIVATE }, { "shared", MAP_SHARED } };

/* The name of a file shows where its pages are mapped. */
static uint8_t *map_named(struct shca_fixture *f)
{
	int fd = memfd_create("kept-pages", MFD_CLOEXEC);
	uint8_t *pages;

	assert_int_equal(ftruncate(fd, SIZE), 0);
	pages = mmap(shca_far_address(SIZE), SIZE, SHCA_READ_WRITE,
		     ((const struct sharing *)f->row)->flags, fd, 0);
	close(fd);
	return pages;
}

SHCA_ALONE(pages_are_freed_with_the_last_region_that_has_them)
{
	uint8_t *pages = map_named(f);
	struct ibv_mr *whole = register_filled(f, pages, 0);
	struct ibv_mr *half = shca_register(&f->b, pages, SIZE / 2 - 1, SHCA_ALL_RIGHTS);
	struct shca_wait wait = { 0 };

	assert_int_equal(munmap(pages, SIZE), 0);
	shca_release(f, whole);
	assert_true(shca_count_areas("kept-pages") > 0);
	shca_assert_region_holds(f, half, SIZE / 2 - 1, 1);
	shca_release(f, half);
	while (shca_count_areas("kept-pages"))
		shca_keep_waiting(&wait, "the pages to be freed");
}

SHCA_ALONE(regions_that_had_the_same_address_keep_their_own_pages)
{
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mrs[40];

	for (uint32_t i = 0; i < SHCA_COUNT(mrs); i++) {
		mrs[i] = register_filled(f, pages, 0);
		shca_fill(pages, SIZE, i);
		assert_int_equal(munmap(pages, SIZE), 0);
		shca_map_at(pages, SIZE, MAP_PRIVATE);
	}
	for (uint32_t i = 0; i < SHCA_COUNT(mrs); i++) {
		shca_assert_region_holds(f, mrs[i], SIZE, i);
		shca_release(f, mrs[i]);
	}
	shca_assert_zeros(pages, SIZE);
}

SHCA_ALONE(every_region_of_many_keeps_its_pages_while_others_come_and_go)
{
	struct ibv_mr *mrs[40];
	uint8_t *pages = shca_far_private(SHCA_COUNT(mrs) * SIZE);

	for (uint32_t i = 0; i < SHCA_COUNT(mrs); i++) {
		struct ibv_mr *brief = register_filled(f, pages + i * SIZE, 0);

		mrs[i] = register_filled(f, pages + i * SIZE, 0);
		shca_fill(pages + i * SIZE, SIZE, i);
		shca_release(f, brief);
	}
	for (uint32_t i = SHCA_COUNT(mrs); i--;) {
		assert_int_equal(munmap(pages + i * SIZE, SIZE), 0);
		shca_assert_region_holds(f, mrs[i], SIZE, i);
	}
}

static int descriptor_of_the_maps(void)
{
	for (int fd = 0; fd < 256; fd++) {
		char link[32], target[64] = "";

		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		if (readlink(link, target, sizeof(target) - 1) > 0 && strstr(target, "/maps"))
			return fd;
	}
	return -1;
}

/* libc's own close in fclose() is not seen. Before Linux 6.11 there is no such descriptor. */
static void a_range_is_checked_after_its_descriptor_was_closed_unseen(struct shca_fixture *f)
{
	uint8_t *pages = shca_far_private(SIZE);
	FILE *other;
	int fd;

	shca_pair(f, IBV_QPT_RC);
	fd = descriptor_of_the_maps();
	shca_release(f, register_filled(f, pages, 0));
	if (fd >= 0)
		assert_int_equal(fclose(fdopen(fd, "r")), 0);
	other = fopen("/dev/null", "re");
	assert_non_null(other);
	shca_release(f, register_filled(f, pages, 0));
	assert_int_equal(mprotect(pages, SIZE, PROT_READ), 0);
	assert_null(ibv_reg_mr(f->b.mr->pd, pages, SIZE, IBV_ACCESS_LOCAL_WRITE));
	assert_int_equal(errno, EFAULT);
	shca_expect_cause(f, "read-only");
	assert_int_equal(fclose(other), 0);
}

SHCA_ALONE(pages_are_kept_where_a_call_has_found_none_before)
{
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr;

	assert_int_equal(madvise(pages, SIZE, MADV_DONTNEED), 0);
	mr = register_filled(f, pages, 0);
	assert_int_equal(madvise(pages, SIZE, MADV_DONTNEED), 0);
	shca_assert_region_holds(f, mr, SIZE, 1);
}

SHCA_ALONE(so_are_pages_that_have_moved_there)
{
	uint8_t *pages = shca_far_private(SIZE), *other = shca_far_private(SIZE);
	struct ibv_mr *mr = register_filled(f, pages, 0);

	assert_int_equal(madvise(other, SIZE, MADV_DONTNEED), 0);
	assert_ptr_equal(mremap(pages, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, other), other);
	assert_int_equal(madvise(other, SIZE, MADV_DONTNEED), 0);
	shca_assert_region_holds(f, mr, SIZE, 1);
}

SHCA_ALONE(pages_are_kept_without_a_spare_descriptor)
{
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr = register_filled(f, pages, 0);
	struct rlimit limit;
	int result;

	assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 0, limit.rlim_max }), 0);
	result = munmap(pages, SIZE);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
	assert_int_equal(result, 0);
	shca_assert_region_holds(f, mr, SIZE, 1);
}

/* The kernel goes from one mapping to the next, and stops at the first that it must refuse. */
static const struct refusal {
	const char *name;
	int advice, first_half;
} refusals[] = { { "MADV_DONTNEED", MADV_DONTNEED, MAP_PRIVATE },
		 { "MADV_REMOVE", MADV_REMOVE, MAP_SHARED } };

SHCA_ALONE(advice_that_fails_half_way_loses_nothing)
{
	const struct refusal *row = f->row;
	uint8_t *pages = shca_map_at(shca_far_private(SIZE), SIZE / 2, row->first_half | MAP_FIXED);
	struct ibv_mr *mr = register_filled(f, pages, 0);

	assert_int_equal(syscall(SYS_mlock, pages + SIZE / 2, SIZE / 2), 0);
	assert_int_equal(madvise(pages, SIZE, row->advice), -1);
	assert_int_equal(errno, EINVAL);
	shca_assert_region_holds(f, mr, SIZE, 1);
	shca_assert_zeros(pages, SIZE / 2);
}

SHCA_ALONE(madv_free_is_refused_where_the_kernel_refuses_it)
{
	uint8_t *pages = shca_far_shared(SIZE);

	register_filled(f, pages, 0);
	assert_int_equal(madvise(pages, SIZE, MADV_FREE), -1);
	assert_int_equal(errno, EINVAL);
}

SHCA_ALONE(a_segment_with_other_pages_in_its_middle_is_kept_after_shmdt)
{
	int id = shmget(IPC_PRIVATE, SIZE, 0600);
	uint8_t *pages = shmat(id, shca_far_address(SIZE), 0);
	struct ibv_mr *mr;

	assert_int_equal(shmctl(id, IPC_RMID, NULL), 0);
	shca_map_at(pages + SHCA_PAGE, SHCA_PAGE, MAP_PRIVATE | MAP_FIXED);
	mr = register_filled(f, pages, 0);
	assert_int_equal(shmdt(pages), 0);
	shca_assert_region_holds(f, mr, SIZE, 1);
	shca_fill(pages + SHCA_PAGE, SHCA_PAGE, 2);
	shca_aim(&f->a, IBV_WR_RDMA_READ, SHCA_PAGE, f->a.mr, 0, mr->rkey, pages + SHCA_PAGE);
	shca_complete(&f->a);
	shca_assert_filled(f->a.buffer, SHCA_PAGE, 2);
}

/* ---- On demand ---- */

static void an_on_demand_region_follows_the_address(struct shca_fixture *f)
{
	uint8_t *pages = map_named(f);
	struct ibv_mr *mr;

	shca_pair(f, IBV_QPT_RC);
	mr = register_filled(f, pages, IBV_ACCESS_ON_DEMAND);
	/* Another region keeps the old pages. */
	register_filled(f, pages, 0);
	assert_int_equal(munmap(pages, SIZE), 0);
	shca_fill(shca_map_at(pages, SIZE, MAP_PRIVATE), SIZE, 2);
	shca_assert_region_holds(f, mr, SIZE, 2);
	shca_fill(f->a.buffer, SIZE, 3);
	shca_aim(&f->a, IBV_WR_RDMA_WRITE, SIZE, f->a.mr, 0, mr->rkey, pages);
	shca_complete(&f->a);
	shca_assert_filled(pages, SIZE, 3);

	assert_int_equal(mprotect(pages, SIZE, PROT_READ), 0);
	shca_fill(f->a.buffer, SIZE, 4);
	shca_post(&f->a);
	shca_expect_access_error(&f->a, &f->b);
	shca_expect_cause(f, "on demand");
	shca_assert_filled(pages, SIZE, 3);
}

/* ---- Raw system calls ---- */

static const struct request {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
} requests[] = { { "write", IBV_WR_RDMA_WRITE, SIZE },
		 { "short write", IBV_WR_RDMA_WRITE, 8 },
		 { "read", IBV_WR_RDMA_READ, SIZE },
		 { "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, 8 } };

static void a_target_that_was_unmapped_unseen_is_an_error(struct shca_fixture *f)
{
	const struct request *row = f->row;
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr;

	shca_pair(f, IBV_QPT_RC);
	mr = register_filled(f, pages, 0);
	shca_unmap_unseen(pages);
	shca_aim(&f->a, row->opcode, row->length, f->a.mr, 0, mr->rkey, pages);
	shca_post(&f->a);
	shca_expect_access_error(&f->a, &f->b);
	shca_expect_cause(f, "raw system call");
}

static void so_is_the_requesters_own_buffer(struct shca_fixture *f)
{
	const struct request *row = f->row;
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr;

	shca_pair(f, IBV_QPT_RC);
	mr = register_filled(f, pages, 0);
	shca_unmap_unseen(pages);
	shca_aim(&f->b, row->opcode, row->length, mr, 0, f->a.mr->rkey, f->a.buffer);
	shca_post(&f->b);
	shca_expect_failure(&f->b, IBV_WC_LOC_PROT_ERR, SHCA_ANY_SYNDROME);
	shca_expect_cause(f, "raw system call");
}

static const struct shca_test tests[] = {
	SHCA_TABLE(pages_are_freed_with_the_last_region_that_has_them, sharings),
	SHCA_TEST(regions_that_had_the_same_address_keep_their_own_pages),
	SHCA_TEST(every_region_of_many_keeps_its_pages_while_others_come_and_go),
	SHCA_TEST(a_range_is_checked_after_its_descriptor_was_closed_unseen),
	SHCA_TEST(pages_are_kept_where_a_call_has_found_none_before),
	SHCA_TEST(so_are_pages_that_have_moved_there),
	SHCA_TEST(pages_are_kept_without_a_spare_descriptor),
	SHCA_TABLE(advice_that_fails_half_way_loses_nothing, refusals),
	SHCA_TEST(madv_free_is_refused_where_the_kernel_refuses_it),
	SHCA_TEST(a_segment_with_other_pages_in_its_middle_is_kept_after_shmdt),
	SHCA_TABLE(an_on_demand_region_follows_the_address, sharings),
	SHCA_TABLE(a_target_that_was_unmapped_unseen_is_an_error, requests),
	SHCA_TABLE(so_is_the_requesters_own_buffer, requests),
};

SHCA_MAIN(tests)
