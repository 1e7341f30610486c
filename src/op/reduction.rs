//! An op with its types erased: what MPI runs, and which adjoint rule goes with it.

use std::marker::PhantomData;

use ampi_tape::Element;

use super::definition::Op;
use crate::adjoint::{Replay, Rule};
use crate::error::Result;
use crate::ffi::{Combine, Native, RawOp};
use crate::wire::{Packer, Unpacker};

/// An op on one type of element.
#[derive(Clone, Copy)]
pub(crate) struct Reduction {
    type_name: &'static str,
    native: Option<Native>,
    is_sum: bool,
    callback: fn() -> Result<RawOp>,
    replay: Replay,
    first_nan: fn(&[u8]) -> Option<usize>,
}

impl Reduction {
    pub fn of<E: Element, O: Op<E>>(_: O) -> Self {
        Self {
            type_name: std::any::type_name::<O>(),
            native: O::BUILTIN.filter(|builtin| builtin.is_native).map(|builtin| builtin.op),
            is_sum: O::BUILTIN.is_some_and(|builtin| builtin.op == Native::Sum),
            callback: RawOp::calling::<Callback<E, O>>,
            replay: Replay { item: const { &E::SIGNATURE }, combine: combine::<E, O> },
            first_nan: first_nan::<E, O>,
        }
    }

    /// The op's type, without its path.
    pub fn name(&self) -> &'static str {
        // Every recorded reduction calls this, and searching bytes is quicker than searching a `str`.
        let bytes = self.type_name.as_bytes();
        let path = bytes.split(|&byte| byte == b'<').next().unwrap_or_default();
        &self.type_name[path.iter().rposition(|&byte| byte == b':').map_or(0, |colon| colon + 1)..]
    }

    pub fn raw(&self) -> Result<RawOp> {
        self.native.map_or_else(self.callback, |op| Ok(RawOp::native(op, self.replay.item.basic)))
    }

    /// The adjoint rule. `knows_result` says that every rank gets the whole result, as in an all-reduce. Each rank can
    /// then tell whether its operand is the extreme, and no operands need to be gathered to replay the op.
    pub fn rule(&self, knows_result: bool) -> Rule {
        match self.native {
            _ if self.is_sum => Rule::Sum,
            Some(Native::Min | Native::Max) if knows_result => Rule::FirstWinner,
            _ => Rule::Replay(self.replay),
        }
    }

    /// The first packed item that holds a NaN, if the op compares. MPI's result would then depend on its algorithm.
    pub fn first_nan(&self, operand: &[u8]) -> Option<usize> {
        (self.first_nan)(operand)
    }
}

fn combine<E: Element, O: Op<E>>(
    items: usize,
    left: &mut Unpacker<'_>,
    right: &mut Unpacker<'_>,
    result: &mut Packer<'_>,
) {
    for _ in 0..items {
        E::write_fields(&O::combine(E::read_fields(left), E::read_fields(right)), result);
    }
}

fn first_nan<E: Element, O: Op<E>>(operand: &[u8]) -> Option<usize> {
    let is_nan = O::BUILTIN?.is_nan?;
    let items = || {
        operand
            .chunks_exact(E::SIGNATURE.bytes.max(1))
            .map(|item| is_nan(&E::read_fields(&mut Unpacker::new(item, None))))
    };
    // Without an early exit, the usual case runs in SIMD lanes.
    items().fold(false, |any, is_nan| any | is_nan).then(|| items().position(|is_nan| is_nan))?
}

struct Callback<E, O>(PhantomData<(E, O)>);

impl<E: Element, O: Op<E>> Combine for Callback<E, O> {
    const ITEM_BYTES: usize = E::SIGNATURE.bytes;
    /// The sweep replays the op in rank order. A user's op such as a maximum commutes in its value, but at a tie the
    /// order decides who gets the derivative. So MPI is told to keep rank order too (MPI 3.1, section 5.9.5).
    const COMMUTATIVE: bool = O::COMMUTATIVE && (O::BUILTIN.is_some() || !E::SIGNATURE.has_derivatives());

    fn combine(left: &[u8], right: &mut [u8]) {
        let mut no_slots = Vec::new();
        for (left, right) in left.chunks_exact(Self::ITEM_BYTES).zip(right.chunks_exact_mut(Self::ITEM_BYTES)) {
            let [left, own] = [left, &*right].map(|item| E::read_fields(&mut Unpacker::new(item, None)));
            E::write_fields(&O::combine(left, own), &mut Packer::new(right, &mut no_slots));
        }
    }
}
