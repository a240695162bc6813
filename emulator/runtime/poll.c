#include "emulator/runtime/poll.h"

#include "emulator/device/handover.h"
#include "emulator/instrument/history.h"
#include "emulator/runtime/idle.h"

/* A program that waits for events polls in vain once or twice before it sleeps. */
#define SPINNING 4
/* Polling the streams takes about as long as this many plain polls. */
#define STREAM_POLL_COST 16

static _Thread_local uint32_t misses;

static int poll_streams(struct shca_sockets *sockets, struct shca_cq *cq, int count,
			struct ibv_wc *wc, uint64_t *times)
{
	int got = shca_cq_poll(cq, count, wc, times);

	if (!got) {
		shca_sockets_drive(sockets, ++misses >= SPINNING);
		got = shca_cq_poll(cq, count, wc, times);
	}
	if (got) {
		shca_sockets_settle(sockets);
		misses = 0;
	}
	return got;
}

/* Returns true if --check has let the device go on, so that the next poll may find something. */
static bool show_to_check(struct shca_cq *cq, struct ibv_wc *wc, int got)
{
	if (got)
		shca_history_polled(cq->local.proc, wc, got);
	return shca_check_polled(cq, wc, got);
}

int shca_runtime_poll(struct shca_runtime *runtime, struct shca_cq *cq, int count,
		      struct ibv_wc *wc, uint64_t *times)
{
	struct shca_proc *proc = cq->local.proc;
	struct shca_sockets *sockets = &runtime->links.sockets;
	bool streams = shca_load_relaxed(&sockets->stream_count);
	bool checks = shca_is_checked(proc), busy;
	int got;

	if (shca_handover_serve(proc, cq))
		shca_idle_end();
	if (checks)
		count = shca_check_poll_limit(cq, count);
	got = streams ? poll_streams(sockets, cq, count, wc, times)
		      : shca_cq_poll(cq, count, wc, times);
	busy = checks && show_to_check(cq, wc, got);

	/*
	 * "Empty" must be fresh, as on a card. A program that then finds DISCONNECTED assumes that
	 * no completion is left, and destroys the QP with the completions that came meanwhile.
	 */
	if (!got && !busy && shca_idle_continue(proc, streams ? STREAM_POLL_COST : 1)) {
		got = shca_cq_poll(cq, count, wc, times);
		if (checks && got)
			show_to_check(cq, wc, got);
	}
	if (got)
		shca_idle_end();
	shca_cq_note_poll(cq, got);
	return got;
}
