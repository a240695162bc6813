/*
 * IA handles. A program knows an IA by a small number; every other handle is a pointer.
 *
 * Threads: any, without a lock.
 */
#ifndef SHCA_DAT_HANDLES_H
#define SHCA_DAT_HANDLES_H

#include <dat2/dat_registry.h>
#include <stdatomic.h>

/* The numbers lie in the first page, where no object can be. */
#define SHCA_DAT_IA_NUMBERS 4096

extern _Atomic(DAT_IA_HANDLE) shca_dat_open_ias[SHCA_DAT_IA_NUMBERS]
	__attribute__((visibility("hidden")));

/* The provider's object for a program's handle. NULL for a null handle or a closed IA. */
static inline DAT_HANDLE shca_dat_resolve(DAT_HANDLE handle)
{
	uintptr_t number = (uintptr_t)handle;

	return number < SHCA_DAT_IA_NUMBERS ? atomic_load(&shca_dat_open_ias[number]) : handle;
}

/* Explains why shca_dat_resolve() gave NULL for a call's first argument. */
DAT_RETURN shca_dat_unresolved(const char *call, DAT_HANDLE handle, DAT_RETURN_SUBTYPE subtype);

/* Explains that the provider of @object has a null entry for @call. */
DAT_RETURN shca_dat_unimplemented(const char *call, DAT_HANDLE object);

#endif
