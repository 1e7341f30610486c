// The drivers, on three ranks and on as many threads as OpenMP has.
#include <memory>
#include <stdexcept>

#include "ring.hpp"

namespace {

using ampi::Distributed;
using Reals = vector<Real>;

void an_external_function_on_doubles() {
    const auto held = std::make_shared<vector<double>>();
    {
        Ring ring;
        const auto square = [held](vector<double> x) {
            *held = x;
            for (double& entry : x) entry *= entry;
            return x;
        };
        const auto adjoint = [held](vector<double> seeds) {
            for (std::size_t index = 0; index < seeds.size(); index++) seeds[index] *= 2 * (*held)[index];
            return seeds;
        };
        const Reals moved = flow(ring.u, ring.rate);
        const std::size_t bytes = ring.recording.statistics().bytes;
        const Reals squares = ampi::external(moved, square, adjoint, 1000000);
        EXPECT(ring.recording.statistics().bytes > bytes + 1000000 && held.use_count() == 4);
        ring.recording.gradients_of_sums({share(moved), share(squares)});
        const auto plain = [](const vector<Complex>& u, Complex rate) {
            vector<Complex> next = flow(u, rate);
            for (Complex& entry : next) entry *= entry;
            return share(next);
        };
        ring.expect(plain, 1);
    }
    EXPECT(held.use_count() == 1);
}

// A linear map, and its transpose: each rank's first entry gains the last of the rank before it, times `weight`.
template <class T> vector<T> coupled(vector<T> x, const T& weight) {
    x.front() += weight * shifted(x.back());
    return x;
}

Reals coupled_transposed(Reals x, const Real& weight) {
    x.back() += weight * shifted(x.front(), -1);
    return x;
}

void an_external_adjoint_that_stops_and_communicates() {
    Ring ring;
    const auto adjoint = [&](const Reals& seeds) {
        ampi::stop_recording();
        // The solver's own data is active, and it reduces on the way.
        Reals adjoints = coupled_transposed(seeds, total(ring.rate) / (3 * RATE));
        ampi::resume_recording();
        EXPECT(!ampi::is_recording());
        expect_error(AMPI_ERROR_INVALID_STATE, "inside its own sweep", [&] { ring.recording.clear_adjoints(); });
        return adjoints;
    };
    const auto forward = [](const Reals& x) { return coupled(x, Real(1)); };
    const Reals outputs = ampi::external(MPI_COMM_WORLD, flow(ring.u, ring.rate), forward, adjoint);
    const Real objective = simulate(outputs, ring.rate, 1);
    const auto plain = [](const vector<Complex>& u, Complex rate) {
        return simulate(coupled(flow(u, rate), Complex(1)), rate, 1);
    };
    for (const bool is_stopped : {false, true}) {
        if (is_stopped) ampi::stop_recording();
        ring.recording.gradient_of_sum(objective);
        EXPECT(ampi::is_recording() != is_stopped);
        ring.expect(plain);
    }
}

void linear_solves() {
    Ring ring;
    // The inverse of `coupled` is `coupled` with the opposite weight.
    const auto solve = [&](const Reals& b) { return coupled(b, Real(-ring.rate)); };
    const auto solve_transposed = [&](const Reals& b) { return coupled_transposed(b, -ring.rate); };
    const auto multiply = [&](const Reals& x) { return coupled(x, ring.rate); };
    const Reals b = flow(ring.u, ring.rate);
    const Reals x = ampi::linear_solve(MPI_COMM_WORLD, b, solve, solve_transposed);
    const Reals y = ampi::linear_solve_with_matrix(MPI_COMM_WORLD, b, solve, solve_transposed, multiply);
    ring.recording.gradients_of_sums({share(x), share(y)});
    ring.expect([](const auto& u, Complex rate) { return share(coupled(flow(u, rate), Complex(-RATE))); }, 0);
    ring.expect([](const auto& u, Complex rate) { return share(coupled(flow(u, rate), -rate)); }, 1);
    expect_error(AMPI_ERROR_NOT_CONVERGED, "of another matrix", [&] {
        const auto twice = [&](const Reals& any) { return coupled(any, Real(50)); };
        ampi::linear_solve_with_matrix(MPI_COMM_WORLD, b, solve, solve_transposed, twice);
    });
}

// A contraction towards `source`.
template <class T> vector<T> relax(const vector<T>& u, const vector<T>& source, const T& rate) {
    vector<T> next = flow(u, rate);
    for (int cell = 0; cell < CELLS; cell++) next[cell] = 0.2 * next[cell] + 0.8 * source[cell];
    return next;
}

template <class T> vector<T> converged(const vector<T>& source, const T& rate) {
    vector<T> u = source;
    for (int round = 0; round < 30; round++) u = relax(u, source, rate);
    return u;
}

void fixed_points() {
    const auto plain = [](const vector<Complex>& source, Complex rate) { return share(converged(source, rate)); };
    const Distributed<Real> parameters{start(), {RATE}};
    const Reals state = converged(parameters.local, Real(RATE));
    const auto step = [](const Reals& u, const Distributed<Real>& p) {
        return std::pair(relax(u, p.local, p.replicated[0]), total(share(u)));
    };
    const auto residual = [&](const Reals& u, const Distributed<Real>& p) {
        auto results = step(u, p);
        for (int cell = 0; cell < CELLS; cell++) results.first[cell] -= u[cell];
        return results;
    };
    const auto iterated = ampi::FixedPoint::of_iteration().solve(MPI_COMM_WORLD, state, parameters, step);
    expect_gradient(iterated.gradient().local, iterated.gradient().replicated[0], plain, 1e-8);
    EXPECT(iterated.iterations() > 5 && iterated.residual() < 1e-10 && iterated.tape_bytes() > 0);
    auto options = ampi::FixedPoint::of_iteration().tolerance(1e-8).first_guess(iterated.iterate());
    EXPECT(options.solve(MPI_COMM_WORLD, state, parameters, step).iterations() <= 1);

    // Without its preconditioner, the plain iteration of this residual diverges.
    const auto negated = [](Reals x) {
        for (Real& entry : x) entry = -entry;
        return x;
    };
    options = ampi::FixedPoint::of_residual().plain_iteration().max_iterations(30);
    const auto diverged = options.solve(MPI_COMM_WORLD, state, parameters, residual);
    expect_error(AMPI_ERROR_NOT_CONVERGED, "did not converge", [&] { (void)diverged.gradient(); });
    const auto found = options.preconditioner(negated).solve(MPI_COMM_WORLD, state, parameters, residual).gradient();
    expect_gradient(found.local, found.replicated[0], plain, 1e-8);
    expect_error(AMPI_ERROR_OTHER, "singular", [&] {
        options.preconditioner(
            [&](const Reals& x) { return world_rank() == 1 ? throw std::domain_error("singular") : x; });
        (void)options.gmres(10).solve(MPI_COMM_WORLD, state, parameters, residual);
    });

    // The rate is held by the step, and is no parameter.
    Ring ring;
    const auto held = [&](const Reals& u, const Reals& source) { return relax(u, source, ring.rate); };
    const Reals attached = ampi::FixedPoint::of_iteration().gmres(20).attach(MPI_COMM_WORLD, state, ring.u, held);
    ring.recording.gradient_of_sum(share(attached));
    ring.expect(plain, 0, 1e-8);
}

Reals step_of_loop(std::size_t /*index*/, const Reals& u, const Distributed<Real>& p) {
    return flow(u, p.replicated[0]);
}

Real share_of_loop(const Reals& u, const Distributed<Real>& /*p*/) { return share(u); }

void checkpointed_loops() {
    const Distributed<Real> parameters{{}, {RATE}};
    const auto run = [&](const ampi::Checkpoints& checkpoints, const auto& step) {
        return checkpoints.gradient_of_sum(MPI_COMM_WORLD, 10, start(), parameters, step, share_of_loop);
    };
    const ampi::TimeLoopGradient found = run(ampi::Checkpoints::binomial(3), step_of_loop);
    expect_gradient(found.by_state, found.by_parameters.replicated[0], after(10));
    EXPECT_NEAR(found.objective, ampi::value(total(simulate(start(), Real(RATE), 10))), 1e-13);
    // Ten steps are recorded, and three snapshots need 15 more (Griewank and Walther, 2000).
    EXPECT(found.step_calls == 25);

    // A run that fails while it reverses goes on from its folder, here inside another recording.
    Ring ring;
    const std::size_t variables = ring.recording.statistics().variables;
    const auto on_disk = ampi::Checkpoints::every_step().folder("snapshots").replay_tolerance(1e-12);
    expect_error(AMPI_ERROR_OTHER, "the node is lost", [&] {
        (void)run(on_disk, [](std::size_t index, const Reals& u, const Distributed<Real>& p) {
            Reals next = step_of_loop(index, u, p);
            if (index == 4 && ampi::is_recording() && world_rank() == 2) throw std::runtime_error("the node is lost");
            return next;
        });
    });
    const ampi::TimeLoopGradient resumed = run(on_disk, step_of_loop);
    expect_gradient(resumed.by_state, resumed.by_parameters.replicated[0], after(10));
    EXPECT(resumed.step_calls == 5 && ring.recording.statistics().variables == variables);
    ring.recording.gradient_of_sum(simulate(ring.u, ring.rate, 1));
    ring.expect(after(1));
}

void checkpointed_loops_as_parts() {
    Ring ring;
    // The state's last entry counts the steps, and the rate is held.
    const auto counting = [&](std::size_t index, Reals u, const Reals& /*parameters*/) {
        u.resize(CELLS);
        u = flow(u, ring.rate);
        u.emplace_back(static_cast<double>(index + 1));
        return u;
    };
    const auto is_last = [](std::size_t, const Reals& u) { return u.size() > CELLS && u.back() == 4; };
    Reals middle = ampi::Checkpointed(2).run_until(MPI_COMM_WORLD, is_last, flow(ring.u, ring.rate), {}, counting);
    middle.pop_back();

    vector<ampi::Progress> seen;
    bool fails = false;
    const auto watcher = [&](const ampi::Progress& progress) {
        if (fails && world_rank() == 1) throw std::runtime_error("the log is full");
        seen.push_back(progress);
    };
    const auto step = [](std::size_t, const Reals& u, const Reals& p) { return flow(u, p[0]); };
    const auto split = ampi::Checkpointed(3).folder("parts", 1).watch(watcher);
    const Real objective = share(split.run(MPI_COMM_WORLD, 9, middle, {ring.rate}, step));
    ring.recording.gradient_of_sum(objective);
    ring.expect(after(1 + 4 + 9));
    // As for ten steps above, of which the last is what follows the loop.
    EXPECT(seen.size() == 24 && seen[0].calls_left == 23U && seen.back().is_reversing && seen.back().step == 0);
    fails = true;
    expect_error(AMPI_ERROR_OTHER, "the log is full", [&] { ring.recording.gradient_of_sum(objective); });
}

void an_input_that_two_of_three_ranks_share() {
    MPI_Comm sharers = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world_rank() % 2, 0, &sharers);
    ampi::Recording recording(MPI_COMM_WORLD);
    Real part = 3.0 + world_rank() % 2;
    recording.shared_input(sharers, part);
    MPI_Comm_free(&sharers);
    recording.gradient_of_sum(part * part * (world_rank() + 1));
    EXPECT(recording.adjoint(part) == (world_rank() == 1 ? 8 * 2 : 6 * (1 + 3)));
}

void the_gradient_check() {
    const Distributed<Real> at{{1.0 + world_rank(), 0.5 - world_rank()}, {RATE}};
    const auto check = [&](bool is_careless, bool is_shared) {
        return ampi::Check().seed(7).tolerance(1e-5).run(MPI_COMM_WORLD, at, [&](const Distributed<Real>& x) {
            const Real product = x.local[0] * shifted(x.local[1]) * x.replicated[0];
            ampi::probe("product", product);
            const Real square = product * (is_careless ? Real(ampi::value(product)) : product);
            ampi::probe("square", square);
            return is_shared ? Distributed<Real>{{square}} : Distributed<Real>{{}, {square}};
        });
    };
    const ampi::CheckReport passed = check(false, true);
    EXPECT(passed.verdict == ampi::Verdict::passed && passed.error < 1e-5 && passed.adjoint != 0);
    const ampi::CheckReport wrong = check(true, true);
    EXPECT(wrong.verdict == ampi::Verdict::wrong_derivative && wrong.probe == "square");
    EXPECT_NEAR(wrong.adjoint, wrong.difference / 2, 1e-4);
    EXPECT(wrong.text.find("did not pass") != std::string::npos);
    EXPECT(check(false, false).verdict == ampi::Verdict::output_not_replicated);
}

void exceptions_of_callbacks_are_errors_on_all_ranks() {
    const auto same = [](const Reals& x) { return x; };
    const auto throws = [](const Reals& x) { return world_rank() == 1 ? throw std::range_error("no luck") : x; };
    {
        Ring ring;
        expect_error(AMPI_ERROR_TAPE, "no luck", [&] { ampi::external(MPI_COMM_WORLD, ring.u, throws, same); });
        const Real objective = share(ampi::external(MPI_COMM_WORLD, ring.u, same, throws));
        expect_error(AMPI_ERROR_TAPE, "no luck", [&] { ring.recording.gradient_of_sum(objective); });
    }
    {
        Ring ring;
        const Real objective = share(ampi::external(ring.u, same, [](const Reals&) { return Reals(2); }));
        expect_error(AMPI_ERROR_TAPE, "2 values for 600 inputs", [&] { ring.recording.gradient_of_sum(objective); });
    }
    expect_error(AMPI_ERROR_OTHER, "no std::exception", [] {
        (void)ampi::Check().run(MPI_COMM_WORLD, {{1.0}}, [](const Distributed<Real>& x) {
            ampi::begin_preaccumulation();
            if (world_rank() == 0) throw 7;  // NOLINT(hicpp-exception-baseclass): programs do throw numbers.
            ampi::finish_preaccumulation();
            return x;
        });
    });
    EXPECT(ampi_open_recordings == 0);
}

}  // namespace

int main(int argc, char** argv) {
    int provided = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    an_external_function_on_doubles();
    an_external_adjoint_that_stops_and_communicates();
    linear_solves();
    fixed_points();
    exceptions_of_callbacks_are_errors_on_all_ranks();
    checkpointed_loops();
    checkpointed_loops_as_parts();
    an_input_that_two_of_three_ranks_share();
    the_gradient_check();
    MPI_Finalize();
}
