/*
 * The names of DAT's codes. The strings are static, and any thread may ask.
 * Each function returns NULL for a value that has no name.
 */
#ifndef SHCA_DAT_NAMES_H
#define SHCA_DAT_NAMES_H

#include <dat2/dat_ib_extensions.h>

#define SHCA_DAT_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

const char *shca_dat_type_name(DAT_RETURN ret);
const char *shca_dat_subtype_name(DAT_RETURN ret);
const char *shca_dat_event_name(unsigned int number);
const char *shca_dat_status_name(DAT_DTO_COMPLETION_STATUS status);

#endif
