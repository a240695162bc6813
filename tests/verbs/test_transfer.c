/* Sends, writes, reads and atomics that succeed. */
#include "tests/lib/fixture.h"

#define IMMEDIATE 0x01020304
#define NO_RECEIVE 0

static const struct operation {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completes_as;
	enum ibv_wc_opcode arrives_as;
} operations[] = {
	{ "RC send", IBV_QPT_RC, IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV },
	{ "RC send with immediate", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV },
	{ "RC write", IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, NO_RECEIVE },
	{ "RC write with immediate", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
	  IBV_WC_RECV_RDMA_WITH_IMM },
	{ "RC read", IBV_QPT_RC, IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, NO_RECEIVE },
	{ "UC send", IBV_QPT_UC, IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV },
	{ "UC send with immediate", IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV },
	{ "UC write", IBV_QPT_UC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, NO_RECEIVE },
	{ "UC write with immediate", IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
	  IBV_WC_RECV_RDMA_WITH_IMM },
};

/* Posts f->a.wr and checks the completions on both sides. A receive must be posted if needed. */
static void carry_out(struct shca_fixture *f, const struct operation *op, uint32_t length)
{
	bool immediate =
		op->opcode == IBV_WR_SEND_WITH_IMM || op->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
	struct ibv_wc wc;

	f->a.wr.imm_data = IMMEDIATE;
	wc = shca_complete(&f->a);
	assert_int_equal(wc.opcode, op->completes_as);
	if (op->opcode == IBV_WR_RDMA_READ) {
		assert_int_equal(wc.byte_len, length);
		return;
	}
	if (op->arrives_as == NO_RECEIVE) {
		/* A UC completion does not say that the write has arrived. A later send does. */
		shca_post_recv(&f->b, 0, 0);
		shca_perform(&f->a, IBV_WR_SEND, 0);
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, 0);
		return;
	}
	wc = shca_expect(&f->b, IBV_WC_SUCCESS);
	assert_int_equal(wc.opcode, op->arrives_as);
	assert_int_equal(wc.byte_len, length);
	assert_int_equal(wc.qp_num, f->b.qp->qp_num);
	assert_int_equal(wc.wc_flags, immediate ? IBV_WC_WITH_IMM : 0);
	if (immediate)
		assert_int_equal(wc.imm_data, IMMEDIATE);
}

static void exactly_the_named_bytes_move_at_every_size(struct shca_fixture *f)
{
	static const uint32_t sizes[] = { 0,  1,  7,	8,    9,    15,	  16,	17,    63,
					  64, 65, 1023, 1024, 1025, 4096, 4097, 300001 };
	const size_t from = 3, to = 5, margin = 64;
	const struct operation *op = f->row;
	bool read = op->opcode == IBV_WR_RDMA_READ;
	uint8_t *source, *target;

	f->a.setup.buffer_size = f->b.setup.buffer_size = SHCA_MIB;
	shca_pair(f, op->type);
	source = (read ? f->b.buffer : f->a.buffer) + from;
	target = (read ? f->a.buffer : f->b.buffer) + to;
	for (size_t i = 0; i < SHCA_COUNT(sizes); i++) {
		shca_fill(source, sizes[i] + margin, i);
		if (op->arrives_as != NO_RECEIVE)
			shca_post_recv(&f->b, to, sizes[i] + margin);
		shca_prepare(&f->a, op->opcode, sizes[i])->wr.rdma.remote_addr += read ? from : to;
		f->a.sge.addr += read ? to : from;
		carry_out(f, op, sizes[i]);

		shca_assert_zeros(target - to, to);
		shca_assert_filled(target, sizes[i], i);
		shca_assert_zeros(target + sizes[i], margin);
	}
}

/* Cuts @length bytes into four pieces, one of a single byte, in descending order of address. */
static void scatter(const struct shca_end *end, struct ibv_sge sges[4], uint32_t length,
		    uint32_t first)
{
	const uint32_t lengths[] = { first, 1, length / 2, length - length / 2 - first - 1 };

	for (size_t i = 0; i < 4; i++)
		sges[i] = (struct ibv_sge){ (uintptr_t)end->buffer + (3 - i) * 3 * SHCA_PAGE + i,
					    lengths[i], end->mr->lkey };
}

static void copy_pieces(const struct ibv_sge *sges, int count, uint8_t *flat, bool to_pieces)
{
	for (int i = 0; i < count; flat += sges[i++].length) {
		void *piece = (void *)(uintptr_t)sges[i].addr;

		memcpy(to_pieces ? piece : flat, to_pieces ? flat : piece, sges[i].length);
	}
}

static void pieces_are_gathered_and_scattered_in_order(struct shca_fixture *f)
{
	static const uint32_t sizes[] = { 14, 600, 9000 };
	const struct operation *op = f->row;
	bool read = op->opcode == IBV_WR_RDMA_READ;
	int remote_count = op->arrives_as == IBV_WC_RECV ? 4 : 1;
	struct ibv_sge local[4], remote[4];
	uint8_t flat[9000];

	shca_pair(f, op->type);
	for (size_t i = 0; i < SHCA_COUNT(sizes); i++) {
		scatter(&f->a, local, sizes[i], 2);
		scatter(&f->b, remote, sizes[i], 5);
		if (remote_count == 1)
			remote[0] = (struct ibv_sge){ f->b.self.buffer, sizes[i], f->b.mr->lkey };
		if (op->arrives_as != NO_RECEIVE)
			assert_int_equal(shca_try_recv(&f->b, 0, remote, remote_count), 0);
		shca_fill(flat, sizes[i], i);
		copy_pieces(read ? remote : local, read ? remote_count : 4, flat, true);

		shca_prepare(&f->a, op->opcode, sizes[i])->sg_list = local;
		f->a.wr.num_sge = 4;
		carry_out(f, op, sizes[i]);
		copy_pieces(read ? local : remote, read ? 4 : remote_count, flat, false);
		shca_assert_filled(flat, sizes[i], i);
	}
}

static void a_write_with_immediate_leaves_the_receive_buffer_alone(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->a.buffer, 100, 1);
	shca_post_recv(&f->b, SHCA_PAGE, 4);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE_WITH_IMM, 100);
	assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).wr_id, SHCA_PAGE);
	shca_assert_filled(f->b.buffer, 100, 1);
	shca_assert_zeros(f->b.buffer + SHCA_PAGE, 100);
}

static void a_write_or_read_of_nothing_needs_no_key(struct shca_fixture *f)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

	shca_pair(f, IBV_QPT_RC);
	for (size_t i = 0; i < SHCA_COUNT(opcodes); i++) {
		shca_prepare(&f->a, opcodes[i], 0)->wr.rdma.rkey = 0;
		f->a.wr.wr.rdma.remote_addr = 0;
		shca_complete(&f->a);
	}
}

/* The receive is posted late, so that the send cannot be carried out while it is posted. */
static void send_then_change_the_source(struct shca_fixture *f, uint8_t *source, unsigned int flags)
{
	shca_fill(source, 64, 1);
	shca_prepare(&f->a, IBV_WR_SEND, 64)->send_flags |= flags;
	f->a.sge.addr = (uintptr_t)source;
	if (flags & IBV_SEND_INLINE)
		f->a.sge.lkey = 0;
	shca_post(&f->a);
	shca_fill(source, 64, 2);
	shca_post_recv(&f->b, 0, 64);
	shca_expect(&f->a, IBV_WC_SUCCESS);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void inline_data_needs_no_key_and_is_copied_when_posted(struct shca_fixture *f)
{
	uint8_t unregistered[64];

	shca_pair(f, IBV_QPT_RC);
	send_then_change_the_source(f, unregistered, IBV_SEND_INLINE);
	shca_assert_filled(f->b.buffer, 64, 1);
}

static void a_send_buffer_changed_in_flight_is_no_error(struct shca_fixture *f)
{
	uint8_t before[64];

	shca_pair(f, IBV_QPT_RC);
	send_then_change_the_source(f, f->a.buffer, 0);
	shca_fill(before, 64, 1);
	for (size_t i = 0; i < 64; i++)
		assert_true(f->b.buffer[i] == before[i] || f->b.buffer[i] == f->a.buffer[i]);
}

static void only_signalled_requests_complete_unless_all_are(struct shca_fixture *f)
{
	f->b.setup.signal_all = true;
	shca_pair(f, IBV_QPT_RC);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
	shca_post(&f->a);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect_nothing(&f->a);

	shca_prepare(&f->b, IBV_WR_RDMA_WRITE, 8)->send_flags = 0;
	shca_complete(&f->b);
}

static void a_fenced_write_carries_what_the_read_before_it_fetched(struct shca_fixture *f)
{
	const uint32_t length = 4 * SHCA_PAGE;

	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->b.buffer, length, 1);
	shca_prepare(&f->a, IBV_WR_RDMA_READ, length)->send_flags = 0;
	shca_post(&f->a);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, length)->send_flags |= IBV_SEND_FENCE;
	f->a.wr.wr.rdma.remote_addr += length;
	shca_complete(&f->a);
	shca_assert_filled(f->b.buffer + length, length, 1);
}

static void later_requests_wait_behind_a_send_that_has_no_receive(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->a.buffer, 8, 1);
	shca_submit(&f->a, IBV_WR_SEND, 8);
	shca_submit(&f->a, IBV_WR_RDMA_WRITE, 8);
	shca_expect_nothing(&f->a);
	shca_assert_zeros(f->b.buffer, 8);

	shca_post_recv(&f->b, 100, 8);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).wr_id, 1);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).wr_id, 2);
	shca_assert_filled(f->b.buffer, 8, 1);
}

/* Leaves a small message received at the start of f->b's buffer, with its completion unpolled. */
static void send_unpolled(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_RC);
	shca_fill(f->a.buffer, 200, 1);
	shca_post_recv(&f->b, 0, 200);
	shca_perform(&f->a, IBV_WR_SEND, 200);
	memset(f->a.buffer, 0, 200);
}

static void a_read_sees_the_send_before_it(struct shca_fixture *f)
{
	send_unpolled(f);
	shca_perform(&f->a, IBV_WR_RDMA_READ, 200);
	shca_assert_filled(f->a.buffer, 200, 1);
}

static void a_write_is_not_undone_by_the_send_before_it(struct shca_fixture *f)
{
	send_unpolled(f);
	shca_fill(f->a.buffer, 200, 2);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 200);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, 200, 2);
}

static void a_large_send_is_not_undone_by_the_small_one_before_it(struct shca_fixture *f)
{
	send_unpolled(f);
	shca_fill(f->a.buffer, 5000, 2);
	shca_post_recv(&f->b, 0, 5000);
	shca_perform(&f->a, IBV_WR_SEND, 5000);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_expect(&f->b, IBV_WC_SUCCESS);
	shca_assert_filled(f->b.buffer, 5000, 2);
}

static void
a_message_is_in_place_once_its_region_is_gone_and_is_written_once(struct shca_fixture *f)
{
	send_unpolled(f);
	shca_release(f, f->b.mr);
	shca_assert_filled(f->b.buffer, 200, 1);
	memset(f->b.buffer, 0, 200);
	assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, 200);
	shca_assert_zeros(f->b.buffer, 200);
}

static void a_message_is_in_place_once_its_qp_is_gone(struct shca_fixture *f)
{
	send_unpolled(f);
	shca_release(f, f->b.qp);
	shca_assert_filled(f->b.buffer, 200, 1);
}

static const struct atomic {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completes_as;
	uint64_t before, compare_add, swap, after;
} atomics[] = {
	{ "add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 0xffffffff, 1, 9, 0x100000000 },
	{ "add that wraps", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 5, -7ULL, 9, -2ULL },
	{ "swap of an equal", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 5, 5, -9ULL, -9ULL },
	{ "swap of an unequal", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 5, 0x100000005, 9, 5 },
};

static void an_atomic_changes_its_word_and_returns_the_old_value(struct shca_fixture *f)
{
	const struct atomic *atomic = f->row;
	struct ibv_wc wc;

	shca_pair(f, IBV_QPT_RC);
	memcpy(f->b.buffer, &atomic->before, 8);
	shca_prepare(&f->a, atomic->opcode, 8)->wr.atomic.compare_add = atomic->compare_add;
	f->a.wr.wr.atomic.swap = atomic->swap;
	wc = shca_complete(&f->a);
	assert_int_equal(wc.opcode, atomic->completes_as);
	assert_int_equal(wc.byte_len, 8);
	assert_memory_equal(f->a.buffer, &atomic->before, 8);
	assert_memory_equal(f->b.buffer, &atomic->after, 8);
	shca_assert_zeros(f->b.buffer + 8, 8);
}

static void a_qp_can_be_connected_to_itself(struct shca_fixture *f)
{
	shca_introduce(&f->a, &f->a);
	shca_bring_up(&f->a, IBV_QPS_RTS);
	shca_fill(f->a.buffer, 2000, 1);
	shca_post_recv(&f->a, SHCA_PAGE, 2000);
	shca_prepare(&f->a, IBV_WR_SEND, 2000)->send_flags = 0;
	shca_post(&f->a);
	assert_int_equal(shca_expect(&f->a, IBV_WC_SUCCESS).opcode, IBV_WC_RECV);
	shca_assert_filled(f->a.buffer + SHCA_PAGE, 2000, 1);
}

static void a_connection_may_use_a_grh(struct shca_fixture *f)
{
	f->a.setup.global = f->b.setup.global = true;
	shca_pair(f, IBV_QPT_RC);
	shca_assert_delivers(&f->a, &f->b);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(exactly_the_named_bytes_move_at_every_size, operations),
	SHCA_TABLE(pieces_are_gathered_and_scattered_in_order, operations),
	SHCA_TEST(a_write_with_immediate_leaves_the_receive_buffer_alone),
	SHCA_TEST(a_write_or_read_of_nothing_needs_no_key),
	SHCA_TEST(inline_data_needs_no_key_and_is_copied_when_posted),
	SHCA_TEST(a_send_buffer_changed_in_flight_is_no_error),
	SHCA_TEST(only_signalled_requests_complete_unless_all_are),
	SHCA_TEST(a_fenced_write_carries_what_the_read_before_it_fetched),
	SHCA_TEST(later_requests_wait_behind_a_send_that_has_no_receive),
	SHCA_TEST(a_read_sees_the_send_before_it),
	SHCA_TEST(a_write_is_not_undone_by_the_send_before_it),
	SHCA_TEST(a_large_send_is_not_undone_by_the_small_one_before_it),
	SHCA_TEST(a_message_is_in_place_once_its_region_is_gone_and_is_written_once),
	SHCA_TEST(a_message_is_in_place_once_its_qp_is_gone),
	SHCA_TABLE(an_atomic_changes_its_word_and_returns_the_old_value, atomics),
	SHCA_TEST(a_qp_can_be_connected_to_itself),
	SHCA_TEST(a_connection_may_use_a_grh),
};

SHCA_MAIN(tests)
