// What the standard library offers for double besides <cmath>: limits, streams, strings and hashes.
#pragma once

#include <functional>
#include <istream>
#include <limits>
#include <ostream>
#include <string>

#include "numbers.hpp"

namespace ampi {

template <class Char, class Traits, class X>
std::basic_ostream<Char, Traits>& operator<<(std::basic_ostream<Char, Traits>& stream, const detail::Number<X>& x) {
    return stream << value(x);
}

// Reads a constant.
template <class Char, class Traits, class X>
std::basic_istream<Char, Traits>& operator>>(std::basic_istream<Char, Traits>& stream, detail::Number<X>& x) {
    // At the end of the stream a double is left as it was, and so is `x`, with its derivative.
    if (double read = 0; typename std::basic_istream<Char, Traits>::sentry(stream)) {
        stream >> read;
        static_cast<X&>(x) = read;
    }
    return stream;
}

template <class X> std::string to_string(const detail::Number<X>& x) { return std::to_string(value(x)); }

namespace detail {

template <class T> struct Limits : std::numeric_limits<double> {
    // It says that the bytes are those of an IEEE number.
    static constexpr bool is_iec559 = false;

    static constexpr T min() noexcept { return numeric_limits::min(); }
    static constexpr T max() noexcept { return numeric_limits::max(); }
    static constexpr T lowest() noexcept { return numeric_limits::lowest(); }
    static constexpr T epsilon() noexcept { return numeric_limits::epsilon(); }
    static constexpr T round_error() noexcept { return numeric_limits::round_error(); }
    static constexpr T infinity() noexcept { return numeric_limits::infinity(); }
    static constexpr T quiet_NaN() noexcept { return numeric_limits::quiet_NaN(); }
    static constexpr T signaling_NaN() noexcept { return numeric_limits::signaling_NaN(); }
    static constexpr T denorm_min() noexcept { return numeric_limits::denorm_min(); }
};

struct HashOfValue {
    template <class X> std::size_t operator()(const Number<X>& x) const noexcept {
        return std::hash<double>()(value(x));
    }
};

}  // namespace detail
}  // namespace ampi

namespace std {

using ampi::to_string;

template <> struct numeric_limits<ampi::Real> : ampi::detail::Limits<ampi::Real> {};
template <> struct numeric_limits<ampi::Dual> : ampi::detail::Limits<ampi::Dual> {};
template <class Tree> struct numeric_limits<ampi::Expression<Tree>> : ampi::detail::Limits<ampi::Real> {};

template <> struct hash<ampi::Real> : ampi::detail::HashOfValue {};
template <> struct hash<ampi::Dual> : ampi::detail::HashOfValue {};

}  // namespace std
