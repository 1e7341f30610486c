// Arithmetic and comparisons. Comparisons look at the values alone.
#pragma once

#include "numbers.hpp"

namespace ampi {

template <class X> AMPI_DETAIL_INLINE constexpr auto operator+(const detail::Number<X>& x) {
    return static_cast<const X&>(x);
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator-(const detail::Number<X>& x) {
    return detail::result(-value(x), detail::negated(detail::derivative(x)));
}

template <class X, class Y>
AMPI_DETAIL_INLINE constexpr auto operator+(const detail::Number<X>& x, const detail::Number<Y>& y) {
    return detail::result(value(x) + value(y), detail::added(detail::derivative(x), detail::derivative(y)));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator+(const detail::Number<X>& x, double c) {
    return detail::result(value(x) + c, detail::derivative(x));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator+(double c, const detail::Number<X>& x) {
    return detail::result(c + value(x), detail::derivative(x));
}

template <class X, class Y>
AMPI_DETAIL_INLINE constexpr auto operator-(const detail::Number<X>& x, const detail::Number<Y>& y) {
    return detail::result(value(x) - value(y),
                          detail::added(detail::derivative(x), detail::negated(detail::derivative(y))));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator-(const detail::Number<X>& x, double c) {
    return detail::result(value(x) - c, detail::derivative(x));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator-(double c, const detail::Number<X>& x) {
    return detail::result(c - value(x), detail::negated(detail::derivative(x)));
}

template <class X, class Y>
AMPI_DETAIL_INLINE constexpr auto operator*(const detail::Number<X>& x, const detail::Number<Y>& y) {
    return detail::binary(value(x) * value(y), x, value(y), y, value(x));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator*(const detail::Number<X>& x, double c) {
    return detail::unary(value(x) * c, x, c);
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator*(double c, const detail::Number<X>& x) {
    return detail::unary(c * value(x), x, c);
}

template <class X, class Y>
AMPI_DETAIL_INLINE constexpr auto operator/(const detail::Number<X>& x, const detail::Number<Y>& y) {
    const double quotient = value(x) / value(y);
    return detail::binary(quotient, x, 1 / value(y), y, -quotient / value(y));
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator/(const detail::Number<X>& x, double c) {
    return detail::unary(value(x) / c, x, 1 / c);
}

template <class X> AMPI_DETAIL_INLINE constexpr auto operator/(double c, const detail::Number<X>& x) {
    const double quotient = c / value(x);
    return detail::unary(quotient, x, -quotient / value(x));
}

#define AMPI_DETAIL_COMPARISON(op)                                                                           \
    template <class X, class Y>                                                                              \
    AMPI_DETAIL_INLINE constexpr bool operator op(const detail::Number<X>& x, const detail::Number<Y>& y) {  \
        return value(x) op value(y);                                                                         \
    }                                                                                                        \
    template <class X> AMPI_DETAIL_INLINE constexpr bool operator op(const detail::Number<X>& x, double c) { \
        return value(x) op c;                                                                                \
    }                                                                                                        \
    template <class X> AMPI_DETAIL_INLINE constexpr bool operator op(double c, const detail::Number<X>& x) { \
        return c op value(x);                                                                                \
    }

AMPI_DETAIL_COMPARISON(==)
AMPI_DETAIL_COMPARISON(!=)
AMPI_DETAIL_COMPARISON(<)
AMPI_DETAIL_COMPARISON(<=)
AMPI_DETAIL_COMPARISON(>)
AMPI_DETAIL_COMPARISON(>=)
#undef AMPI_DETAIL_COMPARISON

}  // namespace ampi
