/*
 * Keeps a thread at hand for handovers (see emulator/device/handover.h) in a program that does not
 * poll while requests come in.
 *
 * Threads: see each function. The caller holds no lock.
 */
#ifndef SHCA_RUNTIME_ATTEND_H
#define SHCA_RUNTIME_ATTEND_H

#include "emulator/device/proc.h"

/*
 * Any thread that has posted an RDMA write. A program may next spin on its memory for the reply. If
 * replies have been coming at once, this waits for one for as long as a system call would take.
 */
void shca_attend_reply(struct shca_proc *proc);

/*
 * The library thread. Takes offers for a short while if a requester has asked for that, and the
 * thread has a core that nothing else wants. Returns true if it is to be called again at once.
 */
bool shca_attend_stream(struct shca_proc *proc);

#endif
