//! One accumulate's op and operands, apart from where they are applied.

use std::ffi::c_void;
use std::sync::Arc;

use ampi_tape::hook::record_op;
use ampi_tape::hook::statements::join_standing_invitation;

use crate::mpi::element::{Element, Op};
use crate::mpi::layout::{Layout, address};
use crate::mpi::ops::{forbid_in_preaccumulation, is_paused};

/// Elements side by side. They are kept as words, so that they are aligned.
pub type Packed = Vec<u64>;

pub fn words(element: Element) -> usize {
    element.extent() / size_of::<u64>()
}

/// A buffer of the program's, made of one kind of element.
pub struct Buffer {
    pub start: *mut c_void,
    pub items: usize,
    pub layout: Arc<Layout>,
}

impl Buffer {
    pub fn count(&self) -> usize {
        self.layout.runs(self.items).map(|run| run.count).sum()
    }

    /// What a paused rank contributes is constant.
    pub unsafe fn pack(&self, element: Element) -> Packed {
        let (mut packed, is_paused) = (vec![0; self.count() * words(element)], is_paused());
        for ((offset, _), room) in self.layout.elements(self.items).zip(packed.chunks_mut(words(element))) {
            // SAFETY: both places have room for the element.
            unsafe {
                address(self.start, offset).copy_to(room.as_mut_ptr().cast(), element.bytes());
                if is_paused {
                    element.make_constant(room.as_mut_ptr().cast());
                }
            }
        }
        packed
    }

    /// So is what it gets.
    pub unsafe fn unpack(&self, element: Element, packed: &[u64]) {
        let is_paused = is_paused();
        for ((offset, _), found) in self.layout.elements(self.items).zip(packed.chunks(words(element))) {
            // SAFETY: both places have room for the element.
            unsafe {
                address(self.start, offset).copy_from(found.as_ptr().cast(), element.bytes());
                if is_paused {
                    element.make_constant(address(self.start, offset));
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Update<'a> {
    pub op: Op,
    pub element: Element,
    pub operands: &'a [u64],
}

impl Update<'_> {
    /// Combines each target with its operand. In a tie the target stays.
    ///
    /// # Safety
    /// Each target is such an element.
    pub unsafe fn apply(self, targets: &[*mut u8]) {
        let Self { op, element, operands } = self;
        let pairs = || targets.iter().zip(operands.chunks(words(element)).map(|operand| operand.as_ptr().cast::<u8>()));
        join_standing_invitation();
        // SAFETY: the caller's promise.
        unsafe {
            record_op(
                pairs().flat_map(|(&target, operand)| element.reals(target).chain(element.reals(operand))),
                || {
                    if element.is_taped() {
                        forbid_in_preaccumulation(|| "an accumulate");
                    }
                    pairs().for_each(|(&target, operand)| element.combine(op, target, operand, target));
                },
            );
        }
    }
}
