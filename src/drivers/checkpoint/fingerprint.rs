//! Four words that tell whether a state that was computed again is the same as before.
//!
//! Two of them compare the states in the norm. That misses a change of a small entry beside a large one, so the third is
//! a weighted sum of the entries' logarithms, in which each relative change counts alike, in any units.
//!
//! A field has a fingerprint of its own, from one pass in SIMD lanes. The field keeps it, so passing it on costs nothing.

use std::array::from_fn;
use std::sync::LazyLock;

use ampi_tape::hook::shapes::Leaves;
use multiversion::multiversion;

use super::archive::{Archive, Kind};
use crate::drivers::vectors::{finite_or_zero, local_norm, random};
use crate::error::Result;
use crate::wire::mix;

/// The bits of an `f64`, read as an integer, rise as its logarithm does. Without the lowest 12, a doubling adds this.
const DOUBLING: f64 = (1_u64 << 40) as f64;
/// The weights of the logarithms lie between this and twice this, in size.
const LEAST_WEIGHT: i64 = 128;

const LANES: usize = 8;
const PAIRS: usize = 32;

/// A field is summed in blocks, two rows at a time. An entry's weight is that of its place, times one for the block.
type Block = [[[f64; LANES]; 2]; PAIRS];

static WEIGHTS: LazyLock<Block> = LazyLock::new(|| {
    from_fn(|pair| from_fn(|row| from_fn(|lane| 0.5 * random([pair, row, lane].map(|index| index as u64)))))
});

/// The sum of the squares, the projection, and the weighted sum of the logarithms. It runs at nearly the speed of memory.
#[multiversion(targets("x86_64+avx2"))]
fn sums(blocks: &[Block]) -> (f64, f64, i64) {
    let (mut squares, mut projections, mut logarithms, weights) = ([0.0; LANES], [0.0; LANES], 0_i64, &*WEIGHTS);
    for (number, block) in blocks.iter().enumerate() {
        let (mut products, mut bits) = ([0.0; LANES], [0_u64; LANES]);
        for ([x, y], [of_x, of_y]) in block.iter().zip(weights) {
            for lane in 0..LANES {
                let (xx, yy) = (x[lane] * x[lane], y[lane] * y[lane]);
                squares[lane] += xx + yy;
                products[lane] += x[lane] * of_x[lane] + y[lane] * of_y[lane];
                bits[lane] = bits[lane].wrapping_add(xx.to_bits().wrapping_add(yy.to_bits()));
            }
        }
        let (factor, choices) = (random([number as u64]), mix([number as u64]).to_le_bytes());
        for lane in 0..LANES {
            projections[lane] += factor * products[lane];
            let choice = i64::from(choices[lane].cast_signed());
            let weight = choice + if choice < 0 { -LEAST_WEIGHT } else { LEAST_WEIGHT };
            // One more bit is dropped, since a square has twice the logarithm.
            logarithms = logarithms.wrapping_add((bits[lane] >> 13) as i64 * weight);
        }
    }
    (squares.iter().sum(), projections.iter().sum(), logarithms)
}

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

    pub fn of(state: Leaves<f64>) -> Self {
        let fields =
            state.fields.iter().map(|field| Self::from_words(field.digest(|words| Self::of_field(words).to_words())));
        fields.fold(Self::of_numbers(state.scalars), Self::followed_by)
    }

    fn of_field(words: &[f64]) -> Self {
        let (whole, rest) = words.split_at(words.len() - words.len() % (PAIRS * 2 * LANES));
        let (squares, projection, logarithms) = sums(bytemuck::cast_slice(whole));
        // Outside this range, a square has underflowed or overflowed, or an entry is not finite.
        let is_sound = (1e-280..1e280).contains(&squares) || whole.iter().all(|&x| x == 0.0);
        if !is_sound {
            return Self::of_numbers(words.into());
        }
        let (norm, pattern) = (squares.sqrt(), (whole.len() as u64) << 1 | 1);
        let projection = finite_or_zero(projection / norm);
        // The squares have lost the signs. This shows them in the field's own unit, however large the other fields are.
        let logarithms = logarithms.wrapping_add((projection * LEAST_WEIGHT as f64 * DOUBLING) as i64);
        Self { projection, norm, logarithms, pattern }.followed_by(Self::of_numbers(rest.into()))
    }

    /// The fingerprint of two parts of a state.
    fn followed_by(self, next: Self) -> Self {
        let (norm, pattern) = (self.norm.hypot(next.norm), mix([self.pattern, next.pattern]) | 1);
        let share = |part: Self| finite_or_zero(part.projection * (part.norm / norm));
        // Each part gets another factor, so that swapping two shows.
        let projection = share(self) + random([pattern]) * share(next);
        Self { projection, norm, logarithms: self.logarithms.wrapping_add(next.logarithms), pattern }
    }

    fn of_numbers(mut state: Vec<f64>) -> Self {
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

    fn from_words([projection, norm, logarithms, pattern]: [u64; 4]) -> Self {
        Self {
            projection: f64::from_bits(projection),
            norm: f64::from_bits(norm),
            logarithms: logarithms as i64,
            pattern,
        }
    }

    /// The fingerprints that an earlier run has left, if any.
    pub fn load(archive: &mut Archive<'_>) -> Result<Vec<Self>> {
        if !archive.steps(Kind::Fingerprints).contains(&0) {
            return Ok(Vec::new());
        }
        let block = archive.get(Kind::Fingerprints, 0)?;
        let of_format_1 = |pair: &[u64; 2]| match pair.map(f64::from_bits) {
            // Outside this range, the squares in its norm underflowed or overflowed.
            [projection, norm @ 1e-140..1e140] => Self { projection: projection / norm, norm, ..Self::UNKNOWN },
            _ => Self::UNKNOWN,
        };
        Ok(match block.format {
            1 => block.words.as_chunks().0.iter().map(of_format_1).collect(),
            _ => block.words.as_chunks().0.iter().copied().map(Self::from_words).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use ampi_tape::hook::shapes::{AnyField, Leaves, buffer_of};

    use super::Fingerprint;

    /// A field of tiny numbers, after `change`, beside a scalar that makes up the whole norm.
    fn of(change: impl Fn(usize, f64) -> f64) -> Fingerprint {
        let words: Vec<f64> = (0..1500).map(|index| change(index, 1e-30 * (2.0 + (index / 100) as f64))).collect();
        Fingerprint::of(Leaves { scalars: vec![1.0], fields: vec![AnyField::constant(buffer_of(&words))] })
    }

    #[test]
    fn each_change_of_a_field_shows_but_rounding_does_not() {
        let first = of(|_, x| x);
        let distance = |change: &dyn Fn(usize, f64) -> f64| {
            let now = of(change);
            now.distance_by_entry(first).max(now.distance_in_norm(first))
        };
        assert!(distance(&|index, x| x * (1.0 + 2e-16 * (index % 3) as f64)) < 1e-10);
        for factor in [1.0 + 1e-8, 2.0, -1.0, 0.0, f64::NAN] {
            assert!(distance(&|_, x| x * factor) > 1e-9, "all times {factor}");
            for changed in (0..1500).step_by(37) {
                assert!(
                    distance(&|index, x| if index == changed { x * factor } else { x }) > 1e-9,
                    "{changed} times {factor}"
                );
            }
        }
    }
}
