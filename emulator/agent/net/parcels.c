/* The connection manager's messages, which are kept until their receipt and survive a reset. */
#include <stdlib.h>

#include "emulator/agent/net/state.h"

#define MAX_OUTBOX 16384

struct shca_posted {
	STAILQ_ENTRY(shca_posted) next;
	uint64_t tag;
	struct shca_net_message message;
};

static bool is_on_its_way(const struct shca_remote *remote, uint64_t tag)
{
	const struct shca_posted *posted;

	STAILQ_FOREACH(posted, &remote->outbox, next) {
		if (posted->tag == tag)
			return true;
	}
	return false;
}

void shca_net_post(struct shca_net *net, uint64_t agent, const void *bytes, size_t size,
		   uint64_t tag)
{
	struct shca_remote *remote = shca_remote_find(net, agent);
	struct shca_posted *posted;

	if (!remote || (tag && is_on_its_way(remote, tag)))
		return;
	posted = remote->outbox_length < MAX_OUTBOX ? malloc(sizeof(*posted)) : NULL;
	if (!posted) {
		shca_net_log(net, SHCA_LEVEL_ERROR,
			     "an rdma_cm message to %s was lost: too many wait for that host.",
			     SHCA_AT(&remote->endpoint));
		return;
	}
	posted->tag = tag;
	posted->message = shca_net_message_new(SHCA_NET_PARCEL);
	posted->message.parcel.number = ++net->parcels_posted;
	memcpy(posted->message.parcel.bytes, bytes, size);
	STAILQ_INSERT_TAIL(&remote->outbox, posted, next);
	remote->outbox_length++;
	shca_remote_send(remote, &posted->message);
}

void shca_parcels_resend(const struct shca_remote *remote)
{
	const struct shca_posted *posted;

	STAILQ_FOREACH(posted, &remote->outbox, next)
		shca_remote_send(remote, &posted->message);
}

void shca_parcels_send_receipt(const struct shca_remote *remote)
{
	struct shca_net_message message = shca_net_message_new(SHCA_NET_RECEIPT);

	message.receipt = remote->last_parcel;
	shca_remote_send(remote, &message);
}

/* The receipt follows the answers, so a request is not repeated while its answer is on the way. */
void shca_parcels_take(struct shca_remote *remote, const struct shca_net_parcel *parcel)
{
	const struct shca_net_setup *setup = &remote->net->setup;

	if (parcel->number > remote->last_parcel) {
		remote->last_parcel = parcel->number;
		if (!setup->handler->delivered(setup->owner, remote->hello.agent, parcel->bytes))
			shca_circuit_fail(remote->circuit, EBADMSG,
					  "it sent a bad rdma_cm message.");
	}
	shca_parcels_send_receipt(remote);
}

void shca_parcels_release(struct shca_remote *remote, uint64_t number)
{
	struct shca_posted *posted;

	while ((posted = STAILQ_FIRST(&remote->outbox)) &&
	       posted->message.parcel.number <= number) {
		STAILQ_REMOVE_HEAD(&remote->outbox, next);
		remote->outbox_length--;
		free(posted);
	}
}
