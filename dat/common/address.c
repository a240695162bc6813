#include "dat/common/address.h"

#include <stdio.h>
#include <string.h>

bool shca_dat_address_copy(union shca_dat_address *to, const struct sockaddr *from)
{
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return false;
	memset(to, 0, sizeof(*to));
	memcpy(to, from, from->sa_family == AF_INET ? sizeof(to->in) : sizeof(to->in6));
	return true;
}

size_t shca_dat_address_size(const union shca_dat_address *address)
{
	return address->any.sa_family == AF_INET ? sizeof(address->in) : sizeof(address->in6);
}

/* The port lies at the same offset in both families. */
uint16_t shca_dat_address_port(const union shca_dat_address *address)
{
	return ntohs(address->in.sin_port);
}

union shca_dat_address shca_dat_address_with_port(const union shca_dat_address *address,
						  uint16_t port)
{
	union shca_dat_address result = *address;

	result.in.sin_port = htons(port);
	return result;
}

bool shca_dat_address_is_loopback(const union shca_dat_address *address)
{
	if (address->any.sa_family == AF_INET)
		return ntohl(address->in.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
}

bool shca_dat_address_is_wildcard(const union shca_dat_address *address)
{
	if (address->any.sa_family == AF_INET)
		return address->in.sin_addr.s_addr == htonl(INADDR_ANY);
	return IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr);
}

bool shca_dat_same_host(const union shca_dat_address *a, const union shca_dat_address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	if (a->any.sa_family == AF_INET)
		return a->in.sin_addr.s_addr == b->in.sin_addr.s_addr;
	return IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr);
}

struct shca_dat_address_text shca_dat_host_text(const union shca_dat_address *address)
{
	struct shca_dat_address_text host = { "" };

	if (address->any.sa_family == AF_INET)
		inet_ntop(AF_INET, &address->in.sin_addr, host.text, sizeof(host.text));
	else
		inet_ntop(AF_INET6, &address->in6.sin6_addr, host.text, sizeof(host.text));
	return host;
}

struct shca_dat_address_text shca_dat_address_text(const union shca_dat_address *address)
{
	struct shca_dat_address_text host = shca_dat_host_text(address), result;
	uint16_t port = shca_dat_address_port(address);

	if (!port)
		return host;
	snprintf(result.text, sizeof(result.text),
		 address->any.sa_family == AF_INET ? "%.45s:%u" : "[%.45s]:%u", host.text, port);
	return result;
}
