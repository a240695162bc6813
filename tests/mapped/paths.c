#include "tests/mapped/paths.h"

#include <stdio.h>
#include <unistd.h>

void shca_expect_path(const struct ibv_mr *mr, const char *path, const char *words)
{
	char *status = shca_command_output("status", NULL);
	char label[32], *line;

	snprintf(label, sizeof(label), "MR %#x ", mr->lkey);
	line = strstr(status, label);
	if (!line)
		shca_fail("no %sin:\n%s", label, status);
	line[strcspn(line, "\n")] = '\0';
	/* The tests then show that all is as before. */
	if (shca_surroundings_are("valgrind")) {
		path = "copied";
		words = "valgrind";
	}
	snprintf(label, sizeof(label), ", %s (", path);
	if (!strstr(line, label) || !strstr(line, words))
		shca_fail("expected %s, for '%s': %s", path, words, line);
	free(status);
}

struct ibv_mr *shca_register_moved(struct shca_fixture *f, void *addr, size_t length)
{
	struct ibv_mr *mr = shca_register(&f->b, addr, length, SHCA_ALL_RIGHTS);

	shca_expect_path(mr, "mapped", "moved");
	return mr;
}

void shca_use_up_backings(struct shca_fixture *f)
{
	for (int i = 0; i < 100; i++)
		shca_register(&f->b, shca_map(f, SHCA_PAGE), SHCA_PAGE, SHCA_ALL_RIGHTS);
}

static bool has_edge_within(uintptr_t start, size_t size)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		found |= strtoull(line, NULL, 16) - start - 1 < size - 1;
	fclose(maps);
	return found;
}

uint8_t *shca_allocate(struct shca_fixture *f, size_t size)
{
	void *block;

	while ((block = malloc(size)) && has_edge_within((uintptr_t)block, size))
		shca_own(f, block);
	assert_non_null(block);
	return block;
}

uint8_t *shca_map_file(struct shca_fixture *f, size_t size, int *fd)
{
	uint8_t *pages = shca_map(f, size);

	*fd = memfd_create("a-test's-file", MFD_CLOEXEC);
	assert_int_equal(ftruncate(*fd, (off_t)size), 0);
	assert_ptr_equal(mmap(pages, size, SHCA_READ_WRITE, MAP_SHARED | MAP_FIXED, *fd, 0), pages);
	return pages;
}

struct ibv_send_wr *shca_aim(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length,
			     const struct ibv_mr *own, size_t own_offset, uint32_t rkey,
			     const void *remote)
{
	struct ibv_send_wr *wr = shca_prepare(end, opcode, length);

	end->sge.addr = (uintptr_t)own->addr + own_offset;
	end->sge.lkey = own->lkey;
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.atomic.remote_addr = (uintptr_t)remote;
		wr->wr.atomic.rkey = rkey;
	} else {
		wr->wr.rdma.remote_addr = (uintptr_t)remote;
		wr->wr.rdma.rkey = rkey;
	}
	return wr;
}

size_t shca_count_areas(const char *words)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	size_t count = 0;
	char line[512];

	assert_non_null(maps);
	while (fgets(line, sizeof(line), maps))
		count += strstr(line, words) != NULL;
	fclose(maps);
	return count;
}

static void (*body_to_run)(struct shca_fixture *f);

static void run_body(struct shca_fixture *f, struct shca_peer *parent)
{
	(void)parent;
	shca_pair(f, IBV_QPT_RC);
	body_to_run(f);
}

void shca_run_alone(struct shca_fixture *f, void (*body)(struct shca_fixture *f))
{
	body_to_run = body;
	shca_join(shca_fork(f, run_body));
}
