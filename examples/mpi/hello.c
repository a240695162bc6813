/*
 * Every rank sends a greeting to rank 0, which prints them in order.
 *
 *	mpicc hello.c -o hello
 *	softhca run --mpi dat -- mpirun -n 2 ./hello
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv)
{
	char host[MPI_MAX_PROCESSOR_NAME], greeting[MPI_MAX_PROCESSOR_NAME + 64];
	int rank, size, length;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	MPI_Get_processor_name(host, &length);
	snprintf(greeting, sizeof(greeting), "Hello from rank %d of %d on %s", rank, size, host);

	if (rank == 0) {
		puts(greeting);
		for (int from = 1; from < size; from++) {
			MPI_Recv(greeting, sizeof(greeting), MPI_CHAR, from, 0, MPI_COMM_WORLD,
				 MPI_STATUS_IGNORE);
			puts(greeting);
		}
	} else {
		MPI_Send(greeting, (int)strlen(greeting) + 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD);
	}
	MPI_Finalize();
	return 0;
}
