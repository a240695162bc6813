/* A QP's later requests take the fast path, and must behave as its first one did. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/lib/fixture.h"

#define LENGTH 30 /* The fast path takes sends of up to 32 B. */

static uint32_t psn_of(const struct shca_end *end, bool sends)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	assert_int_equal(ibv_query_qp(end->qp, &attr, IBV_QP_SQ_PSN | IBV_QP_RQ_PSN, &init), 0);
	return sends ? attr.sq_psn : attr.rq_psn;
}

static int close_file(void *file)
{
	return fclose(file) ? errno : 0;
}

static void map_shared(struct shca_fixture *f, void *at, size_t size)
{
	int fd = memfd_create("buffers", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	shca_own_with(f, fdopen(fd, "r"), close_file, "fdopen");
	assert_int_equal(ftruncate(fd, (off_t)size), 0);
	/* With the seal, the mapping does not depend on a handler for SIGBUS. */
	assert_int_equal(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK), 0);
	assert_ptr_equal(mmap(at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0), at);
}

/* The fast path takes only writes to shared memory. */
static void pair_in_shared_memory(struct shca_fixture *f)
{
	size_t size = f->a.setup.buffer_size;

	f->a.buffer = shca_map(f, 2 * size);
	map_shared(f, f->a.buffer, 2 * size);
	f->b.buffer = f->a.buffer + size;
	shca_pair(f, IBV_QPT_RC);
}

/* Leaves the fast path open, for sends and for writes. */
static void warm_up(struct shca_fixture *f)
{
	long before = 0;

	shca_make_impatient(&f->a);
	f->a.setup.attr.rnr_retry = 0;
	pair_in_shared_memory(f);
	for (int round = 0; round < 3; round++) {
		before = shca_status_sum("fast_path_requests");
		shca_post_recv(&f->b, 0, LENGTH);
		shca_perform(&f->a, IBV_WR_SEND, LENGTH);
		shca_expect(&f->b, IBV_WC_SUCCESS);
		shca_perform(&f->a, IBV_WR_RDMA_WRITE, LENGTH);
	}
	/* Nothing is mapped under some tools, and then the write takes the usual path. */
	if (strstr(shca_own(f, (void *)shca_command_output("status", NULL)), ", copied ("))
		before--;
	assert_int_equal(shca_status_sum("fast_path_requests"), before + 2);
}

static void spoil_lkey(struct shca_fixture *f)
{
	f->a.sge.lkey++;
}

static void run_past_own_region(struct shca_fixture *f)
{
	f->a.sge.addr += f->a.mr->length - LENGTH + 1;
}

static void run_past_their_region(struct shca_fixture *f)
{
	f->a.wr.wr.rdma.remote_addr += f->b.mr->length - LENGTH + 1;
}

static void use_key_without_the_right(struct shca_fixture *f)
{
	f->a.wr.wr.rdma.rkey =
		shca_register(&f->b, f->b.buffer, SHCA_PAGE, IBV_ACCESS_LOCAL_WRITE)->rkey;
}

static void use_key_of_another_domain(struct shca_fixture *f)
{
	f->a.wr.wr.rdma.rkey = shca_register(&f->a, f->b.buffer, SHCA_PAGE, SHCA_ALL_RIGHTS)->rkey;
}

static void deregister_theirs(struct shca_fixture *f)
{
	shca_release(f, f->b.mr);
}

static void take_the_right_from_their_region(struct shca_fixture *f)
{
	assert_int_equal(ibv_rereg_mr(f->b.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      IBV_ACCESS_LOCAL_WRITE),
			 0);
}

static void deregister_own(struct shca_fixture *f)
{
	shca_release(f, f->a.mr);
}

static void forbid_writes(struct shca_fixture *f)
{
	assert_int_equal(ibv_modify_qp(f->b.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RTS },
				       IBV_QP_STATE | IBV_QP_ACCESS_FLAGS),
			 0);
}

static void post_nothing(struct shca_fixture *f)
{
	(void)f;
}

static void post_too_little(struct shca_fixture *f)
{
	shca_post_recv(&f->b, 0, LENGTH - 1);
}

static void post_and_deregister(struct shca_fixture *f)
{
	shca_post_recv(&f->b, 0, LENGTH);
	shca_release(f, f->b.mr);
}

static void fail_theirs(struct shca_fixture *f)
{
	shca_move(&f->b, IBV_QPS_ERR);
}

static void destroy_theirs(struct shca_fixture *f)
{
	shca_release(f, f->b.qp);
}

/* With the very PSN that comes next, so that only the peer is wrong. */
static void connect_theirs_elsewhere(struct shca_fixture *f)
{
	shca_move(&f->b, IBV_QPS_RESET);
	f->b.peer.psn = psn_of(&f->a, true);
	f->b.peer.qpn = f->b.qp->qp_num;
	shca_bring_up(&f->b, IBV_QPS_RTS);
}

static const struct mistake {
	const char *name;
	enum ibv_wr_opcode opcode;
	void (*make)(struct shca_fixture *f);
	enum ibv_wc_status status;
	const char *cause;
} mistakes[] = {
	{ "lkey of a send", IBV_WR_SEND, spoil_lkey, IBV_WC_LOC_PROT_ERR, "lkey" },
	{ "lkey of a write", IBV_WR_RDMA_WRITE, spoil_lkey, IBV_WC_LOC_PROT_ERR, "lkey" },
	{ "own bounds", IBV_WR_RDMA_WRITE, run_past_own_region, IBV_WC_LOC_PROT_ERR, "1 B past" },
	{ "their bounds", IBV_WR_RDMA_WRITE, run_past_their_region, IBV_WC_REM_ACCESS_ERR,
	  "1 B past" },
	{ "right", IBV_WR_RDMA_WRITE, use_key_without_the_right, IBV_WC_REM_ACCESS_ERR,
	  "not grant" },
	{ "domain", IBV_WR_RDMA_WRITE, use_key_of_another_domain, IBV_WC_REM_ACCESS_ERR, "domain" },
	{ "old rkey", IBV_WR_RDMA_WRITE, deregister_theirs, IBV_WC_REM_ACCESS_ERR, "deregistered" },
	{ "old lkey", IBV_WR_RDMA_WRITE, deregister_own, IBV_WC_LOC_PROT_ERR, "deregistered" },
	{ "old right", IBV_WR_RDMA_WRITE, take_the_right_from_their_region, IBV_WC_REM_ACCESS_ERR,
	  "not grant" },
	{ "QP's rights", IBV_WR_RDMA_WRITE, forbid_writes, IBV_WC_REM_INV_REQ_ERR, "not allow" },
	{ "no receive", IBV_WR_SEND, post_nothing, IBV_WC_RNR_RETRY_EXC_ERR, "no receive" },
	{ "short receive", IBV_WR_SEND, post_too_little, IBV_WC_REM_INV_REQ_ERR, "room for 29 B" },
	{ "receive's lkey", IBV_WR_SEND, post_and_deregister, IBV_WC_REM_OP_ERR, "deregistered" },
	{ "in error", IBV_WR_RDMA_WRITE, fail_theirs, IBV_WC_RETRY_EXC_ERR, "state ERR" },
	{ "destroyed", IBV_WR_RDMA_WRITE, destroy_theirs, IBV_WC_RETRY_EXC_ERR, "destroyed" },
	{ "other peer", IBV_WR_RDMA_WRITE, connect_theirs_elsewhere, IBV_WC_RETRY_EXC_ERR,
	  "not to this one" },
};

static void a_late_mistake_gets_the_usual_answer(struct shca_fixture *f)
{
	const struct mistake *mistake = f->row;

	warm_up(f);
	memset(f->b.buffer, 0, f->b.setup.buffer_size);
	shca_fill(f->a.buffer, f->a.setup.buffer_size, 1);
	shca_prepare(&f->a, mistake->opcode, LENGTH);
	mistake->make(f);
	shca_post(&f->a);
	shca_expect_failure(&f->a, mistake->status, SHCA_ANY_SYNDROME);
	shca_expect_cause(f, "%s", mistake->cause);
	shca_assert_zeros(f->b.buffer, f->b.setup.buffer_size);
	if (mistake->status == IBV_WC_REM_ACCESS_ERR)
		shca_expect_event(&f->b, IBV_EVENT_QP_ACCESS_ERR, f->b.qp);
	else if (mistake->make == forbid_writes)
		shca_expect_event(&f->b, IBV_EVENT_QP_REQ_ERR, f->b.qp);
}

/* The number of a QP comes round again after 64 others in its place. */
static void a_new_qp_with_the_old_number_is_a_stranger(struct shca_fixture *f)
{
	struct shca_wait wait = { 0 };

	warm_up(f);
	do {
		shca_release(f, f->b.qp);
		f->b.qp = NULL;
		shca_open_end(&f->b);
		if (f->b.qp->qp_num % 64 == 0)
			shca_keep_waiting(&wait, "the number to come round");
	} while (f->b.qp->qp_num != f->a.peer.qpn);
	f->b.peer.psn = psn_of(&f->a, true);
	f->b.peer.qpn = f->b.qp->qp_num;
	shca_bring_up(&f->b, IBV_QPS_RTS);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, LENGTH);
	shca_expect_failure(&f->a, IBV_WC_RETRY_EXC_ERR, SHCA_SYNDROME_RETRY);
	shca_expect_cause(f, "not to this one");
}

/* The key stays the same, and the new pages have another peer mapping. */
static void a_write_follows_a_region_that_is_registered_anew(struct shca_fixture *f)
{
	warm_up(f);
	map_shared(f, f->b.buffer, SHCA_PAGE);
	assert_int_equal(ibv_rereg_mr(f->b.mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, f->b.buffer,
				      SHCA_PAGE, 0),
			 0);
	assert_int_equal(f->b.mr->rkey, f->a.wr.wr.rdma.rkey);
	for (uint32_t seed = 0; seed < 3; seed++) {
		shca_fill(f->a.buffer, LENGTH, seed);
		shca_perform(&f->a, IBV_WR_RDMA_WRITE, LENGTH);
		shca_assert_filled(f->b.buffer, LENGTH, seed);
	}
}

static void the_send_queue_still_fills_up(struct shca_fixture *f)
{
	warm_up(f);
	for (uint32_t i = 0; i < f->a.setup.cap.max_send_wr; i++) {
		shca_prepare(&f->a, IBV_WR_RDMA_WRITE, LENGTH)->send_flags = 0;
		shca_post(&f->a);
	}
	assert_int_equal(shca_try_post(&f->a), ENOMEM);
	shca_expect_cause(f, "send queue is full");
	shca_expect_nothing(&f->a);
}

struct outcome {
	struct ibv_wc sent, received;
	uint32_t sq_psns, rq_psns;
};

static void exchange(struct shca_fixture *f, struct outcome *outcome)
{
	uint32_t sq_psn = psn_of(&f->a, true), rq_psn = psn_of(&f->b, false);
	struct ibv_send_wr *wr;

	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 5000);
	shca_post_recv(&f->b, 0, SHCA_PAGE);
	wr = shca_prepare(&f->a, IBV_WR_SEND_WITH_IMM, LENGTH);
	wr->imm_data = 0x01020304;
	outcome->sent = shca_complete(&f->a);
	outcome->sent.wr_id = 0;
	outcome->received = shca_expect(&f->b, IBV_WC_SUCCESS);
	outcome->sq_psns = (psn_of(&f->a, true) - sq_psn) & 0xffffff;
	outcome->rq_psns = (psn_of(&f->b, false) - rq_psn) & 0xffffff;
}

static void assert_same_completion(const struct ibv_wc *a, const struct ibv_wc *b)
{
	assert_memory_equal(a, b, offsetof(struct ibv_wc, dlid_path_bits) + 1);
}

static void later_messages_complete_as_the_first_does(struct shca_fixture *f)
{
	struct outcome first, later;

	f->a.setup.attr.path_mtu = f->b.setup.attr.path_mtu = IBV_MTU_256;
	pair_in_shared_memory(f);
	exchange(f, &first);
	assert_int_equal(first.sq_psns, 20 + 1);
	for (int i = 0; i < 3; i++) {
		exchange(f, &later);
		assert_same_completion(&later.sent, &first.sent);
		assert_same_completion(&later.received, &first.received);
		assert_int_equal(later.sq_psns, first.sq_psns);
		assert_int_equal(later.rq_psns, first.sq_psns);
	}
}

static void a_write_does_not_pass_a_send_to_the_same_place(struct shca_fixture *f)
{
	const uint32_t length = 100; /* too long to travel in the completion */

	warm_up(f);
	shca_post_recv(&f->b, 0, length);
	shca_fill(f->a.buffer, length, 1);
	shca_perform(&f->a, IBV_WR_SEND, length);
	shca_fill(f->a.buffer, length, 2);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, length);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, length, 2);
}

#define DEEP 16384
#define LISTED (1ULL << 32) /* in a wr_id */

struct poster {
	struct ibv_qp *qp;
	struct ibv_send_wr wr[2];
	int error;
};

/* Fills half of the queue with requests whose ids count up. */
static void *post_half(void *argument)
{
	struct poster *poster = argument;
	struct ibv_send_wr *refused;
	int step = poster->wr[0].next ? 2 : 1;

	for (int i = 0; i < DEEP / 2 && !poster->error; i += step) {
		poster->error = ibv_post_send(poster->qp, poster->wr, &refused);
		poster->wr[0].wr_id += step;
		poster->wr[1].wr_id += step;
	}
	return NULL;
}

static void lone_requests_and_lists_of_two_threads_keep_their_order(struct shca_fixture *f)
{
	struct poster lone, lists;
	uint64_t next[2] = { 0, LISTED };
	pthread_t thread;

	f->a.setup.cap.max_send_wr = f->a.setup.cqe = DEEP;
	f->b.setup.cap.max_recv_wr = f->b.setup.cqe = DEEP;
	shca_pair(f, IBV_QPT_RC);
	lone = (struct poster){ .qp = f->a.qp };
	lone.wr[0] = lone.wr[1] = *shca_prepare(&f->a, IBV_WR_SEND, 8);
	lone.wr[0].wr_id = 0;
	lists = lone;
	lists.wr[0].wr_id = LISTED;
	lists.wr[1].wr_id = LISTED + 1;
	lists.wr[0].next = &lists.wr[1];
	for (int i = 0; i < DEEP; i++)
		shca_post_recv(&f->b, 0, 8);

	assert_int_equal(pthread_create(&thread, NULL, post_half, &lists), 0);
	post_half(&lone);
	assert_int_equal(pthread_join(thread, NULL), 0);
	assert_int_equal(lone.error | lists.error, 0);
	for (int i = 0; i < DEEP; i++) {
		uint64_t id = shca_expect(&f->a, IBV_WC_SUCCESS).wr_id;

		assert_true(id >= LISTED || next[1] % 2 == 0);
		assert_int_equal(id, next[id >= LISTED]++);
		shca_expect(&f->b, IBV_WC_SUCCESS);
	}
}

static long resident_shared_kib(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	long kib = -1;

	assert_non_null(status);
	while (fgets(line, sizeof(line), status))
		if (strncmp(line, "RssShmem:", 9) == 0)
			kib = strtol(line + 9, NULL, 10);
	fclose(status);
	assert_true(kib >= 0);
	return kib;
}

static void a_deep_send_queue_uses_only_the_memory_that_it_needs(struct shca_fixture *f)
{
	long before;

	f->a.setup.cap.max_send_wr = DEEP;
	warm_up(f);
	before = resident_shared_kib();
	for (int i = 0; i < DEEP; i++)
		shca_perform(&f->a, IBV_WR_RDMA_WRITE, LENGTH);
	/* All its slots would be 4 MiB, and the kernel's count is rough. */
	assert_in_range(resident_shared_kib(), 0, before + 1024);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_late_mistake_gets_the_usual_answer, mistakes),
	SHCA_TEST(a_new_qp_with_the_old_number_is_a_stranger),
	SHCA_TEST(a_write_follows_a_region_that_is_registered_anew),
	SHCA_TEST(the_send_queue_still_fills_up),
	SHCA_TEST(later_messages_complete_as_the_first_does),
	SHCA_TEST(a_write_does_not_pass_a_send_to_the_same_place),
	SHCA_TEST(lone_requests_and_lists_of_two_threads_keep_their_order),
	SHCA_TEST(a_deep_send_queue_uses_only_the_memory_that_it_needs),
};

SHCA_MAIN(tests)
