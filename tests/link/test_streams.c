/* Streams that are shared, that stall, that break, and that carry rubbish. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/link/socket/frame.h"
#include "tests/lib/heap.h"
#include "tests/lib/peer.h"

#define HUGE (256 * SHCA_MIB)
#define MAX_FD 256

static bool is_socket_of(int fd, int type, pid_t *maker)
{
	socklen_t type_size = sizeof(int), size = sizeof(struct ucred);
	struct ucred credentials;
	int found;

	if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &found, &type_size) || found != type ||
	    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size))
		return false;
	*maker = credentials.pid;
	return true;
}

/* Returns this process's first stream, or -1: a stream socket that the agent has made. */
static int find_stream(void)
{
	static pid_t agent;
	pid_t maker;

	if (!agent)
		agent = shca_agent_pid();
	for (int fd = 0; fd < MAX_FD; fd++)
		if (is_socket_of(fd, SOCK_STREAM, &maker) && maker == agent)
			return fd;
	return -1;
}

static void serve_two_qps(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	shca_connect_to(shca_sibling(&f->b), parent);
	shca_meet(parent);
}

static struct shca_end *connect_two_qps(struct shca_fixture *f, struct shca_peer *peer)
{
	struct shca_end *other;

	shca_connect_to(&f->a, peer);
	other = shca_sibling(&f->a);
	shca_connect_to(other, peer);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	return other;
}

static const struct operation {
	const char *name;
	enum ibv_wr_opcode opcode;
} huge_operations[] = { { "write", IBV_WR_RDMA_WRITE }, { "read", IBV_WR_RDMA_READ } };

static void a_huge_message_does_not_hold_up_another_qp(struct shca_fixture *f)
{
	enum ibv_wr_opcode opcode = ((const struct operation *)f->row)->opcode;
	struct shca_peer *peer;
	struct shca_end *other;

	f->a.setup.buffer_size = f->b.setup.buffer_size = HUGE;
	peer = shca_fork(f, serve_two_qps);
	other = connect_two_qps(f, peer);
	/* Both are posted before either can get far, however this process is scheduled. */
	shca_stop(peer);
	shca_submit(&f->a, opcode, HUGE);
	shca_submit(other, opcode, 100000);
	shca_resume(peer);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).qp_num, other->qp->qp_num);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).qp_num, f->a.qp->qp_num);
}

static void a_qp_that_waits_for_a_receive_does_not_hold_up_another(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, serve_two_qps);
	struct shca_end *other = connect_two_qps(f, peer);

	f->causes_expected = true; /* on a slow machine, the wait is remarked on */

	shca_submit(&f->a, IBV_WR_SEND, 20000);
	for (int i = 0; i < 100; i++)
		assert_int_equal(shca_perform(other, IBV_WR_RDMA_WRITE, 20000).qp_num,
				 other->qp->qp_num);
}

static void a_stopped_peer_costs_no_memory_and_loses_nothing(struct shca_fixture *f)
{
	const uint32_t length = 16 * SHCA_MIB;
	const int messages = 8;
	struct shca_peer *peer;
	size_t before;

	f->a.setup.buffer_size = f->b.setup.buffer_size = length;
	peer = shca_fork(f, shca_passive_peer);
	shca_connect_to(&f->a, peer);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_fill(f->a.buffer, length, 1);
	shca_stop(peer);
	before = shca_heap_in_use();
	for (int i = 0; i < messages; i++)
		shca_submit(&f->a, IBV_WR_RDMA_WRITE, length);
	shca_expect_nothing(&f->a);
	assert_in_range(shca_heap_in_use(), 0, before + SHCA_MIB);

	shca_resume(peer);
	for (int i = 0; i < messages; i++)
		shca_expect(&f->a, IBV_WC_SUCCESS);
	memset(f->a.buffer, 0, length);
	shca_perform(&f->a, IBV_WR_RDMA_READ, length);
	shca_assert_filled(f->a.buffer, length, 1);
}

#define ROUNDS 200
#define BLOCK 300000U

/* Every send uses up one receive, so one that came twice would leave the wrong count or data. */
static void count_sends(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		shca_post_recv(&f->b, 2 * BLOCK, BLOCK);
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, BLOCK - round);
		shca_assert_filled(f->b.buffer + 2 * BLOCK, BLOCK - round, round);
	}
	shca_post_recv(&f->b, 2 * BLOCK, BLOCK);
	shca_meet(parent);
	shca_expect_nothing(&f->b);
}

static void submit_at(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length,
		      size_t local, size_t remote)
{
	struct ibv_send_wr *wr = shca_prepare(end, opcode, length);

	end->sge.addr += local;
	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		wr->wr.atomic.compare_add = 1;
	else
		wr->wr.rdma.remote_addr += remote;
	shca_post(end);
}

static void a_stream_that_is_cut_again_and_again_loses_and_repeats_nothing(struct shca_fixture *f)
{
	struct shca_peer *peer;
	int cuts = 0;

	f->a.setup.buffer_size = f->b.setup.buffer_size = 3 * BLOCK;
	f->b.setup.attr.min_rnr_timer = 1;
	peer = shca_fork(f, count_sends);
	shca_connect_to(&f->a, peer);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		shca_fill(f->a.buffer + BLOCK, BLOCK, round);
		submit_at(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, 0, 0);
		submit_at(&f->a, IBV_WR_RDMA_WRITE, BLOCK, BLOCK, BLOCK);
		submit_at(&f->a, IBV_WR_SEND, BLOCK - round, BLOCK, 0);
		submit_at(&f->a, IBV_WR_RDMA_READ, BLOCK, 2 * BLOCK, BLOCK);
		for (uint32_t done = 0; done < 4; done++) {
			if (done == round % 4)
				cuts += !shutdown(find_stream(), SHUT_RDWR);
			shca_expect(&f->a, IBV_WC_SUCCESS);
		}
		assert_int_equal(*(uint64_t *)(void *)f->a.buffer, round);
		shca_assert_filled(f->a.buffer + 2 * BLOCK, BLOCK, round);
	}
	assert_in_range(cuts, ROUNDS / 2, ROUNDS);
	shca_meet(peer);
	shca_join(peer);
}

/* Memory that is protected after it was registered. */
static const struct hole {
	const char *name;
	size_t offset;
	enum ibv_wr_opcode opcode;
	bool local;
} holes[] = {
	{ "in the source of a write, at its start", 0, IBV_WR_RDMA_WRITE, true },
	{ "in the source of a write, in mid-frame", 25 * SHCA_PAGE, IBV_WR_RDMA_WRITE, true },
	{ "in the target of a write, near its header", SHCA_PAGE, IBV_WR_RDMA_WRITE, false },
	{ "in the target of a write, in mid-frame", 25 * SHCA_PAGE, IBV_WR_RDMA_WRITE, false },
	{ "in the source of a read, in mid-frame", 25 * SHCA_PAGE, IBV_WR_RDMA_READ, false },
	{ "in the target of a read, in mid-frame", 25 * SHCA_PAGE, IBV_WR_RDMA_READ, true },
};

#define HOLED_SIZE (32 * SHCA_PAGE)
#define SOUND_AT (26 * SHCA_PAGE)

static void make_hole(struct shca_end *end, const struct hole *hole)
{
	shca_unmap_unseen(end->buffer + hole->offset);
}

static void serve_with_hole(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct hole *hole = f->row;

	shca_connect_to(&f->b, parent);
	shca_connect_to(shca_sibling(&f->b), parent);
	shca_meet(parent);
	if (!hole->local)
		make_hole(&f->b, hole);
	shca_meet(parent);
	shca_meet(parent);
	if (!hole->local)
		shca_expect_event(&f->b, IBV_EVENT_QP_ACCESS_ERR, f->b.qp);
	shca_assert_filled(f->b.buffer + SOUND_AT, HOLED_SIZE - SOUND_AT, 2);
}

static void a_fault_in_a_frame_fails_its_own_qp_and_no_other(struct shca_fixture *f)
{
	const struct hole *hole = f->row;
	struct shca_peer *peer;
	struct shca_end *other;

	f->a.setup.buffer_size = f->b.setup.buffer_size = HOLED_SIZE;
	peer = shca_fork(f, serve_with_hole);
	other = connect_two_qps(f, peer);
	shca_meet(peer);
	if (hole->local)
		make_hole(&f->a, hole);
	shca_meet(peer);
	shca_submit(&f->a, hole->opcode, HOLED_SIZE);
	shca_expect_failure(&f->a, hole->local ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR,
			    SHCA_ANY_SYNDROME);
	shca_expect_cause(f, "unmapped");

	shca_fill(f->a.buffer + SOUND_AT, HOLED_SIZE - SOUND_AT, 2);
	submit_at(other, IBV_WR_RDMA_WRITE, HOLED_SIZE - SOUND_AT, SOUND_AT, SOUND_AT);
	shca_expect(other, IBV_WC_SUCCESS);
	shca_meet(peer);
	shca_join(peer);
}

static void send_rubbish(struct shca_fixture *f, struct shca_peer *parent)
{
	static const char rubbish[] = "This is no frame, whatever else it may be.";

	shca_connect_to(&f->a, parent);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(write(find_stream(), rubbish, sizeof(rubbish)), sizeof(rubbish));
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
}

static void a_bad_frame_closes_its_own_stream_and_no_other(struct shca_fixture *f)
{
	struct shca_peer *vandal = shca_fork(f, send_rubbish);
	struct shca_peer *bystander = shca_fork(f, shca_passive_peer);
	struct stat before, after;
	int stream;

	shca_connect_to(&f->a, bystander);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	stream = find_stream();
	assert_int_equal(fstat(stream, &before), 0);

	shca_connect_to(&f->b, vandal);
	shca_join(vandal);
	shca_expect_cause(f, "closed.*frame with an unknown type");
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(fstat(stream, &after), 0);
	assert_int_equal(before.st_ino, after.st_ino);
}

/* Well-formed frames that no requester of ours would send, aimed just outside the region. */
static const struct forgery {
	const char *name;
	int64_t start; /* from the start of the region, which is one page */
	uint32_t length, wrong_key;
	const char *cause;
} forgeries[] = {
	{ "before the region", -8, 8, 0, "before" },
	{ "past its end", SHCA_PAGE - 4, 8, 0, "past" },
	{ "a first segment that fits, of a message that does not", 0, 2 * SHCA_PAGE, 0, "past" },
	{ "a wrong key", 0, 8, 0x80, "rkey" },
};

static void forge(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct forgery *forgery = f->row;
	struct {
		struct shca_frame frame;
		uint64_t payload;
	} forged;

	shca_connect_to(&f->a, parent);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	forged.payload = UINT64_MAX;
	forged.frame = (struct shca_frame){
		.type = SHCA_FRAME_REQUEST,
		.payload = sizeof(forged.payload),
		.qpn = f->a.peer.qpn,
		.segment = { .op = SHCA_OP_WRITE,
			     .transport = IBV_QPT_RC,
			     .log_mtu = f->a.setup.attr.path_mtu + 7,
			     .psn = (f->a.self.psn + 1) & SHCA_PSN_MASK,
			     .length = forgery->length,
			     .size = sizeof(forged.payload),
			     .dest_qpn = f->a.peer.qpn,
			     .src_qpn = f->a.qp->qp_num,
			     .rkey = f->a.peer.rkey ^ forgery->wrong_key,
			     .pkey = 0xffff,
			     .slid = f->a.self.lid,
			     .remote_addr = f->a.peer.buffer + forgery->start,
			     .path.dlid = f->a.peer.lid },
	};
	assert_int_equal(write(find_stream(), &forged, sizeof(forged)), sizeof(forged));
	shca_meet(parent);
}

static void a_forged_write_is_checked_against_its_key(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, forge);
	uint8_t *pages = shca_map(f, 3 * SHCA_PAGE);

	f->b.buffer = pages + SHCA_PAGE;
	f->b.setup.buffer_size = SHCA_PAGE;
	shca_connect_to(&f->b, peer);
	shca_expect_event(&f->b, IBV_EVENT_QP_ACCESS_ERR, f->b.qp);
	shca_expect_cause(f, "%s", ((const struct forgery *)f->row)->cause);
	shca_assert_zeros(pages, 3 * SHCA_PAGE);
	shca_meet(peer);
	shca_join(peer);
}

/* The QP no longer responds. The stream gets the end of a read, for each likely attempt. */
static void end_a_read_without_data(struct shca_fixture *f, struct shca_peer *parent)
{
	struct shca_frame frame = { .type = SHCA_FRAME_RESPONSE };
	struct shca_end *other;

	shca_connect_to(&f->b, parent);
	other = shca_sibling(&f->b);
	shca_connect_to(other, parent);
	shca_meet(parent);
	shca_move(&f->b, IBV_QPS_ERR);
	shca_meet(parent);
	shca_meet(parent);
	frame.qpn = f->b.peer.qpn;
	frame.reply.kind = SHCA_RESPONSE_DATA;
	frame.reply.psn = (f->b.peer.psn + 1) & SHCA_PSN_MASK;
	for (frame.reply.attempt = 0; frame.reply.attempt < 4; frame.reply.attempt++)
		assert_int_equal(write(find_stream(), &frame, shca_frame_size(&frame)),
				 shca_frame_size(&frame));
	shca_perform(other, IBV_WR_RDMA_WRITE, 8); /* so those have been taken */
	shca_meet(parent);
}

/* So it is when the data came while an earlier request had yet to be acknowledged. */
static void a_read_does_not_complete_without_its_data(struct shca_fixture *f)
{
	struct shca_peer *peer = shca_fork(f, end_a_read_without_data);

	f->causes_expected = true;   /* a stall, on a slow machine */
	f->a.setup.attr.timeout = 0; /* for ever */
	connect_two_qps(f, peer);
	shca_meet(peer);
	shca_meet(peer);
	shca_submit(&f->a, IBV_WR_RDMA_READ, 8);
	shca_meet(peer);
	shca_meet(peer);
	shca_expect_nothing(&f->a);
	shca_join(peer);
}

static int by_close(int own, int stream)
{
	return close(stream) ? -1 : fcntl(own, F_DUPFD, stream);
}

/* The preload layer has it even where libc does not. */
#pragma weak close_range
int close_range(unsigned int first, unsigned int last, int flags);

static int by_close_range(int own, int stream)
{
	return close_range(stream, stream, 0) ? -1 : fcntl(own, F_DUPFD, stream);
}

static int by_dup3(int own, int stream)
{
	return dup3(own, stream, 0);
}

static int by_syscall(int own, int stream)
{
	return syscall(SYS_dup3, own, stream, 0);
}

/* libc's call to itself, which the preload layer cannot see. */
static int by_fclose(int own, int stream)
{
	int fd = fclose(fdopen(stream, "r")) ? -1 : fcntl(own, F_DUPFD, stream);

	usleep(100);
	return fd;
}

static const struct takeover {
	const char *name;
	int (*replace)(int own, int stream);
} takeovers[] = {
	{ "dup2", dup2 },	   { "dup3", by_dup3 },
	{ "close", by_close },	   { "close_range", by_close_range },
	{ "syscall", by_syscall }, { "fclose", by_fclose },
};

#define TAKEOVERS 20

static void a_socket_in_the_place_of_a_busy_stream_is_left_alone(struct shca_fixture *f)
{
	const struct takeover *takeover = f->row;
	int ends[2];
	char byte;

	shca_connect_to(&f->a, shca_fork(f, shca_passive_peer));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	for (int i = 0; i < TAKEOVERS; i++) {
		int stream = find_stream();

		shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
		assert_int_equal(takeover->replace(ends[0], stream), stream);
		shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
		assert_int_equal(read(ends[1], &byte, 1), -1);
		assert_int_equal(close(stream), 0);
	}
}

/* Polls renew the check of a stream's descriptor, but only by making it again. */
static void so_is_one_in_the_place_of_a_stream_that_is_only_polled(struct shca_fixture *f)
{
	int ends[2], stream;
	char byte;

	shca_connect_to(&f->a, shca_fork(f, shca_passive_peer));
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	stream = find_stream();
	shca_expect_nothing(&f->a);
	assert_int_equal(by_fclose(ends[0], stream), stream);
	assert_int_equal(write(ends[1], "x", 1), 1);
	shca_expect_nothing(&f->a);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	assert_int_equal(read(ends[1], &byte, 1), -1);
	assert_int_equal(read(stream, &byte, 1), 1);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(a_huge_message_does_not_hold_up_another_qp, huge_operations),
	SHCA_TEST(a_qp_that_waits_for_a_receive_does_not_hold_up_another),
	SHCA_TEST(a_stopped_peer_costs_no_memory_and_loses_nothing),
	SHCA_TEST(a_stream_that_is_cut_again_and_again_loses_and_repeats_nothing),
	SHCA_TABLE(a_fault_in_a_frame_fails_its_own_qp_and_no_other, holes),
	SHCA_TEST(a_bad_frame_closes_its_own_stream_and_no_other),
	SHCA_TABLE(a_forged_write_is_checked_against_its_key, forgeries),
	SHCA_TEST(a_read_does_not_complete_without_its_data),
	SHCA_TABLE(a_socket_in_the_place_of_a_busy_stream_is_left_alone, takeovers),
	SHCA_TEST(so_is_one_in_the_place_of_a_stream_that_is_only_polled),
};

SHCA_MAIN(tests)
