#include "emulator/agent/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "emulator/agent/sysfs.h"

/* The runtime folders, in order of preference. One that starts with $ is a variable. */
static const char *const places[] = { "$XDG_RUNTIME_DIR", "$TMPDIR", "/dev/shm", "/tmp" };

/* Returns NULL for a variable that does not hold an absolute path. */
static const char *place_at(size_t index)
{
	const char *place = places[index][0] == '$' ? getenv(places[index] + 1) : places[index];

	return place && place[0] == '/' ? place : NULL;
}

static int name_tree(const struct shca_tree *tree, const char *place, char path[SHCA_TREE_PATH_MAX])
{
	int length = snprintf(path, SHCA_TREE_PATH_MAX, "%s/softhca-%u-%08x-%s", place, geteuid(),
			      shca_host_identity(), tree->fabric_name);

	return length < SHCA_TREE_PATH_MAX ? 0 : ENAMETOOLONG;
}

static bool is_our_folder(const char *path)
{
	struct stat st;

	return !lstat(path, &st) && S_ISDIR(st.st_mode) && st.st_uid == geteuid();
}

static void remove_leftovers(const struct shca_tree *tree)
{
	char path[SHCA_TREE_PATH_MAX];

	for (size_t i = 0; i < SHCA_ARRAY_SIZE(places); i++) {
		if (place_at(i) && !name_tree(tree, place_at(i), path) && is_our_folder(path))
			shca_folder_remove(path);
	}
}

static int build_in(struct shca_tree *tree, const char *place)
{
	char path[SHCA_TREE_PATH_MAX];
	int err = name_tree(tree, place, path);
	struct shca_folder root = { .err = &err };

	if (err)
		return err;
	if (mkdir(path, 0700))
		return errno;
	memcpy(tree->path, path, strlen(path) + 1);
	root.fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (root.fd < 0)
		err = errno;
	shca_sysfs_fill(root, tree->devices, tree->counters);
	shca_folder_close(root);
	if (err)
		shca_tree_remove(tree);
	return err;
}

int shca_tree_ensure(struct shca_tree *tree, struct shca_error *error)
{
	int err = 0;

	if (tree->path[0] && is_our_folder(tree->path))
		return 0;
	shca_tree_remove(tree);
	remove_leftovers(tree);
	shca_error_format(error, "cannot write the device's sysfs files; "
				 "point TMPDIR at a writable folder with room. Tried");
	for (size_t i = 0; i < SHCA_ARRAY_SIZE(places); i++) {
		if (!place_at(i))
			continue;
		err = build_in(tree, place_at(i));
		if (!err) {
			shca_tree_refresh_counters(tree);
			return 0;
		}
		if (err == EMFILE)
			return shca_error_set(error, err, SHCA_AGENT_LACKS_DESCRIPTORS);
		shca_error_append(error, " %.80s (%s)", place_at(i), strerror(err));
	}
	return err;
}

bool shca_tree_refresh_counters(struct shca_tree *tree)
{
	bool moved = false;

	for (uint32_t i = 0; i < SHCA_MAX_DEVICES && tree->counters[i]; i++)
		moved |= shca_counter_files_refresh(tree->counters[i], tree->devices->fabric, i);
	return moved;
}

void shca_tree_remove(struct shca_tree *tree)
{
	for (uint32_t i = 0; i < SHCA_MAX_DEVICES; i++) {
		shca_counter_files_close(tree->counters[i]);
		tree->counters[i] = NULL;
	}
	if (tree->path[0] && is_our_folder(tree->path))
		shca_folder_remove(tree->path);
	tree->path[0] = '\0';
}
