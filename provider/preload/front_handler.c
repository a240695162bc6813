#include "provider/preload/front_handler.h"

#include <sys/syscall.h>
#include <ucontext.h>

#include "emulator/control/memory_watch.h"

#define CALL(number, ...) shca_call_kernel(&(struct shca_system_call){ number, { __VA_ARGS__ } })

/* The return from a handler unblocks signals unseen, so a thread asks again after so many uses. */
#define USES_BETWEEN_LOOKS 255

/* The mask under a cover. No function of libc sets it, since it has libc's own signals. */
#define COVER_MASK ~(SHCA_FAULT_SIGNALS | SHCA_SIGNAL_BIT(SIGKILL) | SHCA_SIGNAL_BIT(SIGSTOP))

static shca_fault_recovery *_Atomic recover;
/* Changes with the action for SIGSEGV or SIGBUS, and is never 0. */
static _Atomic uint64_t generation = 1;
/* A handler has found no entry point, and so runs unseen. */
static _Atomic bool has_unseen_handler;

static _Thread_local __attribute__((tls_model("initial-exec"))) volatile struct {
	uint64_t covered_in;  /* the generation in which a fault would reach the handler, or 0 */
	uint64_t in_front_in; /* the generation in which the handler was found in front */
	uint8_t uses_left;    /* until a thread that is not covered asks again */
	bool is_adopted;
	bool has_begun_cover;
	bool has_given_back;
} this_thread;

static bool is_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS;
}

static bool exchange_action(int number, const struct shca_signal_action *action,
			    struct shca_signal_action *old)
{
	return !CALL(SYS_rt_sigaction, number, (long)action, (long)old, sizeof(old->mask));
}

/* Returns the mask as it was. */
static uint64_t change_mask(int how, uint64_t signals)
{
	uint64_t before = UINT64_MAX;

	CALL(SYS_rt_sigprocmask, how, (long)&signals, (long)&before, sizeof(signals));
	return before;
}

/* ---- Entry points ---- */

/*
 * What an entry point stands for is one word: the program's handler, and in the top byte those of
 * its flags that the kernel may not get.
 */
#define ENTRIES 64
#define HANDLER_BITS ((1ULL << 56) - 1)
#define IN_USE (1ULL << 56)
#define HAS_INFO (1ULL << 57)
#define RESETS (1ULL << 58)
#define LACKS_RESTORER (1ULL << 59)
#define LACKS_CONTEXT (1ULL << 60)

static _Atomic uint64_t meanings[ENTRIES];

static void handle(int number, siginfo_t *info, void *context, unsigned int entry);

/* clang-format off */
#define EIGHT(each, high)                                                                          \
	each(high##0) each(high##1) each(high##2) each(high##3)                                    \
	each(high##4) each(high##5) each(high##6) each(high##7)
#define EACH_ENTRY(each)                                                                           \
	EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03)                            \
	EIGHT(each, 04) EIGHT(each, 05) EIGHT(each, 06) EIGHT(each, 07)
#define DEFINE_ENTRY(octal)                                                                        \
	static void enter_##octal(int number, siginfo_t *info, void *context)                      \
	{                                                                                          \
		handle(number, info, context, octal);                                              \
	}
#define NAME_ENTRY(octal) enter_##octal,

EACH_ENTRY(DEFINE_ENTRY)

static void *const entries[ENTRIES] = { EACH_ENTRY(NAME_ENTRY) };
/* clang-format on */

/* Returns NULL if all entry points stand for something else. */
static void *entry_for(uint64_t meaning)
{
	for (size_t i = 0; i < ENTRIES; i++) {
		uint64_t found = 0;

		if (atomic_compare_exchange_strong(&meanings[i], &found, meaning) ||
		    found == meaning)
			return entries[i];
	}
	return NULL;
}

/* Returns 0 if @handler is no entry point. */
static uint64_t meaning_of(const void *handler)
{
	for (size_t i = 0; i < ENTRIES; i++)
		if (entries[i] == handler)
			return atomic_load(&meanings[i]);
	return 0;
}

#ifdef __x86_64__
/* No handler runs without a restorer here. Unwinders know one by exactly these instructions. */
extern char shca_return_from_signal[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
	".globl shca_return_from_signal\n"
	".hidden shca_return_from_signal\n"
	"nop\n"
	"shca_return_from_signal: movq $15, %rax\n"
	"syscall\n"
	".popsection");
static void *const spare_restorer = shca_return_from_signal;
/* The flags without which a handler gets no context. */
#define CONTEXT_FLAGS 0UL
#else
static void *const spare_restorer = NULL;
#define CONTEXT_FLAGS ((unsigned long)SA_SIGINFO)
#endif

static void insert_for_fault(struct shca_signal_action *action)
{
	bool lacks_restorer = spare_restorer && !(action->flags & SHCA_SA_RESTORER);
	void *entry = entry_for((uintptr_t)action->handler | IN_USE |
				(action->flags & SA_SIGINFO ? HAS_INFO : 0) |
				(action->flags & SA_RESETHAND ? RESETS : 0) |
				(lacks_restorer ? LACKS_RESTORER : 0));

	if (!entry)
		return;
	action->handler = entry;
	action->flags = (action->flags | SA_SIGINFO) & ~(unsigned long)SA_RESETHAND;
	if (lacks_restorer) {
		action->flags |= SHCA_SA_RESTORER;
		action->restorer = spare_restorer;
	}
}

/* SA_RESETHAND resets only the handler, so a flag that was added to it would show afterwards. */
static void insert_for_other(struct shca_signal_action *action)
{
	bool lacks_context = action->flags & SA_RESETHAND && CONTEXT_FLAGS & ~action->flags;
	void *entry = entry_for((uintptr_t)action->handler | IN_USE |
				(action->flags & SA_SIGINFO ? HAS_INFO : 0) |
				(lacks_context ? LACKS_CONTEXT : 0));

	if (entry) {
		action->handler = entry;
		action->flags |= lacks_context ? 0 : CONTEXT_FLAGS;
		return;
	}
	atomic_store(&has_unseen_handler, true);
	atomic_fetch_add(&generation, 1);
}

void shca_front_insert(int number, struct shca_signal_action *action)
{
	if (!recover || action->handler == SIG_IGN || (uintptr_t)action->handler > HANDLER_BITS ||
	    meaning_of(action->handler))
		return;
	if (is_fault(number))
		insert_for_fault(action);
	else if (action->handler != SIG_DFL)
		insert_for_other(action);
}

void shca_front_remove(struct shca_signal_action *action)
{
	uint64_t meaning = meaning_of(action->handler);

	if (!meaning)
		return;
	action->handler = (void *)(meaning & HANDLER_BITS);
	if (!(meaning & HAS_INFO))
		action->flags &= ~(unsigned long)SA_SIGINFO;
	if (meaning & RESETS)
		action->flags |= SA_RESETHAND;
	if (meaning & LACKS_RESTORER) {
		action->flags &= ~SHCA_SA_RESTORER;
		action->restorer = NULL;
	}
}

/* ---- The handler ---- */

static bool was_sent(const siginfo_t *info)
{
	return info->si_code <= 0 || (info->si_signo == SIGBUS && info->si_code == BUS_MCEERR_AO);
}

/* The signal comes again as the handler returns, so a core dump shows where it first came. */
static SHCA_COLD void take_default_action(int number, siginfo_t *info, ucontext_t *context)
{
	long process = CALL(SYS_getpid, 0), thread = CALL(SYS_gettid, 0);

	change_mask(SIG_BLOCK, UINT64_MAX);
	exchange_action(number, &(struct shca_signal_action){ .handler = SIG_DFL }, NULL);
	shca_front_note_action(number);
	context->uc_sigmask.__val[0] &= ~SHCA_SIGNAL_BIT(number);
	if (CALL(SYS_rt_tgsigqueueinfo, process, thread, number, (long)info))
		CALL(SYS_tgkill, process, thread, number);
}

/*
 * Makes the signal pending again, and has the thread block it. Linux lets a thread keep the
 * sender's details only if it names itself, which for rt_sigqueueinfo means its process.
 */
static SHCA_COLD void give_back(int number, siginfo_t *info, ucontext_t *context)
{
	long process = CALL(SYS_getpid, 0), thread = CALL(SYS_gettid, 0);

	change_mask(SIG_BLOCK, SHCA_FAULT_SIGNALS);
	context->uc_sigmask.__val[0] |= SHCA_FAULT_SIGNALS;
	this_thread.has_given_back = true;
	if (info->si_code == SI_TKILL)
		CALL(SYS_rt_tgsigqueueinfo, process, thread, number, (long)info);
	else if (CALL(SYS_rt_sigqueueinfo, thread, number, (long)info))
		CALL(SYS_kill, process, number);
}

/* Has the signal come only because softhca has unblocked it? */
static bool is_uninvited(const ucontext_t *context)
{
	return this_thread.is_adopted ||
	       (this_thread.has_begun_cover && context->uc_sigmask.__val[0] == COVER_MASK);
}

/* Does what SA_RESETHAND asks for. Returns false if another thread's signal has done so first. */
static SHCA_COLD bool reset_action(int number)
{
	struct shca_signal_action action = { 0 };

	exchange_action(number, NULL, &action);
	shca_front_remove(&action);
	if (action.handler == SIG_DFL)
		return false;
	if (action.flags & SA_RESETHAND) {
		action.handler = SIG_DFL;
		shca_front_insert(number, &action);
		exchange_action(number, &action, NULL);
		shca_front_note_action(number);
	}
	return true;
}

/* It ends by jumping to the program's handler, whose backtraces thus show no frame of softhca's. */
static __attribute__((noinline)) void handle(int number, siginfo_t *info, void *context,
					     unsigned int entry)
{
	uint64_t meaning = atomic_load(&meanings[entry]);
	void (*handler)(int, siginfo_t *, void *) = (void *)(meaning & HANDLER_BITS);
	bool uninvited = is_fault(number) && is_uninvited(context);

	if (!(meaning & LACKS_CONTEXT) && recover(context, is_fault(number) && !was_sent(info)))
		return;
	this_thread.covered_in = 0;
	if (uninvited && was_sent(info))
		give_back(number, info, context);
	else if (uninvited || !handler || (meaning & RESETS && !reset_action(number)))
		take_default_action(number, info, context);
	else
		handler(number, info, context);
}

/* ---- What a thread knows ---- */

/*
 * These two only make threads ask the kernel again. The caller may be a child of vfork(), which
 * shares this memory but has a mask and actions of its own.
 */
void shca_front_note_action(int number)
{
	if (is_fault(number))
		atomic_fetch_add(&generation, 1);
}

void shca_front_note_mask(int how, uint64_t signals)
{
	if (how != SIG_UNBLOCK && signals & SHCA_FAULT_SIGNALS)
		this_thread.covered_in = 0;
	else if (how != SIG_BLOCK)
		this_thread.uses_left = 0;
}

static bool has_entry(int number)
{
	struct shca_signal_action action = { 0 };

	return exchange_action(number, NULL, &action) && meaning_of(action.handler);
}

static bool is_in_front(uint64_t now)
{
	if (this_thread.in_front_in != now && has_entry(SIGSEGV) && has_entry(SIGBUS))
		this_thread.in_front_in = now;
	return this_thread.in_front_in == now;
}

static bool takes_faults(void)
{
	uint64_t pending = 0;

	if (!(change_mask(SIG_BLOCK, 0) & SHCA_FAULT_SIGNALS))
		return true;
	if (!this_thread.is_adopted || CALL(SYS_rt_sigpending, (long)&pending, sizeof(pending)) ||
	    pending & SHCA_FAULT_SIGNALS)
		return false;
	change_mask(SIG_UNBLOCK, SHCA_FAULT_SIGNALS);
	return !(change_mask(SIG_BLOCK, 0) & SHCA_FAULT_SIGNALS);
}

static __attribute__((noinline)) bool look_again(void)
{
	uint64_t now = atomic_load(&generation);

	if (this_thread.uses_left) {
		this_thread.uses_left--;
		return false;
	}
	if (atomic_load(&has_unseen_handler) || !is_in_front(now) || !takes_faults()) {
		this_thread.uses_left = USES_BETWEEN_LOOKS;
		return false;
	}
	this_thread.covered_in = now;
	return true;
}

static bool covers_thread(void)
{
	return shca_likely(this_thread.covered_in == shca_load_relaxed(&generation)) ||
	       look_again();
}

static void end_cover(uint64_t mask)
{
	CALL(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof(mask));
	this_thread.has_begun_cover = false;
}

/* A signal that is pending comes at once, and leaves the thread blocking it. */
static bool begin_cover(uint64_t *mask)
{
	if (!is_in_front(atomic_load(&generation)))
		return false;
	this_thread.has_given_back = false;
	this_thread.has_begun_cover = true;
	*mask = change_mask(SIG_SETMASK, COVER_MASK);
	if (!this_thread.has_given_back)
		return true;
	end_cover(*mask);
	return false;
}

/* The thread unblocks faults only when it first needs to. */
static void adopt_thread(void)
{
	this_thread.is_adopted = true;
}

/* ---- Starting ---- */

static bool are_equal(const struct shca_signal_action *a, const struct shca_signal_action *b)
{
	return a->handler == b->handler && a->flags == b->flags && a->mask == b->mask;
}

/* If another thread has set an action in between, that one is put back. */
static void step_in_front(int number)
{
	struct shca_signal_action expected = { 0 }, wanted, found = { 0 };

	exchange_action(number, NULL, &expected);
	wanted = expected;
	shca_front_insert(number, &wanted);
	if (are_equal(&wanted, &expected))
		return;
	while (exchange_action(number, &wanted, &found) && !are_equal(&found, &expected)) {
		expected = wanted;
		wanted = found;
		shca_front_insert(number, &wanted);
	}
}

const struct shca_fault_guard *shca_front_start(shca_fault_recovery *recovery)
{
	static const struct shca_fault_guard guard = { covers_thread, begin_cover, end_cover,
						       adopt_thread };

	recover = recovery;
	for (int number = 1; number < NSIG; number++)
		step_in_front(number);
	return &guard;
}
