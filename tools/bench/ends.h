/*
 * Two processes with connected RC QPs, for the benchmarks' own programs.
 *
 * Errors:    every failure is printed, and ends the process.
 * Ownership: nothing is freed before the process ends.
 * Threads:   one.
 */
#ifndef SHCA_BENCH_ENDS_H
#define SHCA_BENCH_ENDS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

#define BENCH_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

struct bench_end {
	bool leads; /* it is the parent, which measures and prints */
	int wire;   /* a socket to the other end */
	struct ibv_pd *pd;
	struct ibv_cq *cq; /* of all its QPs */
	struct ibv_mr *mr; /* one page, for messages */
};

void bench_require(bool condition, const char *step);
/* Reads a positive number from the command line. */
size_t bench_number(const char *text);
void *bench_map(size_t length);
double bench_microseconds(void);

struct ibv_pd *bench_open(void);
/* Forks. Each process opens the device, and keeps to one of the CPUs that it may use. */
struct bench_end bench_split(void);
/* Sends @bytes to the other end, and replaces them with what that has sent. */
void bench_swap(const struct bench_end *end, void *bytes, size_t count);
void bench_meet(const struct bench_end *end);
/* Both ends call it last. Returns the exit status. */
int bench_join(const struct bench_end *end);

/* Makes a QP with queues of @depth, and connects it to the one that the other end makes. */
struct ibv_qp *bench_connect(const struct bench_end *end, uint32_t depth);
/* Likewise for a QP that the caller has made. */
void bench_connect_qp(const struct bench_end *end, struct ibv_qp *qp);
/* These move 8 bytes. */
void bench_post_recv(const struct bench_end *end, struct ibv_qp *qp);
void bench_post_send(const struct bench_end *end, struct ibv_qp *qp, struct ibv_send_wr wr);
/* Polls until @count requests have succeeded. */
void bench_await(const struct bench_end *end, int count);
/* Sends one message each way. */
void bench_greet(const struct bench_end *end, struct ibv_qp *qp);

#endif
