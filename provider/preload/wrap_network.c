/* libc's functions through which a program learns of the host's network and RDMA devices. */
#include <sys/socket.h>

#include <linux/netlink.h>

#include "provider/preload/agent_link.h"
#include "provider/preload/next.h"

/* If the kernel could be asked for its RDMA devices, libibverbs would not look in sysfs. */
SHCA_EXPORT int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && shca_preload_emulates()) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return SHCA_NEXT(socket)(domain, type, protocol);
}
