// A nonlinear flow round a ring of ranks, whose true derivatives come from a complex step.
#pragma once

#include <ampi.hpp>
#include <complex>
#include <cstring>
#include <string>
#include <vector>

#include "expect.h"

using ampi::Real;
using std::vector;
using Complex = std::complex<double>;

inline constexpr int CELLS = 600;
inline constexpr double RATE = 0.3;

inline int world_rank() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

// Sends `x` so many ranks on, as bytes. There are three ranks.
template <class T> T shifted(T x, int distance = 1) {
    const int rank = world_rank();
    MPI_Sendrecv_replace(&x, sizeof x, MPI_BYTE, (rank + distance + 3) % 3, 0, (rank - distance + 3) % 3, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return x;
}

inline double total(double x) {
    MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return x;
}

inline Complex total(Complex x) { return {total(x.real()), total(x.imag())}; }

inline Real total(Real x) {
    MPI_Allreduce(MPI_IN_PLACE, &x, 1, AMPI_REAL, MPI_SUM, MPI_COMM_WORLD);
    return x;
}

inline double start_value(int cell) { return 1 + 0.5 * std::sin(0.7 * (cell + CELLS * world_rank())); }
inline double direction(int cell) { return 1 + 0.9 * std::cos(1.3 * (cell + CELLS * world_rank())); }

inline vector<Real> start() {
    vector<Real> u(CELLS);
    for (int cell = 0; cell < CELLS; cell++) u[cell] = start_value(cell);
    return u;
}

// One step, on all of OpenMP's threads.
template <class T> vector<T> flow(const vector<T>& u, const T& rate) {
    const T halo = shifted(u.back());
    vector<T> next(u.size());
#pragma omp parallel for schedule(static, 25)
    for (int cell = 0; cell < CELLS; cell++) {
        next[cell] = u[cell] + rate * u[cell] * ((cell == 0 ? halo : u[cell - 1]) - u[cell]);
    }
    return next;
}

template <class T> T share(const vector<T>& u) {
    T sum = 0.0;
    for (int cell = 0; cell < CELLS; cell++) sum += u[cell] * u[cell] * u[cell] * (1.0 + world_rank() + cell % 7);
    return sum;
}

template <class T> T simulate(vector<T> u, const T& rate, int steps) {
    for (int step = 0; step < steps; step++) u = flow(u, rate);
    return share(u);
}

// Compares derivatives by the start and by the rate with those of `own_share(u, rate)`, summed over the ranks.
template <class Function>
void expect_gradient(const vector<double>& by_start, double by_rate, Function own_share, double tolerance = 1e-11) {
    const double step = 1e-30;
    const auto slope = [&](double of_start, double of_rate) {
        vector<Complex> u(CELLS);
        for (int cell = 0; cell < CELLS; cell++) u[cell] = {start_value(cell), of_start * direction(cell)};
        return total(own_share(u, Complex(RATE, of_rate)).imag() / step);
    };
    double along = 0;
    for (int cell = 0; cell < CELLS; cell++) along += by_start.at(cell) * direction(cell);
    EXPECT_NEAR(total(along), slope(step, 0), tolerance);
    EXPECT_NEAR(by_rate, slope(0, step), tolerance);
}

inline auto after(int steps) {
    return [steps](const vector<Complex>& u, Complex rate) { return simulate(u, rate, steps); };
}

// A recording whose inputs are the start and the rate.
struct Ring {
    Ring() {
        recording.input(u);
        recording.replicated_input(rate);
    }

    template <class Function> void expect(Function own_share, std::size_t index = 0, double tolerance = 1e-11) const {
        expect_gradient(recording.adjoints(u, index), recording.adjoint(rate, index), own_share, tolerance);
    }

    ampi::Recording recording{MPI_COMM_WORLD};
    vector<Real> u = start();
    Real rate = RATE;
};

// Runs `call`, which must throw an ampi::Error of this code whose text has these words.
template <class Call> void expect_error(int code, const std::string& words, Call call) {
    std::string found = "no error";
    try {
        call();
    } catch (const ampi::Error& error) {
        found = "the code " + std::to_string(error.code()) + ", " + error.what();
        if (error.code() == code && found.find(words) != std::string::npos) return;
    }
    const std::string fact = "the code " + std::to_string(code) + " and '" + words + "', but " + found;
    expect_at(false, fact.c_str(), __FILE__, __LINE__);
}
