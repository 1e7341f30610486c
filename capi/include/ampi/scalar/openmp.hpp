// OpenMP's reduction clauses. In a tie of min or max, the order in which the threads finish decides.
#pragma once

#include <algorithm>
#include <limits>

#include "operators.hpp"

#ifdef _OPENMP
namespace ampi {

// clang-format off
#pragma omp declare reduction(+ : Real, Dual : omp_out += omp_in) initializer(omp_priv = 0.0)
#pragma omp declare reduction(- : Real, Dual : omp_out += omp_in) initializer(omp_priv = 0.0)
#pragma omp declare reduction(* : Real, Dual : omp_out *= omp_in) initializer(omp_priv = 1.0)
#pragma omp declare reduction(min : Real, Dual : omp_out = std::min(omp_out, omp_in)) \
    initializer(omp_priv = std::numeric_limits<double>::infinity())
#pragma omp declare reduction(max : Real, Dual : omp_out = std::max(omp_out, omp_in)) \
    initializer(omp_priv = -std::numeric_limits<double>::infinity())
// clang-format on

}  // namespace ampi
#endif
