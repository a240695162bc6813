#include "emulator/device/stall.h"

#include <stdio.h>

#include "emulator/device/request.h"

#define SECOND_NS 1000000000ULL

static const struct {
	uint64_t after;
	enum shca_level level;
} remarks[] = {
	{ 1 * SECOND_NS, SHCA_LEVEL_NOTE },
	{ 3 * SECOND_NS, SHCA_LEVEL_WARNING },
};

void shca_stall_note(struct shca_qp *qp, uint64_t pause, const char *why)
{
	struct shca_stall *stall = &qp->requester.stall;
	uint64_t now = shca_qp_now(qp), length;
	uint8_t due = 0;
	char what[120];

	if (!stall->since || stall->request != qp->sq.done)
		*stall = (struct shca_stall){ .since = now, .request = qp->sq.done };
	length = now - stall->since + pause;
	while (due < SHCA_ARRAY_SIZE(remarks) && length >= remarks[due].after)
		due++;
	if (due <= stall->remarks)
		return;
	stall->remarks = due;
	if (qp->requester.ignored)
		snprintf(what, sizeof(what),
			 "is stalled for %llu s or more, as timeout %u puts %.1f s between tries",
			 length / SECOND_NS, qp->attr.timeout, (double)pause / SECOND_NS);
	else
		snprintf(what, sizeof(what),
			 "is stalled for %llu s or more, and with rnr_retry 7 may wait for ever",
			 length / SECOND_NS);
	shca_request_explain(qp, remarks[due - 1].level, what, why);
}
