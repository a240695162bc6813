/* A raw system call takes a busy region's pages away, which softhca learns only from a fault. */
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "emulator/control/memory_watch.h"
#include "tests/lib/sequences.h"
#include "tests/memory/memory.h"

#define SIZE (4 * SHCA_PAGE)
/* Enough for a region to be trusted. */
#define BURST 200
#define RECEIVES 8
#define HANDLER_RAN 77

static const struct request {
	const char *name;
	enum ibv_wr_opcode opcode;
	uint32_t length;
	bool at_target; /* whose pages go */
	/* The completions once they are unmapped. */
	enum ibv_wc_status status, receive_status;
} requests[] = {
	{ "source of a staged send", IBV_WR_SEND, 8, false, IBV_WC_LOC_PROT_ERR, 0 },
	{ "target of a staged send", IBV_WR_SEND, 29, true, IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR },
	{ "source of a send", IBV_WR_SEND, 1000, false, IBV_WC_LOC_PROT_ERR, 0 },
	{ "target of a send", IBV_WR_SEND, 1000, true, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR },
	{ "source of a write", IBV_WR_RDMA_WRITE, 8, false, IBV_WC_LOC_PROT_ERR, 0 },
	{ "target of a write", IBV_WR_RDMA_WRITE, 8, true, IBV_WC_REM_ACCESS_ERR, 0 },
	{ "source of a long write", IBV_WR_RDMA_WRITE, SIZE, false, IBV_WC_LOC_PROT_ERR, 0 },
	{ "target of a long write", IBV_WR_RDMA_WRITE, SIZE, true, IBV_WC_REM_ACCESS_ERR, 0 },
	{ "source of a read", IBV_WR_RDMA_READ, 3000, true, IBV_WC_REM_ACCESS_ERR, 0 },
	{ "target of a read", IBV_WR_RDMA_READ, 3000, false, IBV_WC_LOC_PROT_ERR, 0 },
};

/* ---- What the program does with signals ---- */

static void leave(int number)
{
	(void)number;
	_exit(HANDLER_RAN);
}

static void handle_faults(void)
{
	signal(SIGSEGV, leave);
	signal(SIGBUS, leave);
}

static void ignore_faults(void)
{
	signal(SIGSEGV, SIG_IGN);
}

static void block_all(void)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
}

static void block_by_number(void)
{
	syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){ UINT64_MAX }, NULL, sizeof(uint64_t));
}

static void block_by_context(void)
{
	volatile bool is_back = false;
	ucontext_t context;

	getcontext(&context);
	if (is_back)
		return;
	is_back = true;
	sigaddset(&context.uc_sigmask, SIGSEGV);
	setcontext(&context);
}

static sigjmp_buf way_out;

static void jump_out(int number)
{
	siglongjmp(way_out, number);
}

/* The handler's mask stays in force. */
static void block_by_handler(void)
{
	struct sigaction action = { .sa_handler = jump_out };

	sigfillset(&action.sa_mask);
	sigaction(SIGUSR1, &action, NULL);
	if (!sigsetjmp(way_out, false))
		raise(SIGUSR1);
}

static void do_nothing(void)
{
}

static const struct habit {
	const char *name;
	void (*before_opening)(void);
	void (*after_burst)(void);
} habits[] = {
	{ "no handler", do_nothing, do_nothing },
	{ "an early handler", handle_faults, do_nothing },
	{ "a late handler", do_nothing, handle_faults },
	{ "SIGSEGV ignored", do_nothing, ignore_faults },
	{ "signals blocked early", block_all, do_nothing },
	{ "signals blocked late", do_nothing, block_all },
	{ "signals blocked by syscall()", do_nothing, block_by_number },
	{ "SIGSEGV blocked by setcontext()", do_nothing, block_by_context },
	{ "signals blocked by a handler", do_nothing, block_by_handler },
};

/* ---- Two processes ---- */

enum phase {
	BURSTING,
	TO_CHANGE,
	CHANGED,
	ENDED
};

static const struct habit *habit;
static bool unmaps; /* or else protects */

static struct board {
	_Atomic enum phase phase;
	_Atomic uint32_t received;
	_Atomic enum ibv_wc_status receive_status; /* the last */
	_Atomic bool has_failed;
	uint32_t rkey;
	uint8_t *pages;
} * board;

static void change(uint8_t *pages, long number, int rights)
{
	struct shca_system_call call = { number, { (long)pages, SIZE, rights } };

	assert_int_equal(shca_call_kernel(&call), 0);
}

static void take_away(uint8_t *pages)
{
	habit->after_burst();
	change(pages, unmaps ? SYS_munmap : SYS_mprotect, PROT_NONE);
}

static void post_receive(struct shca_end *end, const struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)mr->addr, SIZE, mr->lkey };

	assert_int_equal(shca_try_recv(end, 0, &sge, 1), 0);
}

/* It polls all the time, and so takes handovers. */
static void be_target(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct request *row = f->row;
	uint8_t *pages = board->pages = shca_far_private(SIZE);
	bool is_read = row->opcode == IBV_WR_RDMA_READ;
	struct ibv_mr *mr;
	struct ibv_wc wc;

	habit->before_opening();
	shca_connect_to(&f->b, parent);
	mr = shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS);
	board->rkey = mr->rkey;
	for (int i = 0; i < RECEIVES; i++)
		post_receive(&f->b, mr);
	shca_meet(parent);
	while (board->phase != ENDED) {
		if (board->phase == TO_CHANGE) {
			shca_fill(pages, row->length, is_read ? 1 : 2);
			if (row->at_target)
				take_away(pages);
			board->phase = CHANGED;
		}
		if (!ibv_poll_cq(f->b.cq, 1, &wc) || wc.status == IBV_WC_WR_FLUSH_ERR)
			continue;
		board->receive_status = wc.status;
		post_receive(&f->b, mr);
		board->received++;
	}
	if (!board->has_failed) {
		change(pages, SYS_mprotect, SHCA_READ_WRITE);
		shca_assert_filled(pages, row->length, 1);
	}
	_exit(0);
}

static void await_receives(const struct request *row, uint32_t count)
{
	struct shca_wait wait = { 0 };

	while (row->opcode == IBV_WR_SEND && board->received < count)
		shca_keep_waiting(&wait, "a receive");
}

static void be_requester(struct shca_fixture *f, struct shca_peer *parent)
{
	const struct request *row = f->row;
	struct shca_peer *target = shca_fork(f, be_target);
	uint8_t *pages = shca_far_private(SIZE);
	struct shca_wait wait = { 0 };
	enum ibv_wc_status status;
	struct ibv_mr *mr;

	(void)parent;
	habit->before_opening();
	shca_connect_to(&f->a, target);
	mr = shca_register(&f->a, pages, SIZE, SHCA_ALL_RIGHTS);
	shca_meet(target);
	shca_aim(&f->a, row->opcode, row->length, mr, 0, board->rkey, board->pages);
	for (uint32_t i = 1; i <= BURST; i++) {
		shca_complete(&f->a);
		await_receives(row, i);
	}
	shca_fill(pages, row->length, row->opcode == IBV_WR_RDMA_READ ? 2 : 1);
	board->phase = TO_CHANGE;
	while (board->phase != CHANGED)
		shca_keep_waiting(&wait, "the target");
	if (!row->at_target)
		take_away(pages);
	shca_post(&f->a);
	status = shca_poll(f->a.cq).status;
	/* A peer reaches protected pages only through a memory file, which may not be on loan. */
	board->has_failed = unmaps || (row->at_target && status);
	assert_int_equal(status, board->has_failed ? row->status : IBV_WC_SUCCESS);
	if (!board->has_failed || row->at_target)
		await_receives(row, BURST + 1);
	assert_int_equal(board->receive_status,
			 board->has_failed ? row->receive_status : IBV_WC_SUCCESS);
	board->phase = ENDED;
	shca_join(target);
	if (!board->has_failed) {
		change(pages, SYS_mprotect, SHCA_READ_WRITE);
		shca_assert_filled(pages, row->length, 1);
	}
	_exit(0);
}

static void try_each_habit(struct shca_fixture *f)
{
	board = (void *)shca_map_at(shca_far_address(SHCA_PAGE), SHCA_PAGE, MAP_SHARED);
	for (habit = habits; habit < habits + SHCA_COUNT(habits); habit++) {
		print_message("with %s\n", habit->name);
		memset(board, 0, sizeof(*board));
		shca_join(shca_fork(f, be_requester));
		if (board->has_failed)
			shca_expect_cause(f, unmaps ? "unmapped" : "raw system call .* protected");
		shca_consume_causes(false);
	}
}

static void unmapped_pages_fail_the_request(struct shca_fixture *f)
{
	unmaps = true;
	try_each_habit(f);
}

static void protected_pages_are_used_or_fail_the_request(struct shca_fixture *f)
{
	unmaps = false;
	try_each_habit(f);
}

/* ---- A call in the middle of a copy ---- */

static _Atomic bool stops;

static void *protect_over_and_over(void *pages)
{
	for (int i = 0; !stops; i++)
		shca_call_kernel(&(struct shca_system_call){
			SYS_mprotect,
			{ (long)pages + SHCA_PAGE, SHCA_PAGE, i % 2 ? 0 : SHCA_READ_WRITE } });
	return NULL;
}

static void race_with_protection(struct shca_fixture *f)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr = shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS);
	pthread_t protector = shca_start_background(protect_over_and_over, pages);

	for (uint32_t round = 0; round < 2000; round++) {
		if (round == 1000)
			block_all();
		shca_fill(f->a.buffer, SIZE, round);
		for (size_t i = 0; i < SHCA_COUNT(opcodes); i++) {
			shca_aim(&f->a, opcodes[i], SIZE, f->a.mr, i * SIZE, mr->rkey, pages);
			shca_complete(&f->a);
		}
		shca_assert_filled(f->a.buffer + SIZE, SIZE, round);
	}
	stops = true;
	pthread_join(protector, NULL);
}

static void another_thread_may_protect_pages_at_any_moment(struct shca_fixture *f)
{
	if (!shca_has_sequences())
		skip();
	f->a.setup.buffer_size = 2 * SIZE;
	shca_run_alone(f, race_with_protection);
}

static void race_atomics_with_protection(struct shca_fixture *f)
{
	uint8_t *pages = shca_far_private(SIZE);
	struct ibv_mr *mr = shca_register(&f->b, pages, SIZE, SHCA_ALL_RIGHTS);
	pthread_t protector = shca_start_background(protect_over_and_over, pages);

	for (uint64_t round = 0; round < 50000; round++) {
		if (round == 5000)
			block_all();
		shca_aim(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, f->a.mr, 0, mr->rkey,
			 pages + SHCA_PAGE)
			->wr.atomic.compare_add = 1;
		shca_complete(&f->a);
		assert_memory_equal(f->a.buffer, &round, sizeof(round));
	}
	stops = true;
	pthread_join(protector, NULL);
}

static void another_thread_may_protect_the_word_of_an_atomic(struct shca_fixture *f)
{
	if (!shca_has_sequences())
		skip();
	shca_run_alone(f, race_atomics_with_protection);
}

static const struct shca_test tests[] = {
	SHCA_TABLE(unmapped_pages_fail_the_request, requests),
	SHCA_TABLE(protected_pages_are_used_or_fail_the_request, requests),
	SHCA_TEST(another_thread_may_protect_pages_at_any_moment),
	SHCA_TEST(another_thread_may_protect_the_word_of_an_atomic),
};

SHCA_MAIN(tests)
