/* `softhca decode`: a number from a log does not say what it is, so every reading is given. */
#include "emulator/cli/decode.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/cli/commands.h"
#include "emulator/cli/output.h"

static unsigned int (*const readers[])(uint32_t code) = { shca_decode_status,
							  shca_decode_vendor_err, shca_decode_dat };

/* Reads 32 bits, signed or not. */
static bool read_code(const char *text, int base, uint32_t *code)
{
	char *end;

	errno = 0;
	long long value = strtoll(text, &end, base);

	*code = (uint32_t)value;
	return !errno && end != text && !*end && value >= INT32_MIN && value <= UINT32_MAX;
}

static unsigned int decode(uint32_t code)
{
	unsigned int readings = 0;

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(readers); i++)
		readings += readers[i](code);
	return readings;
}

int shca_command_decode(int argc, char **argv)
{
	static const char usage[] =
		"usage: softhca decode CODE, such as 12, 0x81, 4008, 0x60029 or -2147287038";
	uint32_t decimal, hex;

	if (argc == 3 && !strcmp(argv[1], "--")) {
		argc--;
		argv++;
	}
	if (argc == 2 && (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))) {
		puts(usage);
		return 0;
	}
	if (argc != 2) {
		shca_complain("%s", usage);
		return SHCA_EXIT_USAGE;
	}

	if (shca_status_by_name(argv[1], &decimal))
		return !shca_decode_status(decimal);

	/* Programs print hex without its 0x, but a negative number only ever in decimal. */
	bool is_decimal = read_code(argv[1], 10, &decimal);
	bool is_hex = read_code(argv[1], 16, &hex) && !strchr(argv[1], '-') &&
		      !(is_decimal && hex == decimal);

	if (!is_decimal && !is_hex) {
		shca_complain("'%s' is not a 32-bit number in hex or decimal", argv[1]);
		return SHCA_EXIT_USAGE;
	}

	unsigned int readings = is_decimal ? decode(decimal) : 0;

	readings += is_hex ? decode(hex) : 0;
	if (readings)
		return 0;
	shca_complain("%s is no code that softhca knows", argv[1]);
	return SHCA_EXIT_FAILURE;
}
