//! Reports on a run, gathered from all ranks.

mod clock;
mod profile;
mod trace;

pub use profile::{Profile, RegionProfile, Spread};
pub use trace::Trace;
