// It is compiled with headers whose binary interface has another version than the library's.
#include "ring.hpp"

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const auto same = [](vector<Real> x) { return x; };
    const auto expect_refusal = [](auto call) { expect_error(AMPI_ERROR_INVALID_ARGUMENT, "compile it again", call); };
    expect_refusal([] { const ampi::Recording recording(MPI_COMM_WORLD); });
    expect_refusal([&] { ampi::external({1.0}, same, same); });
    expect_refusal([&] { ampi::external(MPI_COMM_WORLD, {1.0}, same, same); });

    // Another part of the program, with the right headers, has opened a recording.
    ampi_recording* recording = nullptr;
    Real x = 2;
    EXPECT(ampi_open_with_version(AMPI_ABI_VERSION - 1, MPI_COMM_WORLD, &recording) == AMPI_OK);
    EXPECT(ampi_input(recording, reinterpret_cast<ampi_real*>(&x), 1) == AMPI_OK);
    expect_refusal([&] { x *= x; });
    MPI_Finalize();
}
