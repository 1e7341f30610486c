// ampi for C++: change the scalar's typedef to ampi::Real, and keep every MPI call.
#pragma once

#include "ampi/check.hpp"
#include "ampi/checkpoint.hpp"
#include "ampi/error.hpp"
#include "ampi/external.hpp"
#include "ampi/fixed_point.hpp"
#include "ampi/linear.hpp"
#include "ampi/mpi.hpp"
#include "ampi/preaccumulate.hpp"
#include "ampi/real.hpp"
#include "ampi/recording.hpp"
#include "ampi/region.hpp"
#include "ampi/sparse.hpp"
#include "ampi/stopping.hpp"
