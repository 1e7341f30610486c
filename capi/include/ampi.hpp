// ampi for C++: change the scalar's typedef to ampi::Real, and keep every MPI call.
#pragma once

#include "ampi/error.hpp"
#include "ampi/recording.hpp"
#if __has_include("ampi/real.hpp")
#include "ampi/real.hpp"
#endif
#if __has_include("ampi/mpi.hpp")
#include "ampi/mpi.hpp"
#endif
