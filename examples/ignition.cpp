// Solves u'' + λ exp(u) = 0, with u(0) = u(1) = 0, by Newton's method with a sparse Jacobian. Then it finds how the
// middle's u changes with λ, in forward and in reverse mode. The exact solution checks all three.
#include <ampi.hpp>
#include <array>
#include <cmath>
#include <cstdio>
#include <type_traits>
#include <vector>

namespace {

using Doubles = std::vector<double>;

// Each rank has so many points, and the last has one less, so that one point is the middle.
constexpr int POINTS = 40;

struct Rod {
    Rod() {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    }

    [[nodiscard]] int own_points() const { return POINTS - (rank + 1 == ranks ? 1 : 0); }
    [[nodiscard]] int all_points() const { return POINTS * ranks - 1; }

    template <class T> [[nodiscard]] std::vector<T> residual(const std::vector<T>& u, const T& lambda) const {
        const auto type = std::is_same_v<T, ampi::Real> ? AMPI_REAL : AMPI_DUAL;
        const int n = own_points(), left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
        const int right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
        T before = 0, after = 0;
        MPI_Sendrecv(&u.back(), 1, type, right, 0, &before, 1, type, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&u.front(), 1, type, left, 0, &after, 1, type, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        const double h = 1.0 / (all_points() + 1);
        std::vector<T> r(n);
        for (int i = 0; i < n; i++) {
            r[i] = (i > 0 ? u[i - 1] : before) - 2 * u[i] + (i + 1 < n ? u[i + 1] : after) + h * h * lambda * exp(u[i]);
        }
        return r;
    }

    // Stands in for a distributed solver: each rank gathers the tridiagonal system, and eliminates.
    [[nodiscard]] Doubles solve(const ampi::sparse::Matrix& matrix, const Doubles& b) const {
        // A row holds the entries left of, on and right of the diagonal, and the right-hand side.
        std::vector<std::array<double, 4>> rows(all_points());
        for (std::size_t own = 0, row = matrix.first_row; own < b.size(); own++, row++) {
            for (std::size_t entry = matrix.row_starts[own]; entry < matrix.row_starts[own + 1]; entry++)
                rows[row].at(matrix.columns[entry] + 1 - row) = matrix.values[entry];
            rows[row][3] = b[own];
        }
        MPI_Allreduce(MPI_IN_PLACE, rows.data(), 4 * all_points(), MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (int i = 1; i < all_points(); i++) {
            rows[i][1] -= rows[i][0] / rows[i - 1][1] * rows[i - 1][2];
            rows[i][3] -= rows[i][0] / rows[i - 1][1] * rows[i - 1][3];
        }
        Doubles x(all_points() + 1);
        for (int i = all_points() - 1; i >= 0; i--) x[i] = (rows[i][3] - rows[i][2] * x[i + 1]) / rows[i][1];
        return {&x[matrix.first_row], &x[matrix.first_row + b.size()]};
    }

    // u at the middle, on all ranks.
    template <class T> [[nodiscard]] T middle(const std::vector<T>& u) const {
        const int point = all_points() / 2;
        T found = rank == point / POINTS ? u[point % POINTS] : T(0);
        MPI_Bcast(&found, sizeof found, MPI_BYTE, point / POINTS, MPI_COMM_WORLD);
        return found;
    }

    int rank = 0, ranks = 0;
};

// The exact solutions have λ = 8 θ² / cosh² θ, and the middle's u is 2 log cosh θ.
constexpr double THETA = 0.5;

bool solves_and_differentiates() {
    using ampi::Dual, ampi::Real;
    const Rod rod;
    const double lambda = 8 * std::pow(THETA / std::cosh(THETA), 2), exact = 2 * std::log(std::cosh(THETA));
    const double exact_slope = std::tanh(THETA) / (lambda * (1 / THETA - std::tanh(THETA)));

    Doubles u(rod.own_points());
    ampi::sparse::Pattern pattern(MPI_COMM_WORLD);
    ampi::sparse::Matrix last;
    for (int iteration = 0; iteration < 5; iteration++) {
        auto [r, jacobian] = pattern.jacobian(u, [&](const auto& x) { return rod.residual(x, Real(lambda)); });
        const Doubles step = rod.solve(jacobian, r);
        for (std::size_t i = 0; i < u.size(); i++) u[i] -= step[i];
        const double change = rod.middle(step);
        if (rod.rank == 0) std::printf("Newton's step %d moves the middle by %.1e\n", iteration, std::abs(change));
        last = std::move(jacobian);
    }

    // The Jacobian is symmetric, so its solver preconditions both modes.
    const auto solve = [&](const Doubles& b) { return rod.solve(last, b); };
    const auto steady = ampi::FixedPoint::of_residual().preconditioner(solve).tangent_preconditioner(solve);
    const auto equations = [&](const auto& state, const auto& p) { return rod.residual(state, p[0]); };
    const std::vector<Dual> moving =
        steady.solution<Dual>(MPI_COMM_WORLD, {u.begin(), u.end()}, {Dual(lambda, 1)}, equations);

    ampi::Recording recording(MPI_COMM_WORLD);
    Real input = lambda;
    recording.replicated_input(input);
    recording.gradient(rod.middle(steady.solution(MPI_COMM_WORLD, {u.begin(), u.end()}, {input}, equations)));

    const double found = rod.middle(u), tangent = ampi::tangent(rod.middle(moving)), adjoint = recording.adjoint(input);
    if (rod.rank == 0) {
        std::printf("the Jacobian of %d points takes %zu directions\n", rod.all_points(), pattern.directions());
        std::printf("u is %.6f, and exactly %.6f\n", found, exact);
        std::printf("du/dλ is %.6f forward, %.6f in reverse, and exactly %.6f\n", tangent, adjoint, exact_slope);
    }
    // The grid's error is of the order of its squared spacing.
    const double error = 2 * std::pow(rod.all_points() + 1, -2);
    return std::abs(found / exact - 1) < error && std::abs(tangent / exact_slope - 1) < error &&
           std::abs(adjoint / tangent - 1) < 1e-9;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const bool is_right = solves_and_differentiates();
    MPI_Finalize();
    return is_right ? 0 : 1;
}
