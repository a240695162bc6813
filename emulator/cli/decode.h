/* The readings of `softhca decode`. Each prints what @code means to it, and counts what it printed.
 */
#ifndef SHCA_CLI_DECODE_H
#define SHCA_CLI_DECODE_H

#include <stdint.h>

/* As a DAT return, event number or completion status. */
unsigned int shca_decode_dat(uint32_t code);

#endif
