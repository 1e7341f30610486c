// The derivative of an expression, as a tree whose type says which partials are 1 or -1.
//
// `a - 2 * b` is Sum<Variable, Negated<Scaled<Variable>>>. A tree holds copies of identifiers and partials, and no
// reference, so it may outlive the numbers that it was made from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

// A statement is fast only if all of it lands in the caller's registers. Unoptimised code compiles sooner without.
#ifdef __OPTIMIZE__
#define AMPI_DETAIL_INLINE inline __attribute__((always_inline))
#else
#define AMPI_DETAIL_INLINE inline
#endif
#define AMPI_DETAIL_LIKELY(condition) __builtin_expect(static_cast<bool>(condition), 1)
#define AMPI_DETAIL_UNLIKELY(condition) __builtin_expect(static_cast<bool>(condition), 0)

namespace ampi::detail {

// Whether the compiler knows that `x` is neither zero nor infinite.
AMPI_DETAIL_INLINE constexpr bool is_known_as_ordinary(double x) {
    return __builtin_constant_p(x) && x != 0 && __builtin_fabs(x) <= std::numeric_limits<double>::max();
}

// The product in the chain rule, where zero times anything is zero.
AMPI_DETAIL_INLINE constexpr double chain_product(double a, double b) {
    const double product = a * b;
    if (is_known_as_ordinary(a) || is_known_as_ordinary(b)) return product;
    return AMPI_DETAIL_UNLIKELY(__builtin_isnan(product)) && (a == 0 || b == 0) ? 0 : product;
}

// A call with a number as an argument looks for functions in the namespaces of these types, so this one has none.
namespace types {

// An operand of a statement.
struct Term {
    std::uint64_t id;
    double partial;
};

// What the type of a tree says of an operand's partial: operands of one group have the same, but for the sign.
struct Role {
    // 0 if the partial is 1 or -1.
    std::size_t group;
    bool is_negated;
};

// Each tree has:
// - `OPERANDS`, the number of its variables, `NODES`, and `HASH`, which tells its type from others;
// - `ids()`, which is 0 if all variables are constants;
// - `flatten`, which lists the operands of `weight` times the tree, and `describe`, which lists their roles;
// - `of(id)`, a tree with the derivative of one variable, times `SIGN`.
struct Variable {
    std::uint64_t id;

    static constexpr std::size_t OPERANDS = 1, NODES = 1;
    static constexpr std::uint64_t HASH = 1;
    static constexpr int SIGN = 1;

    static constexpr Variable of(std::uint64_t id) { return {id}; }
    static constexpr void describe(Role* roles, Role role, std::size_t& /*groups*/) { *roles = role; }
    AMPI_DETAIL_INLINE constexpr std::uint64_t ids() const { return id; }
    AMPI_DETAIL_INLINE void flatten(Term* terms, double weight) const { *terms = {id, weight}; }
};

template <class A> struct Scaled {
    A a;
    double factor;

    static constexpr std::size_t OPERANDS = A::OPERANDS, NODES = A::NODES + 1;
    static constexpr std::uint64_t HASH = A::HASH * 0x9e3779b97f4a7c15 + 2;
    static constexpr int SIGN = 1;

    static constexpr Scaled of(std::uint64_t id) { return {A::of(id), A::SIGN}; }
    static constexpr void describe(Role* roles, Role /*role*/, std::size_t& groups) {
        A::describe(roles, {++groups, false}, groups);
    }
    AMPI_DETAIL_INLINE constexpr std::uint64_t ids() const { return a.ids(); }
    AMPI_DETAIL_INLINE void flatten(Term* terms, double weight) const {
        a.flatten(terms, chain_product(weight, factor));
    }
};

template <class A> struct Negated {
    A a;

    static constexpr std::size_t OPERANDS = A::OPERANDS, NODES = A::NODES + 1;
    static constexpr std::uint64_t HASH = A::HASH * 0xbf58476d1ce4e5b9 + 3;
    static constexpr int SIGN = -A::SIGN;

    static constexpr Negated of(std::uint64_t id) { return {A::of(id)}; }
    static constexpr void describe(Role* roles, Role role, std::size_t& groups) {
        A::describe(roles, {role.group, !role.is_negated}, groups);
    }
    AMPI_DETAIL_INLINE constexpr std::uint64_t ids() const { return a.ids(); }
    AMPI_DETAIL_INLINE void flatten(Term* terms, double weight) const { a.flatten(terms, -weight); }
};

template <class A, class B> struct Sum {
    A a;
    B b;

    static constexpr std::size_t OPERANDS = A::OPERANDS + B::OPERANDS, NODES = A::NODES + B::NODES + 1;
    static constexpr std::uint64_t HASH = (A::HASH ^ (A::HASH >> 29)) * 0x94d049bb133111eb + B::HASH;
    static constexpr int SIGN = A::SIGN;

    static constexpr Sum of(std::uint64_t id) { return {A::of(id), B::of(0)}; }
    static constexpr void describe(Role* roles, Role role, std::size_t& groups) {
        A::describe(roles, role, groups);
        B::describe(roles + A::OPERANDS, role, groups);
    }
    AMPI_DETAIL_INLINE constexpr std::uint64_t ids() const { return a.ids() | b.ids(); }
    AMPI_DETAIL_INLINE void flatten(Term* terms, double weight) const {
        a.flatten(terms, weight);
        b.flatten(terms + A::OPERANDS, weight);
    }
};

// What forward mode has in place of a tree.
struct Tangent {
    double slope;
};

}  // namespace types

using types::Negated, types::Role, types::Scaled, types::Sum, types::Tangent, types::Term, types::Variable;

// The chain rule, for both modes. A Real and a Dual in one expression find no `added`.

template <class A> AMPI_DETAIL_INLINE constexpr bool is_constant(const A& a) { return a.ids() == 0; }
template <class A> AMPI_DETAIL_INLINE constexpr Scaled<A> scaled(const A& a, double factor) { return {a, factor}; }
template <class A> AMPI_DETAIL_INLINE constexpr Negated<A> negated(const A& a) { return {a}; }
template <class A, class B, std::size_t = A::OPERANDS + B::OPERANDS>
AMPI_DETAIL_INLINE constexpr Sum<A, B> added(const A& a, const B& b) {
    return {a, b};
}

AMPI_DETAIL_INLINE constexpr bool is_constant(Tangent a) { return a.slope == 0; }
AMPI_DETAIL_INLINE constexpr Tangent scaled(Tangent a, double factor) { return {chain_product(a.slope, factor)}; }
AMPI_DETAIL_INLINE constexpr Tangent negated(Tangent a) { return {-a.slope}; }
AMPI_DETAIL_INLINE constexpr Tangent added(Tangent a, Tangent b) { return {a.slope + b.slope}; }

}  // namespace ampi::detail
