/* The strikes that a worker has to carry out itself: fork and exec. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/soak/area.h"

static struct shca_board *board_of_child;

static _Noreturn void start_afresh(const struct shca_worker *worker)
{
	execv(worker->argv[0], worker->argv);
	shca_fail("exec: %s", strerror(errno));
}

/* A child may outlive its parent, and then nobody sees how it ends. */
static void report_failure(int number)
{
	board_of_child->child_failed = true;
	signal(number, SIG_DFL);
	raise(number);
}

static void use_the_device(void)
{
	struct shca_fixture f = { .row = NULL };

	shca_init_end(&f.a, &f);
	shca_init_end(&f.b, &f);
	shca_pair(&f, IBV_QPT_RC);
	shca_assert_delivers(&f.a, &f.b);
}

static _Noreturn void be_child(struct shca_board *board, uint64_t dice)
{
	board_of_child = board;
	signal(SIGABRT, report_failure);
	signal(SIGSEGV, report_failure);
	signal(SIGBUS, report_failure);
	shca_areas_scribble();
	if (shca_below(&dice, 2))
		use_the_device();
	if (shca_below(&dice, 2))
		execlp("true", "true", NULL);
	_exit(EXIT_SUCCESS);
}

void shca_obey(struct shca_worker *worker, uint64_t *dice)
{
	enum shca_order order = worker->seat->order;
	uint64_t childs_dice;
	pid_t child;

	if (order == SHCA_ORDER_EXEC)
		start_afresh(worker);
	if (order != SHCA_ORDER_FORK)
		return;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	childs_dice = shca_draw(dice);
	child = fork();
	assert_return_code(child, errno);
	if (!child)
		be_child(worker->board, childs_dice);
	worker->seat->order = SHCA_ORDER_NONE;
}

static void *await_orders(void *argument)
{
	struct shca_worker *worker = argument;
	uint64_t dice = worker->board->seed + worker->index;

	for (;;) {
		usleep(3000);
		shca_obey(worker, &dice);
	}
	return NULL;
}

void shca_obey_in_a_thread(struct shca_worker *worker)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, await_orders, worker), 0);
	pthread_detach(thread);
}
