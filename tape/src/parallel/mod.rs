//! Recording and sweeping on rayon's threads: any rayon code in a [`scope`], or a [`map`] and a [`reduce`].
//!
//! The latter's items are cut into chunks, whose size depends only on their number. Results and adjoints are combined in the
//! chunks' order. So values and derivatives have the same bits on any number of threads. The closures may use any variable of
//! the caller, but cannot communicate or call an [external function](crate::external).
//!
//! ```
//! use ampi_tape::{Tape, parallel};
//!
//! let tape = Tape::new();
//! let (scale, x) = tape.input(&(2.0, vec![3.0; 1000]));
//! let scaled = parallel::map(x.len(), |i| scale * x[i]);
//! let sum = parallel::reduce(x.len(), |i| scaled[i] * x[i], |a, b| a + b).expect("there are items");
//! assert_eq!(tape.gradient(sum)?.of(&(scale, x[0]))?, (9000.0, 12.0));
//! # Ok::<(), ampi_tape::Error>(())
//! ```

mod chunk;
mod entry;
mod scope;

use std::ops::Range;

use rayon::prelude::*;

use self::chunk::{CallerState, ChunkResults, Items};
pub use self::scope::scope;
use crate::engine::stack::hidden_from_stolen_jobs;
use crate::scalar::{Private, Scalar, Shape};

/// A map has at least this many chunks if it has as many items, so that many threads have work.
const CHUNKS: usize = 128;
/// A chunk has at most this many items, so that its adjoints stay in the cache.
const MOST_ITEMS: usize = 512;

/// `item(0)` to `item(count - 1)`, computed in parallel. Each is a scalar or another [`Shape`].
///
/// Only the results keep their derivatives. A value that leaves `item` in another way, say through a `Mutex`, is
/// stale.
pub fn map<T, S>(count: usize, item: impl Fn(usize) -> S + Sync) -> Vec<S>
where
    T: Scalar,
    S: Shape<Scalar = T, With<T> = S> + Send,
{
    if !T::mode(Private).is_taped {
        return hidden_from_stolen_jobs(|| (0..count).into_par_iter().map(&item).collect());
    }
    in_chunks(count, &|items| items.map(&item).collect())
}

/// Combines `item(0)` to `item(count - 1)` in parallel, or gives `None` if there are none.
///
/// `combine` must be associative, up to rounding. Its operands always come in the items' order.
pub fn reduce<T, S>(count: usize, item: impl Fn(usize) -> S + Sync, combine: impl Fn(S, S) -> S + Sync) -> Option<S>
where
    T: Scalar,
    S: Shape<Scalar = T, With<T> = S> + Send,
{
    in_chunks(count, &|items| items.map(&item).reduce(&combine).into_iter().collect()).into_iter().reduce(&combine)
}

fn chunks(count: usize) -> impl IndexedParallelIterator<Item = Range<usize>> {
    let size = count.div_ceil(CHUNKS).clamp(1, MOST_ITEMS);
    (0..count.div_ceil(size)).into_par_iter().map(move |chunk| chunk * size..count.min((chunk + 1) * size))
}

/// The results of `work` on all chunks, in order.
/// It is a `dyn`, so that rayon's machinery is not compiled again for each closure.
fn in_chunks<T, S>(count: usize, work: &(dyn Fn(Items<'_>) -> Vec<S> + Sync)) -> Vec<S>
where
    T: Scalar,
    S: Shape<Scalar = T, With<T> = S> + Send,
{
    if !T::mode(Private).is_taped {
        return hidden_from_stolen_jobs(|| {
            chunks(count).flat_map_iter(|range| work(Items::new(range, None))).collect()
        });
    }
    let caller = CallerState::current::<T::Untaped>();
    let (results, recordings): (Vec<_>, Vec<_>) =
        hidden_from_stolen_jobs(|| chunks(count).map(|range| caller.record(range, work)).unzip());
    let mut variables = entry::append::<T::Untaped>(recordings);
    let mut all = Vec::with_capacity(results.iter().map(ChunkResults::len).sum());
    for results in results {
        all.extend(results.renumbered(|value| variables.next_scalar(value)));
    }
    all
}
