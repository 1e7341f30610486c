//! Four words that tell whether a state that was computed again is the same as before.
//!
//! Two of them compare the states in the norm. That misses a change of a small entry beside a large one, so the third is
//! a weighted sum of the entries' logarithms, in which each relative change counts alike, in any units.

use crate::drivers::vectors::{finite_or_zero, local_norm};
use crate::wire::mix;

/// The bits of an `f64`, read as an integer, rise as its logarithm does. Without the lowest 12, a doubling adds this.
const DOUBLING: f64 = (1_u64 << 40) as f64;
/// The weights of the logarithms lie between this and twice this, in size.
const LEAST_WEIGHT: i64 = 128;

#[derive(Clone, Copy)]
pub(super) struct Fingerprint {
    /// The projection of the finite entries on a fixed random direction, over their norm.
    projection: f64,
    /// NaN if the state has not been seen.
    norm: f64,
    logarithms: i64,
    /// An odd hash of the length, and of the entries that are not finite. Zero if this and `logarithms` are not known.
    pattern: u64,
}

impl Fingerprint {
    pub const UNKNOWN: Self = Self { projection: f64::NAN, norm: f64::NAN, logarithms: 0, pattern: 0 };

    pub fn of(mut state: Vec<f64>) -> Self {
        let mut pattern = state.len() as u64;
        for (x, index) in state.iter_mut().zip(0..).filter(|(x, _)| !x.is_finite()) {
            pattern = mix([pattern, index, if x.is_nan() { 0 } else { x.to_bits() }]);
            *x = 0.0;
        }
        let (norm, mut projection, mut logarithms) = (local_norm(&state), 0.0, 0_i64);
        let inverse = finite_or_zero(norm.recip());
        for (&x, index) in state.iter().zip(0..) {
            let random = mix([index]);
            projection += x * inverse * ((random >> 11) as f64 / (1_u64 << 52) as f64 - 1.0);
            let weight = LEAST_WEIGHT + (random % LEAST_WEIGHT as u64) as i64;
            let term = (x.abs().to_bits() >> 12) as i64 * weight;
            let is_negative = x.is_sign_negative() != (random & 1 << 10 == 0);
            logarithms = logarithms.wrapping_add(if is_negative { -term } else { term });
        }
        Self { projection, norm, logarithms, pattern: pattern << 1 | 1 }
    }

    pub fn is_known(self) -> bool {
        !self.norm.is_nan()
    }

    /// Leaves only the comparison in the norm.
    pub fn without_entries(self) -> Self {
        Self { logarithms: 0, pattern: 0, ..self }
    }

    /// About how far the state is from the `first`, relative to that one's norm.
    pub fn distance_in_norm(self, first: Self) -> f64 {
        if first.pattern != 0 && first.pattern != self.pattern {
            return f64::INFINITY;
        }
        let ratio = self.norm / first.norm;
        // `max` passes over a NaN, which arises if both norms are zero or the first is not known.
        let distance = (self.projection * ratio - first.projection).abs().max((ratio - 1.0).abs());
        // Format 1 summed in another order, which must not count even at a tolerance of zero.
        (distance - if first.pattern == 0 { 1e-12 } else { 0.0 }).max(0.0)
    }

    /// About the norm of the entries' relative changes since the `first`.
    pub fn distance_by_entry(self, first: Self) -> f64 {
        let difference = if first.pattern == 0 { 0 } else { self.logarithms.wrapping_sub(first.logarithms) };
        (difference as f64).abs() / (2.0 * LEAST_WEIGHT as f64 * DOUBLING)
    }

    pub fn to_words(self) -> [u64; 4] {
        [self.projection.to_bits(), self.norm.to_bits(), self.logarithms as u64, self.pattern]
    }

    /// The fingerprints in a block of this `format`.
    pub fn from_words(words: &[u64], format: u64) -> Vec<Self> {
        let of_format_1 = |pair: &[u64; 2]| match pair.map(f64::from_bits) {
            // Outside this range, the squares in its norm underflowed or overflowed.
            [projection, norm @ 1e-140..1e140] => Self { projection: projection / norm, norm, ..Self::UNKNOWN },
            _ => Self::UNKNOWN,
        };
        let of_format_2 = |&[projection, norm, logarithms, pattern]: &[u64; 4]| Self {
            projection: f64::from_bits(projection),
            norm: f64::from_bits(norm),
            logarithms: logarithms as i64,
            pattern,
        };
        match format {
            1 => words.as_chunks().0.iter().map(of_format_1).collect(),
            _ => words.as_chunks().0.iter().map(of_format_2).collect(),
        }
    }
}
