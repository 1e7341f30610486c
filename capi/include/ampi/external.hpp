// Functions that bring their own adjoints, so that what happens inside stays off the tape.
//
// Each function here maps one std::vector to another: of doubles, or of Reals that are constants. An adjoint
// is moved onto the tape and runs in each sweep, so what it refers to must live that long.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

// Gives `value(inputs)`. `adjoint` gets the outputs' adjoints, and gives the inputs'. Neither may communicate.
//
// `bytes` is the memory that `adjoint` holds, for the statistics and the tape's limit. Any thread may call it. Unless
// that is the one that called MPI_Init, the adjoint runs on a thread of the sweep, at the same time as others.
template <class Value, class Adjoint> std::vector<Real> external(const std::vector<Real>& inputs, Value value,
                                                                 Adjoint adjoint, std::size_t bytes = 0,
                                                                 detail::Place place = detail::Place()) {
    ampi_detail_span outputs{};
    const int code =
        ampi_detail_external(AMPI_ABI_VERSION, detail::span_of(inputs), detail::vector_callback(std::move(value)),
                             detail::vector_callback(std::move(adjoint)), bytes, &outputs);
    detail::check(code, place);
    return detail::copy_of(outputs);
}

// As that, for functions that communicate among the ranks of `comm`. It is collective.
//
// Each function is called on all ranks, and an exception on one is an ampi::Error on all.
template <class Value, class Adjoint> std::vector<Real> external(MPI_Comm comm, const std::vector<Real>& inputs,
                                                                 Value value, Adjoint adjoint, std::size_t bytes = 0,
                                                                 detail::Place place = detail::Place()) {
    ampi_detail_span outputs{};
    const int code = ampi_detail_collective_external(detail::ranks_of(comm), detail::span_of(inputs),
                                                     detail::vector_callback(std::move(value)),
                                                     detail::vector_callback(std::move(adjoint)), bytes, &outputs);
    detail::check(code, place);
    return detail::copy_of(outputs);
}

}  // namespace ampi
