#include "tests/memory/changes.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define SIZE SHCA_SCENE_SIZE
#define BLOCK_SIZE (8 * SHCA_MIB)

/* glibc has the function since release 2.36, and Linux allows this advice since 6.13. */
static ssize_t discard_own(const struct iovec *ranges, size_t count)
{
	ssize_t (*call)(int, const struct iovec *, size_t, int, unsigned int) =
		dlsym(RTLD_DEFAULT, "process_madvise");
	int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
	ssize_t result = call ? call(self, ranges, count, MADV_DONTNEED, 0) : -1;

	close(self);
	return result;
}

bool shca_need_is_met(enum shca_need need)
{
	if (need == SHCA_PROCESS_MADVISE)
		return !discard_own(NULL, 0);
	if (need == SHCA_JEMALLOC)
		return dlsym(RTLD_DEFAULT, "mallctl");
	return need == SHCA_NOTHING ||
	       dlsym(RTLD_DEFAULT, "malloc") ==
		       dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "malloc");
}

/* ---- Kinds of memory ---- */

static void private(struct shca_scene *s)
{
	s->pages = shca_far_private(SIZE);
}

static void shared(struct shca_scene *s)
{
	s->pages = shca_far_shared(SIZE);
}

static void mixed(struct shca_scene *s)
{
	s->pages = shca_map_at(shca_far_shared(SIZE), SIZE / 2, MAP_PRIVATE | MAP_FIXED);
}

static void private_file(struct shca_scene *s)
{
	int fd = memfd_create("a-private-file", MFD_CLOEXEC);

	assert_int_equal(ftruncate(fd, SIZE), 0);
	s->pages = mmap(shca_far_address(SIZE), SIZE, SHCA_READ_WRITE, MAP_PRIVATE, fd, 0);
	close(fd);
}

static void locked(struct shca_scene *s)
{
	private(s);
	assert_int_equal(syscall(SYS_mlock, s->pages, SIZE), 0);
}

static uint8_t *attach_segment(uint8_t *start, size_t size, int flags)
{
	int id = shmget(IPC_PRIVATE, size, 0600);
	void *attached = shmat(id, start, flags);

	assert_int_equal(shmctl(id, IPC_RMID, NULL), 0);
	assert_ptr_equal(attached, start);
	return start;
}

static void system_v(struct shca_scene *s)
{
	s->pages = attach_segment(shca_far_address(SIZE), SIZE, 0);
}

static uint8_t *page_after(const uint8_t *address)
{
	return (uint8_t *)(((uintptr_t)address + SHCA_PAGE) & -SHCA_PAGE);
}

static void block(struct shca_scene *s)
{
	s->block = malloc(BLOCK_SIZE);
	assert_non_null(s->block);
	s->pages = page_after(s->block + BLOCK_SIZE / 2);
}

static void mapped_block(struct shca_scene *s)
{
	mallopt(M_MMAP_THRESHOLD, SHCA_MIB);
	block(s);
}

/* The room that is left below the block takes later allocations, so the block stays at the top. */
static void *allocate_at_the_top(void *scene)
{
	void *volatile room;

	mallopt(M_MMAP_THRESHOLD, 2 * BLOCK_SIZE);
	room = malloc(BLOCK_SIZE / 2);
	block(scene);
	free(room);
	return NULL;
}

static void heap_block(struct shca_scene *s)
{
	allocate_at_the_top(s);
}

static void arena_block(struct shca_scene *s)
{
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, allocate_at_the_top, s), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

/* malloc() gets room of its own first, so that it leaves the break alone. */
static void below_the_break(struct shca_scene *s)
{
	heap_block(s);
	s->pages = page_after(sbrk(0));
	assert_int_equal(brk(s->pages + SIZE), 0);
}

static void *library;

static void in_a_library(struct shca_scene *s)
{
	library = dlopen(SHCA_BUFFER_LIBRARY, RTLD_NOW);
	assert_non_null(library);
	s->pages = page_after(dlsym(library, "shca_library_buffer"));
}

/* ---- Changes ---- */

static void set_successor(struct shca_scene *s, uint8_t *successor)
{
	s->successor = successor;
	s->successor_length = s->length;
	shca_assert_zeros(successor, s->length);
}

static void map_again(struct shca_scene *s)
{
	set_successor(s, shca_map_at(s->start, s->length, MAP_PRIVATE));
}

static void protect(struct shca_scene *s, int rights)
{
	assert_int_equal(mprotect(s->start, s->length, rights), 0);
	s->seen_at = s->start;
}

static void read_only(struct shca_scene *s)
{
	protect(s, PROT_READ);
}

static void no_access(struct shca_scene *s)
{
	protect(s, PROT_NONE);
}

static void unmap_only(struct shca_scene *s)
{
	assert_int_equal(munmap(s->start, s->length), 0);
}

static void unmap(struct shca_scene *s)
{
	unmap_only(s);
	map_again(s);
}

static void protect_and_unmap(struct shca_scene *s)
{
	assert_int_equal(mprotect(s->start, s->length, PROT_NONE), 0);
	unmap(s);
}

static void unmap_by_number(struct shca_scene *s)
{
	assert_int_equal(syscall(SYS_munmap, s->start, s->length), 0);
	map_again(s);
}

static void unmap_by_pointer(struct shca_scene *s)
{
	int (*call)(void *, size_t) = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "munmap");

	assert_int_equal(call(s->start, s->length), 0);
	map_again(s);
}

static void unload(struct shca_scene *s)
{
	assert_int_equal(dlclose(library), 0);
	map_again(s);
}

static void map_over(struct shca_scene *s)
{
	set_successor(s, shca_map_at(s->start, s->length, MAP_PRIVATE | MAP_FIXED));
}

static void discard(struct shca_scene *s)
{
	assert_int_equal(madvise(s->start, s->length, MADV_DONTNEED), 0);
	set_successor(s, s->start);
}

static void discard_backwards(struct shca_scene *s)
{
	for (size_t at = s->length; at; at -= SHCA_PAGE)
		assert_int_equal(
			syscall(SYS_madvise, s->start + at - SHCA_PAGE, SHCA_PAGE, MADV_DONTNEED),
			0);
	set_successor(s, s->start);
}

static void discard_by_pidfd(struct shca_scene *s)
{
	struct iovec ranges[] = { { s->start + SHCA_PAGE, s->length - SHCA_PAGE },
				  { s->start, SHCA_PAGE },
				  { shca_far_address(SHCA_PAGE), SHCA_PAGE } };

	assert_int_equal(discard_own(NULL, 1), -1);
	assert_int_equal(errno, EFAULT);
	assert_int_equal(discard_own(ranges, SHCA_COUNT(ranges)), s->length);
	set_successor(s, s->start);
}

static void discard_shared(struct shca_scene *s)
{
	assert_int_equal(madvise(s->start, s->length, MADV_DONTNEED), 0);
	s->seen_at = s->start;
}

/* MADV_PAGEOUT reclaims at once what MADV_FREE has given up. An old kernel refuses it. */
static void free_lazily(struct shca_scene *s)
{
	assert_int_equal(madvise(s->start, s->length, MADV_FREE), 0);
	madvise(s->start, s->length, MADV_PAGEOUT);
	s->seen_at = s->start;
}

static void punch(struct shca_scene *s)
{
	assert_int_equal(madvise(s->start, s->length, MADV_REMOVE), 0);
	set_successor(s, s->start);
}

static uint8_t *move_to(uint8_t *to, uint8_t *from, size_t length, size_t new_length)
{
	assert_int_equal(
		syscall(SYS_mremap, from, length, new_length, MREMAP_MAYMOVE | MREMAP_FIXED, to),
		(long)to);
	return to;
}

static void move(struct shca_scene *s)
{
	s->seen_at = move_to(shca_far_address(s->length), s->start, s->length, s->length);
	map_again(s);
}

static void move_and_unmap(struct shca_scene *s)
{
	move(s);
	assert_int_equal(munmap(s->seen_at, s->length), 0);
	s->seen_at = NULL;
}

/* The page that follows makes it move. */
static void grow(struct shca_scene *s)
{
	shca_map_at(s->pages + SIZE, SHCA_PAGE, MAP_SHARED);
	s->seen_at = mremap(s->start, s->length, 4 * SIZE, MREMAP_MAYMOVE);
	assert_ptr_not_equal(s->seen_at, MAP_FAILED);
	map_again(s);
}

static void after_a_page(struct shca_scene *s)
{
	s->pages = shca_far_private(SHCA_PAGE + SIZE) + SHCA_PAGE;
}

static void shrink(struct shca_scene *s)
{
	uint8_t *first = s->pages - SHCA_PAGE;

	assert_ptr_equal(mremap(first, SHCA_PAGE + SIZE, s->start - first, 0), first);
	map_again(s);
}

static void move_onto(struct shca_scene *s)
{
	set_successor(s, move_to(s->start, shca_far_private(s->length), s->length, s->length));
}

static void detach(struct shca_scene *s)
{
	assert_int_equal(shmdt(s->start), 0);
	map_again(s);
}

static void attach_over(struct shca_scene *s)
{
	set_successor(s, attach_segment(s->start, s->length, SHM_REMAP));
}

static void lower_by_brk(struct shca_scene *s)
{
	assert_ptr_equal(sbrk(0), s->pages + SIZE);
	assert_int_equal(brk(s->start), 0);
	assert_int_equal(brk(s->pages + SIZE), 0);
	set_successor(s, s->start);
}

static void lower_by_sbrk(struct shca_scene *s)
{
	assert_ptr_equal(sbrk(-(intptr_t)s->length), s->pages + SIZE);
	set_successor(s, sbrk((intptr_t)s->length));
}

static void allocate_again(struct shca_scene *s)
{
	unsigned char resident = 0;

	/* The allocator has given the pages back, or else a card would use the next block too. */
	assert_true(mincore(s->start, 1, &resident) || !(resident & 1));
	s->block = malloc(BLOCK_SIZE);
	s->successor = page_after(s->block + BLOCK_SIZE / 2);
	s->successor_length = SIZE;
}

static void free_block(struct shca_scene *s)
{
	free(s->block);
	allocate_again(s);
}

static void free_and_purge(struct shca_scene *s)
{
	int (*control)(const char *, void *, size_t *, void *, size_t) =
		dlsym(RTLD_DEFAULT, "mallctl");

	free(s->block);
	assert_int_equal(control("arena.4096.purge", NULL, NULL, NULL, 0), 0); /* all arenas */
	allocate_again(s);
}

static void grow_block(struct shca_scene *s)
{
	size_t offset = s->start - s->block;

	s->block = realloc(s->block, 8 * BLOCK_SIZE);
	assert_non_null(s->block);
	s->seen_at = s->block + offset;
}

static void shrink_block(struct shca_scene *s)
{
	s->block = realloc(s->block, BLOCK_SIZE / 4);
	allocate_again(s);
}

/* Each of these calls fails. */
static void fail_to_change(struct shca_scene *s)
{
	uint8_t *hole = shca_far_address(s->length);

	assert_ptr_equal(mmap(s->start, s->length, PROT_READ, MAP_SHARED | MAP_FIXED, -1, 0),
			 MAP_FAILED);
	assert_int_equal(errno, EBADF);
	assert_int_equal(munmap(s->start + 1, s->length), -1);
	assert_int_equal(syscall(SYS_mremap, s->start, s->length, SHCA_PAGE, MREMAP_FIXED, hole),
			 -1);
	assert_int_equal(syscall(SYS_mremap, hole, s->length, s->length, MREMAP_FIXED, s->start),
			 -1);
	assert_int_equal(shmdt(s->pages), -1);
	assert_int_equal(errno, EINVAL);
	s->seen_at = s->start;
}

static void fail_to_discard(struct shca_scene *s)
{
	assert_int_equal(madvise(s->start, s->length, MADV_DONTNEED), -1);
	assert_int_equal(errno, EINVAL);
	fail_to_change(s);
}

/* Linux unmaps the range before it asks the socket, which cannot be mapped. */
static void fail_to_map_over(struct shca_scene *s)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	assert_ptr_equal(mmap(s->start, s->length, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0),
			 MAP_FAILED);
	assert_int_equal(errno, ENODEV);
	close(fd);
	map_over(s);
}

#define MIDDLE SHCA_PART_MIDDLE, SHCA_NOTHING
#define END SHCA_PART_END, SHCA_NOTHING
#define WHOLE SHCA_PART_NONE, SHCA_NOTHING

const struct shca_change shca_changes[] = {
	{ "read-only, private", private, read_only, MIDDLE },
	{ "read-only, shared", shared, read_only, MIDDLE },
	{ "PROT_NONE, private", private, no_access, MIDDLE },
	{ "PROT_NONE, shared", shared, no_access, MIDDLE },
	{ "PROT_NONE, mixed", mixed, no_access, MIDDLE },
	{ "PROT_NONE and munmap, private", private, protect_and_unmap, MIDDLE },
	{ "PROT_NONE and munmap, locked", locked, protect_and_unmap, MIDDLE },
	{ "munmap, leaving a hole", private, unmap_only, MIDDLE },
	{ "munmap, private", private, unmap, MIDDLE },
	{ "munmap, shared", shared, unmap, MIDDLE },
	{ "munmap, mixed", mixed, unmap, MIDDLE },
	{ "munmap, private file", private_file, unmap, MIDDLE },
	{ "munmap, locked", locked, unmap, MIDDLE },
	{ "munmap through syscall", private, unmap_by_number, MIDDLE },
	{ "munmap through dlsym", private, unmap_by_pointer, MIDDLE },
	{ "dlclose", in_a_library, unload, WHOLE },
	{ "MAP_FIXED, mixed", mixed, map_over, MIDDLE },
	{ "MADV_DONTNEED, private", private, discard, MIDDLE },
	{ "MADV_DONTNEED, page by page", private, discard_backwards, MIDDLE },
	{ "MADV_DONTNEED by process_madvise", private, discard_by_pidfd, SHCA_PART_MIDDLE,
	  SHCA_PROCESS_MADVISE },
	{ "MADV_DONTNEED, shared", shared, discard_shared, MIDDLE },
	{ "MADV_FREE", private, free_lazily, MIDDLE },
	{ "MADV_REMOVE", shared, punch, MIDDLE },
	{ "mremap moves, shared", shared, move, MIDDLE },
	{ "mremap moves, and munmap", private, move_and_unmap, MIDDLE },
	{ "mremap grows", private, grow, MIDDLE },
	{ "mremap shrinks", after_a_page, shrink, END },
	{ "mremap onto it", private, move_onto, MIDDLE },
	{ "shmdt", system_v, detach, WHOLE },
	{ "shmat onto it", private, attach_over, MIDDLE },
	{ "brk", below_the_break, lower_by_brk, END },
	{ "sbrk", below_the_break, lower_by_sbrk, END },
	{ "free of a mapped block", mapped_block, free_block, SHCA_PART_NONE, SHCA_GLIBC },
	{ "free trims the heap", heap_block, free_block, SHCA_PART_NONE, SHCA_GLIBC },
	{ "free trims an arena", arena_block, free_block, SHCA_PART_NONE, SHCA_GLIBC },
	{ "free on jemalloc", block, free_and_purge, SHCA_PART_NONE, SHCA_JEMALLOC },
	{ "realloc grows", mapped_block, grow_block, SHCA_PART_NONE, SHCA_GLIBC },
	{ "realloc shrinks", mapped_block, shrink_block, SHCA_PART_NONE, SHCA_GLIBC },
	{ "calls that fail, private", private, fail_to_change, MIDDLE },
	{ "calls that fail, shared", shared, fail_to_change, MIDDLE },
	{ "calls that fail, private file", private_file, fail_to_change, MIDDLE },
	{ "calls that fail, locked", locked, fail_to_discard, MIDDLE },
	{ "MAP_FIXED fails late, private", private, fail_to_map_over, MIDDLE },
	{ "MAP_FIXED fails late, shared", shared, fail_to_map_over, MIDDLE },
};
