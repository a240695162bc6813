/* Makes one of each kind of packet, in an order that tshark.sh knows. */
#include <endian.h>

#include "tests/lib/fixture.h"

static void set_up(struct shca_fixture *f, enum ibv_qp_type type)
{
	f->a.setup.attr.path_mtu = f->b.setup.attr.path_mtu = IBV_MTU_1024;
	f->a.setup.attr.rnr_retry = 0;
	shca_pair(f, type);
	memset(f->a.buffer, 'a', 4096);
}

static void send_with_immediate(struct shca_fixture *f, uint32_t length)
{
	shca_post_recv(&f->b, 0, 4096);
	shca_prepare(&f->a, IBV_WR_SEND_WITH_IMM, length)->imm_data = htobe32(0x01020304);
	shca_complete(&f->a);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void reliable(struct shca_fixture *f)
{
	set_up(f, IBV_QPT_RC);
	send_with_immediate(f, 2101);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 1100);
	memset(f->b.buffer, 'b', 4096);
	shca_perform(&f->a, IBV_WR_RDMA_READ, 2100);
	memcpy(f->b.buffer, &(uint64_t){ 40 }, sizeof(uint64_t));
	shca_prepare(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->wr.atomic.compare_add = 2;
	shca_complete(&f->a);
	shca_prepare(&f->a, IBV_WR_RDMA_WRITE, 64)->wr.rdma.rkey = 0x999;
	shca_post(&f->a);
	shca_expect_access_error(&f->a, &f->b);
	shca_expect_cause(f, "remote access error");
}

static void not_ready(struct shca_fixture *f)
{
	set_up(f, IBV_QPT_RC);
	shca_submit(&f->a, IBV_WR_SEND, 64);
	shca_expect_failure(&f->a, IBV_WC_RNR_RETRY_EXC_ERR, SHCA_SYNDROME_RNR);
	shca_expect_cause(f, "RNR");
}

static void unreliable(struct shca_fixture *f)
{
	set_up(f, IBV_QPT_UC);
	send_with_immediate(f, 64);
}

static void datagram(struct shca_fixture *f)
{
	set_up(f, IBV_QPT_UD);
	send_with_immediate(f, 64);
}

static const struct shca_test tests[] = {
	SHCA_TEST(reliable),
	SHCA_TEST(not_ready),
	SHCA_TEST(unreliable),
	SHCA_TEST(datagram),
};

SHCA_MAIN(tests)
