#include "emulator/agent/net/handshake.h"

#include <errno.h>
#include <sodium.h>
#include <string.h>

#define MAGIC "softhca"

_Static_assert(sizeof(struct shca_greeting) == 44, "as on the wire");
_Static_assert(sizeof(struct shca_announcement) == 72, "it has no padding");
_Static_assert(SHCA_PROOF_SIZE == crypto_auth_hmacsha256_BYTES, "a proof is an HMAC");

void shca_net_key_derive(struct shca_net_key *key, const struct shca_secret *secret)
{
	crypto_generichash(key->bytes, sizeof(key->bytes), secret->bytes, secret->length, NULL, 0);
}

/* @purpose keeps a proof that was made for one use from serving for another. */
static struct shca_proof prove(const struct shca_net_key *key, const char *purpose,
			       const void *data, size_t size)
{
	crypto_auth_hmacsha256_state state;
	struct shca_proof proof;

	crypto_auth_hmacsha256_init(&state, key->bytes, sizeof(key->bytes));
	crypto_auth_hmacsha256_update(&state, (const uint8_t *)purpose, strlen(purpose) + 1);
	crypto_auth_hmacsha256_update(&state, data, size);
	crypto_auth_hmacsha256_final(&state, proof.bytes);
	sodium_memzero(&state, sizeof(state));
	return proof;
}

static struct shca_proof proof_of(const struct shca_handshake *handshake, bool caller)
{
	struct shca_greeting both[2];

	both[!handshake->caller] = handshake->own;
	both[handshake->caller] = handshake->theirs;
	return prove(handshake->key, caller ? "caller" : "callee", both, sizeof(both));
}

void shca_handshake_begin(struct shca_handshake *handshake, const struct shca_net_key *key,
			  bool caller, const uint8_t challenge[SHCA_CHALLENGE_SIZE])
{
	*handshake = (struct shca_handshake){
		.key = key,
		.caller = caller,
		.wants = sizeof(struct shca_greeting),
		.own = { .magic = MAGIC, .version = SHCA_NET_VERSION },
	};
	memcpy(handshake->own.challenge, challenge, SHCA_CHALLENGE_SIZE);
}

static int take_greeting(struct shca_handshake *handshake, const void *bytes,
			 struct shca_error *error)
{
	struct shca_greeting *theirs = &handshake->theirs;

	memcpy(theirs, bytes, sizeof(*theirs));
	if (memcmp(theirs->magic, MAGIC, sizeof(theirs->magic)) != 0)
		return shca_error_set(error, EPROTO, "it is not softhca.");
	if (theirs->version != SHCA_NET_VERSION)
		return shca_error_set(error, EPROTONOSUPPORT,
				      "it speaks version %u of softhca's protocol, and this host "
				      "version %u. Install the same release on both.",
				      theirs->version, SHCA_NET_VERSION);
	handshake->wants = sizeof(struct shca_proof);
	handshake->has_reply = handshake->caller;
	if (handshake->caller)
		handshake->reply = proof_of(handshake, true);
	return 0;
}

static int take_proof(struct shca_handshake *handshake, const void *bytes, struct shca_error *error)
{
	struct shca_proof expected = proof_of(handshake, !handshake->caller);

	handshake->has_reply = !handshake->caller;
	handshake->reply = (struct shca_proof){ { 0 } };
	if (crypto_verify_32(bytes, expected.bytes))
		return shca_error_set(error, EKEYREJECTED,
				      "it has a different key. Give every host the same --key-file "
				      "or " SHCA_SECRET_VARIABLE ".");
	if (!handshake->caller)
		handshake->reply = proof_of(handshake, false);
	handshake->wants = 0;
	return 0;
}

int shca_handshake_take(struct shca_handshake *handshake, const void *bytes,
			struct shca_error *error)
{
	if (handshake->wants == sizeof(struct shca_greeting))
		return take_greeting(handshake, bytes, error);
	return take_proof(handshake, bytes, error);
}

static struct shca_proof seal_of(const struct shca_announcement *announcement,
				 const struct shca_net_key *key)
{
	return prove(key, "announcement", announcement, offsetof(struct shca_announcement, proof));
}

struct shca_announcement shca_announcement_make(const struct shca_net_key *key, uint64_t agent,
						const struct shca_endpoint *listener)
{
	struct shca_announcement announcement = { .magic = MAGIC,
						  .agent = agent,
						  .listener = *listener };

	announcement.proof = seal_of(&announcement, key);
	return announcement;
}

bool shca_announcement_read(struct shca_announcement *announcement, const struct shca_net_key *key,
			    const void *datagram, size_t size)
{
	struct shca_proof expected;

	if (size != sizeof(*announcement))
		return false;
	memcpy(announcement, datagram, size);
	expected = seal_of(announcement, key);
	return !crypto_verify_32(announcement->proof.bytes, expected.bytes);
}
