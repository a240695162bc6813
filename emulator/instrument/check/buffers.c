/*
 * The findings `source-changed` and `destination-changed`, and the warning `streamed-write`. They
 * compare a request's buffers at its post with the same buffers when the device uses them. A later
 * change is no bug for certain, since the program may have learnt from a reply that it is safe.
 */
#include <string.h>

#include "emulator/base/memcheck.h"
#include "emulator/device/payload.h"
#include "emulator/device/request.h"
#include "emulator/device/section.h"
#include "emulator/instrument/check/marks.h"
#include "emulator/instrument/check/note.h"
#include "emulator/instrument/check/report.h"

/* Returns false if the buffers cannot be read. */
static bool take_digest(struct shca_qp *qp, struct shca_wqe *wqe, struct shca_digest *digest)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_hazard *hazard = shca_section_begin(proc, &qp->requester.hazard_hint);
	struct shca_payload payload;
	struct shca_cause cause;
	bool taken;

	*digest = (struct shca_digest){ .length = wqe->length };
	taken = shca_request_payload(qp, wqe, hazard, &payload, &cause) == SHCA_OK &&
		!(shca_payload_pages(proc->fabric, &payload) & SHCA_PAGES_NULL) &&
		shca_payload_scan(proc, &payload, shca_digest_add, digest);
	shca_section_end(hazard);
	shca_memcheck_define(digest, sizeof(*digest));
	return taken;
}

/* ---- What else may change a destination ---- */

/* Benchmarks read into one buffer many times at once, and one read then changes another's. */
static void list_destination(struct shca_check *check, struct shca_note *note)
{
	struct shca_filling *filling = &check->filling;

	shca_lock_take(&check->lock);
	note->shares_buffers = filling->unlisted;
	for (uint64_t left = filling->used; left; left &= left - 1) {
		struct shca_note *other = filling->note[__builtin_ctzll(left)];

		if (shca_overlap(other->to, note->to).length)
			note->shares_buffers = other->shares_buffers = true;
	}
	if (~filling->used) {
		note->filling = 1 + __builtin_ctzll(~filling->used);
		filling->note[note->filling - 1] = note;
		filling->used |= 1ULL << (note->filling - 1);
	} else {
		note->shares_buffers = true;
		filling->unlisted++;
	}
	shca_lock_give(&check->lock);
}

static bool only_the_cpu_writes(struct shca_check *check, const struct shca_note *note)
{
	const struct shca_store_log *log = &check->proc->self->store_log;
	bool alone;

	shca_lock_take(&check->lock);
	alone = !note->shares_buffers;
	shca_lock_give(&check->lock);
	for (size_t i = 0; i < SHCA_LOGGED_STORES; i++)
		alone &= !shca_overlap(note->to, (struct shca_bytes){ log->store[i].addr,
								      log->store[i].length })
				  .length;
	return alone && atomic_load(&log->count) - note->stores < SHCA_LOGGED_STORES / 2;
}

/*
 * A write that is posted again, from the same buffer to the same place, while the last is still
 * outstanding: the program evidently does not care which write brings which bytes.
 */
static bool is_streamed(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_wqe *last = shca_wqe_at(&qp->sq, wqe->index - 1);
	struct shca_note *note = shca_note_of(qp, last);

	if (last == wqe || wqe->opcode != IBV_WR_RDMA_WRITE || last->opcode != wqe->opcode ||
	    last->segment.remote_addr != wqe->segment.remote_addr ||
	    last->num_sge != wqe->num_sge ||
	    memcmp(shca_wqe_tail(last), shca_wqe_tail(wqe),
		   wqe->num_sge * sizeof(struct shca_sge)) != 0)
		return false;
	note->streamed |= atomic_load(&qp->sq.polled) != wqe->index;
	return note->streamed;
}

static struct shca_bytes bounds_of(const struct shca_qp *qp, struct shca_wqe *wqe)
{
	const struct shca_sge *sge = shca_wqe_tail(wqe);
	uint64_t start = UINT64_MAX, end = 0;

	for (size_t i = 0; i < wqe->num_sge; i++) {
		struct shca_bytes bytes = shca_bytes_of(qp, &sge[i]);

		if (!bytes.length)
			continue;
		start = shca_min(start, bytes.start);
		end = shca_max(end, bytes.start + bytes.length);
	}
	return (struct shca_bytes){ start, end > start ? end - start : 0 };
}

/* A program may spin on the last word of a read. */
static void mark(struct shca_qp *qp, struct shca_wqe *wqe, bool owned)
{
	const struct shca_sge *sges = shca_wqe_tail(wqe);

	for (size_t i = 0; i < wqe->num_sge; i++) {
		struct shca_sge sge = sges[i];

		if (i + 1 == wqe->num_sge)
			sge.length -= shca_min(sge.length, SHCA_LAST_WORD);
		shca_mark(qp->local.proc, &sge, owned);
	}
	shca_note_of(qp, wqe)->marked = owned;
}

void shca_buffers_posted(struct shca_qp *qp, struct shca_wqe *wqe, bool watches)
{
	struct shca_proc *proc = qp->local.proc;
	struct shca_note *note = shca_note_of(qp, wqe);

	note->fills = shca_op_is_rd_atomic(wqe->segment.op);
	if (note->fills) {
		shca_notes_of(qp)->filling++;
		note->to = bounds_of(qp, wqe);
		note->stores = atomic_load(&proc->self->store_log.count);
		list_destination(shca_check_of(proc), note);
	}
	if (!wqe->num_sge || wqe->length > UINT32_MAX)
		return;
	note->streamed = is_streamed(qp, wqe);
	if (note->fills ? note->shares_buffers
			: note->streamed && shca_notes_of(qp)->warned_of_stream)
		return;
	if (watches &&
	    shca_checks(proc, note->fills ? SHCA_DESTINATION_CHANGED : SHCA_SOURCE_CHANGED))
		note->watched = take_digest(qp, wqe, &note->digest);
	if (watches && note->fills && shca_check_of(proc)->marks)
		mark(qp, wqe, true);
}

/* ---- Findings ---- */

static uint64_t address_at(struct shca_wqe *wqe, uint64_t offset)
{
	const struct shca_sge *sge = shca_wqe_tail(wqe);

	for (; offset >= sge->length; sge++)
		offset -= sge->length;
	return sge->addr + offset;
}

static SHCA_COLD void report_change(struct shca_qp *qp, struct shca_wqe *wqe,
				    const struct shca_digest *now)
{
	const struct shca_note *note = shca_note_of(qp, wqe);
	struct shca_finding finding = { note->fills ? SHCA_DESTINATION_CHANGED
						    : SHCA_SOURCE_CHANGED,
					{ { SHCA_POSTING(wqe), &note->stack } } };
	uint64_t first, last;

	shca_digest_find_change(&note->digest, now, &first, &last);
	shca_check_find(
		shca_check_of(qp->local.proc), &finding,
		"QP %#x: the %s had its buffer %s before it completed, within bytes %" PRIu64
		" to %" PRIu64 " (from %#" PRIx64 " on). %s",
		qp->local.number, SHCA_REQUEST(wqe), note->fills ? "written by the CPU" : "changed",
		first, last, address_at(wqe, first),
		note->fills ? "Either write may be the one that stays. Write before the post, or "
			      "after the completion."
			    : "The peer gets the changed bytes. Wait for the completion, or send "
			      "it inline.");
}

static SHCA_COLD void warn_of_stream(struct shca_qp *qp, struct shca_wqe *wqe)
{
	if (shca_notes_of(qp)->warned_of_stream)
		return;
	shca_notes_of(qp)->warned_of_stream = true;
	shca_check_warn(qp->local.proc, SHCA_STREAMED_WRITE,
			"QP %#x: the buffer %s was changed while several RDMA writes of it to one "
			"place were in flight. The peer may see the change early.",
			qp->local.number, SHCA_BYTES(bounds_of(qp, wqe)));
}

void shca_buffers_compare(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_note *note = shca_note_of(qp, wqe);
	struct shca_digest now;

	if (note->marked)
		mark(qp, wqe, false);
	if (!note->watched || !take_digest(qp, wqe, &now) ||
	    !memcmp(&now, &note->digest, sizeof(now)))
		return;
	note->watched = false;
	if (note->streamed)
		warn_of_stream(qp, wqe);
	else if (!note->fills || only_the_cpu_writes(shca_check_of(qp->local.proc), note))
		report_change(qp, wqe, &now);
}

void shca_buffers_done(struct shca_qp *qp, struct shca_wqe *wqe)
{
	struct shca_check *check = shca_check_of(qp->local.proc);
	struct shca_note *note = shca_note_of(qp, wqe);

	if (note->marked)
		mark(qp, wqe, false);
	if (!note->fills)
		return;
	note->fills = false;
	shca_notes_of(qp)->filling--;
	shca_lock_take(&check->lock);
	if (note->filling)
		check->filling.used &= ~(1ULL << (note->filling - 1));
	else
		check->filling.unlisted--;
	shca_lock_give(&check->lock);
}
