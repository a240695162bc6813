/* Posts work requests. */
#include "tests/lib/fixture.h"

struct ibv_send_wr *shca_prepare(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_send_wr *wr = &end->wr;

	end->sge = (struct ibv_sge){ (uintptr_t)end->buffer, length, end->mr->lkey };
	*wr = (struct ibv_send_wr){ .wr_id = wr->wr_id + 1,
				    .sg_list = &end->sge,
				    .num_sge = length ? 1 : 0,
				    .opcode = opcode,
				    .send_flags = IBV_SEND_SIGNALED };
	if (end->setup.type == IBV_QPT_UD) {
		wr->wr.ud.ah = end->ah;
		wr->wr.ud.remote_qpn = end->peer.qpn;
		wr->wr.ud.remote_qkey = SHCA_QKEY;
	} else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		wr->wr.atomic.remote_addr = end->peer.buffer;
		wr->wr.atomic.rkey = end->peer.rkey;
	} else {
		wr->wr.rdma.remote_addr = end->peer.buffer;
		wr->wr.rdma.rkey = end->peer.rkey;
	}
	wr->qp_type.xrc.remote_srqn = end->peer.srqn;
	return wr;
}

int shca_try_post(struct shca_end *end)
{
	struct ibv_send_wr *bad = NULL;
	int error = ibv_post_send(end->qp, &end->wr, &bad);

	if (error)
		assert_ptr_equal(bad, &end->wr);
	return error;
}

void shca_post(struct shca_end *end)
{
	assert_int_equal(shca_try_post(end), 0);
}

void shca_submit(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	shca_prepare(end, opcode, length);
	shca_post(end);
}

struct ibv_wc shca_complete(struct shca_end *end)
{
	struct ibv_wc wc;

	shca_post(end);
	wc = shca_expect(end, IBV_WC_SUCCESS);
	assert_int_equal(wc.wr_id, end->wr.wr_id);
	assert_int_equal(wc.qp_num, end->qp->qp_num);
	return wc;
}

struct ibv_wc shca_perform(struct shca_end *end, enum ibv_wr_opcode opcode, uint32_t length)
{
	shca_prepare(end, opcode, length);
	return shca_complete(end);
}

int shca_try_recv(struct shca_end *end, uint64_t wr_id, struct ibv_sge *sge, int num_sge)
{
	struct ibv_recv_wr wr = { .wr_id = wr_id, .sg_list = sge, .num_sge = num_sge }, *bad = NULL;
	int error = end->srq ? ibv_post_srq_recv(end->srq, &wr, &bad)
			     : ibv_post_recv(end->qp, &wr, &bad);

	if (error)
		assert_ptr_equal(bad, &wr);
	return error;
}

void shca_post_recv(struct shca_end *end, size_t offset, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer + offset, length, end->mr->lkey };

	assert_int_equal(shca_try_recv(end, offset, &sge, length ? 1 : 0), 0);
}

void shca_assert_delivers(struct shca_end *from, struct shca_end *to)
{
	const uint32_t length = 100, seed = from->wr.wr_id + 1000;
	uint32_t header = to->setup.type == IBV_QPT_UD ? SHCA_GRH : 0;

	shca_fill(from->buffer, length, seed);
	shca_post_recv(to, 0, header + length);
	shca_perform(from, IBV_WR_SEND, length);
	assert_int_equal(shca_expect(to, IBV_WC_SUCCESS).byte_len, header + length);
	shca_assert_filled(to->buffer + header, length, seed);
}
