#include "emulator/instrument/history.h"

#include <stdlib.h>
#include <time.h>

#include "emulator/device/opcode.h"
#include "emulator/layout/port_address.h"

#define MAX_PROBES 64

static struct shca_lock lock; /* guards the steps, and the next */
static uint32_t last_qpn;     /* of the last request or completion */

static uint64_t time_of_day(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

void shca_history_start(struct shca_proc *proc)
{
	struct shca_history *history = &proc->fabric->history;
	const struct shca_shared_proc *self = proc->self;
	struct shca_member member = { .pid = self->pid, .rank = self->rank };

	memcpy(member.name, self->name, sizeof(member.name));
	memcpy(member.node, shca_node_name(proc->fabric, self->node), sizeof(member.node) - 1);
	if (self->serial < SHCA_MEMBERS)
		history->member[self->serial] = member;
	else
		history->incomplete = true;
}

void shca_history_forked(void)
{
	lock = (struct shca_lock){ 0 };
}

/* The caller holds the lock. */
static inline __attribute__((always_inline)) void
add_at(struct shca_proc *proc, struct shca_history_step step, uint64_t time_ns)
{
	struct shca_steps *steps = &proc->self->steps;
	const struct shca_history_step *last;
	uint64_t next;

	step.member = proc->self->serial;
	step.time_ns = time_ns;
	next = shca_load_relaxed(&steps->next);
	last = &steps->step[(next - 1) % SHCA_STEPS];
	if (step.kind == SHCA_HISTORY_RECEIVES && last->kind == step.kind &&
	    last->member == step.member && last->number == step.number) {
		step.repeats += last->repeats + 1;
		next--;
	}
	if (step.kind == SHCA_HISTORY_REQUEST || step.kind == SHCA_HISTORY_POLLED)
		last_qpn = step.number;
	steps->step[next % SHCA_STEPS] = step;
	shca_store_release(&steps->next, next + 1);
}

static inline __attribute__((always_inline)) void add(struct shca_proc *proc,
						      struct shca_history_step step)
{
	shca_lock_take(&lock);
	add_at(proc, step, time_of_day());
	shca_lock_give(&lock);
}

/* A QP that has been destroyed still names its owner. */
static const struct shca_shared_proc *owner_of(const struct shca_fabric *fabric, uint32_t qpn,
					       const struct shca_path *path)
{
	const struct shca_object *target = &fabric->object[shca_object_index(qpn)];

	if (target->kind != SHCA_OBJECT_QP ||
	    (fabric->networked && !shca_path_is_local(path, fabric)))
		return NULL;
	return &fabric->process[target->owner % SHCA_MAX_PROCESSES];
}

static void count(struct shca_history *history, uint64_t ends, const struct shca_wqe *wqe)
{
	enum shca_flow_class class = shca_min(wqe->segment.op, SHCA_FLOW_ATOMICS);
	uint64_t start = ends * 0x9e3779b97f4a7c15ULL >> 32;

	for (uint64_t probe = 0; probe < MAX_PROBES; probe++) {
		struct shca_flow *flow = &history->flow[(start + probe) % SHCA_FLOWS];
		uint64_t found = shca_load_relaxed(&flow->ends);

		if (!found && atomic_compare_exchange_strong(&flow->ends, &found, ends))
			found = ends;
		if (found == ends) {
			atomic_fetch_add(&flow->requests[class], 1);
			atomic_fetch_add(&flow->bytes, wqe->length);
			return;
		}
	}
	history->incomplete = true;
}

_Static_assert((int)SHCA_FLOW_READS == SHCA_OP_READ && SHCA_FLOW_ATOMICS == SHCA_OP_READ + 1,
	       "the classes are in the order of enum shca_op");

void shca_history_posted(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	struct shca_proc *proc = qp->local.proc;
	const struct shca_shared_qp *shared = &qp->local.shared->qp;
	bool local = shca_opcode_facts(wqe->opcode)->local;
	const struct shca_shared_proc *peer =
		qp->type == IBV_QPT_UD
			? owner_of(proc->fabric, wqe->segment.dest_qpn, &wqe->segment.path)
			: owner_of(proc->fabric, shared->dest_qpn, &shared->path);
	struct shca_history_step step = {
		.kind = SHCA_HISTORY_REQUEST,
		.wr_id = wqe->wr_id,
		.length = shca_min(wqe->length, UINT32_MAX),
		.number = qp->local.number,
		.peer = peer ? peer->serial : 0,
		.opcode = wqe->opcode,
		.signalled = wqe->flags & IBV_SEND_SIGNALED,
	};

	if (local)
		step.peer = proc->self->serial;
	add(proc, step);
	if (!local)
		count(&proc->fabric->history, proc->self->serial << 32 | step.peer, wqe);
}

void shca_history_receives(const struct shca_local *queue, const struct ibv_recv_wr *wr,
			   const struct ibv_recv_wr *end)
{
	struct shca_history_step step = { .kind = SHCA_HISTORY_RECEIVES, .number = queue->number };

	if (wr == end)
		return;
	for (; wr->next != end; wr = wr->next)
		step.repeats++;
	step.wr_id = wr->wr_id;
	for (int i = 0; i < wr->num_sge; i++)
		step.length += wr->sg_list[i].length;
	add(queue->proc, step);
}

/* The report orders steps by their times, so each completion gets a nanosecond of its own. */
void shca_history_polled(struct shca_proc *proc, const struct ibv_wc *wc, int count)
{
	uint64_t time_ns;

	shca_lock_take(&lock);
	time_ns = time_of_day();
	for (int i = 0; i < count; i++) {
		/* One cause flushes a whole queue, and would push itself out of the ring. */
		if (wc[i].status == IBV_WC_WR_FLUSH_ERR && i && wc[i - 1].status == wc[i].status)
			continue;
		add_at(proc,
		       (struct shca_history_step){ .kind = SHCA_HISTORY_POLLED,
						   .wr_id = wc[i].wr_id,
						   .length = wc[i].byte_len,
						   .number = wc[i].qp_num,
						   .opcode = wc[i].opcode,
						   .status = wc[i].status },
		       time_ns + i);
	}
	shca_lock_give(&lock);
}

void shca_history_armed(const struct shca_cq *cq)
{
	add(cq->local.proc,
	    (struct shca_history_step){ .kind = SHCA_HISTORY_ARMED, .number = cq->local.number });
}

void shca_history_incident(struct shca_proc *proc, const char *text)
{
	const char *named = strstr(text, "QP 0x");
	struct shca_fabric *fabric = proc->fabric;
	const struct shca_shared_proc *peer;
	const struct shca_shared_qp *qp;
	struct shca_incident *incident;
	uint32_t index;

	if (!strncmp(text, SHCA_CHECK_DETAIL, strlen(SHCA_CHECK_DETAIL)))
		return;
	index = atomic_fetch_add(&fabric->history.incidents, 1);
	if (index >= SHCA_INCIDENTS)
		return;
	incident = &fabric->history.incident[index];
	incident->member = proc->self->serial;
	shca_journal_escape(incident->text, sizeof(incident->text), text);
	shca_lock_take(&lock);
	qp = &fabric->object[shca_object_index(named ? strtoul(named + 3, NULL, 16) : last_qpn)].qp;
	peer = qp->dest_qpn ? owner_of(fabric, qp->dest_qpn, &qp->path) : NULL;
	memcpy(incident->step, proc->self->steps.step, sizeof(proc->self->steps.step));
	if (peer && peer != proc->self)
		memcpy(incident->step + SHCA_STEPS, peer->steps.step, sizeof(peer->steps.step));
	shca_lock_give(&lock);
	incident->time_ns = time_of_day();
}
