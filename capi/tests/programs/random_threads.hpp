// Random programs whose stages spread their cells over threads, each in another way.
#pragma once

#include <omp.h>

#include <array>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <random>
#include <thread>

#include "ring.hpp"

// Threads that outlive the recordings, and take jobs as they come.
class Pool {
public:
    Pool() {
        for (std::thread& thread : threads_) thread = std::thread([this] { serve(); });
    }
    ~Pool() {
        for (std::size_t count = 0; count < threads_.size(); count++) push({});
        for (std::thread& thread : threads_) thread.join();
    }

    std::future<void> submit(std::function<void()> job) {
        std::packaged_task<void()> task(std::move(job));
        std::future<void> done = task.get_future();
        push(std::move(task));
        return done;
    }

private:
    void push(std::packaged_task<void()> task) {
        const std::lock_guard guard(lock_);
        tasks_.push_back(std::move(task));
        news_.notify_one();
    }

    void serve() {
        while (true) {
            std::unique_lock guard(lock_);
            news_.wait(guard, [this] { return !tasks_.empty(); });
            std::packaged_task<void()> task = std::move(tasks_.front());
            tasks_.pop_front();
            guard.unlock();
            if (!task.valid()) return;
            task();
        }
    }

    std::mutex lock_;
    std::condition_variable news_;
    std::deque<std::packaged_task<void()>> tasks_;
    std::array<std::thread, 3> threads_;
};

inline constexpr int BLOCK = 25;
inline constexpr int BLOCKS = CELLS / BLOCK;

// The last two ways need MPI_THREAD_SERIALIZED and MPI_THREAD_MULTIPLE.
enum class Way { loop, tasks, wavefront, pool, sums, frozen, preaccumulated, external, any_sends, all_send, count };

// One stage of a program. All ranks have the same stages, but pick other cells.
template <class T> class Stage {
public:
    Stage(unsigned seed, const vector<T>& u, const T& rate)
        : seed_(seed), threads_(2 + static_cast<int>(seed / 100 % 3)), u_(u), rate_(rate), next_(u) {}

    vector<T> run(Way way, Pool& pool) && {
        switch (way) {
            case Way::tasks:
                by_tasks();
                break;
            case Way::wavefront:
                by_wavefront();
                break;
            case Way::pool:
                by_pool(pool);
                break;
            case Way::sums:
                with_sums();
                break;
            case Way::frozen:
                with_frozen_factors();
                break;
            case Way::preaccumulated:
                by_loop([&](int cell) { preaccumulate(cell); });
                break;
            case Way::external:
                by_loop([&](int cell) { call_external(cell); });
                break;
            case Way::any_sends:
                any_thread_sends();
                break;
            case Way::all_send:
                all_threads_send();
                break;
            default:
                by_loop([&](int cell) { update(cell, u_[pick(cell, CELLS)]); });
        }
        return std::move(next_);
    }

private:
    [[nodiscard]] int pick(int key, int below) const {
        return static_cast<int>(((seed_ + 977U * key + 131U * rank_) * 2654435761U >> 9) % below);
    }

    void update(int cell, const T& other) {
        const T product = other * u_[pick(cell + CELLS, CELLS)];
        next_[cell] = 0.6 * u_[cell] + rate_ * sin(product) + 0.1 * other;
    }

    // It uses new values of the block `source`, which must be done, unless that is the block itself.
    void update_block(int block, int source) {
        for (int cell = block * BLOCK; cell < (block + 1) * BLOCK; cell++) {
            update(cell, next_[source * BLOCK + pick(cell, BLOCK)]);
        }
    }

    template <class Body> void by_loop(const Body& body) {
        const omp_sched_t schedules[] = {omp_sched_static, omp_sched_dynamic, omp_sched_guided};
        omp_set_schedule(schedules[pick(-1, 3)], pick(-2, 40));
#pragma omp parallel for schedule(runtime) num_threads(threads_)
        for (int cell = 0; cell < CELLS; cell++) body(cell);
    }

    void by_tasks() {
        [[maybe_unused]] char done[BLOCKS];
#pragma omp parallel num_threads(threads_)
#pragma omp single
        for (int block = 0; block < BLOCKS; block++) {
            const int source = pick(block, block + 1);
#pragma omp task depend(in : done[source]) depend(out : done[block])
            update_block(block, source);
        }
    }

    // The threads wait for each other all the way, so their sweeps must too.
    void by_wavefront() {
        std::array<std::promise<void>, BLOCKS> done;
        vector<std::shared_future<void>> is_done(BLOCKS);
        for (int block = 0; block < BLOCKS; block++) is_done[block] = done[block].get_future();
        on_new_threads(threads_, [&, is_done](int thread) {
            for (int block = 0; block < BLOCKS; block++) {
                if (pick(block, threads_) != thread) continue;
                const int source = std::max(0, block - 1 - pick(-block, 2));
                if (block > 0) is_done[source].wait();
                update_block(block, source);
                done[block].set_value();
            }
        });
    }

    // The calling thread is one of them.
    template <class Work> static void on_new_threads(int count, const Work& work) {
        vector<std::thread> others;
        for (int thread = 1; thread < count; thread++) others.emplace_back(work, thread);
        work(0);
        for (std::thread& other : others) other.join();
    }

    void by_pool(Pool& pool) {
        std::array<std::future<void>, BLOCKS> jobs;
        for (int block = 0; block < BLOCKS; block++) {
            jobs[block] = pool.submit([this, block] { update_block(block, block); });
        }
        for (std::future<void>& job : jobs) job.get();
    }

    void with_sums() {
        T sum = 0.0;
        T product = 1.0;
#pragma omp declare reduction(+ : Complex : omp_out += omp_in)
#pragma omp parallel for num_threads(threads_) reduction(+ : sum) schedule(dynamic, 7)
        for (int cell = 0; cell < CELLS; cell++) {
            sum += u_[cell] * u_[pick(cell, CELLS)];
            if (cell % 20 != 0) continue;
#pragma omp critical
            product *= 1.0 + 0.01 * u_[cell];
        }
        const T from_left = shifted(T(sum * product / double{CELLS}));
        by_loop([&](int cell) { update(cell, from_left); });
    }

    void with_frozen_factors() {
        vector<T> factors(CELLS);
        {
            const ampi::Pause pause;
            by_loop([&](int cell) { factors[cell] = cos(u_[pick(cell, CELLS)]); });
        }
        if constexpr (std::is_same_v<T, Complex>) {
            for (Complex& factor : factors) factor.imag(0);
        }
        by_loop([&](int cell) { update(cell, factors[cell] * u_[CELLS - 1 - cell]); });
    }

    void preaccumulate(int cell) {
        ampi::preaccumulate([&] { update(cell, cos(u_[pick(cell, CELLS)] * rate_)); }, next_[cell]);
    }

    void call_external(int cell) {
        const T& x = u_[pick(cell, CELLS)];
        if constexpr (std::is_same_v<T, Real>) {
            const auto value = [](const vector<double>& at) { return vector<double>{std::cos(at[0])}; };
            const auto adjoint = [slope = -std::sin(ampi::value(x))](const vector<double>& seeds) {
                return vector<double>{slope * seeds[0]};
            };
            if (cell % 10 == 0) return update(cell, ampi::external({x}, value, adjoint)[0]);
        }
        update(cell, cos(x));
    }

    void any_thread_sends() {
        T halo;
#pragma omp parallel num_threads(threads_)
        {
            if (omp_get_thread_num() == pick(0, threads_)) halo = total(shifted(T(u_[0] * u_[1])) * u_[2]) / 9.0;
#pragma omp barrier
#pragma omp for
            for (int cell = 0; cell < CELLS; cell++) update(cell, halo);
        }
    }

    // Any of the threads may run the op of another's nonblocking reduction.
    void all_threads_send() {
        const bool is_real = std::is_same_v<T, Real>;
        MPI_Datatype type = is_real ? AMPI_REAL : MPI_C_DOUBLE_COMPLEX;
        const int count = CELLS / threads_;
        vector<MPI_Comm> comms(threads_);
        for (MPI_Comm& comm : comms) MPI_Comm_dup(MPI_COMM_WORLD, &comm);
        on_new_threads(threads_, [&](int thread) {
            vector<T> own(count);
            vector<T> theirs(count);
            vector<T> sums(count);
            for (int at = 0; at < count; at++) own[at] = 0.3 * u_[thread * count + at] * u_[pick(at, CELLS)];
            MPI_Request request = MPI_REQUEST_NULL;
            MPI_Iallreduce(own.data(), sums.data(), count, type, MPI_SUM, comms[thread], &request);
            MPI_Sendrecv(own.data(), count, type, (rank_ + 1) % 3, thread, theirs.data(), count, type, (rank_ + 2) % 3,
                         thread, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            for (int at = 0; at < count; at++) update(thread * count + at, sums[at] - theirs[at]);
        });
        for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
    }

    unsigned seed_;
    int threads_;
    int rank_ = world_rank();
    const vector<T>& u_;
    const T& rate_;
    vector<T> next_;
};

// Records a program with detours that it rewinds, and sweeps it whole, by ranges, and in two directions.
inline void check_random_program(unsigned seed, int thread_level, Pool& pool) {
    std::mt19937 random(seed);
    const int ways = static_cast<int>(Way::count) - (thread_level < MPI_THREAD_MULTIPLE ? 1 : 0) -
                     (thread_level < MPI_THREAD_SERIALIZED ? 1 : 0);
    const auto run = [&](unsigned stage, const auto& u, const auto& rate) {
        return Stage(stage, u, rate).run(static_cast<Way>(stage % ways), pool);
    };
    vector<unsigned> stages(3 + random() % 5);
    for (unsigned& stage : stages) stage = random();
    const auto plain = [&](vector<Complex> u, Complex rate) {
        for (const unsigned stage : stages) u = run(stage, u, rate);
        return share(u);
    };

    Ring ring;
    ampi::Recording& recording = ring.recording;
    vector<ampi::Position> cuts{recording.position()};
    vector<Real> u = ring.u;
    for (const unsigned stage : stages) {
        u = run(stage, u, ring.rate);
        if (random() % 2 == 0) continue;
        cuts.push_back(recording.position());
        if (random() % 2 == 0) continue;
        recording.gradient_of_sum(share(run(random(), u, ring.rate)));
        recording.rewind(cuts.back());
    }
    const Real objective = share(u);
    cuts.push_back(recording.position());

    recording.gradient_of_sum(objective);
    ring.expect(plain, 0, 1e-9);
    const vector<double> whole = recording.adjoints(ring.u);
    const auto expect_the_same = [&](std::size_t index) {
        const vector<double> again = recording.adjoints(ring.u, index);
        for (int cell = 0; cell < CELLS; cell++) EXPECT(std::abs(again[cell] - whole[cell]) < 1e-9);
    };
    recording.clear_adjoints();
    recording.seed(objective, 1);
    for (std::size_t end = cuts.size() - 1; end > 0; end--) recording.sweep_between(cuts[end - 1], cuts[end]);
    expect_the_same(0);
    recording.gradients_of_sums({u[0], objective});
    expect_the_same(1);
    EXPECT(recording.statistics().stale_uses == 0);
}
