// Datatypes and ops that do not fit their buffers.
#include <mpi.h>

// A template that knows nothing of ampi, and comes before its header.
template <class T> int send_doubles(T* buffer) { return MPI_Send(buffer, 1, MPI_DOUBLE, 0, 0, MPI_COMM_SELF); }

#include "differences.hpp"

namespace {

using Ints = std::vector<int>;

struct Particle {
    Real mass;
    int cell;
    Real charge;
};

// A datatype that was written for doubles picks the right values, and leaves their identifiers behind.
MPI_Datatype datatype_of_particle(MPI_Datatype mass, MPI_Datatype charge) {
    const int lengths[] = {1, 1, 1};
    const MPI_Aint offsets[] = {offsetof(Particle, mass), offsetof(Particle, cell), offsetof(Particle, charge)};
    const MPI_Datatype members[] = {mass, MPI_INT, charge};
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_struct(3, lengths, offsets, members, &type);
    MPI_Type_commit(&type);
    return type;
}

int broadcast_particle(Particle& particle, MPI_Datatype mass, MPI_Datatype charge) {
    MPI_Datatype type = datatype_of_particle(mass, charge);
    const int code = MPI_Bcast(&particle, 1, type, 0, MPI_COMM_SELF);
    MPI_Type_free(&type);
    return code;
}

void misfits_are_refused_by_name() {
    MPI_Comm world = MPI_COMM_WORLD;
    Real x[2] = {1, 2}, y[2], grid[2][2];
    MPI_Datatype doubles = MPI_DATATYPE_NULL;
    MPI_Type_contiguous(2, MPI_DOUBLE, &doubles), MPI_Type_commit(&doubles);
    const std::vector<MPI_Datatype> types(ranks, MPI_DOUBLE);
    const Ints ones(ranks, 1), zeros(ranks, 0);
    const std::string line = "misfits.cpp:" + std::to_string(__LINE__ + 1);
    const int code = MPI_Allreduce(x, y, 1, MPI_DOUBLE, MPI_SUM, world);
    EXPECT(is_refusal(code, MPI_ERR_TYPE, line) && is_refusal(code, MPI_ERR_TYPE, "AMPI_CONVERT_MPI_DOUBLE"));
    EXPECT(is_refusal(MPI_Send(grid, 1, doubles, right, 0, world), MPI_ERR_TYPE, "`MPI_Send` at"));
    EXPECT(is_refusal(MPI_Recv(y, 1, AMPI_DUAL, left, 0, world, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "pass AMPI_REAL"));
    EXPECT(is_refusal(MPI_Gather(x, 1, MPI_DOUBLE, NULL, 1, MPI_DOUBLE, 0, world), MPI_ERR_TYPE, "`MPI_Gather`"));
    EXPECT(is_refusal(
        MPI_Alltoallw(x, ones.data(), zeros.data(), types.data(), y, ones.data(), zeros.data(), types.data(), world),
        MPI_ERR_TYPE, "`MPI_Alltoallw`"));
    EXPECT(is_refusal(MPI_Allreduce(x, y, 1, AMPI_REAL, MPI_BXOR, world), MPI_ERR_OP, "not defined for AMPI_REAL"));
    EXPECT(is_refusal(MPI_Scan(x, y, 1, AMPI_COMPLEX, MPI_MAX, world), MPI_ERR_OP, "has MPI_SUM, MPI_PROD"));
    EXPECT(is_refusal(MPI_Reduce_local(x, y, 1, AMPI_REAL, MPI_REPLACE), MPI_ERR_OP, "only for accumulates"));
    EXPECT(is_refusal(send_doubles(x), MPI_ERR_TYPE, "`MPI_Send` at"));
    MPI_Type_free(&doubles);

    struct Point {
        Real coordinates[3];
    } point{};
    std::pair<Real, int> located;
    struct Opaque* opaque = nullptr;
    EXPECT(
        is_refusal(MPI_Allreduce(MPI_IN_PLACE, &point, 3, MPI_DOUBLE, MPI_SUM, world), MPI_ERR_TYPE, "pass AMPI_REAL"));
    EXPECT(is_refusal(MPI_Bcast(&located, 1, MPI_DOUBLE_INT, 0, world), MPI_ERR_TYPE, "pass AMPI_REAL_INT"));
    EXPECT(MPI_Bcast(&point, sizeof point / sizeof(double), MPI_DOUBLE, 0, world) == MPI_SUCCESS);
    Particle particle{};
    EXPECT(is_refusal(broadcast_particle(particle, MPI_DOUBLE, MPI_DOUBLE), MPI_ERR_TYPE, "only the value"));
    EXPECT(broadcast_particle(particle, AMPI_REAL, AMPI_REAL) == MPI_SUCCESS);
    MPI_Type_contiguous(sizeof point / sizeof(double), MPI_DOUBLE, &doubles), MPI_Type_commit(&doubles);
    EXPECT(MPI_Bcast(&point, 1, doubles, 0, world) == MPI_SUCCESS);
    MPI_Type_free(&doubles);
    EXPECT(MPI_Bcast(opaque, 0, MPI_DOUBLE, 0, world) == MPI_SUCCESS);
}

void checks_find_hidden_variables() {
    MPI_Comm world = MPI_COMM_WORLD, ring = MPI_COMM_NULL;
    const int periodic = 1;
    MPI_Cart_create(world, 1, &ranks, &periodic, 0, &ring);
    ampi::Recording recording(world);
    Reals x(ranks + 2, 1.0);
    std::vector<double> plain(2 * x.size(), 2.5);
    void* hidden = x.data();
    recording.input(x);
    EXPECT(MPI_Bcast(hidden, 2, MPI_DOUBLE, 0, MPI_COMM_SELF) == MPI_SUCCESS);
    ampi::set_hint(world, "ampi_checks", "true");
    const auto is_found = [](int code) { return is_refusal(code, MPI_ERR_TYPE, "holds a variable"); };
    const std::vector<MPI_Datatype> types(ranks, MPI_DOUBLE);
    const Ints twos(ranks, 2), zeros(ranks, 0);
    MPI_Request request = MPI_REQUEST_NULL;
    EXPECT(is_found(MPI_Send(hidden, 2, MPI_DOUBLE, right, 0, world)));
    EXPECT(is_found(MPI_Allreduce(MPI_IN_PLACE, hidden, 1, MPI_DOUBLE_INT, MPI_MINLOC, world)));
    EXPECT(is_found(MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, hidden, 2, MPI_DOUBLE, world)));
    EXPECT(is_found(MPI_Ineighbor_alltoall(hidden, 1, MPI_DOUBLE, plain.data(), 1, MPI_DOUBLE, ring, &request)));
    EXPECT(is_found(MPI_Alltoallw(MPI_IN_PLACE, nullptr, nullptr, nullptr, hidden, twos.data(), zeros.data(),
                                  types.data(), world)));
    MPI_Send_init(hidden, 2, MPI_DOUBLE, right, 0, world, &request);
    EXPECT(is_found(MPI_Start(&request)));
    MPI_Request_free(&request);
    EXPECT(MPI_Allreduce(MPI_IN_PLACE, plain.data(), 2, MPI_DOUBLE, MPI_MAX, world) == MPI_SUCCESS);
    // These only warn, once on each rank.
    Particle particle{x[0], 0, x[1]};
    EXPECT(broadcast_particle(particle, AMPI_REAL, rank == 0 ? MPI_DOUBLE : AMPI_REAL) == MPI_SUCCESS);
    if (rank == 1) EXPECT(MPI_Bcast(hidden, 1, MPI_DOUBLE, 0, MPI_COMM_SELF) == MPI_SUCCESS);
    MPI_Comm_free(&ring);
}

}  // namespace

int main() {
    start_mpi(MPI_THREAD_SINGLE);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    misfits_are_refused_by_name();
    checks_find_hidden_variables();
    MPI_Finalize();
}
