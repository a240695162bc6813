/* For the programs that the tests between hosts run, which are judged by what they print. */
#ifndef SHCA_TESTS_REQUIRE_H
#define SHCA_TESTS_REQUIRE_H

#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition)                                                                         \
	do {                                                                                       \
		if (!(condition)) {                                                                \
			printf("line %d: not true: %s\n", __LINE__, #condition);                   \
			exit(1);                                                                   \
		}                                                                                  \
	} while (0)

#endif
