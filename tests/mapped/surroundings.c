/*
 * Sets a test program up as SHCA_SURROUNDINGS says, before it starts: with userfaultfd refused,
 * on jemalloc, under valgrind, or with a library's memory hooks in place.
 */
#include <dlfcn.h>
#include <stdio.h>

#include "tests/lib/refuse.h"
#include "tests/mapped/paths.h"

#define SKIPPED 77
#define UCM_EVENT_VM_UNMAPPED (1 << 17)

static _Noreturn void give_up(int status, const char *why)
{
	fprintf(stderr, "%s: %s\n", status == SKIPPED ? "SKIP" : "FAIL", why);
	exit(status);
}

static void *find(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	void *symbol = handle ? dlsym(handle, name) : NULL;

	if (!symbol)
		give_up(SKIPPED, dlerror());
	return symbol;
}

static void ignore_event(void)
{
}

static void hook_ucx(void)
{
	int (*set_handler)(int, int, void (*)(void), void *);

	find("libucs.so.0", "ucs_status_string");
	set_handler = find("libucm.so.0", "ucm_set_event_handler");
	set_handler(UCM_EVENT_VM_UNMAPPED, 0, ignore_event, NULL);
}

static void hook_open_mpi(void)
{
	static const char library[] = "libopen-pal.so.40";
	int (*initialise)(int *, char ***) = find(library, "opal_init_util");
	int (*open_framework)(void *, int) = find(library, "mca_base_framework_open");

	initialise(NULL, NULL);
	open_framework(find(library, "opal_memory_base_framework"), 0);
}

#if __has_include(<rdma/fi_domain.h>)
#include <rdma/fi_domain.h>

/* It hooks when the verbs provider opens a domain. */
static void hook_libfabric(void)
{
	__typeof__(&fi_getinfo) get_info = find("libfabric.so.1", "fi_getinfo");
	__typeof__(&fi_fabric) open_fabric = find("libfabric.so.1", "fi_fabric");
	struct fi_info *list, *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;

	setenv("FI_MR_CACHE_MONITOR", "memhooks", 1);
	setenv("FI_PROVIDER", "verbs", 1);
	if (get_info(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &list))
		give_up(EXIT_FAILURE, "libfabric finds no verbs device");
	for (info = list; info && strcmp(info->fabric_attr->prov_name, "verbs") != 0;)
		info = info->next;
	if (!info || open_fabric(info->fabric_attr, &fabric, NULL) ||
	    fi_domain(fabric, info, &domain, NULL))
		give_up(EXIT_FAILURE, "libfabric opens no verbs domain");
	shca_consume_causes(false); /* It has found the device's limits by trying. */
}
#else
static void hook_libfabric(void)
{
	give_up(SKIPPED, "built without libfabric");
}
#endif

/* A hook that patched softhca's munmap() instead of libc's would not hear of free(). */
static void expect_libc_patched(void (*hook)(void))
{
	const void *code = find("libc.so.6", "munmap");
	uint8_t before[16];

	memcpy(before, code, sizeof(before));
	hook();
	if (!memcmp(before, code, sizeof(before)))
		give_up(EXIT_FAILURE, "the hook has not reached libc's munmap()");
}

bool shca_surroundings_are(const char *name)
{
	const char *chosen = getenv("SHCA_SURROUNDINGS");

	return chosen && !strcmp(chosen, name);
}

static __attribute__((constructor)) void set_up(void)
{
	if (!getenv("SHCA_SURROUNDINGS") || shca_surroundings_are("valgrind"))
		return;
	if (shca_surroundings_are("no-userfaultfd")) {
		if (!shca_refuse_userfaultfd())
			give_up(SKIPPED, "no seccomp");
	} else if (shca_surroundings_are("jemalloc")) {
		if (!dlsym(RTLD_DEFAULT, "mallctl"))
			give_up(SKIPPED, "jemalloc is not installed");
	} else if (shca_surroundings_are("ucx")) {
		expect_libc_patched(hook_ucx);
	} else if (shca_surroundings_are("open-mpi")) {
		expect_libc_patched(hook_open_mpi);
	} else if (shca_surroundings_are("libfabric")) {
		expect_libc_patched(hook_libfabric);
	} else {
		give_up(EXIT_FAILURE, "no such surroundings");
	}
}
