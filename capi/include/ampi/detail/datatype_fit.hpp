// Checks the datatypes of one MPI call against what C++ knows of its buffers.
#pragma once

#include <array>
#include <complex>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "../error.hpp"
#include "../real.hpp"

namespace ampi::detail {

constexpr int NO_SCALAR = -1;

// The tangents of the scalar that an argument points to, as ampi_mpi_datatype counts them.
template <class T> struct Tangents : std::integral_constant<int, NO_SCALAR> {};
template <> struct Tangents<Real> : std::integral_constant<int, 0> {};
template <> struct Tangents<Dual> : std::integral_constant<int, 1> {};
template <class T> struct Tangents<std::complex<T>> : Tangents<T> {};
template <class T, std::size_t N> struct Tangents<std::array<T, N>> : Tangents<T> {};

template <class Buffer> using Pointee = std::remove_cv_t<std::remove_all_extents_t<std::remove_pointer_t<Buffer>>>;
template <class Buffer> constexpr int TANGENTS =
    std::is_pointer_v<Buffer> ? Tangents<Pointee<Buffer>>::value : NO_SCALAR;

// Converts to a Scalar and to nothing else, so it initializes only a struct that begins with one.
template <class Scalar> struct Only {
    template <class T, std::enable_if_t<std::is_same_v<T, Scalar>, int> = 0> operator T() const;
};

template <class T, class Scalar, class = void> struct BeginsWith : std::false_type {};
template <class T, class Scalar> struct BeginsWith<T, Scalar, std::void_t<decltype(T{Only<Scalar>()})>>
    : std::is_aggregate<T> {};
template <class Second, class Scalar> struct BeginsWith<std::pair<Scalar, Second>, Scalar> : std::true_type {};

// As TANGENTS, for the first member of a struct. The rest of it is unknown.
template <class Buffer> constexpr int FIRST_TANGENTS = !std::is_pointer_v<Buffer> || TANGENTS<Buffer> != NO_SCALAR
                                                           ? NO_SCALAR
                                                       : BeginsWith<Pointee<Buffer>, Real>::value ? 0
                                                       : BeginsWith<Pointee<Buffer>, Dual>::value ? 1
                                                                                                  : NO_SCALAR;

template <class Buffer> constexpr bool IS_ACTIVE = TANGENTS<Buffer> != NO_SCALAR || FIRST_TANGENTS<Buffer> != NO_SCALAR;
template <class A, class B> using IfAnyActive = std::enable_if_t<IS_ACTIVE<A> || IS_ACTIVE<B>, int>;

// A buffer as MPI's own function takes it. The last is for NULL.
inline void* untyped(void* buffer) { return buffer; }
inline const void* untyped(const void* buffer) { return buffer; }
inline void* untyped(std::nullptr_t) { return nullptr; }
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> void* untyped(T) { return nullptr; }

class DatatypeFit {
public:
    DatatypeFit(const char* call, Place place, bool converts) : call_(call), place_(place), converts_(converts) {}

    // The MPI error code of the first misfit.
    [[nodiscard]] int code() const { return code_; }

    template <class Buffer> void as_it_is(Buffer, MPI_Datatype type) { check(type, TANGENTS<Buffer>, false); }

    template <class Buffer> void buffer(Buffer, MPI_Datatype& type) {
        convert(type, TANGENTS<Buffer>);
        if constexpr (FIRST_TANGENTS<Buffer> != NO_SCALAR) {
            // The struct of MPI_MINLOC has the size of a scalar and an int, with padding.
            constexpr bool IS_LOCATED = sizeof(Pointee<Buffer>) == sizeof(std::pair<Real, int>);
            if (type == MPI_DOUBLE_INT)
                IS_LOCATED ? convert(type, FIRST_TANGENTS<Buffer>) : check(type, FIRST_TANGENTS<Buffer>, false);
            check(type, FIRST_TANGENTS<Buffer>, false, true);
        }
    }

    // Two buffers of one datatype, which MPI computes on.
    template <class A, class B> void both(A a, B b, MPI_Datatype& type) {
        static_assert(
            !std::is_floating_point_v<Pointee<A>> && !std::is_floating_point_v<Pointee<B>>,
            "one buffer of this MPI call holds ampi's scalars, and the other plain numbers: give both one type");
        buffer(a, type), buffer(b, type);
        if (type == MPI_DOUBLE) check(type, FIRST_TANGENTS<A>, false), check(type, FIRST_TANGENTS<B>, false);
    }

    // The two sides of a collective, which must match. So neither is converted without the other.
    template <class A, class B> void sides(A a, MPI_Datatype& a_type, B b, MPI_Datatype& b_type) {
        if (stays_double(a, a_type) || stays_double(b, b_type)) return as_it_is(a, a_type), as_it_is(b, b_type);
        buffer(a, a_type), buffer(b, b_type);
    }

    // MPI may keep the array of datatypes, so no converted copy can stand in for it.
    template <class Buffer, class Count>
    void blocks(Buffer start, const Count* counts, const MPI_Datatype* types, int peers) {
        for (int peer = 0; TANGENTS<Buffer> != NO_SCALAR && peer < peers; peer++) {
            if (counts[peer] > 0) as_it_is(start, types[peer]);
        }
    }

private:
    template <class Buffer> static bool stays_double(Buffer start, MPI_Datatype type) {
        const void* address = untyped(start);
        return TANGENTS<Buffer> == NO_SCALAR && type == MPI_DOUBLE && address != nullptr && address != MPI_IN_PLACE;
    }

    void convert(MPI_Datatype& type, int tangents) {
        if (tangents != NO_SCALAR && converts_) type = ampi_detail_convert(type, tangents);
        check(type, tangents, true);
    }

    void check(MPI_Datatype type, int tangents, bool is_convertible, bool is_struct = false) {
        if (tangents == NO_SCALAR || code_ != MPI_SUCCESS) return;
        code_ = ampi_detail_check_fit(type, tangents, is_struct, is_convertible, call_, place_.file, place_.line);
    }

    const char* call_;
    Place place_;
    bool converts_;
    int code_ = MPI_SUCCESS;
};

}  // namespace ampi::detail
