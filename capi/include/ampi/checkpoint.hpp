// The gradient of a time loop that does not fit on one tape.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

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

// How many states are kept, and where. All ranks give the same options.
//
// Only one step is recorded at a time. The states before it come back from the snapshots, by running steps again.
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
