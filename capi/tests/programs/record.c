/* Records, communicates and sweeps through ampi.h alone. */
#include <string.h>

#include "expect.h"

static uint16_t product_kind;

static ampi_real product(ampi_real a, ampi_real b) {
    const uint64_t ids[] = {a.id, b.id};
    const double partials[] = {b.value, a.value};
    int32_t offsets[2];
    ampi_real result = {a.value * b.value, 0};
    if (ampi_prepare_statement(ids, offsets, 2, 26)) {
        ampi_cursor* cursor = &ampi_thread_cursor;
        memcpy(cursor->free, partials, 16);
        memcpy(cursor->free + 16, offsets, 8);
        memcpy(cursor->free + 24, &product_kind, 2);
        cursor->free += 26;
        result.id = cursor->first_id + cursor->count++;
    }
    return result;
}

int main(int argc, char** argv) {
    const ampi_operand operands[] = {{16, 0, false}, {20, 8, false}};
    EXPECT(ampi_register_kind(AMPI_ABI_VERSION, 24, operands, 2, NULL, &product_kind) == AMPI_OK);
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ampi_recording* recording = NULL;
    EXPECT(ampi_open(MPI_COMM_WORLD, &recording) == AMPI_OK);
    ampi_real x = {rank + 2.0, 0}, all[3];
    EXPECT(ampi_input(recording, &x, 1) == AMPI_OK);
    MPI_Allgather(&x, sizeof x, MPI_BYTE, all, sizeof x, MPI_BYTE, MPI_COMM_WORLD);
    const ampi_real objective = product(product(all[0], all[1]), all[2]);
    EXPECT(ampi_gradient(recording, &objective, 1) == AMPI_OK);
    double slope = 0;
    EXPECT(ampi_adjoint(recording, 0, &x, &slope, 1) == AMPI_OK);
    EXPECT(slope == 24 / x.value);
    EXPECT(ampi_close(recording) == AMPI_OK);
    MPI_Finalize();
    return 0;
}
