// The adjoint of a converged iteration or residual, from one recorded step.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "detail/callback.hpp"

namespace ampi {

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
    [[nodiscard]] std::size_t iterations() const { return figures_.iterations; }
    // The norm of the adjoint's residual over that of its right-hand side.
    [[nodiscard]] double residual() const { return figures_.residual; }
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
        precondition_ = [function = std::move(precondition)](std::vector<Real> vector) mutable {
            return detail::map_vector(function, std::move(vector));
        };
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
        const int code = ampi_detail_solve_fixed_point(detail::ranks_of(comm), options(), detail::span_of(state),
                                                       detail::parts_of(parameters), detail::callback(evaluate),
                                                       precondition(), &figures);
        detail::check(code, place);
        if (figures.refusal != nullptr) found.refusal_ = figures.refusal;
        return found;
    }

    // Gives a converged `state` its derivatives by the `parameters`, as one entry of the recording. It is collective.
    //
    // `step(state, parameters)` gives the next iterate or the residual. It is moved onto the tape, and each sweep
    // solves the adjoint with it, so what it refers to must live that long.
    template <class Step> std::vector<Real> attach(MPI_Comm comm, const std::vector<Real>& state,
                                                   const std::vector<Real>& parameters, Step step,
                                                   detail::Place place = detail::Place()) const {
        auto evaluate = [function = std::move(step)](const ampi_detail_exchange& given) mutable {
            return Distributed<Real>{function(detail::copy_of(given.state), detail::copy_of(given.parameters.local))};
        };
        std::vector<Real> attached(state.size());
        const int code = ampi_detail_attach_fixed_point(
            detail::ranks_of(comm), options(), detail::span_of(state), detail::span_of(parameters),
            detail::callback(std::move(evaluate)), precondition(), detail::to_c(attached.data()));
        detail::check(code, place);
        return attached;
    }

private:
    explicit FixedPoint(bool is_residual) : options_{is_residual, false, 0, 0, detail::UNSET, detail::UNSET, {}} {}

    [[nodiscard]] ampi_detail_fixed_point options() const {
        ampi_detail_fixed_point all = options_;
        all.first_guess = detail::span_of(first_guess_);
        return all;
    }

    [[nodiscard]] ampi_detail_callback precondition() const {
        return precondition_ ? detail::vector_callback(precondition_) : ampi_detail_callback{};
    }

    ampi_detail_fixed_point options_;
    std::vector<Real> first_guess_;
    std::function<std::vector<Real>(std::vector<Real>)> precondition_;
};

}  // namespace ampi
