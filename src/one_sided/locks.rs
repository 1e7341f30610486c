//! One-sided access under locks, in which the target takes no part.
//!
//! So there is no message to record. The elements lie in MPI's window with their identifiers, and whoever uses one imports
//! it. MPI's accumulate takes no op of ours, so an accumulate is a get, the op and a put, under a second lock.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;

use ampi_tape::{Element, hook, is_paused};

use super::window::Window;
use crate::error::{At, Error, Result, Site, ensure};
use crate::ffi::{RawLock, RawWindow};
use crate::op::Op;
use crate::support::spans::{self, Activity};
use crate::wire::{blank, identifiers, read_whole, whole_size, write_whole};

/// Whether other ranks may hold a lock on the same target meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// They may hold shared ones. Accumulates are still atomic, but a put must not meet another access to its elements.
    #[doc(alias = "MPI_LOCK_SHARED")]
    Shared,
    /// They may not.
    #[doc(alias = "MPI_LOCK_EXCLUSIVE")]
    Exclusive,
}

impl<E: Element> Window<E> {
    /// Opens all ranks' elements to access under locks while `calls` runs. It is collective, but the locks are not.
    ///
    /// When it returns, all ranks' calls are done, and [`data`](Self::data) shows them. That holds also if `calls` fails.
    ///
    /// ```
    /// use ampi::{Lock, Product, Sum};
    /// # ampi::testing::on_ranks(3, |world| {
    /// let recording = world.record()?;
    /// let x = recording.input(&(world.rank() as f64 + 2.0));
    /// let (mut window, mut counter) = (world.window(vec![x])?, world.window(vec![0_u64])?);
    /// window.with_locks(|targets| targets.lock(0, Lock::Shared)?.accumulate(&[x], 0, Product))?;
    /// let ticket = counter.with_locks(|targets| targets.lock(0, Lock::Shared)?.fetch_and_op(1, 0, Sum))?;
    /// assert_eq!(world.all_reduce(ticket, Sum)?, 0 + 1 + 2);
    ///
    /// let share = if world.rank() == 0 { window.data()[0] } else { ampi::Real::ZERO };
    /// assert_eq!(recording.gradient_of_sum(share)?.of(&x)?, [48.0, 16.0, 12.0][world.rank()]);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn with_locks<T>(&mut self, calls: impl FnOnce(&LockTargets<E>) -> Result<T>) -> Result<T> {
        let (site, comm, rank) = (Site::here("with_locks"), &self.communicator, self.communicator.rank());
        let allocate =
            |bytes: usize| RawWindow::allocate(&comm.context.raw, self.sizes.iter().map(|size| size * bytes).collect());
        let open = || {
            let (data, guards) = (allocate(whole_size::<E>())?, allocate(0)?);
            data.lock(rank, true)?.put(&write_whole(&self.data, true), 0)?;
            comm.barrier()?;
            Ok::<_, Error>(LockTargets {
                data,
                guards,
                sizes: self.sizes.clone(),
                held: RefCell::default(),
                element: PhantomData,
            })
        };
        let targets = spans::during(Activity::Call, site, open).at(site)?;
        let result = calls(&targets);
        let close = || {
            ensure!(targets.held.borrow().is_empty(), InvalidState, "a lock was leaked");
            comm.barrier()?;
            let mut bytes = vec![0; self.data.len() * whole_size::<E>()];
            targets.data.lock(rank, false)?.get(&mut bytes, 0)?;
            read_whole(&bytes, &mut self.data, true);
            Ok(())
        };
        let closed = spans::during(Activity::Call, site, close).at(site);
        result.and_then(|result| closed.map(|()| result))
    }
}

/// All ranks' windows, while they are [open to locks](Window::with_locks).
pub struct LockTargets<E> {
    data: RawWindow,
    /// Its locks make accumulates atomic. A rank takes one only while it holds the target's, and no other meanwhile.
    guards: RawWindow,
    sizes: Vec<usize>,
    /// The ranks that this one has locked.
    held: RefCell<Vec<usize>>,
    element: PhantomData<E>,
}

impl<E: Element> LockTargets<E> {
    /// Waits for a lock on a rank's window, which may be this rank's own. It lasts until the result is dropped.
    ///
    /// To hold several exclusive locks at once, take them in the same order on all ranks.
    #[doc(alias = "MPI_Win_lock", alias = "MPI_Win_unlock")]
    #[track_caller]
    pub fn lock(&self, rank: usize, lock: Lock) -> Result<Locked<'_, E>> {
        let (site, ranks) = (Site::here("lock"), self.sizes.len());
        let attempt = || {
            ensure!(rank < ranks, InvalidArgument, "the target is rank {rank}, but the ranks are 0 to {}", ranks - 1);
            ensure!(!self.held.borrow().contains(&rank), InvalidState, "this rank holds a lock on rank {rank} already");
            let raw = self.data.lock(rank, lock == Lock::Exclusive)?;
            self.held.borrow_mut().push(rank);
            Ok(Locked { targets: self, raw, rank, lock })
        };
        spans::during(Activity::Wait, site, attempt).at(site)
    }
}

/// A lock on one rank's window. Each call names the element `at` which its run starts, and is complete when it returns.
///
/// What a [paused](crate::pause) rank gives or gets is constant. What is in the window keeps its derivative.
#[must_use = "the lock ends when it is dropped"]
pub struct Locked<'a, E> {
    targets: &'a LockTargets<E>,
    raw: RawLock<'a>,
    rank: usize,
    lock: Lock,
}

impl<E: Element> Locked<'_, E> {
    /// Fills `data` from the window.
    #[doc(alias = "MPI_Get")]
    #[track_caller]
    pub fn get(&self, data: &mut [E], at: usize) -> Result<()> {
        self.read(data, at, !is_paused()).at(Site::here("get"))
    }

    /// Writes `data` into the window.
    #[doc(alias = "MPI_Put")]
    #[track_caller]
    pub fn put(&self, data: &[E], at: usize) -> Result<()> {
        self.write(data, at, !is_paused()).at(Site::here("put"))
    }

    /// Combines the window's elements, on the left, with `data`, atomically.
    #[doc(alias = "MPI_Accumulate")]
    #[track_caller]
    pub fn accumulate<O: Op<E>>(&self, data: &[E], at: usize, _op: O) -> Result<()> {
        self.combine::<O>(data, at).map(drop).at(Site::here("accumulate"))
    }

    /// As [`accumulate`](Self::accumulate) for one element, and gives what was there before.
    #[doc(alias = "MPI_Fetch_and_op", alias = "MPI_Get_accumulate")]
    #[track_caller]
    pub fn fetch_and_op<O: Op<E>>(&self, value: E, at: usize, _op: O) -> Result<E> {
        Ok(as_seen_here(self.combine::<O>(&[value], at).at(Site::here("fetch_and_op"))?)[0])
    }

    /// Gives the elements as they were.
    fn combine<O: Op<E>>(&self, data: &[E], at: usize) -> Result<Vec<E>> {
        let _guard = (self.lock == Lock::Shared).then(|| self.targets.guards.lock(self.rank, true)).transpose()?;
        let (data, mut before) = (as_seen_here(data.to_vec()), vec![blank(); data.len()]);
        self.read(&mut before, at, true)?;
        let combine = || before.iter().zip(&data).map(|(&left, &right)| O::combine(left, right)).collect::<Vec<_>>();
        let after = match E::SIGNATURE.reals {
            0 => combine(),
            _ => hook::record_op(identifiers(&before).into_iter().chain(identifiers(&data)), combine),
        };
        self.write(&after, at, true).map(|()| before)
    }

    /// The byte at which a run of `count` elements starts.
    fn start(&self, at: usize, count: usize) -> Result<usize> {
        let (rank, end, size) = (self.rank, at.saturating_add(count), self.targets.sizes[self.rank]);
        ensure!(end <= size, InvalidArgument, "elements {at}..{end} do not lie in rank {rank}'s window of {size}");
        Ok(at * whole_size::<E>())
    }

    fn read(&self, data: &mut [E], at: usize, keeps_derivatives: bool) -> Result<()> {
        let (start, mut bytes) = (self.start(at, data.len())?, vec![0; data.len() * whole_size::<E>()]);
        self.raw.get(&mut bytes, start).map(|()| read_whole(&bytes, data, keeps_derivatives))
    }

    fn write(&self, data: &[E], at: usize, keeps_derivatives: bool) -> Result<()> {
        self.raw.put(&write_whole(data, keeps_derivatives), self.start(at, data.len())?)
    }
}

/// The elements, as constants if this rank is paused.
fn as_seen_here<E: Element>(mut elements: Vec<E>) -> Vec<E> {
    if is_paused() {
        read_whole(&write_whole(&elements, false), &mut elements, false);
    }
    elements
}

impl<E> Drop for Locked<'_, E> {
    fn drop(&mut self) {
        self.targets.held.borrow_mut().retain(|&rank| rank != self.rank);
    }
}

impl<E> fmt::Debug for LockTargets<E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "LockTargets({} ranks)", self.sizes.len())
    }
}

impl<E> fmt::Debug for Locked<'_, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Locked(rank {}, {:?})", self.rank, self.lock)
    }
}
