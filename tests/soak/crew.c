#include "tests/soak/crew.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define HANG_SECONDS 90

void shca_crew_init(struct shca_crew *crew, uint32_t seats, uint64_t seed)
{
	char self[PATH_MAX - 16] = "";
	struct shca_board *board;

	assert_return_code(readlink("/proc/self/exe", self, sizeof(self) - 1), errno);
	snprintf(crew->program, sizeof(crew->program), "%s_worker", self);
	crew->board_fd = memfd_create("board", 0);
	assert_return_code(ftruncate(crew->board_fd, sizeof(*board)), errno);
	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, crew->board_fd, 0);
	assert_ptr_not_equal(board, MAP_FAILED);
	board->seats = seats;
	board->seed = seed;
	for (size_t i = 0; i < sizeof(board->noise); i++)
		board->noise[i] = shca_draw(&seed);
	crew->board = board;
}

void shca_crew_start(struct shca_crew *crew, uint32_t seat)
{
	struct shca_hand *hand = &crew->hand[seat];
	char number[16];

	snprintf(number, sizeof(number), "%u", seat);
	*hand = (struct shca_hand){ .life = crew->board->seat[seat].life + 1 };
	hand->pid = fork();
	assert_return_code(hand->pid, errno);
	if (hand->pid)
		return;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* If each life has the same addresses, a write that is meant for the last one is noticed.
	 */
	personality(ADDR_NO_RANDOMIZE);
	/* Otherwise freed memory would count as in use. */
	setenv("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0", 1);
	dup2(crew->board_fd, SHCA_BOARD_FD);
	execl(crew->program, crew->program, number, NULL);
	perror(crew->program);
	_exit(EXIT_FAILURE);
}

void shca_crew_condemn(struct shca_crew *crew, uint32_t seat)
{
	crew->board->seat[seat].condemned = crew->hand[seat].life++;
}

static _Noreturn void mourn(uint32_t seat, pid_t pid, int status)
{
	if (WIFSIGNALED(status))
		shca_fail("pid %d, in seat %u, has died: %s", pid, seat,
			  strsignal(WTERMSIG(status)));
	shca_fail("pid %d, in seat %u, has ended with %d", pid, seat, WEXITSTATUS(status));
}

void shca_crew_kill(struct shca_crew *crew, uint32_t seat)
{
	struct shca_hand *hand = &crew->hand[seat];
	int status;

	shca_crew_condemn(crew, seat);
	assert_return_code(kill(hand->pid, SIGKILL), errno);
	assert_int_equal(waitpid(hand->pid, &status, 0), hand->pid);
	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		mourn(seat, hand->pid, status);
	*hand = (struct shca_hand){ .pid = 0 };
}

void shca_crew_stop(struct shca_crew *crew, uint32_t seat, uint64_t duration_us)
{
	assert_return_code(kill(crew->hand[seat].pid, SIGSTOP), errno);
	crew->hand[seat].resume_at = shca_now_us() + duration_us;
}

static void look_after(struct shca_crew *crew, uint32_t seat, uint64_t now)
{
	struct shca_hand *hand = &crew->hand[seat];
	int status;

	if (hand->resume_at && now >= hand->resume_at) {
		assert_return_code(kill(hand->pid, SIGCONT), errno);
		hand->resume_at = 0;
	}
	if (!hand->pid || waitpid(hand->pid, &status, WNOHANG) != hand->pid)
		return;
	if (status || crew->board->phase != SHCA_PHASE_LEAVE)
		mourn(seat, hand->pid, status);
	hand->pid = 0;
}

void shca_crew_wait(struct shca_crew *crew, struct shca_wait *wait, const char *what, ...)
{
	uint64_t now = shca_now_us();
	char text[200];
	va_list args;

	for (uint32_t seat = 0; seat < crew->board->seats; seat++)
		look_after(crew, seat, now);
	if (crew->board->child_failed)
		shca_fail("the child of a worker has failed");
	if (!wait->rounds++)
		wait->deadline_us = now + HANG_SECONDS * 1000000ULL;
	if (now < wait->deadline_us) {
		usleep(1000);
		return;
	}
	va_start(args, what);
	vsnprintf(text, sizeof(text), what, args);
	va_end(args);
	shca_fail("a hang: waited %d s for %s", HANG_SECONDS, text);
}

void shca_crew_join(struct shca_crew *crew)
{
	struct shca_wait wait = { 0 };

	crew->board->phase = SHCA_PHASE_LEAVE;
	for (uint32_t seat = 0; seat < crew->board->seats; seat++) {
		while (crew->hand[seat].pid)
			shca_crew_wait(crew, &wait, "seat %u to leave", seat);
	}
}

static bool is_connected(const struct shca_crew *crew, uint32_t lender, uint32_t borrower)
{
	return crew->board->seat[lender].to[borrower].ready ==
	       shca_stamp(crew->hand[lender].life, crew->hand[borrower].life);
}

void shca_crew_await_traffic(struct shca_crew *crew, uint32_t spared)
{
	static uint64_t before[SHCA_SEATS * SHCA_SEATS];
	const uint32_t seats = crew->board->seats;
	struct shca_wait wait = { 0 };

	for (uint32_t pair = 0; pair < 2 * seats * seats; pair++) {
		uint32_t lender = pair / seats % seats, borrower = pair % seats;
		_Atomic uint64_t *rounds = &crew->board->seat[lender].to[borrower].rounds;

		if (!shca_are_peers(crew->board, lender, borrower) || lender == spared ||
		    borrower == spared)
			continue;
		while (!is_connected(crew, lender, borrower))
			shca_crew_wait(crew, &wait, "seat %u (pid %d) to connect to seat %u",
				       lender, crew->hand[lender].pid, borrower);
		/* The first pass only takes note. Two rounds on, one has begun after that. */
		if (pair < seats * seats) {
			before[pair] = *rounds;
			continue;
		}
		while (*rounds < before[pair - seats * seats] + 2)
			shca_crew_wait(
				crew, &wait,
				"seat %u (pid %d) to get its window back from seat %u (pid %d)",
				lender, crew->hand[lender].pid, borrower, crew->hand[borrower].pid);
	}
}
