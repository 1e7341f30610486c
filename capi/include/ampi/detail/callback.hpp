// The program's functions as the library calls them. No exception gets out of one.
#pragma once

#include <exception>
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

// Calls a function from one vector to another, which may be written on Real or on double.
template <class Function> std::vector<Real> map_vector(Function& function, std::vector<Real> vector) {
    if constexpr (std::is_invocable_v<Function&, std::vector<Real>>) {
        return flattened<Real>(function(std::move(vector)));
    } else {
        return flattened<Real>(function(flattened<double>(vector)));
    }
}

template <class Function> ampi_detail_callback vector_callback(Function function) {
    return callback([function = std::move(function)](const ampi_detail_exchange& given) mutable {
        return Distributed<Real>{map_vector(function, copy_of(given.state))};
    });
}

}  // namespace ampi::detail
