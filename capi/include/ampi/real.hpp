// ampi::Real for reverse mode and ampi::Dual for forward mode, with all that a program does to a double.
#pragma once

#include "scalar/complex.hpp"
#include "scalar/math.hpp"
#include "scalar/numbers.hpp"
#include "scalar/openmp.hpp"
#include "scalar/operators.hpp"
#include "scalar/special.hpp"
#include "scalar/standard.hpp"
