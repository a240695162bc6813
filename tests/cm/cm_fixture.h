/*
 * Helpers for the tests of rdma_cm, which run on two devices under each link layer.
 *
 * Ownership: the fixture owns every channel and id that is returned here.
 * Threads:   as for the fixture. Every function fails the test instead of returning an error.
 */
#ifndef SHCA_TESTS_CM_FIXTURE_H
#define SHCA_TESTS_CM_FIXTURE_H

#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include "tests/lib/peer.h"

/* An address of no host (RFC 5737). Nothing is sent to it. */
#define SHCA_CM_NOWHERE "203.0.113.77"

/* @call returns -1 and sets errno to @error. */
#define shca_assert_fails(call, error)                                                             \
	do {                                                                                       \
		errno = 0;                                                                         \
		assert_int_equal(call, -1);                                                        \
		assert_int_equal(errno, error);                                                    \
	} while (0)

union shca_sockaddr {
	struct sockaddr_ib ib;
	struct sockaddr any;
	struct sockaddr_in ip4;
	struct sockaddr_in6 ip6;
};

/* A copy of an event, which has been acknowledged. */
struct shca_cm_news {
	struct rdma_cm_event event;
	uint8_t data[256];
};

/* A listener, a client, and the id that the client's request made. Each side has its own channel.
 */
struct shca_cm_pair {
	struct rdma_cm_id *listener;
	struct rdma_cm_id *client;
	struct rdma_cm_id *server;
	struct shca_cm_news request;
};

bool shca_cm_on_roce(void);

/* Parses an IPv4 or IPv6 address. The result is owned by @f. */
struct sockaddr *shca_cm_ip(struct shca_fixture *f, const char *host, uint16_t port);

struct rdma_event_channel *shca_cm_channel(struct shca_fixture *f);
/* A new id, on a new channel. */
struct rdma_cm_id *shca_cm_id(struct shca_fixture *f, enum rdma_port_space space);
/* Hands @id to @f, which destroys it and its QP. */
struct rdma_cm_id *shca_cm_own(struct shca_fixture *f, struct rdma_cm_id *id);

/* Listens on a free port of @host. */
struct rdma_cm_id *shca_cm_listener(struct shca_fixture *f, enum rdma_port_space space,
				    const char *host);
uint16_t shca_cm_port(struct rdma_cm_id *id);
/* Resolves the address and the route. */
void shca_cm_resolve(struct rdma_cm_id *id, struct sockaddr *source, struct sockaddr *destination);
/* A new id with a route to @listener's port at @host. */
struct rdma_cm_id *shca_cm_client(struct shca_fixture *f, struct rdma_cm_id *listener,
				  const char *host);

/* The next event on @id's channel is @type with @status. */
struct shca_cm_news shca_cm_expect(struct rdma_cm_id *id, enum rdma_cm_event_type type, int status);
void shca_cm_expect_nothing(struct rdma_cm_id *id);

/* Connects pair->client with @param, and takes the request at pair->listener. */
void shca_cm_request(struct shca_fixture *f, struct shca_cm_pair *pair,
		     struct rdma_conn_param *param);
/* Accepts and confirms the request of a pair with no QPs. */
void shca_cm_complete(struct shca_cm_pair *pair);
/* A pair on 127.0.0.1 with no QPs, whose request has arrived. */
struct shca_cm_pair shca_cm_requested(struct shca_fixture *f, enum rdma_port_space space);
/* Likewise, but established. */
struct shca_cm_pair shca_cm_established(struct shca_fixture *f);

/* Gives @id a QP of its type. */
void shca_cm_create_qp(struct rdma_cm_id *id);
/* Sends a message, and checks that it arrives. @destination is for datagrams, and else NULL. */
void shca_cm_assert_delivers(struct rdma_cm_id *from, struct rdma_cm_id *to,
			     struct rdma_ud_param *destination);

void shca_cm_assert_address(const struct sockaddr *address, const char *host, uint16_t port);
/* @data holds @length bytes of shca_fill()'s pattern 1, and then zeros up to @padded. */
void shca_cm_assert_data(const struct shca_cm_news *news, size_t length, size_t padded);

#endif
