// The drivers, on three ranks and on as many threads as OpenMP has.
#include <memory>
#include <stdexcept>

#include "ring.hpp"
#include "sparse.hpp"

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

// The inverse of `coupled` is `coupled` with the opposite weight.
const auto SOLVE = [](const vector<double>& b) { return coupled(b, -RATE); };
const auto SOLVE_TRANSPOSED = [](const Reals& b) { return coupled_transposed(b, -RATE); };
const auto PRODUCT = [](const auto& x, const auto& p) { return coupled(x, p[0]); };
const auto OF_SOLUTION = [](const vector<Complex>& u, Complex rate) { return share(coupled(flow(u, rate), -rate)); };

void linear_solves() {
    Ring ring;
    const ampi::linear::System system(SOLVE, SOLVE_TRANSPOSED);
    const Reals b = flow(ring.u, ring.rate);
    const Reals x = system.solution(MPI_COMM_WORLD, b, {RATE}, PRODUCT);
    const Reals y = system.solution(MPI_COMM_WORLD, b, {ring.rate}, PRODUCT);
    Real held = ring.rate;
    const Reals z =
        system.solution(MPI_COMM_WORLD, b, {}, [&](const Reals& u, const Reals&) { return coupled(u, held); });
    ring.recording.gradients_of_sums({share(x), share(y), share(z)});
    ring.expect([](const auto& u, Complex rate) { return share(coupled(flow(u, rate), Complex(-RATE))); }, 0);
    ring.expect(OF_SOLUTION, 1);
    ring.expect(OF_SOLUTION, 2);
    held = RATE * (world_rank() == 1 ? 1.001 : 1);
    expect_error(AMPI_ERROR_TAPE, "captures by reference", [&] { ring.recording.gradient_of_sum(share(z)); });
    expect_error(AMPI_ERROR_INVALID_ARGUMENT, "gives 2 entries for 600 rows", [&] {
        ampi::linear::System::symmetric([](const Reals&) {
            return Reals(2);
        }).solution(MPI_COMM_WORLD, b, {RATE}, PRODUCT);
    });
    expect_error(AMPI_ERROR_NOT_CONVERGED, "of another matrix",
                 [&] { system.solution(MPI_COMM_WORLD, b, {50.0}, PRODUCT); });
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
    const ampi::Convergence convergence = iterated.convergence();
    EXPECT(convergence.iterations > 5 && convergence.residual < 1e-10 && convergence.is_converged);
    EXPECT(iterated.tape_bytes() > 0 && iterated.state_residual().value_or(1) < 1e-12);
    auto options = ampi::FixedPoint::of_iteration().tolerance(1e-8).first_guess(iterated.iterate());
    EXPECT(options.solve(MPI_COMM_WORLD, state, parameters, step).convergence().iterations <= 1);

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
    ampi::Convergence seen;
    options = ampi::FixedPoint::of_iteration().gmres(20).watch([&](const vector<double>& iterate, const auto& now) {
        EXPECT(iterate.size() == CELLS);
        seen = now;
    });
    const Real objective = share(options.solution(MPI_COMM_WORLD, state, ring.u, held));
    ring.recording.gradient_of_sum(objective);
    ring.expect(plain, 0, 1e-8);
    EXPECT(seen.iterations > 3 && seen.residual < 1e-9);
    // A step may refuse the points around its solution.
    const auto strict = [](const Reals& u, const Reals& p) {
        return world_rank() == 1 && u[0] != 2 ? throw std::domain_error("off the table") : Reals{0.5 * u[0] + p[0]};
    };
    EXPECT(ampi::FixedPoint::of_iteration().solution(MPI_COMM_WORLD, {2.0}, {1.0}, strict)[0] == 2);
    ring.rate *= 1.01;
    expect_error(AMPI_ERROR_TAPE, "captures by reference", [&] { ring.recording.gradient_of_sum(objective); });
}

// The drivers on the other two typedefs.
void tangents_and_plain_values() {
    using ampi::Dual;
    vector<Dual> u(CELLS);
    vector<Complex> z(CELLS);
    for (int cell = 0; cell < CELLS; cell++) {
        u[cell] = Dual(start_value(cell), direction(cell));
        z[cell] = {start_value(cell), 1e-30 * direction(cell)};
    }
    const Dual rate(RATE, 2);
    const Complex z_rate(RATE, 2e-30);
    const auto expect = [](const vector<Dual>& found, Complex expected) {
        EXPECT_NEAR(ampi::value(share(found)), expected.real(), 1e-12);
        EXPECT_NEAR(ampi::tangent(share(found)), expected.imag() * 1e30, 1e-8);
    };
    const ampi::linear::System system([](const vector<Dual>& b) { return coupled(b, Dual(-RATE)); }, SOLVE_TRANSPOSED);
    expect(system.solution(MPI_COMM_WORLD, flow(u, rate), {rate}, PRODUCT), OF_SOLUTION(z, z_rate));

    const auto held = [&](const vector<Dual>& state, const vector<Dual>& source) { return relax(state, source, rate); };
    const auto steady = ampi::FixedPoint::of_iteration().solution(MPI_COMM_WORLD, converged(u, Dual(RATE)), u, held);
    expect(steady, share(converged(z, z_rate)));

    const auto step = [](std::size_t, const auto& state, const auto& p) { return flow(state, p[0]); };
    expect(ampi::Checkpointed(2).run(MPI_COMM_WORLD, 5, u, {rate}, step), simulate(z, z_rate, 5));

    const vector<double> b = ampi::values(u);
    EXPECT(system.solution(MPI_COMM_WORLD, b, {RATE}, PRODUCT) == SOLVE(b));
}

// Gives the calls of the step. It fails while it reverses the step `fatal`.
std::size_t run_ten_steps(const ampi::Checkpointed& loop, std::size_t fatal = 10) {
    Ring ring;
    std::size_t calls = 0;
    const auto step = [&](std::size_t index, const Reals& u, const Reals& p) {
        calls++;
        Reals next = flow(u, p[0]);
        if (index == fatal && ampi::is_recording() && world_rank() == 2) throw std::runtime_error("the node is lost");
        return next;
    };
    ring.recording.gradient_of_sum(share(loop.run(MPI_COMM_WORLD, 10, ring.u, {ring.rate}, step)));
    ring.expect(after(10));
    return calls;
}

void a_loop_that_fails_goes_on_from_its_folder() {
    const auto on_disk = ampi::Checkpointed(10).folder("snapshots").replay_tolerance(1e-12);
    expect_error(AMPI_ERROR_OTHER, "the node is lost", [&] { run_ten_steps(on_disk, 4); });
    EXPECT(run_ten_steps(on_disk) == 5);
    EXPECT(run_ten_steps(on_disk) == 20);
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
    const auto split = ampi::Checkpointed(3).folder("parts").in_memory(1).watch(watcher);
    const Real objective = share(split.run(MPI_COMM_WORLD, 9, middle, {ring.rate}, step));
    ring.recording.gradient_of_sum(objective);
    ring.expect(after(1 + 4 + 9));
    // Nine steps are recorded, and three snapshots need 15 more (Griewank and Walther, 2000).
    EXPECT(seen.size() == 24 && seen[0].calls_left == 23U && seen.back().is_reversing && seen.back().step == 0);
    fails = true;
    expect_error(AMPI_ERROR_OTHER, "the log is full", [&] { ring.recording.gradient_of_sum(objective); });
    EXPECT(std::strstr(ampi_last_error(), ".rs:") == nullptr);
}

// A replayed step calls its drivers in the middle of a sweep, on constants.
void drivers_inside_a_checkpointed_step() {
    const auto step = [](std::size_t, Reals u, const Reals& p) {
        const auto same = [](const Reals& x) { return x; };
        u = ampi::external(MPI_COMM_WORLD, ampi::external(u, same, same), same, same);
        u = ampi::linear::System(SOLVE, SOLVE_TRANSPOSED).solution(MPI_COMM_WORLD, u, p, PRODUCT);
        const auto inner = [](std::size_t, const Reals& state, const Reals& rate) { return flow(state, rate[0]); };
        u = ampi::Checkpointed(1).run(MPI_COMM_WORLD, 2, u, p, inner);
        const Reals steady = converged(u, Real(RATE));
        const auto implicit = [rate = p[0]](const Reals& next, const Reals& old) { return relax(next, old, rate); };
        return ampi::FixedPoint::of_iteration().solution(MPI_COMM_WORLD, steady, u, implicit);
    };
    Ring ring;
    const Real objective = share(ampi::Checkpointed(1).run(MPI_COMM_WORLD, 2, ring.u, {ring.rate}, step));
    // A loop on plain numbers leaves nothing for the sweep.
    const std::size_t entries = ring.recording.statistics().entries;
    const auto twice = [](std::size_t, const vector<double>& x, const vector<double>&) { return vector{2 * x[0]}; };
    EXPECT(ampi::Checkpointed(2).run<double>(MPI_COMM_WORLD, 3, {1.0}, {}, twice)[0] == 8);
    EXPECT(ring.recording.statistics().entries == entries);
    ring.recording.gradient_of_sum(objective);
    const auto plain = [](vector<Complex> u, Complex rate) {
        for (int round = 0; round < 2; round++) u = converged(flow(flow(coupled(u, -rate), rate), rate), rate);
        return share(u);
    };
    ring.expect(plain, 0, 1e-8);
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
    tangents_and_plain_values();
    a_loop_that_fails_goes_on_from_its_folder();
    checkpointed_loops_as_parts();
    drivers_inside_a_checkpointed_step();
    an_input_that_two_of_three_ranks_share();
    the_gradient_check();
    sparse_jacobians();
    // A pattern may outlive MPI.
    ampi::sparse::Pattern late(MPI_COMM_WORLD);
    EXPECT(late.jacobian({2.0}, [](const Reals& x) { return Reals{x[0] * x[0]}; }).second.values == vector{4.0});
    MPI_Finalize();
}
