// Writes an assignment to the tape, inline, as one statement.
//
// A statement has a head, a tail and its kind. For `y = a - p * (b + c) + q * d`:
//
//     head: the offsets of a, b and c; the partial -p      tail: the offset of p, and b + c; of q, and d; of d, and q
//
// The head holds the operands that need no partial of their own, since it is 1 or -1, or shared with others. Its size
// is known to the compiler. The tail holds a pair for each other operand that is no constant. So there is a kind for
// each layout of the head and each length of the tail, which is registered when it is first needed. The sweep knows
// the layout of `sum += a * b`, and takes a shortcut for it.
#pragma once

#include <array>
#include <cstring>
#include <utility>

#include "../../ampi.h"
#include "../error.hpp"
#include "terms.hpp"

namespace ampi::detail {

// An expression with more operands is recorded at once. Without a limit, a chain of `auto` would grow exponentially.
inline constexpr std::size_t MOST_LAZY_OPERANDS = 24;
inline constexpr std::size_t MOST_OPERANDS = 2 * MOST_LAZY_OPERANDS;

using Offset = std::int32_t;
using Kind = std::uint16_t;
using Reverse = void (*)(const unsigned char* data, double adjoint, double* adjoints);

inline constexpr std::size_t PAIR_BYTES = sizeof(Offset) + sizeof(double);

template <class T> AMPI_DETAIL_INLINE void store(unsigned char* at, T value) { std::memcpy(at, &value, sizeof value); }

template <class T> AMPI_DETAIL_INLINE T load(const unsigned char* at) {
    T value;
    std::memcpy(&value, at, sizeof value);
    return value;
}

AMPI_DETAIL_INLINE std::uintptr_t address(const unsigned char* at) { return reinterpret_cast<std::uintptr_t>(at); }

// Where an operand goes, if no other is a constant.
struct Destination {
    bool is_in_tail;
    // Whether the stored partial is this operand's, as the first of its group.
    bool gives_partial;
    ampi_operand operand;
};

template <std::size_t OPERANDS> struct Layout {
    Destination destinations[OPERANDS];
    ampi_operand head[OPERANDS];
    std::size_t head_operands, head_bytes;
};

constexpr ampi_operand pair_at(std::size_t byte) {
    return {static_cast<std::uint16_t>(byte), static_cast<std::uint16_t>(byte + sizeof(Offset)), false};
}

template <class Tree> constexpr Layout<Tree::OPERANDS> lay_out() {
    constexpr std::size_t count = Tree::OPERANDS;
    Role roles[count]{};
    std::size_t groups = 0;
    Tree::describe(roles, {0, false}, groups);

    Layout<count> layout{};
    for (std::size_t i = 0; i < count; i++) {
        std::size_t first = 0, members = 0;
        for (std::size_t k = count; k-- > 0;)
            if (roles[k].group == roles[i].group) first = k, members++;
        Destination& to = layout.destinations[i];
        to.is_in_tail = roles[i].group != 0 && members == 1;
        if (to.is_in_tail) continue;

        to.operand = {static_cast<std::uint16_t>(layout.head_bytes), AMPI_UNIT_PARTIAL, roles[i].is_negated};
        layout.head_bytes += sizeof(Offset);
        if (roles[i].group != 0) {
            to.gives_partial = i == first;
            to.operand.is_negated = roles[i].is_negated != roles[first].is_negated;
            to.operand.partial_at = to.gives_partial ? static_cast<std::uint16_t>(layout.head_bytes)
                                                     : layout.destinations[first].operand.partial_at;
            if (to.gives_partial) layout.head_bytes += sizeof(double);
        }
        layout.head[layout.head_operands++] = to.operand;
    }
    std::size_t bytes = layout.head_bytes;
    for (Destination& to : layout.destinations)
        if (to.is_in_tail) to = {true, true, pair_at(bytes)}, bytes += PAIR_BYTES;
    return layout;
}

// An ampi_operand as a template argument.
constexpr std::uint64_t encode(ampi_operand operand) {
    return std::uint64_t{operand.offset_at} << 32 | std::uint64_t{operand.partial_at} << 16 | operand.is_negated;
}

// What all expressions with one head have in common.
template <std::size_t BYTES, std::uint64_t... OPERANDS> struct Head {
    // By the length of the tail. 0 until registered.
    static inline Kind kinds[MOST_OPERANDS + 1];

    template <std::uint64_t OPERAND>
    static AMPI_DETAIL_INLINE void add_share(const unsigned char* data, double adjoint, double* __restrict adjoints) {
        constexpr std::uint16_t partial_at = (OPERAND >> 16) & 0xffff;
        if constexpr (partial_at != AMPI_UNIT_PARTIAL) adjoint *= load<double>(data + partial_at);
        adjoints[load<Offset>(data + (OPERAND >> 32))] += OPERAND & 1 ? -adjoint : adjoint;
    }

    template <std::size_t PAIRS> static void reverse([[maybe_unused]] const unsigned char* __restrict data,
                                                     [[maybe_unused]] double adjoint,
                                                     [[maybe_unused]] double* __restrict adjoints) {
        (add_share<OPERANDS>(data, adjoint, adjoints), ...);
#pragma GCC unroll 8
        for (std::size_t at = BYTES; at != BYTES + PAIRS * PAIR_BYTES; at += PAIR_BYTES)
            adjoints[load<Offset>(data + at)] += adjoint * load<double>(data + at + sizeof(Offset));
    }

    template <std::size_t... PAIRS>
    static constexpr std::array<Reverse, sizeof...(PAIRS)> reverses(std::index_sequence<PAIRS...> /*lengths*/) {
        return {reverse<PAIRS>...};
    }
};

// A type of statement, for code that is compiled only once.
struct Form {
    const Destination* destinations;
    std::size_t operands, head_bytes;
    Kind* kinds;
    const Reverse* reverses;
};

// Throws if the library is of another version than this header, or has no kind left.
[[gnu::cold, gnu::noinline]] inline Kind register_kind(const Form& form, std::size_t pairs) {
    ampi_operand operands[MOST_OPERANDS]{};
    std::size_t count = 0, bytes = form.head_bytes;
    for (std::size_t i = 0; i < form.operands; i++)
        if (!form.destinations[i].is_in_tail) operands[count++] = form.destinations[i].operand;
    for (std::size_t i = 0; i < pairs; i++, bytes += PAIR_BYTES) operands[count++] = pair_at(bytes);
    Kind kind = 0;
    check(ampi_register_kind(AMPI_ABI_VERSION, bytes, operands, count, form.reverses[pairs], &kind));
    // Two threads may both get here. Either's kind will do.
    __atomic_store_n(&form.kinds[pairs], kind, __ATOMIC_RELEASE);
    return kind;
}

// Ends the statement whose data reaches up to `at`, and gives the identifier of its result.
AMPI_DETAIL_INLINE std::uint64_t finish(unsigned char* at, Kind kind, std::uint64_t first_id, std::uint64_t count) {
    store(at, kind);
    ampi_thread_cursor.free = at + sizeof kind;
    ampi_thread_cursor.count = count + 1;
    return first_id + count;
}

// Sets the `offset` of a variable that has been imported already, or is an input of a preaccumulation. False if the
// cursor does not know it.
AMPI_DETAIL_INLINE bool find_import(std::uint64_t id, std::uint64_t first_id, std::uint64_t count,
                                    std::uint64_t& offset) {
    const ampi_cursor& cursor = ampi_thread_cursor;
    const std::uint64_t index = id - cursor.pages.first_id;
    if (index < cursor.pages.count && id < __atomic_load_n(cursor.pages.end_id, __ATOMIC_RELAXED)) {
        const std::uint32_t slot = cursor.pages.slots[index / AMPI_DETAIL_PAGE];
        offset = slot + index % AMPI_DETAIL_PAGE + static_cast<std::uint64_t>(cursor.constant_offset);
        return slot != 0;
    }
    if (cursor.aliases == nullptr) return false;
    const ampi_detail_alias& alias = cursor.aliases[id % AMPI_DETAIL_ALIASES];
    offset = alias.own_id - first_id;
    if (offset < count) return alias.id == id && offset >= cursor.aliases_from;

    ampi_detail_captures* const captures = cursor.captures;
    if (captures == nullptr || id - captures->first_id >= captures->count || captures->unused == 0) return false;
    offset = --captures->unused;
    captures->inputs[offset] = id;
    captures->aliases[id % AMPI_DETAIL_ALIASES] = {id, first_id + offset};
    return true;
}

// For a new kind, a full cursor, or an operand that only the library can find, such as another rank's or thread's.
[[gnu::noinline]] inline std::uint64_t record_slowly(const Form& form, const Term* terms) {
    std::uint64_t ids[MOST_OPERANDS];
    Offset offsets[MOST_OPERANDS];
    std::size_t pairs = 0, i = 0;
    do {
        ids[i] = terms[i].id;
        if (form.destinations[i].is_in_tail && ids[i] != 0) pairs++;
    } while (++i < form.operands);
    Kind kind = __atomic_load_n(&form.kinds[pairs], __ATOMIC_ACQUIRE);
    if (kind == 0) kind = register_kind(form, pairs);
    if (!ampi_prepare_statement(ids, offsets, form.operands, form.head_bytes + pairs * PAIR_BYTES + sizeof kind))
        return 0;

    unsigned char *const head = ampi_thread_cursor.free, *tail = head + form.head_bytes;
    for (i = 0; i < form.operands; i++) {
        const Destination& to = form.destinations[i];
        if (!to.is_in_tail) {
            store(head + to.operand.offset_at, offsets[i]);
            if (to.gives_partial) store(head + to.operand.partial_at, terms[i].partial);
        } else if (ids[i] != 0) {
            store(tail, offsets[i]);
            store(tail + sizeof(Offset), terms[i].partial);
            tail += PAIR_BYTES;
        }
    }
    return finish(tail, kind, ampi_thread_cursor.first_id, ampi_thread_cursor.count);
}

template <class Tree, class = std::make_index_sequence<Tree::OPERANDS>> class Statement;

template <class Tree, std::size_t... I> class Statement<Tree, std::index_sequence<I...>> {
    static constexpr Layout<Tree::OPERANDS> LAYOUT = lay_out<Tree>();
    static constexpr std::size_t MOST_PAIRS = Tree::OPERANDS - LAYOUT.head_operands;
    static constexpr std::ptrdiff_t MOST_BYTES = LAYOUT.head_bytes + MOST_PAIRS * PAIR_BYTES;

    template <std::size_t... K>
    static Head<LAYOUT.head_bytes, encode(LAYOUT.head[K])...> head_of(std::index_sequence<K...>);
    using OwnHead = decltype(head_of(std::make_index_sequence<LAYOUT.head_operands>()));

    static constexpr auto REVERSES = OwnHead::reverses(std::make_index_sequence<MOST_PAIRS + 1>());
    static constexpr Form FORM{LAYOUT.destinations, Tree::OPERANDS, LAYOUT.head_bytes, OwnHead::kinds, REVERSES.data()};

    // Starts by assuming a full tail, so that only a constant has to move anything.
    struct Writer {
        unsigned char *head, *end;
        const Kind* kind;
        std::uint64_t first_id, count;

        template <bool IS_IN_TAIL> AMPI_DETAIL_INLINE unsigned char* at(std::ptrdiff_t byte) const {
            return IS_IN_TAIL ? end - (MOST_BYTES - byte) : head + byte;
        }

        // False if only the library can find the operand.
        template <std::size_t K> AMPI_DETAIL_INLINE bool put(Term term) {
            constexpr Destination to = LAYOUT.destinations[K];
            std::uint64_t offset = term.id - first_id;
            if (AMPI_DETAIL_UNLIKELY(offset >= count)) {
                if (AMPI_DETAIL_UNLIKELY(term.id != 0)) {
                    if (!find_import(term.id, first_id, count, offset)) return false;
                } else if constexpr (to.is_in_tail) {
                    end -= PAIR_BYTES, kind--;
                    // Without this, GCC prepares each possible address on the path that has no constants.
                    __asm__("" : "+r"(end), "+r"(kind));
                    return true;
                } else {
                    offset = static_cast<std::uint64_t>(ampi_thread_cursor.constant_offset);
                }
            }

            store(at<to.is_in_tail>(to.operand.offset_at), static_cast<Offset>(offset));
            if constexpr (to.gives_partial) store(at<to.is_in_tail>(to.operand.partial_at), term.partial);
            return true;
        }
    };

public:
    static AMPI_DETAIL_INLINE std::uint64_t record(const Tree& tree) {
        const ampi_cursor& cursor = ampi_thread_cursor;
        const bool has_room = address(cursor.free) + MOST_BYTES + sizeof(Kind) <= address(cursor.end);
        if (AMPI_DETAIL_UNLIKELY(!has_room)) {
            if (cursor.is_paused || __atomic_load_n(&ampi_open_recordings, __ATOMIC_RELAXED) == 0) return 0;
        }

        Term terms[Tree::OPERANDS];
        tree.flatten(terms, 1);
        if (AMPI_DETAIL_LIKELY(has_room)) {
            Writer writer{cursor.free, cursor.free + MOST_BYTES, &OwnHead::kinds[MOST_PAIRS], cursor.first_id,
                          cursor.count};
            if ((writer.template put<I>(terms[I]) && ...)) {
                const Kind kind = __atomic_load_n(writer.kind, __ATOMIC_ACQUIRE);
                if (AMPI_DETAIL_LIKELY(kind != 0)) return finish(writer.end, kind, writer.first_id, writer.count);
            }
        }
        // If `terms` itself were passed, it would have to lie in memory on the fast path too.
        const Term copies[]{{terms[I].id, terms[I].partial}...};
        return record_slowly(FORM, copies);
    }
};

// The identifier of a new variable with the derivative `tree`, or 0 if nothing is recorded.
template <class Tree> AMPI_DETAIL_INLINE constexpr std::uint64_t record(const Tree& tree) {
    return is_constant(tree) ? 0 : Statement<Tree>::record(tree);
}

}  // namespace ampi::detail
