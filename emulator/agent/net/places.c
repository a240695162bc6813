/* Calling an endpoint, to get a control connection with whichever agent is there. */
#include <stdlib.h>

#include "emulator/agent/net/state.h"

#define REMEMBER_MS 30000

static struct shca_place *find(const struct shca_net *net, const struct shca_endpoint *endpoint)
{
	struct shca_place *place;

	LIST_FOREACH(place, &net->places, in_net) {
		if (shca_same_endpoint(&place->endpoint, endpoint))
			return place;
	}
	return NULL;
}

const struct shca_place *shca_place_find(const struct shca_net *net,
					 const struct shca_endpoint *endpoint)
{
	return find(net, endpoint);
}

static void on_proved(struct shca_circuit *circuit)
{
	const struct shca_place *place = circuit->owner;

	shca_remote_send_hello(place->net, circuit);
}

static void on_heard(struct shca_circuit *circuit, const struct shca_net_message *message)
{
	struct shca_place *place = circuit->owner;

	if (message->header.kind != SHCA_NET_HELLO) {
		shca_circuit_fail(circuit, EBADMSG, "it sent a message out of turn.");
		return;
	}
	place->circuit = NULL;
	place->agent = message->hello.agent;
	place->err = shca_remote_meet(place->net, circuit, &message->hello, &place->error);
	shca_searches_review(place->net, false);
}

static void on_failed(struct shca_circuit *circuit, int err, const char *why)
{
	struct shca_place *place = circuit->owner;

	place->circuit = NULL;
	place->agent = 0;
	place->err = shca_error_set(&place->error, err, "cannot reach the host at %s: %s",
				    SHCA_AT(&place->endpoint), why);
	if (shca_net_is_disagreement(err))
		shca_net_log(place->net, SHCA_LEVEL_ERROR, "%s", place->error.text);
	shca_searches_review(place->net, false);
}

struct shca_circuit *shca_net_dial(struct shca_net *net, const struct shca_endpoint *to,
				   const struct shca_circuit_handler *handler, void *owner)
{
	return shca_circuit_dial(net->setup.loop, &net->key,
				 &net->setup.devices->network.listen.address, to, handler, owner);
}

static bool needs_call(const struct shca_place *place)
{
	const struct shca_remote *remote = shca_remote_find(place->net, place->agent);

	return !place->circuit && place->agent != place->net->hello.agent &&
	       !(remote && shca_remote_answers(remote));
}

void shca_place_call(struct shca_net *net, const struct shca_endpoint *endpoint)
{
	static const struct shca_circuit_handler handler = { on_proved, on_heard, on_failed };
	struct shca_place *place = find(net, endpoint);

	if (!place) {
		place = calloc(1, sizeof(*place));
		if (!place)
			return;
		place->net = net;
		place->endpoint = *endpoint;
		LIST_INSERT_HEAD(&net->places, place, in_net);
	}
	if (!needs_call(place))
		return;
	place->called_at = shca_net_now(net);
	place->circuit = shca_net_dial(net, endpoint, &handler, place);
}

void shca_places_prune(struct shca_net *net, bool all)
{
	for (struct shca_place *place = LIST_FIRST(&net->places), *next; place; place = next) {
		next = LIST_NEXT(place, in_net);
		if (!all &&
		    (shca_net_now(net) - place->called_at < REMEMBER_MS || !needs_call(place)))
			continue;
		shca_circuit_close(place->circuit);
		LIST_REMOVE(place, in_net);
		free(place);
	}
}
