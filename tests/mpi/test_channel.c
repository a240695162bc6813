/* The channel as a libfabric program sees it, where MPI's tests do not reach. */
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define PATIENCE 30000 /* milliseconds */
#define DEPTH 8
#define ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

struct side {
	struct fid_eq *eq;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	void *descriptor;
	char memory[256];
};

struct fixture {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_pep *listener;
	struct sockaddr_in6 address;
	struct side client;
	struct side server;
};

struct event {
	struct fid *fid;
	struct fi_info *info;
	char data[32];
};

#define ok(call) assert_int_equal(call, 0)

static struct fi_info *make_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = FI_MSG | FI_RMA;
	hints->mode = FI_RX_CQ_DATA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->tx_attr->size = hints->rx_attr->size = DEPTH;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
	return hints;
}

/* Frees @hints. */
static int ask(struct fi_info *hints, struct fi_info **info)
{
	int err = fi_getinfo(FI_VERSION(1, 9), NULL, NULL, 0, hints, info);

	fi_freeinfo(hints);
	return err;
}

static void open_side(struct fixture *f, struct side *side)
{
	struct fi_eq_attr eq = { .wait_obj = FI_WAIT_FD };
	struct fi_cq_attr cq = { .wait_obj = FI_WAIT_FD, .format = FI_CQ_FORMAT_DATA };

	ok(fi_eq_open(f->fabric, &eq, &side->eq, NULL));
	ok(fi_cq_open(f->domain, &cq, &side->cq, NULL));
	ok(fi_mr_reg(f->domain, side->memory, sizeof(side->memory), ACCESS, 0, 0, 0, &side->mr,
		     NULL));
	side->descriptor = fi_mr_desc(side->mr);
}

static void open_ep(struct fixture *f, struct side *side, struct fi_info *info)
{
	if (side->ep)
		ok(fi_close(&side->ep->fid));
	ok(fi_endpoint(f->domain, info, &side->ep, NULL));
	ok(fi_ep_bind(side->ep, &side->eq->fid, 0));
	ok(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV));
	ok(fi_enable(side->ep));
}

static struct event await_event(struct side *side, uint32_t expected)
{
	struct event event = { 0 };
	uint32_t kind;

	assert_true(fi_eq_sread(side->eq, &kind, &event, sizeof(event), PATIENCE, 0) > 0);
	assert_int_equal(kind, expected);
	return event;
}

static struct fi_eq_err_entry await_refusal(struct side *side)
{
	struct fi_eq_err_entry error = { 0 };
	struct event event;
	uint32_t kind;

	assert_int_equal(fi_eq_sread(side->eq, &kind, &event, sizeof(event), PATIENCE, 0),
			 -FI_EAVAIL);
	assert_int_equal(fi_eq_readerr(side->eq, &error, 0), sizeof(error));
	assert_int_equal(error.err, FI_ECONNREFUSED);
	assert_ptr_equal(error.fid, &side->ep->fid);
	return error;
}

static struct fi_cq_data_entry await_completion(struct side *side)
{
	struct fi_cq_data_entry entry;

	assert_int_equal(fi_cq_sread(side->cq, &entry, 1, NULL, PATIENCE), 1);
	return entry;
}

static struct fi_cq_err_entry await_error(struct side *side)
{
	struct fi_cq_err_entry error = { 0 };
	struct fi_cq_data_entry entry;

	assert_int_equal(fi_cq_sread(side->cq, &entry, 1, NULL, PATIENCE), -FI_EAVAIL);
	assert_int_equal(fi_cq_readerr(side->cq, &error, 0), 1);
	return error;
}

static void post_receive(struct side *side)
{
	ok(fi_recv(side->ep, side->memory, 64, side->descriptor, 0, side));
}

static int listening(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));
	size_t size = sizeof(f->address);

	ok(ask(make_hints(), &f->info));
	assert_string_equal(f->info->fabric_attr->prov_name, "dat");
	ok(fi_fabric(f->info->fabric_attr, &f->fabric, NULL));
	ok(fi_domain(f->fabric, f->info, &f->domain, NULL));
	open_side(f, &f->client);
	open_side(f, &f->server);
	ok(fi_passive_ep(f->fabric, f->info, &f->listener, NULL));
	ok(fi_pep_bind(f->listener, &f->server.eq->fid, 0));
	ok(fi_listen(f->listener));
	ok(fi_getname(&f->listener->fid, &f->address, &size));
	open_ep(f, &f->client, f->info);
	return 0;
}

static int connected(void **state)
{
	listening(state);

	struct fixture *f = *state;

	ok(fi_connect(f->client.ep, &f->address, "knock", 6));

	struct event request = await_event(&f->server, FI_CONNREQ);

	assert_string_equal(request.data, "knock");
	open_ep(f, &f->server, request.info);
	fi_freeinfo(request.info);
	ok(fi_accept(f->server.ep, "enter", 6));
	assert_string_equal(await_event(&f->client, FI_CONNECTED).data, "enter");
	await_event(&f->server, FI_CONNECTED);
	return 0;
}

static void close_side(struct side *side)
{
	if (side->ep)
		ok(fi_close(&side->ep->fid));
	ok(fi_close(&side->mr->fid));
	ok(fi_close(&side->cq->fid));
	ok(fi_close(&side->eq->fid));
}

static int close_all(void **state)
{
	struct fixture *f = *state;

	assert_int_equal(fi_close(&f->domain->fid), -FI_EBUSY);
	if (f->listener)
		ok(fi_close(&f->listener->fid));
	close_side(&f->client);
	close_side(&f->server);
	ok(fi_close(&f->domain->fid));
	ok(fi_close(&f->fabric->fid));
	fi_freeinfo(f->info);
	free(f);
	return 0;
}

static void hints_beyond_the_adapter_find_nothing(void **state)
{
	struct fixture *f = *state;
	struct fi_info *hints = make_hints(), *info;

	hints->ep_attr->max_msg_size = f->info->ep_attr->max_msg_size + 1;
	assert_int_equal(ask(hints, &info), -FI_ENODATA);
	hints = make_hints();
	hints->domain_attr->mr_mode &= ~FI_MR_LOCAL;
	assert_int_equal(ask(hints, &info), -FI_ENODATA);
}

static void a_reject_carries_its_data_and_is_final_the_100th_time(void **state)
{
	struct fixture *f = *state;

	for (int attempt = 0; attempt < 100; attempt++) {
		open_ep(f, &f->client, f->info);
		ok(fi_connect(f->client.ep, &f->address, NULL, 0));

		struct event request = await_event(&f->server, FI_CONNREQ);

		ok(fi_reject(f->listener, request.info->handle, "no", 3));
		fi_freeinfo(request.info);

		struct fi_eq_err_entry error = await_refusal(&f->client);

		assert_int_equal(error.err_data_size, 3);
		assert_string_equal(error.err_data, "no");
	}
	open_ep(f, &f->client, f->info);
	assert_int_equal(fi_connect(f->client.ep, &f->address, NULL, 0), -FI_ECONNREFUSED);
}

static void after_a_failed_connection_the_next_call_fails(void **state)
{
	struct fixture *f = *state;

	ok(fi_close(&f->listener->fid));
	f->listener = NULL;
	ok(fi_connect(f->client.ep, &f->address, NULL, 0));
	assert_string_equal(
		fi_eq_strerror(f->client.eq, await_refusal(&f->client).prov_errno, NULL, NULL, 0),
		"DAT_CONNECTION_EVENT_NON_PEER_REJECTED");
	open_ep(f, &f->client, f->info);
	assert_int_equal(fi_connect(f->client.ep, &f->address, NULL, 0), -FI_ECONNREFUSED);
}

static void too_much_data_is_refused(void **state)
{
	struct fixture *f = *state;
	size_t room, size = sizeof(room);

	ok(fi_getopt(&f->listener->fid, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &room, &size));
	assert_int_equal(room, 32);
	assert_int_equal(fi_connect(f->client.ep, &f->address, f, room + 1), -FI_EINVAL);
	assert_int_equal(fi_inject(f->client.ep, f, f->info->tx_attr->inject_size + 1, 0),
			 -FI_EMSGSIZE);
}

static void a_write_delivers_its_data_and_a_read_brings_it_back(void **state)
{
	struct fixture *f = *state;
	struct side *client = &f->client, *server = &f->server;
	uint64_t target = (uintptr_t)&server->memory[100], key = fi_mr_key(server->mr);

	memcpy(client->memory, "written", 8);
	post_receive(server);
	ok(fi_writedata(client->ep, client->memory, 8, client->descriptor, 0x12345678, 0, target,
			key, client));
	assert_int_equal(await_completion(client).flags, FI_RMA | FI_WRITE);

	struct fi_cq_data_entry entry = await_completion(server);

	assert_int_equal(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
	assert_int_equal(entry.data, 0x12345678);
	assert_ptr_equal(entry.op_context, server);
	ok(fi_read(client->ep, &client->memory[50], 8, client->descriptor, 0, target, key, f));
	assert_ptr_equal(await_completion(client).op_context, f);
	assert_string_equal(&client->memory[50], "written");
}

static void injects_wait_for_receives_and_need_no_polling(void **state)
{
	struct fixture *f = *state;
	int sent = 0;

	for (; sent < DEPTH; sent++)
		ok(fi_inject(f->client.ep, &sent, sizeof(sent), 0));
	assert_int_equal(fi_inject(f->client.ep, &sent, sizeof(sent), 0), -FI_EAGAIN);
	for (int received = 0; received < 5 * DEPTH; received++) {
		do {
			sent += !fi_inject(f->client.ep, &sent, sizeof(sent), 0);
		} while (sent == received);
		post_receive(&f->server);
		assert_int_equal(await_completion(&f->server).len, sizeof(sent));
		assert_memory_equal(f->server.memory, &received, sizeof(received));
	}
	ok(fi_shutdown(f->server.ep, 0));
}

static void the_descriptor_wakes_for_a_completion(void **state)
{
	struct fixture *f = *state;
	struct fid *cq = &f->server.cq->fid;
	struct pollfd fd = { .events = POLLIN };

	post_receive(&f->server);
	ok(fi_control(cq, FI_GETWAIT, &fd.fd));
	ok(fi_trywait(f->fabric, &cq, 1));
	assert_int_equal(poll(&fd, 1, 0), 0);
	ok(fi_inject(f->client.ep, "wake", 5, 0));
	assert_int_equal(poll(&fd, 1, PATIENCE), 1);
	assert_int_equal(fi_trywait(f->fabric, &cq, 1), -FI_EAGAIN);
	assert_int_equal(await_completion(&f->server).len, 5);
}

static void a_wrong_key_is_an_error_entry_and_both_ends_learn_of_the_loss(void **state)
{
	struct fixture *f = *state;
	struct side *client = &f->client;
	struct fi_cq_data_entry entry;

	ok(fi_write(client->ep, client->memory, 8, client->descriptor, 0,
		    (uintptr_t)f->server.memory, fi_mr_key(f->server.mr) + 1, client));

	struct fi_cq_err_entry error = await_error(client);

	assert_int_equal(error.err, FI_EACCES);
	assert_ptr_equal(error.op_context, client);
	assert_string_equal(fi_cq_strerror(client->cq, error.prov_errno, NULL, NULL, 0),
			    "DAT_DTO_ERR_REMOTE_ACCESS");
	await_event(&f->server, FI_SHUTDOWN);
	assert_int_equal(fi_cq_sread(f->server.cq, &entry, 1, NULL, PATIENCE), -FI_ECONNRESET);
	assert_int_equal(fi_cq_sread(client->cq, &entry, 1, NULL, PATIENCE), -FI_ECONNRESET);
}

static void an_orderly_close_delivers_the_last_message_and_is_no_loss(void **state)
{
	struct fixture *f = *state;
	struct fid *cq = &f->server.cq->fid;

	post_receive(&f->server);
	post_receive(&f->server);
	ok(fi_inject(f->client.ep, "last", 5, 0));
	ok(fi_close(&f->client.ep->fid));
	f->client.ep = NULL;
	await_event(&f->server, FI_SHUTDOWN);
	assert_int_equal(await_completion(&f->server).len, 5);
	assert_string_equal(f->server.memory, "last");
	assert_int_equal(await_error(&f->server).err, FI_ECANCELED);
	ok(fi_trywait(f->fabric, &cq, 1));
}

static void *close_ep(void *ep)
{
	return fi_close(&((struct fid_ep *)ep)->fid) ? ep : NULL;
}

static void a_close_delivers_a_full_queue_to_a_late_receiver(void **state)
{
	struct fixture *f = *state;
	struct fid *cq = &f->server.cq->fid;
	pthread_t closer;
	void *failed;

	for (int sent = 0; sent < DEPTH; sent++)
		ok(fi_inject(f->client.ep, &sent, sizeof(sent), 0));
	ok(pthread_create(&closer, NULL, close_ep, f->client.ep));
	f->client.ep = NULL;
	usleep(50000);
	for (int received = 0; received < DEPTH; received++) {
		post_receive(&f->server);
		assert_int_equal(await_completion(&f->server).len, sizeof(received));
		assert_memory_equal(f->server.memory, &received, sizeof(received));
	}
	ok(pthread_join(closer, &failed));
	assert_null(failed);
	await_event(&f->server, FI_SHUTDOWN);
	ok(fi_trywait(f->fabric, &cq, 1));
}

#define TEST(name, setup) cmocka_unit_test_setup_teardown(name, setup, close_all)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(hints_beyond_the_adapter_find_nothing, listening),
		TEST(a_reject_carries_its_data_and_is_final_the_100th_time, listening),
		TEST(after_a_failed_connection_the_next_call_fails, listening),
		TEST(too_much_data_is_refused, listening),
		TEST(a_write_delivers_its_data_and_a_read_brings_it_back, connected),
		TEST(injects_wait_for_receives_and_need_no_polling, connected),
		TEST(the_descriptor_wakes_for_a_completion, connected),
		TEST(a_wrong_key_is_an_error_entry_and_both_ends_learn_of_the_loss, connected),
		TEST(an_orderly_close_delivers_the_last_message_and_is_no_loss, connected),
		TEST(a_close_delivers_a_full_queue_to_a_late_receiver, connected),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
