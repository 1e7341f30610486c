//! Accumulates under a lock (MPI 3.1, section 11.5.3).

use std::collections::BTreeMap;
use std::ffi::c_int;

use ampi::mpi::ffi::{self, MPI_Aint, MPI_Datatype, MPI_Win};

use super::update::{Packed, Update, words};
use crate::mpi::constants::BYTE;
use crate::mpi::datatypes;
use crate::mpi::refusal::{Outcome, checked};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    Exclusive,
    /// A shared lock, which MPI may not have acquired yet.
    Requested,
    Shared,
}

/// The locks that the program holds on a window.
#[derive(Default)]
pub struct Locks {
    pub by_rank: BTreeMap<c_int, Lock>,
    pub is_on_all: bool,
}

impl Locks {
    pub fn on(&self, rank: c_int) -> Option<Lock> {
        self.by_rank.get(&rank).copied().or(self.is_on_all.then_some(Lock::Requested))
    }
}

/// A place in a window, as the program names it.
#[derive(Clone, Copy)]
pub struct Target {
    pub window: MPI_Win,
    pub rank: c_int,
    pub displacement: MPI_Aint,
    pub items: c_int,
    pub datatype: MPI_Datatype,
}

/// Runs `action` while no other origin's accumulate can touch the `rank`.
unsafe fn excluding_others<T>(hidden: MPI_Win, rank: c_int, action: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    let mut byte = 0_u8;
    // SAFETY: the hidden window has a byte on each rank, and the get is complete before `byte` ends.
    unsafe {
        checked(ffi::PMPI_Win_lock(ffi::MPI_LOCK_EXCLUSIVE as c_int, rank, 0, hidden))?;
        // MPI may put a lock off until an access needs it.
        checked(ffi::PMPI_Get((&raw mut byte).cast(), 1, BYTE, rank, 0, 1, BYTE, hidden))?;
        checked(ffi::PMPI_Win_flush(rank, hidden))?;
        let result = action();
        checked(ffi::PMPI_Win_unlock(rank, hidden)).and(result)
    }
}

/// Applies the update to the target's `count` elements, and gives what they were. One thread may do so at a time.
pub unsafe fn accumulate(update: Update, target: Target, count: c_int, lock: Lock, hidden: MPI_Win) -> Outcome<Packed> {
    let Target { window, rank, displacement, items, datatype } = target;
    let packed = datatypes::of(update.element)?;
    // SAFETY: the target is the program's, and each transfer is complete before its buffer is used or dropped.
    unsafe {
        let get = || {
            let mut found = vec![0_u64; count as usize * words(update.element)];
            checked(ffi::PMPI_Get(
                found.as_mut_ptr().cast(),
                count,
                packed,
                rank,
                displacement,
                items,
                datatype,
                window,
            ))?;
            checked(ffi::PMPI_Win_flush(rank, window)).map(|()| found)
        };
        let get_and_put = || {
            let old = get()?;
            if !update.operands.is_empty() {
                let mut new = old.clone();
                update.apply(&Vec::from_iter(new.chunks_mut(words(update.element)).map(|at| at.as_mut_ptr().cast())));
                checked(ffi::PMPI_Put(
                    new.as_ptr().cast(),
                    count,
                    packed,
                    rank,
                    displacement,
                    items,
                    datatype,
                    window,
                ))?;
                checked(ffi::PMPI_Win_flush(rank, window))?;
            }
            Ok(old)
        };
        if lock == Lock::Requested {
            // Waiting for the program's lock while we hold the hidden one could deadlock.
            get()?;
        }
        if lock == Lock::Exclusive { get_and_put() } else { excluding_others(hidden, rank, get_and_put) }
    }
}
