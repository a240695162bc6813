/* confined COMMAND...: runs COMMAND with io_uring and process_vm_*() refused. */
#include <stdio.h>
#include <unistd.h>

#include "tests/lib/refuse.h"

#define SKIPPED 77

int main(int argc, char **argv)
{
	if (argc < 2) {
		fputs("usage: confined COMMAND...\n", stderr);
		return 2;
	}
	if (!shca_refuse_io_uring() || !shca_refuse_process_vm()) {
		perror("SKIP: seccomp");
		return SKIPPED;
	}
	execvp(argv[1], &argv[1]);
	perror(argv[1]);
	return 127;
}
