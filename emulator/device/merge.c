#include "emulator/device/merge.h"

#include "emulator/device/fast_path_route.h"
#include "emulator/device/handover.h"
#include "emulator/device/request.h"

static bool is_mergeable(const struct shca_qp *qp, uint32_t index)
{
	const struct shca_wqe *wqe = shca_wqe_at(&qp->sq, index);

	return index != qp->sq.posted && shca_is_short_write(wqe->opcode, wqe->length) &&
	       wqe->length <= qp->route.longest && !wqe->hooked;
}

static bool add(struct shca_qp *qp, struct shca_wqe *wqe, struct shca_hazard *hazard,
		struct shca_write_list *list)
{
	struct shca_payload source;
	struct shca_short_copy copy = { shca_route_owner(qp), .ours = &source, SHCA_COPY_WRITES };
	struct shca_cause cause;

	return shca_route_allows_write(qp, wqe->segment.rkey, wqe->segment.remote_addr, wqe->length,
				       &copy.theirs) &&
	       shca_request_payload(qp, wqe, hazard, &source, &cause) == SHCA_OK &&
	       shca_handover_suits(qp->local.proc, &copy) &&
	       shca_write_list_add(qp->local.proc, list, &copy);
}

/* Returns how many requests it has executed. */
static uint32_t carry(struct shca_qp *qp, struct shca_hazard *hazard)
{
	struct shca_send_queue *sq = &qp->sq;
	uint32_t index = sq->done, done;
	struct shca_write_list list;
	uint8_t resets;

	list.size = list.length = 0;
	if (!shca_route_admits(qp, hazard, &resets))
		return 0;
	while (is_mergeable(qp, index) && add(qp, shca_wqe_at(sq, index), hazard, &list))
		index++;
	done = list.size ? shca_handover_list(qp->local.proc, hazard, shca_route_owner(qp), &list)
			 : 0;
	for (index = sq->done; done && done >= shca_wqe_at(sq, index)->length; index++) {
		uint32_t length = shca_wqe_at(sq, index)->length;

		shca_route_advance(qp, resets, length);
		shca_route_count(qp, hazard, length);
		done -= length;
	}
	shca_route_leave_unfinished(qp, resets, done);
	shca_wake_pollers(qp->local.proc, shca_route_owner(qp));
	return index - sq->done;
}

void shca_merge_run(struct shca_qp *qp)
{
	struct shca_send_queue *sq = &qp->sq;
	uint32_t count = 1;

	while (count && sq->posted - sq->done > 1 && sq->done == sq->started &&
	       shca_route_is_open(qp) && is_mergeable(qp, sq->done) &&
	       is_mergeable(qp, sq->done + 1) && shca_handover_is_likely(shca_route_owner(qp))) {
		struct shca_hazard *hazard;

		shca_request_begin(qp, true);
		hazard = shca_section_begin(qp->local.proc, &qp->requester.hazard_hint);
		count = carry(qp, hazard);
		shca_section_end_for_now(hazard);
		for (uint32_t i = 0; i < count; i++)
			shca_request_complete(qp, SHCA_OK);
		shca_request_end(qp);
	}
}
