/* An IA's IP address, with a connection qualifier as its port. Plain values, for any thread. */
#ifndef SHCA_FI_ADDRESS_H
#define SHCA_FI_ADDRESS_H

#include <arpa/inet.h>

#include "dat/mpi/base.h"

union shca_fi_address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Returned by value, so that it can be an argument of a message. */
struct shca_fi_text {
	char text[128];
};

/* False if @from is neither IPv4 nor IPv6, or is longer than @room. */
bool shca_fi_address_read(union shca_fi_address *to, const void *from, size_t room);
/* As fi_getname() answers: -FI_ETOOSMALL if *@size is, and the full size either way. */
int shca_fi_address_write(const union shca_fi_address *from, void *to, size_t *size);
/* Gives an fi_info's address a copy of @from. False if there is no memory. */
bool shca_fi_address_export(const union shca_fi_address *from, void **to, size_t *size);

uint16_t shca_fi_address_port(const union shca_fi_address *address);
void shca_fi_address_set_port(union shca_fi_address *address, uint16_t port);
bool shca_fi_same_host(const union shca_fi_address *a, const union shca_fi_address *b);
/* Whether @address is @own, the wildcard or loopback. */
bool shca_fi_address_is_own(const union shca_fi_address *address, const union shca_fi_address *own);
struct shca_fi_text shca_fi_host_text(const union shca_fi_address *address);

#endif
