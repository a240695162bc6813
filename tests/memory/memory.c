#include "tests/memory/memory.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

pthread_t shca_start_background(void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &before);
	assert_int_equal(pthread_create(&thread, NULL, run, argument), 0);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return thread;
}

void shca_expect_path(const struct ibv_mr *mr, const char *path, const char *words)
{
	char *status = shca_command_output("status", NULL);
	char label[32], *line;

	snprintf(label, sizeof(label), "MR %#x ", mr->lkey);
	line = strstr(status, label);
	if (!line)
		shca_fail("no %sin:\n%s", label, status);
	line[strcspn(line, "\n")] = '\0';
	snprintf(label, sizeof(label), ", %s (", path);
	if (!strstr(line, label) || !strstr(line, words))
		shca_fail("expected %s, for '%s': %s", path, words, line);
	free(status);
}

/* Between the heap, which follows the program, and the libraries. */
uint8_t *shca_far_address(size_t size)
{
	static uintptr_t used = 16ULL << 30;
	uintptr_t address = ((uintptr_t)&used + used) & -SHCA_MIB;

	used += size + 2 * SHCA_MIB;
	return (uint8_t *)address;
}

uint8_t *shca_map_at(uint8_t *start, size_t size, int flags)
{
	assert_ptr_equal(mmap(start, size, SHCA_READ_WRITE, flags | MAP_ANONYMOUS, -1, 0), start);
	return start;
}

uint8_t *shca_far_private(size_t size)
{
	return shca_map_at(shca_far_address(size), size, MAP_PRIVATE);
}

/*
 * The descriptor stays open, since peers find the file through it. Without the seal, threads that
 * block SIGBUS would not use the mapping.
 */
uint8_t *shca_far_shared(size_t size)
{
	int fd = memfd_create("far-pages", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	uint8_t *pages = shca_far_address(size);

	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	assert_ptr_equal(mmap(pages, size, SHCA_READ_WRITE, MAP_SHARED, fd, 0), pages);
	return pages;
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

void shca_assert_region_holds(struct shca_fixture *f, const struct ibv_mr *mr, uint32_t length,
			      uint32_t seed)
{
	memset(f->a.buffer, 0, length);
	shca_aim(&f->a, IBV_WR_RDMA_READ, length, f->a.mr, 0, mr->rkey, mr->addr);
	shca_complete(&f->a);
	shca_assert_filled(f->a.buffer, length, seed);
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
	shca_enter_surroundings();
	shca_pair(f, IBV_QPT_RC);
	body_to_run(f);
}

void shca_run_alone(struct shca_fixture *f, void (*body)(struct shca_fixture *f))
{
	body_to_run = body;
	shca_join(shca_fork(f, run_body));
}
