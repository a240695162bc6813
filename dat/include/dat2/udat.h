/* uDAPL 2.0: the header that programs include. Link with -ldat2. */
#ifndef SHCA_DAT2_UDAT_H
#define SHCA_DAT2_UDAT_H

#include <dat2/dat.h>

#endif
