/* What --check finds. Each case is a program of its own, since its exit status is part of it. */
#include <linux/capability.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/lib/peer.h"

static void behave(struct shca_fixture *f)
{
	shca_assert_delivers(&f->a, &f->b);
	shca_assert_delivers(&f->b, &f->a);
	shca_perform(&f->a, IBV_WR_RDMA_READ, 5000);
	/* Inline data is the program's again at once. */
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8)->send_flags |= IBV_SEND_INLINE;
	shca_post(&f->a);
	f->a.buffer[0]++;
	shca_expect(&f->a, IBV_WC_SUCCESS);
}

/* A request is held only briefly, and a thread can lose its core just then, so it tries often. */
static void change_a_buffer_in_flight(struct shca_fixture *f)
{
	int changed = 0;

	for (int i = 0; i < 20; i++) {
		shca_submit(&f->a, IBV_WR_RDMA_WRITE, 100);
		f->a.buffer[99]++;
		shca_expect(&f->a, IBV_WC_SUCCESS);
		changed += f->b.buffer[99] == f->a.buffer[99];
	}
	assert_true(changed);
}

/* As a benchmark may mark its last write. */
static void change_a_buffer_that_is_streamed(struct shca_fixture *f)
{
	for (int i = 0; i < 20; i++) {
		shca_submit(&f->a, IBV_WR_RDMA_WRITE, 100);
		shca_submit(&f->a, IBV_WR_RDMA_WRITE, 100);
		f->a.buffer[99]++;
		shca_expect(&f->a, IBV_WC_SUCCESS);
		shca_expect(&f->a, IBV_WC_SUCCESS);
	}
}

/* One call posts a read, a write with @flags, and a write without, all with the same buffer. */
static void pass_on_a_read(struct shca_fixture *f, unsigned int flags)
{
	struct ibv_send_wr first = *shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 100), second = first;

	shca_fill(f->b.buffer, 100, 1);
	first.send_flags = flags;
	first.next = &second;
	shca_prepare(&f->a, IBV_WR_RDMA_READ, 100)->next = &first;
	first.wr.rdma.remote_addr += SHCA_PAGE;
	second.wr.rdma.remote_addr += 2 * SHCA_PAGE;
	shca_post(&f->a);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_expect(&f->a, IBV_WC_SUCCESS);
}

static void pass_on_a_read_behind_a_fence(struct shca_fixture *f)
{
	pass_on_a_read(f, IBV_SEND_FENCE);
	shca_assert_filled(f->b.buffer + SHCA_PAGE, 100, 1);
	shca_assert_filled(f->b.buffer + 2 * SHCA_PAGE, 100, 1);
}

static void pass_on_a_read_without_a_fence(struct shca_fixture *f)
{
	pass_on_a_read(f, 0);
}

static void overwrite_what_is_read(struct shca_fixture *f)
{
	struct ibv_send_wr write = *shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 0);
	struct ibv_sge source = { (uintptr_t)f->a.buffer + SHCA_PAGE, 100, f->a.mr->lkey };

	write.sg_list = &source;
	write.num_sge = 1;
	write.wr.rdma.remote_addr += 60;
	shca_prepare(&f->a, IBV_WR_RDMA_READ, 100)->next = &write;
	shca_post(&f->a);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_expect(&f->a, IBV_WC_SUCCESS);
}

/* The changes of the words would cancel out in a plain sum. */
static void negate_numbers_in_flight(struct shca_fixture *f)
{
	for (int i = 0; i < 20; i++) {
		shca_submit(&f->a, IBV_WR_RDMA_WRITE, 16384);
		for (size_t at = 1024 + 7; at < 2048; at += 8)
			f->a.buffer[at] ^= 0x80;
		shca_expect(&f->a, IBV_WC_SUCCESS);
	}
}

/* The message starts within a page, so its digests must be cut in the same way on every path. */
static void use_a_region_until_it_is_trusted(struct shca_fixture *f)
{
	for (uint32_t i = 0; i < 200; i++) {
		shca_fill(f->a.buffer, 16384, i);
		shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 10000)->sg_list->addr += 13;
		shca_complete(&f->a);
	}
}

/* Its first digest is of a trusted region, and its second of pages that the kernel has to read. */
static void protect_a_trusted_region_in_flight(struct shca_fixture *f)
{
	use_a_region_until_it_is_trusted(f);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 10000)->sg_list->addr += 13;
	shca_post(&f->a);
	assert_int_equal(mprotect(f->a.buffer, SHCA_PAGE, PROT_NONE), 0);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	assert_int_equal(mprotect(f->a.buffer, SHCA_PAGE, PROT_READ | PROT_WRITE), 0);
}

static void negate_numbers_in_a_trusted_region(struct shca_fixture *f)
{
	use_a_region_until_it_is_trusted(f);
	negate_numbers_in_flight(f);
}

static void write_to_a_read_in_flight(struct shca_fixture *f)
{
	for (int i = 0; i < 20; i++) {
		shca_submit(&f->a, IBV_WR_RDMA_READ, 16);
		f->a.buffer[12] = i + 1;
		shca_expect(&f->a, IBV_WC_SUCCESS);
	}
}

/* Another read and a peer's write each change the buffer of a read that is in flight. */
static void let_the_device_write_to_a_read(struct shca_fixture *f)
{
	for (int i = 0; i < 20; i++) {
		f->b.buffer[0]++;
		shca_submit(&f->a, IBV_WR_RDMA_READ, 16);
		if (i < 10)
			shca_submit(&f->a, IBV_WR_RDMA_READ, 16);
		else
			shca_perform(&f->b, IBV_WR_RDMA_WRITE, 16);
		shca_expect(&f->a, IBV_WC_SUCCESS);
		if (i < 10)
			shca_expect(&f->a, IBV_WC_SUCCESS);
	}
}

static void deregister_in_flight(struct shca_fixture *f)
{
	for (int i = 0; i < 20; i++) {
		struct ibv_mr *mr = ibv_reg_mr(f->a.pd, f->a.buffer, 8, 0);

		assert_non_null(mr);
		shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8)->sg_list->lkey = mr->lkey;
		shca_post(&f->a);
		assert_int_equal(ibv_dereg_mr(mr), 0);
		if (shca_poll(f->a.cq).status == IBV_WC_LOC_PROT_ERR)
			return;
	}
}

static void destroy_with_a_receive_unpolled(struct shca_fixture *f)
{
	shca_post_recv(&f->b, 0, 8);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	shca_release(f, f->b.qp);
}

static void go_on_without_draining(struct shca_fixture *f)
{
	destroy_with_a_receive_unpolled(f);
	shca_post_recv(&f->b, 0, 8);
}

static void arm_behind_a_completion(struct shca_fixture *f)
{
	shca_post_recv(&f->b, 0, 8);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	assert_int_equal(ibv_req_notify_cq(f->b.cq, 0), 0);
}

static void sleep_without_a_poll(struct shca_fixture *f)
{
	struct ibv_cq *cq;
	void *context;

	arm_behind_a_completion(f);
	assert_int_equal(ibv_get_cq_event(f->b.channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void sleep_for_a_slow_reply(struct shca_fixture *f)
{
	struct ibv_cq *cq;
	void *context;

	shca_post_recv(&f->b, SHCA_PAGE, 8);
	shca_submit(&f->b, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(ibv_req_notify_cq(f->b.cq, 0), 0);
	assert_int_equal(ibv_get_cq_event(f->b.channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

/* Both regions start at iova 0, and with @same have the same memory. */
static void read_and_write_at_one_iova(struct shca_fixture *f, bool same)
{
	struct ibv_mr *to =
		shca_own(f, ibv_reg_mr_iova(f->a.pd, f->a.buffer, 64, 0, IBV_ACCESS_LOCAL_WRITE));
	struct ibv_mr *from = shca_own(
		f, ibv_reg_mr_iova(f->a.pd, f->a.buffer + (same ? 0 : SHCA_PAGE), 64, 0, 0));
	struct ibv_send_wr write = *shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 64);

	write.sg_list = &(struct ibv_sge){ 0, 64, from->lkey };
	write.wr.rdma.remote_addr += SHCA_PAGE;
	shca_prepare(&f->a, IBV_WR_RDMA_READ, 64)->next = &write;
	f->a.sge = (struct ibv_sge){ 0, 64, to->lkey };
	shca_post(&f->a);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_expect(&f->a, IBV_WC_SUCCESS);
}

static void use_two_buffers_at_one_iova(struct shca_fixture *f)
{
	read_and_write_at_one_iova(f, false);
}

static void use_one_buffer_at_one_iova(struct shca_fixture *f)
{
	read_and_write_at_one_iova(f, true);
}

static void poll_after_arming(struct shca_fixture *f)
{
	arm_behind_a_completion(f);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static _Atomic bool counting;

static void *count_up(void *word)
{
	while (counting)
		__atomic_fetch_add((uint64_t *)word, 1ULL << 32, __ATOMIC_RELAXED);
	return NULL;
}

static void add_beside_the_cpu(struct shca_fixture *f)
{
	pthread_t thread;

	counting = true;
	assert_int_equal(pthread_create(&thread, NULL, count_up, f->b.buffer), 0);
	for (struct shca_wait wait = { 0 }; !shca_consume_causes(false);
	     shca_keep_waiting(&wait, "a finding")) {
		shca_prepare(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->wr.atomic.compare_add = 1;
		shca_complete(&f->a);
	}
	counting = false;
	pthread_join(thread, NULL);
}

static void fork_with(struct shca_fixture *f, size_t offset, size_t length)
{
	pid_t child;

	shca_register(&f->a, shca_map(f, 2 * SHCA_PAGE) + offset, length, 0);
	child = fork();
	if (!child)
		_exit(0);
	assert_int_equal(waitpid(child, NULL, 0), child);
}

static void fork_with_whole_pages(struct shca_fixture *f)
{
	fork_with(f, 0, SHCA_PAGE);
}

static void fork_with_part_of_a_page(struct shca_fixture *f)
{
	fork_with(f, 0, SHCA_PAGE + 10);
}

static void replace(struct shca_end *end)
{
	assert_ptr_equal(mmap(end->buffer, end->setup.buffer_size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
			 end->buffer);
}

static void send_from_replaced_memory(struct shca_fixture *f)
{
	replace(&f->a);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
}

static void write_to_replaced_memory(struct shca_fixture *f)
{
	replace(&f->b);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
}

static void give_an_lkey_as_the_rkey(struct shca_fixture *f)
{
	assert_int_not_equal(f->b.mr->lkey, f->b.mr->rkey);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8)->wr.rdma.rkey = f->b.mr->lkey;
	shca_complete(&f->a);
}

static void make_a_small_cq(struct shca_fixture *f)
{
	struct ibv_cq *cq = shca_own(f, ibv_create_cq(f->a.context, 7, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};

	shca_own(f, ibv_create_qp(f->a.pd, &attr));
}

static void use_a_small_cq(struct shca_fixture *f)
{
	struct shca_end *small = shca_sibling(&f->a), *other = shca_sibling(&f->b);

	small->cq = shca_own(f, ibv_create_cq(f->a.context, 7, NULL, NULL, 0));
	small->setup.cap = (struct ibv_qp_cap){ 4, 4, 1, 1, 0 };
	shca_connect(small, other);
	shca_assert_delivers(small, other);
}

static void leak(struct shca_fixture *f)
{
	struct ibv_context *context = ibv_open_device(f->a.context->device);

	assert_non_null(ibv_alloc_pd(context));
	assert_int_equal(ibv_close_device(context), 0);
}

static void exceed_the_lock_limit(struct shca_fixture *f)
{
	const struct rlimit limit = { SHCA_MIB, SHCA_MIB };

	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &limit), 0);
	shca_register(&f->a, shca_map(f, 2 * SHCA_MIB), 2 * SHCA_MIB, 0);
}

static void register_too_much(struct shca_fixture *f)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3];

	assert_int_equal(syscall(SYS_capget, &header, held), 0);
	held[0].effective &= ~CAP_TO_MASK(CAP_IPC_LOCK);
	assert_int_equal(syscall(SYS_capset, &header, held), 0);
	exceed_the_lock_limit(f);
}

/* The limit binds a registration exactly where it binds mlock(). */
static void register_too_much_as_root(struct shca_fixture *f)
{
	assert_int_equal(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ SHCA_MIB, SHCA_MIB }), 0);
	if (!syscall(SYS_mlock, shca_map(f, 2 * SHCA_MIB), 2 * SHCA_MIB))
		exceed_the_lock_limit(f);
}

static void read_undefined_fields(struct shca_fixture *f)
{
	struct ibv_wc wc = shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);

	assert_true(wc.byte_len != 0 && wc.byte_len != 8);
	shca_post_recv(&f->b, 0, 8);
	shca_move(&f->b, IBV_QPS_ERR);
	wc = shca_expect(&f->b, IBV_WC_WR_FLUSH_ERR);
	assert_true(wc.opcode != IBV_WC_RECV && wc.opcode != IBV_WC_SEND && wc.byte_len != 0);
	assert_int_equal(wc.qp_num, f->b.qp->qp_num);
}

static const struct program {
	const char *name;
	void (*run)(struct shca_fixture *f);
	int status;
	const char *cause;
	const char *skipped; /* for --skip-check */
} programs[] = {
	{ "a healthy one", behave, 0, .cause = NULL },
	{ "a buffer changed in flight", change_a_buffer_in_flight, 1,
	  .cause = "error .*source-changed: .*within bytes 99 to 99 .*\n.*posted at "
		   ".*change_a_buffer_in_flight \\(test_findings.c:[0-9]+\\)" },
	{ "numbers negated in flight", negate_numbers_in_flight, 1,
	  .cause = "source-changed: .*bytes 1024 to 2047 " },
	{ "the same, in a trusted region", negate_numbers_in_a_trusted_region, 1,
	  .cause = "source-changed: .*bytes 1024 to 2047 " },
	{ "a trusted region protected in flight", protect_a_trusted_region_in_flight, 0,
	  .cause = NULL },
	{ "a read passed on behind a fence", pass_on_a_read_behind_a_fence, 0, .cause = NULL },
	{ "a read passed on without a fence", pass_on_a_read_without_a_fence, 1,
	  .cause = "missing-fence: .*sends the bytes .*, \\+100\\).*\n.*write was posted "
		   "at.*\n.*read was "
		   "posted at" },
	{ "the same, with the finding skipped", pass_on_a_read_without_a_fence, 0, NULL,
	  "Small-CQ, missing-fence" },
	{ "a write to what is being read", overwrite_what_is_read, 1,
	  .cause = "missing-fence: .*changes the peer's bytes .*3c, \\+40\\)" },
	{ "a CPU's write to a read", write_to_a_read_in_flight, 1,
	  .cause = "destination-changed: .*bytes 12 to 12 .*\n.*write_to_a_read_in_flight" },
	{ "the device's writes to a read", let_the_device_write_to_a_read, 0, NULL,
	  "source-changed" },
	{ "deregistering in flight", deregister_in_flight, 1,
	  .cause = "lost-work: .*\n.*ibv_dereg_mr was called at .*\n.*write was posted at" },
	{ "an SRQ that goes on undrained", go_on_without_draining, 1,
	  .cause = "undrained-srq: .* 1 of the receives.*\n.*destroy_with_a_receive" },
	{ "an SRQ that ends undrained", destroy_with_a_receive_unpolled, 0, .cause = NULL },
	{ "a sleep without a poll", sleep_without_a_poll, 1,
	  .cause = "sleep-without-poll: .*\n.*armed at .*arm_behind_a_completion" },
	{ "the same, on a lenient card", sleep_without_a_poll, 0, NULL, "strict-arming" },
	{ "a sleep for a slow reply", sleep_for_a_slow_reply, 0, .cause = NULL },
	{ "two buffers at one iova", use_two_buffers_at_one_iova, 0, .cause = NULL },
	{ "one buffer at one iova", use_one_buffer_at_one_iova, 1, .cause = "missing-fence" },
	{ "a poll after arming", poll_after_arming, 0, .cause = NULL },
	{ "a CPU's store in an atomic", add_beside_the_cpu, 1, .cause = "store-in-atomic: " },
	{ "sending from replaced memory", send_from_replaced_memory, 1,
	  .cause = "stale-region: .*\n.*posted at.*\n.*taken away at .*replace " },
	{ "writing to replaced memory", write_to_replaced_memory, 1,
	  .cause = "stale-region: a peer .*\n.*taken away at" },
	{ "an lkey as an rkey", give_an_lkey_as_the_rkey, 1,
	  .cause = "error .*the peer's lkey.*\n.*posted at" },
	{ "a streamed buffer changed", change_a_buffer_that_is_streamed, 0,
	  .cause = "warning .*several RDMA writes" },
	{ "a fork without ibv_fork_init", fork_with_part_of_a_page, 0, .cause = NULL },
	{ "ibv_fork_init, with whole pages", fork_with_whole_pages, 0, .cause = NULL },
	{ "ibv_fork_init, with part of a page", fork_with_part_of_a_page, 0, .cause = NULL },
	{ "a small CQ that is idle", make_a_small_cq, 0, .cause = NULL },
	{ "a small CQ in use", use_a_small_cq, 0,
	  .cause = "warning: small-cq: .*7 entries.*8 requests" },
	{ "too much memory for root", register_too_much_as_root, 0, .cause = NULL },
	{ "a leak", leak, 0, .cause = "warning .*left \\(protection domain: 1\\)" },
	{ "too much memory", register_too_much, 0,
	  .cause = "warning .*RLIMIT_MEMLOCK is 1024 KiB" },
	{ "undefined fields", read_undefined_fields, 0, .cause = "flushed" },
};

static void be_the_program(struct shca_fixture *f, __attribute__((unused)) struct shca_peer *parent)
{
	const struct program *program = f->row;

	setenv("SOFTHCA_CHECK", "1", 1);
	setenv("SOFTHCA_SKIP_CHECK", program->skipped ?: "", 1);
	f->b.setup.with_srq = strstr(program->name, "SRQ");
	f->b.setup.with_channel = true;
	if (strstr(program->name, "ibv_fork_init, "))
		assert_int_equal(ibv_fork_init(), 0);
	f->a.setup.buffer_size = f->b.setup.buffer_size = 4 * SHCA_PAGE;
	f->a.setup.cqe = f->b.setup.cqe = 4096;
	shca_pair(f, IBV_QPT_RC);
	program->run(f);
	exit(shca_release_all(f) ? 0 : 2);
}

static void check_reports_it_and_sets_the_exit_status(struct shca_fixture *f)
{
	const struct program *program = f->row;
	struct shca_peer *peer = shca_fork(f, be_the_program);
	int status;

	assert_int_equal(waitpid(peer->pid, &status, 0), peer->pid);
	peer->pid = 0;
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), program->status);
	if (program->cause)
		shca_expect_cause(f, "%s", program->cause);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(check_reports_it_and_sets_the_exit_status, programs),
};

SHCA_MAIN(tests)
