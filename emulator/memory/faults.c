#include "emulator/memory/faults.h"

#include <dlfcn.h>

#include "emulator/device/guarded.h"

static bool covers_no_thread(void)
{
	return false;
}

static bool begin_no_cover(SHCA_UNUSED uint64_t *mask)
{
	return false;
}

static void adopt_no_thread(void)
{
}

static const struct shca_fault_guard *guard;

/* The plug-in is loaded when the program first looks for devices, and is never unloaded. */
static __attribute__((constructor)) void start_guarding(void)
{
	shca_fault_guard_entry *entry =
		(shca_fault_guard_entry *)dlsym(RTLD_DEFAULT, SHCA_FAULT_GUARD_ENTRY);

	if (entry && shca_guarded_is_available())
		guard = entry(shca_guarded_recover);
}

const struct shca_fault_guard *shca_fault_guard(void)
{
	static const struct shca_fault_guard none = { .covers_thread = covers_no_thread,
						      .begin_cover = begin_no_cover,
						      .adopt_thread = adopt_no_thread };

	return guard ? guard : &none;
}
