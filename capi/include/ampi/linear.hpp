// A linear system, whose solver stays off the tape.
#pragma once

#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi::linear {

// A x = b, where A depends on parameters.
//
// A solver maps this rank's rows of a right-hand side to those of the solution, and may communicate. It takes a
// std::vector of doubles, or of ampi's scalars, which are then constants.
class [[nodiscard]] System {
public:
    // From the solvers for A and for its transpose.
    template <class Solve, class Transposed> System(Solve solve, Transposed solve_transposed)
        : solve_(detail::vector_map(std::move(solve))),
          solve_transposed_(detail::vector_map(std::move(solve_transposed))) {}

    // For an A that is its own transpose.
    template <class Solve> static System symmetric(Solve solve) { return System(detail::vector_map(std::move(solve))); }

    // This rank's rows of x, with their derivatives by `b` and the `parameters`. It is collective.
    //
    // `product(x, parameters)` gives A x. It and the solvers run in each sweep, so what they refer to must live that
    // long, and stay as it is.
    template <class T = Real, class Product> std::vector<T> solution(MPI_Comm comm, const std::vector<T>& b,
                                                                     const std::vector<T>& parameters, Product product,
                                                                     detail::Place place = detail::Place()) const {
        ampi_detail_span x{};
        const int code = ampi_detail_linear_solution(
            detail::ranks_of(comm), detail::IS_UNTAPED<T>, detail::span_of(detail::encoded(b)),
            detail::span_of(detail::encoded(parameters)), detail::equations_callback<T>(std::move(product)),
            detail::optional_callback(solve_), detail::optional_callback(solve_transposed_), &x);
        detail::check(code, place);
        return detail::decoded<T>(x);
    }

private:
    explicit System(detail::VectorMap solve) : solve_(std::move(solve)) {}

    detail::VectorMap solve_, solve_transposed_;
};

}  // namespace ampi::linear
