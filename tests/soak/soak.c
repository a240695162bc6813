/*
 * soak SEED PROCESSES STRIKES: the conductor. It runs under `softhca run`, on a fabric that has no
 * agent yet, and never opens a device itself.
 *
 * A seed repeats the strikes and each worker's dice, but not the way that processes interleave.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/soak/census.h"

/* The seat before this one ends only at a rest, so that some connections last through it all. */
#define FIRST_MORTAL (SHCA_SURVIVORS + 1)
#define NOBODY SHCA_SEATS
#define STRIKES_BETWEEN_FREEZES 50
#define LONGEST_STOP_US 100000
#define SETTLING_US 20000000

enum strike {
	KILL,
	STOP,
	FORK,
	EXEC,
	STRIKE_KINDS
};

struct soak {
	struct shca_crew crew;
	struct shca_board *board;
	uint64_t dice;
	uint32_t struck[STRIKE_KINDS];
};

static void fill_seats(struct soak *soak)
{
	for (uint32_t seat = 0; seat < soak->board->seats; seat++) {
		if (!soak->crew.hand[seat].pid)
			shca_crew_start(&soak->crew, seat);
	}
}

/* They all ask for the agent in the same moment. */
static void start_together(struct soak *soak)
{
	struct shca_wait wait = { 0 };

	fill_seats(soak);
	for (uint32_t seat = 0; seat < soak->board->seats; seat++) {
		while (!soak->board->seat[seat].gathered)
			shca_crew_wait(&soak->crew, &wait, "seat %u to start", seat);
	}
	soak->board->phase = SHCA_PHASE_WORK;
	shca_crew_await_traffic(&soak->crew, NOBODY);
}

/* ---- Strikes ---- */

/* Until it has opened the device, has carried out its orders, and runs. */
static void await_worker(struct soak *soak, uint32_t seat)
{
	const struct shca_hand *hand = &soak->crew.hand[seat];
	struct shca_wait wait = { 0 };

	while (soak->board->seat[seat].life != hand->life || soak->board->seat[seat].order ||
	       hand->resume_at)
		shca_crew_wait(&soak->crew, &wait, "seat %u (pid %d) to be at work", seat,
			       hand->pid);
}

/* However slow the machine is, there is traffic between any two strikes. */
static void await_some_traffic(struct soak *soak)
{
	_Atomic uint64_t *writes = &soak->board->tally[SHCA_TALLY_WRITES];
	uint64_t enough = *writes + 1 + shca_below(&soak->dice, 200);
	struct shca_wait wait = { 0 };

	do
		shca_crew_wait(&soak->crew, &wait, "any traffic");
	while (*writes < enough);
}

static uint32_t draw_mortal(struct soak *soak)
{
	return FIRST_MORTAL + shca_below(&soak->dice, soak->board->seats - FIRST_MORTAL);
}

static void strike(struct soak *soak)
{
	enum strike kind = shca_below(&soak->dice, STRIKE_KINDS);
	uint32_t seat = kind == KILL || kind == EXEC ? draw_mortal(soak)
						     : shca_below(&soak->dice, soak->board->seats);

	await_worker(soak, seat);
	await_some_traffic(soak);
	soak->struck[kind]++;
	if (kind == KILL) {
		shca_crew_kill(&soak->crew, seat);
		shca_crew_start(&soak->crew, seat);
	} else if (kind == STOP) {
		shca_crew_stop(&soak->crew, seat, shca_below(&soak->dice, LONGEST_STOP_US));
	} else if (kind == FORK) {
		soak->board->seat[seat].order = SHCA_ORDER_FORK;
	} else {
		shca_crew_condemn(&soak->crew, seat);
		soak->board->seat[seat].order = SHCA_ORDER_EXEC;
	}
}

/* One worker stays stopped until all the others have shown that they get on without it. */
static void freeze(struct soak *soak)
{
	uint32_t seat = draw_mortal(soak);

	await_worker(soak, seat);
	soak->board->seat[seat].condemned = soak->crew.hand[seat].life;
	shca_crew_stop(&soak->crew, seat, UINT64_MAX / 2);
	shca_crew_await_traffic(&soak->crew, seat);
	shca_crew_kill(&soak->crew, seat);
	shca_crew_start(&soak->crew, seat);
}

/* ---- Rest ---- */

static void come_to_rest(struct soak *soak)
{
	struct shca_wait wait = { 0 };

	for (uint32_t seat = 0; seat < soak->board->seats; seat++)
		await_worker(soak, seat);
	for (uint32_t seat = SHCA_SURVIVORS; seat < soak->board->seats; seat++)
		shca_crew_kill(&soak->crew, seat);
	for (uint32_t seat = 0; seat < SHCA_SURVIVORS; seat++)
		shca_crew_condemn(&soak->crew, seat);
	soak->board->phase = SHCA_PHASE_REST;
	for (uint32_t seat = 0; seat < SHCA_SURVIVORS; seat++) {
		while (!soak->board->seat[seat].resting)
			shca_crew_wait(&soak->crew, &wait, "the last requests of seat %u (pid %d)",
				       seat, soak->crew.hand[seat].pid);
	}
}

static void go_back_to_work(struct soak *soak)
{
	soak->board->phase = SHCA_PHASE_WORK;
	fill_seats(soak);
	shca_crew_await_traffic(&soak->crew, NOBODY);
}

/* What the dead held is given up soon, but not at once. */
static struct shca_census take_baseline(struct soak *soak)
{
	struct shca_census last, now = shca_take_census(&soak->crew);
	struct shca_wait wait = { 0 };

	do {
		last = now;
		usleep(100000);
		shca_crew_wait(&soak->crew, &wait, "the fabric to settle");
		now = shca_take_census(&soak->crew);
	} while (now.held[SHCA_FABRICS_PROCESSES] != SHCA_SURVIVORS ||
		 now.held[SHCA_WORKERS_DESCRIPTORS] != last.held[SHCA_WORKERS_DESCRIPTORS]);
	return now;
}

static void expect_baseline(struct soak *soak, const struct shca_census *baseline)
{
	uint64_t deadline = shca_now_us() + SETTLING_US;
	struct shca_census now = shca_take_census(&soak->crew);

	while (shca_census_growth(baseline, &now) && shca_now_us() < deadline) {
		usleep(20000);
		now = shca_take_census(&soak->crew);
	}
	shca_census_print(baseline, &now);
	if (shca_census_growth(baseline, &now))
		shca_fail("not back at the baseline: %s", shca_census_growth(baseline, &now));
}

/* ---- The acts ---- */

static void weather(struct soak *soak, uint32_t strikes)
{
	struct shca_census baseline;

	come_to_rest(soak);
	baseline = take_baseline(soak);
	go_back_to_work(soak);
	for (uint32_t i = 1; i <= strikes; i++) {
		strike(soak);
		if (i % STRIKES_BETWEEN_FREEZES == 0 || i == strikes)
			freeze(soak);
	}
	printf("%u kills, %u stops, %u forks, %u execs\n", soak->struck[KILL], soak->struck[STOP],
	       soak->struck[FORK], soak->struck[EXEC]);
	come_to_rest(soak);
	expect_baseline(soak, &baseline);
	go_back_to_work(soak);
}

/* Every worker must hear of it, get all its requests back, and go on with the next agent. */
static void kill_the_agent(struct soak *soak)
{
	pid_t agent = shca_take_census(&soak->crew).agent;

	soak->board->phase = SHCA_PHASE_STEADY;
	shca_crew_await_traffic(&soak->crew, NOBODY);
	soak->board->agent_condemned = true;
	for (uint32_t seat = 0; seat < soak->board->seats; seat++)
		shca_crew_condemn(&soak->crew, seat);
	assert_true(agent > 1);
	assert_return_code(kill(agent, SIGKILL), errno);
	shca_crew_await_traffic(&soak->crew, NOBODY);
	assert_int_equal(soak->board->tally[SHCA_TALLY_FATAL_EVENTS], soak->board->seats);
	assert_int_not_equal(shca_take_census(&soak->crew).agent, agent);
	printf("the agent was killed, and all went on with the next\n");
}

static void report(const struct shca_board *board)
{
	static const char *const names[] = { "sends", "writes",	 "reads",   "atomics",
					     "bytes", "regions", "timeouts" };

	for (size_t i = 0; i < SHCA_COUNT(names); i++)
		printf("%" PRIu64 " %s%s", board->tally[i], names[i],
		       i + 1 < SHCA_COUNT(names) ? ", " : "\n");
}

static bool parse(const char *text, uint64_t least, uint64_t most, uint64_t *number)
{
	char *end;

	*number = strtoull(text, &end, 10);
	return *text && !*end && *number >= least && *number <= most;
}

int main(int argc, char **argv)
{
	static struct soak soak;
	uint64_t seats, strikes;

	if (argc != 4 || !parse(argv[1], 0, UINT64_MAX, &soak.dice) ||
	    !parse(argv[2], FIRST_MORTAL + 1, SHCA_SEATS, &seats) ||
	    !parse(argv[3], 0, UINT32_MAX - 1, &strikes)) {
		fprintf(stderr, "usage: soak SEED PROCESSES STRIKES, with %d to %d processes\n",
			FIRST_MORTAL + 1, SHCA_SEATS);
		return 2;
	}
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IONBF, 0);
	shca_crew_init(&soak.crew, seats, soak.dice);
	soak.board = soak.crew.board;
	soak.board->survivors_apart = strikes > 0;

	start_together(&soak);
	if (strikes) {
		weather(&soak, strikes);
		kill_the_agent(&soak);
	}
	for (uint32_t seat = 0; seat < seats; seat++)
		shca_crew_condemn(&soak.crew, seat);
	shca_crew_join(&soak.crew);
	report(soak.board);
	return 0;
}
