#include "emulator/agent/net/endpoint.h"

#include <errno.h>
#include <unistd.h>

#include "emulator/agent/host.h"

union shca_socket_address shca_socket_address(const struct shca_endpoint *endpoint)
{
	union shca_socket_address address = { .ip6.sin6_port = htons(endpoint->port) };

	if (shca_ip_is_v4(&endpoint->address)) {
		address.ip4.sin_family = AF_INET;
		address.ip4.sin_addr.s_addr = htonl(shca_ip4_of(&endpoint->address));
	} else {
		address.ip6.sin6_family = AF_INET6;
		memcpy(&address.ip6.sin6_addr, &endpoint->address, sizeof(endpoint->address));
	}
	return address;
}

int shca_source_for(const struct shca_gid *to, struct shca_gid *source)
{
	union shca_socket_address address =
		shca_socket_address(&(struct shca_endpoint){ *to, SHCA_DEFAULT_TCP_PORT });
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), err = 0;
	socklen_t size = sizeof(address);

	if (fd < 0)
		return errno;
	if (connect(fd, &address.any, size) || getsockname(fd, &address.any, &size))
		err = errno;
	else
		*source = shca_gid_of_ip(&address.any);
	close(fd);
	return err;
}
