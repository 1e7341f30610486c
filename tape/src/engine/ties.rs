//! Comparisons that found a variable exactly equal to another number.
//!
//! Code often takes a shortcut at such a tie, such as `if x == 0.0 { return 1.0 }`. The value is right, but the
//! derivative is the shortcut's. The tape cannot know whether that matters, so it counts the ties.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::call_site::CallSite;

/// The ties of one recording.
#[derive(Default)]
pub struct Ties {
    pub count: usize,
    /// The counts by call site and region. They are kept only on request.
    pub places: IndexMap<(CallSite, Option<Arc<str>>), usize, FxBuildHasher>,
}

impl Ties {
    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        for (place, count) in other.places {
            *self.places.entry(place).or_default() += count;
        }
    }
}
