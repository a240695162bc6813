/*
 * The conductor's hold on its workers: starting, signalling and waiting for them.
 *
 * Ownership: workers die with the conductor.
 * Threads:   one. Whatever waits here fails the soak if a worker ends without having been struck,
 *            or if the wait is so long that it must be a hang.
 */
#ifndef SHCA_TESTS_SOAK_CREW_H
#define SHCA_TESTS_SOAK_CREW_H

#include <limits.h>
#include <sys/types.h>

#include "tests/soak/board.h"

struct shca_crew {
	struct shca_board *board;
	int board_fd;
	char program[PATH_MAX];
	struct shca_hand {
		pid_t pid;	    /* 0 while the seat is empty */
		uint32_t life;	    /* that it has, or will have once it has started */
		uint64_t resume_at; /* 0 unless it is stopped */
	} hand[SHCA_SEATS];
};

void shca_crew_init(struct shca_crew *crew, uint32_t seats, uint64_t seed);
void shca_crew_start(struct shca_crew *crew, uint32_t seat);
/* Lets requests to the present life of @seat fail from now on, and expects another life there. */
void shca_crew_condemn(struct shca_crew *crew, uint32_t seat);
void shca_crew_kill(struct shca_crew *crew, uint32_t seat);
/* It goes on during a later wait. */
void shca_crew_stop(struct shca_crew *crew, uint32_t seat, uint64_t duration_us);
/* Every worker must end with success. */
void shca_crew_join(struct shca_crew *crew);

/* As shca_keep_waiting(). */
void shca_crew_wait(struct shca_crew *crew, struct shca_wait *wait, const char *what, ...)
	__attribute__((format(printf, 3, 4)));
/* Waits until all but the seat @spared have had a window checked by each other, from now on. */
void shca_crew_await_traffic(struct shca_crew *crew, uint32_t spared);

#endif
