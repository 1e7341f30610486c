/* A profiler of the usual kind. It counts the program's all-reduces of 7 items. */
#include <mpi.h>
#include <stdio.h>

static int seen;

int MPI_Allreduce(const void* send, void* receive, int count, MPI_Datatype type, MPI_Op op, MPI_Comm comm) {
    seen += count == 7;
    return PMPI_Allreduce(send, receive, count, type, op, comm);
}

int MPI_Init(int* count, char*** arguments) { return PMPI_Init(count, arguments); }

int MPI_Finalize(void) {
    printf("the profiler saw %d\n", seen);
    return PMPI_Finalize();
}
