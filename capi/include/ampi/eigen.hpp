// Eigen's matrices of Real and of Dual. Include this before any of Eigen's algorithms is used on them.
#pragma once

#include <Eigen/Core>

#include "real.hpp"

namespace ampi::detail {

template <class T> struct EigenTraits : Eigen::NumTraits<double> {
    using Real = T;
    using NonInteger = T;
    using Nested = T;
    using Literal = T;

    // High costs keep Eigen from unrolling loops, and from computing an entry twice.
    enum { RequireInitialization = 1, ReadCost = 2, AddCost = 16, MulCost = 16 };

    static T epsilon() { return NumTraits::epsilon(); }
    static T dummy_precision() { return NumTraits::dummy_precision(); }
    static T highest() { return NumTraits::highest(); }
    static T lowest() { return NumTraits::lowest(); }
    static T infinity() { return NumTraits::infinity(); }
    static T quiet_NaN() { return NumTraits::quiet_NaN(); }
};

template <class T> bool differ_or_vary(const T& a, const T& b) {
    return a != b || !is_constant(derivative(a)) || !is_constant(derivative(b));
}

template <class T> bool differ_or_vary(const std::complex<T>& a, const std::complex<T>& b) {
    return differ_or_vary(a.real(), b.real()) || differ_or_vary(a.imag(), b.imag());
}

}  // namespace ampi::detail

namespace Eigen {

template <> struct NumTraits<ampi::Real> : ampi::detail::EigenTraits<ampi::Real> {};
template <> struct NumTraits<ampi::Dual> : ampi::detail::EigenTraits<ampi::Dual> {};

// Eigen's dense triangular solver skips the zeros of a right-hand side by this test, which would lose their
// derivatives.
namespace numext {

#define AMPI_DETAIL_NEVER_SKIPPED(T) \
    template <> inline bool not_equal_strict(const T& x, const T& y) { return ampi::detail::differ_or_vary(x, y); }

AMPI_DETAIL_NEVER_SKIPPED(ampi::Real)
AMPI_DETAIL_NEVER_SKIPPED(ampi::Dual)
AMPI_DETAIL_NEVER_SKIPPED(std::complex<ampi::Real>)
AMPI_DETAIL_NEVER_SKIPPED(std::complex<ampi::Dual>)
#undef AMPI_DETAIL_NEVER_SKIPPED

}  // namespace numext

}  // namespace Eigen
