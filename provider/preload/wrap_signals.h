/* For the wrapper of syscall(). Threads: any, also in a signal handler. */
#ifndef SHCA_PRELOAD_WRAP_SIGNALS_H
#define SHCA_PRELOAD_WRAP_SIGNALS_H

#include "emulator/control/memory_watch.h"

/* Has @make make @call, which is rt_sigaction or rt_sigprocmask. Both return as syscall() does. */
long shca_make_signal_call(const struct shca_system_call *call,
			   long (*make)(const struct shca_system_call *call));

#endif
