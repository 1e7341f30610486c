// What the tests of the scalar share.
#pragma once

#include <ampi.hpp>
#include <array>
#include <cstring>
#include <limits>

#include "expect.h"

using ampi::Dual, ampi::Real;

inline constexpr double INF = std::numeric_limits<double>::infinity();
inline constexpr double NOT_A_NUMBER = std::numeric_limits<double>::quiet_NaN();

inline bool has_same_bits(double a, double b) {
    return (a == b && std::signbit(a) == std::signbit(b)) || (std::isnan(a) && std::isnan(b));
}

inline bool is_close(double found, double expected, double tolerance = 1e-14) {
    if (!std::isfinite(expected)) return has_same_bits(found, expected);
    return std::abs(found - expected) <= tolerance * std::abs(expected);
}

struct Evaluation {
    double value;
    std::array<double, 2> slopes;
};

// A function of two numbers, in reverse mode.
inline Evaluation evaluate(Real (*function)(Real, Real), double a, double b) {
    ampi::Recording recording(MPI_COMM_WORLD);
    Real x = a, y = b;
    recording.input(x);
    recording.input(y);
    const Real z = function(x, y);
    recording.gradient_of_sum(z);
    return {ampi::value(z), {recording.adjoint(x), recording.adjoint(y)}};
}

inline Evaluation evaluate(Dual (*function)(Dual, Dual), double a, double b) {
    const Dual by_a = function(Dual(a, 1), b), by_b = function(a, Dual(b, 1));
    return {ampi::value(by_a), {ampi::tangent(by_a), ampi::tangent(by_b)}};
}

// One piece of code, compiled for each type.
struct Function {
    const char* text;
    double (*on_double)(double, double);
    Real (*on_real)(Real, Real);
    Dual (*on_dual)(Dual, Dual);

    template <class Generic> Function(const char* code, Generic function)
        : text(code), on_double(function), on_real(function), on_dual(function) {}

    // Both modes must give the bits of double, and these slopes.
    void expect(double a, double b, std::array<double, 2> slopes, double tolerance = 1e-14) const {
        const double value = on_double(a, b);
        for (const Evaluation& found : {evaluate(on_real, a, b), evaluate(on_dual, a, b)}) {
            const bool is_right = has_same_bits(found.value, value) &&
                                  is_close(found.slopes[0], slopes[0], tolerance) &&
                                  is_close(found.slopes[1], slopes[1], tolerance);
            if (!is_right) {
                std::printf("%s at (%g, %g): found %.17g with %.17g, %.17g; expected %.17g with %.17g, %.17g\n", text,
                            a, b, found.value, found.slopes[0], found.slopes[1], value, slopes[0], slopes[1]);
                std::fflush(stdout);
            }
            EXPECT(is_right);
        }
    }

    void expect_differences(double a, double b) const {
        const double h = 1e-5;
        expect(a, b,
               {(on_double(a + h, b) - on_double(a - h, b)) / (2 * h),
                (on_double(a, b + h) - on_double(a, b - h)) / (2 * h)},
               1e-6);
    }
};

// A function of `x` and `y`, whose type is `T`.
#define FUNCTION_WITH(...)                                                                       \
    Function(#__VA_ARGS__, []([[maybe_unused]] auto x, [[maybe_unused]] auto y) -> decltype(x) { \
        using T [[maybe_unused]] = decltype(x);                                                  \
        __VA_ARGS__;                                                                             \
    })
#define FUNCTION(...) FUNCTION_WITH(return (__VA_ARGS__))
