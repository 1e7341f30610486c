// The gradient of the energy of a ring of springs, with one point on each rank.
#include <ampi.hpp>
#include <cstdio>

using real = ampi::Real;  // was double

// This rank's spring. The only other change is the datatype, which was MPI_DOUBLE.
real energy(real x, int left, int right) {
    real neighbour;
    MPI_Sendrecv(&x, 1, AMPI_REAL, right, 0, &neighbour, 1, AMPI_REAL, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 0.5 * (x - neighbour) * (x - neighbour);
}

int main(int argc, char** argv) {
    int rank = 0, size = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int left = (rank + size - 1) % size, right = (rank + 1) % size;

    ampi::Recording recording(MPI_COMM_WORLD);
    real x = rank * rank;
    recording.input(x);
    recording.gradient_of_sum(energy(x, left, right));
    const double slope = recording.adjoint(x);
    std::printf("rank %d: dE/dx = %g\n", rank, slope);

    MPI_Finalize();
    return slope == 2 * rank * rank - left * left - right * right ? 0 : 1;
}
