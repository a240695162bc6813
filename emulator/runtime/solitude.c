#include "emulator/runtime/solitude.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/visit.h"
#include "emulator/runtime/address_space.h"

bool shca_has_other_threads(const struct shca_runtime *runtime)
{
	struct stat tasks;

	/* The folder has two links, and one for each thread. */
	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0L) ||
	       tasks.st_nlink != 3U + shca_process_is_alive(runtime->host.self);
}

static bool has_ring(const struct shca_runtime *runtime)
{
	const struct shca_area *area;
	struct shca_areas areas;
	bool found = !shca_areas_open(&areas, &runtime->maps, true);

	for (uintptr_t at = 0; !found && (area = shca_areas_find(&areas, at)); at = area->end)
		found = strstr(area->name, "[io_uring]") || strstr(area->name, "[aio]");
	shca_areas_close(&areas);
	return found;
}

static bool has_pinned_pages(void)
{
	static const char label[] = "\nVmPin:";
	int fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
	const char *line;
	char text[4096];
	ssize_t length;

	if (fd < 0)
		return true;
	length = syscall(SYS_read, fd, text, sizeof(text) - 1);
	syscall(SYS_close, fd);
	text[length > 0 ? length : 0] = '\0';
	line = strstr(text, label);
	return !line || strtoul(line + strlen(label), NULL, 10);
}

bool shca_has_async_io(const struct shca_runtime *runtime)
{
	return has_ring(runtime) || has_pinned_pages();
}
