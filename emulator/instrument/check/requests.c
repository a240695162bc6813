/* The requester's hooks, which hand a request to each part of --check in turn. */
#include <stdlib.h>

#include "emulator/device/request.h"
#include "emulator/instrument/check/choice.h"
#include "emulator/instrument/check/hooks.h"
#include "emulator/instrument/check/note.h"

/* Notes begin with a post to an idle QP. Without memory for them, requests go unchecked. */
static struct shca_qp_notes *make_notes(struct shca_qp *qp, const struct shca_wqe *wqe)
{
	struct shca_qp_notes *notes;

	if (qp->sq.done != wqe->index)
		return NULL;
	notes = calloc(1, sizeof(*notes) + qp->sq.depth * sizeof(notes->note[0]));
	if (!notes)
		return NULL;
	notes->reported = notes->awaited = wqe->index;
	notes->ordinal = qp->local.shared->qp.ordinal;
	return qp->check_notes = notes;
}

void shca_check_posted(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_qp_notes *notes = shca_notes_of(qp) ?: make_notes(qp, wqe);
	struct shca_site *site;
	struct shca_note *note;
	bool is_filled;

	if (!notes)
		return;
	/* Chances are counted for each call site, so code that runs late gets the worst card too.
	 */
	site = shca_site_here(&notes->sites);
	note = shca_note_of(qp, wqe);
	memset(note, 0, offsetof(struct shca_note, stack));
	note->qp = qp;
	note->stack = site->stack;
	note->hash = shca_mix(shca_check_of(qp->local.proc)->seed,
			      (uint64_t)notes->ordinal << 32 | wqe->index);
	note->chosen = shca_is_chosen(note->hash, site->uses);
	site->uses += site->uses < UINT32_MAX;

	shca_check_keys(qp, wqe);
	is_filled = shca_check_fence(qp, wqe);
	shca_schedule_hold(qp, wqe);
	shca_buffers_posted(qp, wqe, note->held && !is_filled);
}

bool shca_check_may_start(struct shca_qp *qp, struct shca_wqe *wqe)
{
	if (!shca_notes_of(qp))
		return true;
	if (shca_note_of(qp, wqe)->held)
		return false;
	shca_buffers_compare(qp, wqe);
	return true;
}

/* The receiver may be waiting for a request that this one has passed, so that one goes first. */
bool shca_check_not_ready(struct shca_qp *qp)
{
	struct shca_wqe *wqe = shca_wqe_at(&qp->sq, qp->sq.done);

	if (!shca_notes_of(qp))
		return false;
	shca_buffers_compare(qp, wqe);
	if ((int32_t)(wqe->index - qp->sq.done) <= 0)
		return false;
	shca_requester_take_back(qp);
	shca_reorder_undo(qp);
	shca_notes_of(qp)->first_held = qp->sq.started;
	return true;
}

bool shca_check_completed(struct shca_qp *qp, struct shca_wqe *wqe)
{
	if (!shca_notes_of(qp))
		return false;
	if (shca_op_is_atomic(wqe->segment.op))
		shca_check_clash(shca_check_of(qp->local.proc),
				 qp->link.stream ? NULL : &shca_note_of(qp, wqe)->stack);
	shca_buffers_done(qp, wqe);
	shca_schedule_completed(qp, wqe);
	return true;
}

void shca_check_resetting(struct shca_qp *qp, uint32_t lost_receives)
{
	struct shca_qp_notes *notes = shca_notes_of(qp);

	if (lost_receives && !shca_qp_has_own_queue(qp))
		shca_check_dropped_receives(qp, lost_receives);
	if (!notes)
		return;
	for (; notes->reported != qp->sq.posted; notes->reported++) {
		struct shca_wqe *wqe = shca_wqe_at(&qp->sq, notes->reported);

		shca_buffers_done(qp, wqe);
		shca_schedule_forget(shca_note_of(qp, wqe));
		shca_note_of(qp, wqe)->qp = NULL;
	}
	notes->awaited = qp->sq.posted;
}
