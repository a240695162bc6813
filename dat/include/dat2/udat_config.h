/* What a program asks the registry for when it calls dat_ia_open(). */
#ifndef SHCA_DAT2_UDAT_CONFIG_H
#define SHCA_DAT2_UDAT_CONFIG_H

#define DAT_VERSION_MAJOR 2
#define DAT_VERSION_MINOR 0

/* Selects between the "threadsafe" and "nonthreadsafe" lines of dat.conf. */
#ifndef DAT_THREADSAFE
#define DAT_THREADSAFE DAT_FALSE
#endif

#ifndef DAT_EXTENSIONS
#define DAT_EXTENSIONS 1
#endif

#endif
