#include "dat/mpi/address.h"

bool shca_fi_address_read(union shca_dat_address *to, const void *from, size_t room)
{
	memset(to, 0, sizeof(*to));
	if (!from || room < sizeof(to->in))
		return false;
	memcpy(to, from, sizeof(to->in));
	if (to->any.sa_family == AF_INET)
		return true;
	if (to->any.sa_family != AF_INET6 || room < sizeof(to->in6))
		return false;
	memcpy(to, from, sizeof(to->in6));
	return true;
}

int shca_fi_address_write(const union shca_dat_address *from, void *to, size_t *size)
{
	size_t room = *size;

	*size = shca_dat_address_size(from);
	if (room)
		memcpy(to, from, MIN(room, *size));
	return room < *size ? -FI_ETOOSMALL : 0;
}

bool shca_fi_address_export(const union shca_dat_address *from, void **to, size_t *size)
{
	free(*to);
	*size = shca_dat_address_size(from);
	*to = malloc(*size);
	if (*to)
		memcpy(*to, from, *size);
	return *to;
}

bool shca_fi_address_is_own(const union shca_dat_address *address,
			    const union shca_dat_address *own)
{
	return shca_dat_same_host(address, own) || shca_dat_address_is_wildcard(address) ||
	       shca_dat_address_is_loopback(address);
}
