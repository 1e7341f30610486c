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

ampi::TimeLoopGradient differentiate(const Inputs& inputs) {
    using Reals = std::vector<ampi::Real>;
    using Parameters = ampi::Distributed<ampi::Real>;
    const auto reals = [](const std::vector<double>& values) { return Reals(values.begin(), values.end()); };
    const active::Grid grid(MPI_COMM_WORLD);
    return ampi::Checkpoints::binomial(SNAPSHOTS).gradient_of_sum(
        MPI_COMM_WORLD, STEPS, reals(inputs.state), {reals(inputs.roughness), reals(inputs.wind)},
        [&](std::size_t /*step*/, const Reals& state, const Parameters& given) {
            return active::advance(grid, state, given.local, given.replicated);
        },
        [&](const Reals& state, const Parameters& /*given*/) { return active::harbour_depth(grid, state); });
}

bool check_gradient(bool prints) {
    const plain::Grid grid(MPI_COMM_WORLD);
    const Inputs inputs{plain::initial_state(grid), std::vector<double>(grid.own_cells(), 0.025), {2e-4, -1e-4}};
    const ampi::TimeLoopGradient gradient = differentiate(inputs);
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
                                    agrees("state", &Inputs::state, gradient.by_state, 1e-7),
                                    agrees("roughness", &Inputs::roughness, gradient.by_parameters.local, 1e-4),
                                    agrees("wind", &Inputs::wind, gradient.by_parameters.replicated, 1e-3)};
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
