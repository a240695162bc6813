/*
 * last_reply server|client ADDRESS FATE
 *
 * A ping-pong of sends, in which the server meets its FATE straight after it has polled the last
 * one, and does not reply: `kill`, `stop` or `sleep`. The client's send must succeed all the same.
 * For `kill` it first sends more, so that the server dies with unread input.
 */
#include <rdma/rdma_verbs.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "tests/net/require.h"

#define ROUNDS 1000
/* About as long as the server takes to poll a message. */
#define PAUSE_NS 50000

static void post_receive(struct rdma_cm_id *id)
{
	REQUIRE(!rdma_post_recvv(id, NULL, NULL, 0));
}

static void post_send(struct rdma_cm_id *id)
{
	REQUIRE(!rdma_post_sendv(id, NULL, NULL, 0, IBV_SEND_SIGNALED));
}

static void spin_for_success(struct ibv_cq *cq)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) != 1)
		;
	if (wc.status)
		printf("%s\n", ibv_wc_status_str(wc.status));
	REQUIRE(wc.status == IBV_WC_SUCCESS);
}

static void serve(struct rdma_cm_id *listener, const char *fate)
{
	struct rdma_cm_id *id;

	REQUIRE(!rdma_listen(listener, 1) && !rdma_get_request(listener, &id));
	post_receive(id);
	REQUIRE(!rdma_accept(id, NULL));
	for (int round = 0; round < ROUNDS; round++) {
		spin_for_success(id->recv_cq);
		post_receive(id);
		post_send(id);
		spin_for_success(id->send_cq);
	}
	spin_for_success(id->recv_cq);
	if (strcmp(fate, "sleep") != 0)
		raise(strcmp(fate, "kill") == 0 ? SIGKILL : SIGSTOP);
	pause();
}

static void call(struct rdma_cm_id *id, bool sends_more)
{
	REQUIRE(!rdma_connect(id, NULL));
	for (int round = 0; round < ROUNDS; round++) {
		post_receive(id);
		post_send(id);
		spin_for_success(id->send_cq);
		spin_for_success(id->recv_cq);
	}
	post_send(id);
	if (sends_more) {
		nanosleep(&(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
		post_send(id);
	}
	spin_for_success(id->send_cq);
	puts("the last send has succeeded");
}

int main(int argc, char **argv)
{
	bool serves = argc == 4 && strcmp(argv[1], "server") == 0;
	struct rdma_addrinfo *address,
		hints = { .ai_flags = serves ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = { .cap = { 2, 2, 1, 1, 0 }, .qp_type = IBV_QPT_RC };
	struct rdma_cm_id *id;

	setlinebuf(stdout);
	REQUIRE(argc == 4 && !rdma_getaddrinfo(argv[2], "7471", &hints, &address));
	REQUIRE(!rdma_create_ep(&id, address, NULL, &attr));
	rdma_freeaddrinfo(address);
	if (serves)
		serve(id, argv[3]);
	else
		call(id, strcmp(argv[3], "kill") == 0);
	return 0;
}
