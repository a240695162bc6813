/*
 * Finds pi as the integral of 4 / (1 + x^2) from 0 to 1, by the midpoint rule. Each rank sums one
 * stretch of the strips.
 *
 *	mpicc cpi.c -o cpi
 *	softhca run --mpi dat -- mpirun -n 2 ./cpi [STRIPS]
 */
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns 0 for an argument that is no count. */
static int read_strips(int argc, char **argv)
{
	char *end = NULL;
	long strips = argc > 1 ? strtol(argv[1], &end, 10) : 1000000;

	if (strips > 0 && strips <= INT_MAX && !(end && *end))
		return (int)strips;
	fprintf(stderr, "cpi: STRIPS is '%s', but must be 1 to %d\n", argv[1], INT_MAX);
	return 0;
}

static double area(long long first, long long end, int strips)
{
	double sum = 0;

	for (long long strip = first; strip < end; strip++) {
		double x = ((double)strip + 0.5) / strips;

		sum += 4 / (1 + x * x);
	}
	return sum / strips;
}

int main(int argc, char **argv)
{
	int rank, size, strips = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &size);
	if (rank == 0)
		strips = read_strips(argc, argv);
	MPI_Bcast(&strips, 1, MPI_INT, 0, MPI_COMM_WORLD);
	if (strips) {
		double share =
			area(1LL * strips * rank / size, strips * (rank + 1LL) / size, strips);
		double pi;

		MPI_Reduce(&share, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
		if (rank == 0)
			printf("pi is about %.10f (%d strips, %d ranks)\n", pi, strips, size);
	}
	MPI_Finalize();
	return strips ? EXIT_SUCCESS : EXIT_FAILURE;
}
