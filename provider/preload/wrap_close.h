/* For the wrapper of syscall(). Threads: any. */
#ifndef SHCA_PRELOAD_WRAP_CLOSE_H
#define SHCA_PRELOAD_WRAP_CLOSE_H

/* Counts the system call @number, which has just returned, if it is one that closes. */
void shca_count_if_closing(long number);

#endif
