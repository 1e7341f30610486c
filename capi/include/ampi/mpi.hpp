// Overloads of MPI's calls for buffers of Real and Dual. They refuse a datatype that does not fit the buffer.
//
// With AMPI_CONVERT_MPI_DOUBLE defined, they take MPI_DOUBLE to mean the scalar's datatype. See docs/cxx-mpi.md.
#pragma once

#include "detail/datatype_fit.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists.

// Each overload is static, since another file of the program may choose otherwise.
#ifdef AMPI_CONVERT_MPI_DOUBLE
#define AMPI_DETAIL_CONVERTS true
#else
#define AMPI_DETAIL_CONVERTS false
#endif

#define AMPI_DETAIL_LIST(...) __VA_ARGS__

// In the lists, `A a` is the first buffer, and `B b` a second one. `fits` checks their datatypes, and `handle` is of
// the `kind` of object whose error handler is called. The last lines let a template find the overload by its
// arguments, even if it was defined before this header.
#define AMPI_DETAIL_OVERLOAD(name, kind, handle, fits, parameters, arguments)                         \
    template <class A, class B = void*, ampi::detail::IfAnyActive<A, B> = 0>                          \
    static int name(AMPI_DETAIL_LIST parameters, ampi::detail::Place place = ampi::detail::Place()) { \
        using ampi::detail::untyped;                                                                  \
        ampi::detail::DatatypeFit fit(#name, place, AMPI_DETAIL_CONVERTS);                            \
        AMPI_DETAIL_LIST fits;                                                                        \
        if (fit.code() == MPI_SUCCESS) return name arguments;                                         \
        MPI_##kind##_call_errhandler(handle, fit.code());                                             \
        return fit.code();                                                                            \
    }                                                                                                 \
    namespace ampi::detail::types {                                                                   \
    using ::name;                                                                                     \
    }

// The same, with one more parameter.
#define AMPI_DETAIL_WITH(type, last, name, kind, handle, fits, parameters, arguments)        \
    AMPI_DETAIL_OVERLOAD(name, kind, handle, fits, (AMPI_DETAIL_LIST parameters, type last), \
                         (AMPI_DETAIL_LIST arguments, last))

// A call that ends with a status, and its twin that ends with a request.
#define AMPI_DETAIL_BOTH(name, immediate, ...)               \
    AMPI_DETAIL_WITH(MPI_Status*, status, name, __VA_ARGS__) \
    AMPI_DETAIL_WITH(MPI_Request*, request, immediate, __VA_ARGS__)

// A call, and its twin that adds a request.
#define AMPI_DETAIL_TWINS(name, immediate, ...) \
    AMPI_DETAIL_OVERLOAD(name, __VA_ARGS__)     \
    AMPI_DETAIL_WITH(MPI_Request*, request, immediate, __VA_ARGS__)

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#define AMPI_DETAIL_PERSISTENT(name, c) MPIX_##name##_init##c
#else
#define AMPI_DETAIL_PERSISTENT(name, c) MPI_##name##_init##c
#endif

// A collective in its three timings. `c` is the suffix for large counts.
#define AMPI_DETAIL_COLLECTIVE(name, immediate, c, fits, parameters, arguments)                         \
    AMPI_DETAIL_TWINS(MPI_##name##c, MPI_##immediate##c, Comm, comm, fits,                              \
                      (AMPI_DETAIL_LIST parameters, MPI_Comm comm), (AMPI_DETAIL_LIST arguments, comm)) \
    AMPI_DETAIL_WITH(MPI_Request*, request, AMPI_DETAIL_PERSISTENT(name, c), Comm, comm, fits,          \
                     (AMPI_DETAIL_LIST parameters, MPI_Comm comm, MPI_Info info),                       \
                     (AMPI_DETAIL_LIST arguments, comm, info))

#define AMPI_DETAIL_MESSAGE(Count)                                                                              \
    Comm, comm, (fit.buffer(a, type)), (A a, Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm), \
        (untyped(a), count, type, peer, tag, comm)

#define AMPI_DETAIL_SEND(name, immediate, c, Count)                                  \
    AMPI_DETAIL_TWINS(MPI_##name##c, MPI_##immediate##c, AMPI_DETAIL_MESSAGE(Count)) \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_WITH, MPI_Request*, request, MPI_##name##_init##c, AMPI_DETAIL_MESSAGE(Count))

#define AMPI_DETAIL_EXPANDED(macro, ...) macro(__VA_ARGS__)

#define AMPI_DETAIL_MESSAGES(c, Count)                                                                                 \
    AMPI_DETAIL_SEND(Send, Isend, c, Count)                                                                            \
    AMPI_DETAIL_SEND(Bsend, Ibsend, c, Count)                                                                          \
    AMPI_DETAIL_SEND(Ssend, Issend, c, Count)                                                                          \
    AMPI_DETAIL_SEND(Rsend, Irsend, c, Count)                                                                          \
    AMPI_DETAIL_BOTH(MPI_Recv##c, MPI_Irecv##c, AMPI_DETAIL_MESSAGE(Count))                                            \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_WITH, MPI_Request*, request, MPI_Recv_init##c, AMPI_DETAIL_MESSAGE(Count))        \
    AMPI_DETAIL_BOTH(MPI_Mrecv##c, MPI_Imrecv##c, Comm, MPI_COMM_WORLD, (fit.buffer(a, type)),                         \
                     (A a, Count count, MPI_Datatype type, MPI_Message * message), (untyped(a), count, type, message)) \
    AMPI_DETAIL_BOTH(MPI_Sendrecv##c, MPI_Isendrecv##c, Comm, comm, (fit.buffer(a, type), fit.buffer(b, b_type)),      \
                     (A a, Count count, MPI_Datatype type, int to, int tag, B b, Count room, MPI_Datatype b_type,      \
                      int from, int b_tag, MPI_Comm comm),                                                             \
                     (untyped(a), count, type, to, tag, untyped(b), room, b_type, from, b_tag, comm))                  \
    AMPI_DETAIL_BOTH(MPI_Sendrecv_replace##c, MPI_Isendrecv_replace##c, Comm, comm, (fit.buffer(a, type)),             \
                     (A a, Count count, MPI_Datatype type, int to, int tag, int from, int b_tag, MPI_Comm comm),       \
                     (untyped(a), count, type, to, tag, from, b_tag, comm))                                            \
    AMPI_DETAIL_OVERLOAD(MPI_Pack##c, Comm, comm, (fit.buffer(a, type)),                                               \
                         (A a, Count count, MPI_Datatype type, void* packed, Count room, Count* at, MPI_Comm comm),    \
                         (untyped(a), count, type, packed, room, at, comm))                                            \
    AMPI_DETAIL_OVERLOAD(                                                                                              \
        MPI_Unpack##c, Comm, comm, (fit.buffer(a, type)),                                                              \
        (const void* packed, Count bytes, Count* at, A a, Count count, MPI_Datatype type, MPI_Comm comm),              \
        (packed, bytes, at, untyped(a), count, type, comm))

#define AMPI_DETAIL_PARTITIONED(name)                                                                           \
    AMPI_DETAIL_OVERLOAD(name, Comm, comm, (fit.buffer(a, type)),                                               \
                         (A a, int parts, MPI_Count count, MPI_Datatype type, int peer, int tag, MPI_Comm comm, \
                          MPI_Info info, MPI_Request* request),                                                 \
                         (untyped(a), parts, count, type, peer, tag, comm, info, request))

// The counts of one side of a collective, as parameters and as arguments: equal blocks, or varying ones.
#define AMPI_DETAIL_EQUAL(side, Count, Start) (Count side##_count), (side##_count)
#define AMPI_DETAIL_VARYING(side, Count, Start) \
    (const Count* side##_counts, const Start* side##_starts), (side##_counts, side##_starts)
#define AMPI_DETAIL_ROOTED (, int root), (, root)
#define AMPI_DETAIL_ROOTLESS (), ()

#define AMPI_DETAIL_BLOCKS_OF(name, immediate, c, a_counts, a_passed, b_counts, b_passed, root, root_passed)      \
    AMPI_DETAIL_COLLECTIVE(name, immediate, c, (fit.sides(a, a_type, b, b_type)),                                 \
                           (A a, AMPI_DETAIL_LIST a_counts, MPI_Datatype a_type, B b, AMPI_DETAIL_LIST b_counts,  \
                            MPI_Datatype b_type AMPI_DETAIL_LIST root),                                           \
                           (untyped(a), AMPI_DETAIL_LIST a_passed, a_type, untyped(b), AMPI_DETAIL_LIST b_passed, \
                            b_type AMPI_DETAIL_LIST root_passed))

#define AMPI_DETAIL_BLOCKS(name, immediate, c, Count, Start, sent, received, root)                       \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_BLOCKS_OF, name, immediate, c, AMPI_DETAIL_##sent(a, Count, Start), \
                         AMPI_DETAIL_##received(b, Count, Start), AMPI_DETAIL_##root)

#define AMPI_DETAIL_TYPED_BLOCKS(name, immediate, c, Count, Start, is_for_neighbors)                                 \
    AMPI_DETAIL_COLLECTIVE(                                                                                          \
        name, immediate, c,                                                                                          \
        (fit.blocks(a, a_counts, a_types, ampi_detail_count_blocks(comm, is_for_neighbors, true)),                   \
         fit.blocks(b, b_counts, b_types, ampi_detail_count_blocks(comm, is_for_neighbors, false))),                 \
        (A a, const Count* a_counts, const Start* a_starts, const MPI_Datatype* a_types, B b, const Count* b_counts, \
         const Start* b_starts, const MPI_Datatype* b_types),                                                        \
        (untyped(a), a_counts, a_starts, a_types, untyped(b), b_counts, b_starts, b_types))

#define AMPI_DETAIL_REDUCTION(name, immediate, c, Counts)                          \
    AMPI_DETAIL_COLLECTIVE(name, immediate, c, (fit.both(a, b, type)),             \
                           (A a, B b, Counts count, MPI_Datatype type, MPI_Op op), \
                           (untyped(a), untyped(b), count, type, op))

#define AMPI_DETAIL_COLLECTIVES(c, Count, Start)                                                                     \
    AMPI_DETAIL_COLLECTIVE(Bcast, Ibcast, c, (fit.buffer(a, type)), (A a, Count count, MPI_Datatype type, int root), \
                           (untyped(a), count, type, root))                                                          \
    AMPI_DETAIL_BLOCKS(Gather, Igather, c, Count, Start, EQUAL, EQUAL, ROOTED)                                       \
    AMPI_DETAIL_BLOCKS(Gatherv, Igatherv, c, Count, Start, EQUAL, VARYING, ROOTED)                                   \
    AMPI_DETAIL_BLOCKS(Scatter, Iscatter, c, Count, Start, EQUAL, EQUAL, ROOTED)                                     \
    AMPI_DETAIL_BLOCKS(Scatterv, Iscatterv, c, Count, Start, VARYING, EQUAL, ROOTED)                                 \
    AMPI_DETAIL_BLOCKS(Allgather, Iallgather, c, Count, Start, EQUAL, EQUAL, ROOTLESS)                               \
    AMPI_DETAIL_BLOCKS(Allgatherv, Iallgatherv, c, Count, Start, EQUAL, VARYING, ROOTLESS)                           \
    AMPI_DETAIL_BLOCKS(Alltoall, Ialltoall, c, Count, Start, EQUAL, EQUAL, ROOTLESS)                                 \
    AMPI_DETAIL_BLOCKS(Alltoallv, Ialltoallv, c, Count, Start, VARYING, VARYING, ROOTLESS)                           \
    AMPI_DETAIL_BLOCKS(Neighbor_allgather, Ineighbor_allgather, c, Count, Start, EQUAL, EQUAL, ROOTLESS)             \
    AMPI_DETAIL_BLOCKS(Neighbor_allgatherv, Ineighbor_allgatherv, c, Count, Start, EQUAL, VARYING, ROOTLESS)         \
    AMPI_DETAIL_BLOCKS(Neighbor_alltoall, Ineighbor_alltoall, c, Count, Start, EQUAL, EQUAL, ROOTLESS)               \
    AMPI_DETAIL_BLOCKS(Neighbor_alltoallv, Ineighbor_alltoallv, c, Count, Start, VARYING, VARYING, ROOTLESS)         \
    AMPI_DETAIL_TYPED_BLOCKS(Alltoallw, Ialltoallw, c, Count, Start, false)                                          \
    AMPI_DETAIL_TYPED_BLOCKS(Neighbor_alltoallw, Ineighbor_alltoallw, c, Count, MPI_Aint, true)                      \
    AMPI_DETAIL_REDUCTION(Allreduce, Iallreduce, c, Count)                                                           \
    AMPI_DETAIL_REDUCTION(Scan, Iscan, c, Count)                                                                     \
    AMPI_DETAIL_REDUCTION(Exscan, Iexscan, c, Count)                                                                 \
    AMPI_DETAIL_REDUCTION(Reduce_scatter, Ireduce_scatter, c, const Count*)                                          \
    AMPI_DETAIL_REDUCTION(Reduce_scatter_block, Ireduce_scatter_block, c, Count)                                     \
    AMPI_DETAIL_COLLECTIVE(Reduce, Ireduce, c, (fit.both(a, b, type)),                                               \
                           (A a, B b, Count count, MPI_Datatype type, MPI_Op op, int root),                          \
                           (untyped(a), untyped(b), count, type, op, root))                                          \
    AMPI_DETAIL_OVERLOAD(MPI_Reduce_local##c, Comm, MPI_COMM_WORLD, (fit.both(a, b, type)),                          \
                         (A a, B b, Count count, MPI_Datatype type, MPI_Op op),                                      \
                         (untyped(a), untyped(b), count, type, op))

// The target of a one-sided call holds what the origin's buffer holds.
#define AMPI_DETAIL_ONE_SIDED(c, Count)                                                                                \
    AMPI_DETAIL_TRANSFER(MPI_Put##c, MPI_Rput##c, Count)                                                               \
    AMPI_DETAIL_TRANSFER(MPI_Get##c, MPI_Rget##c, Count)                                                               \
    AMPI_DETAIL_TWINS(MPI_Accumulate##c, MPI_Raccumulate##c, Win, window, (fit.buffer(a, type), fit.buffer(a, there)), \
                      (A a, Count count, MPI_Datatype type, int rank, MPI_Aint at, Count room, MPI_Datatype there,     \
                       MPI_Op op, MPI_Win window),                                                                     \
                      (untyped(a), count, type, rank, at, room, there, op, window))                                    \
    AMPI_DETAIL_TWINS(MPI_Get_accumulate##c, MPI_Rget_accumulate##c, Win, window,                                      \
                      (fit.buffer(a, type), fit.buffer(b, b_type), fit.both(a, b, there)),                             \
                      (A a, Count count, MPI_Datatype type, B b, Count b_count, MPI_Datatype b_type, int rank,         \
                       MPI_Aint at, Count room, MPI_Datatype there, MPI_Op op, MPI_Win window),                        \
                      (untyped(a), count, type, untyped(b), b_count, b_type, rank, at, room, there, op, window))

#define AMPI_DETAIL_TRANSFER(name, immediate, Count)                                                                  \
    AMPI_DETAIL_TWINS(                                                                                                \
        name, immediate, Win, window, (fit.buffer(a, type), fit.buffer(a, there)),                                    \
        (A a, Count count, MPI_Datatype type, int rank, MPI_Aint at, Count room, MPI_Datatype there, MPI_Win window), \
        (untyped(a), count, type, rank, at, room, there, window))

// A file's format must not change unseen, so here nothing is converted.
#define AMPI_DETAIL_AT_POINTER(Count)                                                          \
    File, file, (fit.as_it_is(a, type)), (MPI_File file, A a, Count count, MPI_Datatype type), \
        (file, untyped(a), count, type)
#define AMPI_DETAIL_AT_OFFSET(Count)                                                                          \
    File, file, (fit.as_it_is(a, type)), (MPI_File file, MPI_Offset at, A a, Count count, MPI_Datatype type), \
        (file, at, untyped(a), count, type)

#define AMPI_DETAIL_FILES(verb, c, Count)                                                                         \
    AMPI_DETAIL_BOTH(MPI_File_##verb##c, MPI_File_i##verb##c, AMPI_DETAIL_AT_POINTER(Count))                      \
    AMPI_DETAIL_BOTH(MPI_File_##verb##_all##c, MPI_File_i##verb##_all##c, AMPI_DETAIL_AT_POINTER(Count))          \
    AMPI_DETAIL_BOTH(MPI_File_##verb##_shared##c, MPI_File_i##verb##_shared##c, AMPI_DETAIL_AT_POINTER(Count))    \
    AMPI_DETAIL_BOTH(MPI_File_##verb##_at##c, MPI_File_i##verb##_at##c, AMPI_DETAIL_AT_OFFSET(Count))             \
    AMPI_DETAIL_BOTH(MPI_File_##verb##_at_all##c, MPI_File_i##verb##_at_all##c, AMPI_DETAIL_AT_OFFSET(Count))     \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_WITH, MPI_Status*, status, MPI_File_##verb##_ordered##c,                     \
                         AMPI_DETAIL_AT_POINTER(Count))                                                           \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_OVERLOAD, MPI_File_##verb##_all_begin##c, AMPI_DETAIL_AT_POINTER(Count))     \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_OVERLOAD, MPI_File_##verb##_ordered_begin##c, AMPI_DETAIL_AT_POINTER(Count)) \
    AMPI_DETAIL_EXPANDED(AMPI_DETAIL_OVERLOAD, MPI_File_##verb##_at_all_begin##c, AMPI_DETAIL_AT_OFFSET(Count))

#define AMPI_DETAIL_EXTERNAL(c, Count, Bytes)                                                                  \
    AMPI_DETAIL_OVERLOAD(                                                                                      \
        MPI_Pack_external##c, Comm, MPI_COMM_WORLD, (fit.as_it_is(a, type)),                                   \
        (const char* format, A a, Count count, MPI_Datatype type, void* packed, Bytes room, Bytes* at),        \
        (format, untyped(a), count, type, packed, room, at))                                                   \
    AMPI_DETAIL_OVERLOAD(                                                                                      \
        MPI_Unpack_external##c, Comm, MPI_COMM_WORLD, (fit.as_it_is(a, type)),                                 \
        (const char* format, const void* packed, Bytes bytes, Bytes* at, A a, Count count, MPI_Datatype type), \
        (format, packed, bytes, at, untyped(a), count, type))

#define AMPI_DETAIL_ALL(c, Count, Start, Bytes) \
    AMPI_DETAIL_MESSAGES(c, Count)              \
    AMPI_DETAIL_COLLECTIVES(c, Count, Start)    \
    AMPI_DETAIL_ONE_SIDED(c, Count)             \
    AMPI_DETAIL_FILES(read, c, Count)           \
    AMPI_DETAIL_FILES(write, c, Count)          \
    AMPI_DETAIL_EXTERNAL(c, Count, Bytes)

// NOLINTEND(bugprone-macro-parentheses)

// An overload for a call that the library lacks does no harm until it is used.
AMPI_DETAIL_ALL(, int, int, MPI_Aint)
#if MPI_VERSION >= 4
AMPI_DETAIL_ALL(_c, MPI_Count, MPI_Aint, MPI_Count)
#endif
AMPI_DETAIL_PARTITIONED(MPI_Psend_init)
AMPI_DETAIL_PARTITIONED(MPI_Precv_init)
AMPI_DETAIL_OVERLOAD(MPI_Fetch_and_op, Win, window, (fit.both(a, b, type)),
                     (A a, B b, MPI_Datatype type, int rank, MPI_Aint at, MPI_Op op, MPI_Win window),
                     (untyped(a), untyped(b), type, rank, at, op, window))
