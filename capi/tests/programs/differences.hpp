// Checks the gradient of a program of MPI calls against central differences of the same program on constants.
#pragma once

#include <ampi.hpp>
#include <functional>
#include <string>
#include <vector>

#include "expect.h"

using ampi::Real;
using Reals = std::vector<Real>;

inline int rank, ranks, left, right;

inline void start_mpi(int threads) {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, threads, &provided);
    EXPECT(provided >= threads);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    left = (rank + ranks - 1) % ranks, right = (rank + 1) % ranks;
}

constexpr int INPUTS = 4;

inline double input_of(int owner, int index) { return 1.0 + 0.5 * std::sin(1.7 * (owner * INPUTS + index) + 0.4); }

// A share of the objective in which every position and every rank counts differently.
inline Real weigh(const Reals& results) {
    Real share = 0;
    double weight = 0.3 + 0.11 * rank;
    for (const Real& result : results) share += sin(result * (weight += 0.07));
    return share;
}

// The program gets this rank's inputs, and gives its results. It must check their values itself.
inline void expect_gradient(const char* name, const std::function<Reals(Reals)>& program) {
    Reals x;
    for (int index = 0; index < INPUTS; index++) x.emplace_back(input_of(rank, index));
    const auto objective = [&](int owner, int index, double shift) {
        Reals moved = x;
        if (owner == rank) moved[index] += shift;
        double share = ampi::value(weigh(program(moved)));
        MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return share;
    };
    std::vector<double> expected;
    for (int owner = 0; owner < ranks; owner++) {
        for (int index = 0; index < INPUTS; index++) {
            const double ahead = objective(owner, index, 1e-6), behind = objective(owner, index, -1e-6);
            if (owner == rank) expected.push_back((ahead - behind) / 2e-6);
        }
    }
    ampi::Recording recording(MPI_COMM_WORLD);
    recording.input(x);
    recording.gradient_of_sum(weigh(program(x)));
    double norm = 0;
    for (int index = 0; index < INPUTS; index++) {
        norm += std::abs(expected[index]);
        expect_at(std::abs(recording.adjoint(x[index]) - expected[index]) < 1e-6 * (1 + std::abs(expected[index])),
                  name, __FILE__, __LINE__);
    }
    MPI_Allreduce(MPI_IN_PLACE, &norm, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    EXPECT(norm > 1e-3);
}

#define EXPECT_GRADIENT(program) expect_gradient(#program, program)

// Whether `code` is an error of this class, whose text has these words.
inline bool is_refusal(int code, int expected_class, const std::string& words) {
    int found = 0, length = 0;
    std::string text(MPI_MAX_ERROR_STRING, ' ');
    MPI_Error_class(code, &found), MPI_Error_string(code, text.data(), &length);
    if (found == expected_class && text.find(words) != std::string::npos) return true;
    (void)std::fprintf(stderr, "class %d: %s\n", found, text.c_str());
    return false;
}

// Whether `action` throws an error with these words.
template <class Action> bool throws(Action action, const std::string& words) {
    try {
        action();
    } catch (const ampi::Error& error) {
        return std::string(error.what()).find(words) != std::string::npos;
    }
    return false;
}
