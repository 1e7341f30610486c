// std::complex<Real> and std::complex<Dual>.
//
// The standard's own template takes shortcuts on the axes, which give the right value and a wrong derivative. Here
// every value is that of std::complex<double>, and the complex derivative is attached to it. On a branch cut that is
// the derivative on the side which the sign of the zero names.
#pragma once

#include <complex>

#include "math.hpp"

namespace ampi {
namespace detail {

using PlainComplex = std::complex<double>;

// What is no complex number, but can be a part of one.
template <class T, class Part> using IfPart = std::enable_if_t<std::is_convertible_v<const T&, Part>, int>;

template <class T> PlainComplex plain(const std::complex<T>& z) { return {plain(z.real()), plain(z.imag())}; }

// The derivatives of the two parts of a function of `z`, whose complex derivative is `slope`.
template <class T> AMPI_DETAIL_INLINE auto chain(const std::complex<T>& z, PlainComplex slope) {
    const auto x = derivative(z.real()), y = derivative(z.imag());
    return std::pair(added(scaled(x, slope.real()), scaled(y, -slope.imag())),
                     added(scaled(x, slope.imag()), scaled(y, slope.real())));
}

template <class T> std::complex<T> holomorphic(PlainComplex w, const std::complex<T>& z, PlainComplex slope) {
    const auto [re, im] = chain(z, slope);
    return {result(w.real(), re), result(w.imag(), im)};
}

template <class T> std::complex<T> holomorphic(PlainComplex w, const std::complex<T>& a, PlainComplex by_a,
                                               const std::complex<T>& b, PlainComplex by_b) {
    const auto first = chain(a, by_a), second = chain(b, by_b);
    return {result(w.real(), added(first.first, second.first)), result(w.imag(), added(first.second, second.second))};
}

namespace types {

// The members of std::complex<T>. The standard's operators and streams are written in terms of these.
template <class T> class Complex {
    using Self = std::complex<T>;

public:
    using value_type = T;

    constexpr Complex() = default;
    constexpr Complex(const T& re, const T& im) : re_(re), im_(im) {}
    template <class S, IfPart<S, T> = 0> constexpr Complex(const S& re) : re_(re) {}
    template <class S, IfPart<S, T> = 0> constexpr Complex(const std::complex<S>& z) : re_(z.real()), im_(z.imag()) {}

    // The value, without its derivative.
    explicit operator PlainComplex() const { return {plain(re_), plain(im_)}; }

    constexpr T real() const { return re_; }
    constexpr T imag() const { return im_; }
    constexpr void real(const T& re) { re_ = re; }
    constexpr void imag(const T& im) { im_ = im; }

    template <class S, IfPart<S, T> = 0> Self& operator+=(const S& x) { return set(re_ + x, im_); }
    template <class S, IfPart<S, T> = 0> Self& operator-=(const S& x) { return set(re_ - x, im_); }
    template <class S, IfPart<S, T> = 0> Self& operator*=(const S& x) { return set(re_ * x, im_ * x); }
    template <class S, IfPart<S, T> = 0> Self& operator/=(const S& x) { return set(re_ / x, im_ / x); }

    template <class S> Self& operator+=(const std::complex<S>& z) { return set(re_ + z.real(), im_ + z.imag()); }
    template <class S> Self& operator-=(const std::complex<S>& z) { return set(re_ - z.real(), im_ - z.imag()); }

    template <class S> Self& operator*=(const std::complex<S>& z) {
        const PlainComplex a = plain(self()), b = plain(z);
        return self() = holomorphic<T>(a * b, self(), b, z, a);
    }

    template <class S> Self& operator/=(const std::complex<S>& z) {
        const PlainComplex b = plain(z), quotient = plain(self()) / b;
        return self() = holomorphic<T>(quotient, self(), 1.0 / b, z, -quotient / b);
    }

private:
    Self& self() { return static_cast<Self&>(*this); }

    Self& set(T re, T im) {
        re_ = re, im_ = im;
        return self();
    }

    T re_, im_;
};

}  // namespace types
}  // namespace detail
}  // namespace ampi

template <> class std::complex<ampi::Real> : public ampi::detail::types::Complex<ampi::Real> {
public:
    using Complex::Complex;
};

template <> class std::complex<ampi::Dual> : public ampi::detail::types::Complex<ampi::Dual> {
public:
    using Complex::Complex;
};

namespace ampi {
namespace detail {

template <class T> struct PartOf { using Type = T; };

template <class T> struct PartOf<std::complex<T>> { using Type = T; };

template <class T> using Part = typename PartOf<T>::Type;

// The result of an operation on any mix of numbers, with a complex one and one of ours among them.
template <class A, class B> using MixedComplex =
    std::enable_if_t<!(std::is_same_v<A, Part<A>> && std::is_same_v<B, Part<B>>)&&ARE_MIXED<Part<A>, Part<B>>,
                     std::complex<Stored<Part<A>, Part<B>>>>;

// `x`, with the parts of the complex type `Z`. A real number stays real, which keeps the signs of zeros.
template <class Z, class X> auto like(const X& x) {
    return std::conditional_t<std::is_same_v<X, Part<X>>, Part<Z>, Z>(x);
}

inline PlainComplex times_i(PlainComplex z) { return {-z.imag(), z.real()}; }
inline PlainComplex square(PlainComplex z) { return z * z; }

// In two factors, since 1 - z * z cancels near 1 and -1, and loses the side of a cut.
inline PlainComplex slope_of_asin(PlainComplex z) { return 1.0 / std::sqrt(-z + 1.0) / std::sqrt(z + 1.0); }

// A product in which zero times anything is zero, as the derivatives of a power of 0 need.
inline PlainComplex times(PlainComplex a, PlainComplex b) { return a == 0.0 || b == 0.0 ? 0.0 : a * b; }

template <class Z, class A, class B> Z power(const A& base, const B& exponent) {
    const PlainComplex z = plain(base), n = plain(exponent), w = std::pow(plain(base), plain(exponent));
    const PlainComplex by_base = n == 1.0 ? 1.0 : times(n, std::pow(z, n - 1.0));
    return holomorphic<Part<Z>>(w, base, by_base, exponent, times(w, std::log(z)));
}

}  // namespace detail

// The plain number, without its derivative.
template <class T> std::complex<double> value(const std::complex<T>& z) { return detail::plain(z); }

// The standard's operators want both operands of one type, and these bring them to it.
#define AMPI_DETAIL_MIXED(op)                                                                                    \
    template <class A, class B, class Z = detail::MixedComplex<A, B>> auto operator op(const A& a, const B& b) { \
        return detail::like<Z>(a) op detail::like<Z>(b);                                                         \
    }

AMPI_DETAIL_MIXED(+)
AMPI_DETAIL_MIXED(-)
AMPI_DETAIL_MIXED(*)
AMPI_DETAIL_MIXED(/)
#undef AMPI_DETAIL_MIXED

template <class A, class B, class = detail::MixedComplex<A, B>> bool operator==(const A& a, const B& b) {
    return detail::plain(a) == detail::plain(b);
}
template <class A, class B, class = detail::MixedComplex<A, B>> bool operator!=(const A& a, const B& b) {
    return detail::plain(a) != detail::plain(b);
}

template <class A, class B> detail::MixedComplex<A, B> pow(const A& base, const B& exponent) {
    return detail::power<detail::MixedComplex<A, B>>(base, exponent);
}

// `slope` is in terms of the argument `z` and the result `w`.
#define AMPI_DETAIL_HOLOMORPHIC(T, name, slope)                           \
    inline std::complex<T> name(const std::complex<T>& argument) {        \
        const std::complex<double> z = value(argument), w = std::name(z); \
        return detail::holomorphic(w, argument, slope);                   \
    }

// These are no templates, so that they are chosen before the standard's.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
// clang-format off
#define AMPI_DETAIL_COMPLEX_FUNCTIONS(T) \
    AMPI_DETAIL_HOLOMORPHIC(T, sqrt, 0.5 / w) \
    AMPI_DETAIL_HOLOMORPHIC(T, exp, w) \
    AMPI_DETAIL_HOLOMORPHIC(T, log, 1.0 / z) \
    AMPI_DETAIL_HOLOMORPHIC(T, log10, 1.0 / z / std::log(10.0)) \
    AMPI_DETAIL_HOLOMORPHIC(T, sin, std::cos(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, cos, -std::sin(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, tan, detail::square(1.0 / std::cos(z))) \
    AMPI_DETAIL_HOLOMORPHIC(T, asin, detail::slope_of_asin(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, acos, -detail::slope_of_asin(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, atan, detail::square(detail::slope_of_asin(detail::times_i(z)))) \
    AMPI_DETAIL_HOLOMORPHIC(T, sinh, std::cosh(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, cosh, std::sinh(z)) \
    AMPI_DETAIL_HOLOMORPHIC(T, tanh, detail::square(1.0 / std::cosh(z))) \
    AMPI_DETAIL_HOLOMORPHIC(T, asinh, detail::slope_of_asin(detail::times_i(z))) \
    AMPI_DETAIL_HOLOMORPHIC(T, acosh, 1.0 / std::sqrt(z - 1.0) / std::sqrt(z + 1.0)) \
    AMPI_DETAIL_HOLOMORPHIC(T, atanh, detail::square(detail::slope_of_asin(z))) \
    inline T abs(const std::complex<T>& z) { return hypot(z.real(), z.imag()); } \
    inline T arg(const std::complex<T>& z) { return atan2(z.imag(), z.real()); } \
    inline T norm(const std::complex<T>& z) { return z.real() * z.real() + z.imag() * z.imag(); } \
    inline std::complex<T> pow(const std::complex<T>& a, const std::complex<T>& b) { return detail::power<std::complex<T>>(a, b); } \
    inline std::complex<T> pow(const std::complex<T>& a, const T& b) { return detail::power<std::complex<T>>(a, b); } \
    inline std::complex<T> pow(const T& a, const std::complex<T>& b) { return detail::power<std::complex<T>>(a, b); }
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

AMPI_DETAIL_COMPLEX_FUNCTIONS(Real)
AMPI_DETAIL_COMPLEX_FUNCTIONS(Dual)
#undef AMPI_DETAIL_COMPLEX_FUNCTIONS
#undef AMPI_DETAIL_HOLOMORPHIC

// What <complex> offers for a double.
namespace detail::mixed {

template <class X> Stored<X> real(const Number<X>& x) { return static_cast<const X&>(x); }
template <class X> Stored<X> imag(const Number<X>& /*x*/) { return 0; }
template <class X> Stored<X> norm(const Number<X>& x) { return x * x; }
template <class X> Stored<X> arg(const Number<X>& x) { return std::arg(value(x)); }
template <class X> std::complex<Stored<X>> conj(const Number<X>& x) { return {static_cast<const X&>(x), -0.0}; }

template <int&..., class A, class B, IfUnlike<A, B> = 0>
std::complex<Stored<A, B>> polar(const A& magnitude, const B& angle) {
    return std::polar<Stored<A, B>>(magnitude, angle);
}

// The standard's template would give a std::complex of expressions.
template <class Tree> std::complex<Real> polar(const Expression<Tree>& magnitude, const Expression<Tree>& angle) {
    return std::polar<Real>(magnitude, angle);
}

}  // namespace detail::mixed
}  // namespace ampi

namespace std {
using ampi::abs, ampi::arg, ampi::exp, ampi::log, ampi::log10, ampi::norm, ampi::pow, ampi::sqrt;
using ampi::acos, ampi::asin, ampi::atan, ampi::cos, ampi::sin, ampi::tan;
using ampi::acosh, ampi::asinh, ampi::atanh, ampi::cosh, ampi::sinh, ampi::tanh;
using ampi::detail::mixed::arg, ampi::detail::mixed::conj, ampi::detail::mixed::imag, ampi::detail::mixed::norm;
using ampi::detail::mixed::polar, ampi::detail::mixed::real;
}  // namespace std
