/* Starts itself as another job, and sends it a variable and then a constant. */
#include <string.h>

#include "expect.h"

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    MPI_Comm other = MPI_COMM_NULL;
    ampi_real x = {3, 0}, constant = {5, 0};
    MPI_Comm_get_parent(&other);
    if (other != MPI_COMM_NULL) {
        MPI_Recv(&x, 1, AMPI_REAL, 0, 0, other, MPI_STATUS_IGNORE);
        EXPECT(x.value == 5);
    } else {
        ampi_recording* recording = NULL;
        char text[MPI_MAX_ERROR_STRING];
        MPI_Comm_spawn(arguments[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
        EXPECT(ampi_open(MPI_COMM_WORLD, &recording) == 0 && ampi_input(recording, &x, 1) == 0);
        MPI_Error_string(MPI_Send(&x, 1, AMPI_REAL, 0, 0, other), text, &count);
        EXPECT(strstr(text, "`MPI_Send`: derivatives do not reach") != NULL);
        EXPECT(MPI_Allreduce(&x, &constant, 1, AMPI_REAL, MPI_SUM, other) != MPI_SUCCESS);
        EXPECT(MPI_Allreduce(MPI_IN_PLACE, &x, 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD) == MPI_SUCCESS);
        EXPECT(MPI_Send(&constant, 1, AMPI_REAL, 0, 0, other) == MPI_SUCCESS);
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
