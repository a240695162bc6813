#include "emulator/cli/hardware.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "emulator/cli/output.h"

#define PORT_ACTIVE 4

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Returns the port's state, or -1 if there is no such port. */
static int port_state(int classes, const char *device, int port)
{
	char *path = shca_format("infiniband/%s/ports/%d/state", device, port);
	int fd = openat(classes, path, O_RDONLY | O_CLOEXEC);
	char digit = '0';

	free(path);
	if (fd < 0)
		return -1;
	if (read(fd, &digit, 1) != 1)
		digit = '0';
	close(fd);
	return digit - '0';
}

static void note_device(struct shca_hardware *hardware, int classes, const char *device)
{
	int state;

	hardware->devices++;
	for (int port = 1; (state = port_state(classes, device, port)) >= 0; port++) {
		if (state == PORT_ACTIVE && !hardware->active[0])
			snprintf(hardware->active, sizeof(hardware->active), "%.64s port %d",
				 device, port);
	}
}

/* The preload layer leaves relative paths alone. */
struct shca_hardware shca_hardware_find(void)
{
	struct shca_hardware hardware = { 0 };
	int classes = open("/sys/class", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct dirent **names = NULL;
	int count;

	if (classes < 0)
		return hardware;
	count = scandirat(classes, "infiniband", &names, is_visible, alphasort);
	for (int i = 0; i < count; i++) {
		note_device(&hardware, classes, names[i]->d_name);
		free(names[i]);
	}
	free(names);
	close(classes);
	return hardware;
}
