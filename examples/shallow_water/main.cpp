// How the depth in a harbour depends on an earlier wave, on the sea floor's roughness and on the wind.
//
// solver.hpp is compiled twice, with two typedefs: for the gradient, and on double to check that by differences.
#define AMPI_CONVERT_MPI_DOUBLE
#include <algorithm>
#include <ampi.hpp>
#include <array>
#include <cmath>
#include <cstdio>
#include <vector>

namespace plain {
using real = double;
#include "solver.hpp"
}  // namespace plain

namespace active {
using real = ampi::Real;
#include "solver.hpp"  // NOLINT(readability-duplicate-include)
}  // namespace active

namespace {

constexpr int STEPS = 40, SNAPSHOTS = 5;

struct Inputs {
    std::vector<double> state, roughness, wind;
};

double sum_over_ranks(double share) {
    MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return share;
}

double simulate(const plain::Grid& grid, Inputs inputs) {
    for (int step = 0; step < STEPS; step++)
        inputs.state = plain::advance(grid, inputs.state, inputs.roughness, inputs.wind);
    return sum_over_ranks(plain::harbour_depth(grid, inputs.state));
}

struct Gradient {
    double objective;
    Inputs by;
    std::size_t step_calls;
};

Gradient differentiate(const Inputs& inputs) {
    using Reals = std::vector<ampi::Real>;
    const auto reals = [](const std::vector<double>& values) { return Reals(values.begin(), values.end()); };
    const active::Grid grid(MPI_COMM_WORLD);
    Reals initial = reals(inputs.state), roughness = reals(inputs.roughness), wind = reals(inputs.wind);
    ampi::Recording recording(MPI_COMM_WORLD);
    recording.input(initial);
    recording.input(roughness);
    recording.replicated_input(wind);

    // The wind is captured, and gets its derivative as the parameters do.
    const auto step = [&](std::size_t /*index*/, const Reals& state, const Reals& parameters) {
        return active::advance(grid, state, parameters, wind);
    };
    std::size_t calls = 0;
    const auto loop = ampi::Checkpointed(SNAPSHOTS).watch([&](const ampi::Progress& now) { calls = now.calls; });
    const ampi::Real share = active::harbour_depth(grid, loop.run(MPI_COMM_WORLD, STEPS, initial, roughness, step));
    recording.gradient_of_sum(share);
    return {sum_over_ranks(ampi::value(share)),
            {recording.adjoints(initial), recording.adjoints(roughness), recording.adjoints(wind)},
            calls};
}

bool check_gradient(bool prints) {
    const plain::Grid grid(MPI_COMM_WORLD);
    const Inputs inputs{plain::initial_state(grid), std::vector<double>(grid.own_cells(), 0.025), {2e-4, -1e-4}};
    const Gradient gradient = differentiate(inputs);
    if (prints) {
        std::printf("depth in the harbour: %.9f m after %d steps\n", gradient.objective, STEPS);
        std::printf("its gradient ran %zu steps, with %d snapshots\n", gradient.step_calls, SNAPSHOTS);
    }

    // Scales one kind of input, with a weight that varies from place to place.
    const auto agrees = [&](const char* name, std::vector<double> Inputs::*field, const std::vector<double>& slopes,
                            double step) {
        const bool is_replicated = field == &Inputs::wind;
        Inputs ahead = inputs, behind = inputs;
        double adjoint = 0;
        for (std::size_t i = 0; i < slopes.size(); i++) {
            const int own = static_cast<int>(i * grid.own_cells() / slopes.size());
            const double change = (inputs.*field)[i] * (is_replicated ? 1 : plain::bump(grid, own, 0.5, 0.5));
            (ahead.*field)[i] += step * change;
            (behind.*field)[i] -= step * change;
            adjoint += slopes[i] * change;
        }
        if (!is_replicated) adjoint = sum_over_ranks(adjoint);
        const double high = simulate(grid, ahead), low = simulate(grid, behind), difference = (high - low) / (2 * step);
        if (prints) std::printf("%-10s adjoint %15.8e, difference %15.8e\n", name, adjoint, difference);
        return std::abs(adjoint - difference) <= 1e-5 * std::abs(difference);
    };
    const std::array<bool, 4> facts{std::abs(gradient.objective - simulate(grid, inputs)) < 1e-12,
                                    agrees("state", &Inputs::state, gradient.by.state, 1e-7),
                                    agrees("roughness", &Inputs::roughness, gradient.by.roughness, 1e-4),
                                    agrees("wind", &Inputs::wind, gradient.by.wind, 1e-3)};
    return std::count(facts.begin(), facts.end(), false) == 0;
}

}  // namespace

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const bool is_right = check_gradient(rank == 0);
    MPI_Finalize();
    return is_right ? 0 : 1;
}
