//! The options of a fixed point's adjoint.

use std::fmt;

use crate::drivers::linear::{Convergence, Gmres};

type Preconditioner<'a> = dyn FnMut(&mut [f64]) + 'a;
type Watcher<'a> = dyn FnMut(&[f64], Convergence) + 'a;

/// How the adjoint equation Aᵀ ψ = (∂J/∂u)ᵀ is solved, by repeated sweeps. All ranks give the same options.
///
/// A is I − ∂G/∂u for an iteration u = G(u, p), and ∂R/∂u for a residual R(u, p) = 0.
#[must_use]
pub struct FixedPoint<'a> {
    pub(super) is_residual: bool,
    pub(super) uses_gmres: bool,
    pub(super) limits: Gmres,
    pub(super) first_guess: Option<Vec<f64>>,
    pub(super) state_tolerance: f64,
    pub(super) precondition: Option<Box<Preconditioner<'a>>>,
    pub(super) precondition_tangent: Option<Box<Preconditioner<'a>>>,
    pub(super) watcher: Option<Box<Watcher<'a>>>,
}

impl<'a> FixedPoint<'a> {
    /// For a step that gives the next iterate. The adjoint is iterated too, unless [`gmres`](Self::gmres) is asked for.
    pub fn of_iteration() -> Self {
        Self {
            is_residual: false,
            uses_gmres: false,
            limits: Gmres::new(1e-10),
            first_guess: None,
            state_tolerance: 1e-3,
            precondition: None,
            precondition_tangent: None,
            watcher: None,
        }
    }

    /// For a step that gives the residual. The adjoint is found by GMRES.
    pub fn of_residual() -> Self {
        Self { is_residual: true, uses_gmres: true, ..Self::of_iteration() }
    }

    /// Uses GMRES, with a restart after so many iterations. That of [`of_residual`](Self::of_residual) is 30.
    pub fn gmres(self, restart: usize) -> Self {
        Self { uses_gmres: true, limits: self.limits.restart(restart), ..self }
    }

    /// Uses plain iteration: each adds the preconditioned residual to ψ.
    pub fn plain_iteration(self) -> Self {
        Self { uses_gmres: false, ..self }
    }

    /// Stops at this residual, relative to the right-hand side. The default is 10⁻¹⁰.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { limits: Gmres { tolerance, ..self.limits }, ..self }
    }

    /// How large the state's own residual may be, relative to the terms of its equations. The default is 10⁻³.
    ///
    /// Infinity turns the check off, and saves its evaluations of the step.
    pub fn state_tolerance(self, tolerance: f64) -> Self {
        Self { state_tolerance: tolerance, ..self }
    }

    /// Gives up after so many sweeps. The default is 1,000.
    pub fn max_iterations(self, iterations: usize) -> Self {
        Self { limits: self.limits.max_iterations(iterations), ..self }
    }

    /// Starts from this ψ, such as an earlier solve's [`iterate`](super::Adjoint::iterate), and not from zero.
    pub fn first_guess(self, adjoint: impl Into<Vec<f64>>) -> Self {
        Self { first_guess: Some(adjoint.into()), ..self }
    }

    /// `precondition` overwrites a vector with an approximation of A⁻ᵀ times it, and must be linear.
    pub fn preconditioner(self, precondition: impl FnMut(&mut [f64]) + 'a) -> Self {
        Self { precondition: Some(Box::new(precondition)), ..self }
    }

    /// As [`preconditioner`](Self::preconditioner), with A⁻¹ itself, for the tangents of a `Dual` state.
    pub fn tangent_preconditioner(self, precondition: impl FnMut(&mut [f64]) + 'a) -> Self {
        Self { precondition_tangent: Some(Box::new(precondition)), ..self }
    }

    /// Shows each iterate to `watcher`. With GMRES, forming it costs one more use of the preconditioner.
    pub fn watch(self, watcher: impl FnMut(&[f64], Convergence) + 'a) -> Self {
        Self { watcher: Some(Box::new(watcher)), ..self }
    }
}

impl fmt::Debug for FixedPoint<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut options = formatter.debug_struct("FixedPoint");
        options.field("is_residual", &self.is_residual).field("uses_gmres", &self.uses_gmres);
        options.field("limits", &self.limits).finish_non_exhaustive()
    }
}
