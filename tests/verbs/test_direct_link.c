/* What the direct link promises beyond the rest: no system call, and no CPU at the target. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/lib/peer.h"
#include "tests/lib/sequences.h"

#define BURST 32

static void report_system_call(int signal_number, siginfo_t *info, void *context)
{
	char text[40];

	(void)signal_number;
	(void)context;
	syscall(SYS_write, STDERR_FILENO, text,
		snprintf(text, sizeof(text), "made system call %d\n", info->si_syscall));
	syscall(SYS_exit_group, EXIT_FAILURE);
}

/* From here on this thread can only write and exit. */
static void forbid_system_calls(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { SHCA_COUNT(rules), rules };
	struct sigaction action = { .sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO };

	assert_int_equal(sigaction(SIGSYS, &action, NULL), 0);
	assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter), 0);
}

static const struct small_send {
	const char *name;
	enum ibv_qp_type type;
	uint32_t length;
} small_sends[] = { { "RC, 8 B", IBV_QPT_RC, 8 },
		    { "RC, 32 B", IBV_QPT_RC, 32 },
		    { "UC, 32 B", IBV_QPT_UC, 32 } };

static void post_receives(struct shca_end *end)
{
	for (int i = 0; i < BURST; i++)
		shca_post_recv(end, SHCA_PAGE, SHCA_PAGE);
}

static void take_one(struct shca_end *end)
{
	struct ibv_wc wc;

	if (ibv_poll_cq(end->cq, 1, &wc) != 1 || wc.status != IBV_WC_SUCCESS)
		syscall(SYS_exit_group, EXIT_FAILURE);
}

static void send_under_a_filter(struct shca_fixture *f, struct shca_peer *parent)
{
	uint32_t length = ((const struct small_send *)f->row)->length;

	shca_connect_to(&f->b, parent);
	shca_fill(f->b.buffer, length, 1);
	shca_meet(parent);
	for (int i = 0; i < BURST; i++) {
		/* The first message may still map the peer's queues. */
		if (i == 1)
			forbid_system_calls();
		shca_submit(&f->b, IBV_WR_SEND, length);
		take_one(&f->b);
	}
	syscall(SYS_exit_group, EXIT_SUCCESS);
}

static void receive_under_a_filter(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	post_receives(&f->b);
	shca_meet(parent);
	shca_meet(parent);
	for (int i = 0; i < BURST; i++) {
		/* A thread asks once for its own id. */
		if (i == 1)
			forbid_system_calls();
		take_one(&f->b);
		shca_post_recv(&f->b, SHCA_PAGE, SHCA_PAGE);
	}
	syscall(SYS_exit_group, EXIT_SUCCESS);
}

static struct shca_peer *connect_filtered(struct shca_fixture *f, shca_peer_main *run)
{
	struct shca_peer *peer;

#ifdef __SANITIZE_THREAD__
	skip(); /* It maps memory for its history at any time. */
#endif
	f->a.setup.type = f->b.setup.type = ((const struct small_send *)f->row)->type;
	peer = shca_fork(f, run);
	shca_connect_to(&f->a, peer);
	post_receives(&f->a);
	shca_meet(peer);
	return peer;
}

static void sending_a_small_message_takes_no_system_call(struct shca_fixture *f)
{
	const struct small_send *send = f->row;

	if (!shca_has_sequences())
		skip();
	shca_join(connect_filtered(f, send_under_a_filter));
	for (int i = 0; i < BURST; i++)
		assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).byte_len, send->length);
	shca_assert_filled(f->a.buffer + SHCA_PAGE, send->length, 1);
}

static void receiving_a_small_message_takes_no_system_call(struct shca_fixture *f)
{
	struct shca_peer *peer;

	if (!shca_has_sequences())
		skip();
	peer = connect_filtered(f, receive_under_a_filter);
	for (int i = 0; i < BURST; i++)
		shca_perform(&f->a, IBV_WR_SEND, ((const struct small_send *)f->row)->length);
	shca_meet(peer);
	shca_join(peer);
}

static void receive_two_while_stopped(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	shca_post_recv(&f->b, 8 * SHCA_PAGE, 100);
	shca_post_recv(&f->b, 9 * SHCA_PAGE, 5000);
	shca_meet(parent);
	shca_meet(parent);
	for (int i = 0; i < 2; i++) {
		struct ibv_wc wc = shca_expect(&f->b, IBV_WC_SUCCESS);

		shca_assert_filled(f->b.buffer + wc.wr_id, i ? 5000 : 100, 1);
	}
}

static void a_stopped_process_is_still_written_read_and_sent_to(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, receive_two_while_stopped);

	shca_connect_to(&f->a, peer);
	shca_meet(peer);
	shca_stop(peer);
	shca_fill(f->a.buffer, 5000, 1);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 5000);
	memset(f->a.buffer, 0, 5000);
	shca_perform(&f->a, IBV_WR_RDMA_READ, 5000);
	shca_perform(&f->a, IBV_WR_SEND, 100);
	shca_perform(&f->a, IBV_WR_SEND, 5000);
	shca_resume(peer);
	shca_meet(peer);
	shca_join(peer);
}

static uint64_t fetch_and_add(struct shca_end *end, uint64_t amount)
{
	shca_prepare(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->wr.atomic.compare_add = amount;
	shca_complete(end);
	return *(uint64_t *)(void *)end->buffer;
}

static void a_stopped_process_is_still_served_atomics(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, shca_passive_peer);

	shca_connect_to(&f->a, peer);
	shca_stop(peer);
	assert_int_equal(fetch_and_add(&f->a, 5), 0);
	assert_int_equal(fetch_and_add(&f->a, 0), 5);
	shca_resume(peer);
	shca_meet(peer);
	shca_join(peer);
}

static void add_until_told(struct shca_fixture *f, struct shca_peer *parent)
{
	uint64_t added = 0;

	shca_connect_to(&f->b, parent);
	while (poll(&(struct pollfd){ parent->socket, POLLIN, 0 }, 1, 0) < 1)
		for (int i = 0; i < 100; i++, added++)
			fetch_and_add(&f->b, 1);
	shca_meet(parent);
	shca_tell(parent, &added, sizeof(added));
}

/* Most stops catch the requester between its read and its write, with the word's lock held. */
static void a_requester_that_is_stopped_inside_an_atomic_holds_up_nobody(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, add_until_told);
	const uint64_t stops = 300;
	struct shca_end *target;
	uint64_t added;

	shca_connect_to(&f->b, peer);
	target = shca_sibling(&f->b);
	shca_connect(&f->a, target);
	for (uint64_t i = 0; i < stops; i++) {
		shca_stop(peer);
		fetch_and_add(&f->a, 1);
		shca_resume(peer);
		usleep(200);
	}
	shca_meet(peer);
	shca_hear(peer, &added, sizeof(added));
	shca_join(peer);
	assert_int_equal(fetch_and_add(&f->a, 0), added + stops);
}

static void a_requester_that_is_killed_inside_an_atomic_holds_up_nobody(struct shca_fixture *f)
{
	struct shca_peer *peers[10];

	/* ThreadSanitizer does not support a fork once the device's thread runs. */
	for (size_t i = 0; i < SHCA_COUNT(peers); i++)
		peers[i] = shca_fork(f, add_until_told);
	shca_connect(&f->a, &f->b);
	for (size_t i = 0; i < SHCA_COUNT(peers); i++) {
		struct shca_peer *peer = peers[i];
		uint64_t before = fetch_and_add(&f->a, 0);
		struct shca_wait wait = { 0 };

		shca_connect_to(shca_sibling(&f->b), peer);
		while (fetch_and_add(&f->a, 0) == before)
			shca_keep_waiting(&wait, "the peer's first atomic");
		shca_kill(peer);
		before = fetch_and_add(&f->a, 1);
		assert_int_equal(fetch_and_add(&f->a, 0), before + 1);
	}
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_stopped_process_is_still_served_atomics),
	SHCA_TEST(a_requester_that_is_stopped_inside_an_atomic_holds_up_nobody),
	SHCA_TEST(a_requester_that_is_killed_inside_an_atomic_holds_up_nobody),
	SHCA_TABLE(sending_a_small_message_takes_no_system_call, small_sends),
	SHCA_TABLE(receiving_a_small_message_takes_no_system_call, small_sends),
	SHCA_TEST(a_stopped_process_is_still_written_read_and_sent_to),
};

SHCA_MAIN(tests)
