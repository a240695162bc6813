#include "emulator/runtime/solitude.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "emulator/device/guarded.h"
#include "emulator/device/visit.h"
#include "emulator/runtime/address_space.h"

/* After this many regions in a row have met other threads, only every such region looks again. */
#define THREAD_LOOKS 32
#define STACK_MARGIN (64 << 10)

static _Atomic uint32_t crowded_regions;

bool shca_has_other_threads(const struct shca_runtime *runtime)
{
	struct stat tasks;

	/* The folder has two links, and one for each thread. */
	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0L) ||
	       tasks.st_nlink != 3U + shca_process_is_alive(runtime->host.self);
}

bool shca_seems_crowded(const struct shca_runtime *runtime)
{
	if ((crowded_regions < THREAD_LOOKS || crowded_regions % THREAD_LOOKS == 0) &&
	    !shca_has_other_threads(runtime))
		crowded_regions = 0;
	else
		crowded_regions++;
	return crowded_regions;
}

void shca_solitude_forked(void)
{
	crowded_regions = 0;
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

static bool is_near(const struct shca_backed_range *range, uintptr_t address, size_t margin)
{
	return address + margin - range->addr < range->length + 2 * margin;
}

bool shca_pages_are_in_use(const struct shca_runtime *runtime,
			   const struct shca_backed_range *range)
{
	return is_near(range, (uintptr_t)__builtin_frame_address(0), STACK_MARGIN) ||
	       is_near(range, (uintptr_t)pthread_self(), 0) ||
	       is_near(range, shca_guarded_area(), 0) || is_near(range, (uintptr_t)&errno, 0) ||
	       is_near(range, (uintptr_t)&runtime->awake, sizeof(runtime->awake));
}
