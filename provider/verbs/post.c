/* Posting work requests in the classic form. */
#include "emulator/device/fast_path.h"
#include "emulator/instrument/history.h"
#include "emulator/runtime/attend.h"
#include "emulator/runtime/report.h"
#include "provider/verbs/operations.h"

static inline int check_handle(struct shca_verbs_qp *qp, const char *call)
{
	return shca_context_begin(qp->resource.context, call, qp->shell.qp.qp_num);
}

int shca_check_window_type(struct shca_qp *core, const struct ibv_mw *mw)
{
	if (mw && mw->type == IBV_MW_TYPE_2)
		return 0;
	return shca_refuse(core->local.proc, "ibv_post_send", EINVAL,
			   "QP %#x: IBV_WR_BIND_MW takes a type 2 window. Bind type 1 with "
			   "ibv_bind_mw().",
			   core->local.number);
}

static int add(struct shca_qp *core, const struct ibv_send_wr *wr)
{
	if (shca_send_check_sges(core, wr->num_sge) ||
	    (shca_unlikely(wr->opcode == IBV_WR_BIND_MW) &&
	     shca_check_window_type(core, wr->bind_mw.mw)))
		return errno;
	return shca_send_add(core, wr,
			     core->type == IBV_QPT_UD ? shca_path_of(wr->wr.ud.ah) : NULL);
}

static SHCA_COLD void report_partial_post(struct shca_qp *core, const struct ibv_send_wr *wr,
					  const struct ibv_send_wr *refused)
{
	uint32_t posted = 0;

	for (; wr != refused; wr = wr->next)
		posted++;
	shca_report_partial_post(core->local.proc, SHCA_RETRIED_POST_SEND, posted, refused->wr_id);
}

/* Leaves *@list at the request that was refused. */
static __attribute__((noinline)) int post_batch(struct shca_qp *core, struct ibv_send_wr **list,
						bool fast_path)
{
	struct ibv_send_wr *wr = *list;
	int err = 0;

	shca_send_begin(core);
	while (wr && fast_path && shca_fast_path_post(core, wr, SHCA_FAST_PATH_IN_BATCH))
		wr = wr->next;
	while (wr && !(err = add(core, wr)))
		wr = wr->next;
	if (shca_unlikely(err))
		report_partial_post(core, *list, wr);
	shca_send_commit(core);
	*list = wr;
	return err;
}

int shca_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr)
{
	struct shca_verbs_qp *qp = shca_qp_of(ibv);
	int err = check_handle(qp, "ibv_post_send");
	bool alone = wr && !wr->next, writes = alone && wr->opcode == IBV_WR_RDMA_WRITE;

	if (!err && alone && shca_fast_path_post(qp->core, wr, SHCA_FAST_PATH_ALONE))
		shca_proc_serve_pending(qp->core->local.proc);
	else if (!err)
		err = post_batch(qp->core, &wr, !alone);
	if (err) {
		*bad_wr = wr;
		return err;
	}
	shca_report_success(SHCA_RETRIED_POST_SEND);
	if (writes)
		shca_attend_reply(qp->core->local.proc);
	return 0;
}

int shca_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr)
{
	struct shca_verbs_qp *qp = shca_qp_of(ibv);
	int err = check_handle(qp, "ibv_post_recv");

	if (err) {
		*bad_wr = wr;
		return err;
	}
	err = shca_qp_post_recv(qp->core, wr, bad_wr);
	if (shca_is_checked(qp->core->local.proc))
		shca_history_receives(&qp->core->local, wr, err ? *bad_wr : NULL);
	shca_report_receives(qp->core->local.proc, SHCA_RETRIED_POST_RECV, wr,
			     err ? *bad_wr : NULL);
	return err;
}

int shca_bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	static const char call[] = "ibv_bind_mw";
	struct shca_verbs_qp *qp = shca_qp_of(ibv);
	struct ibv_send_wr wr = {
		.wr_id = bind->wr_id,
		.opcode = IBV_WR_BIND_MW,
		.send_flags = bind->send_flags,
		.bind_mw = { .mw = mw,
			     .rkey = ibv_inc_rkey(mw->rkey),
			     .bind_info = bind->bind_info },
	};
	const struct shca_mr_shell *region =
		SHCA_OUTER(bind->bind_info.mr, struct shca_mr_shell, mr);
	int err = check_handle(qp, call);

	if (err)
		return err;
	if (bind->bind_info.mw_access_flags & IBV_ACCESS_ZERO_BASED)
		return shca_refuse(qp->core->local.proc, call, EINVAL,
				   "a type 1 window cannot be zero-based.");
	if (region && region->type == SHCA_MR_TYPE_NO_PAGES &&
	    !(region->access & IBV_ACCESS_ZERO_BASED))
		return shca_refuse(qp->core->local.proc, call, EOPNOTSUPP,
				   "a window cannot be bound to a null region.");
	if (region && region->access & IBV_ACCESS_ZERO_BASED)
		return shca_refuse(
			qp->core->local.proc, call, EINVAL,
			"a type 1 window cannot be bound to a region with IBV_ACCESS_ZERO_BASED.");
	shca_send_begin(qp->core);
	err = shca_send_add(qp->core, &wr, NULL);
	if (!err)
		mw->rkey = wr.bind_mw.rkey;
	shca_send_commit(qp->core);
	return err;
}
