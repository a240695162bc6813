/*
 * Calls the functions of OpenSSL's provider, as provider-cipher(7) describes them. The EVP layer
 * calls the same ones, but looks parameters up by name around each call, which takes longer than
 * encrypting a short record.
 */
#include "emulator/cipher/aes_gcm.h"

#include <endian.h>
#include <openssl/core_dispatch.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/provider.h>
#include <pthread.h>
#include <string.h>

#define IV_SIZE 12

/* Written once. The fetched algorithm is never freed, which keeps its provider loaded. */
static struct {
	EVP_CIPHER *algorithm;
	void *provider;
	bool complete;
	OSSL_FUNC_cipher_newctx_fn *create;
	OSSL_FUNC_cipher_freectx_fn *destroy;
	OSSL_FUNC_cipher_encrypt_init_fn *begin_encrypting;
	OSSL_FUNC_cipher_decrypt_init_fn *begin_decrypting;
	OSSL_FUNC_cipher_update_fn *update;
	OSSL_FUNC_cipher_final_fn *finish;
	OSSL_FUNC_cipher_get_ctx_params_fn *get;
} gcm;

static void take_functions(const OSSL_DISPATCH *entry)
{
	for (; entry->function_id; entry++) {
		switch (entry->function_id) {
		case OSSL_FUNC_CIPHER_NEWCTX:
			gcm.create = OSSL_FUNC_cipher_newctx(entry);
			break;
		case OSSL_FUNC_CIPHER_FREECTX:
			gcm.destroy = OSSL_FUNC_cipher_freectx(entry);
			break;
		case OSSL_FUNC_CIPHER_ENCRYPT_INIT:
			gcm.begin_encrypting = OSSL_FUNC_cipher_encrypt_init(entry);
			break;
		case OSSL_FUNC_CIPHER_DECRYPT_INIT:
			gcm.begin_decrypting = OSSL_FUNC_cipher_decrypt_init(entry);
			break;
		case OSSL_FUNC_CIPHER_UPDATE:
			gcm.update = OSSL_FUNC_cipher_update(entry);
			break;
		case OSSL_FUNC_CIPHER_FINAL:
			gcm.finish = OSSL_FUNC_cipher_final(entry);
			break;
		case OSSL_FUNC_CIPHER_GET_CTX_PARAMS:
			gcm.get = OSSL_FUNC_cipher_get_ctx_params(entry);
			break;
		default:
			break;
		}
	}
	gcm.complete = gcm.create && gcm.destroy && gcm.begin_encrypting && gcm.begin_decrypting &&
		       gcm.update && gcm.finish && gcm.get;
}

/* An algorithm's @names are separated by colons, and EVP knows it by the first. */
static bool is_first_of(const char *name, const char *names)
{
	return strcspn(names, ":") == strlen(name) && !strncmp(names, name, strlen(name));
}

/*
 * The system's configuration could load other modules into the process. A clean-up at exit would
 * come before the streams have sent their last records.
 */
static void find_algorithm(void)
{
	const OSSL_PROVIDER *provider;
	const OSSL_ALGORITHM *all;
	int no_cache;

	if (OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL))
		gcm.algorithm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
	if (!gcm.algorithm)
		return;
	provider = EVP_CIPHER_get0_provider(gcm.algorithm);
	gcm.provider = OSSL_PROVIDER_get0_provider_ctx(provider);
	all = OSSL_PROVIDER_query_operation(provider, OSSL_OP_CIPHER, &no_cache);
	for (const OSSL_ALGORITHM *one = all; one && one->algorithm_names; one++) {
		if (is_first_of(EVP_CIPHER_get0_name(gcm.algorithm), one->algorithm_names)) {
			take_functions(one->implementation);
			break;
		}
	}
	OSSL_PROVIDER_unquery_operation(provider, OSSL_OP_CIPHER, all);
}

static void destroy(void *context)
{
	if (context)
		gcm.destroy(context);
}

static bool set_key(void *context, const uint8_t key[SHCA_CIPHER_KEY_SIZE])
{
	return gcm.begin_encrypting(context, key, SHCA_CIPHER_KEY_SIZE, NULL, 0, NULL);
}

static void *create(const uint8_t key[SHCA_CIPHER_KEY_SIZE])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	void *context;

	pthread_once(&once, find_algorithm);
	context = gcm.complete ? gcm.create(gcm.provider) : NULL;
	if (context && set_key(context, key))
		return context;
	destroy(context);
	return NULL;
}

/* Takes the @message from @begin, which gets the @parameters, to where its tag is known. */
static bool transform(void *context, const struct shca_aead_message *message,
		      OSSL_FUNC_cipher_encrypt_init_fn *begin, const OSSL_PARAM *parameters)
{
	uint64_t nonce = htobe64(message->nonce);
	uint8_t iv[IV_SIZE] = { 0 };
	size_t size;

	memcpy(iv + sizeof(iv) - sizeof(nonce), &nonce, sizeof(nonce));
	return begin(context, NULL, 0, iv, sizeof(iv), parameters) &&
	       (!message->associated_size ||
		gcm.update(context, NULL, &size, message->associated_size, message->associated,
			   message->associated_size)) &&
	       (!message->size || gcm.update(context, message->to, &size, message->size,
					     message->from, message->size)) &&
	       gcm.finish(context, (uint8_t *)message->to + message->size, &size, 0);
}

#define TAG_AT(tag)                                                                                \
	((OSSL_PARAM[]){ OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, SHCA_TAG_SIZE),  \
			 OSSL_PARAM_END })

static bool encrypt(void *context, const struct shca_aead_message *message)
{
	return transform(context, message, gcm.begin_encrypting, NULL) &&
	       gcm.get(context, TAG_AT((uint8_t *)message->to + message->size));
}

static bool decrypt(void *context, const struct shca_aead_message *message)
{
	uint8_t tag[SHCA_TAG_SIZE];

	memcpy(tag, (const uint8_t *)message->from + message->size, sizeof(tag));
	return transform(context, message, gcm.begin_decrypting, TAG_AT(tag));
}

const struct shca_aead shca_aes_gcm = { create, set_key, encrypt, decrypt, destroy };
