/*
 * mpi_check LARGEST
 *
 * Moves messages of 0 to LARGEST bytes between all ranks, in each of MPI's ways, and checks every
 * byte. Rank 0 then prints which MPI this is, and how many bytes must have crossed between ranks.
 */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GUARD 0x5a

struct world {
	int rank;
	int size;
	long long crossed; /* bytes that this rank has received from others */
};

static void require(const struct world *world, int condition, const char *what, int length)
{
	if (!condition) {
		fprintf(stderr, "rank %d: %s of %d B went wrong\n", world->rank, what, length);
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	}
}

static uint8_t pattern(int from, int to, int length, int offset)
{
	return ((uint32_t)offset + 977U * from + 131U * to + length) * 0x9e3779b1U >> 24;
}

static void fill(uint8_t *data, int from, int to, int length)
{
	for (int i = 0; i < length; i++)
		data[i] = pattern(from, to, length, i);
}

static void verify(struct world *world, const uint8_t *data, int from, int to, int length,
		   const char *what)
{
	int right = 0;

	while (right < length && data[right] == pattern(from, to, length, right))
		right++;
	require(world, right == length, what, length);
	world->crossed += from == world->rank ? 0 : length;
}

/* Buffers are freed after each use, which tries the libraries' registration caches. */
static uint8_t *allocate(size_t size)
{
	uint8_t *data = malloc(size + 1);

	if (!data)
		abort();
	return memset(data, GUARD, size + 1);
}

static void around_the_ring(struct world *world, int length)
{
	int next = (world->rank + 1) % world->size;
	int previous = (world->rank + world->size - 1) % world->size, count;
	uint8_t *out = allocate(length), *in = allocate(length + 1);
	MPI_Status status;

	fill(out, world->rank, next, length);
	MPI_Sendrecv(out, length, MPI_BYTE, next, 0, in + 1, length, MPI_BYTE, previous, 0,
		     MPI_COMM_WORLD, &status);
	MPI_Get_count(&status, MPI_BYTE, &count);
	require(world, count == length && in[0] == GUARD && in[length + 1] == GUARD, "a receive",
		length);
	verify(world, in + 1, previous, world->rank, length, "a send");
	free(out);
	free(in);
}

static void all_to_all(struct world *world, int length)
{
	uint8_t *out = allocate((size_t)length * world->size);
	uint8_t *in = allocate((size_t)length * world->size);

	for (int to = 0; to < world->size; to++)
		fill(out + (size_t)to * length, world->rank, to, length);
	MPI_Alltoall(out, length, MPI_BYTE, in, length, MPI_BYTE, MPI_COMM_WORLD);
	for (int from = 0; from < world->size; from++)
		verify(world, in + (size_t)from * length, from, world->rank, length,
		       "an all-to-all");
	free(out);
	free(in);
}

static void broadcast(struct world *world, int length)
{
	int root = length % world->size;
	uint8_t *data = allocate(length);

	if (world->rank == root)
		fill(data, root, -1, length);
	MPI_Bcast(data, length, MPI_BYTE, root, MPI_COMM_WORLD);
	verify(world, data, root, -1, length, "a broadcast");
	free(data);
}

/* Each rank puts into the window of the next, and then gets the same bytes back. */
static void one_sided(struct world *world, int length)
{
	int next = (world->rank + 1) % world->size;
	int previous = (world->rank + world->size - 1) % world->size;
	uint8_t *exposed = allocate(length), *data = allocate(length);
	MPI_Win window;

	MPI_Win_create(exposed, length, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	fill(data, world->rank, next, length);
	MPI_Win_fence(0, window);
	MPI_Put(data, length, MPI_BYTE, next, 0, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	verify(world, exposed, previous, world->rank, length, "a put");
	memset(data, 0, length);
	MPI_Get(data, length, MPI_BYTE, next, 0, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	verify(world, data, world->rank, next, length, "a get");
	MPI_Win_free(&window);
	free(exposed);
	free(data);
}

static void exchange(struct world *world, int length)
{
	around_the_ring(world, length);
	all_to_all(world, length);
	broadcast(world, length);
}

int main(int argc, char **argv)
{
	int largest = argc > 1 ? (int)strtol(argv[1], NULL, 0) : 0;
	struct world world = { 0 };
	char library[MPI_MAX_LIBRARY_VERSION_STRING];
	int library_length;
	long long total;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &world.size);
	exchange(&world, 0);
	for (int length = 1; length <= largest; length *= 2) {
		exchange(&world, length);
		if (length > 2 && length < largest)
			around_the_ring(&world, length + 1);
	}
	one_sided(&world, 8);
	one_sided(&world, largest);

	MPI_Allreduce(&world.crossed, &total, 1, MPI_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
	MPI_Get_library_version(library, &library_length);
	if (world.rank == 0)
		printf("%s\n%d ranks checked %lld bytes\n", library, world.size, total);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
