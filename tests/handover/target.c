#include "tests/handover/target.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/lib/sequences.h"

#define RECEIVES 64

static int close_file(void *file)
{
	return fclose(file) ? errno : 0;
}

struct shca_target shca_start_target(struct shca_fixture *f, shca_peer_main *run)
{
	struct shca_target target;
	cpu_set_t cpus;
	char path[64];

	assert_int_equal(sched_getaffinity(0, sizeof(cpus), &cpus), 0);
	if (!shca_has_sequences() || CPU_COUNT(&cpus) < 2)
		skip();
	f->a.setup.buffer_size = f->b.setup.buffer_size = SHCA_TARGET_SIZE;
	target.peer = shca_fork(f, run);
	snprintf(path, sizeof(path), "/proc/%d/mem", target.peer->pid);
	target.memory = fileno(shca_own_with(f, fopen(path, "r+e"), close_file, path));
	shca_connect_to(&f->a, target.peer);
	target.buffer = f->a.peer.buffer;
	return target;
}

static void post_receive(struct shca_fixture *f)
{
	shca_post_recv(&f->b, SHCA_RECEIVE_AT, SHCA_TARGET_SIZE - SHCA_RECEIVE_AT);
}

void shca_polling_target(struct shca_fixture *f, struct shca_peer *parent)
{
	struct ibv_wc wc;

	shca_connect_to(&f->b, parent);
	for (int i = 0; i < RECEIVES; i++)
		post_receive(f);
	for (;;) {
		if (!ibv_poll_cq(f->b.cq, 1, &wc))
			continue;
		assert_int_equal(wc.status, IBV_WC_SUCCESS);
		post_receive(f);
	}
}

void shca_peek(const struct shca_target *target, size_t offset, void *bytes, size_t length)
{
	assert_int_equal(pread(target->memory, bytes, length, (off_t)(target->buffer + offset)),
			 length);
}

void shca_poke(const struct shca_target *target, size_t offset, const void *bytes, size_t length)
{
	assert_int_equal(pwrite(target->memory, bytes, length, (off_t)(target->buffer + offset)),
			 length);
}
