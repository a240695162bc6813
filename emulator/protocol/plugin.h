/*
 * What the preload layer knows of the plug-in, which it loads with dlopen() just before libibverbs
 * first looks for devices. Both libraries are in one folder.
 */
#ifndef SHCA_PROTOCOL_PLUGIN_H
#define SHCA_PROTOCOL_PLUGIN_H

#define SHCA_PLUGIN_FILE "libsofthca-verbs.so"
#define SHCA_PLUGIN_ENTRY "shca_plugin_register"

/*
 * Registers the plug-in with the libibverbs that @libibverbs, a handle from dlopen(), refers to.
 * The handle is never closed. If that release cannot be served, the plug-in says so itself and
 * offers no device. Call it once, holding no lock that libc's file functions need: it runs inside
 * ibv_get_device_list().
 */
typedef void shca_plugin_entry(void *libibverbs);

#endif
