/*
 * A process's membership of a fabric, which it needs in order to own QPs and other objects.
 *
 * Ownership: the caller closes both descriptors. When the connection closes, or the process dies or
 *            calls exec, the agent takes back everything that the process held.
 * Threads:   no shared state.
 */
#ifndef SHCA_PROTOCOL_MEMBERSHIP_H
#define SHCA_PROTOCOL_MEMBERSHIP_H

#include "emulator/protocol/descriptor.h"
#include "emulator/protocol/settings.h"

struct shca_membership {
	struct shca_descriptor connection; /* to the agent; readable when there is news */
	struct shca_descriptor memory;	   /* the fabric's memory file */
	uint16_t index;			   /* of its struct shca_process */
};

enum shca_news {
	SHCA_NEWS_NONE,
	SHCA_NEWS_PEER_GONE, /* another member has died or left, perhaps in the middle of a visit */
	SHCA_NEWS_AGENT_GONE, /* or the program has closed the connection */
};

/* Joins the fabric, and starts its agent if need be. Returns 0, or an errno and @error. */
int shca_membership_join(struct shca_membership *membership, const struct shca_settings *settings,
			 struct shca_error *error);

/* Takes the next news from the connection. Never blocks. */
enum shca_news shca_membership_news(struct shca_membership *membership);

#endif
