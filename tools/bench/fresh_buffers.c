/*
 * fresh_buffers BYTES ROUND_TRIPS: an MPI ping-pong in which every message has newly mapped pages
 * at both ends, so that no registration can be used twice. Prints the mean microseconds of a
 * message, with mapping, filling, checking and unmapping.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define WARM_UP 10

static void give_up(const char *why)
{
	fprintf(stderr, "fresh_buffers: %s\n", why);
	MPI_Abort(MPI_COMM_WORLD, 1);
	exit(1);
}

static void pass_message(int rank, int turn, int size)
{
	char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char mark = turn % 100 + 1;

	if (buffer == MAP_FAILED)
		give_up("cannot map a buffer");
	if (turn % 2 == rank) {
		memset(buffer, mark, size);
		MPI_Send(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
	} else {
		MPI_Recv(buffer, size, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		if (buffer[0] != mark || buffer[size - 1] != mark)
			give_up("a message has the wrong bytes");
	}
	munmap(buffer, size);
}

int main(int argc, char **argv)
{
	int size = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
	int messages = argc == 3 ? 2 * strtol(argv[2], NULL, 10) : 0;
	int rank, ranks;
	double start;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (ranks != 2 || size <= 0 || messages <= 0)
		give_up("usage: mpirun -n 2 fresh_buffers BYTES ROUND_TRIPS");
	for (int turn = 0; turn < WARM_UP; turn++)
		pass_message(rank, turn, size);
	start = MPI_Wtime();
	for (int turn = 0; turn < messages; turn++)
		pass_message(rank, turn, size);
	if (!rank)
		printf("%.1f\n", (MPI_Wtime() - start) * 1e6 / messages);
	MPI_Finalize();
	return 0;
}
