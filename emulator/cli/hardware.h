/* The machine's real RDMA devices, seen even from under the preload layer. */
#ifndef SHCA_CLI_HARDWARE_H
#define SHCA_CLI_HARDWARE_H

struct shca_hardware {
	unsigned int devices; /* those that this process may open */
	char barred[192];     /* why it may not open one of the others; empty if there is none */
	char active[96]; /* the first active port, as "mlx5_0 port 1"; empty if there is none */
};

struct shca_hardware shca_hardware_find(void);

#endif
