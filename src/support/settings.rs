//! The values of the hints.

use std::time::Duration;

/// What has been set at one level: the environment, a communicator, a recording or an operation.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub checks: Option<bool>,
    pub strict: Option<bool>,
    /// In seconds, and infinite for none.
    pub sweep_time_limit: Option<f32>,
    pub sweep_warning: Option<f32>,
    pub tape_limit: Option<usize>,
    pub finite_check: Option<bool>,
    pub locate_ties: Option<bool>,
    pub structure_limit: Option<usize>,
    /// Which of [`ASSERTIONS`] have been made.
    pub asserted: [bool; ASSERTIONS.len()],
}

/// The hints that the MPI standard defines for communicators.
pub(crate) const ASSERTIONS: [&str; 4] =
    ["mpi_assert_no_any_tag", "mpi_assert_no_any_source", "mpi_assert_exact_length", "mpi_assert_allow_overtaking"];

impl Settings {
    pub const DEFAULT_SWEEP_WARNING: f32 = 30.0;

    /// The most bytes that one structure may take.
    pub fn structure_limit(self) -> usize {
        self.structure_limit.unwrap_or(1 << 32)
    }

    /// These settings, with `outer`'s where they have none.
    pub fn or(self, outer: Self) -> Self {
        Self {
            checks: self.checks.or(outer.checks),
            strict: self.strict.or(outer.strict),
            sweep_time_limit: self.sweep_time_limit.or(outer.sweep_time_limit),
            sweep_warning: self.sweep_warning.or(outer.sweep_warning),
            tape_limit: self.tape_limit.or(outer.tape_limit),
            finite_check: self.finite_check.or(outer.finite_check),
            locate_ties: self.locate_ties.or(outer.locate_ties),
            structure_limit: self.structure_limit.or(outer.structure_limit),
            asserted: self.asserted,
        }
    }

    /// What a communicator hands down to those made from it.
    pub fn inherited(self) -> Self {
        Self::default().or(self)
    }

    pub fn assertions(self) -> impl Iterator<Item = (&'static str, bool)> {
        ASSERTIONS.into_iter().zip(self.asserted)
    }
}

/// A number of seconds that may be infinite.
pub(crate) fn duration(seconds: f32) -> Duration {
    Duration::try_from_secs_f32(seconds).unwrap_or(Duration::MAX)
}
