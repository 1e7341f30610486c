// The special functions of C++17's <cmath> and of the GNU C library, where they exist. A degree or an order is a plain
// number.
#pragma once

#include <utility>

#include "math.hpp"

#ifdef __GLIBC__
namespace ampi {

template <class X> auto exp10(const detail::Number<X>& x) {
    const double y = ::exp10(value(x));
    return detail::unary(y, x, y * std::log(10.0));
}

template <class X> void sincos(const detail::Number<X>& x, detail::Stored<X>* sine, detail::Stored<X>* cosine) {
    const X angle = static_cast<const X&>(x);
    *sine = ampi::sin(angle), *cosine = ampi::cos(angle);
}

template <class X> auto jn(int n, const detail::Number<X>& x) {
    return detail::unary(::jn(n, value(x)), x, (::jn(n - 1, value(x)) - ::jn(n + 1, value(x))) / 2);
}

template <class X> auto yn(int n, const detail::Number<X>& x) {
    return detail::unary(::yn(n, value(x)), x, (::yn(n - 1, value(x)) - ::yn(n + 1, value(x))) / 2);
}

template <class X> auto j0(const detail::Number<X>& x) { return ampi::jn(0, x); }
template <class X> auto j1(const detail::Number<X>& x) { return ampi::jn(1, x); }
template <class X> auto y0(const detail::Number<X>& x) { return ampi::yn(0, x); }
template <class X> auto y1(const detail::Number<X>& x) { return ampi::yn(1, x); }

}  // namespace ampi
#endif

#ifdef __STDCPP_MATH_SPEC_FUNCS__
namespace ampi::detail::special {

inline constexpr double PI = 3.141592653589793;

// ---- Bessel functions and polynomials ----

// The recurrence of the Bessel functions, whose two neighbours count with these signs.
template <class Function> double bessel_slope(Function function, double order, double x, double lower, double higher) {
    if (order >= 1) return (lower * function(order - 1, x) + higher * function(order + 1, x)) / 2;
    return chain_product(order, function(order, x) / x) + higher * function(order + 1, x);
}

template <class Function> double spherical_slope(Function function, unsigned n, double x) {
    return ((n == 0 ? 0 : n * function(n - 1, x)) - (n + 1) * function(n + 1, x)) / (2 * n + 1);
}

// Derivative `m` of Legendre's polynomial `n`. By a recurrence, since the usual quotient is 0 / 0 at the ends.
inline double legendre_derivative(unsigned n, unsigned m, double x) {
    double before = 0, now = m <= n ? 1 : 0;
    for (unsigned k = 1; k <= m; k++) now *= 2 * k - 1;
    for (unsigned k = m + 1; k <= n; k++)
        before = std::exchange(now, ((2 * k - 1) * x * now - (k + m - 1) * before) / (k - m));
    return now;
}

// `partial` is in terms of `n`, `x` and `f`, the function on doubles.
#define AMPI_DETAIL_FAMILY(name, Order, partial)                                            \
    template <class X> auto name(Order n, const Number<X>& argument) {                      \
        const auto f = [](Order order, double at) { return std::name(order, at); };         \
        const double x = value(argument);                                                   \
        return unary(f(n, x), argument, is_constant(derivative(argument)) ? 0 : (partial)); \
    }

AMPI_DETAIL_FAMILY(cyl_bessel_j, double, bessel_slope(f, n, x, 1, -1))
AMPI_DETAIL_FAMILY(cyl_neumann, double, bessel_slope(f, n, x, 1, -1))
AMPI_DETAIL_FAMILY(cyl_bessel_i, double, bessel_slope(f, n, x, 1, 1))
AMPI_DETAIL_FAMILY(cyl_bessel_k, double, bessel_slope(f, n, x, -1, -1))
AMPI_DETAIL_FAMILY(sph_bessel, unsigned, spherical_slope(f, n, x))
AMPI_DETAIL_FAMILY(sph_neumann, unsigned, spherical_slope(f, n, x))
AMPI_DETAIL_FAMILY(legendre, unsigned, legendre_derivative(n, 1, x))
AMPI_DETAIL_FAMILY(hermite, unsigned, n == 0 ? 0 : 2.0 * n * f(n - 1, x))
AMPI_DETAIL_FAMILY(laguerre, unsigned, n == 0 ? 0 : -std::assoc_laguerre(n - 1, 1, x))
#undef AMPI_DETAIL_FAMILY

template <class X> auto assoc_laguerre(unsigned n, unsigned m, const Number<X>& x) {
    return unary(std::assoc_laguerre(n, m, value(x)), x, n == 0 ? 0 : -std::assoc_laguerre(n - 1, m + 1, value(x)));
}

template <class X> auto assoc_legendre(unsigned n, unsigned m, const Number<X>& argument) {
    const double x = value(argument), w = (1 - x) * (1 + x);
    return unary(std::assoc_legendre(n, m, x), argument,
                 std::pow(w, m / 2.0) * legendre_derivative(n, m + 1, x) -
                     chain_product(m * x * legendre_derivative(n, m, x), std::pow(w, m / 2.0 - 1)));
}

template <class X> auto sph_legendre(unsigned n, unsigned m, const Number<X>& angle) {
    const auto neighbour = [&](unsigned order, double higher) {
        return higher > n ? 0 : std::sqrt((n + higher) * (n - higher + 1)) * std::sph_legendre(n, order, value(angle));
    };
    const double slope = m == 0 ? neighbour(1, 1) : (neighbour(m + 1, m + 1) - neighbour(m - 1, m)) / 2;
    return unary(std::sph_legendre(n, m, value(angle)), angle, std::sin(value(angle)) < 0 ? -slope : slope);
}

// ---- Elliptic integrals ----

// The integral from 0 to `angle` of an even function with the period pi. The tanh-sinh rule crowds its points at the
// ends, where a pole may be near.
template <class Function> double integral(Function function, double angle) {
    const auto up_to = [&](double end) {
        double sum = 0;
        for (int i = -112; i <= 112; i++) {
            const double t = i / 32.0, u = PI / 2 * std::sinh(t);
            sum += std::cosh(t) / std::pow(std::cosh(u), 2) * function(end / (1 + std::exp(2 * u)));
        }
        return sum * end * PI / 128;
    };
    const double periods = std::nearbyint(angle / PI);
    return up_to(angle - periods * PI) + (periods == 0 ? 0 : 2 * periods * up_to(PI / 2));
}

// Has the value `y`, and the derivatives of the integral of (1 - k^2 sin^2)^power / (1 - nu sin^2) up to `angle`.
template <class T> T elliptic(double y, double power, const T& k, const T& nu, const T& angle) {
    const auto integrand = [=](Dual modulus, Dual characteristic, double at) {
        const double sine2 = std::pow(std::sin(at), 2), cosine2 = std::pow(std::cos(at), 2);
        return pow(cosine2 + (1 - modulus) * (1 + modulus) * sine2, power) / (cosine2 + (1 - characteristic) * sine2);
    };
    const auto by = [&](const T& x, Dual modulus, Dual characteristic) {
        const auto slope = [&](double at) { return tangent(integrand(modulus, characteristic, at)); };
        return scaled(derivative(x), is_constant(derivative(x)) ? 0 : where_defined(y, integral(slope, value(angle))));
    };
    const auto by_k = by(k, Dual(value(k), 1), value(nu)), by_nu = by(nu, value(k), Dual(value(nu), 1));
    const double by_angle = value(integrand(value(k), value(nu), value(angle)));
    return result(y, added(added(by_k, by_nu), scaled(derivative(angle), by_angle)));
}

template <class K, class A, IfMixed<K, A> = 0> auto ellint_1(const K& k, const A& angle) {
    return elliptic<Stored<K, A>>(std::ellint_1(plain(k), plain(angle)), -0.5, k, 0, angle);
}

template <class K, class A, IfMixed<K, A> = 0> auto ellint_2(const K& k, const A& angle) {
    return elliptic<Stored<K, A>>(std::ellint_2(plain(k), plain(angle)), 0.5, k, 0, angle);
}

template <class K, class N, class A, IfMixed<K, N, A> = 0> auto ellint_3(const K& k, const N& nu, const A& angle) {
    return elliptic<Stored<K, N, A>>(std::ellint_3(plain(k), plain(nu), plain(angle)), -0.5, k, nu, angle);
}

template <class K, IfMixed<K> = 0> auto comp_ellint_1(const K& k) {
    return elliptic<Stored<K>>(std::comp_ellint_1(plain(k)), -0.5, k, 0, PI / 2);
}

template <class K, IfMixed<K> = 0> auto comp_ellint_2(const K& k) {
    return elliptic<Stored<K>>(std::comp_ellint_2(plain(k)), 0.5, k, 0, PI / 2);
}

template <class K, class N, IfMixed<K, N> = 0> auto comp_ellint_3(const K& k, const N& nu) {
    return elliptic<Stored<K, N>>(std::comp_ellint_3(plain(k), plain(nu)), -0.5, k, nu, PI / 2);
}

// ---- The others ----

// By the formula of Euler and Maclaurin, and by reflection where that would cancel.
template <class T> T zeta(T s) {
    if (s < -0.5) return pow(2 * PI, s) / PI * sin(PI / 2 * s) * tgamma(1 - s) * zeta<T>(1 - s);
    constexpr int TERMS = 20;
    T sum = 0, tail = TERMS / (s - 1) + 0.5, factor = s / TERMS;
    for (int n = 1; n < TERMS; n++) sum += pow(n, -s);
    int k = 0;
    for (const double bernoulli : {1 / 12.0, -1 / 720.0, 1 / 30240.0, -1 / 1209600.0, 1 / 47900160.0}) {
        tail += bernoulli * factor;
        k += 2;
        factor *= (s + k - 1) * (s + k) / (TERMS * TERMS);
    }
    return sum + pow(TERMS, -s) * tail;
}

template <class X> auto riemann_zeta(const Number<X>& s) {
    return unary(std::riemann_zeta(value(s)), s, tangent(zeta(Dual(value(s), 1))));
}

template <class X> auto expint(const Number<X>& x) {
    return unary(std::expint(value(x)), x, std::exp(value(x)) / value(x));
}

template <class A, class B, IfMixed<A, B> = 0> auto beta(const A& a, const B& b) {
    const double y = std::beta(plain(a), plain(b));
    return detail::apply(y, a, b, [=](double first, double second) {
        const auto digamma = ampi_detail_partial_of_lgamma;
        const double of_sum = digamma(first + second);
        return Partials{y * (digamma(first) - of_sum), y * (digamma(second) - of_sum)};
    });
}

}  // namespace ampi::detail::special

namespace std {
// clang-format off
using ampi::detail::special::assoc_laguerre, ampi::detail::special::assoc_legendre, ampi::detail::special::beta,
    ampi::detail::special::comp_ellint_1, ampi::detail::special::comp_ellint_2, ampi::detail::special::comp_ellint_3,
    ampi::detail::special::cyl_bessel_i, ampi::detail::special::cyl_bessel_j, ampi::detail::special::cyl_bessel_k,
    ampi::detail::special::cyl_neumann, ampi::detail::special::ellint_1, ampi::detail::special::ellint_2,
    ampi::detail::special::ellint_3, ampi::detail::special::expint, ampi::detail::special::hermite,
    ampi::detail::special::laguerre, ampi::detail::special::legendre, ampi::detail::special::riemann_zeta,
    ampi::detail::special::sph_bessel, ampi::detail::special::sph_legendre, ampi::detail::special::sph_neumann;
// clang-format on
}  // namespace std
#endif
