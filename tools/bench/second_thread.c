/* Preloaded into a stock program, this gives it a second thread, as real programs have. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

static void *rest(void *argument)
{
	pause();
	return argument;
}

__attribute__((constructor)) static void start_thread(void)
{
	sigset_t all, before;
	pthread_t thread;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	if (pthread_create(&thread, NULL, rest, NULL))
		abort();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}
