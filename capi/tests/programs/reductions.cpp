// Reductions of active data, in the ways that the case files cannot describe, and what is refused.
#include <mpi.h>

#include <array>
#include <complex>
#include <numeric>
#include <optional>
#include <thread>

#include "differences.hpp"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define MPI_Allreduce_init MPIX_Allreduce_init
#endif

namespace {

using ampi::value;
using Ints = std::vector<int>;
constexpr int CELLS = 24;

// One datatype of every constructor, over at most CELLS of `part`.
std::vector<MPI_Datatype> datatypes_of(MPI_Datatype part, MPI_Aint unit) {
    std::vector<MPI_Datatype> all;
    const int lengths[] = {2, 0, 3}, starts[] = {9, 6, 1}, sizes[] = {4, 6}, subsizes[] = {2, 3}, corner[] = {1, 2};
    const int spread[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC}, blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, 2},
              grid[] = {2, 2};
    const MPI_Aint addresses[] = {9 * unit, 6 * unit, unit};
    const MPI_Datatype parts[] = {part, part, part};
    MPI_Type_dup(part, &all.emplace_back());
    MPI_Type_contiguous(3, part, &all.emplace_back());
    MPI_Type_vector(3, 2, 5, part, &all.emplace_back());
    MPI_Type_create_hvector(2, 3, 7 * unit, part, &all.emplace_back());
    MPI_Type_indexed(3, lengths, starts, part, &all.emplace_back());
    MPI_Type_create_hindexed(3, lengths, addresses, part, &all.emplace_back());
    MPI_Type_create_indexed_block(3, 2, starts, part, &all.emplace_back());
    MPI_Type_create_hindexed_block(3, 2, addresses, part, &all.emplace_back());
    MPI_Type_create_struct(3, lengths, addresses, parts, &all.emplace_back());
    MPI_Datatype strided = all[2];
    MPI_Type_create_resized(strided, 0, 2 * unit, &all.emplace_back());
    for (const int order : {MPI_ORDER_C, MPI_ORDER_FORTRAN}) {
        MPI_Type_create_subarray(2, sizes, subsizes, corner, order, part, &all.emplace_back());
        MPI_Type_create_darray(4, 1 + (order == MPI_ORDER_C), 2, sizes, spread, blocks, grid, order, part,
                               &all.emplace_back());
    }
#if MPI_VERSION >= 4
    const MPI_Count large_sizes[] = {4, 6}, large_subsizes[] = {2, 3}, large_corner[] = {1, 2};
    MPI_Type_vector_c(3, 2, 5, part, &all.emplace_back());
    MPI_Type_create_subarray_c(2, large_sizes, large_subsizes, large_corner, MPI_ORDER_C, part, &all.emplace_back());
    MPI_Type_create_darray_c(4, 1, 2, large_sizes, spread, blocks, grid, MPI_ORDER_C, part, &all.emplace_back());
#endif
    for (MPI_Datatype& type : all) MPI_Type_commit(&type);
    return all;
}

// MPI itself says which cells a datatype selects, by moving integers.
void derived_datatypes_select_the_right_cells() {
    // What was known of this one must not stick to its handle, which the next one gets.
    MPI_Datatype empty = MPI_DATATYPE_NULL;
    Real unused;
    MPI_Type_create_struct(0, nullptr, nullptr, nullptr, &empty), MPI_Type_commit(&empty);
    MPI_Send(&unused, 0, empty, MPI_PROC_NULL, 0, MPI_COMM_SELF), MPI_Type_free(&empty);
    auto active = datatypes_of(AMPI_REAL, sizeof(Real)), plain = datatypes_of(MPI_INT, sizeof(int));
    for (std::size_t kind = 0; kind < active.size(); kind++) {
        Ints ones(CELLS, 1), is_selected(CELLS, 0);
        MPI_Sendrecv(ones.data(), 1, plain[kind], 0, 0, is_selected.data(), 1, plain[kind], 0, 0, MPI_COMM_SELF,
                     MPI_STATUS_IGNORE);
        ampi::Recording recording(MPI_COMM_WORLD);
        Reals x(CELLS), sums(CELLS, -1.0);
        std::iota(x.begin(), x.end(), rank);
        recording.input(x);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallreduce(x.data(), sums.data(), 1, active[kind], MPI_SUM, MPI_COMM_WORLD, &request);
        MPI_Type_free(&active[kind]), MPI_Type_free(&plain[kind]);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        recording.gradient_of_sum(std::accumulate(sums.begin(), sums.end(), Real(0)));
        for (int cell = 0; cell < CELLS; cell++) {
            EXPECT(sums[cell] == (is_selected[cell] ? ranks * (cell + 0.5 * (ranks - 1)) : -1));
            EXPECT(recording.adjoint(x[cell]) == is_selected[cell] * ranks);
        }
    }
}

// Long buffers make MPI switch its algorithms.
void ties_go_to_the_lowest_rank(int count) {
    ampi::Recording recording(MPI_COMM_WORLD);
    Reals x(count * ranks, rank == 0 ? 1.0 : 2.0), results(4 * count);
    recording.input(x);
    MPI_Request requests[2];
    MPI_Allreduce(x.data(), &results[0], count, AMPI_REAL, MPI_MAX, MPI_COMM_WORLD);
    MPI_Reduce_scatter_block(x.data(), &results[count], count, AMPI_REAL, MPI_MAX, MPI_COMM_WORLD);
    MPI_Ireduce(x.data(), &results[2 * count], count, AMPI_REAL, MPI_MAX, ranks - 1, MPI_COMM_WORLD, &requests[0]);
    MPI_Iallreduce(x.data(), &results[3 * count], count, AMPI_REAL, MPI_MAX, MPI_COMM_WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    recording.gradient_of_sum(std::accumulate(results.begin(), results.end(), Real(0)));
    for (int at = 0; at < count * ranks; at++)
        EXPECT(recording.adjoint(x[at]) == (rank != 1 ? 0 : at < count ? 2 * ranks + 2 : 1));
}

void a_long_sum_in_place_at_the_last_rank() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = rank + 1;
    recording.input(x);
    Reals sums(700, x);
    const bool is_root = rank == ranks - 1;
    MPI_Reduce(is_root ? MPI_IN_PLACE : sums.data(), sums.data(), 700, AMPI_REAL, MPI_SUM, ranks - 1, MPI_COMM_WORLD);
    recording.gradient_of_sum(sums.back());
    EXPECT(2 * sums[0] == (is_root ? ranks : 2) * (is_root ? ranks + 1 : rank + 1) &&
           recording.adjoint(x) == 2 - is_root);
}

void a_tie_of_locations_goes_to_the_one_reported() {
    ampi::Recording recording(MPI_COMM_WORLD);
    struct {
        Real value;
        int location;
    } own[2] = {{1.0, 10 - rank}, {1.0 + rank, 7}}, least[2];
    recording.input(own[0].value), recording.input(own[1].value);
    MPI_Allreduce(own, least, 2, AMPI_REAL_INT, MPI_MINLOC, MPI_COMM_WORLD);
    recording.gradient(least[0].value + least[1].value);
    EXPECT(least[0].location == 11 - ranks && recording.adjoint(own[0].value) == (rank == ranks - 1));
    EXPECT(least[1].location == 7 && recording.adjoint(own[1].value) == (rank == 0));
}

// MPI has an algorithm of its own for a power of two of ranks.
Reals locations_scattered_in_pairs(const Reals& x) {
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    struct {
        Real value;
        int location;
    } own[2] = {{x[0], rank}, {x[1], rank}}, least{};
    MPI_Reduce_scatter_block(own, &least, 1, AMPI_REAL_INT, MPI_MINLOC, pair);
    MPI_Comm_free(&pair);
    const int partner = std::min(rank ^ 1, ranks - 1);
    EXPECT_NEAR(value(least.value), std::min(input_of(rank, rank % 2), input_of(partner, rank % 2)), 1e-5);
    return {least.value};
}

struct Weighted {
    char tag;
    Real value;
    int weight;
};

void multiply(void* left, void* right, int* count, MPI_Datatype*) {
    for (int at = 0; at < *count; at++) {
        const Weighted& first = static_cast<Weighted*>(left)[at];
        Weighted& second = static_cast<Weighted*>(right)[at];
        second.value *= first.value, second.weight += first.weight;
    }
}

// Rank r has r + 2. A paused rank contributes and gets constants, but still combines the others' variables.
void a_pause_concerns_one_rank(int paused) {
    MPI_Datatype weighted = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    const int lengths[] = {1, 1, 1};
    const MPI_Aint offsets[] = {offsetof(Weighted, tag), offsetof(Weighted, value), offsetof(Weighted, weight)};
    const MPI_Datatype fields[] = {MPI_CHAR, AMPI_REAL, MPI_INT};
    MPI_Type_create_struct(3, lengths, offsets, fields, &weighted);
    MPI_Type_commit(&weighted), MPI_Op_create(multiply, 1, &op);
    ampi::Recording recording(MPI_COMM_WORLD);
    Weighted own{'w', rank + 2.0, 1}, all{};
    Real results[3], local = 3;
    MPI_Request request = MPI_REQUEST_NULL;
    recording.input(own.value);
    MPI_Allreduce_init(&own.value, &results[0], 1, AMPI_REAL, MPI_PROD, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    if (rank == paused) ampi::stop_recording();
    MPI_Start(&request);
    for (int is_complete = 0; !is_complete;) MPI_Test(&request, &is_complete, MPI_STATUS_IGNORE);
    MPI_Allreduce(&own.value, &results[1], 1, AMPI_REAL, MPI_PROD, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &(results[2] = own.value), 1, AMPI_REAL, MPI_PROD, MPI_COMM_WORLD);
    MPI_Allreduce(&own, &all, 1, weighted, op, MPI_COMM_WORLD);
    MPI_Reduce_local(&own.value, &local, 1, AMPI_REAL, MPI_PROD);
    ampi::resume_recording();
    recording.gradient_of_sum(results[0] + results[1] + results[2] + all.value + local + own.value);
    const double product = std::tgamma(ranks + 2);
    EXPECT(all.weight == ranks && local == 3 * (rank + 2));
    EXPECT_NEAR(value(all.value), product, 1e-14);
    EXPECT_NEAR(recording.adjoint(own.value), rank == paused ? 1 : 4 * (ranks - 1) * product / (rank + 2) + 4, 1e-14);
    MPI_Request_free(&request), MPI_Op_free(&op), MPI_Type_free(&weighted);
}

void an_op_on_bytes_records_on_a_paused_rank(int paused) {
    MPI_Datatype bytes = MPI_DATATYPE_NULL;
    MPI_Op op = MPI_OP_NULL;
    MPI_Type_contiguous(sizeof(Weighted), MPI_BYTE, &bytes);
    MPI_Type_commit(&bytes), MPI_Op_create(multiply, 1, &op);
    ampi::Recording recording(MPI_COMM_WORLD);
    Weighted own{'w', rank + 2.0, 1}, all{};
    recording.input(own.value);
    if (rank == paused) ampi::stop_recording();
    MPI_Reduce(&own, &all, 1, bytes, op, 1, MPI_COMM_WORLD);
    ampi::resume_recording();
    recording.gradient_of_sum(rank == 1 ? all.value : Real(0));
    EXPECT_NEAR(recording.adjoint(own.value), std::tgamma(ranks + 2) / (rank + 2), 1e-14);
    MPI_Op_free(&op), MPI_Type_free(&bytes);
}

Reals complex_numbers(const Reals& x) {
    const std::complex<Real> own(x[0], x[1]);
    const std::complex<double> plain(value(x[0]), value(x[1]));
    std::complex<Real> product, sum;
    std::complex<double> expected;
    MPI_Allreduce(&own, &product, 1, AMPI_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
    MPI_Scan(&own, &sum, 1, AMPI_COMPLEX, MPI_SUM, MPI_COMM_WORLD);
    MPI_Allreduce(&plain, &expected, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, MPI_COMM_WORLD);
    EXPECT(std::abs(std::complex<double>(value(product.real()), value(product.imag())) - expected) < 1e-13);
    return {product.real(), product.imag(), sum.real(), sum.imag()};
}

Reals threads_reduce_at_once(const Reals& x) {
    Reals results(INPUTS);
    std::array<MPI_Comm, INPUTS / 2> comms{};
    std::vector<std::thread> threads;
    for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int at = 0; at < INPUTS; at += 2) {
        threads.emplace_back([&, at] {
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Iallreduce(&x[at], &results[at], 1, AMPI_REAL, MPI_PROD, comms[at / 2], &request);
            MPI_Scan(&x[at + 1], &results[at + 1], 1, AMPI_REAL, MPI_SUM, comms[at / 2]);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        });
    }
    for (std::thread& thread : threads) thread.join();
    for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
    return results;
}

Reals through_external32(const Reals& x) {
    std::array<char, 2 * sizeof(Real)> packed{};
    MPI_Aint written = 0, read = 0;
    Reals results(2);
    MPI_Pack_external("external32", x.data(), 2, AMPI_REAL, packed.data(), packed.size(), &written);
    MPI_Sendrecv_replace(packed.data(), packed.size(), MPI_BYTE, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Unpack_external("external32", packed.data(), packed.size(), &read, results.data(), 2, AMPI_REAL);
    EXPECT_NEAR(value(results[1]), input_of(left, 1), 1e-5);
    return results;
}

#if MPI_VERSION >= 4
Reals large_counts_in_a_session(Reals x) {
    static MPI_Comm comm = [] {
        MPI_Session session = MPI_SESSION_NULL;
        MPI_Group group = MPI_GROUP_NULL;
        MPI_Comm made = MPI_COMM_NULL;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
        return made;
    }();
    Reals results(2);
    const std::vector<MPI_Count> ones(ranks, 1);
    MPI_Request request = MPI_REQUEST_NULL;
    x.resize(INPUTS + ranks, x[1]);
    MPI_Ireduce_scatter_c(x.data(), &results[0], ones.data(), AMPI_REAL, MPI_PROD, comm, &request);
    MPI_Allreduce_c(&x[3], &results[1], 1, AMPI_REAL, MPI_MIN, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Reduce_local_c(x.data(), results.data(), 2, AMPI_REAL, MPI_SUM);
    return results;
}

Reals in_partitions(Reals x) {
    Reals results(INPUTS);
    MPI_Request requests[2];
    MPI_Precv_init(results.data(), 2, INPUTS / 2, AMPI_REAL, left, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(x.data(), 2, INPUTS / 2, AMPI_REAL, right, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    x[2] *= x[0], MPI_Pready(1, requests[1]), MPI_Pready(0, requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    for (MPI_Request& request : requests) MPI_Request_free(&request);
    EXPECT_NEAR(value(results[3]), input_of(left, 3), 1e-5);
    return results;
}
#endif

void duals_carry_their_tangents() {
    const ampi::Dual own(rank + 2.0, rank == 1);
    const double product = std::tgamma(ranks + 2), wide[] = {rank + 2.0, 1.0 * (rank == 0), 1.0 * (rank == 2)};
    ampi::Dual result;
    double wide_result[3];
    MPI_Allreduce(&own, &result, 1, AMPI_DUAL, MPI_PROD, MPI_COMM_WORLD);
    EXPECT_NEAR(ampi::tangent(result), product / 3, 1e-14);
    MPI_Scan(&own, &result, 1, AMPI_DUAL, MPI_MAX, MPI_COMM_WORLD);
    EXPECT(result == rank + 2 && ampi::tangent(result) == (rank == 1));
    MPI_Allreduce(wide, wide_result, 1, ampi_mpi_datatype(2, AMPI_FORM_SCALAR), MPI_PROD, MPI_COMM_WORLD);
    for (int at = 0; at < 3; at++) EXPECT_NEAR(wide_result[at], product / (1 << at), 1e-14);
}

void an_open_reduction_fails_the_sweep() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 1, sum;
    MPI_Request request = MPI_REQUEST_NULL;
    recording.input(x);
    MPI_Iallreduce(&x, &sum, 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD, &request);
    EXPECT(is_refusal(MPI_Request_free(&request), MPI_ERR_REQUEST, "wait for it"));
    EXPECT(throws([&] { recording.gradient(x); }, "still open"));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// Open MPI gives both requests one handle, since they are complete from the start.
void a_send_is_freed_while_a_reduction_is_open() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 3;
    recording.input(x);
    MPI_Request reduction = MPI_REQUEST_NULL, send = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &x, 1, AMPI_REAL, MPI_SUM, MPI_COMM_SELF, &reduction);
    MPI_Isend(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_COMM_WORLD, &send);
    EXPECT(MPI_Request_free(&send) == MPI_SUCCESS);
    MPI_Wait(&reduction, MPI_STATUS_IGNORE);
    recording.gradient_of_sum(x * x);
    EXPECT(recording.adjoint(x) == 6);
}

void a_nan_in_a_minimum_fails_the_sweep() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = rank == 1 ? NAN : 1, least;
    recording.input(x);
    MPI_Allreduce(&x, &least, 1, AMPI_REAL, MPI_MIN, MPI_COMM_WORLD);
    EXPECT(throws([&] { recording.gradient(least); }, "`MPI_MIN` is NaN"));
}

void add(void* left, void* right, int* /*count*/, MPI_Datatype* /*datatype*/) {
    *static_cast<Real*>(right) += *static_cast<Real*>(left);
}

// Only `recorder` records. Whether MPI combines its value there is MPI's choice, so the gradient is right or refused.
bool is_refused_for_ranks_outside(int recorder, MPI_Op op) {
    std::optional<ampi::Recording> recording;
    Real x = 2, total;
    if (rank == recorder) recording.emplace(MPI_COMM_SELF).input(x);
    MPI_Allreduce(&x, &total, 1, AMPI_REAL, op, MPI_COMM_WORLD);
    EXPECT(total == 2 * ranks);
    bool is_refused = false;
    if (recording) {
        is_refused = throws([&] { recording->gradient(total * total); }, "outside every open recording");
        EXPECT(is_refused || recording->adjoint(x) == 4 * ranks);
    }
    MPI_Allreduce(MPI_IN_PLACE, &is_refused, 1, MPI_CXX_BOOL, MPI_LOR, MPI_COMM_WORLD);
    return is_refused;
}

void a_rank_outside_the_recording_loses_no_derivative_in_silence() {
    MPI_Op own = MPI_OP_NULL;
    MPI_Op_create(add, 1, &own);
    for (MPI_Op op : {MPI_SUM, own}) {
        int refusals = 0;
        for (int recorder = 0; recorder < ranks; recorder++) refusals += is_refused_for_ranks_outside(recorder, op);
        EXPECT(refusals > 0);
    }
    MPI_Op_free(&own);
}

// No thread can join a recording while it is swept.
void a_thread_reduces_variables_inside_an_adjoint() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 2;
    recording.input(x);
    const auto same = [](const std::vector<double>& in) { return in; };
    const auto scale = [&](std::vector<double> adjoints) {
        Real total;
        std::thread([&] { MPI_Allreduce(&x, &total, 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD); }).join();
        adjoints[0] *= value(total);
        return adjoints;
    };
    recording.gradient_of_sum(ampi::external(MPI_COMM_WORLD, {x}, same, scale)[0]);
    EXPECT(recording.adjoint(x) == 2 * ranks);
}

// With `is_typed`, an overload sees the call.
void a_preaccumulation_must_not_communicate(bool is_typed) {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 1, y;
    recording.input(x);
    const auto communicate = [&] {
        y = x * x;
        if (is_typed) MPI_Sendrecv_replace(&y, 1, AMPI_REAL, right, 0, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!is_typed) MPI_Allreduce(MPI_IN_PLACE, static_cast<void*>(&y), 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD);
    };
    EXPECT(throws([&] { ampi::preaccumulate(communicate, y), recording.gradient_of_sum(y); }, "must not call MPI"));
}

void a_scalar_is_one_basic_element() {
    const int lengths[] = {1, 2};
    const MPI_Aint offsets[] = {0, sizeof(Real)};
    const MPI_Datatype fields[] = {MPI_INT, AMPI_REAL};
    MPI_Datatype three = MPI_DATATYPE_NULL, mixed = MPI_DATATYPE_NULL, ours = AMPI_REAL;
    MPI_Type_contiguous(3, AMPI_REAL, &three), MPI_Type_create_struct(2, lengths, offsets, fields, &mixed);
    MPI_Type_commit(&three), MPI_Type_commit(&mixed);
    Reals x(9), y(9);
    MPI_Status status;
    int count = 0;
    MPI_Count large = 0;
    MPI_Sendrecv(x.data(), 4, AMPI_REAL, 0, 0, y.data(), 3, three, 0, 0, MPI_COMM_SELF, &status);
    EXPECT(MPI_Get_elements(&status, three, &count) == MPI_SUCCESS && count == 4);
    MPI_Sendrecv(x.data(), 2, mixed, 0, 0, y.data(), 3, mixed, 0, 0, MPI_COMM_SELF, &status);
    EXPECT(MPI_Get_elements_x(&status, mixed, &large) == MPI_SUCCESS && large == 6);
    MPI_Status_set_elements(&status, three, 6);
    EXPECT(MPI_Get_count(&status, three, &count) == MPI_SUCCESS && count == 2);
    EXPECT(is_refusal(MPI_Status_set_elements(&status, mixed, 3), MPI_ERR_TYPE, "count in MPI_BYTE"));
    MPI_Type_free(&three), MPI_Type_free(&mixed);
    // Generic code frees whatever is not predefined.
    MPI_Type_free(&ours);
    EXPECT(MPI_Type_size(AMPI_REAL, &count) == MPI_SUCCESS && count == sizeof(Real));
}

}  // namespace

int main() {
    start_mpi(MPI_THREAD_MULTIPLE);
    derived_datatypes_select_the_right_cells();
    for (const int count : {1, 700, 20000}) ties_go_to_the_lowest_rank(count);
    a_long_sum_in_place_at_the_last_rank();
    a_tie_of_locations_goes_to_the_one_reported();
    for (int paused = 0; paused < ranks; paused++)
        a_pause_concerns_one_rank(paused), an_op_on_bytes_records_on_a_paused_rank(paused);
    EXPECT_GRADIENT(locations_scattered_in_pairs);
    EXPECT_GRADIENT(complex_numbers);
    EXPECT_GRADIENT(threads_reduce_at_once);
    EXPECT_GRADIENT(through_external32);
#if MPI_VERSION >= 4
    EXPECT_GRADIENT(large_counts_in_a_session);
    EXPECT_GRADIENT(in_partitions);
#endif
    duals_carry_their_tangents();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN),
        MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    an_open_reduction_fails_the_sweep();
    a_send_is_freed_while_a_reduction_is_open();
    a_nan_in_a_minimum_fails_the_sweep();
    a_rank_outside_the_recording_loses_no_derivative_in_silence();
    a_thread_reduces_variables_inside_an_adjoint();
    for (const bool is_typed : {false, true}) a_preaccumulation_must_not_communicate(is_typed);
    a_scalar_is_one_basic_element();
    MPI_Finalize();
}
