#include "tests/soak/area.h"

#include <sys/mman.h>
#include <unistd.h>

#define GUARD 0xa5
#define SCRIBBLE 0x5c
#define LARGEST_GUARD 200

/* Some of the private areas. Another thread may fork at any time, and its child reads this. */
static struct shca_area *_Atomic sample[16];

void shca_compare(const uint8_t *found, const uint8_t *expected, size_t length, const char *what)
{
	size_t at = 0;

	if (!memcmp(found, expected, length))
		return;
	while (at < length - 1 && found[at] == expected[at])
		at++;
	shca_fail("byte %zu of %zu of %s is %#x, and not %#x", at, length, what, found[at],
		  expected[at]);
}

static void expect_all(const uint8_t *bytes, size_t length, uint8_t value, const char *what)
{
	if (!length)
		return;
	shca_compare(bytes, &value, 1, what);
	shca_compare(bytes + 1, bytes, length - 1, what);
}

static void allocate(struct shca_area *area, uint64_t *dice)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;

	area->fd = -1;
	if (area->kind == SHCA_AREA_HEAP) {
		area->block = malloc(area->block_size);
		assert_non_null(area->block);
		return;
	}
	if (area->kind == SHCA_AREA_SHARED) {
		flags = MAP_SHARED;
		area->fd = memfd_create("soak", MFD_CLOEXEC);
		assert_return_code(area->fd, errno);
		assert_return_code(ftruncate(area->fd, area->block_size), errno);
	}
	area->block = mmap(NULL, area->block_size, PROT_READ | PROT_WRITE, flags, area->fd, 0);
	assert_ptr_not_equal(area->block, MAP_FAILED);
	if (area->fd >= 0 && shca_below(dice, 2)) {
		close(area->fd);
		area->fd = -1;
	}
}

struct shca_area *shca_area_make(struct shca_worker *worker, size_t length)
{
	struct shca_area *area = calloc(1, sizeof(*area));
	uint64_t *dice = &worker->dice;
	/* Half of them start at a page, if they are mapped. */
	size_t guard = shca_below(dice, 2) ? shca_below(dice, LARGEST_GUARD) & ~7U : 0;

	assert_non_null(area);
	area->kind = shca_below(dice, SHCA_AREA_KINDS);
	area->length = length;
	area->block_size = guard + length + guard;
	allocate(area, dice);
	area->bytes = area->block + guard;
	memset(area->block, GUARD, area->block_size);
	area->mr = ibv_reg_mr(worker->fixture.a.pd, area->bytes, length, SHCA_ALL_RIGHTS);
	if (!area->mr)
		shca_fail("ibv_reg_mr: %s", strerror(errno));
	if (area->kind != SHCA_AREA_SHARED)
		sample[shca_below(dice, SHCA_COUNT(sample))] = area;
	worker->board->tally[SHCA_TALLY_REGIONS]++;
	return area;
}

void shca_area_check_guards(const struct shca_area *area)
{
	size_t guard = area->bytes - area->block;

	expect_all(area->block, guard, GUARD, "the bytes before a region");
	expect_all(area->bytes + area->length, guard, GUARD, "the bytes after a region");
}

static void release(struct shca_area *area)
{
	expect_all(area->block, area->block_size, GUARD, "a region that has been deregistered");
	for (size_t i = 0; i < SHCA_COUNT(sample); i++) {
		if (sample[i] == area)
			sample[i] = NULL;
	}
	if (area->kind == SHCA_AREA_HEAP)
		free(area->block);
	else
		munmap(area->block, area->block_size);
	if (area->fd >= 0)
		close(area->fd);
	free(area);
}

void shca_area_free(struct shca_worker *worker, struct shca_area *area)
{
	if (worker->withdrawn)
		release(worker->withdrawn);
	worker->withdrawn = area;
	if (!area)
		return;
	assert_int_equal(ibv_dereg_mr(area->mr), 0);
	shca_area_check_guards(area);
	memset(area->bytes, GUARD, area->length);
}

void shca_areas_scribble(void)
{
	for (size_t i = 0; i < SHCA_COUNT(sample); i++) {
		if (sample[i])
			memset(sample[i]->block, SCRIBBLE, sample[i]->block_size);
	}
	usleep(20000);
	for (size_t i = 0; i < SHCA_COUNT(sample); i++) {
		if (sample[i])
			expect_all(sample[i]->block, sample[i]->block_size, SCRIBBLE,
				   "a child's copy of a private region");
	}
}
