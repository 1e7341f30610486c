// The program's functions as the library calls them. No exception gets out of one.
#pragma once

#include <exception>
#include <functional>
#include <limits>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "../distributed.hpp"
#include "../error.hpp"
#include "../range.hpp"
#include "drivers.h"

namespace ampi::detail {

// An option that is left to the library.
inline constexpr double UNSET = std::numeric_limits<double>::quiet_NaN();

inline ampi_detail_ranks ranks_of(MPI_Comm comm) { return {AMPI_ABI_VERSION, comm}; }

inline ampi_detail_span span_of(const std::vector<Real>& values) { return {to_c(values.data()), values.size()}; }

inline ampi_detail_parts parts_of(const Distributed<Real>& values) {
    return {span_of(values.local), span_of(values.replicated)};
}

inline std::vector<Real> copy_of(ampi_detail_span span) {
    const auto* first = reinterpret_cast<const Real*>(span.start);
    return {first, first + span.count};
}

inline Distributed<Real> copy_of(ampi_detail_parts parts) { return {copy_of(parts.local), copy_of(parts.replicated)}; }

// A Dual crosses to the library as two constants, its value and its tangent, and a double as a Dual.
template <class T> inline constexpr bool IS_UNTAPED = !std::is_same_v<T, Real>;

inline const std::vector<Real>& encoded(const std::vector<Real>& numbers) { return numbers; }

template <class T> std::vector<Real> encoded(const std::vector<T>& numbers) {
    static_assert(std::is_same_v<T, Dual> || std::is_same_v<T, double>, "a driver takes Real, Dual or double");
    std::vector<Real> pairs;
    for (const Dual x : numbers) pairs.insert(pairs.end(), {Real(value(x)), Real(tangent(x))});
    return pairs;
}

template <class T> std::vector<T> decoded(ampi_detail_span span) {
    if constexpr (IS_UNTAPED<T>) {
        std::vector<T> numbers(span.count / 2);
        for (std::size_t index = 0; index < numbers.size(); index++)
            numbers[index] = static_cast<T>(Dual(span.start[2 * index].value, span.start[2 * index + 1].value));
        return numbers;
    } else {
        return copy_of(span);
    }
}

template <class T> Distributed<Real> results_of(std::vector<T> numbers) {
    if constexpr (IS_UNTAPED<T>)
        return {encoded(numbers)};
    else
        return {std::move(numbers)};
}

template <class Function> class Callback {
public:
    // `function` takes an ampi_detail_exchange, and gives a Distributed<Real>.
    static ampi_detail_callback of(Function function) { return {new Callback(std::move(function)), call, release}; }

private:
    explicit Callback(Function function) : function_(std::move(function)) {}

    static int call(void* context, ampi_detail_exchange* exchange) noexcept {
        auto& self = *static_cast<Callback*>(context);
        try {
            self.results_ = self.function_(*exchange);
            exchange->results = parts_of(self.results_);
            return AMPI_OK;
        } catch (const Error& error) {
            return self.fail(*exchange, error.what(), error.code());
        } catch (const std::exception& error) {
            return self.fail(*exchange, error.what(), AMPI_ERROR_OTHER);
        } catch (...) {
            return self.fail(*exchange, "the function threw something that is no std::exception", AMPI_ERROR_OTHER);
        }
    }

    int fail(ampi_detail_exchange& exchange, const char* cause, int code) noexcept {
        try {
            failure_ = cause;
            exchange.failure = failure_.c_str();
        } catch (const std::exception&) {
            exchange.failure = "the function failed, and there is no memory left for its message";
        }
        return code == AMPI_OK ? AMPI_ERROR_OTHER : code;
    }

    static void release(void* context) noexcept { delete static_cast<Callback*>(context); }

    Function function_;
    Distributed<Real> results_;
    std::string failure_;
};

template <class Function> ampi_detail_callback callback(Function function) {
    return Callback<Function>::of(std::move(function));
}

// For a function of a state and of parameters, on the scalar T.
template <class T, class Function> ampi_detail_callback equations_callback(Function function) {
    return callback([function = std::move(function)](const ampi_detail_exchange& given) mutable {
        return results_of<T>(function(decoded<T>(given.state), decoded<T>(given.parameters.local)));
    });
}

// A function from one vector of constants to another, from one that is written on Real, on double or on Dual.
template <class Function> auto vector_map(Function function) {
    return [function = std::move(function)](std::vector<Real> vector) mutable {
        if constexpr (std::is_invocable_v<Function&, std::vector<Real>>)
            return flattened<Real>(function(std::move(vector)));
        else if constexpr (std::is_invocable_v<Function&, std::vector<double>>)
            return flattened<Real>(function(values(vector)));
        else
            return flattened<Real>(values(function(flattened<Dual>(values(vector)))));
    };
}

template <class Function> ampi_detail_callback vector_callback(Function function) {
    return callback([map = vector_map(std::move(function))](const ampi_detail_exchange& given) mutable {
        return Distributed<Real>{map(copy_of(given.state))};
    });
}

using VectorMap = std::function<std::vector<Real>(std::vector<Real>)>;

inline ampi_detail_callback optional_callback(const VectorMap& map) {
    return map ? vector_callback(map) : ampi_detail_callback{};
}

}  // namespace ampi::detail
