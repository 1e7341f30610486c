//! A vector that is spread over the ranks.

use ampi_tape::{Real, Scalar, Shape, Structure, Value, hook};

use crate::error::Result;
use crate::{Communicator, Recording, Sum};

/// The inputs, outputs or derivatives of a driver. Saying which entries all ranks share keeps factors of P out.
///
/// ```
/// use ampi::Distributed;
/// # ampi::testing::on_ranks(3, |world| {
/// let x = Distributed { local: vec![1.0], replicated: vec![2.0] };
/// assert_eq!(x.dot(world, &x)?, 3.0 * 1.0 + 4.0);
/// # Ok(()) });
/// ```
#[derive(Clone, Debug, PartialEq, Structure)]
#[ampi(crate = ampi_tape)]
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

    /// A vector of these lengths, with the local entries first in `row`.
    pub(super) fn with_entries<U>(&self, mut row: Vec<U>) -> Distributed<U> {
        Distributed { replicated: row.split_off(self.local.len()), local: row }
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

impl<V: Value> Recording<V> {
    pub(super) fn distributed_input(&self, values: &Distributed<V>) -> Distributed<Real<V>> {
        Distributed { local: self.input(&values.local), replicated: self.replicated_input(&values.replicated) }
    }

    /// The adjoints of `values`, in a row.
    pub(super) fn adjoint_row<S: Shape<Scalar = Real<V>>>(&self, values: &S) -> Result<Vec<V>> {
        self.adjoint(&hook::flatten(values, |x| x))
    }

    /// Sweeps the whole recording with one direction for each of the `weights` of `outputs`.
    pub(super) fn sweep_weighted(&self, outputs: &Distributed<Real<V>>, weights: &[Distributed<V>]) -> Result<()> {
        self.set_directions(weights.len());
        let counted = if self.record.membership.rank == 0 { outputs.replicated.len() } else { 0 };
        let seeded = weights.iter().enumerate().try_for_each(|(direction, weights)| {
            self.seed_direction(direction, &outputs.local, &weights.local)?;
            self.seed_direction(direction, &outputs.replicated[..counted], &weights.replicated[..counted])
        });
        let replicated: Vec<f64> = outputs.replicated.iter().map(|output| output.value()).collect();
        self.sweep_range([self.record.start, self.position()], &replicated, seeded.err())
    }
}
