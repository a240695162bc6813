#include "emulator/instrument/check/digest.h"

#include "emulator/device/payload.h"

#define ODD 0x9e3779b97f4a7c15ULL

/* The buffer may be one that the device owns, and that ASan has been told so about. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))
/* For what is compiled once for each set of instructions. */
#define IN_EACH UNSANITIZED inline __attribute__((always_inline))

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));
typedef uint64_t block __attribute__((vector_size(32), aligned(1), may_alias));

static bool is_verbatim(const struct shca_digest *digest)
{
	return digest->length <= sizeof(digest->bytes);
}

static uint32_t part_size_of(const struct shca_digest *digest)
{
	return shca_align_up((digest->length - 1) / SHCA_DIGEST_PARTS + 1, sizeof(uint64_t));
}

static IN_EACH uint64_t stir(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * ODD;
	return hash ^ hash >> 29;
}

/* Cheaper than stir(). Without the last step, changes of many words' top bits would cancel out. */
static IN_EACH void stir_block(block *hash, const block *words)
{
	*hash += *words;
	*hash ^= *hash >> 29;
	*hash += *hash << 7;
}

static IN_EACH uint64_t fold(uint64_t hash, const block *chain)
{
	return stir(stir(stir(stir(hash, (*chain)[0]), (*chain)[1]), (*chain)[2]), (*chain)[3]);
}

/* Four chains run side by side where there are enough blocks to be worth folding them. */
static IN_EACH uint64_t hash_blocks(uint64_t hash, const block *at, size_t count)
{
	block a = { ODD, ODD, ODD, ODD }, b = a, c = a, d = a;

	if (count >= 16) {
		for (; count >= 4; count -= 4, at += 4) {
			stir_block(&a, &at[0]);
			stir_block(&b, &at[1]);
			stir_block(&c, &at[2]);
			stir_block(&d, &at[3]);
		}
		hash = fold(fold(fold(hash, &b), &c), &d);
	}
	while (count--)
		stir_block(&a, at++);
	return fold(hash, &a);
}

static IN_EACH uint32_t hash_bytes(uint64_t hash, const uint8_t *bytes, size_t length)
{
	const uint8_t *end = bytes + length;

	if (length >= sizeof(block))
		hash = hash_blocks(hash, (const void *)bytes, length / sizeof(block));
	for (bytes = end - length % sizeof(block); end - bytes >= 8; bytes += 8)
		hash = stir(hash, *(const unaligned_word *)bytes);
	while (bytes < end)
		hash = stir(hash, *bytes++);
	return hash * ODD >> 32;
}

static IN_EACH void hash_parts(struct shca_digest *digest, uint32_t offset, const uint8_t *bytes,
			       uint32_t length)
{
	uint32_t part_size = part_size_of(digest), part = offset / part_size;

	for (uint32_t size; length; offset += size, bytes += size, length -= size, part++) {
		size = shca_min(length, (part + 1ULL) * part_size - offset);
		digest->part[part] += hash_bytes(offset + 1ULL, bytes, size);
	}
}

#ifdef __x86_64__
static UNSANITIZED __attribute__((target("avx2"))) void
hash_parts_with_avx2(struct shca_digest *digest, uint32_t offset, const uint8_t *bytes,
		     uint32_t length)
{
	hash_parts(digest, offset, bytes, length);
}
#endif

UNSANITIZED void shca_digest_add(void *argument, uint32_t offset, const uint8_t *bytes,
				 uint32_t length)
{
	struct shca_digest *digest = argument;

	if (is_verbatim(digest))
		shca_copy_in_order(digest->bytes + offset, bytes, length);
#ifdef __x86_64__
	else if (__builtin_cpu_supports("avx2"))
		hash_parts_with_avx2(digest, offset, bytes, length);
#endif
	else
		hash_parts(digest, offset, bytes, length);
}

void shca_digest_find_change(const struct shca_digest *before, const struct shca_digest *now,
			     uint64_t *first, uint64_t *last)
{
	*first = 0;
	*last = sizeof(now->bytes) - 1;
	while (now->bytes[*first] == before->bytes[*first])
		++*first;
	while (now->bytes[*last] == before->bytes[*last])
		--*last;
	if (is_verbatim(now))
		return;
	*first = *first / sizeof(*now->part) * part_size_of(now);
	*last = shca_min((*last / sizeof(*now->part) + 1) * part_size_of(now), now->length) - 1;
}
