/* Patterns in memory, and numbers in sysfs. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "tests/lib/fixture.h"

static uint8_t pattern_at(size_t offset, uint32_t seed)
{
	uint32_t mixed = ((uint32_t)offset + seed * 0x3779b1U) * 0x9e3779b1U;

	return (mixed >> 24 ^ mixed >> 11) % 255 + 1;
}

void shca_fill(void *data, size_t length, uint32_t seed)
{
	uint8_t *bytes = data;

	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern_at(i, seed);
}

void shca_assert_filled(const void *data, size_t length, uint32_t seed)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < length; i++) {
		if (bytes[i] != pattern_at(i, seed))
			shca_fail("byte %zu of %zu is %#x, and pattern %u has %#x there", i, length,
				  bytes[i], seed, pattern_at(i, seed));
	}
}

void shca_assert_zeros(const void *data, size_t length)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < length; i++) {
		if (bytes[i])
			shca_fail("byte %zu of %zu was overwritten with %#x", i, length, bytes[i]);
	}
}

uint64_t shca_port_counter(const struct shca_end *end, const char *path)
{
	char name[PATH_MAX];
	uint64_t value;
	FILE *file;

	snprintf(name, sizeof(name), "/sys/class/infiniband/%s/ports/1/%s",
		 ibv_get_device_name(end->context->device), path);
	file = fopen(name, "re");
	if (!file)
		shca_fail("%s: %s", name, strerror(errno));
	assert_int_equal(fscanf(file, "%" SCNu64, &value), 1);
	fclose(file);
	return value;
}
