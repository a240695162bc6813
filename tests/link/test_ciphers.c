/* Hosts whose builds take AES-GCM from different libraries understand each other. */
#include <dlfcn.h>

#include "emulator/cipher/aes_gcm.h"
#include "tests/lib/fixture.h"

#define LONGEST 700

static void both_libraries_give_the_same_records(void **state)
{
	const struct shca_aead *sodium = dlsym(*state, "shca_aes_gcm"), *openssl = &shca_aes_gcm;
	uint8_t key[SHCA_CIPHER_KEY_SIZE] = { 0 }, plain[LONGEST];
	uint8_t ours[LONGEST + SHCA_TAG_SIZE], theirs[sizeof(ours)];
	void *first = openssl->create(key), *second = sodium->create(key);

	assert_ptr_not_equal(sodium, openssl);
	if (!second) {
		openssl->destroy(first);
		skip();
	}
	for (size_t size = 0; size <= LONGEST; size++) {
		struct shca_aead_message message = { size << 40 | 7, key,  size % 9,
						     plain,	     ours, size };

		shca_fill(plain, size, size);
		key[size % sizeof(key)]++;
		assert_true(openssl->set_key(first, key) && sodium->set_key(second, key));
		assert_true(openssl->encrypt(first, &message));
		message.to = theirs;
		assert_true(sodium->encrypt(second, &message));
		assert_memory_equal(ours, theirs, size + SHCA_TAG_SIZE);

		message.from = theirs;
		assert_true(sodium->decrypt(second, &message));
		assert_memory_equal(theirs, plain, size);
		message.from = ours;
		memset(theirs, 0, size);
		assert_true(openssl->decrypt(first, &message));
		assert_memory_equal(theirs, plain, size);
		ours[size * 5 % (size + SHCA_TAG_SIZE)] ^= 1;
		assert_false(sodium->decrypt(second, &message));
		assert_false(openssl->decrypt(first, &message));
	}
	openssl->destroy(first);
	sodium->destroy(second);
}

int main(void)
{
	void *module = dlopen(SHCA_SODIUM_CIPHER, RTLD_NOW);
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(both_libraries_give_the_same_records, module),
	};

	return module ? cmocka_run_group_tests(tests, NULL, NULL) : EXIT_FAILURE;
}
