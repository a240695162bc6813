/* What differs under --link-layer roce. */
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/ip.h>

#include "tests/lib/fixture.h"

static struct ibv_gid_entry gid_at(struct shca_end *end, int index)
{
	struct ibv_gid_entry entry;

	shca_open_device(end);
	assert_int_equal(ibv_query_gid_ex(end->context, 1, index, &entry, 0), 0);
	return entry;
}

static void use_gid(struct shca_end *end, int index)
{
	end->self.gid = gid_at(end, index).gid;
	end->gid_index = index;
}

static void the_port_is_ethernet_with_the_gid_table_of_a_connectx(struct shca_fixture *f)
{
	char interface[IF_NAMESIZE];

	for (int i = 0; i < 4; i++) {
		struct ibv_gid_entry entry = gid_at(&f->a, i);
		struct in6_addr address;

		memcpy(&address, &entry.gid, sizeof(address));
		assert_int_equal(entry.gid_type,
				 i % 2 ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1);
		assert_true(i < 2 ? IN6_IS_ADDR_LINKLOCAL(&address)
				  : IN6_IS_ADDR_V4MAPPED(&address));
		assert_non_null(if_indextoname(entry.ndev_ifindex, interface));
	}
	assert_int_equal(f->a.port.link_layer, IBV_LINK_LAYER_ETHERNET);
	assert_int_equal(f->a.port.lid, 0);
}

static void a_path_without_a_grh_is_refused(struct shca_fixture *f)
{
	struct ibv_qp_attr attr;
	int mask;

	shca_introduce(&f->a, &f->b);
	shca_move(&f->a, IBV_QPS_INIT);
	mask = shca_plan_move(&f->a, IBV_QPS_RTR, &attr);
	attr.ah_attr.is_global = 0;
	assert_int_equal(ibv_modify_qp(f->a.qp, &attr, mask), EINVAL);
	shca_expect_cause(f, "is_global");
	shca_expect_state(&f->a, IBV_QPS_INIT);
	shca_assert_refused(ibv_create_ah(f->a.pd, &attr.ah_attr), EINVAL);
}

static const struct gid_choice {
	const char *name;
	int index;
	uint8_t header_kind; /* which a ConnectX reports in wc.sl */
} gid_choices[] = { { "link-local v1", 0, 0 },
		    { "link-local v2", 1, 1 },
		    { "IPv4 v1", 2, 0 },
		    { "IPv4 v2", 3, 2 } };

static void each_gid_carries_a_connection(struct shca_fixture *f)
{
	use_gid(&f->a, ((const struct gid_choice *)f->row)->index);
	use_gid(&f->b, f->a.gid_index);
	shca_pair(f, IBV_QPT_RC);
	shca_assert_delivers(&f->a, &f->b);
	shca_assert_delivers(&f->b, &f->a);
}

/* libibverbs parses the network header to find the sender, and checks an IPv4 checksum. */
static void each_gid_carries_a_datagram_that_can_be_answered(struct shca_fixture *f)
{
	struct ibv_grh *header;
	struct ibv_ah_attr back;
	struct ibv_wc wc;

	use_gid(&f->a, ((const struct gid_choice *)f->row)->index);
	use_gid(&f->b, f->a.gid_index);
	shca_pair(f, IBV_QPT_UD);
	shca_post_recv(&f->b, 0, 100);
	shca_perform(&f->a, IBV_WR_SEND, 8);
	wc = shca_expect(&f->b, IBV_WC_SUCCESS);
	header = (struct ibv_grh *)f->b.buffer;
	assert_true(wc.wc_flags & IBV_WC_GRH);
	assert_int_equal(wc.sl, ((const struct gid_choice *)f->row)->header_kind);
	if (f->a.gid_index == 3)
		assert_int_equal(((struct iphdr *)(f->b.buffer + 20))->protocol, IPPROTO_UDP);

	assert_int_equal(ibv_init_ah_from_wc(f->b.context, 1, &wc, header, &back), 0);
	assert_memory_equal(&back.grh.dgid, &f->a.self.gid, sizeof(back.grh.dgid));
	assert_int_equal(back.grh.sgid_index, f->b.gid_index);
	f->b.ah = shca_own(f, ibv_create_ah(f->b.pd, &back));
	shca_assert_delivers(&f->b, &f->a);
}

static void an_empty_gid_entry_is_no_source(struct shca_fixture *f)
{
	struct ibv_ah_attr path;

	shca_introduce(&f->a, &f->b);
	path = shca_path(&f->a);
	path.grh.sgid_index = f->a.port.gid_tbl_len - 1;
	assert_null(ibv_create_ah(f->a.pd, &path));
	shca_expect_cause(f, "sgid_index");
}

static const struct shca_test tests[] = {
	SHCA_TEST(the_port_is_ethernet_with_the_gid_table_of_a_connectx),
	SHCA_TEST(a_path_without_a_grh_is_refused),
	SHCA_TABLE(each_gid_carries_a_connection, gid_choices),
	SHCA_TABLE(each_gid_carries_a_datagram_that_can_be_answered, gid_choices),
	SHCA_TEST(an_empty_gid_entry_is_no_source),
};

SHCA_MAIN(tests)
