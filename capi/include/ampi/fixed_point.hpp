// The adjoint of a converged iteration or residual, from one recorded step.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

// How far an iteration has got. It is the same on all ranks.
struct Convergence {
    std::size_t iterations = 0;
    // The norm of the residual over that of the right-hand side.
    double residual = 0;
    bool is_converged = false;
};

// The result of FixedPoint::solve.
class [[nodiscard]] FixedPointAdjoint {
public:
    // The objective's derivatives by the parameters.
    //
    // It throws on all ranks if the adjoint did not converge, or if the state is far from solving its equations.
    [[nodiscard]] const Distributed<double>& gradient() const& {
        if (!refusal_.empty()) throw Error(AMPI_ERROR_NOT_CONVERGED, refusal_);
        return gradient_;
    }
    [[nodiscard]] Distributed<double> gradient() && { return std::as_const(*this).gradient(); }

    // This rank's part of the adjoint's last iterate, whether or not that converged.
    [[nodiscard]] const std::vector<double>& iterate() const { return iterate_; }
    [[nodiscard]] Convergence convergence() const {
        return {figures_.iterations, figures_.residual, figures_.is_converged};
    }
    // The norm of the state's own residual over that of its terms, unless that check is off.
    [[nodiscard]] std::optional<double> state_residual() const {
        return figures_.state_residual < 0 ? std::nullopt : std::optional(figures_.state_residual);
    }
    // The size of this rank's recording of the step.
    [[nodiscard]] std::size_t tape_bytes() const { return figures_.tape_bytes; }

private:
    friend class FixedPoint;

    Distributed<double> gradient_;
    std::vector<double> iterate_;
    std::string refusal_;
    ampi_detail_adjoint figures_{};
};

// How the adjoint equation is solved, by repeated sweeps of one step. All ranks give the same options.
class [[nodiscard]] FixedPoint {
public:
    // For a step that gives the next iterate. The adjoint is iterated too, unless `gmres` is asked for.
    static FixedPoint of_iteration() { return FixedPoint(false); }
    // For a step that gives the residual. The adjoint is found by GMRES.
    static FixedPoint of_residual() { return FixedPoint(true); }

    // Uses GMRES, with a restart after so many iterations. The default is 30.
    FixedPoint& gmres(std::size_t restart) {
        options_.restart = restart;
        options_.iterates_plainly = false;
        return *this;
    }

    // Uses plain iteration: each adds the preconditioned residual to the adjoint.
    FixedPoint& plain_iteration() {
        options_.iterates_plainly = true;
        return *this;
    }

    // Stops at this residual, relative to the right-hand side. The default is 1e-10.
    FixedPoint& tolerance(double residual) {
        options_.tolerance = residual;
        return *this;
    }

    // How large the state's own residual may be, relative to its terms. The default is 1e-3, and infinity is no check.
    FixedPoint& state_tolerance(double residual) {
        options_.state_tolerance = residual;
        return *this;
    }

    // Gives up after so many sweeps. The default is 1,000.
    FixedPoint& max_iterations(std::size_t iterations) {
        options_.max_iterations = iterations;
        return *this;
    }

    // Starts from this adjoint, such as an earlier solve's `iterate`, and not from zero.
    FixedPoint& first_guess(const std::vector<double>& adjoint) {
        first_guess_.assign(adjoint.begin(), adjoint.end());
        return *this;
    }

    // `precondition` maps a vector, of doubles or of constants, to about the inverse transposed Jacobian times it.
    template <class Precondition> FixedPoint& preconditioner(Precondition precondition) {
        precondition_ = detail::vector_map(std::move(precondition));
        return *this;
    }

    // As that, with the inverse Jacobian itself, for the tangents of Duals.
    template <class Precondition> FixedPoint& tangent_preconditioner(Precondition precondition) {
        precondition_tangent_ = detail::vector_map(std::move(precondition));
        return *this;
    }

    // Shows each iterate of the adjoint to `watcher`.
    FixedPoint& watch(std::function<void(const std::vector<double>&, const Convergence&)> watcher) {
        watcher_ = std::move(watcher);
        return *this;
    }

    // The gradient of an objective by the `parameters`, at this rank's part of the converged `state`. It is collective,
    // and uses only the values of both.
    //
    // `step(state, parameters)` gives a std::pair: the next iterate or the residual, and an objective that is the same
    // on all ranks.
    template <class Step> FixedPointAdjoint solve(MPI_Comm comm, const std::vector<Real>& state,
                                                  const Distributed<Real>& parameters, Step&& step,
                                                  detail::Place place = detail::Place()) const {
        const auto evaluate = [&](const ampi_detail_exchange& given) {
            auto [next, objective] = step(detail::copy_of(given.state), detail::copy_of(given.parameters));
            return Distributed<Real>{std::move(next), {Real(objective)}};
        };
        FixedPointAdjoint found;
        found.gradient_.local.resize(parameters.local.size());
        found.gradient_.replicated.resize(parameters.replicated.size());
        found.iterate_.resize(state.size());
        ampi_detail_adjoint& figures = found.figures_;
        figures.by_local = found.gradient_.local.data();
        figures.by_replicated = found.gradient_.replicated.data();
        figures.iterate = found.iterate_.data();
        const int code =
            ampi_detail_solve_fixed_point(detail::ranks_of(comm), options(), detail::span_of(state),
                                          detail::parts_of(parameters), detail::callback(evaluate), &figures);
        detail::check(code, place);
        if (figures.refusal != nullptr) found.refusal_ = figures.refusal;
        return found;
    }

    // The converged `state`, with its derivatives by the `parameters`. It is collective, and uses only the state's
    // values.
    //
    // `step(state, parameters)` gives the next iterate or the residual. With Duals the call solves for the tangent.
    // With Reals each sweep solves for the adjoint, so what `step` refers to must live that long, and stay as it is.
    template <class T = Real, class Step> std::vector<T> solution(MPI_Comm comm, const std::vector<T>& state,
                                                                  const std::vector<T>& parameters, Step step,
                                                                  detail::Place place = detail::Place()) const {
        ampi_detail_span found{};
        const int code = ampi_detail_fixed_point_solution(detail::ranks_of(comm), options(), detail::IS_UNTAPED<T>,
                                                          detail::span_of(detail::flattened<Real>(values(state))),
                                                          detail::span_of(detail::encoded(parameters)),
                                                          detail::equations_callback<T>(std::move(step)), &found);
        detail::check(code, place);
        return detail::decoded<T>(found);
    }

private:
    explicit FixedPoint(bool is_residual)
        : options_{is_residual, false, 0, 0, detail::UNSET, detail::UNSET, {}, {}, {}, {}} {}

    [[nodiscard]] ampi_detail_fixed_point options() const {
        ampi_detail_fixed_point all = options_;
        all.first_guess = detail::span_of(first_guess_);
        all.preconditioner = detail::optional_callback(precondition_);
        all.tangent_preconditioner = detail::optional_callback(precondition_tangent_);
        if (!watcher_) return all;
        all.watcher = detail::callback([watcher = watcher_](const ampi_detail_exchange& given) {
            const ampi_real* figures = given.parameters.local.start;
            watcher(values(detail::copy_of(given.state)), {given.step, figures[0].value, figures[1].value != 0});
            return Distributed<Real>{};
        });
        return all;
    }

    ampi_detail_fixed_point options_;
    std::vector<Real> first_guess_;
    detail::VectorMap precondition_, precondition_tangent_;
    std::function<void(const std::vector<double>&, const Convergence&)> watcher_;
};

}  // namespace ampi
