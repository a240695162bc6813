/* UD: addressing, the 40 bytes before the payload, Q_Keys and multicast. */
#include <endian.h>

#include "tests/lib/fixture.h"

#define MLID 0xc001

static const union ibv_gid group = { .raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, [15] = 1 } };

static void the_payload_is_at_offset_40_and_the_length_includes_that(struct shca_fixture *f)
{
	static const uint32_t sizes[] = { 0, 1, 15, 16, 1024, 1025, 4096 };

	shca_pair(f, IBV_QPT_UD);
	for (size_t i = 0; i < SHCA_COUNT(sizes); i++) {
		struct ibv_wc wc;

		shca_fill(f->a.buffer, sizes[i], i);
		shca_post_recv(&f->b, 0, SHCA_GRH + sizes[i]);
		shca_prepare(&f->a, IBV_WR_SEND_WITH_IMM, sizes[i])->imm_data = i;
		shca_complete(&f->a);
		wc = shca_expect(&f->b, IBV_WC_SUCCESS);
		assert_int_equal(wc.byte_len, SHCA_GRH + sizes[i]);
		assert_int_equal(wc.imm_data, i);
		assert_int_equal(wc.src_qp, f->a.qp->qp_num);
		assert_int_equal(wc.slid, f->a.port.lid);
		assert_int_equal(wc.wc_flags, IBV_WC_WITH_IMM);
		shca_assert_filled(f->b.buffer + SHCA_GRH, sizes[i], i);
		shca_assert_zeros(f->b.buffer + SHCA_GRH + sizes[i], 64);
	}
}

static void the_grh_and_the_service_level_reach_the_receiver(struct shca_fixture *f)
{
	struct ibv_ah_attr path;
	struct ibv_grh *grh;
	struct ibv_wc wc;

	f->a.setup.global = true;
	shca_pair(f, IBV_QPT_UD);
	path = shca_path(&f->a);
	path.sl = 3;
	path.grh.traffic_class = 0xab;
	path.grh.flow_label = 0x12345;
	f->a.ah = shca_own(f, ibv_create_ah(f->a.pd, &path));
	shca_post_recv(&f->b, 0, 100);
	shca_perform(&f->a, IBV_WR_SEND, 8);

	wc = shca_expect(&f->b, IBV_WC_SUCCESS);
	grh = (struct ibv_grh *)f->b.buffer;
	assert_int_equal(wc.wc_flags, IBV_WC_GRH);
	assert_int_equal(wc.sl, 3);
	assert_int_equal(be32toh(grh->version_tclass_flow), 0x6ab12345);
	assert_int_equal(grh->next_hdr, 0x1b);
	assert_memory_equal(&grh->sgid, &f->a.self.gid, sizeof(grh->sgid));
	assert_memory_equal(&grh->dgid, &f->b.self.gid, sizeof(grh->dgid));
}

static const struct addressing {
	const char *name;
	bool global;
} addressings[] = { { "LID", false }, { "LID and GID", true } };

static void a_completion_is_enough_to_reply(struct shca_fixture *f)
{
	struct ibv_wc wc;

	f->a.setup.global = ((const struct addressing *)f->row)->global;
	shca_pair(f, IBV_QPT_UD);
	shca_post_recv(&f->b, 0, 100);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	wc = shca_expect(&f->b, IBV_WC_SUCCESS);
	f->b.ah =
		shca_own(f, ibv_create_ah_from_wc(f->b.pd, &wc, (struct ibv_grh *)f->b.buffer, 1));
	f->b.peer.qpn = wc.src_qp;
	shca_assert_delivers(&f->b, &f->a);
}

/* Posts f->a.wr, which must be dropped for @cause and must not disturb the next datagram. */
static void assert_dropped(struct shca_fixture *f, const char *cause)
{
	shca_post_recv(&f->b, SHCA_PAGE, 100);
	shca_complete(&f->a);
	shca_expect_cause(f, "%s", cause);
	shca_perform(&f->a, IBV_WR_SEND, 5);
	assert_int_equal(shca_expect(&f->b, IBV_WC_SUCCESS).byte_len, SHCA_GRH + 5);
}

static void a_wrong_qkey_is_dropped_and_counted(struct shca_fixture *f)
{
	struct ibv_port_attr port;

	shca_pair(f, IBV_QPT_UD);
	shca_prepare(&f->a, IBV_WR_SEND, 8)->wr.ud.remote_qkey = 0x777;
	assert_dropped(f, "Q_Key.*0x777");
	assert_int_equal(ibv_query_port(f->b.context, 1, &port), 0);
	assert_int_equal(port.qkey_viol_cntr, f->b.port.qkey_viol_cntr + 1);
}

static void a_qkey_with_the_top_bit_stands_for_the_senders_own(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_UD);
	shca_post_recv(&f->b, 0, 100);
	shca_prepare(&f->a, IBV_WR_SEND, 8)->wr.ud.remote_qkey = 0x80000000;
	shca_complete(&f->a);
	shca_expect(&f->b, IBV_WC_SUCCESS);
}

static void a_datagram_to_no_qp_is_dropped(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_UD);
	shca_prepare(&f->a, IBV_WR_SEND, 8)->wr.ud.remote_qpn = 0xabcde;
	assert_dropped(f, "0xabcde");
}

static void a_datagram_to_a_connected_qp_is_dropped(struct shca_fixture *f)
{
	struct shca_end *connected;

	shca_pair(f, IBV_QPT_UD);
	connected = shca_sibling(&f->b);
	connected->setup.type = IBV_QPT_RC;
	shca_introduce(connected, connected);
	shca_bring_up(connected, IBV_QPS_RTS);
	shca_post_recv(connected, 0, 100);
	shca_prepare(&f->a, IBV_WR_SEND, 8)->wr.ud.remote_qpn = connected->qp->qp_num;
	assert_dropped(f, "RC");
}

static void a_datagram_without_a_receive_is_dropped(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_UD);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	shca_expect_cause(f, "receive");
	shca_assert_delivers(&f->a, &f->b);
}

static void a_receive_without_room_for_the_grh_fails_at_the_receiver_only(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_UD);
	shca_post_recv(&f->b, 0, 64);
	shca_perform(&f->a, IBV_WR_SEND, 64);
	shca_expect(&f->b, IBV_WC_LOC_LEN_ERR);
	shca_expect_state(&f->a, IBV_QPS_RTS);
	shca_expect_cause(f, "40");
}

static void a_datagram_above_the_mtu_is_a_length_error(struct shca_fixture *f)
{
	shca_pair(f, IBV_QPT_UD);
	shca_submit(&f->a, IBV_WR_SEND, 4097);
	shca_expect_failure(&f->a, IBV_WC_LOC_LEN_ERR, SHCA_ANY_SYNDROME);
	shca_expect_cause(f, "4097.*4096");
}

static void an_address_handle_needs_a_port_and_a_source_gid_that_exist(struct shca_fixture *f)
{
	struct ibv_ah_attr path = { .dlid = 1, .port_num = 2 };

	shca_open_device(&f->a);
	shca_assert_refused(ibv_create_ah(f->a.pd, &path), EINVAL);
	shca_expect_cause(f, "port.* 2");
	path = (struct ibv_ah_attr){
		.dlid = 1, .port_num = 1, .is_global = 1, .grh.sgid_index = 99
	};
	shca_assert_refused(ibv_create_ah(f->a.pd, &path), EINVAL);
	shca_expect_cause(f, "99");
}

static struct shca_end *join_group(const struct shca_end *like)
{
	struct shca_end *member = shca_sibling(like);

	member->cq = NULL;
	shca_open_end(member);
	shca_bring_up(member, IBV_QPS_RTS);
	assert_int_equal(ibv_attach_mcast(member->qp, &group, MLID), 0);
	return member;
}

static void multicast_reaches_each_member_once_until_it_leaves(struct shca_fixture *f)
{
	struct shca_end *members[3];
	struct ibv_ah_attr path;

	f->a.setup.global = true;
	shca_pair(f, IBV_QPT_UD);
	shca_post_recv(&f->b, 0, 200);
	for (size_t i = 0; i < SHCA_COUNT(members); i++) {
		members[i] = join_group(&f->b);
		shca_post_recv(members[i], (i + 1) * 1000, 200);
		shca_post_recv(members[i], 0, 200);
	}
	assert_int_equal(ibv_attach_mcast(members[0]->qp, &group, MLID), 0);
	assert_int_equal(ibv_detach_mcast(members[2]->qp, &group, MLID), 0);

	f->a.peer = (struct shca_address){ .gid = group, .lid = MLID, .qpn = 0xffffff };
	path = shca_path(&f->a);
	f->a.ah = shca_own(f, ibv_create_ah(f->a.pd, &path));
	shca_fill(f->a.buffer, 100, 1);
	shca_perform(&f->a, IBV_WR_SEND, 100);

	for (size_t i = 0; i < 2; i++) {
		uint8_t *message = f->b.buffer + (i + 1) * 1000;

		assert_int_equal(shca_expect(members[i], IBV_WC_SUCCESS).src_qp, f->a.qp->qp_num);
		assert_memory_equal(&((struct ibv_grh *)message)->dgid, &group, sizeof(group));
		shca_assert_filled(message + SHCA_GRH, 100, 1);
		shca_expect_nothing(members[i]);
		assert_int_equal(ibv_detach_mcast(members[i]->qp, &group, MLID), 0);
	}
	shca_expect_nothing(members[2]);
	shca_expect_nothing(&f->b);
}

static void a_member_must_leave_before_it_is_destroyed_and_can_leave_once(struct shca_fixture *f)
{
	struct shca_end *member;

	shca_pair(f, IBV_QPT_UD);
	member = join_group(&f->b);
	assert_int_equal(ibv_destroy_qp(member->qp), EBUSY);
	shca_expect_cause(f, "multicast");
	assert_int_equal(ibv_detach_mcast(member->qp, &group, MLID), 0);
	assert_int_equal(ibv_detach_mcast(member->qp, &group, MLID), EINVAL);
}

static void only_a_ud_qp_can_join_and_only_a_multicast_address(struct shca_fixture *f)
{
	f->b.setup.type = IBV_QPT_UD;
	shca_introduce(&f->a, &f->b);
	shca_move(&f->a, IBV_QPS_INIT);
	shca_move(&f->b, IBV_QPS_INIT);
	assert_int_equal(ibv_attach_mcast(f->a.qp, &group, MLID), EINVAL);
	shca_expect_cause(f, "UD");
	assert_int_equal(ibv_attach_mcast(f->b.qp, &f->a.self.gid, MLID), EINVAL);
	shca_expect_cause(f, "GID");
	assert_int_equal(ibv_attach_mcast(f->b.qp, &group, 5), EINVAL);
	shca_expect_cause(f, "LID");
}

static const struct shca_test tests[] = {
	SHCA_TEST(the_payload_is_at_offset_40_and_the_length_includes_that),
	SHCA_TEST(the_grh_and_the_service_level_reach_the_receiver),
	SHCA_TABLE(a_completion_is_enough_to_reply, addressings),
	SHCA_TEST(a_wrong_qkey_is_dropped_and_counted),
	SHCA_TEST(a_qkey_with_the_top_bit_stands_for_the_senders_own),
	SHCA_TEST(a_datagram_to_no_qp_is_dropped),
	SHCA_TEST(a_datagram_to_a_connected_qp_is_dropped),
	SHCA_TEST(a_datagram_without_a_receive_is_dropped),
	SHCA_TEST(a_receive_without_room_for_the_grh_fails_at_the_receiver_only),
	SHCA_TEST(a_datagram_above_the_mtu_is_a_length_error),
	SHCA_TEST(an_address_handle_needs_a_port_and_a_source_gid_that_exist),
	SHCA_TEST(multicast_reaches_each_member_once_until_it_leaves),
	SHCA_TEST(a_member_must_leave_before_it_is_destroyed_and_can_leave_once),
	SHCA_TEST(only_a_ud_qp_can_join_and_only_a_multicast_address),
};

SHCA_MAIN(tests)
