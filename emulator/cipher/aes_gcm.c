#include "emulator/cipher/aes_gcm.h"

#include <endian.h>
#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <string.h>

static EVP_CIPHER *algorithm;

/*
 * The system's configuration could load other modules into the process. A clean-up at exit would
 * come before the streams have sent their last records.
 */
static void find_algorithm(void)
{
	if (OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL))
		algorithm = EVP_CIPHER_fetch(NULL, "AES-256-GCM", NULL);
}

static void destroy(void *context)
{
	EVP_CIPHER_CTX_free(context);
}

static void *create(const uint8_t key[SHCA_CIPHER_KEY_SIZE])
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	EVP_CIPHER_CTX *context;

	pthread_once(&once, find_algorithm);
	context = algorithm ? EVP_CIPHER_CTX_new() : NULL;
	if (context && EVP_EncryptInit_ex2(context, algorithm, key, NULL, NULL))
		return context;
	destroy(context);
	return NULL;
}

static bool set_key(void *context, const uint8_t key[SHCA_CIPHER_KEY_SIZE])
{
	return EVP_EncryptInit_ex2(context, NULL, key, NULL, NULL);
}

/* Does all but the tag. */
static bool transform(void *context, const struct shca_aead_message *message, bool encrypting)
{
	uint64_t nonce = htobe64(message->nonce);
	uint8_t iv[12] = { 0 };
	int size;

	memcpy(iv + sizeof(iv) - sizeof(nonce), &nonce, sizeof(nonce));
	return EVP_CipherInit_ex2(context, NULL, NULL, iv, encrypting, NULL) &&
	       (!message->associated_size ||
		EVP_CipherUpdate(context, NULL, &size, message->associated,
				 message->associated_size)) &&
	       (!message->size ||
		EVP_CipherUpdate(context, message->to, &size, message->from, message->size));
}

/* EVP_CIPHER_CTX_ctrl() would build the same list, but takes much longer for it. */
#define TAG_AT(tag)                                                                                \
	((OSSL_PARAM[]){ OSSL_PARAM_octet_string(OSSL_CIPHER_PARAM_AEAD_TAG, tag, SHCA_TAG_SIZE),  \
			 OSSL_PARAM_END })

static bool encrypt(void *context, const struct shca_aead_message *message)
{
	uint8_t *tag = (uint8_t *)message->to + message->size;
	int size;

	return transform(context, message, true) && EVP_EncryptFinal_ex(context, tag, &size) &&
	       EVP_CIPHER_CTX_get_params(context, TAG_AT(tag)) > 0;
}

static bool decrypt(void *context, const struct shca_aead_message *message)
{
	uint8_t tag[SHCA_TAG_SIZE];
	int size;

	memcpy(tag, (const uint8_t *)message->from + message->size, sizeof(tag));
	return transform(context, message, false) &&
	       EVP_CIPHER_CTX_set_params(context, TAG_AT(tag)) > 0 &&
	       EVP_DecryptFinal_ex(context, tag, &size) > 0;
}

const struct shca_aead shca_aes_gcm = { create, set_key, encrypt, decrypt, destroy };
