/*
 * Preloaded by `softhca run --mpi dat` to end a rank whose MPI library has started without the
 * channel, since the job would pass and prove nothing, and to make the one setting that depends on
 * the library's release. These calls are the same in every MPI's ABI.
 */
#include "dat/mpi/guard.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLER __builtin_return_address(0)
#define LONGEST_VERSION 8192 /* MPICH's MPI_MAX_LIBRARY_VERSION_STRING */
#define OPEN_MPI_4_1 "Open MPI v4.1."
#define MCA_SOURCE_DEFAULT 0 /* the user has not set the parameter */

#pragma GCC visibility push(default)
int MPI_Init(int *argc, char ***argv);
int PMPI_Init(int *argc, char ***argv);
int MPI_Init_thread(int *argc, char ***argv, int required, int *provided);
int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided);
#pragma GCC visibility pop

static const char *file_of(const void *address)
{
	Dl_info info;

	return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

/* Looks in a library that is already loaded, and in its dependencies. */
static void *find_in(const char *file, const char *name)
{
	void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = library ? dlsym(library, name) : NULL;

	if (library)
		dlclose(library);
	return symbol;
}

/* An interpreter's module brings an MPI library that only the module can see. */
static void *find_real(const char *name, const void *caller)
{
	void *real = dlsym(RTLD_NEXT, name);

	if (!real)
		real = find_in(file_of(caller), name);
	if (real && strcmp(file_of(real), file_of(find_real)) != 0)
		return real;
	fprintf(stderr, "softhca: --mpi dat: %s was called, but no MPI library has it\n", name);
	_exit(EXIT_FAILURE);
}

/*
 * If Open MPI 4.1 has to wait to acknowledge a synchronous send, it reads further completions over
 * those that it has yet to handle. Reading one at a time avoids that. The parameter is changed only
 * after the start, because it also sizes the CQ, and with libfabric 1.11 a CQ of one entry crashes.
 */
static void suit_release(const void *real)
{
	const char *file = file_of(real);
	int (*get_version)(char *, int *) = find_in(file, "PMPI_Get_library_version");
	int (*find)(const char *, int *) = find_in(file, "mca_base_var_find_by_name");
	int (*get)(int, int **, int *, const char **) = find_in(file, "mca_base_var_get_value");
	char version[LONGEST_VERSION];
	int index, source, *count;

	if (get_version && find && get && !get_version(version, &(int){ 0 }) &&
	    !strncmp(version, OPEN_MPI_4_1, strlen(OPEN_MPI_4_1)) &&
	    !find("mtl_ofi_progress_event_cnt", &index) && !get(index, &count, &source, NULL) &&
	    source == MCA_SOURCE_DEFAULT)
		*count = 1;
}

/* Passes on the @status with which the function @real has started MPI. */
static int checked(const void *real, int status)
{
	const char *choice = getenv("SOFTHCA_MPI");

	if (status || !choice || strcmp(choice, "dat") != 0)
		return status;

	unsigned int (*open_domains)(void) = find_in(SHCA_FI_CHANNEL_FILE, "shca_fi_open_domains");

	if (open_domains && open_domains()) {
		suit_release(real);
		return status;
	}
	fprintf(stderr,
		"softhca: --mpi dat: %s is not using the DAT channel: it was built without "
		"libfabric (as Debian's MPICH is), or an option chose another transport\n",
		file_of(real));
	_exit(EXIT_FAILURE);
}

static int init(void *real, int *argc, char ***argv)
{
	int (*call)(int *, char ***) = real;

	return checked(real, call(argc, argv));
}

static int init_thread(void *real, int *argc, char ***argv, int required, int *provided)
{
	int (*call)(int *, char ***, int, int *) = real;

	return checked(real, call(argc, argv, required, provided));
}

int MPI_Init(int *argc, char ***argv)
{
	return init(find_real(__func__, CALLER), argc, argv);
}

int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	return init_thread(find_real(__func__, CALLER), argc, argv, required, provided);
}

/* Fortran's bindings call these two. */
int PMPI_Init(int *argc, char ***argv)
{
	return init(find_real(__func__, CALLER), argc, argv);
}

int PMPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
	return init_thread(find_real(__func__, CALLER), argc, argv, required, provided);
}
