#include "emulator/agent/captures.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct shca_capture {
	LIST_ENTRY(shca_capture) link;
	char *path; /* with no links in it, so that each file is here once */
	unsigned int clients;
	uint64_t checked;
};

static struct shca_capture *find_or_add(struct shca_captures *captures, char *path)
{
	struct shca_capture *capture;

	LIST_FOREACH(capture, captures, link) {
		if (!strcmp(capture->path, path))
			break;
	}
	if (!capture && (capture = calloc(1, sizeof(*capture)))) {
		capture->path = path;
		LIST_INSERT_HEAD(captures, capture, link);
	} else {
		free(path);
	}
	return capture;
}

struct shca_capture *shca_captures_join(struct shca_captures *captures,
					const char path[SHCA_CAPTURE_PATH_MAX])
{
	struct shca_capture *capture;
	struct shca_error error;
	char *real;

	if (*path != '/' || !memchr(path, '\0', SHCA_CAPTURE_PATH_MAX) ||
	    shca_capture_prepare(path, &error))
		return NULL;
	real = realpath(path, NULL);
	capture = real ? find_or_add(captures, real) : NULL;
	if (capture)
		capture->clients++;
	return capture;
}

void shca_captures_leave(struct shca_capture *capture, bool wrote)
{
	struct shca_error error;

	if (!capture)
		return;
	/* Something else may have taken the name since. */
	if (wrote && !access(capture->path, F_OK) && !shca_capture_prepare(capture->path, &error))
		shca_capture_mend(capture->path, &capture->checked);
	if (--capture->clients)
		return;
	LIST_REMOVE(capture, link);
	free(capture->path);
	free(capture);
}

void shca_captures_record(const struct shca_captures *captures,
			  const struct shca_wire_packet *packet)
{
	uint8_t block[SHCA_CAPTURE_BLOCK_MAX];
	size_t size = shca_capture_encode(packet, block);
	const struct shca_capture *capture;

	LIST_FOREACH(capture, captures, link)
		shca_capture_append(capture->path, block, size);
}
