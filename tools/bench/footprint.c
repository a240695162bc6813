/* What having the device costs a program. Each command is described in the table at the end. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tools/bench/ends.h"

#define QPS 1000

static long kib_in(const char *path, const char *field)
{
	FILE *file = fopen(path, "re");
	char line[256];
	long kib = -1;

	bench_require(file, "read /proc/self");
	while (kib < 0 && fgets(line, sizeof(line), file))
		if (strncmp(line, field, strlen(field)) == 0)
			kib = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	bench_require(kib >= 0, "find a field in /proc/self");
	return kib;
}

struct kib {
	long pages; /* one that both ends map counts half for each */
	long tables;
};

static struct kib kib_in_use(const struct bench_end *end)
{
	struct kib kib;

	bench_meet(end);
	kib.pages = kib_in("/proc/self/smaps_rollup", "Pss:");
	kib.tables = kib_in("/proc/self/status", "VmPTE:");
	bench_meet(end);
	return kib;
}

static void print_growth(const struct bench_end *end, struct kib before, double count)
{
	struct kib now = kib_in_use(end);

	if (end->leads)
		printf("%.1f %.1f\n", (now.pages - before.pages) / count,
		       (now.tables - before.tables) / count);
}

static int qps(size_t depth)
{
	static struct ibv_qp *made[QPS];
	struct bench_end end = bench_split();
	struct kib before;

	bench_greet(&end, bench_connect(&end, depth));
	before = kib_in_use(&end);
	for (int i = 0; i < QPS; i++)
		made[i] = bench_connect(&end, depth);
	print_growth(&end, before, QPS);
	for (int i = 0; i < QPS; i++)
		bench_greet(&end, made[i]);
	print_growth(&end, before, QPS);
	return bench_join(&end);
}

static int untouched(size_t mib)
{
	struct bench_end end = bench_split();
	struct ibv_qp *qp = bench_connect(&end, 1);
	char *range = bench_map(mib << 20);
	struct ibv_send_wr write = { .opcode = IBV_WR_RDMA_WRITE };
	struct kib before;
	struct ibv_mr *mr;

	bench_greet(&end, qp);
	before = kib_in_use(&end);
	mr = ibv_reg_mr(end.pd, range, mib << 20, BENCH_ACCESS);
	bench_require(mr, "register the range");
	print_growth(&end, before, 1);
	write.wr.rdma.remote_addr = (uintptr_t)range + (mib << 19);
	write.wr.rdma.rkey = mr->rkey;
	bench_swap(&end, &write.wr, sizeof(write.wr));
	for (int i = 0; i < 10000; i++) {
		bench_post_send(&end, qp, write);
		bench_await(&end, 1);
	}
	print_growth(&end, before, 1);
	return bench_join(&end);
}

static int idle(size_t seconds)
{
	struct bench_end end = bench_split();

	bench_greet(&end, bench_connect(&end, 1));
	if (end.leads) {
		printf("%d\n", getpid());
		fflush(stdout);
	}
	sleep(seconds);
	return bench_join(&end);
}

static int opening(size_t start)
{
	struct timespec now;

	bench_open();
	clock_gettime(CLOCK_REALTIME, &now);
	printf("%.1f\n", (now.tv_sec * 1e6 + now.tv_nsec / 1e3 - start) / 1e3);
	return 0;
}

static const struct command {
	const char *name, *argument, *prints;
	int (*run)(size_t argument);
} commands[] = {
	{ "qps", "DEPTH",
	  "KiB of pages and page tables for each QP: once connected, and after a message each way",
	  qps },
	{ "untouched", "MIB", "the same for a region: at once, and after writes to one word",
	  untouched },
	{ "idle", "SECONDS", "its pid after a message each way, and then sleeps", idle },
	{ "open", "START", "ms from START, in us since 1970, until the device is open", opening },
};

int main(int argc, char **argv)
{
	const struct command *end = commands + sizeof(commands) / sizeof(commands[0]);

	for (const struct command *command = commands; argc == 3 && command < end; command++)
		if (strcmp(argv[1], command->name) == 0)
			return command->run(bench_number(argv[2]));
	for (const struct command *command = commands; command < end; command++)
		fprintf(stderr, "footprint %s %s: prints %s\n", command->name, command->argument,
			command->prints);
	return 2;
}
