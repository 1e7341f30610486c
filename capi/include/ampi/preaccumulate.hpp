// Recording a stretch of code as its Jacobian alone.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "error.hpp"
#include "range.hpp"

namespace ampi {

// Of what this thread computes from here on, only the Jacobian of the outputs will be kept. Any thread may call it.
//
// The inputs are found, not declared. The code may branch, loop and preaccumulate, but not communicate.
inline void begin_preaccumulation() { detail::check(ampi_begin_preaccumulation()); }

// Ends this thread's last preaccumulation. Every result of it that is not among the `outputs` is a constant afterwards.
template <class... Outputs> void finish_preaccumulation(Outputs&&... outputs) {
    const auto finish = [](ampi_real* all, std::size_t count) {
        detail::check(ampi_finish_preaccumulation(all, count));
    };
    // A few outputs take no allocation.
    constexpr std::size_t FEW = 32;
    ampi_real few[FEW];
    std::size_t count = 0;
    [[maybe_unused]] const auto gather = [&](const Real& x) {
        if (count < FEW) std::memcpy(&few[count], &x, sizeof x);
        count++;
    };
    (detail::for_each_real(outputs, gather), ...);
    if (count > FEW) return detail::as_one_array(finish, outputs...);
    finish(count == 0 ? nullptr : few, count);
    const ampi_real* next = few;
    // Only the identifier has changed, and a wider load would have to wait for its store.
    [[maybe_unused]] const auto scatter = [&](Real& x) {
        std::memcpy(&detail::to_c(&x)->id, &(next++)->id, sizeof next->id);
    };
    (detail::for_each_real(outputs, scatter), ...);
}

namespace detail {

class Preaccumulation {
public:
    Preaccumulation() { begin_preaccumulation(); }
    Preaccumulation(const Preaccumulation&) = delete;
    Preaccumulation& operator=(const Preaccumulation&) = delete;
    ~Preaccumulation() {
        if (!is_finished_) ampi_finish_preaccumulation(nullptr, 0);
    }

    template <class... Outputs> void finish(Outputs&... outputs) {
        finish_preaccumulation(outputs...);
        is_finished_ = true;
    }

private:
    bool is_finished_ = false;
};

// The type of the numbers in `T`.
template <class T> auto number_in() {
    using Bare = std::remove_cv_t<std::remove_reference_t<T>>;
    if constexpr (IS_STD_COMPLEX<Bare>) {
        return typename Bare::value_type();
    } else if constexpr (IS_MATRIX<Bare>) {
        return number_in<typename Bare::Scalar>();
    } else if constexpr (IS_ITERABLE<Bare>) {
        return number_in<decltype(*std::begin(std::declval<Bare&>()))>();
    } else {
        return std::conditional_t < std::is_arithmetic_v<Bare> || std::is_base_of_v<Dual, Bare>, double, Real > ();
    }
}

}  // namespace detail

// Runs `body` as a preaccumulation with these `outputs`. If they hold no Reals, it is a plain call.
//
// It pays where many operations lead from few inputs to few outputs.
template <class Body, class... Outputs> AMPI_DETAIL_INLINE void preaccumulate(Body&& body, Outputs&&... outputs) {
    static_assert(std::is_void_v<decltype(body())>, "the body must put its results into the outputs, and return none");
    if constexpr ((std::is_same_v<decltype(detail::number_in<Outputs>()), Real> || ...)) {
        if (__atomic_load_n(&ampi_open_recordings, __ATOMIC_RELAXED) != 0) {
            detail::Preaccumulation open;
            body();
            open.finish(outputs...);
            return;
        }
    }
    body();
}

}  // namespace ampi
