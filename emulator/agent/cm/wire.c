#include "emulator/agent/cm/wire.h"

#include <stdlib.h>

#include "emulator/agent/cm/connection.h"
#include "emulator/agent/cm/mad.h"
#include "emulator/agent/net/message.h"

_Static_assert(sizeof(struct shca_cm_message) <= SHCA_PARCEL_SIZE, "a message is one parcel");

struct shca_cm_parcel {
	STAILQ_ENTRY(shca_cm_parcel) next;
	struct shca_cm_message message;
};

void shca_cm_wire_send(struct shca_cm *cm, const struct shca_cm_message *message)
{
	bool request = message->kind == SHCA_CM_REQ || message->kind == SHCA_CM_SIDR_REQ;
	struct shca_cm_parcel *parcel;

	shca_cm_capture(cm, message);
	/* A repeat that overtook the MRA would make a second connection. */
	if (message->agent) {
		shca_net_post(cm->net, message->agent, message, sizeof(*message),
			      request ? message->from : 0);
		return;
	}
	parcel = malloc(sizeof(*parcel));
	if (!parcel)
		return;
	parcel->message = *message;
	STAILQ_INSERT_TAIL(&cm->in_transit, parcel, next);
}

void shca_cm_wire_flush(struct shca_cm *cm)
{
	struct shca_cm_parcel *parcel;

	while ((parcel = STAILQ_FIRST(&cm->in_transit))) {
		STAILQ_REMOVE_HEAD(&cm->in_transit, next);
		shca_cm_receive(cm, &parcel->message);
		free(parcel);
	}
}
