/*
 * What a client and the agent say to each other: one message per packet of a SOCK_SEQPACKET socket.
 *
 * The client opens with a hello, and the agent answers with a welcome. After that a user sends
 * requests and gets one reply for each, while a member only gets news: one byte, an enum shca_news.
 * SHCA_LAYOUT_VERSION covers all of it, and stays the first word of the hello and of the welcome.
 */
#ifndef SHCA_PROTOCOL_MESSAGES_H
#define SHCA_PROTOCOL_MESSAGES_H

#include "emulator/protocol/settings.h"

/* The agent is started as `softhca agent FABRIC`, with its listening socket at this number. */
#define SHCA_AGENT_COMMAND "agent"
#define SHCA_AGENT_LISTENER 3

#define SHCA_TREE_PATH_MAX 320

/* Users and members start an agent, keep it alive, and fix its devices. The others do not. */
enum shca_role {
	SHCA_ROLE_USER,	    /* reads the sysfs tree and sends requests */
	SHCA_ROLE_MEMBER,   /* owns objects; its welcome carries the memory file */
	SHCA_ROLE_OBSERVER, /* only looks; its welcome carries the memory file */
	SHCA_ROLE_ENQUIRER, /* asks whether a user with these devices would be refused */
};

/* The settings that belong to the fabric. Unused profiles are all zero. */
struct shca_fabric_plan {
	uint32_t link_layer; /* enum shca_link_layer */
	uint32_t device_count;
	struct shca_profile profile[SHCA_MAX_DEVICES];
};

struct shca_hello {
	uint32_t layout_version;
	uint32_t role; /* enum shca_role */
	struct shca_fabric_plan plan;
};

struct shca_welcome {
	uint32_t layout_version;
	int32_t err; /* 0, or an errno that @error explains */
	struct shca_error error;
	int32_t agent_pid;
	uint32_t index; /* a member's struct shca_process */
	uint32_t device_count;
	char tree[SHCA_TREE_PATH_MAX]; /* the folder that stands for / in sysfs and /dev paths */
};

enum shca_request_kind {
	SHCA_REQUEST_COUNTERS, /* bring the counters' files up to date */
};

struct shca_request {
	uint32_t kind; /* enum shca_request_kind */
};

struct shca_reply {
	int32_t err;
};

#endif
