// A recording, and its sweeps.
#pragma once

#include <cstring>

#include "error.hpp"

namespace ampi {

class Recording {
public:
    explicit Recording(MPI_Comm comm) { detail::check(ampi_open(comm, &handle_)); }
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() { ampi_close(handle_); }

    template <class R> void input(R& x) {
        ampi_real raw = to_raw(x);
        detail::check(ampi_input(handle_, &raw, 1));
        std::memcpy(static_cast<void*>(&x), &raw, sizeof raw);
    }
    template <class R> void gradient(const R& objective) {
        const ampi_real raw = to_raw(objective);
        detail::check(ampi_gradient(handle_, &raw, 1));
    }
    template <class R> void gradient_of_sum(const R& share) {
        const ampi_real raw = to_raw(share);
        detail::check(ampi_gradient_of_sum(handle_, &raw, 1));
    }
    template <class R> double adjoint(const R& x) const {
        const ampi_real raw = to_raw(x);
        double result = 0;
        detail::check(ampi_adjoint(handle_, 0, &raw, &result, 1));
        return result;
    }
    ampi_statistics statistics() const {
        ampi_statistics result{};
        detail::check(ampi_get_statistics(handle_, &result));
        return result;
    }

private:
    template <class R> static ampi_real to_raw(const R& x) {
        static_assert(sizeof x == sizeof(ampi_real));
        ampi_real raw;
        std::memcpy(&raw, &x, sizeof raw);
        return raw;
    }

    ampi_recording* handle_ = nullptr;
};

template <class Body, class... Outputs> void preaccumulate(Body&& body, Outputs&&...) { body(); }

}  // namespace ampi
