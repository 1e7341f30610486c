/* A program without ampi's header. Its ops must reach MPI as they are, and so there is no limit to their number. */
#include <mpi.h>
#include <stdint.h>

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    for (uintptr_t address = 1; address < 1000; address++) {
        /* Each stands for another function, and is never called. */
        MPI_Op op = MPI_OP_NULL;
        MPI_Op_create((MPI_User_function*)address, 1, &op); /* NOLINT(performance-no-int-to-ptr) */
        MPI_Op_free(&op);
    }
    return MPI_Finalize();
}
