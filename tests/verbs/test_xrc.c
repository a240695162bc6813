/* XRC. f->a sends, and f->b holds the target QP and an SRQ. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/lib/peer.h"

#define NO_FILE (-1)

static struct ibv_xrcd *try_domain(struct shca_end *end, int fd, int flags)
{
	struct ibv_xrcd_init_attr init = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, fd,
					   flags };

	shca_open_queues(end);
	return ibv_open_xrcd(end->context, &init);
}

static void add_srq(struct shca_end *end, struct ibv_xrcd *domain)
{
	struct ibv_srq_init_attr_ex init = {
		.attr = { .max_wr = 16, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | IBV_SRQ_INIT_ATTR_CQ |
			     IBV_SRQ_INIT_ATTR_XRCD,
		.srq_type = IBV_SRQT_XRC,
		.pd = end->pd,
		.xrcd = domain,
		.cq = end->cq,
	};

	end->srq = shca_own(end->fixture, ibv_create_srq_ex(end->context, &init));
	assert_int_equal(ibv_get_srq_num(end->srq, &end->self.srqn), 0);
}

static struct ibv_xrcd *xrc_pair(struct shca_fixture *f, int fd)
{
	struct ibv_xrcd *domain = shca_own(f, try_domain(&f->b, fd, O_CREAT));
	struct ibv_qp_init_attr_ex target = { .qp_type = IBV_QPT_XRC_RECV,
					      .comp_mask = IBV_QP_INIT_ATTR_XRCD,
					      .xrcd = domain };

	add_srq(&f->b, domain);
	f->b.qp = shca_own(f, ibv_create_qp_ex(f->b.context, &target));
	f->b.setup.type = IBV_QPT_XRC_RECV;
	f->a.setup.type = IBV_QPT_XRC_SEND;
	shca_connect(&f->a, &f->b);
	return domain;
}

/* Another SRQ beside f->b's, with a PD, a CQ and a buffer of its own. */
static struct shca_end *another_receiver(struct shca_fixture *f, struct ibv_xrcd *domain)
{
	struct shca_end *end = shca_sibling(&f->b);

	end->pd = NULL;
	end->cq = NULL;
	end->mr = NULL;
	end->buffer = NULL;
	shca_open_queues(end);
	add_srq(end, domain);
	return end;
}

static void one_connection_reaches_every_srq_of_the_domain(struct shca_fixture *f)
{
	struct shca_end *other = another_receiver(f, xrc_pair(f, NO_FILE));

	for (int round = 0; round < 40; round++) {
		struct shca_end *receiver = round % 2 ? other : &f->b;

		f->a.peer.srqn = receiver->self.srqn;
		shca_assert_delivers(&f->a, receiver);
	}
}

static void remote_keys_are_checked_against_the_domain_of_the_named_srq(struct shca_fixture *f)
{
	struct shca_end *other = another_receiver(f, xrc_pair(f, NO_FILE));

	shca_fill(f->a.buffer, 5000, 1);
	shca_perform(&f->a, IBV_WR_RDMA_WRITE, 5000);
	shca_assert_filled(f->b.buffer, 5000, 1);
	shca_prepare(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)->wr.atomic.remote_addr += 8000;
	f->a.wr.wr.atomic.compare_add = 1;
	shca_complete(&f->a);
	assert_int_equal(*(uint64_t *)(f->b.buffer + 8000), 1);

	f->a.peer.srqn = other->self.srqn;
	shca_submit(&f->a, IBV_WR_RDMA_READ, 8);
	shca_expect_access_error(&f->a, &f->b);
	shca_expect_cause(f, "domain");
}

static void an_srq_of_another_domain_is_out_of_reach(struct shca_fixture *f)
{
	struct shca_end *stranger;

	xrc_pair(f, NO_FILE);
	stranger = another_receiver(f, shca_own(f, try_domain(&f->b, NO_FILE, O_CREAT)));
	shca_post_recv(stranger, 0, 8);
	f->a.peer.srqn = stranger->self.srqn;
	shca_submit(&f->a, IBV_WR_SEND, 8);
	shca_expect_invalid_request(&f->a, &f->b);
	shca_expect_cause(f, "%#x", stranger->self.srqn);
	shca_expect_nothing(stranger);
}

/* Names a domain for both processes. The child inherits it. */
static int domain_file(void)
{
	static int fd = NO_FILE;

	if (fd == NO_FILE)
		fd = memfd_create("xrc", MFD_CLOEXEC);
	return fd;
}

static void a_file_names_a_domain_while_it_is_open(struct shca_fixture *f)
{
	struct ibv_xrcd *first;

	shca_assert_refused(try_domain(&f->a, domain_file(), 0), EAGAIN);
	shca_expect_cause(f, "O_CREAT");
	first = shca_own(f, try_domain(&f->a, domain_file(), O_CREAT | O_EXCL));
	shca_assert_refused(try_domain(&f->b, domain_file(), O_CREAT | O_EXCL), EINVAL);
	shca_expect_cause(f, "O_EXCL");
	shca_release(f, shca_own(f, try_domain(&f->b, domain_file(), 0)));
	shca_release(f, first);
	shca_assert_refused(try_domain(&f->a, domain_file(), 0), EAGAIN);
}

static void a_domain_in_use_cannot_be_closed(struct shca_fixture *f)
{
	assert_int_equal(ibv_close_xrcd(xrc_pair(f, NO_FILE)), EBUSY);
	shca_expect_cause(f, "XRC");
	shca_assert_delivers(&f->a, &f->b);
}

static struct ibv_qp *try_open_target(struct shca_end *end, struct ibv_xrcd *domain, uint32_t qpn)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = qpn,
		.xrcd = domain,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(end->context, &attr);
}

static void share_the_target(struct shca_fixture *f, struct shca_peer *parent)
{
	struct ibv_xrcd *domain;
	uint32_t qpn;

	shca_hear(parent, &qpn, sizeof(qpn));
	domain = shca_own(f, try_domain(&f->b, domain_file(), 0));
	shca_own(f, try_open_target(&f->b, domain, qpn));
	add_srq(&f->b, domain);
	shca_tell(parent, &f->b.self, sizeof(f->b.self));
	for (uint32_t length = 100; length <= 10000; length *= 100) {
		shca_post_recv(&f->b, 0, length);
		assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, length);
		shca_assert_filled(f->b.buffer, length, 1);
	}
	shca_meet(parent);
}

static void another_process_shares_the_target_and_keeps_it_alive(struct shca_fixture *f)
{
	int fd = domain_file();
	struct shca_peer *peer = shca_fork(f, share_the_target);

	xrc_pair(f, fd);
	shca_tell(peer, &f->b.self.qpn, sizeof(f->b.self.qpn));
	shca_hear(peer, &f->a.peer, sizeof(f->a.peer));
	shca_fill(f->a.buffer, 10000, 1);
	shca_perform(&f->a, IBV_WR_SEND, 100);
	shca_release(f, f->b.qp);
	shca_perform(&f->a, IBV_WR_SEND, 10000);
	shca_meet(peer);
	shca_join(peer);
}

static void only_a_target_of_the_same_domain_can_be_opened(struct shca_fixture *f)
{
	struct ibv_xrcd *domain = xrc_pair(f, NO_FILE);
	struct ibv_xrcd *other = shca_own(f, try_domain(&f->b, NO_FILE, O_CREAT));

	shca_assert_refused(try_open_target(&f->b, other, f->b.qp->qp_num), EINVAL);
	shca_assert_refused(try_open_target(&f->b, domain, f->a.qp->qp_num), EINVAL);
	shca_expect_cause(f, "%#x", f->a.qp->qp_num);
}

static const struct shca_test tests[] = {
	SHCA_TEST(one_connection_reaches_every_srq_of_the_domain),
	SHCA_TEST(remote_keys_are_checked_against_the_domain_of_the_named_srq),
	SHCA_TEST(an_srq_of_another_domain_is_out_of_reach),
	SHCA_TEST(a_file_names_a_domain_while_it_is_open),
	SHCA_TEST(a_domain_in_use_cannot_be_closed),
	SHCA_TEST(another_process_shares_the_target_and_keeps_it_alive),
	SHCA_TEST(only_a_target_of_the_same_domain_can_be_opened),
};

SHCA_MAIN(tests)
