/*
 * A program that does nothing but allocate and free, in two threads.
 *
 * churn registered|plain REGIONS STEPS
 *
 * It keeps REGIONS buffers, which lie among the blocks that come and go, and registers them if told
 * to. Then it prints the microseconds for each step, in which a thread replaces one of its blocks.
 */
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/ends.h"

#define BLOCKS 64
/* Sizes are spread evenly over the powers of two from 64 B up to 4 MiB. */
#define SMALLEST 64
#define OCTAVES 16
/* Every so often a thread frees all its blocks, so that its heap shrinks. */
#define PHASE 256
/* glibc's default. Left alone, it would raise the threshold and soon make no more system calls. */
#define MMAP_THRESHOLD (128 << 10)

struct worker {
	unsigned int seed;
	size_t steps;
	char *block[BLOCKS];
};

static size_t any_size(struct worker *worker)
{
	size_t least = (size_t)SMALLEST << rand_r(&worker->seed) % OCTAVES;

	return least + rand_r(&worker->seed) % least;
}

/* Only one byte is touched, since page faults would hide the cost of the calls. */
static void step(struct worker *worker)
{
	char **block = &worker->block[rand_r(&worker->seed) % BLOCKS];

	if (rand_r(&worker->seed) % 4) {
		free(*block);
		*block = NULL;
	}
	*block = realloc(*block, any_size(worker));
	bench_require(*block, "allocate a block");
	*(volatile char *)*block = 1;
}

static void free_all(struct worker *worker)
{
	for (size_t i = 0; i < BLOCKS; i++) {
		free(worker->block[i]);
		worker->block[i] = NULL;
	}
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (size_t i = 0; i < worker->steps; i++) {
		if (i % PHASE == 0)
			free_all(worker);
		step(worker);
	}
	return NULL;
}

static void keep_buffers(struct worker *worker, size_t count, struct ibv_pd *pd)
{
	void **buffer = bench_map(count * sizeof(*buffer));

	for (size_t i = 0; i < count; i++) {
		size_t size = any_size(worker);

		buffer[i] = malloc(size);
		bench_require(buffer[i], "allocate a buffer");
		bench_require(!pd || ibv_reg_mr(pd, buffer[i], size, BENCH_ACCESS),
			      "register a buffer");
		step(worker);
	}
}

int main(int argc, char **argv)
{
	static struct worker first = { .seed = 1 }, second = { .seed = 2 };
	bool registers = argc > 1 && strcmp(argv[1], "registered") == 0;
	pthread_t thread;
	double start;

	if (argc != 4 || (!registers && strcmp(argv[1], "plain") != 0)) {
		fprintf(stderr, "usage: churn registered|plain REGIONS STEPS\n");
		return 2;
	}
	mallopt(M_MMAP_THRESHOLD, MMAP_THRESHOLD);
	keep_buffers(&first, bench_number(argv[2]), registers ? bench_open() : NULL);
	first.steps = second.steps = bench_number(argv[3]);
	start = bench_microseconds();
	bench_require(!pthread_create(&thread, NULL, work, &second), "start a thread");
	work(&first);
	pthread_join(thread, NULL);
	printf("%.4f\n", (bench_microseconds() - start) / (first.steps + second.steps));
	return 0;
}
