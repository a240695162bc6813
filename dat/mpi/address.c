#include "dat/mpi/address.h"

static bool is_v4(const union shca_fi_address *address)
{
	return address->any.sa_family == AF_INET;
}

static size_t size_of(const union shca_fi_address *address)
{
	return is_v4(address) ? sizeof(address->in) : sizeof(address->in6);
}

bool shca_fi_address_read(union shca_fi_address *to, const void *from, size_t room)
{
	memset(to, 0, sizeof(*to));
	if (!from || room < sizeof(to->in))
		return false;
	memcpy(to, from, sizeof(to->in));
	if (is_v4(to))
		return true;
	if (to->any.sa_family != AF_INET6 || room < sizeof(to->in6))
		return false;
	memcpy(to, from, sizeof(to->in6));
	return true;
}

int shca_fi_address_write(const union shca_fi_address *from, void *to, size_t *size)
{
	size_t room = *size;

	*size = size_of(from);
	if (room)
		memcpy(to, from, MIN(room, *size));
	return room < *size ? -FI_ETOOSMALL : 0;
}

bool shca_fi_address_export(const union shca_fi_address *from, void **to, size_t *size)
{
	free(*to);
	*size = size_of(from);
	*to = malloc(*size);
	if (*to)
		memcpy(*to, from, *size);
	return *to;
}

uint16_t shca_fi_address_port(const union shca_fi_address *address)
{
	return ntohs(is_v4(address) ? address->in.sin_port : address->in6.sin6_port);
}

void shca_fi_address_set_port(union shca_fi_address *address, uint16_t port)
{
	*(is_v4(address) ? &address->in.sin_port : &address->in6.sin6_port) = htons(port);
}

bool shca_fi_same_host(const union shca_fi_address *a, const union shca_fi_address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	return is_v4(a) ? a->in.sin_addr.s_addr == b->in.sin_addr.s_addr
			: IN6_ARE_ADDR_EQUAL(&a->in6.sin6_addr, &b->in6.sin6_addr);
}

bool shca_fi_address_is_own(const union shca_fi_address *address, const union shca_fi_address *own)
{
	if (shca_fi_same_host(address, own))
		return true;
	if (is_v4(address))
		return address->in.sin_addr.s_addr == htonl(INADDR_ANY) ||
		       address->in.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
	return IN6_IS_ADDR_UNSPECIFIED(&address->in6.sin6_addr) ||
	       IN6_IS_ADDR_LOOPBACK(&address->in6.sin6_addr);
}

struct shca_fi_text shca_fi_host_text(const union shca_fi_address *address)
{
	struct shca_fi_text host = { "" };

	if (is_v4(address))
		inet_ntop(AF_INET, &address->in.sin_addr, host.text, sizeof(host.text));
	else
		inet_ntop(AF_INET6, &address->in6.sin6_addr, host.text, sizeof(host.text));
	return host;
}
