/* Seccomp filters like those of container runtimes. They bind every thread, and every child. */
#ifndef SHCA_TESTS_REFUSE_H
#define SHCA_TESTS_REFUSE_H

#include <stdbool.h>

/* From now on those system calls fail with EPERM. They return false if there is no seccomp. */
bool shca_refuse_io_uring(void);
bool shca_refuse_process_vm(void);

#endif
