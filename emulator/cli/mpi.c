/*
 * COMMAND may be a script, so nothing here asks which MPI library it will start: each reads its own
 * variables and ignores the others'.
 */
#include "emulator/cli/mpi.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/cli/output.h"

#define CHANNEL_FILE "libfabric/libdat-fi.so"

static const struct variable {
	const char *name;
	const char *value;
} variables[] = {
	{ "FI_PROVIDER", "dat" },
	/* Open MPI 4 and 5 have different names for the provider. */
	{ "OMPI_MCA_pml", "cm" },
	{ "OMPI_MCA_mtl", "ofi" },
	{ "OMPI_MCA_mtl_ofi_provider_include", "dat" },
	{ "OMPI_MCA_opal_common_ofi_provider_include", "dat" },
	/* What is left for one-sided operations is the channel in Open MPI 4, and TCP in 5. */
	{ "OMPI_MCA_osc", "^sm,ucx" },
	{ "OMPI_MCA_btl", "self,tcp" },
	/* MPICH and MVAPICH. */
	{ "MPIR_CVAR_CH4_NETMOD", "ofi" },
	{ "MPIR_CVAR_NOLOCAL", "1" },
	/* Intel MPI. */
	{ "I_MPI_FABRICS", "ofi" },
	{ "I_MPI_OFI_PROVIDER", "" }, /* it would win over FI_PROVIDER, and leave ofi_rxm out */
};

static bool is_routable_v6(const struct sockaddr *address)
{
	return address->sa_family == AF_INET6 &&
	       !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/*
 * Open MPI leaves loopback out of its TCP even where there is nothing else, and release 5 crashes
 * in MPI_Win_create() on an interface that has addresses of both families.
 */
static void suit_tcp_to_host(struct shca_environment *environment)
{
	bool has_v4 = false, has_v6 = false;
	const char *loopback = NULL;
	struct ifaddrs *interfaces;

	if (getifaddrs(&interfaces))
		return;
	for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
		if (!at->ifa_addr || !(at->ifa_flags & IFF_UP))
			continue;
		if (at->ifa_flags & IFF_LOOPBACK) {
			loopback = at->ifa_name;
		} else {
			has_v4 |= at->ifa_addr->sa_family == AF_INET;
			has_v6 |= is_routable_v6(at->ifa_addr);
		}
	}
	if (has_v4) {
		shca_environment_put(environment, "OMPI_MCA_btl_tcp_disable_family", "6");
	} else if (!has_v6 && loopback) {
		shca_environment_put(environment, "OMPI_MCA_oob_tcp_if_include", loopback);
		shca_environment_put(environment, "OMPI_MCA_btl_tcp_if_include", loopback);
	}
	freeifaddrs(interfaces);
}

int shca_mpi_choose_channel(struct shca_environment *environment, bool on_nodes)
{
	char *path = SHCA_HAS_FABRIC ? shca_library_path(CHANNEL_FILE) : NULL;

	if (!SHCA_HAS_FABRIC)
		shca_complain(
			"--mpi dat: softhca was built without libfabric, which the MPI channel "
			"needs. Install libfabric's headers, and build softhca again.");
	if (!path)
		return SHCA_EXIT_FAILURE;
	*strrchr(path, '/') = '\0';
	shca_environment_put(environment, "FI_PROVIDER_PATH", path);
	free(path);
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(variables); i++)
		shca_environment_put(environment, variables[i].name, variables[i].value);
	if (!on_nodes)
		suit_tcp_to_host(environment);
	return 0;
}
