#include "tests/soak/traffic.h"

#include <inttypes.h>

#define SMALLEST_WINDOW 256
/* With more seats than this, large windows between all of them would take gigabytes. */
#define FEW_SEATS 16
/* In a wr_id: it is no errand. */
#define LOAN_BIT (1ULL << 63)

static const struct {
	enum ibv_wr_opcode opcode;
	enum shca_tally tally;
} operations[] = {
	{ IBV_WR_SEND_WITH_IMM, SHCA_TALLY_SENDS },
	{ IBV_WR_SEND_WITH_IMM, SHCA_TALLY_SENDS },
	{ IBV_WR_RDMA_WRITE, SHCA_TALLY_WRITES },
	{ IBV_WR_RDMA_WRITE, SHCA_TALLY_WRITES },
	{ IBV_WR_RDMA_READ, SHCA_TALLY_READS },
	{ IBV_WR_RDMA_READ, SHCA_TALLY_READS },
	{ IBV_WR_ATOMIC_FETCH_AND_ADD, SHCA_TALLY_ATOMICS },
	{ IBV_WR_ATOMIC_CMP_AND_SWP, SHCA_TALLY_ATOMICS },
};

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* @length is a multiple of 8. */
static uint64_t hash(const uint8_t *bytes, size_t length)
{
	uint64_t value = length;

	for (size_t i = 0; i < length; i += sizeof(value))
		value = ((value << 5 | value >> 59) ^ word_at(bytes + i)) * 0x517cc1b727220a95ULL;
	return value;
}

static void post(struct shca_flow *flow, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *bad;

	wr->wr_id |= flow->posted++;
	wr->send_flags |= IBV_SEND_SIGNALED;
	wr->num_sge = 1;
	assert_int_equal(ibv_post_send(flow->end->qp, wr, &bad), 0);
}

static void send_loan(struct shca_flow *flow, struct shca_loan loan)
{
	struct ibv_sge sge = { (uintptr_t)&loan, sizeof(loan), 0 };

	loan.sequence = flow->sent++;
	post(flow, &(struct ibv_send_wr){ .wr_id = LOAN_BIT,
					  .sg_list = &sge,
					  .opcode = IBV_WR_SEND,
					  .send_flags = IBV_SEND_INLINE });
}

static bool may_register(const struct shca_flow *flow)
{
	return flow->worker->board->phase != SHCA_PHASE_STEADY;
}

/* ---- The lender ---- */

static uint32_t draw_window_length(struct shca_worker *worker)
{
	bool large = worker->board->seats <= FEW_SEATS && !shca_below(&worker->dice, 32);
	uint32_t most = large ? SHCA_LARGEST_WINDOW : 8 * SHCA_PAGE;
	uint32_t length = SMALLEST_WINDOW + shca_below(&worker->dice, most - SMALLEST_WINDOW);

	return length & -(length > SHCA_PAGE && shca_below(&worker->dice, 2) ? SHCA_PAGE : 8);
}

static void lend(struct shca_flow *flow)
{
	struct shca_worker *worker = flow->worker;
	uint64_t key = shca_draw(&worker->dice);
	struct shca_area *window = flow->window;

	if (!window || (may_register(flow) && !shca_below(&worker->dice, 4))) {
		shca_area_free(worker, window);
		window = flow->window = shca_area_make(worker, draw_window_length(worker));
	}
	memcpy(window->bytes, shca_noise(worker->board, key), window->length);
	send_loan(flow, (struct shca_loan){ .address = (uintptr_t)window->bytes,
					    .rkey = window->mr->rkey,
					    .length = window->length,
					    .content = key });
}

static void take_back(struct shca_flow *flow, const struct shca_loan *loan)
{
	const struct shca_area *window = flow->window;

	if (hash(window->bytes, window->length) != loan->content)
		shca_fail("a window of kind %d and %zu B does not hold what its borrower put there",
			  window->kind, window->length);
	shca_area_check_guards(window);
	flow->offer->rounds++;
	if (!flow->stopped)
		lend(flow);
}

/* ---- The borrower ---- */

static void plan_atomic(struct shca_flow *flow, struct shca_errand *errand, struct ibv_send_wr *wr)
{
	uint64_t operand = shca_draw(&flow->worker->dice), after;

	errand->found = word_at(flow->model + errand->offset);
	wr->wr.atomic.remote_addr = flow->loan.address + errand->offset;
	wr->wr.atomic.rkey = flow->loan.rkey;
	if (errand->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr->wr.atomic.compare_add = operand;
		after = errand->found + operand;
	} else {
		wr->wr.atomic.compare_add = errand->found + operand % 2;
		wr->wr.atomic.swap = operand;
		after = operand % 2 ? errand->found : operand;
	}
	memcpy(flow->model + errand->offset, &after, sizeof(after));
}

/* Posts a request on some of the @room bytes from @start on. Both are multiples of 8. */
static void run_errand(struct shca_flow *flow, struct shca_errand *errand, uint32_t start,
		       uint32_t room)
{
	struct shca_board *board = flow->worker->board;
	uint64_t *dice = &flow->worker->dice;
	uint32_t choice = shca_below(dice, SHCA_COUNT(operations));
	enum shca_tally tally = operations[choice].tally;
	uint32_t most = shca_below(dice, 3) ? room : 64;
	struct ibv_sge sge = { .lkey = flow->mirror->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .opcode = operations[choice].opcode };
	uint8_t *local;

	if (tally == SHCA_TALLY_SENDS && most > SHCA_LARGEST_SEND)
		most = SHCA_LARGEST_SEND;
	errand->opcode = wr.opcode;
	errand->length = tally == SHCA_TALLY_ATOMICS ? 8 : 1 + shca_below(dice, most);
	errand->offset = start + shca_below(dice, room - errand->length + 1);
	if (tally == SHCA_TALLY_ATOMICS)
		errand->offset &= ~7U;

	local = flow->mirror->bytes + errand->offset;
	memcpy(local, shca_noise(board, tally == SHCA_TALLY_SENDS ? flow->sent++ : shca_draw(dice)),
	       errand->length);
	sge.addr = (uintptr_t)local;
	sge.length = wr.imm_data = errand->length;
	if (tally == SHCA_TALLY_ATOMICS) {
		plan_atomic(flow, errand, &wr);
	} else {
		wr.wr.rdma.remote_addr = flow->loan.address + errand->offset;
		wr.wr.rdma.rkey = flow->loan.rkey;
	}
	if (tally == SHCA_TALLY_WRITES)
		memcpy(flow->model + errand->offset, local, errand->length);
	post(flow, &wr);
}

static void go_on(struct shca_flow *flow)
{
	uint32_t room;

	if (!flow->batches_left--) {
		shca_area_check_guards(flow->mirror);
		send_loan(flow,
			  (struct shca_loan){ .content = hash(flow->model, flow->loan.length) });
		return;
	}
	flow->batch_done = 0;
	flow->batch_size = 1 + shca_below(&flow->worker->dice, SHCA_BATCH);
	room = flow->loan.length / flow->batch_size & ~7U;
	for (uint32_t i = 0; i < flow->batch_size; i++)
		run_errand(flow, &flow->batch[i], i * room, room);
}

static void borrow(struct shca_flow *flow, const struct shca_loan *loan)
{
	if (flow->stopped)
		return;
	if (loan->length != flow->loan.length) {
		shca_area_free(flow->worker, flow->mirror);
		flow->mirror = shca_area_make(flow->worker, loan->length);
		free(flow->model);
		flow->model = malloc(loan->length);
		assert_non_null(flow->model);
	}
	flow->loan = *loan;
	memcpy(flow->model, shca_noise(flow->worker->board, loan->content), loan->length);
	flow->batches_left = 1 + shca_below(&flow->worker->dice, 4);
	go_on(flow);
}

static void check_errand(struct shca_flow *flow, const struct shca_errand *errand)
{
	const uint8_t *local = flow->mirror->bytes + errand->offset;
	struct shca_board *board = flow->worker->board;
	size_t row = 0;

	while (operations[row].opcode != errand->opcode)
		row++;
	if (operations[row].tally == SHCA_TALLY_READS)
		shca_compare(local, flow->model + errand->offset, errand->length, "a read");
	if (operations[row].tally == SHCA_TALLY_ATOMICS && word_at(local) != errand->found)
		shca_fail("an atomic returned %#" PRIx64 ", and not %#" PRIx64, word_at(local),
			  errand->found);
	board->tally[operations[row].tally]++;
	board->tally[SHCA_TALLY_BYTES] += errand->length;
}

/* ---- Both ---- */

void shca_flow_start(struct shca_flow *flow)
{
	if (!flow->window)
		lend(flow);
}

void shca_flow_receive(struct shca_flow *flow, const struct ibv_wc *wc, const uint8_t *bytes)
{
	uint64_t sequence = flow->received++;
	struct shca_loan loan;

	if (wc->wc_flags & IBV_WC_WITH_IMM) {
		assert_int_equal(wc->byte_len, wc->imm_data);
		shca_compare(bytes, shca_noise(flow->worker->board, sequence), wc->byte_len,
			     "a send");
		return;
	}
	assert_int_equal(wc->byte_len, sizeof(loan));
	memcpy(&loan, bytes, sizeof(loan));
	assert_int_equal(loan.sequence, sequence);
	if (loan.address)
		borrow(flow, &loan);
	else
		take_back(flow, &loan);
}

void shca_flow_complete(struct shca_flow *flow, const struct ibv_wc *wc)
{
	assert_int_equal(wc->wr_id & ~LOAN_BIT, flow->completed++);
	if (wc->status != IBV_WC_SUCCESS || wc->wr_id & LOAN_BIT)
		return;
	check_errand(flow, &flow->batch[flow->batch_done++]);
	if (flow->batch_done == flow->batch_size && !flow->stopped)
		go_on(flow);
}

void shca_flow_free(struct shca_flow *flow)
{
	shca_area_free(flow->worker, flow->window);
	shca_area_free(flow->worker, flow->mirror);
	free(flow->model);
}
