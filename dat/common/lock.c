#include "dat/common/lock.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NAP_NS 20000
/* Far longer than any processor keeps a store to itself. */
#define STORES_DRAIN_NS 20000000

static atomic_bool may_bypass;

static bool membarrier(int command)
{
	return !syscall(SYS_membarrier, command, 0, 0);
}

/* ThreadSanitizer sees no order between threads but that of the mutex. */
static void probe(void)
{
	may_bypass = !dlsym(RTLD_DEFAULT, "__tsan_init") &&
		     membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
	dlerror();
}

void shca_dat_fast_init(struct shca_dat_fast_lock *lock)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, probe);
	*lock = (struct shca_dat_fast_lock){ .streak = 0 };
	pthread_mutex_init(&lock->mutex, NULL);
}

/* Taking a lock is no cancellation point, which libc's function is. */
static void nap(long nanoseconds)
{
	struct timespec left = { .tv_nsec = nanoseconds };

	while (syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &left, &left) && errno == EINTR)
		continue;
}

static void close_bypass(struct shca_dat_fast_lock *lock)
{
	int saved = errno;

	lock->bypass = NULL;
	/* The program may have installed a seccomp filter since the probe. */
	if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
		may_bypass = false;
		nap(STORES_DRAIN_NS);
	}
	while (atomic_load_explicit(&lock->inside, memory_order_acquire))
		nap(NAP_NS);
	errno = saved;
}

void shca_dat_fast_enter_by_mutex(struct shca_dat_fast_lock *lock, const void *thread)
{
	pthread_mutex_lock(&lock->mutex);
	if (atomic_load_explicit(&lock->bypass, memory_order_relaxed))
		close_bypass(lock);
	lock->streak = lock->last == thread ? lock->streak + 1 : 1;
	lock->last = thread;
	if (lock->streak != SHCA_DAT_STREAK || !may_bypass)
		return;
	/* A former favourite could be about to write @inside, so there is never a second one. */
	if (!lock->favourite)
		lock->favourite = thread;
	if (lock->favourite == thread)
		atomic_store_explicit(&lock->bypass, thread, memory_order_relaxed);
}
