//! The elements that ampi's datatypes stand for, and MPI's ops on them.

use std::array::from_fn;
use std::ffi::c_int;
use std::sync::LazyLock;

use ampi::{Dual, Real, Scalar, Tape};
use ampi_tape::hook::poison_innermost;
use ampi_tape::hook::statements::innermost;

const WORD: usize = size_of::<f64>();

/// In the order of `AMPI_FORM_` in `ampi_mpi.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Scalar,
    /// A scalar and an `int`.
    Located,
    Complex,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Scalar, Self::Located, Self::Complex];
}

/// The ops of MPI that some element has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Sum,
    Prod,
    Min,
    Max,
    MinLoc,
    MaxLoc,
    Replace,
    /// `MPI_NO_OP`.
    Keep,
}

impl Op {
    pub const ALL: [Self; 8] =
        [Self::Sum, Self::Prod, Self::Min, Self::Max, Self::MinLoc, Self::MaxLoc, Self::Replace, Self::Keep];
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Element {
    /// 0 for a `Real`, and else a `Dual`'s.
    pub tangents: usize,
    pub form: Form,
}

impl Element {
    pub fn is_taped(self) -> bool {
        self.tangents == 0
    }

    pub fn scalar_bytes(self) -> usize {
        WORD * (1 + self.tangents.max(1))
    }

    /// The doubles and identifiers of its scalars.
    pub fn words(self) -> usize {
        self.scalar_offsets().count() * self.scalar_bytes() / WORD
    }

    /// Where its scalars lie.
    pub fn scalar_offsets(self) -> impl Iterator<Item = usize> {
        (0..1 + usize::from(self.form == Form::Complex)).map(move |part| part * self.scalar_bytes())
    }

    /// Without the padding at its end, which may be somebody else's memory.
    pub fn bytes(self) -> usize {
        match self.form {
            Form::Scalar => self.scalar_bytes(),
            Form::Located => self.scalar_bytes() + size_of::<c_int>(),
            Form::Complex => 2 * self.scalar_bytes(),
        }
    }

    pub fn extent(self) -> usize {
        self.bytes().next_multiple_of(WORD)
    }

    /// Whether MPI defines `op` for the same form of `double`s.
    pub fn has(self, op: Op) -> bool {
        match op {
            Op::Sum | Op::Prod => self.form != Form::Located,
            Op::Min | Op::Max => self.form == Form::Scalar,
            Op::MinLoc | Op::MaxLoc => self.form == Form::Located,
            Op::Replace | Op::Keep => true,
        }
    }

    /// The `Real`s of an element.
    ///
    /// # Safety
    /// There is such an element `at` this address, which need not be aligned, while the iterator is in use.
    pub unsafe fn reals(self, at: *const u8) -> impl Iterator<Item = Real> {
        // SAFETY: the caller's promise.
        self.scalar_offsets().filter(move |_| self.is_taped()).map(move |offset| unsafe { read(at, offset) })
    }

    /// # Safety
    /// There is such an element `at` this address.
    pub unsafe fn make_constant(self, at: *mut u8) {
        for offset in self.scalar_offsets().filter(|_| self.is_taped()) {
            // SAFETY: the caller's promise.
            unsafe { write(at, offset, Real::passive(read::<f64>(at, offset))) };
        }
    }

    /// Marks its constants as [`lost`].
    ///
    /// # Safety
    /// There is such an element `at` this address.
    pub unsafe fn mark_as_lost(self, at: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            for (offset, x) in self.scalar_offsets().zip(self.reals(at)).filter(|&(_, x)| id_of(x) == 0) {
                write(at, offset, lost(x.value()));
            }
        }
    }

    /// Sets `result` to `left op right`, for an op that the element [`has`](Self::has).
    ///
    /// # Safety
    /// Each address is that of such an element. The result may be one of the operands.
    pub unsafe fn combine(self, op: Op, left: *const u8, right: *const u8, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            let chosen = match op {
                Op::Sum | Op::Prod if self.form == Form::Complex => {
                    return self.compute::<2>(op, [left, right], result);
                }
                Op::Sum | Op::Prod => return self.compute::<1>(op, [left, right], result),
                Op::Replace => right,
                Op::Keep => left,
                _ if self.right_wins(op, left, right) => right,
                _ => left,
            };
            chosen.copy_to(result, self.bytes());
        }
    }

    /// A tie goes to the lower location, and then to the left, which is the lower rank.
    unsafe fn right_wins(self, op: Op, left: *const u8, right: *const u8) -> bool {
        // SAFETY: both are such elements.
        unsafe {
            let [ours, theirs] = [left, right].map(|at| read::<f64>(at, 0));
            if (ours.is_nan() || theirs.is_nan()) && self.reals(left).chain(self.reals(right)).any(Real::is_active) {
                poison_innermost(format!("an operand of `MPI_{}` is NaN", format!("{op:?}").to_uppercase()));
            }
            let location = |at| read::<c_int>(at, self.scalar_bytes());
            let beats = if matches!(op, Op::Min | Op::MinLoc) { theirs < ours } else { theirs > ours };
            beats || ours.is_nan() || (self.form == Form::Located && theirs == ours && location(right) < location(left))
        }
    }

    /// The sum or product of elements of `N` scalars.
    unsafe fn compute<const N: usize>(self, op: Op, operands: [*const u8; 2], result: *mut u8) {
        let offsets: [usize; N] = from_fn(|part| part * self.scalar_bytes());
        // SAFETY: all three are such elements.
        unsafe {
            if self.is_taped() {
                let operands = operands.map(|at| offsets.map(|offset| read::<Real>(at, offset)));
                let parts = match loses_derivatives(operands.into_iter().flatten()) {
                    true => sum_or_product(op, operands.map(|parts| parts.map(Real::value))).map(lost),
                    false => sum_or_product(op, operands),
                };
                return offsets.into_iter().zip(parts).for_each(|(offset, part)| write(result, offset, part));
            }
            let values = operands.map(|at| offsets.map(|offset| read::<f64>(at, offset)));
            for tangent in (1..=self.tangents).map(|index| index * WORD) {
                let dual = |side: usize, part: usize| {
                    Dual::<f64>::new(values[side][part], [read(operands[side], offsets[part] + tangent)])
                };
                let parts: [_; N] = sum_or_product(op, from_fn(|side| from_fn(|part| dual(side, part))));
                for (offset, part) in offsets.into_iter().zip(parts) {
                    write(result, offset, part.value());
                    write(result, offset + tangent, part.tangent());
                }
            }
        }
    }
}

fn id_of(x: Real) -> u64 {
    bytemuck::cast::<_, [u64; 2]>(x)[1]
}

/// Whether MPI has chosen a thread without a recording to combine `operands` that may be variables.
pub fn loses_derivatives(mut operands: impl Iterator<Item = Real>) -> bool {
    innermost().is_none() && operands.any(|x| id_of(x) != 0)
}

/// The result of such an op. Only the operands' owners know whether they were live, so it names a variable of this rank
/// that has ended. A recording that leaves this rank out refuses it, and to any other it is stale, as the operands were.
fn lost(value: f64) -> Real {
    static ENDED: LazyLock<u64> = LazyLock::new(|| id_of(Tape::<f64>::new().input(&0.0)));
    bytemuck::cast([value.to_bits(), *ENDED])
}

/// Of real numbers if `N` is 1, and of complex ones if it is 2.
fn sum_or_product<T: Scalar, const N: usize>(op: Op, [a, b]: [[T; N]; 2]) -> [T; N] {
    from_fn(|part| match (op, N, part) {
        (Op::Sum, ..) => a[part] + b[part],
        (_, 1, _) => a[0] * b[0],
        (_, _, 0) => a[0] * b[0] - a[N - 1] * b[N - 1],
        _ => a[0] * b[N - 1] + a[N - 1] * b[0],
    })
}

unsafe fn read<T>(at: *const u8, offset: usize) -> T {
    // SAFETY: the callers stay within an element, all of whose bits are valid.
    unsafe { at.add(offset).cast::<T>().read_unaligned() }
}

unsafe fn write<T>(at: *mut u8, offset: usize, value: T) {
    // SAFETY: the callers stay within an element.
    unsafe { at.add(offset).cast::<T>().write_unaligned(value) }
}
