// A case's message or collective, as a call of MPI on copies of the memory.
#pragma once

#include <algorithm>
#include <ampi.hpp>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "json.hpp"

#if defined(OPEN_MPI) && OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define PERSISTENT(name) MPIX_##name##_init
#else
#define PERSISTENT(name) MPI_##name##_init
#endif

#ifdef MPICH_VERSION
constexpr bool IS_MPICH = true;
#else
constexpr bool IS_MPICH = false;
#endif

using ampi::Real;
using std::vector;

// A message is a plain copy, which keeps its derivative. In a case, what a paused rank sends or gets is constant.
inline Real as_a_case_moves(const Real& x) { return ampi::is_recording() ? x : Real(ampi::value(x)); }

struct Comm {
    MPI_Comm handle = MPI_COMM_NULL;
    // The rank of each block of a neighbour collective, and a lane that both ends of an edge share.
    vector<std::pair<int, int>> sources{}, destinations{};
    // The libraries mix up the blocks of a neighbour that is listed twice.
    bool repeats_neighbors = false;
};

// The datatypes and the ops that MPI lacks.
struct Definitions {
    MPI_Datatype pair, located;
    MPI_Op hypot, affine;

    Definitions() {
        MPI_Type_contiguous(2, AMPI_REAL, &pair);
        MPI_Type_create_resized(AMPI_REAL_INT, 0, 2 * sizeof(Real), &located);
        MPI_Type_commit(&pair), MPI_Type_commit(&located);
        MPI_Op_create(run<1>, 1, &hypot), MPI_Op_create(run<2>, 0, &affine);
    }

    void free() { MPI_Type_free(&pair), MPI_Type_free(&located), MPI_Op_free(&hypot), MPI_Op_free(&affine); }

private:
    template <int WIDTH> static void run(void* left, void* right, int* count, MPI_Datatype*) {
        const Real* a = static_cast<Real*>(left);
        for (Real *b = static_cast<Real*>(right), *end = b + WIDTH * *count; b < end; a += WIDTH, b += WIDTH) {
            if constexpr (WIDTH == 2) b[1] = a[0] * b[1] + a[1];
            b[0] = WIDTH == 2 ? Real(a[0] * b[0]) : Real(sqrt(a[0] * a[0] + b[0] * b[0]));
        }
    }
};

// The blocks of one direction, side by side.
struct Side {
    vector<int> positions, counts, starts, byte_starts;
    vector<MPI_Aint> addresses;
    vector<MPI_Datatype> types;
    vector<Real> data;

    void add(const vector<int>& block) {
        counts.push_back(static_cast<int>(block.size())), starts.push_back(total()), types.push_back(AMPI_REAL);
        addresses.push_back(total() * static_cast<MPI_Aint>(sizeof(Real)));
        byte_starts.push_back(static_cast<int>(addresses.back()));
        positions.insert(positions.end(), block.begin(), block.end());
    }

    explicit Side(const Json& buffers) {
        if (buffers.items.empty() || !buffers.items[0].is_list) add(buffers.integers());
        for (const Json& block : buffers.items) {
            if (block.is_list) add(block.integers());
        }
    }

    // One block for each rank, from those of the neighbours.
    Side(const Json& buffers, const vector<std::pair<int, int>>& neighbors, int ranks) {
        std::multimap<std::pair<int, int>, vector<int>> by_lane;
        for (std::size_t at = 0; at < neighbors.size(); at++)
            by_lane.emplace(neighbors[at], buffers.items[at].integers());
        for (int rank = 0; rank < ranks; rank++) {
            vector<int> joined;
            for (const auto& [edge, block] : by_lane) {
                if (edge.first == rank) joined.insert(joined.end(), block.begin(), block.end());
            }
            add(joined);
        }
    }

    [[nodiscard]] int total() const { return static_cast<int>(positions.size()); }
};

class Transfer {
public:
    MPI_Request request = MPI_REQUEST_NULL;

    Transfer(const Json& step, const Comm& comm, vector<Real>& memory)
        : step_(step),
          call_(step["do"].text),
          comm_(comm.handle),
          memory_(memory),
          send_(step["send"]),
          receive_(step["receive"]) {
        int ranks = 0;
        MPI_Comm_rank(comm_, &rank_), MPI_Comm_size(comm_, &ranks);
        if (call_ == "neighbor_all_to_all" && comm.repeats_neighbors) {
            send_ = Side(step["send"], comm.destinations, ranks), receive_ = Side(step["receive"], comm.sources, ranks);
            call_ = "all_to_all", form_ = "v";
        }
        if (call_.rfind("neighbor", 0) == 0 && form_.empty()) {
            // A side without neighbours still needs the other side's count.
            if (comm.sources.empty()) receive_.counts[0] = send_.counts[0];
            if (comm.destinations.empty() && call_ == "neighbor_all_to_all") send_.counts[0] = receive_.counts[0];
        }
        // MPICH 4's form with datatypes loses blocks on a rank with unequal numbers of sources and destinations.
        if (IS_MPICH && call_ == "neighbor_all_to_all" && form_ == "w") form_ = "v";
        for (Side* side : {&send_, &receive_}) {
            side->data.resize(stride_ * (send_.total() + receive_.total() + 1));
            // On a topology, Open MPI 4's all-to-all reads a datatype for each neighbour, and not for each rank.
            side->types.resize(side->types.size() + comm.sources.size() + comm.destinations.size(), AMPI_REAL);
        }
    }

    // Fills the buffers from the memory.
    void load() {
        std::fill(receive_.data.begin(), receive_.data.end(), Real(UNTOUCHED));
        for (int at = 0; at < send_.total(); at++) {
            const Real& x = memory_[send_.positions[at]];
            send_.data[stride_ * at] = is_reduction_ ? x : as_a_case_moves(x);
            if (stride_ == 2) std::memcpy(static_cast<void*>(&send_.data[2 * at + 1]), &rank_, sizeof rank_);
        }
        if (!is_in_place_) return;
        const int from = call_ == "scatter" ? send_.starts[rank_] : 0;
        const int to = call_ == "gather" || call_ == "all_gather" ? receive_.starts[rank_] : 0;
        std::copy_n(&send_.data[from], stride_ * (call_ == "scatter" ? receive_.total() : send_.total()),
                    &receive_.data[to]);
    }

    // Copies what has arrived to the memory.
    void store() {
        if ((call_ == "exclusive_scan" && rank_ == 0) || step_["from"] == "none") return;
        for (int at = 0; at < receive_.total(); at++) {
            const Real& x = receive_.data[stride_ * at];
            if (ampi::value(x) != UNTOUCHED) memory_[receive_.positions[at]] = is_reduction_ ? x : as_a_case_moves(x);
        }
    }

    // After a wait on a copy of its request.
    void complete() {
        if (!is_persistent_) request = MPI_REQUEST_NULL;
        store();
    }

    // Once MPICH 4 has freed persistent requests, a new persistent collective may never complete.
    void free() {
        if (request != MPI_REQUEST_NULL && !(IS_MPICH && is_persistent_)) MPI_Request_free(&request);
    }

    // MPICH 4 takes a complete persistent collective for an error there.
    [[nodiscard]] bool fails_in_test_all() const {
        return IS_MPICH && is_persistent_ && call_ != "send" && call_ != "receive";
    }

    // Makes the call, in the step's timing.
    void call(const Definitions& definitions) {
        if (call_ == "send" || call_ == "receive" || call_ == "send_receive") return message();
        // On one rank, MPICH 4 lets a receive with any tag take a collective's message.
        int likeness = MPI_UNEQUAL;
        MPI_Comm_compare(comm_, MPI_COMM_SELF, &likeness);
        if (IS_MPICH && likeness == MPI_CONGRUENT && call_.rfind("neighbor", 0) != 0) comm_ = MPI_COMM_SELF;
        is_reduction_ ? reduce(definitions) : move_blocks();
    }

private:
    static constexpr double UNTOUCHED = -1.234e300;

    static int peer(const Json& word) {
        return word == "any"    ? MPI_ANY_SOURCE
               : word == "none" ? MPI_PROC_NULL
               : word == "self" ? MPI_ROOT
                                : word.integer();
    }

    static int tag(const Json& word) { return word == "any" ? MPI_ANY_TAG : word.integer(); }

#define SEND(name, immediate)                                                                            \
    (is_persistent_    ? MPI_##name##_init(out, send_.total(), AMPI_REAL, to, sent_tag, comm_, &request) \
     : is_nonblocking_ ? MPI_##immediate(out, send_.total(), AMPI_REAL, to, sent_tag, comm_, &request)   \
                       : MPI_##name(out, send_.total(), AMPI_REAL, to, sent_tag, comm_))

    void message() {
        Real *out = send_.data.data(), *in = receive_.data.data();
        const int to = peer(step_["to"]), from = peer(step_["from"]), sent_tag = tag(step_["tag"]),
                  room = receive_.total();
        const Json& mode = step_["mode"];
        if (call_ == "send") {
            mode == "synchronous" ? SEND(Ssend, Issend)
            : mode == "buffered"  ? SEND(Bsend, Ibsend)
            : mode == "ready"     ? SEND(Rsend, Irsend)
                                  : SEND(Send, Isend);
        } else if (const int wanted = tag(step_["receive_tag"]); call_ == "send_receive") {
            is_in_place_
                ? MPI_Sendrecv_replace(in, room, AMPI_REAL, to, sent_tag, from, wanted, comm_, MPI_STATUS_IGNORE)
                : MPI_Sendrecv(out, send_.total(), AMPI_REAL, to, sent_tag, in, room, AMPI_REAL, from, wanted, comm_,
                               MPI_STATUS_IGNORE);
        } else if (MPI_Message matched = MPI_MESSAGE_NULL; step_["probe"] == "true") {
            MPI_Mprobe(from, sent_tag, comm_, &matched, MPI_STATUS_IGNORE);
            is_nonblocking_ ? MPI_Imrecv(in, room, AMPI_REAL, &matched, &request)
                            : MPI_Mrecv(in, room, AMPI_REAL, &matched, MPI_STATUS_IGNORE);
        } else {
            is_persistent_    ? MPI_Recv_init(in, room, AMPI_REAL, from, sent_tag, comm_, &request)
            : is_nonblocking_ ? MPI_Irecv(in, room, AMPI_REAL, from, sent_tag, comm_, &request)
                              : MPI_Recv(in, room, AMPI_REAL, from, sent_tag, comm_, MPI_STATUS_IGNORE);
        }
    }

#define COLLECTIVE(name, immediate, ...)                                        \
    (is_persistent_    ? PERSISTENT(name)(__VA_ARGS__, MPI_INFO_NULL, &request) \
     : is_nonblocking_ ? MPI_##immediate(__VA_ARGS__, &request)                 \
                       : MPI_##name(__VA_ARGS__))
#define EQUAL(side) side.counts[0], AMPI_REAL
#define VARYING(side) side.counts.data(), side.starts.data(), AMPI_REAL
#define TYPED(side, starts) side.counts.data(), side.starts.data(), side.types.data()

    void move_blocks() {
        const bool is_scatter = call_ == "scatter";
        void* out = is_in_place_ && !is_scatter ? MPI_IN_PLACE : send_.data.data();
        void* in = is_in_place_ && is_scatter ? MPI_IN_PLACE : receive_.data.data();
        const int root = peer(step_["root"]);
        const bool is_plain = form_.empty();
        // MPICH 4's persistent gathers and scatters are right only in their forms with varying counts.
        const bool has_equal_blocks = is_plain && !(IS_MPICH && is_persistent_);
        if (call_ == "barrier") {
            COLLECTIVE(Barrier, Ibarrier, comm_);
        } else if (call_ == "broadcast") {
            Side& side = step_["send"].is_list ? send_ : receive_;
            broadcast(side.data.data(), count_at(root, side.total()), root);
        } else if (call_ == "gather") {
            has_equal_blocks ? COLLECTIVE(Gather, Igather, out, EQUAL(send_), in, EQUAL(receive_), root, comm_)
                             : COLLECTIVE(Gatherv, Igatherv, out, EQUAL(send_), in, VARYING(receive_), root, comm_);
        } else if (is_scatter) {
            has_equal_blocks ? COLLECTIVE(Scatter, Iscatter, out, EQUAL(send_), in, EQUAL(receive_), root, comm_)
                             : COLLECTIVE(Scatterv, Iscatterv, out, VARYING(send_), in, EQUAL(receive_), root, comm_);
        } else if (call_ == "all_gather") {
            has_equal_blocks ? COLLECTIVE(Allgather, Iallgather, out, EQUAL(send_), in, EQUAL(receive_), comm_)
                             : COLLECTIVE(Allgatherv, Iallgatherv, out, EQUAL(send_), in, VARYING(receive_), comm_);
        } else if (call_ == "all_to_all") {
            is_plain       ? COLLECTIVE(Alltoall, Ialltoall, out, EQUAL(send_), in, EQUAL(receive_), comm_)
            : form_ == "v" ? COLLECTIVE(Alltoallv, Ialltoallv, out, VARYING(send_), in, VARYING(receive_), comm_)
                           : COLLECTIVE(Alltoallw, Ialltoallw, out, TYPED(send_, byte_starts), in,
                                        TYPED(receive_, byte_starts), comm_);
        } else if (call_ == "neighbor_all_gather") {
            is_plain
                ? COLLECTIVE(Neighbor_allgather, Ineighbor_allgather, out, EQUAL(send_), in, EQUAL(receive_), comm_)
                : COLLECTIVE(Neighbor_allgatherv, Ineighbor_allgatherv, out, EQUAL(send_), in, VARYING(receive_),
                             comm_);
        } else {
            is_plain ? COLLECTIVE(Neighbor_alltoall, Ineighbor_alltoall, out, EQUAL(send_), in, EQUAL(receive_), comm_)
            : form_ == "v"
                ? COLLECTIVE(Neighbor_alltoallv, Ineighbor_alltoallv, out, VARYING(send_), in, VARYING(receive_), comm_)
                : COLLECTIVE(Neighbor_alltoallw, Ineighbor_alltoallw, out, TYPED(send_, addresses), in,
                             TYPED(receive_, addresses), comm_);
        }
    }

    void broadcast(Real* data, int count, int root) {
        int is_inter = 0, peers = 0;
        MPI_Comm_test_inter(comm_, &is_inter);
        if (!IS_MPICH || is_inter == 0 || !is_nonblocking_) {
            COLLECTIVE(Bcast, Ibcast, data, count, AMPI_REAL, root, comm_);
            return;
        }
        // MPICH's own delivers wrong data there, so the root scatters one block to all.
        MPI_Comm_remote_size(comm_, &peers);
        send_.counts.assign(peers, count), send_.starts.assign(peers, 0);
        COLLECTIVE(Scatterv, Iscatterv, send_.data.data(), VARYING(send_), receive_.data.data(), count, AMPI_REAL, root,
                   comm_);
    }

    // The libraries hang if a rank that only stands by passes a count of 0.
    static int count_at(int root, int count) { return root == MPI_PROC_NULL ? 1 : count; }

    void reduce(const Definitions& definitions) {
        const std::map<std::string, MPI_Op> ops{{"sum", MPI_SUM},
                                                {"product", MPI_PROD},
                                                {"min", MPI_MIN},
                                                {"max", MPI_MAX},
                                                {"minloc", MPI_MINLOC},
                                                {"maxloc", MPI_MAXLOC},
                                                {"hypot", definitions.hypot},
                                                {"affine", definitions.affine}};
        MPI_Op op = ops.at(step_["op"].text);
        const int width = op == definitions.affine ? 2 : 1, root = peer(step_["root"]);
        MPI_Datatype type = width == 2 ? definitions.pair : stride_ == 2 ? definitions.located : AMPI_REAL;
        const int count = count_at(root, std::max(send_.total(), receive_.total()) / width);
        void *out = is_in_place_ ? MPI_IN_PLACE : send_.data.data(), *in = receive_.data.data();
        for (int& items : send_.counts) items /= width;
        if (call_ == "reduce") {
            COLLECTIVE(Reduce, Ireduce, out, in, count, type, op, root, comm_);
        } else if (call_ == "all_reduce") {
            COLLECTIVE(Allreduce, Iallreduce, out, in, count, type, op, comm_);
        } else if (call_ == "scan") {
            COLLECTIVE(Scan, Iscan, out, in, count, type, op, comm_);
        } else if (call_ == "exclusive_scan") {
            COLLECTIVE(Exscan, Iexscan, out, in, count, type, op, comm_);
        } else if (form_.empty()) {
            COLLECTIVE(Reduce_scatter_block, Ireduce_scatter_block, out, in, send_.counts[0], type, op, comm_);
        } else {
            COLLECTIVE(Reduce_scatter, Ireduce_scatter, out, in, send_.counts.data(), type, op, comm_);
        }
    }

    const Json& step_;
    std::string call_, form_ = step_["form"].text;
    MPI_Comm comm_;
    vector<Real>& memory_;
    Side send_, receive_;
    int rank_ = 0;
    // A location takes the room of a second Real.
    int stride_ = step_["op"] == "minloc" || step_["op"] == "maxloc" ? 2 : 1;
    // The library itself makes a reduction obey a pause.
    bool is_reduction_ = !step_["op"].text.empty();
    bool is_nonblocking_ = !step_["request"].text.empty(), is_persistent_ = step_["persistent"] == "true";
    // Only a root can be in place, and only a root has both buffers.
    bool is_in_place_ = step_["in_place"] == "true" && step_["send"].is_list && step_["receive"].is_list;
};
