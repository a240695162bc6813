/*
 * IP addresses, and finding the one that a line of dat.conf means.
 *
 * Threads: only shca_dat_find_port() needs shca_dat_lock.
 */
#ifndef SHCA_DAT_ADDRESS_H
#define SHCA_DAT_ADDRESS_H

#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include "dat/provider/object.h"

union shca_dat_address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* A port of an RDMA device, and an address that reaches it. */
struct shca_dat_port {
	struct ibv_device *device; /* librdmacm's, valid for the life of the process */
	uint8_t number;
	union shca_dat_address address;
};

/* Returned by value, so that it can be an argument of a message. */
struct shca_dat_address_text {
	char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
};

/* False if @from is neither IPv4 nor IPv6. */
bool shca_dat_address_copy(union shca_dat_address *to, const struct sockaddr *from);
uint16_t shca_dat_address_port(const union shca_dat_address *address);
union shca_dat_address shca_dat_address_with_port(const union shca_dat_address *address,
						  uint16_t port);
bool shca_dat_address_is_loopback(const union shca_dat_address *address);
bool shca_dat_address_is_wildcard(const union shca_dat_address *address);
bool shca_dat_same_host(const union shca_dat_address *a, const union shca_dat_address *b);
/* With the port, unless that is 0. */
struct shca_dat_address_text shca_dat_address_text(const union shca_dat_address *address);

/* The rdma_cm port of a connection qualifier, as the stock provider maps it. */
uint16_t shca_dat_qualifier_port(DAT_CONN_QUAL qualifier);

/* @params is "WHERE[,WHERE...] [PORT]"; docs/dapl.md has the meaning. */
DAT_RETURN shca_dat_find_port(const char *call, const char *params, struct shca_dat_port *port);

#endif
