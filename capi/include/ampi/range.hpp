// The collections of Reals that ampi's calls take.
//
// Wherever a call takes "values", they may be a Real, a std::complex, an array, anything with begin and end, a matrix
// of Eigen's, or any nesting of these.
#pragma once

#include <complex>
#include <cstddef>
#include <iterator>
#include <type_traits>
#include <utility>
#include <vector>

#include "../ampi.h"
#include "real.hpp"

namespace ampi {
namespace detail {

template <class T> struct Range {
    T *first, *last;

    [[nodiscard]] T* begin() const { return first; }
    [[nodiscard]] T* end() const { return last; }
};

template <class T> inline constexpr bool IS_STD_COMPLEX = false;
template <class T> inline constexpr bool IS_STD_COMPLEX<std::complex<T>> = true;

template <class T, class = void> inline constexpr bool IS_MATRIX = false;
template <class T> inline constexpr bool IS_MATRIX<T, std::void_t<decltype(std::declval<T&>().reshaped())>> = true;

template <class T, class = void> inline constexpr bool IS_ITERABLE = false;
template <class T> inline constexpr bool IS_ITERABLE<T, std::void_t<decltype(std::begin(std::declval<T&>()))>> = true;

// Calls `visit` for each number in `values`, in order.
template <class T, class Visit> void for_each_number(T&& values, const Visit& visit) {
    using Given = std::remove_reference_t<T>;
    using Bare = std::remove_cv_t<Given>;
    if constexpr (IS_NUMBER<Bare> || std::is_arithmetic_v<Bare>) {
        visit(std::forward<T>(values));
    } else if constexpr (IS_STD_COMPLEX<Bare>) {
        using Part = typename Bare::value_type;
        auto* parts = reinterpret_cast<std::conditional_t<std::is_const_v<Given>, const Part, Part>*>(&values);
        visit(parts[0]);
        visit(parts[1]);
    } else if constexpr (IS_MATRIX<Given>) {
        for (auto&& item : values.reshaped()) for_each_number(std::forward<decltype(item)>(item), visit);
    } else {
        static_assert(IS_ITERABLE<Given>,
                      "ampi cannot find the numbers in this type: name a struct's members one by one, and give a "
                      "pointer as ampi::range(pointer, count)");
        for (auto&& item : values) for_each_number(std::forward<decltype(item)>(item), visit);
    }
}

// Calls `change` for each Real in `values`. Other numbers are passed over.
template <class T, class Change> void for_each_real(T&& values, const Change& change) {
    for_each_number(std::forward<T>(values), [&](auto&& number) {
        using Given = decltype(number);
        if constexpr (IS_EXPRESSION<std::decay_t<Given>> || std::is_base_of_v<Real, std::decay_t<Given>>) {
            static_assert(std::is_convertible_v<Given, Real&>,
                          "ampi changes these values in place: they must be variables of type Real, and not const");
            change(number);
        }
    });
}

// A copy of the numbers in `values`, one after another.
template <class Number, class T> std::vector<Number> flattened(const T& values) {
    std::vector<Number> numbers;
    for_each_number(values, [&](const auto& number) { numbers.push_back(static_cast<Number>(number)); });
    return numbers;
}

// Lets `change` work on the Reals of all `values` as one array.
template <class Change, class... T> void as_one_array(const Change& change, T&&... values) {
    std::vector<Real> reals;
    (for_each_real(values, [&](const Real& x) { reals.push_back(x); }), ...);
    change(reinterpret_cast<ampi_real*>(reals.data()), reals.size());
    [[maybe_unused]] const Real* next = reals.data();
    (for_each_real(values, [&](Real& x) { x = *next++; }), ...);
}

inline ampi_real* to_c(Real* x) { return reinterpret_cast<ampi_real*>(x); }
inline const ampi_real* to_c(const Real* x) { return reinterpret_cast<const ampi_real*>(x); }

}  // namespace detail

// The plain numbers in `numbers`, one after another.
template <class T> [[nodiscard]] std::vector<double> values(const T& numbers) {
    return detail::flattened<double>(numbers);
}

// So many values from `first` on.
template <class T, class Count> detail::Range<T> range(T* first, Count count) { return {first, first + count}; }

}  // namespace ampi
