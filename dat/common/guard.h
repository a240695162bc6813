/* Holding a mutex until the end of a block, however the block is left. */
#ifndef SHCA_DAT_GUARD_H
#define SHCA_DAT_GUARD_H

#include <pthread.h>

static inline pthread_mutex_t *shca_dat_guard_enter(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

static inline void shca_dat_guard_leave(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

#define SHCA_DAT_GUARD_NAME(line) SHCA_DAT_GUARD_PASTE(line)
#define SHCA_DAT_GUARD_PASTE(line) guard_##line

#define shca_dat_guard(mutex)                                                                      \
	pthread_mutex_t *SHCA_DAT_GUARD_NAME(__LINE__)                                             \
		__attribute__((cleanup(shca_dat_guard_leave), unused)) =                           \
			shca_dat_guard_enter(mutex)

#endif
