// A recording, and its sweeps.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "detail/drivers.h"
#include "error.hpp"
#include "range.hpp"

namespace ampi {

// A place in one rank's recording. Later places compare greater.
class Position {
public:
    friend bool operator==(Position a, Position b) { return a.raw_.number == b.raw_.number; }
    friend bool operator<(Position a, Position b) { return a.raw_.number < b.raw_.number; }
    friend bool operator!=(Position a, Position b) { return !(a == b); }
    friend bool operator>(Position a, Position b) { return b < a; }
    friend bool operator<=(Position a, Position b) { return !(b < a); }
    friend bool operator>=(Position a, Position b) { return !(a < b); }

private:
    friend class Recording;

    ampi_position raw_{};
};

// What was recorded in all regions of one name, but not in regions inside them.
struct RegionStatistics {
    std::string name;
    std::size_t entries, bytes, imports;
};

// The size of one rank's recording, with all its threads. ampi.h explains each figure.
struct Statistics {
    std::size_t entries, variables, bytes, allocated_bytes, stale_uses, imports, threads;
    std::vector<RegionStatistics> regions;
};

// A recording of the arithmetic on Reals, on all ranks of a communicator. It records until it is destroyed.
//
// One that starts while another is open nests in it. Any thread may compute with its values. Its functions, but for
// `input`, are for the thread that called MPI_Init, while no other thread computes. They throw an ampi::Error.
class Recording {
    using Place = detail::Place;

public:
    // It is collective, and waits for all ranks.
    explicit Recording(MPI_Comm comm, Place place = Place()) { detail::check(ampi_open(comm, &handle_), place); }
    Recording(Recording&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
    Recording(const Recording&) = delete;
    Recording& operator=(Recording&&) = delete;
    Recording& operator=(const Recording&) = delete;
    ~Recording() {
        // It may have ended with MPI_Finalize, which is no fault.
        if (handle_ != nullptr) ampi_close(handle_);
    }

    // Makes `values` variables of this rank's own, in place.
    template <class T> void input(T&& values, Place place = Place()) {
        detail::for_each_number(values,
                                [&](Real& x) { detail::check(ampi_input(handle_, detail::to_c(&x), 1), place); });
    }

    // Makes variables that all ranks share: all give the same values, and each gets the sum of the derivatives.
    template <class T> void replicated_input(T&& values, Place place = Place()) {
        std::vector<Real> reals = detail::flattened<Real>(values);
        detail::check(ampi_replicated_input(handle_, detail::to_c(reals.data()), reals.size()), place);
        const Real* next = reals.data();
        detail::for_each_number(values, [&](Real& x) { x = *next++; });
    }

    // As that, for variables that only the ranks of `sharers` share. All of those call it.
    template <class T> void shared_input(MPI_Comm sharers, T&& values, Place place = Place()) {
        std::vector<Real> reals = detail::flattened<Real>(values);
        detail::check(ampi_shared_input(handle_, sharers, detail::to_c(reals.data()), reals.size()), place);
        const Real* next = reals.data();
        detail::for_each_number(values, [&](Real& x) { x = *next++; });
    }

    // Clears the adjoints, and sweeps for an objective that is the same on all ranks. It is collective.
    void gradient(const Real& objective, Place place = Place()) {
        detail::check(ampi_gradient(handle_, detail::to_c(&objective), 1), place);
    }

    // As that, for the sum of all ranks' shares.
    void gradient_of_sum(const Real& share, Place place = Place()) {
        detail::check(ampi_gradient_of_sum(handle_, detail::to_c(&share), 1), place);
    }

    // As `gradient`, for several objectives in one sweep. Each is a direction of the recording from then on.
    void gradients(const std::vector<Real>& objectives, Place place = Place()) {
        detail::check(ampi_gradient(handle_, detail::to_c(objectives.data()), objectives.size()), place);
    }

    void gradients_of_sums(const std::vector<Real>& shares, Place place = Place()) {
        detail::check(ampi_gradient_of_sum(handle_, detail::to_c(shares.data()), shares.size()), place);
    }

    // Adds `seeds` to the adjoints of as many `values`. A constant's seed goes nowhere.
    template <class T, class S>
    void seed(const T& values, const S& seeds, std::size_t direction = 0, Place place = Place()) {
        const std::vector<Real> reals = detail::flattened<Real>(values);
        const std::vector<double> weights = detail::flattened<double>(seeds);
        detail::check(ampi_detail_check_seeds(reals.size(), weights.size()), place);
        detail::check(ampi_seed(handle_, direction, detail::to_c(reals.data()), weights.data(), reals.size()), place);
    }

    // Propagates the seeds through the whole recording. It is collective, and the adjoints stay until cleared.
    void sweep(Place place = Place()) { detail::check(ampi_sweep(handle_), place); }

    // As that, through what each rank recorded from its `start` to its `end`.
    void sweep_between(Position start, Position end, Place place = Place()) {
        detail::check(ampi_sweep_between(handle_, start.raw_, end.raw_), place);
    }

    // The adjoint of an input or an intermediate value of this rank's. That of a constant is 0.
    [[nodiscard]] double adjoint(const Real& x, std::size_t direction = 0, Place place = Place()) const {
        double found = 0;
        detail::check(ampi_adjoint(handle_, direction, detail::to_c(&x), &found, 1), place);
        return found;
    }

    // The adjoints of all `values`, one after another.
    template <class T> [[nodiscard]] std::vector<double> adjoints(const T& values, std::size_t direction = 0,
                                                                  Place place = Place()) const {
        const std::vector<Real> reals = detail::flattened<Real>(values);
        std::vector<double> found(reals.size());
        detail::check(ampi_adjoint(handle_, direction, detail::to_c(reals.data()), found.data(), found.size()), place);
        return found;
    }

    void clear_adjoints(Place place = Place()) { detail::check(ampi_clear_adjoints(handle_), place); }

    // Clears those of the values that were made from `start` to `end`, so that this range can be swept again.
    void clear_adjoints_between(Position start, Position end, Place place = Place()) {
        detail::check(ampi_clear_adjoints_between(handle_, start.raw_, end.raw_), place);
    }

    // Sets how many adjoints each variable has, and clears them. All ranks have the same number when they sweep.
    void set_directions(std::size_t directions, Place place = Place()) {
        detail::check(ampi_set_directions(handle_, directions), place);
    }

    [[nodiscard]] std::size_t directions(Place place = Place()) const {
        std::size_t count = 0;
        detail::check(ampi_get_directions(handle_, &count), place);
        return count;
    }

    // The present end of this rank's recording.
    [[nodiscard]] Position position(Place place = Place()) const {
        Position end;
        detail::check(ampi_get_position(handle_, &end.raw_), place);
        return end;
    }

    // Forgets what this rank recorded after `position`. The values that were computed there become constants.
    void rewind(Position position, Place place = Place()) { detail::check(ampi_rewind(handle_, position.raw_), place); }

    // Throws if something has poisoned this rank's recording, such as the tape's limit. The next sweep would too.
    void check(Place place = Place()) const { detail::check(ampi_check(handle_), place); }

    [[nodiscard]] Statistics statistics(Place place = Place()) const {
        ampi_statistics all{};
        detail::check(ampi_get_statistics(handle_, &all), place);
        std::vector<RegionStatistics> regions;
        for (const ampi_region_statistics& region : range(all.regions, all.region_count)) {
            regions.push_back({region.name, region.entries, region.bytes, region.imports});
        }
        return {all.entries,    all.variables, all.bytes,   all.allocated_bytes,
                all.stale_uses, all.imports,   all.threads, std::move(regions)};
    }

    // Sets a hint on this rank. An unknown key or a bad value is left out, with a warning.
    void set_hint(const std::string& key, const std::string& value, Place place = Place()) {
        detail::check(ampi_set_hint(handle_, key.c_str(), value.c_str()), place);
    }

    // The value of a hint, if that is in use.
    [[nodiscard]] std::optional<std::string> hint(const std::string& key, Place place = Place()) const {
        const char* value = nullptr;
        detail::check(ampi_get_hint(handle_, key.c_str(), &value), place);
        return value == nullptr ? std::nullopt : std::optional<std::string>(value);
    }

    // The handle for the functions of ampi.h.
    [[nodiscard]] ampi_recording* handle() const noexcept { return handle_; }

private:
    ampi_recording* handle_ = nullptr;
};

// Sets a hint for all recordings on the ranks of `comm`, those of the drivers too. It is collective.
inline void set_hint(MPI_Comm comm, const std::string& key, const std::string& value,
                     detail::Place place = detail::Place()) {
    detail::check(ampi_set_comm_hint(comm, key.c_str(), value.c_str()), place);
}

// Makes the `values` that other ranks or threads own variables of this thread's tape, in place.
//
// The first use of such a value imports it too. This saves time and tape if each is used many times.
template <class T> void import_buffer(T&& values) {
    detail::for_each_real(values, [](Real& x) { detail::check(ampi_import(detail::to_c(&x), 1)); });
}

}  // namespace ampi
