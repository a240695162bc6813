/*
 * Connects two DAT endpoints of one process, and sends a message. Nothing here knows of softhca.
 *
 *	cc hello_dat.c -o hello_dat -I PREFIX/include/softhca -L PREFIX/lib/softhca -ldat2
 *	softhca run -- ./hello_dat [IA NAME]
 */
#include <dat2/udat.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#define TIMEOUT 30000000 /* microseconds */
#define CHECK(call) check(call, #call)

static struct {
	char out[16];
	char in[16];
} buffers = { .out = "hello, DAT" };

static void check(DAT_RETURN ret, const char *call)
{
	const char *type, *subtype;

	if (ret == DAT_SUCCESS)
		return;
	dat_strerror(ret, &type, &subtype);
	fprintf(stderr, "%s: %s %s\n", call, type, subtype);
	exit(1);
}

static DAT_EVENT_DATA expect(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number)
{
	DAT_COUNT remaining;
	DAT_EVENT event;

	CHECK(dat_evd_wait(evd, TIMEOUT, 1, &event, &remaining));
	if (event.event_number != number ||
	    (number == DAT_DTO_COMPLETION_EVENT &&
	     event.event_data.dto_completion_event_data.status != DAT_DTO_SUCCESS)) {
		fprintf(stderr, "event %#x is a failure, or is not %#x\n", event.event_number,
			number);
		exit(1);
	}
	return event.event_data;
}

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL, connections, transfers;
	DAT_EP_HANDLE client, server;
	DAT_CONN_QUAL qualifier;
	DAT_LMR_CONTEXT key;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;
	DAT_PZ_HANDLE pz;
	DAT_LMR_HANDLE lmr;
	DAT_PSP_HANDLE psp;
	char host[64] = "?";

	CHECK(dat_ia_open(argc > 1 ? argv[1] : "ofa-v2-ib0", 8, &async_evd, &ia));
	CHECK(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL));
	getnameinfo(attr.ia_address_ptr, sizeof(DAT_SOCK_ADDR6), host, sizeof(host), NULL, 0,
		    NI_NUMERICHOST);
	printf("%s at %s\n", attr.adapter_name, host);

	/* Memory that transfers use is registered, in the protection zone of their endpoints. */
	CHECK(dat_pz_create(ia, &pz));
	CHECK(dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ &buffers },
			     sizeof(buffers), pz,
			     DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
			     DAT_VA_TYPE_VA, &lmr, &key, NULL, NULL, NULL));
	CHECK(dat_evd_create(ia, 8, NULL, DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG, &connections));
	CHECK(dat_evd_create(ia, 8, NULL, DAT_EVD_DTO_FLAG, &transfers));
	CHECK(dat_ep_create(ia, pz, transfers, transfers, connections, NULL, &client));
	CHECK(dat_ep_create(ia, pz, transfers, transfers, connections, NULL, &server));

	/* The receive is posted first, so that it is there when the message comes. */
	DAT_LMR_TRIPLET in = { (uintptr_t)buffers.in, sizeof(buffers.in), key };
	DAT_LMR_TRIPLET out = { (uintptr_t)buffers.out, sizeof(buffers.out), key };
	DAT_DTO_COOKIE cookie = { .as_64 = 0 };

	CHECK(dat_ep_post_recv(server, 1, &in, cookie, DAT_COMPLETION_DEFAULT_FLAG));

	CHECK(dat_psp_create_any(ia, &qualifier, connections, DAT_PSP_CONSUMER_FLAG, &psp));
	CHECK(dat_ep_connect(client, attr.ia_address_ptr, qualifier, TIMEOUT, 0, NULL,
			     DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	DAT_EVENT_DATA request = expect(connections, DAT_CONNECTION_REQUEST_EVENT);

	CHECK(dat_cr_accept(request.cr_arrival_event_data.cr_handle, server, 0, NULL));
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED); /* one for each endpoint */
	expect(connections, DAT_CONNECTION_EVENT_ESTABLISHED);

	CHECK(dat_ep_post_send(client, 1, &out, cookie, DAT_COMPLETION_DEFAULT_FLAG));
	expect(transfers, DAT_DTO_COMPLETION_EVENT); /* the send and the receive, in any order */
	expect(transfers, DAT_DTO_COMPLETION_EVENT);
	printf("received \"%s\"\n", buffers.in);

	CHECK(dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG));
	return 0;
}
