#include "emulator/memory/trust.h"

#include "emulator/device/guarded.h"
#include "emulator/device/keys.h"
#include "emulator/memory/calls.h"

/* Every sanitizer that has an allocator has this function, and unmaps with raw system calls. */
size_t shca_sanitizer_size_of(const void *block) __asm__("__sanitizer_get_allocated_size")
	__attribute__((weak, visibility("default")));

#ifdef __x86_64__

#include <cpuid.h>

/* The bits of PKRU that disable access for the protection keys 1 to 15. */
#define OTHER_KEYS_DISABLED 0x55555554U

static bool has_protection_keys;

/* In a virtual machine, cpuid takes microseconds. */
static void ask_processor(void)
{
	unsigned int unused, features = 0;

	__get_cpuid_count(7, 0, &unused, &unused, &features, &unused);
	has_protection_keys = features & bit_OSPKE;
}

/* Other threads may lack a key that this one has. It could not register a page without the key. */
static bool may_use_protection_key(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	uint32_t rights;

	pthread_once(&once, ask_processor);
	if (!has_protection_keys)
		return false;
	__asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
	return (rights & OTHER_KEYS_DISABLED) != OTHER_KEYS_DISABLED;
}

#else

#include <sys/auxv.h>

/* arm64's permission overlays, as HWCAP2_POE in Linux's uapi/asm/hwcap.h. */
static bool may_use_protection_key(void)
{
	return (uint64_t)getauxval(AT_HWCAP2) >> 63;
}

#endif

/* Another process can truncate a file, even under a private mapping. */
void shca_trust_grant(struct shca_proc *proc, uint32_t key, const struct shca_survey *survey)
{
	bool is_plain = survey->is_anonymous && shca_guarded_is_available() &&
			shca_memory_calls_are_watched() && !shca_sanitizer_size_of &&
			!may_use_protection_key();

	shca_store_relaxed(&shca_key_entry(proc->fabric, key)->checks_left,
			   is_plain ? SHCA_CHECKED_USES : SHCA_NEVER_TRUSTED);
}
