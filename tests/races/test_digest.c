/* A digest shows every change of a message that a program is likely to make, and its place. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/instrument/check/digest.h"

#include <cmocka.h>

#define LONGEST 40000
#define CUT 4096

static const uint32_t lengths[] = { 1, 7, 32, 128, 129, 1000, 1024, 4099, 9216, 16384, LONGEST };
static uint8_t message[LONGEST];

static struct shca_digest digest_of(uint32_t length)
{
	struct shca_digest digest = { .length = length };

	for (uint32_t at = 0, size; at < length; at += size) {
		size = shca_min(length - at, at ? CUT : 5);
		shca_digest_add(&digest, at, message + at, size);
	}
	return digest;
}

static void expect_change(const struct shca_digest *before, uint32_t from, uint32_t to)
{
	struct shca_digest now = digest_of(before->length);
	uint32_t margin = now.length <= sizeof(now.bytes) ? 0 : now.length / SHCA_DIGEST_PARTS + 8;
	uint64_t first, last;

	assert_memory_not_equal(&now, before, sizeof(now));
	shca_digest_find_change(before, &now, &first, &last);
	assert_in_range(first, from - shca_min(from, margin), from);
	assert_in_range(last, to, shca_min(to + margin, now.length - 1));
}

static void a_change_of_any_byte_is_found(SHCA_UNUSED void **state)
{
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(lengths); i++) {
		struct shca_digest before = digest_of(lengths[i]);

		for (uint32_t at = 0; at < lengths[i]; at++) {
			message[at] ^= 1 << at / 8 % 8;
			expect_change(&before, at, at);
			message[at] ^= 1 << at / 8 % 8;
		}
	}
}

/* As when two numbers change their signs. */
static void changes_of_two_top_bits_do_not_cancel_out(SHCA_UNUSED void **state)
{
	struct shca_digest before = digest_of(16384);

	for (uint32_t one = 512 + 7; one < 1024; one += 8)
		for (uint32_t other = one + 8; other < 1024; other += 8) {
			message[one] = message[other] = 0x80;
			expect_change(&before, one, other);
			message[one] = message[other] = 0;
		}
}

static void a_value_that_moves_is_a_change(SHCA_UNUSED void **state)
{
	for (uint32_t from = 512; from < 1024; from += 8) {
		struct shca_digest before;

		message[from] = 1;
		before = digest_of(16384);
		message[from] = 0;
		for (uint32_t to = from + 8; to < 1024; to += 8) {
			message[to] = 1;
			expect_change(&before, from, to);
			message[to] = 0;
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_change_of_any_byte_is_found),
		cmocka_unit_test(changes_of_two_top_bits_do_not_cancel_out),
		cmocka_unit_test(a_value_that_moves_is_a_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
