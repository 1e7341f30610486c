// The numbers: Real, the expressions that are made of it, and Dual.
#pragma once

#include <type_traits>

#include "statement.hpp"

namespace ampi {

class Real;
class Dual;
template <class Tree> class Expression;

namespace detail {

template <class T> using IfArithmetic = std::enable_if_t<std::is_arithmetic_v<T>, int>;

namespace types {

// The base of all three, so that an operator or a function is written once.
template <class Self> class Number {
public:
    // The value, without its derivative.
    template <class T, IfArithmetic<T> = 0> AMPI_DETAIL_INLINE constexpr explicit operator T() const {
        return static_cast<T>(static_cast<const Self&>(*this).value_);
    }

    template <class T> AMPI_DETAIL_INLINE constexpr Self& operator+=(const T& x) { return self() = self() + x; }
    template <class T> AMPI_DETAIL_INLINE constexpr Self& operator-=(const T& x) { return self() = self() - x; }
    template <class T> AMPI_DETAIL_INLINE constexpr Self& operator*=(const T& x) { return self() = self() * x; }
    template <class T> AMPI_DETAIL_INLINE constexpr Self& operator/=(const T& x) { return self() = self() / x; }

    constexpr Self& operator++() { return *this += 1; }
    constexpr Self& operator--() { return *this -= 1; }

    constexpr Self operator++(int) {
        const Self old = self();
        ++*this;
        return old;
    }

    constexpr Self operator--(int) {
        const Self old = self();
        --*this;
        return old;
    }

private:
    AMPI_DETAIL_INLINE constexpr Self& self() { return static_cast<Self&>(*this); }
};

}  // namespace types

using types::Number;

// The numbers' private parts, for the rest of ampi.
struct Parts {
    template <class X> static AMPI_DETAIL_INLINE constexpr double value(const Number<X>& x) {
        return static_cast<const X&>(x).value_;
    }

    template <class X> static AMPI_DETAIL_INLINE constexpr auto derivative(const Number<X>& x) {
        return static_cast<const X&>(x).derivative_;
    }

    template <class X, class Derivative>
    static AMPI_DETAIL_INLINE constexpr X join(double value, const Derivative& derivative) {
        return X(value, derivative);
    }
};

}  // namespace detail

// A double whose arithmetic is recorded. It has the bytes of an ampi_real, and all zeros are the constant 0.
class Real : public detail::Number<Real> {
public:
    constexpr Real() = default;
    // A constant.
    AMPI_DETAIL_INLINE constexpr Real(double value) : value_(value) {}
    // Records the expression as one statement.
    template <class Tree> AMPI_DETAIL_INLINE constexpr Real(const Expression<Tree>& x)
        : value_(x.value_), derivative_{detail::record(x.derivative_)} {}

private:
    friend detail::Number<Real>;
    friend detail::Parts;

    AMPI_DETAIL_INLINE constexpr Real(double value, detail::Variable variable) : value_(value), derivative_(variable) {}

    double value_ = 0;
    detail::Variable derivative_{0};
};

static_assert(sizeof(Real) == sizeof(ampi_real) && std::is_trivially_copyable_v<Real> &&
              std::is_standard_layout_v<Real>);

// What arithmetic on Reals gives: a value, and a derivative that is recorded when it becomes a Real.
//
// It owns all it needs, and can be assigned any number. So it may be kept by `auto`, or returned.
template <class Tree> class Expression : public detail::Number<Expression<Tree>> {
    // Of two types of expression exactly one converts to the other, which gives `c ? a * b : a + b` a type. It is the
    // larger, so that `template <class T> T square(T x) { return x * x; }` takes an expression too.
    template <class Other> static constexpr bool IS_SMALLER_THAN =
        Tree::NODES != Other::NODES ? Tree::NODES < Other::NODES : Tree::HASH < Other::HASH;

public:
    constexpr Expression() : Expression(0.0) {}
    template <class T, detail::IfArithmetic<T> = 0> AMPI_DETAIL_INLINE constexpr Expression(T value)
        : value_(static_cast<double>(value)), derivative_(Tree::of(0)) {}
    template <class Other, std::enable_if_t<IS_SMALLER_THAN<Other>, int> = 0>
    AMPI_DETAIL_INLINE constexpr Expression(const Expression<Other>& x) : Expression(Real(x)) {}
    AMPI_DETAIL_INLINE constexpr explicit Expression(const Real& x)
        : value_(detail::Parts::value(x)), derivative_(tree_of(x)) {}

    template <class T, std::enable_if_t<std::is_convertible_v<const T&, Real>, int> = 0>
    AMPI_DETAIL_INLINE constexpr Expression& operator=(const T& x) {
        *this = Expression(Real(x));
        return *this;
    }

    // These are not the bytes of a Real, so they must not get into a message. Declare the variable as a Real.
    void operator&() const = delete;

private:
    friend Real;
    friend detail::Number<Expression>;
    friend detail::Parts;

    AMPI_DETAIL_INLINE constexpr Expression(double value, const Tree& tree) : value_(value), derivative_(tree) {}

    static AMPI_DETAIL_INLINE constexpr Tree tree_of(const Real& x) {
        const detail::Variable variable = detail::Parts::derivative(x);
        if constexpr (Tree::SIGN > 0)
            return Tree::of(variable.id);
        else
            return Tree::of(detail::record(detail::negated(variable)));
    }

    double value_;
    Tree derivative_;
};

// A double with its derivative in one direction, for forward mode. It needs no recording.
class Dual : public detail::Number<Dual> {
public:
    constexpr Dual() = default;
    AMPI_DETAIL_INLINE constexpr Dual(double value) : value_(value) {}
    AMPI_DETAIL_INLINE constexpr explicit Dual(double value, double tangent) : value_(value), derivative_{tangent} {}

private:
    friend detail::Number<Dual>;
    friend detail::Parts;

    AMPI_DETAIL_INLINE constexpr Dual(double value, detail::Tangent tangent) : value_(value), derivative_(tangent) {}

    double value_ = 0;
    detail::Tangent derivative_{0};
};

// The plain number, without its derivative.
template <class X> AMPI_DETAIL_INLINE constexpr double value(const detail::Number<X>& x) {
    return detail::Parts::value(x);
}

// So that the code still compiles when its typedef is double.
template <class T, detail::IfArithmetic<T> = 0> AMPI_DETAIL_INLINE constexpr T value(T x) { return x; }

AMPI_DETAIL_INLINE constexpr double tangent(const Dual& x) { return detail::Parts::derivative(x).slope; }

namespace detail {

template <class X> AMPI_DETAIL_INLINE constexpr auto derivative(const Number<X>& x) { return Parts::derivative(x); }

// The result of an operation.
template <class Tree> AMPI_DETAIL_INLINE constexpr auto result(double value, const Tree& tree) {
    if constexpr (Tree::OPERANDS > MOST_LAZY_OPERANDS)
        return Real(Parts::join<Expression<Tree>>(value, tree));
    else
        return Parts::join<Expression<Tree>>(value, tree);
}

AMPI_DETAIL_INLINE constexpr Dual result(double value, Tangent tangent) { return Parts::join<Dual>(value, tangent); }

template <class X> AMPI_DETAIL_INLINE constexpr auto unary(double value, const Number<X>& x, double partial) {
    return result(value, scaled(derivative(x), partial));
}

template <class X, class Y> AMPI_DETAIL_INLINE constexpr auto binary(double value, const Number<X>& x, double by_x,
                                                                     const Number<Y>& y, double by_y) {
    return result(value, added(scaled(derivative(x), by_x), scaled(derivative(y), by_y)));
}

template <class T> inline constexpr bool IS_EXPRESSION = false;
template <class Tree> inline constexpr bool IS_EXPRESSION<Expression<Tree>> = true;
template <class T> inline constexpr bool IS_NUMBER =
    IS_EXPRESSION<T> || std::is_base_of_v<Real, T> || std::is_base_of_v<Dual, T>;

// The type of a variable that can hold any of `T`, of which at least one is a number of ours.
template <class... T> using Stored = std::conditional_t<(std::is_base_of_v<Dual, T> || ...), Dual, Real>;

template <class... T> inline constexpr bool ARE_MIXED = (IS_NUMBER<T> || ...) &&
                                                        ((IS_NUMBER<T> || std::is_convertible_v<T, double>)&&...);

// For functions whose arguments may be any mix of our numbers and plain ones.
template <class... T> using IfMixed = std::enable_if_t<ARE_MIXED<T...>, int>;

// The value of any such argument.
template <class X> AMPI_DETAIL_INLINE constexpr double plain(const Number<X>& x) { return Parts::value(x); }
AMPI_DETAIL_INLINE constexpr double plain(double x) { return x; }

}  // namespace detail
}  // namespace ampi
