#include "emulator/memory/extents.h"

#define BLOCK_SIZE (64UL << 10)

struct shca_pinned *shca_extents_alloc(struct shca_extents *extents)
{
	struct shca_heap *heap = &extents->proc->heap;
	struct shca_pinned *pinned = extents->free;

	if (pinned) {
		extents->free = pinned->left;
		*pinned = (struct shca_pinned){ .ref = pinned->ref };
		return pinned;
	}
	if (extents->fresh + sizeof(*pinned) > extents->fresh_end) {
		shca_ref block = shca_heap_cut(heap, BLOCK_SIZE);

		if (!block)
			return NULL;
		extents->fresh = block;
		extents->fresh_end = block + BLOCK_SIZE;
	}
	pinned = shca_heap_at(heap, extents->fresh);
	pinned->ref = extents->fresh;
	extents->fresh += sizeof(*pinned);
	return pinned;
}

void shca_extents_free(struct shca_extents *extents, struct shca_pinned *pinned)
{
	pinned->left = extents->free;
	extents->free = pinned;
}

static bool precedes(const struct shca_pinned *a, const struct shca_pinned *b)
{
	return a->extent.addr != b->extent.addr ? a->extent.addr < b->extent.addr : a->ref < b->ref;
}

static uint64_t priority(const struct shca_pinned *pinned)
{
	uint64_t hash = pinned->ref * 0x9e3779b97f4a7c15ULL;

	return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15ULL;
}

static struct shca_pinned *update(struct shca_pinned *tree)
{
	tree->highest_end = shca_max(shca_pinned_end(tree),
				     shca_max(tree->left ? tree->left->highest_end : 0,
					      tree->right ? tree->right->highest_end : 0));
	return tree;
}

/* Makes the extents of @tree that precede @pinned its left subtree, and the others its right. */
static void split(struct shca_pinned *tree, const struct shca_pinned *pinned,
		  struct shca_pinned **left, struct shca_pinned **right)
{
	if (!tree) {
		*left = *right = NULL;
	} else if (precedes(tree, pinned)) {
		split(tree->right, pinned, &tree->right, right);
		*left = update(tree);
	} else {
		split(tree->left, pinned, left, &tree->left);
		*right = update(tree);
	}
}

static struct shca_pinned *join(struct shca_pinned *left, struct shca_pinned *right)
{
	if (!left || !right)
		return left ? left : right;
	if (priority(left) > priority(right)) {
		left->right = join(left->right, right);
		return update(left);
	}
	right->left = join(left, right->left);
	return update(right);
}

static struct shca_pinned *with(struct shca_pinned *tree, struct shca_pinned *pinned)
{
	if (!tree || priority(pinned) > priority(tree)) {
		split(tree, pinned, &pinned->left, &pinned->right);
		return update(pinned);
	}
	if (precedes(pinned, tree))
		tree->left = with(tree->left, pinned);
	else
		tree->right = with(tree->right, pinned);
	return update(tree);
}

static struct shca_pinned *without(struct shca_pinned *tree, const struct shca_pinned *pinned)
{
	if (tree == pinned)
		return join(tree->left, tree->right);
	if (precedes(pinned, tree))
		tree->left = without(tree->left, pinned);
	else
		tree->right = without(tree->right, pinned);
	return update(tree);
}

void shca_extents_insert(struct shca_extents *extents, struct shca_pinned *pinned)
{
	extents->root = with(extents->root, pinned);
}

void shca_extents_remove(struct shca_extents *extents, struct shca_pinned *pinned)
{
	extents->root = without(extents->root, pinned);
}

static struct shca_pinned *find(struct shca_pinned *tree, uint64_t start, uint64_t end,
				const struct shca_pinned *after)
{
	for (; tree && tree->highest_end > start; tree = tree->right) {
		bool follows = !after || precedes(after, tree);
		struct shca_pinned *earlier = follows ? find(tree->left, start, end, after) : NULL;

		if (earlier || tree->extent.addr >= end)
			return earlier;
		if (follows && shca_pinned_end(tree) > start)
			return tree;
	}
	return NULL;
}

struct shca_pinned *shca_extents_find(const struct shca_extents *extents, uint64_t start,
				      uint64_t end, const struct shca_pinned *after)
{
	return start < end ? find(extents->root, start, end, after) : NULL;
}

uint64_t shca_extents_find_run(const struct shca_extents *extents, uint64_t *start, uint64_t end)
{
	const struct shca_pinned *pinned = shca_extents_find(extents, *start, end, NULL);
	uint64_t reached;

	if (!pinned)
		return 0;
	*start = shca_max(*start, pinned->extent.addr);
	do
		reached = shca_pinned_end(pinned);
	while (reached < end && (pinned = shca_extents_find(extents, reached, reached + 1, NULL)));
	return shca_min(reached, end);
}

void shca_extents_find_gap(const struct shca_extents *extents, uint64_t inside, uint64_t *start,
			   uint64_t *end)
{
	*start = 0;
	*end = UINT64_MAX;
	for (const struct shca_pinned *tree = extents->root; tree;) {
		if (tree->extent.addr > inside) {
			*end = tree->extent.addr;
			tree = tree->left;
			continue;
		}
		*start = shca_max(*start, shca_max(shca_pinned_end(tree),
						   tree->left ? tree->left->highest_end : 0));
		tree = tree->right;
	}
}
