// Eigen's products and solvers, in both modes.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <ampi/eigen.hpp>

#include "numbers.hpp"

namespace {

// The right-hand side is y times a vector, so at y = 0 the solvers would skip all of it.
template <class T> T solve(T x, T y) {
    Eigen::Matrix<T, 3, 3> a;
    a << 4 * x, 1, x * y, 1, 5, x, x * y, x, 6;
    const Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic> large = a * a.transpose() / (x + 1) + 2 * a;
    const Eigen::Matrix<T, Eigen::Dynamic, 1> b = Eigen::Vector3d(1, 2, 3).cast<T>() * y;
    Eigen::Matrix<std::complex<T>, Eigen::Dynamic, 1> waves = b * std::complex<T>(1, x);
    const Eigen::Matrix<std::complex<T>, Eigen::Dynamic, Eigen::Dynamic> damped = a * std::complex<T>(x, 2);
    damped.template triangularView<Eigen::Lower>().solveInPlace(waves);
    return std::imag(waves.sum()) + large.llt().solve(b).sum() + a.inverse().norm() +
           (x * x * a).array().sin().maxCoeff();
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    const double h = 1e-5;
    for (const double y : {0.0, 0.4}) {
        for (const Evaluation& found : {evaluate(solve<Real>, 1.3, y), evaluate(solve<Dual>, 1.3, y)}) {
            const auto at = [](Dual a, Dual b) { return ampi::value(solve(a, b)); };
            EXPECT_NEAR(found.slopes[0], (at(1.3 + h, y) - at(1.3 - h, y)) / (2 * h), 1e-6);
            EXPECT_NEAR(found.slopes[1], (at(1.3, y + h) - at(1.3, y - h)) / (2 * h), 1e-6);
        }
    }
    return MPI_Finalize();
}
