//! How a sweep reaches the adjoints, in one direction and in several.

#![allow(unsafe_code)]

use super::entry::PREVIOUS;
use super::partial::Partial;

/// The adjoints, and how far down the sweep has come in them.
pub trait Directions<V: Partial>: Copy {
    /// It must be [moved](Self::move_to) before use.
    fn new(first: *mut V, count: usize) -> Self;

    fn count(self) -> usize;

    /// The adjoint of `slot` in direction `k`.
    fn at(self, slot: usize, k: usize) -> *mut V;

    /// The sweep has passed this slot and all above it.
    fn slot(self) -> usize;

    /// It must also be called when others have changed the adjoints.
    ///
    /// # Safety
    /// The adjoints must hold all slots before `slot`.
    unsafe fn move_to(&mut self, slot: usize);

    /// Steps back over an entry of one output, and adds `shares` of that output's adjoint to the operands at these
    /// `offsets`.
    ///
    /// # Safety
    /// The operands must have slots.
    unsafe fn pass<const N: usize>(&mut self, offsets: [isize; N], shares: impl Fn(V) -> [V; N]);
}

#[derive(Clone, Copy)]
pub struct Narrow<V> {
    first: *mut V,
    /// The adjoint of the next entry's output, and a copy of it.
    own: *mut V,
    adjoint: V,
}

#[derive(Clone, Copy)]
pub struct Wide<V> {
    first: *mut V,
    count: usize,
    slot: usize,
}

impl<V: Partial> Directions<V> for Narrow<V> {
    #[inline(always)]
    fn new(first: *mut V, _: usize) -> Self {
        Self { first, own: first, adjoint: V::zeroed() }
    }

    #[inline(always)]
    fn count(self) -> usize {
        1
    }

    #[inline(always)]
    fn at(self, slot: usize, _: usize) -> *mut V {
        self.first.wrapping_add(slot)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        (self.own.addr() - self.first.addr()) / size_of::<V>() + 1
    }

    #[inline(always)]
    unsafe fn move_to(&mut self, slot: usize) {
        self.own = self.at(slot - 1, 0);
        // SAFETY: passed on to the caller.
        self.adjoint = unsafe { *self.own };
    }

    /// An operand is often the result of the entry before. Its adjoint then goes on in a register, as a way through
    /// memory would stall that entry.
    #[inline(always)]
    unsafe fn pass<const N: usize>(&mut self, offsets: [isize; N], shares: impl Fn(V) -> [V; N]) {
        let (own, shares) = (self.own, shares(self.adjoint));
        let add = |i: usize| {
            // SAFETY: passed on to the caller.
            let adjoint = unsafe { &mut *own.offset(offsets[i]) };
            *adjoint += shares[i];
            *adjoint
        };
        self.own = own.wrapping_sub(1);
        self.adjoint = if N == 2 && offsets[N - 1] == PREVIOUS {
            add(0);
            add(N - 1)
        } else {
            if N == 2 {
                add(N - 1);
            }
            let first = add(0);
            // SAFETY: as above.
            if offsets[0] == PREVIOUS { first } else { unsafe { self.own.read_volatile() } }
        };
    }
}

impl<V: Partial> Directions<V> for Wide<V> {
    #[inline(always)]
    fn new(first: *mut V, count: usize) -> Self {
        Self { first, count, slot: 0 }
    }

    #[inline(always)]
    fn count(self) -> usize {
        self.count
    }

    #[inline(always)]
    fn at(self, slot: usize, k: usize) -> *mut V {
        self.first.wrapping_add(slot * self.count + k)
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.slot
    }

    #[inline(always)]
    unsafe fn move_to(&mut self, slot: usize) {
        self.slot = slot;
    }

    #[inline(always)]
    unsafe fn pass<const N: usize>(&mut self, offsets: [isize; N], shares: impl Fn(V) -> [V; N]) {
        self.slot -= 1;
        for k in 0..self.count {
            // SAFETY: passed on to the caller.
            unsafe {
                for (offset, share) in offsets.into_iter().zip(shares(*self.at(self.slot, k))) {
                    *self.at(self.slot.wrapping_add_signed(offset), k) += share;
                }
            }
        }
    }
}
