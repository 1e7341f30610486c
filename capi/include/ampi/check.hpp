// Checking a gradient across ranks, and finding where it goes wrong.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

// The conclusion of a check.
enum class Verdict {
    passed,
    // The function is not differentiable at this point, and its derivative is right nearby.
    kink,
    // The derivative and the differences disagree.
    wrong_derivative,
    // A local output is the same on all ranks, so it is counted once for each.
    output_is_replicated,
    // A replicated output differs between ranks.
    output_not_replicated,
    // A local input seems to be one that all ranks share.
    input_is_replicated
};

// The result of Check::run, which is the same on all ranks.
struct [[nodiscard]] CheckReport {
    Verdict verdict;
    // The derivative along the check's direction, the best central difference, and their relative distance.
    double adjoint, difference, error;
    // The name of the first probe whose derivative is wrong, or nothing.
    std::string probe;
    // All of that in words, with the likely cure.
    std::string text;
};

// Shows intermediate `values` to a running check. If that fails, it names the first probe that is wrong.
template <class T> void probe(const std::string& name, const T& values) {
    detail::check(ampi_detail_probe(name.c_str(), detail::span_of(detail::flattened<Real>(values))));
}

// A comparison of a function's derivatives with central differences, along random directions. All ranks give the same
// options.
class [[nodiscard]] Check {
public:
    // How close the best difference must come, relatively. The default is 1e-6.
    Check& tolerance(double distance) {
        options_.tolerance = distance;
        return *this;
    }

    // Picks other directions.
    Check& seed(std::uint64_t number) {
        options_.seed = number;
        return *this;
    }

    // Takes local inputs that are the same on all ranks as meant, and not as replicated ones in the wrong place.
    Check& allow_equal_local_inputs() {
        options_.allows_equal_local_inputs = true;
        return *this;
    }

    // Checks `function`, which maps one Distributed<Real> to another, at the values of `at`. It is collective.
    template <class Function> CheckReport run(MPI_Comm comm, const Distributed<Real>& at, Function&& function,
                                              detail::Place place = detail::Place()) const {
        const auto evaluate = [&](const ampi_detail_exchange& given) -> Distributed<Real> {
            return function(detail::copy_of(given.parameters));
        };
        ampi_detail_report found{};
        const int code = ampi_detail_check_gradient(detail::ranks_of(comm), options_, detail::parts_of(at),
                                                    detail::callback(evaluate), &found);
        detail::check(code, place);
        return {static_cast<Verdict>(found.verdict),
                found.adjoint,
                found.difference,
                found.error,
                found.region,
                found.text};
    }

private:
    ampi_detail_check options_{detail::UNSET, 0, false};
};

}  // namespace ampi
