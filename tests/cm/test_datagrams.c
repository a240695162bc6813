/* The UDP port space: finding a service's QP, and multicast. */
#include <arpa/inet.h>

#include "tests/cm/cm_fixture.h"

#define SIDR_UNSUPPORTED 1
#define SIDR_REJECT 2
#define GROUP "239.1.2.3"

static void a_lookup_gives_the_way_to_the_servers_qp(struct shca_fixture *f)
{
	struct shca_cm_pair pair = { .listener = shca_cm_listener(f, RDMA_PS_UDP, "127.0.0.2"),
				     .client = shca_cm_id(f, RDMA_PS_UDP) };
	uint8_t data[181];
	struct rdma_conn_param param = { .private_data = data, .private_data_len = 181 };
	struct shca_cm_news news;

	shca_fill(data, sizeof(data), 1);
	shca_cm_resolve(pair.client, shca_cm_ip(f, "127.0.0.1", 0),
			rdma_get_local_addr(pair.listener));
	shca_cm_create_qp(pair.client);
	shca_assert_fails(rdma_connect(pair.client, &param), EINVAL);
	shca_expect_cause(f, "more than the 180 B");
	param.private_data_len = 170;
	shca_cm_request(f, &pair, &param);
	shca_cm_assert_data(&pair.request, 170, 180);

	shca_cm_create_qp(pair.server);
	param.private_data_len = 130;
	assert_int_equal(rdma_accept(pair.server, &param), 0);
	news = shca_cm_expect(pair.client, RDMA_CM_EVENT_ESTABLISHED, 0);
	shca_cm_assert_data(&news, 130, 136);
	assert_int_equal(news.event.param.ud.qkey, RDMA_UDP_QKEY);
	shca_cm_expect_nothing(pair.server);
	shca_cm_assert_delivers(pair.client, pair.server, &news.event.param.ud);
}

static void a_refused_lookup_is_unreachable(struct shca_fixture *f)
{
	struct shca_cm_pair pair = shca_cm_requested(f, RDMA_PS_UDP);
	struct rdma_cm_id *late = shca_cm_client(f, pair.listener, "127.0.0.1");

	assert_int_equal(rdma_reject(pair.server, NULL, 0), 0);
	shca_cm_expect(pair.client, RDMA_CM_EVENT_UNREACHABLE, SIDR_REJECT);
	shca_release(f, pair.listener);
	assert_int_equal(rdma_connect(late, NULL), 0);
	shca_cm_expect(late, RDMA_CM_EVENT_UNREACHABLE, SIDR_UNSUPPORTED);
	shca_expect_cause(f, "UNREACHABLE.*nothing listens");
}

static struct rdma_cm_id *bound(struct shca_fixture *f, enum rdma_port_space space,
				const char *host)
{
	struct rdma_cm_id *id = shca_cm_id(f, space);

	assert_int_equal(rdma_bind_addr(id, shca_cm_ip(f, host, 0)), 0);
	return id;
}

struct membership {
	struct rdma_cm_id *id;
	struct sockaddr *group;
};

/* librdmacm leaks its record of a group that an id has not left. The test may have left already. */
static int leave(void *object)
{
	struct membership *membership = object;
	int err = rdma_leave_multicast(membership->id, membership->group) ? errno : 0;

	free(membership);
	return err == EADDRNOTAVAIL ? 0 : err;
}

static struct rdma_ud_param join(struct shca_fixture *f, struct rdma_cm_id *id,
				 struct sockaddr *group)
{
	struct membership *membership =
		shca_own_with(f, malloc(sizeof(*membership)), leave, "a join");
	struct rdma_ud_param param;

	*membership = (struct membership){ id, group };
	assert_int_equal(rdma_join_multicast(id, group, group), 0);
	param = shca_cm_expect(id, RDMA_CM_EVENT_MULTICAST_JOIN, 0).event.param.ud;
	assert_ptr_equal(param.private_data, group);
	assert_int_equal(param.qp_num, 0xffffff);
	assert_true(param.ah_attr.is_global);
	return param;
}

static void assert_mgid(const struct rdma_ud_param *param, const char *wanted)
{
	char text[INET6_ADDRSTRLEN];

	assert_string_equal(inet_ntop(AF_INET6, &param->ah_attr.grh.dgid, text, sizeof(text)),
			    wanted);
}

static void members_of_a_group_hear_a_send_only_one(struct shca_fixture *f)
{
	struct rdma_cm_id *member = bound(f, RDMA_PS_UDP, "127.0.0.2");
	struct rdma_cm_id *sender = shca_cm_id(f, RDMA_PS_UDP);
	struct rdma_cm_join_mc_attr_ex attr = {
		.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
		.join_flags = RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
		.addr = shca_cm_ip(f, GROUP, 0),
	};
	struct rdma_ud_param group;

	shca_cm_create_qp(member);
	group = join(f, member, attr.addr);
	assert_mgid(&group, shca_cm_on_roce() ? "::ffff:" GROUP : "ff12:4001:ffff::f01:203");
	assert_int_equal(group.qkey, RDMA_UDP_QKEY);

	assert_int_equal(rdma_resolve_addr(sender, NULL, attr.addr, 1), 0);
	shca_cm_expect(sender, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	shca_cm_create_qp(sender);
	assert_int_equal(rdma_join_multicast_ex(sender, &attr, NULL), 0);
	group = shca_cm_expect(sender, RDMA_CM_EVENT_MULTICAST_JOIN, 0).event.param.ud;
	shca_cm_assert_delivers(sender, member, &group);
	assert_int_equal(rdma_leave_multicast(sender, attr.addr), 0);
}

static void each_group_has_one_mlid_while_it_has_members(struct shca_fixture *f)
{
	struct rdma_cm_id *a = bound(f, RDMA_PS_UDP, "127.0.0.1");
	struct rdma_cm_id *b = bound(f, RDMA_PS_UDP, "127.0.0.1");
	struct sockaddr *group = shca_cm_ip(f, GROUP, 0);
	int first = shca_cm_on_roce() ? 0 : 0xc000, step = !shca_cm_on_roce();

	assert_int_equal(join(f, a, group).ah_attr.dlid, first);
	assert_int_equal(join(f, b, group).ah_attr.dlid, first);
	assert_int_equal(rdma_leave_multicast(a, group), 0);
	assert_int_equal(join(f, b, shca_cm_ip(f, "239.0.0.2", 0)).ah_attr.dlid, first + step);
	assert_int_equal(rdma_leave_multicast(b, group), 0);
	assert_int_equal(join(f, b, shca_cm_ip(f, "239.0.0.3", 0)).ah_attr.dlid, first);

	assert_int_equal(rdma_join_multicast(b, group, NULL), 0);
	assert_int_equal(rdma_leave_multicast(b, group), 0);
	shca_cm_expect_nothing(b);
}

static void only_infiniband_has_ipv6_ipoib_and_assigned_groups(struct shca_fixture *f)
{
	struct rdma_cm_id *id = bound(f, RDMA_PS_UDP, "::1");
	struct sockaddr *ip6 = shca_cm_ip(f, "ff02::1:2", 0), *any = shca_cm_ip(f, "::", 0);
	char assigned[INET6_ADDRSTRLEN];
	struct rdma_ud_param group;

	if (shca_cm_on_roce()) {
		shca_assert_fails(rdma_join_multicast(id, any, NULL), EINVAL);
		assert_int_equal(rdma_join_multicast(id, ip6, NULL), -1);
		shca_expect_cause(f, "only IPv4 groups");
		return;
	}
	group = join(f, id, ip6);
	assert_mgid(&group, "ff12:6001:ffff::1:2");
	id = bound(f, RDMA_PS_IPOIB, "127.0.0.1");
	group = join(f, id, shca_cm_ip(f, GROUP, 0));
	assert_mgid(&group, "ff12:401b:ffff::f01:203");

	group = join(f, id, any);
	inet_ntop(AF_INET6, &group.ah_attr.grh.dgid, assigned, sizeof(assigned));
	assert_int_equal(join(f, id, shca_cm_ip(f, assigned, 0)).ah_attr.dlid, group.ah_attr.dlid);
	assert_int_not_equal(join(f, id, any).ah_attr.dlid, group.ah_attr.dlid);
}

static void a_join_needs_a_datagram_id_with_a_device(struct shca_fixture *f)
{
	struct sockaddr *group = shca_cm_ip(f, GROUP, 0);

	shca_assert_fails(rdma_join_multicast(bound(f, RDMA_PS_UDP, "0.0.0.0"), group, NULL),
			  EINVAL);
	shca_expect_cause(f, "the id has no device");
	shca_assert_fails(rdma_join_multicast(bound(f, RDMA_PS_TCP, "::1"), group, NULL), EINVAL);
	shca_expect_cause(f, "only a datagram id can join");
}

static const struct shca_test tests[] = {
	SHCA_TEST(a_lookup_gives_the_way_to_the_servers_qp),
	SHCA_TEST(a_refused_lookup_is_unreachable),
	SHCA_TEST(members_of_a_group_hear_a_send_only_one),
	SHCA_TEST(each_group_has_one_mlid_while_it_has_members),
	SHCA_TEST(only_infiniband_has_ipv6_ipoib_and_assigned_groups),
	SHCA_TEST(a_join_needs_a_datagram_id_with_a_device),
};

SHCA_MAIN(tests)
