/*
 * Shows front_handler.c the calls that set a signal's action or a thread's mask. Two detours are
 * enough for libc: signal(), sigset() and their like call sigaction(), and sigprocmask() and
 * siglongjmp() call pthread_sigmask().
 */
#include "provider/preload/wrap_signals.h"

#include <gnu/lib-names.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "provider/preload/detour.h"
#include "provider/preload/front_handler.h"
#include "provider/preload/next.h"

/* glibc keeps the first two real-time signals for itself. */
#define LIBC_SIGNALS (SHCA_SIGNAL_BIT(__SIGRTMIN) | SHCA_SIGNAL_BIT(__SIGRTMIN + 1))

/* What libc's sigaction() calls after its checks. */
static __typeof__(&sigaction) _Atomic libc_sigaction;

static struct shca_signal_action plain_form(const struct sigaction *action)
{
	return (struct shca_signal_action){ action->sa_handler, (unsigned int)action->sa_flags,
					    action->sa_restorer, action->sa_mask.__val[0] };
}

static void insert(int number, struct sigaction *action)
{
	struct shca_signal_action plain = plain_form(action);

	plain.flags |= SHCA_SA_RESTORER; /* libc supplies one where it is needed */
	shca_front_insert(number, &plain);
	action->sa_handler = plain.handler;
	action->sa_flags =
		(int)(plain.flags & ~SHCA_SA_RESTORER) | (action->sa_flags & (int)SHCA_SA_RESTORER);
}

static void take_out(struct sigaction *action)
{
	struct shca_signal_action plain = plain_form(action);

	shca_front_remove(&plain);
	action->sa_handler = plain.handler;
	action->sa_flags = (int)plain.flags;
	action->sa_restorer = plain.restorer;
}

static int on_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	struct sigaction in_front;

	if (number <= 0 || number >= NSIG || SHCA_SIGNAL_BIT(number) & LIBC_SIGNALS)
		return (int)shca_libc_result(-EINVAL);
	if (action) {
		in_front = *action;
		insert(number, &in_front);
	}
	if (libc_sigaction(number, action ? &in_front : NULL, old))
		return -1;
	if (action)
		shca_front_note_action(number);
	if (old)
		take_out(old);
	return 0;
}

static int on_pthread_sigmask(int how, const sigset_t *set, sigset_t *old)
{
	uint64_t signals = set ? set->__val[0] & ~LIBC_SIGNALS : 0;
	struct shca_system_call call = {
		SYS_rt_sigprocmask, { how, set ? (long)&signals : 0, (long)old, sizeof(signals) }
	};
	long result;

	if (!set)
		return (int)-shca_call_kernel(&call);
	/* A handler may run on either side of the system call. */
	shca_front_note_mask(how, signals);
	result = shca_call_kernel(&call);
	shca_front_note_mask(how, signals);
	return (int)-result;
}

/* Linux reads the action before it refuses to set one for SIGKILL. */
static bool is_readable(const struct shca_signal_action *action)
{
	return shca_call_kernel(&(struct shca_system_call){
		       SYS_rt_sigaction, { SIGKILL, (long)action, 0, sizeof(action->mask) } }) !=
	       -EFAULT;
}

static long set_action(struct shca_system_call call,
		       long (*make)(const struct shca_system_call *call))
{
	const struct shca_signal_action *action = (const void *)call.arg[1];
	struct shca_signal_action in_front, *old = (void *)call.arg[2];
	int number = (int)call.arg[0];
	long result;

	if (action && is_readable(action)) {
		in_front = *action;
		shca_front_insert(number, &in_front);
		call.arg[1] = (long)&in_front;
	}
	result = make(&call);
	if (action)
		shca_front_note_action(number);
	if (old && !result)
		shca_front_remove(old);
	return result;
}

long shca_make_signal_call(const struct shca_system_call *call,
			   long (*make)(const struct shca_system_call *call))
{
	long result;

	if (!libc_sigaction)
		return make(call);
	if (call->number == SYS_rt_sigaction)
		return set_action(*call, make);
	result = make(call);
	/* The old mask may have been stored over the new one, so any change is assumed. */
	if (call->arg[1]) {
		shca_front_note_mask(SIG_BLOCK, UINT64_MAX);
		shca_front_note_mask(SIG_UNBLOCK, UINT64_MAX);
	}
	return result;
}

/* ---- Contexts, whose functions set the mask with a system call of their own ---- */

SHCA_EARLY_NEXT(setcontext)
SHCA_EARLY_NEXT(swapcontext)

SHCA_EXPORT int setcontext(const ucontext_t *context)
{
	shca_front_note_mask(SIG_BLOCK, context->uc_sigmask.__val[0]);
	return next_setcontext()(context);
}

/* The call must be a jump, since @old may be resumed more than once. */
SHCA_EXPORT int swapcontext(ucontext_t *restrict old, const ucontext_t *restrict context)
{
	shca_front_note_mask(SIG_BLOCK, context->uc_sigmask.__val[0]);
	return next_swapcontext()(old, context);
}

/* ---- Starting ---- */

/* Another library's hook or a debugger's breakpoint is left alone. */
static bool redirect(void *libc, const char *name, const void *replacement)
{
	void *function = dlsym(libc, name);

	return function && !shca_detour_of(function) && shca_detour(function, replacement);
}

SHCA_EXPORT shca_fault_guard_entry shca_guard_faults;

const struct shca_fault_guard *shca_guard_faults(shca_fault_recovery *recovery)
{
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	bool is_seen;

	libc_sigaction = libc ? (__typeof__(&sigaction))dlsym(libc, "__libc_sigaction") : NULL;
	is_seen = libc_sigaction && redirect(libc, "pthread_sigmask", on_pthread_sigmask) &&
		  redirect(libc, "sigaction", on_sigaction);
	dlerror();
	return is_seen ? shca_front_start(recovery) : NULL;
}
