/*
 * How two agents prove the key to each other, at the start of every TCP connection:
 *
 *	both:    a greeting, with the version and a random challenge
 *	caller:  HMAC(key, "caller", the caller's greeting, the callee's greeting)
 *	callee:  the same with "callee", if the caller's proof was right; else zeros
 *
 * So a stranger who calls gets nothing that depends on the key. Every step has a fixed size, and
 * nothing else is read before the last.
 *
 * Threads: plain values, and no I/O.
 */
#ifndef SHCA_AGENT_NET_HANDSHAKE_H
#define SHCA_AGENT_NET_HANDSHAKE_H

#include "emulator/protocol/network.h"

/* Covers all that crosses the network: the agents' messages, and the members' frames. */
#define SHCA_NET_VERSION 1

#define SHCA_CHALLENGE_SIZE 32
#define SHCA_PROOF_SIZE 32

/* The hash of the user's secret. */
struct shca_net_key {
	uint8_t bytes[32];
};

/* Never changes its layout. The version is in the sender's byte order, as all that follows is. */
struct shca_greeting {
	char magic[8];
	uint32_t version;
	uint8_t challenge[SHCA_CHALLENGE_SIZE];
};

struct shca_proof {
	uint8_t bytes[SHCA_PROOF_SIZE];
};

struct shca_handshake {
	const struct shca_net_key *key; /* borrowed until the handshake has ended */
	bool caller;
	size_t wants; /* the size of the other side's next step; 0 once it has proved the key */
	struct shca_greeting own;
	struct shca_greeting theirs;
	bool has_reply; /* the last step is answered with `reply`, even if it failed */
	struct shca_proof reply;
};

void shca_net_key_derive(struct shca_net_key *key, const struct shca_secret *secret);

/* @challenge is fresh and random. The owner then sends handshake->own. */
void shca_handshake_begin(struct shca_handshake *handshake, const struct shca_net_key *key,
			  bool caller, const uint8_t challenge[SHCA_CHALLENGE_SIZE]);

/*
 * Takes handshake->wants bytes. Returns 0; or EPROTO, EPROTONOSUPPORT or EKEYREJECTED, and in
 * @error what is wrong with the other side, as a sentence that starts with "it".
 */
int shca_handshake_take(struct shca_handshake *handshake, const void *bytes,
			struct shca_error *error);

/* ---- Announcements: a UDP broadcast that invites those who have the key to call ---- */

struct shca_announcement {
	char magic[8];
	uint64_t agent;
	struct shca_endpoint listener;
	uint16_t reserved[3];
	struct shca_proof proof;
};

struct shca_announcement shca_announcement_make(const struct shca_net_key *key, uint64_t agent,
						const struct shca_endpoint *listener);

/* Returns false unless the datagram is an announcement that was made with @key. */
bool shca_announcement_read(struct shca_announcement *announcement, const struct shca_net_key *key,
			    const void *datagram, size_t size);

#endif
