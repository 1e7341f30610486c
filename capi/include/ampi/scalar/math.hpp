// The functions of <cmath>. Values come from the C library, so they have the bits that double gives.
//
// The most common functions have their derivatives here, where they can be inlined. The others ask the library's table.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <initializer_list>

#include "operators.hpp"

namespace ampi {
namespace detail {

struct Partials {
    double by_first, by_second;
};

// NaN outside the function's domain, where a formula such as 1 / x would look valid.
inline double where_defined(double result, double partial) { return std::isnan(result) ? result : partial; }

// 0 at 0, and NaN at NaN.
AMPI_DETAIL_INLINE double sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x * 0; }

}  // namespace detail

// ---- Functions of one number ----

// `partial` is in terms of the argument `x` and the result `y`. A constant does not pay for it.
#define AMPI_DETAIL_UNARY(name, partial)                                                                      \
    template <class X> AMPI_DETAIL_INLINE auto name(const detail::Number<X>& argument) {                      \
        const double x = value(argument), y = std::name(x);                                                   \
        return detail::unary(y, argument, detail::is_constant(detail::derivative(argument)) ? 0 : (partial)); \
    }

#define AMPI_DETAIL_FROM_TABLE(name)                                                   \
    namespace detail {                                                                 \
    extern "C" [[gnu::const]] double ampi_detail_partial_of_##name(double x) noexcept; \
    }                                                                                  \
    AMPI_DETAIL_UNARY(name, detail::ampi_detail_partial_of_##name(x))

// Adding 0.0 turns -0.0 into 0.0, which gives a one-sided infinite derivative its right sign.
AMPI_DETAIL_UNARY(abs, detail::sign(x))
AMPI_DETAIL_UNARY(fabs, detail::sign(x))
AMPI_DETAIL_UNARY(sqrt, 0.5 / (y + 0.0))
AMPI_DETAIL_UNARY(cbrt, 1 / (y * y * 3))
AMPI_DETAIL_UNARY(exp, y)
AMPI_DETAIL_UNARY(log, detail::where_defined(y, 1 / (x + 0.0)))
AMPI_DETAIL_UNARY(sin, std::cos(x))
AMPI_DETAIL_UNARY(cos, -std::sin(x))

AMPI_DETAIL_FROM_TABLE(exp2)
AMPI_DETAIL_FROM_TABLE(expm1)
AMPI_DETAIL_FROM_TABLE(log2)
AMPI_DETAIL_FROM_TABLE(log10)
AMPI_DETAIL_FROM_TABLE(log1p)
AMPI_DETAIL_FROM_TABLE(tan)
AMPI_DETAIL_FROM_TABLE(asin)
AMPI_DETAIL_FROM_TABLE(acos)
AMPI_DETAIL_FROM_TABLE(atan)
AMPI_DETAIL_FROM_TABLE(sinh)
AMPI_DETAIL_FROM_TABLE(cosh)
AMPI_DETAIL_FROM_TABLE(tanh)
AMPI_DETAIL_FROM_TABLE(asinh)
AMPI_DETAIL_FROM_TABLE(acosh)
AMPI_DETAIL_FROM_TABLE(atanh)
AMPI_DETAIL_FROM_TABLE(erf)
AMPI_DETAIL_FROM_TABLE(erfc)
AMPI_DETAIL_FROM_TABLE(tgamma)
AMPI_DETAIL_FROM_TABLE(lgamma)
#undef AMPI_DETAIL_FROM_TABLE
#undef AMPI_DETAIL_UNARY

// ---- Functions of two ----

namespace detail {

// `partials` is called with the two values, unless both arguments are constants.
template <class A, class B, class Rule>
AMPI_DETAIL_INLINE auto apply(double value, const A& a, const B& b, Rule partials) {
    const auto by = [&](bool is_flat) { return is_flat ? Partials{0, 0} : partials(plain(a), plain(b)); };
    if constexpr (!IS_NUMBER<B>) {
        return unary(value, a, by(is_constant(derivative(a))).by_first);
    } else if constexpr (!IS_NUMBER<A>) {
        return unary(value, b, by(is_constant(derivative(b))).by_second);
    } else {
        const Partials both = by(is_constant(derivative(a)) && is_constant(derivative(b)));
        return binary(value, a, both.by_first, b, both.by_second);
    }
}

extern "C" {
[[gnu::const]] Partials ampi_detail_partials_of_pow(double base, double exponent) noexcept;
[[gnu::const]] Partials ampi_detail_partials_of_atan2(double y, double x) noexcept;
[[gnu::const]] Partials ampi_detail_partials_of_hypot(double a, double b) noexcept;
[[gnu::const]] Partials ampi_detail_partials_of_fmod(double a, double b) noexcept;
[[gnu::const]] Partials ampi_detail_partials_of_copysign(double magnitude, double sign) noexcept;
}

}  // namespace detail

#define AMPI_DETAIL_FROM_TABLE(name)                                                           \
    template <class A, class B, detail::IfMixed<A, B> = 0> auto name(const A& a, const B& b) { \
        return detail::apply(std::name(detail::plain(a), detail::plain(b)), a, b,              \
                             detail::ampi_detail_partials_of_##name);                          \
    }

AMPI_DETAIL_FROM_TABLE(atan2)
AMPI_DETAIL_FROM_TABLE(hypot)
AMPI_DETAIL_FROM_TABLE(fmod)
AMPI_DETAIL_FROM_TABLE(copysign)
#undef AMPI_DETAIL_FROM_TABLE

// An exponent is nearly always a constant, even if its type is Real, and then its partial is not worth a logarithm.
template <class A, class B, detail::IfMixed<A, B> = 0> AMPI_DETAIL_INLINE auto pow(const A& base, const B& exponent) {
    bool is_fixed = true;
    if constexpr (detail::IS_NUMBER<B>) is_fixed = detail::is_constant(detail::derivative(exponent));
    return detail::apply(std::pow(detail::plain(base), detail::plain(exponent)), base, exponent,
                         [=](double x, double n) {
                             return is_fixed ? detail::Partials{detail::chain_product(n, std::pow(x, n - 1)), 0}
                                             : detail::ampi_detail_partials_of_pow(x, n);
                         });
}

template <class A, class B, detail::IfMixed<A, B> = 0> auto remainder(const A& a, const B& b) {
    const double rest = std::remainder(detail::plain(a), detail::plain(b));
    return detail::apply(rest, a, b, [=](double x, double y) {
        return detail::Partials{detail::where_defined(rest, 1), std::round((rest - x) / y)};
    });
}

template <class A, class B, detail::IfMixed<A, B> = 0> auto remquo(const A& a, const B& b, int* quotient) {
    std::remquo(detail::plain(a), detail::plain(b), quotient);
    return ampi::remainder(a, b);
}

// A tie goes to the first, and a NaN loses.
template <class A, class B, detail::IfMixed<A, B> = 0> AMPI_DETAIL_INLINE auto fmin(const A& a, const B& b) {
    using Stored = detail::Stored<A, B>;
    const double x = detail::plain(a), y = detail::plain(b);
    const Stored winner = y < x || (std::isnan(x) && !std::isnan(y)) ? Stored(b) : Stored(a);
    return detail::result(std::fmin(x, y), detail::derivative(winner));
}

template <class A, class B, detail::IfMixed<A, B> = 0> AMPI_DETAIL_INLINE auto fmax(const A& a, const B& b) {
    using Stored = detail::Stored<A, B>;
    const double x = detail::plain(a), y = detail::plain(b);
    const Stored winner = y > x || (std::isnan(x) && !std::isnan(y)) ? Stored(b) : Stored(a);
    return detail::result(std::fmax(x, y), detail::derivative(winner));
}

template <class A, class B, detail::IfMixed<A, B> = 0> auto fdim(const A& a, const B& b) {
    return a <= b ? detail::Stored<A, B>() : detail::Stored<A, B>(a - b);
}

template <class A, class B, detail::IfMixed<A, B> = 0> auto nextafter(const A& from, const B& to) {
    return detail::result(std::nextafter(detail::plain(from), detail::plain(to)),
                          detail::derivative(detail::Stored<A, B>(from)));
}

template <class X> auto nexttoward(const detail::Number<X>& from, long double to) {
    return detail::result(std::nexttoward(value(from), to), detail::derivative(from));
}

// ---- Functions of three ----

template <class A, class B, class C, detail::IfMixed<A, B, C> = 0>
AMPI_DETAIL_INLINE auto fma(const A& a, const B& b, const C& c) {
    return detail::result(std::fma(detail::plain(a), detail::plain(b), detail::plain(c)),
                          detail::derivative(a * b + c));
}

template <class A, class B, class C, detail::IfMixed<A, B, C> = 0> auto hypot(const A& a, const B& b, const C& c) {
    const auto nested = ampi::hypot(ampi::hypot(detail::Stored<A, B, C>(a), b), c);
    return detail::result(std::hypot(detail::plain(a), detail::plain(b), detail::plain(c)), detail::derivative(nested));
}

#ifdef __cpp_lib_interpolate
template <class A, class B, class C, detail::IfMixed<A, B, C> = 0> auto lerp(const A& a, const B& b, const C& t) {
    return detail::result(std::lerp(detail::plain(a), detail::plain(b), detail::plain(t)),
                          detail::derivative(a + t * (b - a)));
}
#endif

// ---- Parts of a number ----

template <class X> auto ldexp(const detail::Number<X>& x, int exponent) {
    return detail::unary(std::ldexp(value(x), exponent), x, std::ldexp(1.0, exponent));
}

template <class X> auto scalbn(const detail::Number<X>& x, int exponent) { return ampi::ldexp(x, exponent); }

template <class X> auto scalbln(const detail::Number<X>& x, long exponent) {
    return detail::unary(std::scalbln(value(x), exponent), x, std::scalbln(1.0, exponent));
}

template <class X> auto frexp(const detail::Number<X>& x, int* exponent) {
    const double fraction = std::frexp(value(x), exponent);
    return detail::unary(fraction, x, std::ldexp(1.0, -*exponent));
}

template <class X, class Whole, std::enable_if_t<std::is_assignable_v<Whole&, double>, int> = 0>
auto modf(const detail::Number<X>& x, Whole* whole) {
    double integer = 0;
    const auto fraction = detail::unary(std::modf(value(x), &integer), x, 1 + value(x) * 0);
    *whole = integer;
    return fraction;
}

// ---- Functions without a derivative ----

// The result is a plain double, so that `int cell = floor(x)` compiles as it did.
#define AMPI_DETAIL_OF_VALUE(name) \
    template <class X> AMPI_DETAIL_INLINE auto name(const detail::Number<X>& x) { return std::name(value(x)); }

AMPI_DETAIL_OF_VALUE(floor)
AMPI_DETAIL_OF_VALUE(ceil)
AMPI_DETAIL_OF_VALUE(trunc)
AMPI_DETAIL_OF_VALUE(round)
AMPI_DETAIL_OF_VALUE(lround)
AMPI_DETAIL_OF_VALUE(llround)
AMPI_DETAIL_OF_VALUE(rint)
AMPI_DETAIL_OF_VALUE(lrint)
AMPI_DETAIL_OF_VALUE(llrint)
AMPI_DETAIL_OF_VALUE(nearbyint)
AMPI_DETAIL_OF_VALUE(logb)
AMPI_DETAIL_OF_VALUE(ilogb)
AMPI_DETAIL_OF_VALUE(fpclassify)
AMPI_DETAIL_OF_VALUE(isfinite)
AMPI_DETAIL_OF_VALUE(isinf)
AMPI_DETAIL_OF_VALUE(isnan)
AMPI_DETAIL_OF_VALUE(isnormal)
AMPI_DETAIL_OF_VALUE(signbit)
#undef AMPI_DETAIL_OF_VALUE

#define AMPI_DETAIL_OF_VALUES(name)                                                            \
    template <class A, class B, detail::IfMixed<A, B> = 0> bool name(const A& a, const B& b) { \
        return std::name(detail::plain(a), detail::plain(b));                                  \
    }

AMPI_DETAIL_OF_VALUES(isgreater)
AMPI_DETAIL_OF_VALUES(isgreaterequal)
AMPI_DETAIL_OF_VALUES(isless)
AMPI_DETAIL_OF_VALUES(islessequal)
AMPI_DETAIL_OF_VALUES(islessgreater)
AMPI_DETAIL_OF_VALUES(isunordered)
#undef AMPI_DETAIL_OF_VALUES

// ---- std::min, std::max and std::clamp, whose own templates take arguments of one type only ----

namespace detail::mixed {

template <class A, class... B> using IfUnlike =
    std::enable_if_t<ARE_MIXED<A, B...> && !(std::is_same_v<A, B> && ...), int>;

// The leading pack leaves a call such as std::max<Real>(x, 0.0) to the standard's template.
template <int&..., class A, class B, IfUnlike<A, B> = 0>
AMPI_DETAIL_INLINE constexpr Stored<A, B> min(const A& a, const B& b) {
    return b < a ? Stored<A, B>(b) : Stored<A, B>(a);
}

template <int&..., class A, class B, IfUnlike<A, B> = 0>
AMPI_DETAIL_INLINE constexpr Stored<A, B> max(const A& a, const B& b) {
    return a < b ? Stored<A, B>(b) : Stored<A, B>(a);
}

template <int&..., class A, class B, class C, IfUnlike<A, B, C> = 0>
AMPI_DETAIL_INLINE constexpr Stored<A, B, C> clamp(const A& x, const B& low, const C& high) {
    using Result = Stored<A, B, C>;
    return x < low ? Result(low) : high < x ? Result(high) : Result(x);
}

// For a list of several types, such as {x, y * z, 0.0}.
constexpr Real min(std::initializer_list<Real> all) { return std::min<Real>(all); }
constexpr Real max(std::initializer_list<Real> all) { return std::max<Real>(all); }
constexpr Dual min(std::initializer_list<Dual> all) { return std::min<Dual>(all); }
constexpr Dual max(std::initializer_list<Dual> all) { return std::max<Dual>(all); }

}  // namespace detail::mixed
}  // namespace ampi

// Codes write std::sqrt and ::sqrt, which do not look in the argument's namespace.
// clang-format off
#define AMPI_DETAIL_USING_CMATH \
    using ampi::abs, ampi::acos, ampi::acosh, ampi::asin, ampi::asinh, ampi::atan, ampi::atan2, ampi::atanh, \
        ampi::cbrt, ampi::ceil, ampi::copysign, ampi::cos, ampi::cosh, ampi::erf, ampi::erfc, ampi::exp, ampi::exp2, \
        ampi::expm1, ampi::fabs, ampi::fdim, ampi::floor, ampi::fma, ampi::fmax, ampi::fmin, ampi::fmod, ampi::frexp, \
        ampi::hypot, ampi::ilogb, ampi::ldexp, ampi::lgamma, ampi::llrint, ampi::llround, ampi::log, ampi::log10, \
        ampi::log1p, ampi::log2, ampi::logb, ampi::lrint, ampi::lround, ampi::modf, ampi::nearbyint, ampi::nextafter, \
        ampi::nexttoward, ampi::pow, ampi::remainder, ampi::remquo, ampi::rint, ampi::round, ampi::scalbln, \
        ampi::scalbn, ampi::sin, ampi::sinh, ampi::sqrt, ampi::tan, ampi::tanh, ampi::tgamma, ampi::trunc; \
    using ampi::fpclassify, ampi::isfinite, ampi::isgreater, ampi::isgreaterequal, ampi::isinf, ampi::isless, \
        ampi::islessequal, ampi::islessgreater, ampi::isnan, ampi::isnormal, ampi::isunordered, ampi::signbit
// clang-format on

AMPI_DETAIL_USING_CMATH;

namespace std {
AMPI_DETAIL_USING_CMATH;
#ifdef __cpp_lib_interpolate
using ampi::lerp;
#endif
using ampi::detail::mixed::clamp, ampi::detail::mixed::max, ampi::detail::mixed::min;
}  // namespace std

#undef AMPI_DETAIL_USING_CMATH
