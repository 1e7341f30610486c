// Threads of all kinds share a recording, on three ranks.
//
// The arguments are the level of MPI's thread support, from 0 to 3, and the first and last seeds of random programs.
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <fstream>
#include <optional>
#include <stdexcept>

#include "random_threads.hpp"

namespace {

using Doubles = vector<double>;

Doubles same(Doubles x) { return x; }

double resident_megabytes() {
    double pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * static_cast<double>(sysconf(_SC_PAGESIZE)) / 1e6;
}

void a_thousand_threads_leave_memory_flat() {
    ampi::Recording recording(MPI_COMM_SELF);
    Real x = 1;
    Real y = 1;
    recording.input(x);
    const auto work = [&] {
        const ampi::Region region("short");
        ampi::preaccumulate([&] { y *= x; }, y);
        y = ampi::external(
            vector<Real>(1, y), [](const Doubles& in) { return Doubles(1, in[0]); }, same)[0];
        // What the library lends to a thread must go with it too.
        (void)ampi::external(vector<Real>(1000), same, same);
    };
    const auto start_threads = [&](int count) {
        for (int thread = 0; thread < count; thread++) std::thread(work).join();
    };
    start_threads(100);
    const ampi::Statistics before = recording.statistics();
    [[maybe_unused]] const double megabytes = resident_megabytes();
    start_threads(1000);
    const ampi::Statistics all = recording.statistics();
    EXPECT(all.threads == 2 && all.allocated_bytes < before.allocated_bytes + 1000000);
#ifndef SANITIZED
    EXPECT(resident_megabytes() < megabytes + 3);
#endif
    recording.gradient(y);
    EXPECT(recording.adjoint(x) == 1100);
}

// The worker comes back to each input after more than a thousand others. They come by pages, or else in short runs.
void a_stencil_imports_each_value_about_once(bool is_on_leading_inputs) {
    constexpr int WIDTH = 700;
    constexpr int FIELD = 60 * WIDTH;
    ampi::Recording recording(MPI_COMM_SELF);
    vector<Real> x(2 * std::size_t{FIELD});
    Doubles expected(x.size());
    for (int cell = 0; cell < 2 * FIELD; cell++) x[cell] = cell % 13;
    Real earlier = 1;
    if (!is_on_leading_inputs) recording.input(earlier), earlier *= earlier;
    recording.input(x);
    Real sum;
    std::thread([&] {
        for (int cell = WIDTH; cell < FIELD - WIDTH; cell++) {
            for (const int other : {FIELD + cell - WIDTH, FIELD + cell + WIDTH}) {
                sum += x[cell] * x[other];
                expected[cell] += other % 13;
                expected[other] += cell % 13;
            }
        }
    }).join();
    recording.gradient(sum);
    EXPECT(recording.adjoints(x) == expected && recording.statistics().imports < x.size() * 11 / 10);
}

// The worker computes with each input while later ones are still being made, or after all of them.
Doubles gradient_by_streamed_inputs(int lead) {
    constexpr int COUNT = 9001;
    ampi::Recording recording(MPI_COMM_SELF);
    vector<Real> x(COUNT);
    std::atomic<int> made{0};
    std::atomic<int> used{0};
    Real sum;
    std::thread worker([&] {
        for (int at = 1; at < COUNT; used = ++at) {
            while (made < std::min(at + lead, COUNT)) std::this_thread::yield();
            sum += x[at] * x[at - 1] * x[at / 2];
        }
    });
    for (int at = 0; at < COUNT; made = ++at) {
        while (at > used + lead + 1) std::this_thread::yield();
        x[at] = std::sin(at);
        recording.input(x[at]);
    }
    worker.join();
    recording.gradient(sum);
    Doubles found = recording.adjoints(x);
    Doubles expected(COUNT);
    for (int at = 1; at < COUNT; at++) {
        const int cells[] = {at, at - 1, at / 2};
        for (int k = 0; k < 3; k++) expected[cells[k]] += std::sin(cells[(k + 1) % 3]) * std::sin(cells[(k + 2) % 3]);
    }
    for (int at = 0; at < COUNT; at++) EXPECT(std::abs(found[at] - expected[at]) < 1e-14);
    EXPECT(recording.statistics().stale_uses == 0);
    return found;
}

void the_bits_do_not_depend_on_how_far_the_inputs_have_got() {
    EXPECT(gradient_by_streamed_inputs(100) == gradient_by_streamed_inputs(10000));
}

// A thread's own sum, which it adds to the total as it ends.
struct Subtotal {
    ~Subtotal() { *total += own * own; }

    Real* total;
    Real own;
};

void threads_compute_while_they_end() {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = 3;
    Real sum;
    recording.input(x);
    std::thread([&] {
        thread_local Subtotal subtotal{&sum, 0.0};
        subtotal.own += 2 * x;
    }).join();
    pthread_key_t key{};
    EXPECT(pthread_key_create(&key, [](void* subtotal) { delete static_cast<Subtotal*>(subtotal); }) == 0);
    std::thread([&] { pthread_setspecific(key, new Subtotal{&sum, 3 * x}); }).join();
    // This one computes nothing before it ends.
    std::thread([&] { pthread_setspecific(key, new Subtotal{&sum, x}); }).join();
    pthread_key_delete(key);
    recording.gradient_of_sum(sum);
    EXPECT(recording.adjoint(x) == 2 * 3 * (4 + 9 + 1) && recording.statistics().threads == 2);
}

cpu_set_t own_cores() {
    cpu_set_t cores;
    EXPECT(sched_getaffinity(0, sizeof cores, &cores) == 0);
    return cores;
}

// The adjoints on the two tapes wait for each other, so they end only if the tapes are swept at once.
void the_sweep_runs_on_the_cores_of_all_threads() {
    ampi::Recording recording(MPI_COMM_WORLD);
    std::array<Real, 2> x{1.0, 2.0};
    std::array<Real, 2> y;
    std::array<std::promise<void>, 2> has_begun;
    recording.input(x);
#pragma omp parallel num_threads(2)
    {
        const int thread = omp_get_thread_num();
        const auto adjoint = [&, thread, recorded_on = own_cores()](Doubles seeds) {
            has_begun[thread].set_value();
            EXPECT(has_begun[1 - thread].get_future().wait_for(std::chrono::minutes(1)) == std::future_status::ready);
            cpu_set_t both = own_cores();
            CPU_AND(&both, &both, &recorded_on);
            EXPECT(CPU_EQUAL(&both, &recorded_on));
            ampi::stop_recording();
            seeds[0] = ampi::value(x[1] * seeds[0]);
            ampi::resume_recording();
            EXPECT(!ampi::is_recording());
            return seeds;
        };
        y[thread] = ampi::external(
            {x[thread]}, [](const Doubles& in) { return Doubles{2 * in[0]}; }, adjoint)[0];
    }
    recording.gradient_of_sum(y[0] + 3 * y[1]);
    EXPECT(recording.adjoints(x) == Doubles{2, 6});
}

void a_failure_on_one_thread_fails_the_sweep_on_all_ranks() {
    Ring ring;
    vector<Real> u = flow(ring.u, ring.rate);
    const auto fails = [rank = world_rank()](const Doubles& x) {
        return rank == 1 ? throw std::range_error("no luck") : x;
    };
    std::thread([&] { u = ampi::external(u, same, fails); }).join();
    const Real objective = simulate(u, ring.rate, 1);
    expect_error(AMPI_ERROR_TAPE, "the external function failed: no luck",
                 [&] { ring.recording.gradient_of_sum(objective); });
}

// It sweeps and finalizes MPI after `main`, when the thread's own destructors have run.
struct Late {
    ~Late() {
        Real objective = share(middle);
        std::thread([&] { objective *= 1.0; }).join();
        ring->recording.gradient_of_sum(objective);
        ring->expect(after(1));
        ring.emplace();
        ring->recording.gradient(total(share(flow(ring->u, ring->rate))));
        ring->expect(after(1));
        MPI_Finalize();
    }

    std::optional<Ring> ring;
    vector<Real> middle;
};

}  // namespace

int main(int argc, char** argv) {
    const int levels[] = {MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED, MPI_THREAD_MULTIPLE};
    const int level = levels[std::stoi(argv[1])];
    int provided = 0;
    MPI_Init_thread(&argc, &argv, level, &provided);
    EXPECT(provided >= level);
    the_sweep_runs_on_the_cores_of_all_threads();
    a_failure_on_one_thread_fails_the_sweep_on_all_ranks();
    threads_compute_while_they_end();
    if (world_rank() == 0 && level == MPI_THREAD_MULTIPLE) a_thousand_threads_leave_memory_flat();
    if (world_rank() == 1 && level == MPI_THREAD_SINGLE) the_bits_do_not_depend_on_how_far_the_inputs_have_got();
    if (world_rank() != 1 && level == MPI_THREAD_SINGLE) a_stencil_imports_each_value_about_once(world_rank() == 0);
    Pool pool;
    for (int seed = std::stoi(argv[2]); seed <= std::stoi(argv[3]); seed++) {
        if (world_rank() == 0) (void)std::fprintf(stderr, "seed %d\n", seed);
        check_random_program(seed, level, pool);
    }

    static Late late;
    Ring& ring = late.ring.emplace();
    late.middle = flow(ring.u, ring.rate);
}
