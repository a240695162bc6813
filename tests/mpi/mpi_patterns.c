/*
 * mpi_patterns traffic LARGEST | burst | threads | victim | facing
 *
 * What mpi_check leaves out. Every byte is checked, and rank 0 prints how many must have crossed.
 *
 *	traffic  wildcards, a flood of unexpected messages, non-blocking calls, reductions,
 *	         passive one-sided operations, buffers that are read-only or mapped anew, and one
 *	         message of LARGEST bytes from each rank
 *	burst    hundreds of synchronous sends at once
 *	threads  threads that send and receive at once, under MPI_THREAD_MULTIPLE
 *	victim   all ranks print their pid, then wait for a message that never comes
 *	facing   all ranks send a large message before any receives, which hangs
 */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FLOOD 600 /* several times the receives that a connection has posted */
#define THREADS 3

/* On both sides of the limits for injected, eager, segmented and zero-copy messages. */
static const int lengths[] = { 0, 1, 192, 193, 16384, 16385, 131072, 131073, 300000 };
#define LENGTHS ((int)(sizeof(lengths) / sizeof(*lengths)))

static int rank, size, next, previous;
static atomic_llong crossed;

static void require(int condition, const char *what)
{
	if (!condition) {
		fprintf(stderr, "rank %d: %s went wrong\n", rank, what);
		MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
	}
}

static void *allocate(size_t length)
{
	void *data = calloc(1, length + 1);

	if (!data)
		abort();
	return data;
}

static uint8_t pattern(int from, int tag, int offset)
{
	return ((uint32_t)offset + 977U * from + 131U * tag) * 0x9e3779b1U >> 24;
}

static uint8_t *compose(int tag, int length)
{
	uint8_t *data = allocate(length);

	for (int i = 0; i < length; i++)
		data[i] = pattern(rank, tag, i);
	return data;
}

static void verify(const uint8_t *data, const MPI_Status *status, int length, const char *what)
{
	int count, right = 0;

	MPI_Get_count(status, MPI_BYTE, &count);
	while (right < length && data[right] == pattern(status->MPI_SOURCE, status->MPI_TAG, right))
		right++;
	require(count == length && right == length, what);
	crossed += length;
}

static void shift(int tag, int length, const char *what)
{
	uint8_t *out = compose(tag, length), *in = allocate(length);
	MPI_Status status;

	MPI_Sendrecv(out, length, MPI_BYTE, next, tag, in, length, MPI_BYTE, previous, tag,
		     MPI_COMM_WORLD, &status);
	verify(in, &status, length, what);
	free(out);
	free(in);
}

/* A registration that was kept would send old bytes, and one for writing would be refused. */
static void from_fresh_constant_pages(void)
{
	const int length = lengths[LENGTHS - 1];
	uint8_t *in = allocate(length), *out = NULL;
	MPI_Status status;

	for (int tag = 0; tag < 3; tag++) {
		out = mmap(out, length, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | (out ? MAP_FIXED : 0), -1, 0);
		require(out != MAP_FAILED, "mmap");
		for (int i = 0; i < length; i++)
			out[i] = pattern(rank, tag, i);
		require(!mprotect(out, length, PROT_READ), "mprotect");
		MPI_Sendrecv(out, length, MPI_BYTE, next, tag, in, length, MPI_BYTE, previous, tag,
			     MPI_COMM_WORLD, &status);
		verify(in, &status, length, "a message from read-only pages");
	}
	munmap(out, length);
	free(in);
}

/* Wildcards must take each sender's messages in order, whichever protocol carries them. */
static void wildcards(void)
{
	uint8_t *in = allocate(lengths[LENGTHS - 1]);
	int *expected = allocate(size * sizeof(int));
	MPI_Status status;

	for (int tag = 0; rank && tag < LENGTHS; tag++) {
		uint8_t *out = compose(tag, lengths[tag]);

		MPI_Send(out, lengths[tag], MPI_BYTE, 0, tag, MPI_COMM_WORLD);
		free(out);
	}
	for (int i = 0; !rank && i < LENGTHS * (size - 1); i++) {
		MPI_Recv(in, lengths[LENGTHS - 1], MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
			 MPI_COMM_WORLD, &status);
		require(status.MPI_TAG == expected[status.MPI_SOURCE]++, "the order of wildcards");
		verify(in, &status, lengths[status.MPI_TAG], "a wildcard");
	}
	free(expected);
	free(in);
	MPI_Barrier(MPI_COMM_WORLD);
}

static int flood_length(int tag)
{
	return tag % 100 == 50 ? 200000 : tag;
}

/* Rank 0 is outside MPI while the flood begins, and then takes it last message first. */
static void flood(void)
{
	MPI_Request requests[FLOOD];
	MPI_Status statuses[FLOOD];
	uint8_t *data[FLOOD];

	for (int tag = 0; tag < FLOOD; tag++) {
		data[tag] = compose(tag, flood_length(tag));
		if (rank)
			MPI_Isend(data[tag], flood_length(tag), MPI_BYTE, 0, tag, MPI_COMM_WORLD,
				  &requests[tag]);
	}
	if (rank)
		MPI_Waitall(FLOOD, requests, statuses);
	else
		usleep(100000);
	for (int from = 1; !rank && from < size; from++) {
		for (int tag = FLOOD - 1; tag >= 0; tag--) {
			MPI_Recv(data[tag], flood_length(tag), MPI_BYTE, from, tag, MPI_COMM_WORLD,
				 statuses);
			verify(data[tag], statuses, flood_length(tag), "an unexpected message");
		}
	}
	for (int tag = 0; tag < FLOOD; tag++)
		free(data[tag]);
	MPI_Barrier(MPI_COMM_WORLD);
}

static void non_blocking(void)
{
	MPI_Request receives[LENGTHS], sends[LENGTHS];
	uint8_t *in[LENGTHS], *out[LENGTHS];
	MPI_Status statuses[LENGTHS];

	for (int tag = 0; tag < LENGTHS; tag++) {
		in[tag] = allocate(lengths[tag]);
		out[tag] = compose(tag, lengths[tag]);
		MPI_Irecv(in[tag], lengths[tag], MPI_BYTE, previous, tag, MPI_COMM_WORLD,
			  &receives[tag]);
		MPI_Issend(out[tag], lengths[tag], MPI_BYTE, next, tag, MPI_COMM_WORLD,
			   &sends[tag]);
	}
	MPI_Waitall(LENGTHS, sends, statuses);
	MPI_Waitall(LENGTHS, receives, statuses);
	for (int tag = 0; tag < LENGTHS; tag++) {
		verify(in[tag], &statuses[tag], lengths[tag], "a non-blocking receive");
		free(in[tag]);
		free(out[tag]);
	}
}

/*
 * The acknowledgements of these sends meet a full send queue. Each rank sends with tags of its own,
 * because before Open MPI 4.1.2 a receive with a send's tag takes that send's acknowledgement.
 */
static void synchronous_burst(void)
{
	MPI_Request receives[FLOOD], sends[FLOOD];
	uint8_t *in[FLOOD], *out[FLOOD];
	MPI_Status statuses[FLOOD];

	for (int i = 0; i < FLOOD; i++) {
		in[i] = allocate(i);
		out[i] = compose(rank * FLOOD + i, i);
		MPI_Irecv(in[i], i, MPI_BYTE, previous, previous * FLOOD + i, MPI_COMM_WORLD,
			  &receives[i]);
	}
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; i < FLOOD; i++)
		MPI_Issend(out[i], i, MPI_BYTE, next, rank * FLOOD + i, MPI_COMM_WORLD, &sends[i]);
	MPI_Waitall(FLOOD, sends, statuses);
	MPI_Waitall(FLOOD, receives, statuses);
	for (int i = 0; i < FLOOD; i++) {
		verify(in[i], &statuses[i], i, "a burst of synchronous sends");
		free(in[i]);
		free(out[i]);
	}
}

static void reduction(int count)
{
	int *mine = allocate(count * sizeof(int)), *sums = allocate(count * sizeof(int));
	MPI_Request request;

	for (int i = 0; i < count; i++)
		mine[i] = i + rank;
	MPI_Iallreduce(mine, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	for (int i = 0; i < count; i++)
		require(sums[i] == i * size + size * (size - 1) / 2, "a non-blocking reduction");
	free(mine);
	free(sums);
}

/* Every rank draws a ticket from rank 0, whose window is the only one that is not empty. */
static void passive_target(void)
{
	int *counter = allocate(sizeof(int)), one = 1, ticket, tickets, last;
	MPI_Win window;

	MPI_Win_create(counter, rank ? 0 : sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Fetch_and_op(&one, &ticket, MPI_INT, 0, 0, MPI_SUM, window);
	MPI_Win_unlock(0, window);
	ticket = 1 << ticket;
	MPI_Allreduce(&ticket, &tickets, 1, MPI_INT, MPI_BOR, MPI_COMM_WORLD);
	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Get(&last, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
	MPI_Win_unlock(0, window);
	require(tickets == (1 << size) - 1 && last == size, "a fetch-and-add");
	MPI_Win_free(&window);
	free(counter);
}

static void *thread_main(void *tag)
{
	for (int i = 0; i < 2 * LENGTHS; i++)
		shift(*(int *)tag, lengths[(i + *(int *)tag) % LENGTHS], "a thread's message");
	return NULL;
}

static void threads(void)
{
	pthread_t ids[THREADS];
	int tags[THREADS];

	for (int i = 0; i < THREADS; i++) {
		tags[i] = i;
		require(!pthread_create(&ids[i], NULL, thread_main, &tags[i]), "pthread_create");
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(ids[i], NULL);
}

static void victim(void)
{
	shift(0, 8, "a message");
	MPI_Barrier(MPI_COMM_WORLD);
	printf("rank %d is pid %d\n", rank, (int)getpid());
	fflush(stdout);
	MPI_Recv(NULL, 0, MPI_BYTE, previous, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void facing(void)
{
	static char message[4 << 20];

	MPI_Send(message, sizeof(message), MPI_BYTE, next, 1, MPI_COMM_WORLD);
	MPI_Recv(message, sizeof(message), MPI_BYTE, previous, 1, MPI_COMM_WORLD,
		 MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	int wanted = strcmp(mode, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, given;
	long long mine, total;

	MPI_Init_thread(&argc, &argv, wanted, &given);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	require(given >= wanted, "asking for threads");
	next = (rank + 1) % size;
	previous = (rank + size - 1) % size;
	if (!strcmp(mode, "threads")) {
		threads();
	} else if (!strcmp(mode, "burst")) {
		synchronous_burst();
	} else if (!strcmp(mode, "victim")) {
		victim();
	} else if (!strcmp(mode, "facing")) {
		facing();
	} else {
		require(argc == 3 && !strcmp(mode, "traffic"), "reading the arguments");
		wildcards();
		flood();
		non_blocking();
		reduction(1);
		reduction(100000);
		passive_target();
		from_fresh_constant_pages();
		shift(0, (int)strtol(argv[2], NULL, 0), "the largest message");
	}
	mine = crossed;
	MPI_Reduce(&mine, &total, 1, MPI_LONG_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
	if (rank == 0)
		printf("%d ranks checked %lld bytes\n", size, total);
	MPI_Finalize();
	return EXIT_SUCCESS;
}
