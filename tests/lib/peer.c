#include "tests/lib/peer.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int destroy_peer(void *object)
{
	struct shca_peer *peer = object;

	if (peer->pid > 0) {
		kill(peer->pid, SIGKILL);
		waitpid(peer->pid, NULL, 0);
	}
	close(peer->socket);
	free(peer);
	return 0;
}

static _Noreturn void be_child(const struct shca_fixture *inherited, shca_peer_main *run,
			       struct shca_peer *parent)
{
	static const int caught_by_cmocka[] = { SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS };
	struct shca_fixture f = {
		.a = { .fixture = &f, .setup = inherited->a.setup },
		.b = { .fixture = &f, .setup = inherited->b.setup },
		.row = inherited->row,
	};

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A failure must end this process, and not go on to its copy of the remaining tests. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	setvbuf(stdout, NULL, _IONBF, 0);
	for (size_t i = 0; i < SHCA_COUNT(caught_by_cmocka); i++)
		signal(caught_by_cmocka[i], SIG_DFL);

	run(&f, parent);
	_exit(shca_release_all(&f) ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct shca_peer *shca_fork(struct shca_fixture *f, shca_peer_main *run)
{
	struct shca_peer *peer = shca_own_with(f, calloc(1, sizeof(*peer)), destroy_peer, "fork");
	int sockets[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets), 0);
	fflush(NULL);
	peer->pid = fork();
	assert_true(peer->pid >= 0);
	close(sockets[peer->pid ? 1 : 0]);
	peer->socket = sockets[peer->pid ? 0 : 1];
	if (peer->pid == 0)
		be_child(f, run, peer);
	return peer;
}

void shca_tell(struct shca_peer *peer, const void *data, size_t length)
{
	if (send(peer->socket, data, length, MSG_NOSIGNAL) != (ssize_t)length)
		shca_fail("the other process has gone");
}

void shca_hear(struct shca_peer *peer, void *data, size_t length)
{
	if (recv(peer->socket, data, length, MSG_WAITALL) != (ssize_t)length)
		shca_fail("the other process has gone");
}

void shca_meet(struct shca_peer *peer)
{
	char token = 0;

	shca_tell(peer, &token, 1);
	shca_hear(peer, &token, 1);
}

void shca_swap_addresses(struct shca_end *end, struct shca_peer *peer)
{
	shca_open_end(end);
	shca_tell(peer, &end->self, sizeof(end->self));
	shca_hear(peer, &end->peer, sizeof(end->peer));
}

void shca_connect_to(struct shca_end *end, struct shca_peer *peer)
{
	shca_swap_addresses(end, peer);
	shca_bring_up(end, IBV_QPS_RTS);
	shca_meet(peer);
}

static int await_change(struct shca_peer *peer, int options)
{
	int status;

	assert_true(peer->pid > 0);
	assert_int_equal(waitpid(peer->pid, &status, options), peer->pid);
	if (WIFEXITED(status) || WIFSIGNALED(status))
		peer->pid = 0;
	return status;
}

static int signal_and_await(struct shca_peer *peer, int signal_number, int options)
{
	assert_true(peer->pid > 0);
	assert_int_equal(kill(peer->pid, signal_number), 0);
	return await_change(peer, options);
}

void shca_join(struct shca_peer *peer)
{
	int status = await_change(peer, 0);

	if (WIFSIGNALED(status))
		shca_fail("the peer died: %s", strsignal(WTERMSIG(status)));
	assert_int_equal(WEXITSTATUS(status), EXIT_SUCCESS);
}

void shca_kill(struct shca_peer *peer)
{
	int status = signal_and_await(peer, SIGKILL, 0);

	if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGKILL)
		shca_fail("the peer had ended before it was killed, with status %#x", status);
}

void shca_stop(struct shca_peer *peer)
{
	assert_true(WIFSTOPPED(signal_and_await(peer, SIGSTOP, WUNTRACED)));
}

void shca_resume(struct shca_peer *peer)
{
	assert_true(peer->pid > 0);
	assert_int_equal(kill(peer->pid, SIGCONT), 0);
}

void shca_passive_peer(struct shca_fixture *f, struct shca_peer *parent)
{
	shca_connect_to(&f->b, parent);
	shca_meet(parent);
}
