/* The parts of the agents' protocol that do no I/O: the handshake, announcements and numbering. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "emulator/agent/net/endpoint.h"
#include "emulator/agent/net/reader.h"
#include "emulator/protocol/numbering.h"

static const struct shca_net_key key = { { 1 } }, other_key = { { 2 } };

static struct shca_handshake begin(const struct shca_net_key *own, bool caller, uint8_t challenge)
{
	struct shca_handshake handshake;

	shca_handshake_begin(&handshake, own, caller, (uint8_t[SHCA_CHALLENGE_SIZE]){ challenge });
	return handshake;
}

static int take(struct shca_handshake *handshake, const void *bytes)
{
	struct shca_error error;

	return shca_handshake_take(handshake, bytes, &error);
}

static void greet(struct shca_handshake *caller, struct shca_handshake *callee)
{
	assert_int_equal(take(caller, &callee->own), 0);
	assert_int_equal(take(callee, &caller->own), 0);
	assert_true(caller->has_reply);
	assert_false(callee->has_reply);
}

static void both_sides_prove_one_key(void **state SHCA_UNUSED)
{
	struct shca_handshake caller = begin(&key, true, 1), callee = begin(&key, false, 2);

	greet(&caller, &callee);
	assert_int_equal(take(&callee, &caller.reply), 0);
	assert_int_equal(take(&caller, &callee.reply), 0);
	assert_int_equal(caller.wants + callee.wants, 0);
}

static void another_key_fails_both_sides_and_gets_no_proof(void **state SHCA_UNUSED)
{
	struct shca_handshake caller = begin(&other_key, true, 1), callee = begin(&key, false, 2);

	greet(&caller, &callee);
	assert_int_equal(take(&callee, &caller.reply), EKEYREJECTED);
	assert_true(callee.has_reply);
	assert_memory_equal(&callee.reply, &(struct shca_proof){ { 0 } }, SHCA_PROOF_SIZE);
	assert_int_equal(take(&caller, &callee.reply), EKEYREJECTED);
}

static void a_proof_is_no_good_for_another_challenge(void **state SHCA_UNUSED)
{
	struct shca_handshake caller = begin(&key, true, 1), callee = begin(&key, false, 2);
	struct shca_handshake later = begin(&key, false, 3);

	greet(&caller, &callee);
	assert_int_equal(take(&later, &caller.own), 0);
	assert_int_equal(take(&later, &caller.reply), EKEYREJECTED);
}

static void an_echo_proves_nothing(void **state SHCA_UNUSED)
{
	struct shca_handshake caller = begin(&key, true, 1);
	struct shca_proof echo;

	assert_int_equal(take(&caller, &caller.own), 0);
	echo = caller.reply;
	assert_int_equal(take(&caller, &echo), EKEYREJECTED);
}

static struct shca_endpoint endpoint_of(const char *text)
{
	struct shca_endpoint endpoint;
	struct shca_error error;

	assert_int_equal(shca_endpoint_parse(&endpoint, text, &error), 0);
	return endpoint;
}

static void an_announcement_is_refused_if_any_byte_or_the_key_differs(void **state SHCA_UNUSED)
{
	struct shca_endpoint listener = endpoint_of("10.0.0.2");
	struct shca_announcement made = shca_announcement_make(&key, 7, &listener), read;

	assert_true(shca_announcement_read(&read, &key, &made, sizeof(made)));
	assert_true(read.agent == 7 && shca_same_endpoint(&read.listener, &listener));
	assert_false(shca_announcement_read(&read, &other_key, &made, sizeof(made)));
	assert_false(shca_announcement_read(&read, &key, &made, sizeof(made) - 1));
	for (size_t i = 0; i < sizeof(made); i++) {
		struct shca_announcement changed = made;

		((uint8_t *)&changed)[i] ^= 1;
		assert_false(shca_announcement_read(&read, &key, &changed, sizeof(changed)));
	}
}

static void every_lid_and_gid_of_a_network_leads_back_to_its_host(void **state SHCA_UNUSED)
{
	const struct shca_home home = { endpoint_of("172.17.16.9:5000"), 0xfffff000 };
	uint32_t first = shca_ip4_of(&home.endpoint.address) & home.netmask;

	for (uint32_t i = 0; i < 4096 * SHCA_MAX_DEVICES; i++) {
		struct shca_endpoint host = { shca_ip4_mapped(first + i % 4096), 5000 }, found;
		struct shca_gid gid = shca_link_local_gid(shca_guid_at(&host, i / 4096));
		uint16_t lid = shca_lid_at(&host, i / 4096);

		assert_in_range(lid, SHCA_SM_LID + 1, SHCA_FIRST_MULTICAST_LID - 1);
		assert_true(shca_host_of_lid(&home, lid, &found));
		assert_true(shca_same_endpoint(&found, &host));
		assert_true(shca_host_of_gid(&home, &gid, &found));
		assert_true(shca_same_endpoint(&found, &host));
	}
}

static void no_lid_leads_out_of_the_hosts_own_network(void **state SHCA_UNUSED)
{
	const struct shca_home home = { endpoint_of("10.1.2.3"), 0xffffff00 };
	struct shca_endpoint found;
	unsigned int leading = 0;

	for (uint32_t lid = 0; lid <= UINT16_MAX; lid++) {
		if (!shca_host_of_lid(&home, lid, &found))
			continue;
		assert_int_equal(shca_ip4_of(&found.address) >> 8, 0x0a0102);
		leading++;
	}
	assert_int_equal(leading, 256 * SHCA_MAX_DEVICES);
}

static void a_foreign_or_multicast_gid_leads_nowhere(void **state SHCA_UNUSED)
{
	static const char *const gids[] = { "::", "0.0.0.0", "239.1.2.3", "ff12::1",
					    "fe80::2:c903:1:2" };
	const struct shca_home home = { endpoint_of("10.1.2.3"), 0xffffff00 };
	struct shca_endpoint found;

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(gids); i++) {
		struct shca_gid gid = endpoint_of(gids[i]).address;

		assert_false(shca_host_of_gid(&home, &gid, &found));
	}
}

static void endpoints_are_read_in_every_form(void **state SHCA_UNUSED)
{
	static const char *const forms[][2] = {
		{ "10.0.0.2", "10.0.0.2:4791" },  { "10.0.0.2:1", "10.0.0.2:1" },
		{ "fd00::2", "[fd00::2]:4791" },  { "[fd00::2]", "[fd00::2]:4791" },
		{ "[fd00::2]:9", "[fd00::2]:9" }, { ":9", "[::]:9" },
	};
	static const char *const bad[] = { "",		 ":",		"[]",	    "10.0.0.2:",
					   "10.0.0.2:0", "10.0.0.2:-1", "[fd00::2", "10.0.2" };
	struct shca_endpoint endpoint;
	struct shca_error error;

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(forms); i++) {
		endpoint = endpoint_of(forms[i][0]);
		assert_string_equal(shca_endpoint_text(&endpoint).text, forms[i][1]);
	}
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(bad); i++)
		assert_int_equal(shca_endpoint_parse(&endpoint, bad[i], &error), EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_sides_prove_one_key),
		cmocka_unit_test(another_key_fails_both_sides_and_gets_no_proof),
		cmocka_unit_test(a_proof_is_no_good_for_another_challenge),
		cmocka_unit_test(an_echo_proves_nothing),
		cmocka_unit_test(an_announcement_is_refused_if_any_byte_or_the_key_differs),
		cmocka_unit_test(every_lid_and_gid_of_a_network_leads_back_to_its_host),
		cmocka_unit_test(no_lid_leads_out_of_the_hosts_own_network),
		cmocka_unit_test(a_foreign_or_multicast_gid_leads_nowhere),
		cmocka_unit_test(endpoints_are_read_in_every_form),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
