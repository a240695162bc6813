/*
 * ibv_wr_*(): work requests that are built call by call. Each is gathered in the classic form, and
 * added to the batch when the next one begins, since its setters may come in any order.
 */
#include <stdlib.h>
#include <string.h>

#include "emulator/device/fast_path.h"
#include "emulator/device/opcode.h"
#include "emulator/runtime/attend.h"
#include "emulator/runtime/report.h"
#include "provider/verbs/operations.h"

/* The QP's lock guards the builder, from ibv_wr_start() to ibv_wr_complete() or ibv_wr_abort(). */
struct shca_builder {
	int error; /* the first error, which fails the whole batch */
	bool open; /* `wr` has yet to be added */
	struct ibv_send_wr wr;
	struct ibv_ah *ah;
	struct ibv_sge sge[SHCA_MAX_SGE];
	uint64_t word;
	uint8_t data[]; /* max_inline_data bytes */
};

static struct shca_verbs_qp *qp_of(struct ibv_qp_ex *ex)
{
	return shca_container_of(ex, struct shca_verbs_qp, shell.ex);
}

static void add_open_request(struct shca_verbs_qp *qp)
{
	struct shca_builder *builder = qp->builder;

	if (builder->open && !builder->error)
		builder->error = shca_send_add(qp->core, &builder->wr, shca_path_of(builder->ah));
	builder->open = false;
}

static struct ibv_send_wr *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct shca_builder *builder = qp_of(ex)->builder;

	add_open_request(qp_of(ex));
	builder->open = true;
	builder->ah = NULL;
	builder->wr = (struct ibv_send_wr){ .wr_id = ex->wr_id,
					    .sg_list = builder->sge,
					    .opcode = opcode,
					    .send_flags = ex->wr_flags & ~IBV_SEND_INLINE };
	return &builder->wr;
}

static struct ibv_send_wr *begin_rdma(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode,
				      uint32_t rkey, uint64_t remote_addr)
{
	struct ibv_send_wr *wr = begin(ex, opcode);

	wr->wr.rdma.rkey = rkey;
	wr->wr.rdma.remote_addr = remote_addr;
	return wr;
}

static struct ibv_send_wr *begin_atomic(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode,
					uint32_t rkey, uint64_t remote_addr, uint64_t operand)
{
	struct ibv_send_wr *wr = begin(ex, opcode);

	wr->wr.atomic.rkey = rkey;
	wr->wr.atomic.remote_addr = remote_addr;
	wr->wr.atomic.compare_add = operand;
	return wr;
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	begin(ex, IBV_WR_SEND_WITH_IMM)->imm_data = imm;
}

static void wr_send_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_SEND_WITH_INV)->invalidate_rkey = rkey;
}

static void wr_local_inv(struct ibv_qp_ex *ex, uint32_t rkey)
{
	begin(ex, IBV_WR_LOCAL_INV)->invalidate_rkey = rkey;
}

static void wr_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	begin_rdma(ex, IBV_WR_RDMA_WRITE, rkey, remote_addr);
}

static void wr_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, __be32 imm)
{
	begin_rdma(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr)->imm_data = imm;
}

static void wr_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	begin_rdma(ex, IBV_WR_RDMA_READ, rkey, remote_addr);
}

static void wr_compare_swap(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
			    uint64_t compare, uint64_t swap)
{
	begin_atomic(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, remote_addr, compare)->wr.atomic.swap =
		swap;
}

static void wr_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, uint64_t add)
{
	begin_atomic(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, remote_addr, add);
}

static void wr_atomic_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
			    const void *value)
{
	struct shca_builder *builder = qp_of(ex)->builder;

	begin_rdma(ex, IBV_WR_ATOMIC_WRITE, rkey, remote_addr)->num_sge = 1;
	memcpy(&builder->word, value, sizeof(builder->word));
	builder->sge[0] = (struct ibv_sge){ (uintptr_t)&builder->word, sizeof(builder->word), 0 };
}

static void wr_bind(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		    const struct ibv_mw_bind_info *info)
{
	struct ibv_send_wr *wr = begin(ex, IBV_WR_BIND_MW);

	if (!qp_of(ex)->builder->error)
		qp_of(ex)->builder->error = shca_check_window_type(qp_of(ex)->core, mw);
	wr->bind_mw.mw = mw;
	wr->bind_mw.rkey = rkey;
	wr->bind_mw.bind_info = *info;
}

static void set_ud_addr(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct shca_builder *builder = qp_of(ex)->builder;

	builder->ah = ah;
	builder->wr.wr.ud.remote_qpn = qpn;
	builder->wr.wr.ud.remote_qkey = qkey;
}

static void set_xrc_srqn(struct ibv_qp_ex *ex, uint32_t srqn)
{
	qp_of(ex)->builder->wr.qp_type.xrc.remote_srqn = srqn;
}

static void set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct shca_builder *builder = qp_of(ex)->builder;

	if (!builder->error)
		builder->error = shca_send_check_sges(qp_of(ex)->core, shca_min(count, INT32_MAX));
	if (builder->error || !count)
		return;
	builder->wr.num_sge = count;
	memcpy(builder->sge, list, count * sizeof(*list));
}

/* mlx5 compares only a list with max_send_sge. */
static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t addr, uint32_t length)
{
	struct shca_builder *builder = qp_of(ex)->builder;

	builder->wr.num_sge = 1;
	builder->sge[0] = (struct ibv_sge){ addr, length, lkey };
}

/* The buffers are the program's again when this returns. Too much is refused for its length. */
static void set_inline_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct shca_builder *builder = qp_of(ex)->builder;
	size_t room = qp_of(ex)->core->cap.max_inline_data, length = 0;

	for (size_t i = 0; i < count; length += shca_min(list[i++].length, UINT32_MAX))
		if (list[i].length && length <= room && list[i].length <= room - length)
			memcpy(builder->data + length, list[i].addr, list[i].length);
	set_sge(ex, 0, (uintptr_t)builder->data, shca_min(length, UINT32_MAX));
	builder->wr.send_flags |= IBV_SEND_INLINE;
}

static void set_inline(struct ibv_qp_ex *ex, void *addr, size_t length)
{
	set_inline_list(ex, 1, &(struct ibv_data_buf){ addr, length });
}

static bool is_inherited(struct ibv_qp_ex *ex)
{
	return qp_of(ex)->resource.context->runtime->inherited;
}

static void wr_start(struct ibv_qp_ex *ex)
{
	struct shca_verbs_qp *qp = qp_of(ex);
	int err = shca_context_begin(qp->resource.context, "ibv_post_send", ex->qp_base.qp_num);

	if (!is_inherited(ex))
		shca_send_begin(qp->core);
	qp->builder->error = err;
	qp->builder->open = false;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
	if (!is_inherited(ex))
		shca_send_abort(qp_of(ex)->core);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
	struct shca_verbs_qp *qp = qp_of(ex);
	bool writes = qp->builder->open && qp->builder->wr.opcode == IBV_WR_RDMA_WRITE;
	int err;

	if (!qp->builder->open || qp->builder->error ||
	    !shca_fast_path_post(qp->core, &qp->builder->wr, SHCA_FAST_PATH_IN_BATCH))
		add_open_request(qp);
	err = qp->builder->error;
	if (err) {
		wr_abort(ex);
		/* Before RTS, mlx5 has another code here than in ibv_post_send(). */
		return err == ENOMEM && !qp->core->was_in_rts ? EINVAL : err;
	}
	shca_send_commit(qp->core);
	shca_report_success(SHCA_RETRIED_POST_SEND);
	if (writes)
		shca_attend_reply(qp->core->local.proc);
	return 0;
}

int shca_builder_create(struct shca_verbs_qp *qp, uint64_t operations)
{
	static const char call[] = "ibv_create_qp_ex";
	struct shca_context *context = qp->resource.context;
	uint64_t lacking = operations & ~shca_builders_of(qp->core->type);
	struct ibv_qp_ex *ex = &qp->shell.ex;

	if (lacking)
		return shca_explain(context->proc, SHCA_LEVEL_NOTE, call, EOPNOTSUPP,
				    "a %s QP does not have the operations %#llx in send_ops_flags.",
				    shca_qp_type_name(qp->core->type), (unsigned long long)lacking);
	qp->builder = calloc(1, sizeof(*qp->builder) + qp->core->cap.max_inline_data);
	if (!qp->builder)
		return shca_refuse(context->proc, call, ENOMEM, "the process is out of memory.");
	ex->wr_start = wr_start;
	ex->wr_complete = wr_complete;
	ex->wr_abort = wr_abort;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_send_inv = wr_send_inv;
	ex->wr_local_inv = wr_local_inv;
	ex->wr_rdma_write = wr_write;
	ex->wr_rdma_write_imm = wr_write_imm;
	ex->wr_rdma_read = wr_read;
	ex->wr_atomic_cmp_swp = wr_compare_swap;
	ex->wr_atomic_fetch_add = wr_fetch_add;
	/* Older headers lack this field, which follows wr_abort. */
	memcpy(&qp->shell.room[offsetof(struct ibv_qp_ex, wr_abort) + sizeof(ex->wr_abort)],
	       &(void *){ wr_atomic_write }, sizeof(void *));
	ex->wr_bind_mw = wr_bind;
	ex->wr_set_ud_addr = set_ud_addr;
	ex->wr_set_xrc_srqn = set_xrc_srqn;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
	ex->wr_set_inline_data = set_inline;
	ex->wr_set_inline_data_list = set_inline_list;
	shca_shell_extend_qp(&qp->shell);
	return 0;
}
