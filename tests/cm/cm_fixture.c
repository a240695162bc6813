#include "tests/cm/cm_fixture.h"

#include <arpa/inet.h>
#include <poll.h>
#include <rdma/rdma_verbs.h>

#define MESSAGE_SIZE 200

bool shca_cm_on_roce(void)
{
	const char *layer = getenv("SOFTHCA_LINK_LAYER");

	return layer && !strcmp(layer, "roce");
}

static union shca_sockaddr parse(const char *host, uint16_t port)
{
	union shca_sockaddr address = { 0 };

	if (inet_pton(AF_INET, host, &address.ip4.sin_addr) == 1) {
		address.ip4.sin_family = AF_INET;
		address.ip4.sin_port = htons(port);
	} else {
		assert_int_equal(inet_pton(AF_INET6, host, &address.ip6.sin6_addr), 1);
		address.ip6.sin6_family = AF_INET6;
		address.ip6.sin6_port = htons(port);
	}
	return address;
}

struct sockaddr *shca_cm_ip(struct shca_fixture *f, const char *host, uint16_t port)
{
	union shca_sockaddr *address = shca_own(f, malloc(sizeof(*address)));

	*address = parse(host, port);
	return &address->any;
}

void shca_cm_assert_address(const struct sockaddr *address, const char *host, uint16_t port)
{
	union shca_sockaddr wanted = parse(host, port);

	assert_memory_equal(address, &wanted,
			    wanted.any.sa_family == AF_INET ? sizeof(wanted.ip4)
							    : sizeof(wanted.ip6));
}

static int destroy_channel(void *channel)
{
	rdma_destroy_event_channel(channel);
	return 0;
}

static int destroy_id(void *object)
{
	struct rdma_cm_id *id = object;

	if (id->qp)
		rdma_destroy_qp(id);
	return rdma_destroy_id(id) ? errno : 0;
}

struct rdma_event_channel *shca_cm_channel(struct shca_fixture *f)
{
	return shca_own_with(f, rdma_create_event_channel(), destroy_channel,
			     "rdma_create_event_channel");
}

struct rdma_cm_id *shca_cm_own(struct shca_fixture *f, struct rdma_cm_id *id)
{
	return shca_own_with(f, id, destroy_id, "an rdma_cm id");
}

struct rdma_cm_id *shca_cm_id(struct shca_fixture *f, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	assert_int_equal(rdma_create_id(shca_cm_channel(f), &id, NULL, space), 0);
	return shca_cm_own(f, id);
}

struct rdma_cm_id *shca_cm_listener(struct shca_fixture *f, enum rdma_port_space space,
				    const char *host)
{
	struct rdma_cm_id *id = shca_cm_id(f, space);

	assert_int_equal(rdma_bind_addr(id, shca_cm_ip(f, host, 0)), 0);
	assert_int_equal(rdma_listen(id, 0), 0);
	return id;
}

uint16_t shca_cm_port(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

void shca_cm_resolve(struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *destination)
{
	assert_int_equal(rdma_resolve_addr(id, source, destination, 1000), 0);
	shca_cm_expect(id, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
	assert_int_equal(rdma_resolve_route(id, 1000), 0);
	shca_cm_expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
}

struct rdma_cm_id *shca_cm_client(struct shca_fixture *f, struct rdma_cm_id *listener,
				  const char *host)
{
	struct rdma_cm_id *id = shca_cm_id(f, listener->ps);

	shca_cm_resolve(id, NULL, shca_cm_ip(f, host, shca_cm_port(listener)));
	return id;
}

struct shca_cm_news shca_cm_expect(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status)
{
	struct shca_cm_news news = { 0 };
	struct rdma_cm_event *event;

	if (!shca_readable(id->channel->fd, true))
		shca_fail("%s did not come", rdma_event_str(type));
	assert_int_equal(rdma_get_cm_event(id->channel, &event), 0);
	news.event = *event;
	if (event->param.conn.private_data_len)
		memcpy(news.data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	rdma_ack_cm_event(event);
	assert_string_equal(rdma_event_str(news.event.event), rdma_event_str(type));
	assert_int_equal(news.event.status, status);
	assert_ptr_equal(news.event.listen_id ? news.event.listen_id : news.event.id, id);
	return news;
}

/* The agent has queued all that a call leads to by the time that the call returns. */
void shca_cm_expect_nothing(struct rdma_cm_id *id)
{
	struct pollfd watched = { .fd = id->channel->fd, .events = POLLIN };

	assert_int_equal(poll(&watched, 1, 0), 0);
}

void shca_cm_assert_data(const struct shca_cm_news *news, size_t length, size_t padded)
{
	assert_int_equal(news->event.param.conn.private_data_len, padded);
	shca_assert_filled(news->data, length, 1);
	shca_assert_zeros(news->data + length, padded - length);
}

void shca_cm_request(struct shca_fixture *f, struct shca_cm_pair *pair,
		     struct rdma_conn_param *param)
{
	assert_int_equal(rdma_connect(pair->client, param), 0);
	pair->request = shca_cm_expect(pair->listener, RDMA_CM_EVENT_CONNECT_REQUEST, 0);
	pair->server = shca_cm_own(f, pair->request.event.id);
}

struct shca_cm_pair shca_cm_requested(struct shca_fixture *f, enum rdma_port_space space)
{
	struct shca_cm_pair pair = { .listener = shca_cm_listener(f, space, "127.0.0.1") };

	pair.client = shca_cm_client(f, pair.listener, "127.0.0.1");
	shca_cm_request(f, &pair, &(struct rdma_conn_param){ .qp_num = 0x111 });
	return pair;
}

void shca_cm_complete(struct shca_cm_pair *pair)
{
	assert_int_equal(rdma_accept(pair->server, &(struct rdma_conn_param){ .qp_num = 0x222 }),
			 0);
	shca_cm_expect(pair->client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(rdma_establish(pair->client), 0);
	shca_cm_expect(pair->server, RDMA_CM_EVENT_ESTABLISHED, 0);
}

struct shca_cm_pair shca_cm_established(struct shca_fixture *f)
{
	struct shca_cm_pair pair = shca_cm_requested(f, RDMA_PS_TCP);

	shca_cm_complete(&pair);
	return pair;
}

void shca_cm_create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = id->qp_type,
		.sq_sig_all = 1,
	};

	assert_int_equal(rdma_create_qp(id, NULL, &attr), 0);
}

void shca_cm_assert_delivers(struct rdma_cm_id *from, struct rdma_cm_id *to,
			     struct rdma_ud_param *destination)
{
	uint8_t sent[MESSAGE_SIZE], received[SHCA_GRH + MESSAGE_SIZE] = { 0 };
	struct ibv_mr *source = rdma_reg_msgs(from, sent, sizeof(sent));
	struct ibv_mr *sink = rdma_reg_msgs(to, received, sizeof(received));
	struct ibv_sge sge = { (uintptr_t)sent, sizeof(sent), source->lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND };

	shca_fill(sent, sizeof(sent), 5);
	if (destination) {
		wr.wr.ud.ah = ibv_create_ah(from->pd, &destination->ah_attr);
		wr.wr.ud.remote_qpn = destination->qp_num;
		wr.wr.ud.remote_qkey = destination->qkey;
		assert_non_null(wr.wr.ud.ah);
	}
	assert_int_equal(rdma_post_recv(to, NULL, received, sizeof(received), sink), 0);
	assert_int_equal(ibv_post_send(from->qp, &wr, &bad), 0);
	assert_int_equal(shca_poll(from->send_cq).status, IBV_WC_SUCCESS);
	assert_int_equal(shca_poll(to->recv_cq).status, IBV_WC_SUCCESS);
	shca_assert_filled(received + (destination ? SHCA_GRH : 0), MESSAGE_SIZE, 5);
	if (destination)
		assert_int_equal(ibv_destroy_ah(wr.wr.ud.ah), 0);
	assert_int_equal(rdma_dereg_mr(source), 0);
	assert_int_equal(rdma_dereg_mr(sink), 0);
}
