//! A vector that is spread over the ranks.

use ampi_tape::{Real, Scalar, Shape, Value};

use crate::communicator::Communicator;
use crate::error::Result;
use crate::op::Sum;
use crate::recording::Recording;

/// The inputs, outputs or derivatives of a driver. Entries that all ranks share count once, not once for each rank.
///
/// ```
/// use ampi::Distributed;
/// # ampi::testing::on_ranks(3, |world| {
/// let x = Distributed { local: vec![1.0], replicated: vec![2.0] };
/// assert_eq!(x.dot(world, &x)?, 3.0 * 1.0 + 4.0);
/// # Ok(()) });
/// ```
///
/// Only one of `Real`s is a [`Shape`], so that `gradient.of` takes it. `input` would take the replicated entries as each
/// rank's own, and so refuses it. Use [`distributed_input`](Recording::distributed_input).
///
/// ```compile_fail,E0308
/// # fn record(recording: &ampi::Recording) {
/// recording.input(&ampi::Distributed::replicated([2.0]));
/// # }
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Distributed<T> {
    /// This rank's own entries.
    pub local: Vec<T>,
    /// The entries that are the same on all ranks, and count once.
    pub replicated: Vec<T>,
}

impl<T> Default for Distributed<T> {
    fn default() -> Self {
        Self { local: Vec::new(), replicated: Vec::new() }
    }
}

impl<V: Value> Shape for Distributed<Real<V>> {
    type Scalar = Real<V>;
    type With<T: Scalar> = Distributed<T>;

    fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(Real<V>) -> T) -> Distributed<T> {
        this.map(|&x| f(x))
    }

    fn for_each_scalar(this: &Self, f: &mut impl FnMut(Real<V>)) {
        this.iter().copied().for_each(f);
    }
}

impl<T> Distributed<T> {
    /// Only entries of this rank's own.
    pub fn local(entries: impl Into<Vec<T>>) -> Self {
        Self { local: entries.into(), ..Self::default() }
    }

    /// Only entries that all ranks share.
    pub fn replicated(entries: impl Into<Vec<T>>) -> Self {
        Self { replicated: entries.into(), ..Self::default() }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.local.iter().chain(&self.replicated)
    }

    pub(super) fn map<U>(&self, mut f: impl FnMut(&T) -> U) -> Distributed<U> {
        Distributed {
            local: self.local.iter().map(&mut f).collect(),
            replicated: self.replicated.iter().map(f).collect(),
        }
    }

    pub(super) fn zip<U, W>(&self, other: &Distributed<U>, f: impl Fn(&T, &U) -> W) -> Distributed<W> {
        let part = |ours: &[T], theirs: &[U]| ours.iter().zip(theirs).map(|(a, b)| f(a, b)).collect();
        Distributed { local: part(&self.local, &other.local), replicated: part(&self.replicated, &other.replicated) }
    }

    pub(super) fn check_lengths<U>(&self, other: &Distributed<U>) -> Result<()> {
        let (ours, theirs) = ([self.local.len(), self.replicated.len()], [other.local.len(), other.replicated.len()]);
        crate::error::ensure!(
            ours == theirs,
            InvalidArgument,
            "one vector has {ours:?} local and replicated entries, and the other {theirs:?}"
        );
        Ok(())
    }
}

impl<T: Scalar> Distributed<T> {
    /// The sum of all entries, on all ranks. It is collective.
    #[track_caller]
    pub fn sum(&self, world: &Communicator) -> Result<T> {
        Ok(world.all_reduce(self.local.iter().sum::<T>(), Sum)? + self.replicated.iter().sum::<T>())
    }

    /// The dot product, on all ranks. It is collective.
    #[track_caller]
    pub fn dot(&self, world: &Communicator, other: &Self) -> Result<T> {
        let sum = self.zip(other, |&a, &b| a * b).sum(world);
        self.check_lengths(other).and(sum)
    }
}

impl Distributed<f64> {
    /// This rank's entries, so that each is on one rank only: rank 0 has the replicated ones.
    pub(super) fn owned(&self, world: &Communicator) -> Vec<f64> {
        self.local.iter().chain(self.replicated.iter().filter(|_| world.rank() == 0)).copied().collect()
    }

    /// The sum of the entries times their `weights`. An entry whose weight is zero may be infinite or NaN.
    pub(super) fn weighted_sum(&self, world: &Communicator, weights: &Self) -> Result<f64> {
        world.all_reduce(self.weighted(weights).owned(world).iter().sum(), Sum)
    }

    /// The terms of [`weighted_sum`](Self::weighted_sum).
    pub(super) fn weighted(&self, weights: &Self) -> Self {
        self.zip(weights, |x, &weight| if weight == 0.0 { 0.0 } else { x * weight })
    }
}

impl<V: Value> Recording<V> {
    /// Makes [`input`](Self::input)s of the local entries, and [`replicated_input`](Self::replicated_input)s of the others.
    pub fn distributed_input(&self, values: &Distributed<V>) -> Distributed<Real<V>> {
        Distributed { local: self.input(&values.local), replicated: self.replicated_input(&values.replicated) }
    }

    /// As [`adjoint_direction`](Self::adjoint_direction), with a type that generic code can see.
    pub(super) fn adjoint_row(&self, direction: usize, values: &[Real<V>]) -> Result<Vec<V>> {
        self.adjoint_direction(direction, values)
    }

    /// Sweeps the whole recording with one direction for each of the `weights` of `outputs`.
    pub(super) fn sweep_weighted(&self, outputs: &Distributed<Real<V>>, weights: &[Distributed<V>]) -> Result<()> {
        self.set_directions(weights.len());
        let seeded = weights.iter().enumerate().try_for_each(|(direction, weights)| {
            outputs.check_lengths(weights)?;
            self.seed_direction(direction, &outputs.local, &weights.local)
        });
        let seed = |index: usize| {
            let mut weights = weights.iter().map(|weights| weights.replicated[index]).enumerate();
            weights
                .try_for_each(|(direction, weight)| self.seed_direction(direction, &outputs.replicated[index], &weight))
        };
        self.sweep_replicated(&outputs.replicated, seed, seeded.err())
    }
}
