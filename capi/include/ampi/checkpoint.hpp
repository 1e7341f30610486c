// The gradient of a time loop that does not fit on one tape.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

// How far a checkpointed run has come, after a call of its step. It is the same on all ranks.
struct Progress {
    // The step that has just run, and whether it was recorded, to be swept.
    std::size_t step = 0;
    bool is_reversing = false;
    // The calls so far, and those still to come with one sweep. That is unknown until the number of steps is.
    std::size_t calls = 0;
    std::optional<std::size_t> calls_left;
};

// A time loop as one entry of the recording. All ranks give the same options.
//
// Each sweep records one step at a time. The states before it come back from the snapshots, by running steps again.
class [[nodiscard]] Checkpointed {
public:
    // Keeps at most so many states, the initial one among them, and runs the fewest steps that this allows.
    explicit Checkpointed(std::size_t snapshots) : snapshots_(snapshots) {}

    // Keeps the snapshots in this folder. A run that finds its own there goes on from them.
    Checkpointed& folder(std::string path) {
        folder_ = std::move(path);
        return *this;
    }

    // With a folder, keeps so many of the latest snapshots in memory instead.
    Checkpointed& in_memory(std::size_t snapshots) {
        in_memory_ = snapshots;
        return *this;
    }

    // By how much a state that is computed again may differ from the first, relatively. The default is 1e-9.
    Checkpointed& replay_tolerance(double tolerance) {
        replay_tolerance_ = tolerance;
        return *this;
    }

    // Calls `watcher` after each call of the step, also in the sweep.
    Checkpointed& watch(std::function<void(const Progress&)> watcher) {
        watcher_ = std::move(watcher);
        return *this;
    }

    // The state after so many `steps`. It is collective.
    //
    // `step(index, state, parameters)` gives this rank's next state, which must hold all that changes from step to
    // step, and may have another size. It may communicate. It is moved onto the tape and runs in each sweep, so what it
    // refers to must live that long, and stay as it is.
    template <class T = Real, class Step>
    std::vector<T> run(MPI_Comm comm, std::size_t steps, const std::vector<T>& initial,
                       const std::vector<T>& parameters, Step step, detail::Place place = detail::Place()) const {
        return run_to(comm, steps, {}, initial, parameters, std::move(step), place);
    }

    // As `run`, up to the first state for which `is_last(steps, state)` holds. That must be the same on all ranks.
    template <class T = Real, class Condition, class Step>
    std::vector<T> run_until(MPI_Comm comm, Condition&& is_last, const std::vector<T>& initial,
                             const std::vector<T>& parameters, Step step, detail::Place place = detail::Place()) const {
        const auto holds = [&](const ampi_detail_exchange& given) {
            return Distributed<Real>{{Real(is_last(given.step, detail::decoded<T>(given.state)) ? 1.0 : 0.0)}};
        };
        return run_to(comm, 0, detail::callback(holds), initial, parameters, std::move(step), place);
    }

private:
    template <class T, class Step>
    std::vector<T> run_to(MPI_Comm comm, std::size_t steps, ampi_detail_callback is_last, const std::vector<T>& initial,
                          const std::vector<T>& parameters, Step step, detail::Place place) const {
        auto advance = [function = std::move(step)](const ampi_detail_exchange& given) mutable {
            return detail::results_of<T>(
                function(given.step, detail::decoded<T>(given.state), detail::decoded<T>(given.parameters.local)));
        };
        const ampi_detail_checkpoints options{steps, snapshots_, in_memory_, replay_tolerance_,
                                              folder_ ? folder_->c_str() : nullptr};
        ampi_detail_span last{};
        const int code = ampi_detail_run_checkpointed(
            detail::ranks_of(comm), options, detail::IS_UNTAPED<T>, detail::span_of(detail::encoded(initial)),
            detail::span_of(detail::encoded(parameters)), detail::callback(std::move(advance)), is_last, show(), &last);
        detail::check(code, place);
        return detail::decoded<T>(last);
    }

    [[nodiscard]] ampi_detail_callback show() const {
        if (!watcher_) return {};
        return detail::callback([watcher = watcher_](const ampi_detail_exchange& given) {
            const std::vector<double> numbers = values(detail::copy_of(given.state));
            const auto count = [&](std::size_t index) { return static_cast<std::size_t>(numbers[index]); };
            watcher({count(0), numbers[1] != 0, count(2), numbers[3] < 0 ? std::nullopt : std::optional(count(3))});
            return Distributed<Real>{};
        });
    }

    std::size_t snapshots_;
    std::size_t in_memory_ = 0;
    double replay_tolerance_ = detail::UNSET;
    std::optional<std::string> folder_;
    std::function<void(const Progress&)> watcher_;
};

}  // namespace ampi
