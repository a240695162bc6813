/*
 * crowd send|write QPS REGIONS ROUND_TRIPS: prints the median one-way latency of 8 bytes, in
 * microseconds, on one QP among QPS. All are connected, share one CQ, and have carried a message.
 * Each process has REGIONS regions, and the one in use is made halfway through them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/ends.h"

#define DEPTH 16
#define REGION_SIZE 4096
/* Round trips for each reading of the clock. */
#define BATCH 16

struct target {
	uint64_t address, rkey;
};

static void add_regions(const struct bench_end *end, size_t count)
{
	char *pages = count ? bench_map(count * REGION_SIZE) : NULL;

	for (size_t i = 0; i < count; i++)
		bench_require(
			ibv_reg_mr(end->pd, pages + i * REGION_SIZE, REGION_SIZE, BENCH_ACCESS),
			"register memory");
}

/* Returns the QP in the middle. */
static struct ibv_qp *populate(struct bench_end *end, size_t qps, size_t regions)
{
	struct ibv_qp *active = NULL;

	if (regions > 1) {
		add_regions(end, (regions - 2) / 2);
		end->mr = ibv_reg_mr(end->pd, bench_map(REGION_SIZE), REGION_SIZE, BENCH_ACCESS);
		bench_require(end->mr, "register memory");
		add_regions(end, (regions - 1) / 2);
	}
	for (size_t i = 0; i < qps; i++) {
		struct ibv_qp *qp = bench_connect(end, DEPTH);

		bench_greet(end, qp);
		if (i == qps / 2)
			active = qp;
	}
	return active;
}

/* Each end gets two completions for each message that it sends, in either order. */
static void exchange_sends(const struct bench_end *end, struct ibv_qp *qp, bool first)
{
	if (!end->leads)
		bench_await(end, first ? 1 : 2);
	bench_post_send(end, qp, (struct ibv_send_wr){ .opcode = IBV_WR_SEND });
	bench_post_recv(end, qp);
	if (end->leads)
		bench_await(end, 2);
}

static volatile uint64_t *inbox_of(const struct bench_end *end)
{
	return (uint64_t *)end->mr->addr + end->mr->length / sizeof(uint64_t) - 1;
}

static void exchange_writes(const struct bench_end *end, struct ibv_qp *qp,
			    const struct target *target, uint64_t turn)
{
	while (!end->leads && *inbox_of(end) != turn)
		;
	*(uint64_t *)end->mr->addr = turn;
	bench_post_send(end, qp,
			(struct ibv_send_wr){ .opcode = IBV_WR_RDMA_WRITE,
					      .wr.rdma = { target->address, target->rkey } });
	bench_await(end, 1);
	while (end->leads && *inbox_of(end) != turn)
		;
}

static int by_value(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static double measure(const struct bench_end *end, struct ibv_qp *qp, bool writes, size_t batches)
{
	struct target target = { (uintptr_t)inbox_of(end), end->mr->rkey };
	double *times = bench_map(batches * sizeof(*times));
	uint64_t turn = 0;

	for (int i = 0; i < DEPTH / 2; i++)
		bench_post_recv(end, qp);
	bench_swap(end, &target, sizeof(target));
	for (size_t batch = 0; batch < batches; batch++) {
		double start = bench_microseconds();

		for (int i = 0; i < BATCH; i++) {
			if (writes)
				exchange_writes(end, qp, &target, ++turn);
			else
				exchange_sends(end, qp, !turn++);
		}
		times[batch] = (bench_microseconds() - start) / BATCH / 2;
	}
	qsort(times, batches, sizeof(*times), by_value);
	return times[batches / 2];
}

int main(int argc, char **argv)
{
	bool writes = argc == 5 && strcmp(argv[1], "write") == 0;
	size_t qps, regions, batches;
	struct bench_end end;
	double median;

	if (argc != 5 || (!writes && strcmp(argv[1], "send") != 0)) {
		fputs("usage: crowd send|write QPS REGIONS ROUND_TRIPS\n", stderr);
		return 2;
	}
	qps = bench_number(argv[2]);
	regions = bench_number(argv[3]);
	batches = (bench_number(argv[4]) + BATCH - 1) / BATCH;
	end = bench_split();
	median = measure(&end, populate(&end, qps, regions), writes, batches);
	if (end.leads)
		printf("%.3f\n", median);
	return bench_join(&end);
}
