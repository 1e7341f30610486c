// The gradient of a time loop that does not fit on one tape.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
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

    // Keeps the snapshots in this folder, but for the latest `in_memory`. A run that finds its own there goes on from
    // them.
    Checkpointed& folder(std::string path, std::size_t in_memory = 0) {
        folder_ = std::move(path);
        in_memory_ = in_memory;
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
    // refers to must live that long.
    template <class Step> std::vector<Real> run(MPI_Comm comm, std::size_t steps, const std::vector<Real>& initial,
                                                const std::vector<Real>& parameters, Step step,
                                                detail::Place place = detail::Place()) const {
        return run_to(comm, steps, {}, initial, parameters, std::move(step), place);
    }

    // As `run`, up to the first state for which `is_last(steps, state)` holds. That must be the same on all ranks.
    template <class Condition, class Step> std::vector<Real> run_until(MPI_Comm comm, Condition&& is_last,
                                                                       const std::vector<Real>& initial,
                                                                       const std::vector<Real>& parameters, Step step,
                                                                       detail::Place place = detail::Place()) const {
        const auto holds = [&](const ampi_detail_exchange& given) {
            return Distributed<Real>{{Real(is_last(given.step, detail::copy_of(given.state)) ? 1.0 : 0.0)}};
        };
        return run_to(comm, 0, detail::callback(holds), initial, parameters, std::move(step), place);
    }

private:
    template <class Step> std::vector<Real> run_to(MPI_Comm comm, std::size_t steps, ampi_detail_callback is_last,
                                                   const std::vector<Real>& initial,
                                                   const std::vector<Real>& parameters, Step step,
                                                   detail::Place place) const {
        auto advance = [function = std::move(step)](const ampi_detail_exchange& given) mutable {
            return Distributed<Real>{
                function(given.step, detail::copy_of(given.state), detail::copy_of(given.parameters.local))};
        };
        const ampi_detail_checkpoints options{steps, snapshots_, replay_tolerance_,
                                              folder_ ? folder_->c_str() : nullptr};
        ampi_detail_span last{};
        const int code = ampi_detail_run_checkpointed(detail::ranks_of(comm), options, in_memory_,
                                                      detail::span_of(initial), detail::span_of(parameters),
                                                      detail::callback(std::move(advance)), is_last, show(), &last);
        detail::check(code, place);
        return detail::copy_of(last);
    }

    [[nodiscard]] ampi_detail_callback show() const {
        if (!watcher_) return {};
        return detail::callback([watcher = watcher_](const ampi_detail_exchange& given) {
            const std::vector<double> numbers = detail::flattened<double>(detail::copy_of(given.state));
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

// The result of Checkpoints::gradient_of_sum.
struct [[nodiscard]] TimeLoopGradient {
    // The sum of the ranks' shares.
    double objective = 0;
    // The derivatives by this rank's initial state, and by the parameters.
    std::vector<double> by_state;
    Distributed<double> by_parameters;
    // How often the step ran, recorded or not.
    std::size_t step_calls = 0;
};

// As Checkpointed, for a loop that brings its own objective and needs no recording. All ranks give the same options.
class [[nodiscard]] Checkpoints {
public:
    // Keeps at most so many states, the initial one among them, and runs the fewest steps that this allows.
    static Checkpoints binomial(std::size_t snapshots) { return Checkpoints(snapshots); }
    // Keeps the state before every step.
    static Checkpoints every_step() { return binomial(std::numeric_limits<std::size_t>::max()); }

    // Keeps the snapshots in this folder and not in memory. A run that finds its own there goes on from them.
    Checkpoints& folder(std::string path) {
        folder_ = std::move(path);
        return *this;
    }

    // By how much a state that is computed again may differ from the first, relatively. The default is 1e-9.
    Checkpoints& replay_tolerance(double tolerance) {
        replay_tolerance_ = tolerance;
        return *this;
    }

    // The objective after so many `steps`, and its derivatives. It is collective, and uses only the values of
    // `initial` and `parameters`.
    //
    // `step(index, state, parameters)` gives this rank's next state, which must hold all that changes from step to
    // step. `objective_share(state, parameters)` gives this rank's share, from the last state. Both may communicate.
    template <class Step, class Share>
    TimeLoopGradient gradient_of_sum(MPI_Comm comm, std::size_t steps, const std::vector<Real>& initial,
                                     const Distributed<Real>& parameters, Step&& step, Share&& objective_share,
                                     detail::Place place = detail::Place()) const {
        const auto advance = [&](const ampi_detail_exchange& given) {
            return Distributed<Real>{step(given.step, detail::copy_of(given.state), detail::copy_of(given.parameters))};
        };
        const auto share = [&](const ampi_detail_exchange& given) {
            const Real own = objective_share(detail::copy_of(given.state), detail::copy_of(given.parameters));
            return Distributed<Real>{{own}};
        };
        TimeLoopGradient found;
        found.by_state.resize(initial.size());
        found.by_parameters.local.resize(parameters.local.size());
        found.by_parameters.replicated.resize(parameters.replicated.size());
        ampi_detail_outcome outcome{found.by_state.data(), found.by_parameters.local.data(),
                                    found.by_parameters.replicated.data(), 0, 0};
        const ampi_detail_checkpoints options{steps, snapshots_, replay_tolerance_,
                                              folder_ ? folder_->c_str() : nullptr};
        const int code = ampi_detail_reverse_time_loop(detail::ranks_of(comm), options, detail::span_of(initial),
                                                       detail::parts_of(parameters), detail::callback(advance),
                                                       detail::callback(share), &outcome);
        detail::check(code, place);
        found.objective = outcome.objective;
        found.step_calls = outcome.step_calls;
        return found;
    }

private:
    explicit Checkpoints(std::size_t snapshots) : snapshots_(snapshots) {}

    std::size_t snapshots_;
    double replay_tolerance_ = detail::UNSET;
    std::optional<std::string> folder_;
};

}  // namespace ampi
