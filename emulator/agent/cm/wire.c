#include "emulator/agent/cm/wire.h"

#include <stdlib.h>

#include "emulator/agent/cm/connection.h"

struct shca_cm_parcel {
	STAILQ_ENTRY(shca_cm_parcel) next;
	struct shca_cm_message message;
};

void shca_cm_wire_send(struct shca_cm *cm, const struct shca_cm_message *message)
{
	struct shca_cm_parcel *parcel = malloc(sizeof(*parcel));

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
