// What is done with a recording, on three ranks and on as many threads as OpenMP has.
#include <omp.h>

#include <array>
#include <list>
#include <stdexcept>
#include <thread>

#include "ring.hpp"

namespace {

// It records before `main`, and ends its recording after MPI has been finalized.
struct Early {
    Early() {
        expect_error(AMPI_ERROR_INVALID_STATE, "call `MPI_Init` first", [] { ampi::Recording none(MPI_COMM_WORLD); });
        int provided = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
        ampi::Recording first(MPI_COMM_WORLD);
        Real x = 3;
        first.input(x);
        first.gradient_of_sum(x * x * shifted(x));
        slope = first.adjoint(x);
    }

    double slope = 0;
    std::optional<ampi::Recording> last;
} early;  // NOLINT(cert-err58-cpp): a global's constructor is what is tested.

void several_objectives_and_repeated_sweeps() {
    Ring ring;
    const vector<Real> middle = flow(ring.u, ring.rate);
    const Real first = share(middle);
    const Real second = simulate(middle, ring.rate, 2);
    ring.recording.gradient_of_sum(second);
    ring.expect(after(3));
    ring.recording.gradient(total(first));
    ring.expect(after(1));
    ring.recording.gradients_of_sums({first, second});
    EXPECT(ring.recording.directions() == 2);
    ring.expect(after(1), 0);
    ring.expect(after(3), 1);
    ring.recording.gradients({total(second), total(first)});
    ring.expect(after(3), 0);

    // The seeds are the derivatives of `share`, at values that other threads have made.
    vector<double> seeds(CELLS);
    for (int cell = 0; cell < CELLS; cell++) {
        seeds[cell] = 3 * std::pow(ampi::value(middle[cell]), 2) * (1.0 + world_rank() + cell % 7);
    }
    ring.recording.set_directions(3);
    ring.recording.seed(middle, seeds, 2);
    ring.recording.seed(second, 1);
    ring.recording.sweep();
    ring.expect(after(3), 0);
    ring.expect(after(1), 2);
    EXPECT(ring.recording.adjoints(middle, 2) == seeds && ring.recording.adjoint(ring.u[0], 1) == 0);
    expect_error(AMPI_ERROR_TAPE, "swept", [&] { ring.recording.sweep(); });
    expect_error(AMPI_ERROR_INVALID_ARGUMENT, "600 values were given 1 seeds", [&] { ring.recording.seed(middle, 1); });
}

// The inline code remembers imports, and must forget them where a range may start.
void each_range_imports_what_it_uses() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 1.0;
    recording.input(x);
    const Real theirs = shifted(x);
    for (int round = 1; round <= 3; round++) {
        const ampi::Position begin = recording.position();
        Real sum = 0.0;
        for (int use = 0; use < 5; use++) sum += 2.0 * theirs;
        recording.clear_adjoints();
        recording.seed(sum, 1.0);
        recording.sweep_between(begin, recording.position());
        EXPECT(recording.adjoint(x) == 10.0);
        if (round == 2) recording.rewind(begin);
    }
    EXPECT(recording.statistics().imports == 2);
}

void positions_ranges_and_rewinds() {
    Ring ring;
    ampi::Recording& recording = ring.recording;
    const ampi::Position begin = recording.position();
    const vector<Real> middle = flow(ring.u, ring.rate);
    const ampi::Position between = recording.position();
    EXPECT(begin < between && between == recording.position());
    const std::size_t variables = recording.statistics().variables;
    for (int steps = 3; steps > 0; steps--) {
        const Real objective = simulate(middle, ring.rate, steps);
        const ampi::Position end = recording.position();
        for (int round = 0; round < 2; round++) {
            recording.clear_adjoints();
            recording.seed(objective, 1);
            recording.sweep_between(between, end);
            EXPECT(recording.adjoint(ring.u[1]) == 0 && recording.adjoint(middle[30]) != 0);
            recording.sweep_between(begin, between);
            ring.expect(after(steps + 1));
        }
        recording.clear_adjoints_between(between, end);
        EXPECT(recording.adjoint(objective) == 0 && recording.adjoint(middle[30]) != 0);
        recording.rewind(between);
        EXPECT(recording.statistics().variables == variables);
        expect_error(AMPI_ERROR_INVALID_ARGUMENT, "earlier rewind", [&] { recording.sweep_between(begin, end); });
    }
}

void stopping_covers_all_threads() {
    Ring ring;
    const vector<Real> moved = flow(ring.u, ring.rate);
    const std::size_t variables = ring.recording.statistics().variables;
    ampi::stop_recording();
    ampi::stop_recording();
    { const ampi::Pause pause; }
    EXPECT(!ampi::is_recording());
    const vector<Real> frozen = flow(moved, ring.rate);
    EXPECT(ring.recording.statistics().variables == variables);
    ampi::resume_recording();
    {
        const ampi::Pause pause;
#pragma omp parallel
        EXPECT(!ampi::is_recording());
    }
    vector<Real> mixed(CELLS);
#pragma omp parallel for
    for (int cell = 0; cell < CELLS; cell++) mixed[cell] = moved[cell] * frozen[cell];
    ring.recording.gradient_of_sum(share(mixed));
    ring.expect([&](const vector<Complex>& u, Complex rate) {
        vector<Complex> next = flow(u, rate);
        for (int cell = 0; cell < CELLS; cell++) next[cell] *= ampi::value(frozen[cell]);
        return share(next);
    });
}

template <class T> void powers(const T& x, const T& rate, T& low, T* high) {
    low = x;
    for (int round = 0; round < 20; round++) low = low * (1.0 + 0.01 * rate * x);
    high[0] = low * x;
    high[1] = high[0] * rate;
}

// It would have a derivative if it were recorded.
Real frozen_zero(const Real& x) {
    const ampi::Pause pause;
    return x - ampi::value(x);
}

// Each cell is preaccumulated in one of the ways, unless `T` is not Real.
template <class T> T preaccumulated(vector<T> u, const T& rate) {
#pragma omp parallel for schedule(dynamic, 10)
    for (int cell = 0; cell < CELLS; cell++) {
        T low;
        T high[2];
        std::array<std::list<T>, 1> nested{{{T()}}};
        const auto body = [&] { powers(u[cell], rate, low, high); };
        if (cell % 3 == 0) {
            ampi::preaccumulate(body, low, high);
        } else if (cell % 3 == 1) {
            ampi::begin_preaccumulation();
            body();
            ampi::finish_preaccumulation(ampi::range(&high[0], 2), low);
        } else {
            const auto outer = [&] {
                ampi::preaccumulate(body, low, high);
                nested[0].front() = low + high[0] + high[1];
                if constexpr (std::is_same_v<T, Real>) nested[0].front() += frozen_zero(low);
                low = high[0] = high[1] = 0.0;
            };
            ampi::preaccumulate(outer, nested);
        }
        u[cell] = low + high[0] + high[1] + nested[0].front();
    }
    return simulate(u, T(0.1 * rate), 1);
}

void preaccumulation_on_any_thread() {
    Ring ring;
    Real lost;
    try {
        ampi::preaccumulate([&] { throw std::runtime_error("midway"); }, lost);
    } catch (const std::runtime_error&) {
        ring.recording.gradient_of_sum(preaccumulated(ring.u, ring.rate));
    }
    const ampi::Statistics statistics = ring.recording.statistics();
    EXPECT(statistics.variables < 12 * std::size_t{CELLS} && statistics.stale_uses == 0);
    ring.expect(preaccumulated<Complex>);
}

// Inputs that are AMPI_DETAIL_ALIASES apart compete for one alias, and there is a table for AMPI_DETAIL_CAPTURES of
// them.
void preaccumulation_of_many_inputs_and_outputs() {
    for (const auto& [count, stride] :
         {std::pair{3, AMPI_DETAIL_ALIASES}, {AMPI_DETAIL_CAPTURES, 1}, {AMPI_DETAIL_CAPTURES + 44, 32}}) {
        ampi::Recording recording(MPI_COMM_WORLD);
        vector<Real> x(count * stride, 2.0), y(count);
        recording.input(x);
        Real sum;
        // The last rounds of the smallest one run generated code.
        const int rounds = count == 3 ? 1500 : 2;
        for (int round = 0; round < rounds; round++) {
            ampi::begin_preaccumulation();
            for (int k = 0; k < count; k++) y[k] = round * x[k * stride] * x[(k + 1) % count * stride] - x[0];
            ampi::finish_preaccumulation(y);
            for (const Real& term : y) sum += term;
        }
        recording.gradient_of_sum(sum);
        for (int k = 0; k < count; k++)
            EXPECT(recording.adjoint(x[k * stride]) == 2.0 * rounds * (rounds - 1) - (k == 0 ? count * rounds : 0));
    }
}

void an_imported_buffer_is_imported_once() {
    constexpr int COUNT = 100000;
    ampi::Recording recording(MPI_COMM_WORLD);
    vector<Real> own(COUNT, 1.0 + world_rank());
#pragma omp parallel for
    for (int index = 0; index < COUNT; index += 2) recording.input(ampi::range(&own[index], 2));
    vector<Real> theirs = own;
    MPI_Sendrecv_replace(theirs.data(), COUNT, AMPI_REAL, (world_rank() + 1) % 3, 0, (world_rank() + 2) % 3, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    ampi::import_buffer(theirs);
    EXPECT(recording.statistics().imports == COUNT);
    Real sum;
    for (int round = 0; round < 2; round++) {
        for (const Real& x : theirs) sum += x * x;
    }
    EXPECT(recording.statistics().imports == COUNT);
    recording.gradient_of_sum(sum);
    EXPECT(recording.adjoints(own) == vector<double>(COUNT, 4.0 * (1 + world_rank())));
}

void statistics_and_regions_cover_all_threads() {
    Ring ring;
    const ampi::Statistics before = ring.recording.statistics();
    vector<Real> next;
    {
        const ampi::Region region("step", ampi::Threads::all);
        next = flow(ring.u, ring.rate);
    }
#pragma omp parallel for
    for (int cell = 0; cell < CELLS; cell++) {
        const ampi::Region region("cell");
        next[cell] *= next[cell];
    }
    const ampi::Statistics all = ring.recording.statistics();
    EXPECT(all.threads == static_cast<std::size_t>(omp_get_max_threads()) && all.regions.size() == 2);
    // Beside the statements and imports, a recording marks where its threads' tapes stood.
    EXPECT_NEAR(static_cast<double>(all.variables - before.variables - all.imports), 2 * CELLS, 0.01);
    for (const ampi::RegionStatistics& region : all.regions) {
        EXPECT(region.name == "step" || region.name == "cell");
        EXPECT(region.bytes >= 18 * std::size_t{CELLS} && region.bytes < all.bytes);
        EXPECT_NEAR(static_cast<double>(region.entries - region.imports), CELLS, 0.01);
    }
}

void the_tape_limit_covers_all_threads() {
    Ring ring;
    EXPECT(ring.recording.hint("ampi_tape_limit") == "none" && !ring.recording.hint("colour"));
    ring.recording.set_hint("ampi_tape_limit", world_rank() == 1 ? "2 MiB" : "1 GiB");
    ring.recording.gradient_of_sum(simulate(ring.u, ring.rate, 2));
    ring.expect(after(2));
    const Real objective = simulate(ring.u, ring.rate, 150);
    EXPECT((ring.recording.statistics().bytes <= 2 << 20) == (world_rank() == 1));
    if (world_rank() == 1) expect_error(AMPI_ERROR_TAPE, "limit", [&] { ring.recording.check(); });
    expect_error(AMPI_ERROR_TAPE, "limit", [&] { ring.recording.gradient_of_sum(objective); });
}

void hints_find_a_nan_and_a_stale_value() {
    Real stale = 2;
    {
        ampi::Recording recording(MPI_COMM_WORLD);
        recording.set_hint("ampi_finite_check", "true");
        std::array<Real, 3> x{4.0, 0.0, 9.0};
        recording.input(x);
        recording.input(stale);
        Real sum;
        const ampi::Region region("roots");
        for (std::size_t index = 0; index < x.size(); index++) {
            ampi::Region::item(index);
            sum += sqrt(x[index]);
        }
        expect_error(AMPI_ERROR_TAPE, "in region \"roots\", item 1", [&] { recording.gradient_of_sum(sum); });
    }
    ampi::set_hint(MPI_COMM_WORLD, "ampi_strict", "true");
    Ring ring;
    EXPECT(ring.recording.hint("ampi_strict") == "enabled");
    expect_error(AMPI_ERROR_TAPE, "strict mode", [&] { ring.recording.gradient_of_sum(stale * ring.rate); });
    ampi::set_hint(MPI_COMM_WORLD, "ampi_strict", "false");
}

void a_nested_recording_on_some_ranks() {
    Ring ring;
    const vector<Real> middle = flow(ring.u, ring.rate);
    MPI_Comm part = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &part);
    {
        ampi::Recording inner(part);
        MPI_Comm_free(&part);
        Real x = 2;
        Real y;
        inner.replicated_input(x);
        std::thread([&] { y = x * x * x; }).join();
        inner.gradient_of_sum(y);
        EXPECT(inner.adjoint(x) == (world_rank() == 1 ? 12 : 24));
    }
    ring.recording.gradient_of_sum(simulate(middle, ring.rate, 1));
    ring.expect(after(2));
}

void misuse_names_the_line() {
    Ring ring;
    const std::string here = "recordings.cpp:" + std::to_string(__LINE__ + 1) + ": ";
    expect_error(AMPI_ERROR_MISMATCH, here, [&] { ring.recording.gradient(share(ring.u)); });
    std::thread([&] {
        expect_error(AMPI_ERROR_INVALID_STATE, "the thread that called", [&] { (void)ring.recording.position(); });
        expect_error(AMPI_ERROR_INVALID_STATE, "the thread that called", [] { ampi::Recording other(MPI_COMM_WORLD); });
    }).join();

    ampi::Recording first(MPI_COMM_SELF);
    {
        const ampi::Recording second(std::move(first));
        // NOLINTNEXTLINE(bugprone-use-after-move): that is the misuse.
        expect_error(AMPI_ERROR_INVALID_ARGUMENT, "the recording is null", [&] { first.sweep(); });
    }
    expect_error(AMPI_ERROR_INVALID_ARGUMENT, "MPI_COMM_NULL", [] { ampi::Recording none(MPI_COMM_NULL); });

    Real sum;
    MPI_Request request = MPI_REQUEST_NULL;
    const Real own = share(ring.u);
    const ampi::Position position = ring.recording.position();
    MPI_Iallreduce(&own, &sum, 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD, &request);
    expect_error(AMPI_ERROR_INVALID_STATE, "still open", [&] { ring.recording.sweep(); });
    expect_error(AMPI_ERROR_INVALID_STATE, "still open", [&] { ring.recording.rewind(position); });
    expect_error(AMPI_ERROR_INVALID_STATE, "still open", [] { ampi::Recording inner(MPI_COMM_WORLD); });
    MPI_Wait(&request, MPI_STATUS_IGNORE);

    if (world_rank() != 2) expect_error(AMPI_ERROR_SWEEP_SKIPPED, "rank 2", [&] { ring.recording.sweep(); });
}

}  // namespace

int main() {
    EXPECT(early.slope == 27);
    several_objectives_and_repeated_sweeps();
    each_range_imports_what_it_uses();
    positions_ranges_and_rewinds();
    stopping_covers_all_threads();
    preaccumulation_on_any_thread();
    preaccumulation_of_many_inputs_and_outputs();
    an_imported_buffer_is_imported_once();
    statistics_and_regions_cover_all_threads();
    the_tape_limit_covers_all_threads();
    hints_find_a_nan_and_a_stale_value();
    a_nested_recording_on_some_ranks();
    misuse_names_the_line();
    early.last.emplace(MPI_COMM_WORLD);
    MPI_Finalize();
    expect_error(AMPI_ERROR_STOPPED, "MPI has been finalized", [] { early.last->sweep(); });
}
