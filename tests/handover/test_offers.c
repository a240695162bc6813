/* The protocol of handovers, with other processes acting while the requester waits. */
#include "emulator/device/fast_path.h"
#include "emulator/device/handover.h"
#include "emulator/device/handover_conclude.h"
#include "emulator/device/payload.h"
#include "emulator/device/section.h"
#include "tests/device/sim.h"
#include "tests/lib/sequences.h"

#define LENGTH 100

static struct sim *sim;
static struct sim_proc *requester, *target, *other;
static struct shca_hazard *waiting; /* the requester's */
static struct shca_system_ops system_ops;
static void (*meanwhile)(void);
static struct shca_handover left_behind; /* by a requester that has died */
static struct shca_qp *qps[2];
static bool blocks_faults;
static struct shca_hazard *stopped_taker;
static uint64_t resumes_at;

/* A requester asks the time while it waits. */
static uint64_t now(SHCA_UNUSED const struct shca_proc *proc)
{
	void (*act)(void) = meanwhile;

	if (act && shca_handover_has_offer(&target->proc) &&
	    target->proc.self->handover.offered != left_behind.offered) {
		meanwhile = NULL;
		act();
	}
	return sim->now += SIM_US;
}

static bool yes(SHCA_UNUSED struct shca_proc *proc,
		SHCA_UNUSED const struct shca_shared_proc *process)
{
	return true;
}

static bool is_held_up(SHCA_UNUSED struct shca_proc *proc,
		       SHCA_UNUSED const struct shca_shared_proc *process,
		       const struct shca_hazard *hazard)
{
	return hazard == waiting || hazard == stopped_taker;
}

static uintptr_t nowhere_known(SHCA_UNUSED int32_t tid)
{
	return 0;
}

/* The stopped taker counts the word that it has stored, and answers. */
static void resume_taker(void)
{
	struct shca_handover *handover = &target->proc.self->handover;

	shca_handover_close(handover, handover->state, shca_handover_number(handover->state),
			    stopped_taker->progress.stored + sizeof(uint64_t));
	shca_section_end(stopped_taker);
	stopped_taker = NULL;
}

static void wait_for_taker(void)
{
	assert_non_null(stopped_taker);
	sim->now += 1000 * SIM_US;
	if (sim->now >= resumes_at)
		resume_taker();
}

static bool survives_faults(void)
{
	return !blocks_faults;
}

static int set_up(SHCA_UNUSED void **state)
{
	sim = sim_create(0);
	requester = &sim->proc[0];
	target = &sim->proc[1];
	other = &sim->proc[2];
	system_ops = *requester->proc.system;
	system_ops.now = now;
	system_ops.survives_faults = survives_faults;
	blocks_faults = false;
	left_behind.offered = 0;
	system_ops.can_trace = yes;
	system_ops.is_held_up = is_held_up;
	system_ops.stopped_at = nowhere_known;
	system_ops.sleep = wait_for_taker;
	stopped_taker = NULL;
	for (struct sim_proc *own = sim->proc; own < sim->proc + SIM_PROCS; own++) {
		own->proc.system = &system_ops;
		own->proc.self->handover.is_open = true;
		shca_key_entry(sim->fabric, own->key)->checks_left = 0;
		memset(own->memory, own == target ? 0 : own->proc.index, LENGTH);
	}
	return 0;
}

static int tear_down(SHCA_UNUSED void **state)
{
	sim_destroy(sim);
	return 0;
}

static struct shca_hazard *begin(struct sim_proc *own)
{
	struct shca_hazard *hazard = shca_section_begin(&own->proc, &(uint8_t){ 0 });

	shca_section_again(hazard, target->proc.index, target->proc.self);
	return hazard;
}

/* Offers a write to the target's memory at @offset, and returns how much of it is done. */
static uint32_t offer(struct sim_proc *own, struct shca_hazard *hazard, size_t offset)
{
	struct shca_payload ours = { hazard, 1, { { (uintptr_t)own->memory, LENGTH, own->key } } };
	struct shca_short_copy copy = { target->proc.self,
					{ (uintptr_t)target->memory + offset, LENGTH, target->key },
					&ours,
					.kind = SHCA_COPY_WRITES };

	assert_true(shca_handover_suits(&own->proc, &copy));
	return shca_handover_copy(&own->proc, &copy);
}

static void expect_done(void (*act)(void), uint32_t done)
{
	static const uint8_t zeros[LENGTH];

	meanwhile = act;
	waiting = begin(requester);
	assert_int_equal(offer(requester, waiting, 0), done);
	assert_null(meanwhile);
	shca_section_end(waiting);
	assert_false(shca_handover_has_offer(&target->proc));
	assert_memory_equal(target->memory, done ? requester->memory : zeros, LENGTH);
}

static void serve(void)
{
	assert_true(shca_handover_serve(&target->proc, &target->cq));
}

static void an_offer_that_is_taken_is_done(SHCA_UNUSED void **state)
{
	expect_done(serve, LENGTH);
	assert_true(shca_handover_is_likely(target->proc.self));
}

static void an_offer_that_is_not_taken_is_withdrawn(SHCA_UNUSED void **state)
{
	expect_done(NULL, 0);
	assert_false(shca_handover_is_likely(target->proc.self));
	shca_handover_invite(&target->proc);
	assert_true(shca_handover_is_likely(target->proc.self));
}

static int copies_in_a_pause(uint32_t skips, uint64_t ns_per_copy)
{
	int copies = 0;

	target->proc.self->handover.skips = skips;
	target->proc.self->handover.excused_until = UINT64_MAX;
	for (; !shca_handover_is_likely(target->proc.self); copies++) {
		uint64_t started = sim->now;

		sim->now += ns_per_copy - SIM_US;
		shca_handover_note_unaided(&requester->proc, target->proc.self, started);
	}
	return copies;
}

/* Or one delay of a taker would leave a stream of long copies without help for seconds. */
static void a_pause_lasts_as_long_for_long_copies_as_for_short_ones(SHCA_UNUSED void **state)
{
	assert_int_equal(copies_in_a_pause(1000, SIM_US), 1000);
	assert_int_equal(copies_in_a_pause(1000, SHCA_NS_PER_SKIP), 1000);
	assert_int_equal(copies_in_a_pause(1000, 300ULL * SHCA_NS_PER_SKIP), 4);
}

static void quiesce_and_serve(void)
{
	assert_false(shca_quiesce(&target->proc));
	serve();
}

static void a_stopped_requesters_offer_ends_with_its_rights(SHCA_UNUSED void **state)
{
	expect_done(quiesce_and_serve, 0);
}

static bool is_cancelled_when_pages_move(uint64_t flags)
{
	bool cancelled;

	waiting = shca_section_begin_with(&requester->proc, &(uint8_t){ 0 }, flags);
	shca_section_again(waiting, target->proc.index, target->proc.self);
	shca_quiesce_copies(&target->proc);
	cancelled = shca_hazard_is_disarmed(waiting);
	shca_section_end_for_now(waiting);
	return cancelled;
}

static void only_a_section_that_is_a_copy_ends_when_pages_move(SHCA_UNUSED void **state)
{
	assert_true(is_cancelled_when_pages_move(SHCA_SECTION_IS_COPY));
	assert_false(is_cancelled_when_pages_move(0));
}

static void overtake_and_look(void)
{
	assert_true(shca_section_overtake(&other->proc, shca_hazard_id(&requester->proc, waiting),
					  waiting->sequence));
	shca_handover_cancel(&other->proc, target->proc.self);
	assert_false(shca_handover_has_offer(&target->proc));
}

static void a_peer_can_cancel_a_stopped_requesters_offer(SHCA_UNUSED void **state)
{
	expect_done(overtake_and_look, 0);
}

static void protect_and_serve(void)
{
	shca_key_entry(sim->fabric, target->key)->pages = SHCA_PAGES_PROTECTED;
	serve();
}

static void pages_that_have_changed_are_left_to_the_requester(SHCA_UNUSED void **state)
{
	expect_done(protect_and_serve, 0);
}

static void die_and_serve(void)
{
	sim_kill(requester);
	serve();
}

static void nothing_is_stored_for_a_requester_that_has_died(SHCA_UNUSED void **state)
{
	expect_done(die_and_serve, 0);
}

static void serve_with_faults_blocked(void)
{
	blocks_faults = true;
	serve();
	blocks_faults = false;
}

static void a_taker_that_blocks_faults_leaves_the_copy_to_the_requester(SHCA_UNUSED void **state)
{
	expect_done(serve_with_faults_blocked, 0);
}

static void offer_beside_and_serve(void)
{
	struct shca_hazard *hazard = begin(other);

	assert_int_equal(offer(other, hazard, LENGTH), 0);
	shca_section_end(hazard);
	serve();
}

static void a_second_requester_leaves_an_offer_alone(SHCA_UNUSED void **state)
{
	expect_done(offer_beside_and_serve, LENGTH);
}

static void a_disarmed_requester_offers_nothing(SHCA_UNUSED void **state)
{
	waiting = begin(requester);
	assert_false(shca_quiesce(&target->proc));
	meanwhile = serve;
	assert_int_equal(offer(requester, waiting, 0), 0);
	assert_ptr_equal(meanwhile, serve);
	meanwhile = NULL;
	shca_section_end(waiting);
}

static void remember(void)
{
	memcpy(&left_behind, &target->proc.self->handover, sizeof(left_behind));
}

/* The agent ends the section of a requester that has died. */
static void a_dead_requesters_offer_is_replaced(SHCA_UNUSED void **state)
{
	struct shca_hazard *hazard = begin(other);

	expect_done(remember, 0);
	memcpy(&target->proc.self->handover, &left_behind, sizeof(left_behind));
	meanwhile = serve;
	assert_int_equal(offer(other, hazard, LENGTH), LENGTH);
	shca_section_end(hazard);
	assert_int_equal(target->memory[0], 0);
	assert_memory_equal(target->memory + LENGTH, other->memory, LENGTH);
}

static void answer_late_and_serve(void)
{
	struct shca_handover *handover = &target->proc.self->handover;
	uint64_t earlier = handover->answer;

	serve();
	handover->answer = earlier;
}

/* A taker can be held up between closing an offer and copying the answer. */
static void a_late_answer_to_an_earlier_offer_misleads_nobody(SHCA_UNUSED void **state)
{
	expect_done(NULL, 0);
	expect_done(answer_late_and_serve, LENGTH);
}

static void answer_in_part(void)
{
	struct shca_handover *handover = &target->proc.self->handover;

	memcpy(target->memory, requester->memory, LENGTH / 2);
	assert_true(shca_handover_close(handover, handover->state,
					shca_handover_number(handover->offered), LENGTH / 2));
}

/* Were it left to the caller, another thread could post first, and would resume in its place. */
static void the_fast_path_keeps_a_request_that_it_has_begun(SHCA_UNUSED void **state)
{
	struct ibv_sge sge = { (uintptr_t)requester->memory, 1, requester->key };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { (uintptr_t)target->memory, target->key } };

	sim->immediate = true;
	sim_connect(requester, target, (struct ibv_qp_attr){ .path_mtu = IBV_MTU_1024 }, qps);
	sim_post_send(qps[0], &wr);
	sge.length = LENGTH;
	target->bytes_written = 0;
	meanwhile = answer_in_part;
	assert_true(shca_fast_path_post(qps[0], &wr, SHCA_FAST_PATH_ALONE));
	assert_null(meanwhile);
	assert_int_equal(target->bytes_written, LENGTH / 2);
	assert_memory_equal(target->memory, requester->memory, LENGTH);
}

/* For five seconds, a taker has stored a word after @counted bytes, and has not counted that. */
static void take_and_stop(uint32_t counted)
{
	struct shca_handover *handover = &target->proc.self->handover;

	stopped_taker = shca_section_begin(&target->proc, &(uint8_t){ 0 });
	stopped_taker->progress.stored = counted;
	stopped_taker->progress.storing = (uintptr_t)take_and_stop;
	handover->state = shca_handover_word(shca_handover_number(handover->offered),
					     SHCA_HANDOVER_TAKEN |
						     shca_hazard_id(&target->proc, stopped_taker));
	resumes_at = sim->now + 5000000 * SIM_US;
}

static void store_and_stop(void)
{
	memcpy(target->memory, requester->memory, LENGTH);
	take_and_stop(LENGTH - sizeof(uint64_t));
}

/* The program may have seen the last word, and cleared it. */
static void a_write_waits_for_a_count_that_is_in_doubt(SHCA_UNUSED void **state)
{
	expect_done(store_and_stop, LENGTH);
	assert_null(stopped_taker);
}

static void a_dead_requesters_stopped_taker_holds_nobody_up(SHCA_UNUSED void **state)
{
	struct shca_hazard *hazard = begin(other);

	expect_done(remember, 0);
	memcpy(&target->proc.self->handover, &left_behind, sizeof(left_behind));
	take_and_stop(0);
	assert_int_equal(offer(other, hazard, LENGTH), 0);
	assert_non_null(stopped_taker);
	assert_int_equal(target->proc.self->handover.offered, left_behind.offered);
	resume_taker();
	meanwhile = serve;
	assert_int_equal(offer(other, hazard, LENGTH), LENGTH);
	shca_section_end(hazard);
}

/* ---- Atomics ---- */

/* The word holds 5 before, and @left afterwards. */
static void expect_atomic(void (*act)(void), struct shca_segment segment,
			  enum shca_atomic_step step, uint64_t left)
{
	uint64_t before = 5, found = 0;
	struct shca_payload word = {
		begin(requester), 1, { { (uintptr_t)target->memory, sizeof(found), target->key } }
	};

	memcpy(target->memory, &before, sizeof(before));
	meanwhile = act;
	waiting = word.hazard;
	assert_int_equal(
		shca_handover_atomic(&requester->proc, target->proc.self, &word, &segment, &found),
		step);
	assert_null(meanwhile);
	shca_section_end(waiting);
	assert_true(step == SHCA_ATOMIC_UNTOUCHED || found == before);
	assert_memory_equal(target->memory, &left, sizeof(left));
}

static void an_atomic_takes_one_offer(SHCA_UNUSED void **state)
{
	expect_atomic(serve, (struct shca_segment){ .op = SHCA_OP_FETCH_ADD, .operand = 2 },
		      SHCA_ATOMIC_STORED, 7);
	expect_atomic(serve,
		      (struct shca_segment){ .op = SHCA_OP_COMPARE_SWAP, .operand = 5, .swap = 9 },
		      SHCA_ATOMIC_STORED, 9);
	expect_atomic(serve, (struct shca_segment){ .op = SHCA_OP_ATOMIC_WRITE, .operand = 3 },
		      SHCA_ATOMIC_STORED, 3);
}

static void a_comparison_that_fails_stores_nothing(SHCA_UNUSED void **state)
{
	expect_atomic(serve,
		      (struct shca_segment){ .op = SHCA_OP_COMPARE_SWAP, .operand = 6, .swap = 9 },
		      SHCA_ATOMIC_LOADED, 5);
}

static void a_stopped_requesters_atomic_is_not_applied(SHCA_UNUSED void **state)
{
	expect_atomic(quiesce_and_serve,
		      (struct shca_segment){ .op = SHCA_OP_FETCH_ADD, .operand = 2 },
		      SHCA_ATOMIC_UNTOUCHED, 5);
}

/* The requester is stopped too, and another process takes the word's lock from it. */
static void add_and_stop_and_be_overtaken(void)
{
	target->proc.self->handover.found = target->memory[0];
	target->memory[0] += 2;
	take_and_stop(sizeof(uint64_t));
	overtake_and_look();
	assert_non_null(stopped_taker);
	assert_true(shca_hazard_is_disarmed(stopped_taker));
}

static void an_atomic_whose_count_is_in_doubt_is_not_repeated(SHCA_UNUSED void **state)
{
	expect_atomic(add_and_stop_and_be_overtaken,
		      (struct shca_segment){ .op = SHCA_OP_FETCH_ADD, .operand = 2 },
		      SHCA_ATOMIC_STORED, 7);
}

/* ---- Sends ---- */

static void post_send(uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)requester->memory, length, requester->key };

	sim_post_send(qps[0], &(struct ibv_send_wr){
				      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND });
}

static void expect_receive(uint64_t wr_id, uint32_t length)
{
	struct ibv_wc wc;

	assert_true(shca_cq_poll(&target->cq, 1, &wc, NULL));
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, wr_id);
	assert_int_equal(wc.byte_len, length);
	assert_memory_equal(target->memory + wr_id * LENGTH, requester->memory, length);
}

/* The first send opens the fast path, and @act comes during the second. */
static void send_three(void (*act)(void))
{
	sim->immediate = true;
	sim_connect(requester, target, (struct ibv_qp_attr){ .path_mtu = IBV_MTU_1024 }, qps);
	for (size_t i = 0; i < 3; i++)
		sim_post_recv(qps[1], i, i * LENGTH, LENGTH);
	post_send(1);
	expect_receive(0, 1);
	meanwhile = act;
	assert_true(shca_fast_path_post(
		qps[0],
		&(struct ibv_send_wr){ .sg_list = &(struct ibv_sge){ (uintptr_t)requester->memory,
								     LENGTH, requester->key },
				       .num_sge = 1,
				       .opcode = IBV_WR_SEND },
		SHCA_FAST_PATH_ALONE));
	assert_null(meanwhile);
	post_send(2);
}

static void expect_last_receive(void)
{
	expect_receive(2, 2);
	assert_false(shca_cq_poll(&target->cq, 1, &(struct ibv_wc){ 0 }, NULL));
	assert_int_equal(qps[1]->local.shared->qp.expected_psn, qps[0]->requester.next_psn);
}

static void serve_and_poll(void)
{
	serve();
	expect_receive(1, LENGTH);
	assert_int_equal(qps[1]->local.shared->qp.expected_psn, qps[0]->requester.next_psn + 1);
}

static void a_taker_that_polls_completes_the_receive(SHCA_UNUSED void **state)
{
	send_three(serve_and_poll);
	expect_last_receive();
}

static void serve_beside_a_poll(void)
{
	shca_lock_take(&target->cq.lock);
	serve();
	shca_lock_give(&target->cq.lock);
	assert_false(shca_cq_poll(&target->cq, 1, &(struct ibv_wc){ 0 }, NULL));
}

static void the_requester_completes_it_if_the_cq_is_busy(SHCA_UNUSED void **state)
{
	send_three(serve_beside_a_poll);
	expect_receive(1, LENGTH);
	expect_last_receive();
}

static void serve_from_another_cq(void)
{
	int polls = 1;

	while (!shca_handover_serve(&target->proc, &other->cq))
		assert_in_range(++polls, 2, 20);
	assert_true(polls > 1);
	assert_false(shca_cq_poll(&target->cq, 1, &(struct ibv_wc){ 0 }, NULL));
}

/* A signal handler that came in that poll might use the receive's CQ. */
static void a_poll_of_another_cq_only_makes_the_copy(SHCA_UNUSED void **state)
{
	send_three(serve_from_another_cq);
	expect_receive(1, LENGTH);
	expect_last_receive();
}

/* While the taker is held up, a request completes and the next message arrives. */
static void a_reserved_completion_is_ahead_of_later_receives_only(SHCA_UNUSED void **state)
{
	const uint64_t in_order[] = { shca_token(SHCA_TOKEN_RECV, 7, 0),
				      shca_token(SHCA_TOKEN_SEND, 7, 0),
				      shca_token(SHCA_TOKEN_RECV, 7, 1),
				      shca_token(SHCA_TOKEN_RECV, 7, 2) };
	uint64_t reservation;
	struct shca_cq *cq = &target->cq;

	shca_cq_push(&other->proc, cq->local.shared, in_order[0], false);
	assert_true(shca_cq_reserve(cq, &reservation));
	shca_cq_push(&other->proc, cq->local.shared, in_order[1], false);
	shca_cq_push(&other->proc, cq->local.shared, in_order[3], false);
	shca_cq_use(cq, reservation, in_order[2]);
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(in_order); i++)
		assert_int_equal(shca_cq_token_at(cq, shca_cq_head(cq) + i), in_order[i]);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
	static const struct CMUnitTest tests[] = {
		TEST(an_offer_that_is_taken_is_done),
		TEST(an_offer_that_is_not_taken_is_withdrawn),
		TEST(a_pause_lasts_as_long_for_long_copies_as_for_short_ones),
		TEST(a_stopped_requesters_offer_ends_with_its_rights),
		TEST(only_a_section_that_is_a_copy_ends_when_pages_move),
		TEST(a_peer_can_cancel_a_stopped_requesters_offer),
		TEST(pages_that_have_changed_are_left_to_the_requester),
		TEST(nothing_is_stored_for_a_requester_that_has_died),
		TEST(a_taker_that_blocks_faults_leaves_the_copy_to_the_requester),
		TEST(a_second_requester_leaves_an_offer_alone),
		TEST(a_disarmed_requester_offers_nothing),
		TEST(the_fast_path_keeps_a_request_that_it_has_begun),
		TEST(a_dead_requesters_offer_is_replaced),
		TEST(a_late_answer_to_an_earlier_offer_misleads_nobody),
		TEST(a_write_waits_for_a_count_that_is_in_doubt),
		TEST(a_dead_requesters_stopped_taker_holds_nobody_up),
		TEST(an_atomic_takes_one_offer),
		TEST(a_comparison_that_fails_stores_nothing),
		TEST(a_stopped_requesters_atomic_is_not_applied),
		TEST(an_atomic_whose_count_is_in_doubt_is_not_repeated),
		TEST(a_taker_that_polls_completes_the_receive),
		TEST(the_requester_completes_it_if_the_cq_is_busy),
		TEST(a_poll_of_another_cq_only_makes_the_copy),
		TEST(a_reserved_completion_is_ahead_of_later_receives_only),
	};

	return shca_has_sequences() ? cmocka_run_group_tests(tests, NULL, NULL) : 77;
}
