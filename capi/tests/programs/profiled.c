/* One all-reduce of active values. With an argument, it is one that ampi refuses. */
#include "expect.h"

int main(int count, char** arguments) {
    MPI_Init(&count, &arguments);
    ampi_recording* recording = NULL;
    ampi_real x[7] = {{3, 0}}, product[7];
    double slope = 0;
    EXPECT(ampi_open(MPI_COMM_WORLD, &recording) == 0 && ampi_input(recording, x, 7) == 0);
    MPI_Allreduce(x, product, 7, AMPI_REAL, count > 1 ? MPI_BAND : MPI_PROD, MPI_COMM_WORLD);
    EXPECT(ampi_gradient(recording, product, 1) == 0 && ampi_adjoint(recording, 0, x, &slope, 1) == 0);
    EXPECT(product[0].value == 27 && slope == 9);
    return MPI_Finalize();
}
