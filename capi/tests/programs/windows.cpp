// Accumulates in every kind of epoch, and other ways for a value to travel, in a code that still says MPI_DOUBLE.
#define AMPI_CONVERT_MPI_DOUBLE
#include <algorithm>
#include <thread>

#include "differences.hpp"

namespace {

using ampi::value;

// Each rank exposes its inputs.
struct Window {
    Real* own = nullptr;
    MPI_Win handle = MPI_WIN_NULL;

    explicit Window(const Reals& x) {
        MPI_Win_allocate(INPUTS * sizeof(Real), sizeof(Real), MPI_INFO_NULL, MPI_COMM_WORLD, &own, &handle);
        std::copy(x.begin(), x.end(), own);
        MPI_Barrier(MPI_COMM_WORLD);
    }

    // Frees it, and gives its contents followed by `more`.
    Reals close(const Reals& more = {}) {
        MPI_Barrier(MPI_COMM_WORLD);
        Reals all(own, own + INPUTS);
        all.insert(all.end(), more.begin(), more.end());
        MPI_Win_free(&handle);
        return all;
    }
};

// The sum of an input over all ranks.
double total(const Real& x) {
    double sum = value(x);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
}

// Every rank adds to cells 0 and 2 of each, multiplies cell 1, and swaps cell 3 of its neighbour.
void update_all(const Reals& x, Real& swapped, MPI_Win window) {
    MPI_Datatype every_other = MPI_DATATYPE_NULL;
    MPI_Type_vector(2, 1, 2, AMPI_REAL, &every_other), MPI_Type_commit(&every_other);
    for (int target = 0; target < ranks; target++) {
        MPI_Accumulate(x.data(), 2, MPI_DOUBLE, target, 0, 1, every_other, MPI_SUM, window);
        MPI_Accumulate(&x[3], 1, MPI_DOUBLE, target, 1, 1, MPI_DOUBLE, MPI_PROD, window);
    }
    MPI_Accumulate(x.data(), 1, MPI_DOUBLE, MPI_PROC_NULL, 0, 1, MPI_DOUBLE, MPI_SUM, window);
    MPI_Fetch_and_op(&x[2], &swapped, MPI_DOUBLE, right, 3, MPI_REPLACE, window);
    MPI_Type_free(&every_other);
}

Reals expect_updated(const Reals& x, const Reals& results) {
    EXPECT_NEAR(value(results[2]), value(x[2]) + total(x[1]), 1e-14);
    EXPECT_NEAR(value(results[3]), input_of(left, 2), 1e-5);
    EXPECT_NEAR(value(results[4]), input_of(right, 3), 1e-5);
    return results;
}

Reals under_shared_locks(const Reals& x) {
    Window window(x);
    Real swapped;
    MPI_Win_lock_all(0, window.handle);
    update_all(x, swapped, window.handle);
    MPI_Win_unlock_all(window.handle);
    return expect_updated(x, window.close({swapped}));
}

Reals between_fences(const Reals& x) {
    Window window(x);
    Real swapped, seen;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, window.handle);
    update_all(x, swapped, window.handle);
    MPI_Win_fence(MPI_MODE_NOSTORE, window.handle);
    MPI_Get(&seen, 1, MPI_DOUBLE, left, 0, 1, MPI_DOUBLE, window.handle);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window.handle);
    EXPECT_NEAR(value(seen), input_of(left, 0) + total(x[0]), 1e-5);
    return expect_updated(x, window.close({swapped, seen}));
}

Reals between_start_and_complete(const Reals& x) {
    Window window(x);
    Real swapped;
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &all);
    MPI_Win_post(all, 0, window.handle), MPI_Win_start(all, 0, window.handle);
    update_all(x, swapped, window.handle);
    MPI_Win_complete(window.handle);
    if (rank == 0) MPI_Win_wait(window.handle);
    for (int is_closed = rank == 0; !is_closed;) MPI_Win_test(window.handle, &is_closed);

    // An origin that fetches nothing may go on before its target closes the epoch.
    MPI_Win_post(all, 0, window.handle), MPI_Win_start(all, 0, window.handle);
    MPI_Accumulate(&x[1], 1, MPI_DOUBLE, right, 0, 1, MPI_DOUBLE, MPI_PROD, window.handle);
    MPI_Win_complete(window.handle);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_wait(window.handle);
    MPI_Group_free(&all);
    return expect_updated(x, window.close({swapped}));
}

Reals with_requests(const Reals& x) {
    Window window(x);
    Reals old(2), now(2);
    MPI_Request requests[2];
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window.handle);
    MPI_Rget_accumulate(x.data(), 2, MPI_DOUBLE, old.data(), 2, MPI_DOUBLE, right, 1, 2, MPI_DOUBLE, MPI_MIN,
                        window.handle, &requests[0]);
    MPI_Raccumulate(&x[3], 1, MPI_DOUBLE, right, 2, 1, MPI_DOUBLE, MPI_SUM, window.handle, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Get_accumulate(nullptr, 0, MPI_DATATYPE_NULL, now.data(), 2, MPI_DOUBLE, right, 1, 2, MPI_DOUBLE, MPI_NO_OP,
                       window.handle);
    MPI_Win_unlock(right, window.handle);
    EXPECT(now[1] == std::min(old[1], x[1]) + x[3]);
    return window.close({old[0], old[1], now[0], now[1]});
}

Reals in_a_dynamic_window(Reals x) {
    MPI_Win window = MPI_WIN_NULL;
    MPI_Aint address = 0;
    const Real term = x[0] * x[1];
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_attach(window, x.data(), INPUTS * sizeof(Real));
    MPI_Get_address(&x[2], &address);
    MPI_Sendrecv_replace(&address, 1, MPI_AINT, left, 0, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Win_fence(0, window);
    MPI_Accumulate(&term, 1, MPI_DOUBLE, right, address, 1, MPI_DOUBLE, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_detach(window, x.data()), MPI_Win_free(&window);
    EXPECT_NEAR(value(x[2]), input_of(rank, 2) + input_of(left, 0) * input_of(left, 1), 1e-5);
    return x;
}

Reals through_messages_and_a_file(const Reals& x) {
    Reals results(3 + ranks);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File file = MPI_FILE_NULL;
    MPI_Irecv(results.data(), 1, MPI_DOUBLE, left, 0, MPI_COMM_WORLD, &request);
    MPI_Send(x.data(), 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&x[1], sizeof(Real), MPI_BYTE, left, 0, &results[1], sizeof(Real), MPI_BYTE, right, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Allgather(&x[2], 1, MPI_DOUBLE, &results[3], 1, MPI_DOUBLE, MPI_COMM_WORLD);
    MPI_File_open(MPI_COMM_WORLD, "values", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, 0, AMPI_REAL, AMPI_REAL, "native", MPI_INFO_NULL);
    EXPECT(
        is_refusal(MPI_File_write(file, x.data(), 1, MPI_DOUBLE, MPI_STATUS_IGNORE), MPI_ERR_TYPE, "`MPI_File_write`"));
    MPI_File_write_at(file, rank, &x[3], 1, AMPI_REAL, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_read_at(file, right, &results[2], 1, AMPI_REAL, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    return results;
}

Reals with_a_location(const Reals& x) {
    struct {
        Real value;
        int location;
    } own{x[0], rank}, most{};
    Reals all(ranks);
    MPI_Allreduce(&own, &most, 1, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    EXPECT_NEAR(value(most.value), input_of(most.location, 0), 1e-5);
    MPI_Gather(&x[1], 1, MPI_DOUBLE, rank == 0 ? static_cast<void*>(all.data()) : nullptr, 1,
               rank == 0 ? AMPI_REAL : MPI_DOUBLE, 0, MPI_COMM_WORLD);
    return {most.value, all.back()};
}

void no_update_is_lost_among_ranks_and_threads() {
    constexpr int ROUNDS = 25;
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 1;
    recording.input(x);
    Window window(Reals(INPUTS, 0.0));
    const auto add = [&] {
        for (int round = 0; round < ROUNDS; round++)
            MPI_Accumulate(&x, 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, MPI_SUM, window.handle);
    };
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle);
    std::thread other(add);
    add(), other.join();
    MPI_Win_unlock(0, window.handle);
    const Real sum = window.close()[0];
    recording.gradient_of_sum(sum);
    EXPECT(sum == (rank == 0 ? 2 * ROUNDS * ranks : 0) && recording.adjoint(x) == 2 * ROUNDS);
}

// Rank 0 is the target, and rank 1 is a constant origin. So the tie goes to rank 1, and nobody gets its derivative.
void a_paused_target_still_combines() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Reals x{2.0, 2.0};
    recording.input(x);
    Window window(Reals(INPUTS, 0.0));
    if (rank < 2) ampi::stop_recording();
    MPI_Win_fence(0, window.handle);
    if (rank > 0) MPI_Accumulate(&x[0], 1, MPI_DOUBLE, 0, 0, 1, MPI_DOUBLE, MPI_SUM, window.handle);
    if (rank > 0) MPI_Accumulate(&x[1], 1, MPI_DOUBLE, 0, 1, 1, MPI_DOUBLE, MPI_MAX, window.handle);
    MPI_Win_fence(0, window.handle);
    ampi::resume_recording();
    const Reals results = window.close();
    recording.gradient_of_sum(results[0] + results[1]);
    EXPECT(recording.adjoint(x[0]) == (rank > 1) && recording.adjoint(x[1]) == 0);
}

void misuse_is_refused_by_name() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Reals x(INPUTS, 1.0);
    Window window(x);
    MPI_Win handle = window.handle;
    MPI_Request request = MPI_REQUEST_NULL;
    const auto accumulate = [&](int target, int at, int room, MPI_Datatype type, MPI_Op op) {
        return MPI_Accumulate(static_cast<void*>(x.data()), 2, AMPI_REAL, target, at, room, type, op, handle);
    };
    MPI_Win_set_errhandler(handle, MPI_ERRORS_RETURN);
    EXPECT(is_refusal(accumulate(right, 0, 2, AMPI_REAL, MPI_SUM), MPI_ERR_RMA_SYNC, "no epoch"));
    MPI_Win_fence(0, handle);
    EXPECT(is_refusal(accumulate(right, 0, 2, MPI_DOUBLE, MPI_SUM), MPI_ERR_TYPE, "the same one"));
    EXPECT(is_refusal(accumulate(right, 0, 1, AMPI_REAL, MPI_SUM), MPI_ERR_TRUNCATE, "must fit"));
    EXPECT(is_refusal(accumulate(ranks, 0, 2, AMPI_REAL, MPI_SUM), MPI_ERR_RANK, "no rank"));
    EXPECT(is_refusal(accumulate(right, 0, 2, AMPI_REAL, MPI_LAND), MPI_ERR_OP, "not defined"));
    EXPECT(is_refusal(MPI_Raccumulate(x.data(), 1, AMPI_REAL, right, 0, 1, AMPI_REAL, MPI_SUM, handle, &request),
                      MPI_ERR_RMA_SYNC, "a lock"));
    EXPECT(is_refusal(MPI_Compare_and_swap(&x[0], &x[1], &x[2], AMPI_REAL, right, 0, handle), MPI_ERR_TYPE,
                      "exclusive lock"));
    EXPECT(accumulate(right, INPUTS - 1, 2, AMPI_REAL, MPI_SUM) == MPI_SUCCESS);
    EXPECT(throws([&] { recording.sweep(); }, "still open"));
    EXPECT(is_refusal(MPI_Win_fence(MPI_MODE_NOSUCCEED, handle), MPI_ERR_RMA_RANGE, "outside the window"));
    EXPECT(window.close() == x);

    const std::vector<double> plain(ranks);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    EXPECT(is_refusal(MPI_Scatter(plain.data(), 1, MPI_DOUBLE, x.data(), 1, MPI_DOUBLE, 0, MPI_COMM_WORLD),
                      MPI_ERR_TYPE, "`MPI_Scatter`"));
}

}  // namespace

int main() {
    start_mpi(MPI_THREAD_MULTIPLE);
    EXPECT_GRADIENT(under_shared_locks);
    EXPECT_GRADIENT(between_fences);
    EXPECT_GRADIENT(between_start_and_complete);
    EXPECT_GRADIENT(with_requests);
    EXPECT_GRADIENT(with_a_location);
    EXPECT_GRADIENT(in_a_dynamic_window);
    EXPECT_GRADIENT(through_messages_and_a_file);
    no_update_is_lost_among_ranks_and_threads();
    a_paused_target_still_combines();
    misuse_is_refused_by_name();
    MPI_Finalize();
}
