// Makes Real and Dual known to Boost.MPI and Boost.Serialization. Include it wherever either meets them.
#pragma once

#include <boost/mpi/datatype.hpp>
#include <boost/serialization/array_wrapper.hpp>
#include <boost/serialization/is_bitwise_serializable.hpp>
#include <boost/serialization/level.hpp>
#include <boost/serialization/nvp.hpp>
#include <boost/serialization/tracking.hpp>

#include "real.hpp"

// An archive gets all the bytes of a scalar, and so its derivative. Boost.MPI takes it for a floating-point type, and
// so turns std::plus and its own minimum and maximum into MPI's ops. NOLINTBEGIN(bugprone-macro-parentheses): the
// argument is a type.
#define AMPI_DETAIL_BOOST(Scalar, datatype)                                                        \
    BOOST_CLASS_IMPLEMENTATION(Scalar, boost::serialization::object_serializable)                  \
    BOOST_CLASS_TRACKING(Scalar, boost::serialization::track_never)                                \
    BOOST_IS_BITWISE_SERIALIZABLE(Scalar)                                                          \
    namespace boost::serialization {                                                               \
    template <class Archive> void serialize(Archive& archive, Scalar& x, unsigned /* version */) { \
        auto bytes = make_array(reinterpret_cast<unsigned char*>(&x), sizeof x);                   \
        archive& make_nvp("bytes", bytes);                                                         \
    }                                                                                              \
    }                                                                                              \
    namespace boost::mpi {                                                                         \
    template <> struct is_mpi_floating_point_datatype<Scalar> : mpl::true_ {};                     \
    template <> inline MPI_Datatype get_mpi_datatype<Scalar>(const Scalar&) { return datatype; }   \
    }
// NOLINTEND(bugprone-macro-parentheses)

AMPI_DETAIL_BOOST(ampi::Real, AMPI_REAL)
AMPI_DETAIL_BOOST(ampi::Dual, AMPI_DUAL)

#undef AMPI_DETAIL_BOOST
