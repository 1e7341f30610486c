//! What a check found.

use std::fmt;

pub(super) const WRONG_ADJOINT: &str = "the adjoint is not the transpose of the tangent: \
    look for an external function with a wrong adjoint or tangent, or a pause";
pub(super) const WRONG_DERIVATIVE: &str = "the derivative is not that of the values: \
    look for a stray `.value()`, or an external or elementary function with a wrong derivative";
pub(super) const KINK: &str = "the function has a kink here, as a limiter, `abs`, `min` or `max` makes: \
    its slopes on the two sides differ, and the derivative is right nearby";

/// The conclusion of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Verdict {
    /// All tests agree.
    Passed,
    /// The function is not differentiable at this point, and its derivative is right nearby.
    Kink,
    /// The adjoint and the tangent disagree.
    WrongAdjoint,
    /// The derivative and the differences disagree.
    WrongDerivative,
    /// A local output is the same on all ranks, so it is counted once for each.
    OutputIsReplicated,
    /// A replicated output differs between ranks.
    OutputNotReplicated,
    /// A local input seems to be one that all ranks share.
    InputIsReplicated,
}

/// Where the derivative and the differences first disagree.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub struct Place {
    /// The name given to [`check::region`](super::region).
    pub region: String,
    /// Which call of that name it is, from 1.
    pub call: usize,
    /// The lowest rank on which its result is wrong.
    pub rank: usize,
}

/// The result of [`Check::run`](super::Check::run). It prints as a short report.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
#[must_use = "a check fails a test only through `assert_passed`"]
pub struct Report {
    /// The conclusion.
    pub verdict: Verdict,
    /// The conclusion in words, with the likely cure. It is empty if the check passed.
    pub cause: String,
    /// The first region whose result has a wrong derivative, if there is one.
    pub place: Option<Place>,
    /// The derivative along the check's direction, from the sweep.
    pub adjoint: f64,
    /// The same from `Dual`, unless the function fails on that.
    pub tangent: Option<f64>,
    /// The same from the best central difference.
    pub difference: f64,
    /// That difference's step, relative to the inputs. It is 0 if the check ended before the differences.
    pub step: f64,
    /// That difference's relative distance from the adjoint.
    pub error: f64,
    /// The order of the Taylor remainder: 2 or more for a right derivative. A linear function has none.
    pub order: Option<f64>,
    /// If a derivative is wrong or has a kink: how many comparisons of variables tied exactly, on all ranks.
    #[cfg_attr(feature = "serde", serde(default))]
    pub ties: usize,
    /// The first places of those ties in words, on the lowest rank that has any.
    #[cfg_attr(feature = "serde", serde(default))]
    pub tie_places: Vec<String>,
}

impl Report {
    pub(super) fn blank() -> Self {
        let (verdict, cause) = (Verdict::Passed, String::new());
        Self {
            verdict,
            cause,
            place: None,
            adjoint: 0.0,
            tangent: None,
            difference: 0.0,
            step: 0.0,
            error: 0.0,
            order: None,
            ties: 0,
            tie_places: Vec::new(),
        }
    }

    /// For a test.
    ///
    /// # Panics
    /// With the report, unless the verdict is [`Verdict::Passed`].
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.verdict == Verdict::Passed, "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { adjoint, difference, step, error, .. } = self;
        match self.verdict {
            Verdict::Passed => write!(formatter, "The gradient check passed.")?,
            _ => write!(formatter, "The gradient check did not pass: {}.", self.cause)?,
        }
        if let Some(Place { region, call, rank }) = &self.place {
            write!(
                formatter,
                "\nDerivative and difference first part in region {region:?} (call {call}), on rank {rank}."
            )?;
        }
        if self.ties > 0 {
            write!(formatter, "\nExact ties, at which a shortcut in the code may lose a derivative: {}.", self.ties)?;
            self.tie_places.iter().try_for_each(|place| write!(formatter, "\n  {place}"))?;
        }
        if *step == 0.0 {
            return Ok(());
        }
        let tangent = self.tangent.map_or("not available".into(), |tangent| format!("{tangent:+.12e}"));
        let order = self.order.map_or("none above rounding".into(), |order| format!("{order:.1} (2 is right)"));
        write!(formatter, "\n  adjoint       {adjoint:+.12e}\n  tangent       {tangent}")?;
        write!(formatter, "\n  difference    {difference:+.12e} (step {step:.0e}, relative error {error:.1e})")?;
        write!(formatter, "\n  Taylor order  {order}")
    }
}
