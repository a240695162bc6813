#include "emulator/cli/hardware.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "emulator/cli/output.h"

#define VERBS_CLASS "sys/class/infiniband_verbs"
#define PORT_ACTIVE 4

static int is_verbs_node(const struct dirent *entry)
{
	return !strncmp(entry->d_name, "uverbs", strlen("uverbs"));
}

/* Reads the first line of a small file, and frees @path. Returns false if there is none. */
static bool read_line(int folder, char *path, char *line, size_t size)
{
	int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, line, size - 1);

	free(path);
	if (fd >= 0)
		close(fd);
	if (length < 0)
		return false;
	line[length] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return true;
}

static void note_ports(struct shca_hardware *hardware, int root, const char *device)
{
	char state[16];

	for (int port = 1; !hardware->active[0]; port++) {
		char *path = shca_format("sys/class/infiniband/%s/ports/%d/state", device, port);

		if (!read_line(root, path, state, sizeof(state)))
			return;
		if (state[0] - '0' == PORT_ACTIVE)
			snprintf(hardware->active, sizeof(hardware->active), "%.64s port %d",
				 device, port);
	}
}

/* A container sees its host's cards in sysfs even if it has not been given their nodes. */
static void note_device(struct shca_hardware *hardware, int root, const char *node)
{
	char *path = shca_format(VERBS_CLASS "/%s/ibdev", node);
	char device[65];

	if (!read_line(root, path, device, sizeof(device)))
		return;
	path = shca_format("dev/infiniband/%s", node);
	if (!faccessat(root, path, R_OK | W_OK, 0)) {
		hardware->devices++;
		note_ports(hardware, root, device);
	} else if (!hardware->barred[0]) {
		snprintf(hardware->barred, sizeof(hardware->barred),
			 "%s cannot be opened (/%.40s: %m)", device, path);
	}
	free(path);
}

/* The preload layer leaves relative paths alone. */
struct shca_hardware shca_hardware_find(void)
{
	struct shca_hardware hardware = { 0 };
	int root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct dirent **names = NULL;
	int count;

	if (root < 0)
		return hardware;
	count = scandirat(root, VERBS_CLASS, &names, is_verbs_node, versionsort);
	for (int i = 0; i < count; i++) {
		note_device(&hardware, root, names[i]->d_name);
		free(names[i]);
	}
	free(names);
	close(root);
	return hardware;
}
