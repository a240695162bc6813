#include "tests/soak/pairing.h"

#include <fcntl.h>

#include "tests/soak/traffic.h"

#define RECEIVES 4
/* Few, so that buffers which dead senders took with them would soon be missed. */
#define SHARED_RECEIVES 32
/* A batch and two loans, and the loans before those, whose completions may not have been taken. */
#define REQUESTS (SHCA_BATCH + 4)
#define POLLS_IN_A_ROW 64
/* In the wr_id of a receive, since a completion with an error has no opcode. */
#define RECEIVE_BIT (1ULL << 62)

enum stage {
	OFFERED,
	CONNECTED,
	RUNNING,
	DRAINING, /* its requests have yet to complete */
	FLUSHING, /* the QP is in error, and may still take receives from the SRQ */
	SILENT,	  /* what it had to say is in the CQ */
	FINISHED,
};

struct shca_pairing {
	struct shca_seat *peer;
	uint32_t peer_life;
	enum stage stage;
	bool last_receive_taken;
	uint32_t receives;	 /* posted to the QP, and not completed */
	struct shca_area *inbox; /* NULL with an SRQ */
	struct shca_flow flow;
	LIST_ENTRY(shca_pairing) link;
};

static uint8_t *receive_buffer(const struct shca_end *end, uint64_t wr_id)
{
	return end->buffer + (wr_id & ~RECEIVE_BIT) * SHCA_LARGEST_SEND;
}

static void post_receive(struct shca_end *end, uint64_t number)
{
	struct ibv_sge sge = { (uintptr_t)receive_buffer(end, number), SHCA_LARGEST_SEND,
			       end->mr->lkey };

	assert_int_equal(shca_try_recv(end, number | RECEIVE_BIT, &sge, 1), 0);
}

void shca_pairings_open(struct shca_worker *worker)
{
	struct shca_end *base = &worker->fixture.a;
	struct shca_setup *setup = &base->setup;

	shca_init_end(base, &worker->fixture);
	setup->with_srq = worker->index % 2;
	setup->with_channel = worker->index / 2 % 2;
	setup->buffer_size = SHARED_RECEIVES * SHCA_LARGEST_SEND;
	setup->cqe = 16384;
	setup->cap = (struct ibv_qp_cap){ REQUESTS, setup->with_srq ? SHARED_RECEIVES : RECEIVES, 1,
					  1, sizeof(struct shca_loan) };
	setup->attr.timeout = 16; /* a dead peer is given up after two seconds */
	shca_open_queues(base);
	assert_return_code(fcntl(base->context->async_fd, F_SETFL, O_NONBLOCK), errno);
	for (uint32_t i = 0; base->srq && i < SHARED_RECEIVES; i++)
		post_receive(base, i);
}

/* ---- Coming and going ---- */

static struct shca_pairing *offer(struct shca_worker *worker, uint32_t index, uint32_t peer_life)
{
	struct shca_pairing *pairing = calloc(1, sizeof(*pairing));
	struct shca_end *end = shca_sibling(&worker->fixture.a);
	struct shca_offer *own = &worker->seat->to[index];

	assert_non_null(pairing);
	pairing->peer = &worker->board->seat[index];
	pairing->peer_life = peer_life;
	pairing->flow = (struct shca_flow){
		.worker = worker,
		.end = end,
		.offer = own,
		.sent = shca_stamp(worker->index << 24 | worker->life, index << 24),
		.received = shca_stamp(index << 24 | peer_life, worker->index << 24),
	};
	shca_open_end(end);
	end->qp->qp_context = pairing;
	shca_move(end, IBV_QPS_INIT);
	if (!end->srq) {
		pairing->inbox = shca_area_make(worker, RECEIVES * SHCA_LARGEST_SEND);
		end->buffer = pairing->inbox->bytes;
		end->mr = pairing->inbox->mr;
		while (pairing->receives < RECEIVES)
			post_receive(end, pairing->receives++);
	}
	LIST_INSERT_HEAD(&worker->pairings, pairing, link);

	own->stamp = 0;
	own->qpn = end->self.qpn;
	own->psn = end->self.psn;
	own->stamp = shca_stamp(worker->life, peer_life);
	return pairing;
}

static void accept_offer(struct shca_worker *worker, struct shca_pairing *pairing)
{
	const struct shca_offer *theirs = &pairing->peer->to[worker->index];
	uint64_t stamp = shca_stamp(pairing->peer_life, worker->life);
	struct shca_end *end = pairing->flow.end;

	if (theirs->stamp != stamp)
		return;
	end->peer = end->self;
	end->peer.qpn = theirs->qpn;
	end->peer.psn = theirs->psn;
	if (theirs->stamp != stamp)
		return;
	shca_move(end, IBV_QPS_RTR);
	shca_move(end, IBV_QPS_RTS);
	pairing->flow.offer->ready = shca_stamp(worker->life, pairing->peer_life);
	pairing->stage = CONNECTED;
}

/* Half of the time the requests are left to fail by themselves. */
static void wind_up(struct shca_worker *worker, struct shca_pairing *pairing)
{
	if (pairing->stage >= DRAINING)
		return;
	pairing->flow.stopped = true;
	pairing->stage = DRAINING;
	if (!worker->device_failed && shca_below(&worker->dice, 2))
		shca_move(pairing->flow.end, IBV_QPS_ERR);
}

static void destroy(struct shca_worker *worker, struct shca_pairing *pairing)
{
	uint32_t index = pairing->peer - worker->board->seat;

	if (worker->current[index] == pairing)
		worker->current[index] = NULL;
	shca_release(&worker->fixture, pairing->flow.end->qp);
	shca_release(&worker->fixture, pairing->flow.end);
	shca_flow_free(&pairing->flow);
	shca_area_free(worker, pairing->inbox);
	LIST_REMOVE(pairing, link);
	free(pairing);
}

static void advance(struct shca_worker *worker, struct shca_pairing *pairing)
{
	struct shca_flow *flow = &pairing->flow;

	if (pairing->stage == OFFERED)
		accept_offer(worker, pairing);
	if (pairing->stage == CONNECTED && pairing->peer->to[worker->index].ready ==
						   shca_stamp(pairing->peer_life, worker->life)) {
		pairing->stage = RUNNING;
		shca_flow_start(flow);
	}
	if (pairing->stage == DRAINING && flow->completed == flow->posted) {
		if (!worker->device_failed)
			shca_move(flow->end, IBV_QPS_ERR);
		pairing->stage = FLUSHING;
	}
	if (pairing->stage == FLUSHING &&
	    (pairing->inbox ? !pairing->receives : pairing->last_receive_taken))
		pairing->stage = SILENT;
	if (pairing->stage == FINISHED)
		destroy(worker, pairing);
}

void shca_pairings_tend(struct shca_worker *worker, bool wanted)
{
	struct shca_pairing *pairing, *next;

	for (uint32_t i = 0; i < worker->board->seats; i++) {
		const struct shca_seat *seat = &worker->board->seat[i];
		uint32_t life = seat->life;

		pairing = worker->current[i];
		if (pairing && (!wanted || pairing->peer_life != life)) {
			wind_up(worker, pairing);
			worker->current[i] = NULL;
		}
		if (wanted && !worker->current[i] &&
		    shca_are_peers(worker->board, worker->index, i) && life > seat->condemned)
			worker->current[i] = offer(worker, i, life);
	}
	for (pairing = LIST_FIRST(&worker->pairings); pairing; pairing = next) {
		next = LIST_NEXT(pairing, link);
		advance(worker, pairing);
	}
}

/* ---- Completions and events ---- */

static struct shca_pairing *find(struct shca_worker *worker, uint32_t qpn)
{
	struct shca_pairing *pairing;

	LIST_FOREACH(pairing, &worker->pairings, link) {
		if (pairing->flow.end->self.qpn == qpn)
			return pairing;
	}
	shca_fail("a completion names QP %#x, which this process does not have", qpn);
}

static void judge_failure(struct shca_worker *worker, struct shca_pairing *pairing,
			  const struct ibv_wc *wc)
{
	bool excused = pairing->peer->condemned >= pairing->peer_life ||
		       worker->seat->condemned >= worker->life;

	if (!excused || (wc->status != IBV_WC_RETRY_EXC_ERR && wc->status != IBV_WC_WR_FLUSH_ERR))
		shca_fail("QP %#x, to life %u of seat %td, which %s: %s", wc->qp_num,
			  pairing->peer_life, pairing->peer - worker->board->seat,
			  excused ? "was struck" : "is well", ibv_wc_status_str(wc->status));
	worker->board->tally[SHCA_TALLY_TIMEOUTS] += wc->status == IBV_WC_RETRY_EXC_ERR;
	pairing->flow.stopped = true;
}

static void take(struct shca_worker *worker, const struct ibv_wc *wc)
{
	struct shca_pairing *pairing = find(worker, wc->qp_num);
	struct shca_end *end = pairing->flow.end;

	worker->idle_turns = 0;
	if (wc->status != IBV_WC_SUCCESS)
		judge_failure(worker, pairing, wc);
	if (!(wc->wr_id & RECEIVE_BIT)) {
		shca_flow_complete(&pairing->flow, wc);
		return;
	}
	if (wc->status == IBV_WC_SUCCESS)
		shca_flow_receive(&pairing->flow, wc, receive_buffer(end, wc->wr_id));
	if (end->srq || (wc->status == IBV_WC_SUCCESS && pairing->stage < FLUSHING))
		post_receive(end, wc->wr_id);
	else
		pairing->receives--;
}

bool shca_pairings_poll(struct shca_worker *worker)
{
	struct shca_pairing *pairing;
	struct ibv_wc wc[8];
	int count = 1;

	for (int polls = 0; count && polls < POLLS_IN_A_ROW; polls++) {
		count = ibv_poll_cq(worker->fixture.a.cq, SHCA_COUNT(wc), wc);
		assert_in_range(count, 0, SHCA_COUNT(wc));
		for (int i = 0; i < count; i++)
			take(worker, &wc[i]);
	}
	if (count)
		return false;
	LIST_FOREACH(pairing, &worker->pairings, link) {
		if (pairing->stage == SILENT)
			pairing->stage = FINISHED;
	}
	return true;
}

void shca_pairings_listen(struct shca_worker *worker)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(worker->fixture.a.context, &event)) {
		if (event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED) {
			((struct shca_pairing *)event.element.qp->qp_context)->last_receive_taken =
				true;
		} else if (event.event_type == IBV_EVENT_DEVICE_FATAL &&
			   worker->board->agent_condemned) {
			worker->device_failed = true;
			worker->board->tally[SHCA_TALLY_FATAL_EVENTS]++;
		} else if (event.event_type != IBV_EVENT_QP_FATAL ||
			   !worker->board->agent_condemned) {
			shca_fail("the event \"%s\" came", ibv_event_type_str(event.event_type));
		}
		ibv_ack_async_event(&event);
	}
}
