/* libc's functions that list interfaces, which on a node show loopback and the node's own. */
#include "provider/preload/wrap_interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "provider/preload/agent_link.h"
#include "provider/preload/next.h"
#include "provider/preload/node.h"

/* An interface that the machine lacks has an index from here on. */
#define FIRST_INDEX 0x5348
#define INTERFACE_FLAGS (IFF_UP | IFF_RUNNING | IFF_BROADCAST | IFF_MULTICAST)
#define INTERFACE_MTU 1500

static const struct shca_node_interface loopback = { "lo", INADDR_LOOPBACK };

/* Returns false without --nodes. */
static bool get_view(struct shca_node_view *view)
{
	struct shca_fabric_summary summary;
	int before = errno;
	bool known = shca_preload_node() && !shca_preload_summary(&summary);

	if (known)
		*view = summary.node;
	errno = before;
	return known;
}

static struct sockaddr_in address_of(uint32_t ip)
{
	return (struct sockaddr_in){ .sin_family = AF_INET, .sin_addr.s_addr = htonl(ip) };
}

struct entry {
	struct ifaddrs head;
	struct sockaddr_in address, netmask, broadcast;
	char name[IF_NAMESIZE];
};

static void fill(struct entry *entry, const struct shca_node_interface *interface, uint32_t netmask,
		 unsigned int flags)
{
	entry->address = address_of(interface->ip);
	entry->netmask = address_of(netmask);
	entry->broadcast = address_of(interface->ip | ~netmask);
	memcpy(entry->name, interface->name, sizeof(entry->name));
	entry->head = (struct ifaddrs){ .ifa_name = entry->name,
					.ifa_flags = flags,
					.ifa_addr = (struct sockaddr *)&entry->address,
					.ifa_netmask = (struct sockaddr *)&entry->netmask,
					.ifa_broadaddr = (struct sockaddr *)&entry->broadcast };
}

/* The list is one block, which is all that glibc's freeifaddrs() frees. */
SHCA_EXPORT int getifaddrs(struct ifaddrs **list)
{
	struct shca_node_view view;
	struct entry *entries;

	if (!get_view(&view))
		return SHCA_NEXT(getifaddrs)(list);
	entries = calloc(1 + view.interface_count, sizeof(*entries));
	if (!entries)
		return -1;
	fill(&entries[0], &loopback, IN_CLASSA_NET, IFF_UP | IFF_RUNNING | IFF_LOOPBACK);
	for (uint32_t i = 0; i < view.interface_count; i++) {
		fill(&entries[i + 1], &view.interface[i], SHCA_NODE_NETMASK, INTERFACE_FLAGS);
		entries[i].head.ifa_next = &entries[i + 1].head;
	}
	*list = &entries[0].head;
	return 0;
}

/* Returns the place of the node's interface of that name, or -1. */
static int find(struct shca_node_view *view, const char *name)
{
	if (!name || !get_view(view))
		return -1;
	for (uint32_t i = 0; i < view->interface_count; i++) {
		if (!strncmp(view->interface[i].name, name, IF_NAMESIZE))
			return (int)i;
	}
	return -1;
}

SHCA_EXPORT unsigned int if_nametoindex(const char *name)
{
	unsigned int real = SHCA_NEXT(if_nametoindex)(name);
	struct shca_node_view view;
	int place = real ? -1 : find(&view, name);

	return place < 0 ? real : FIRST_INDEX + (unsigned int)place;
}

/* An older glibc declares `name` as a pointer, and these compilers object to the difference. */
#if __GNUC__ >= 11 || (defined(__clang__) && __clang_major__ >= 15)
#pragma GCC diagnostic ignored "-Warray-parameter"
#endif
SHCA_EXPORT char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	struct shca_node_view view;

	if (index - FIRST_INDEX >= SHCA_NODE_PORTS || !get_view(&view) ||
	    index - FIRST_INDEX >= view.interface_count)
		return SHCA_NEXT(if_indextoname)(index, name);
	return memcpy(name, view.interface[index - FIRST_INDEX].name, IF_NAMESIZE);
}

static void put_address(struct ifreq *request, uint32_t ip)
{
	struct sockaddr_in address = address_of(ip);

	memcpy(&request->ifr_addr, &address, sizeof(address));
}

/* Without a buffer, Linux says how large one would have to be. */
static void list_interfaces(struct ifconf *list, const struct shca_node_view *view)
{
	size_t count = 1 + view->interface_count;

	if (list->ifc_req)
		count = shca_min(count,
				 list->ifc_len < 0 ? 0 : list->ifc_len / sizeof(struct ifreq));
	for (size_t i = 0; list->ifc_req && i < count; i++) {
		const struct shca_node_interface *interface =
			i ? &view->interface[i - 1] : &loopback;

		memset(&list->ifc_req[i], 0, sizeof(struct ifreq));
		memcpy(list->ifc_req[i].ifr_name, interface->name, IF_NAMESIZE);
		put_address(&list->ifc_req[i], interface->ip);
	}
	list->ifc_len = (int)(count * sizeof(struct ifreq));
}

static void describe(struct ifreq *request, unsigned long command,
		     const struct shca_node_interface *interface)
{
	uint32_t ip = htonl(interface->ip);

	switch (command) {
	case SIOCGIFFLAGS:
		request->ifr_flags = INTERFACE_FLAGS;
		break;
	case SIOCGIFADDR:
		put_address(request, interface->ip);
		break;
	case SIOCGIFNETMASK:
		put_address(request, SHCA_NODE_NETMASK);
		break;
	case SIOCGIFBRDADDR:
		put_address(request, interface->ip | ~SHCA_NODE_NETMASK);
		break;
	case SIOCGIFMTU:
		request->ifr_mtu = INTERFACE_MTU;
		break;
	case SIOCGIFINDEX:
		request->ifr_ifindex = (int)if_nametoindex(interface->name);
		break;
	default: /* A locally administered address, which ends with the IP address. */
		request->ifr_hwaddr = (struct sockaddr){
			interface->name[0] == 'i' ? ARPHRD_INFINIBAND : ARPHRD_ETHER, { 2 }
		};
		memcpy(&request->ifr_hwaddr.sa_data[2], &ip, sizeof(ip));
	}
}

bool shca_interfaces_ioctl(unsigned long command, void *argument)
{
	struct ifreq *request = argument;
	struct shca_node_view view;
	int place;

	switch (command) {
	case SIOCGIFCONF:
		if (!argument || !get_view(&view))
			return false;
		list_interfaces(argument, &view);
		return true;
	case SIOCGIFFLAGS:
	case SIOCGIFADDR:
	case SIOCGIFNETMASK:
	case SIOCGIFBRDADDR:
	case SIOCGIFMTU:
	case SIOCGIFINDEX:
	case SIOCGIFHWADDR:
		place = request ? find(&view, request->ifr_name) : -1;
		if (place >= 0)
			describe(request, command, &view.interface[place]);
		return place >= 0;
	default:
		return false;
	}
}
