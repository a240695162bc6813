#include "dat/provider/address.h"

#include <string.h>

bool shca_dat_address_copy(union shca_dat_address *to, const struct sockaddr *from)
{
	if (from->sa_family != AF_INET && from->sa_family != AF_INET6)
		return false;
	memset(to, 0, sizeof(*to));
	memcpy(to, from, from->sa_family == AF_INET ? sizeof(to->in) : sizeof(to->in6));
	return true;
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

struct shca_dat_address_text shca_dat_address_text(const union shca_dat_address *address)
{
	bool v4 = address->any.sa_family == AF_INET;
	const void *bytes = v4 ? (const void *)&address->in.sin_addr : &address->in6.sin6_addr;
	uint16_t port = shca_dat_address_port(address);
	struct shca_dat_address_text result;
	char host[INET6_ADDRSTRLEN];

	inet_ntop(v4 ? AF_INET : AF_INET6, bytes, host, sizeof(host));
	if (port)
		snprintf(result.text, sizeof(result.text), v4 ? "%s:%u" : "[%s]:%u", host, port);
	else
		snprintf(result.text, sizeof(result.text), "%s", host);
	return result;
}

uint16_t shca_dat_qualifier_port(DAT_CONN_QUAL qualifier)
{
	return qualifier <= UINT16_MAX ? qualifier : 33534 + qualifier % 32001;
}
