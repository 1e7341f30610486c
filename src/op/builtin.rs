//! The arithmetic, logical and bitwise ops.

use ampi_tape::hook::{Basic, Fold};
use ampi_tape::{Element, Number};

use mpi::traits::{AsRaw, Operation};

use super::definition::{Builtin, Op, has_bare_words};
use crate::ffi::{Native, op_for_rsmpi};

/// Open MPI 4 saturates sums of short integers in long buffers only, and MPICH 4 compares unsigned integers as signed.
const fn is_mishandled(op: Native, basic: Option<Basic>) -> bool {
    matches!(
        (op, basic),
        (Native::Sum | Native::Product, Some(Basic::I8 | Basic::U8 | Basic::I16 | Basic::U16))
            | (Native::Min | Native::Max, Some(Basic::U8 | Basic::U16 | Basic::U32 | Basic::U64))
    )
}

macro_rules! arithmetic_ops {
    ($($(#[$doc:meta])* $op:ident, compares: $compares:expr;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        impl<E: Number> Op<E> for $op {
            // The operands' order decides whose tangent wins a tie.
            const COMMUTATIVE: bool = !$compares;
            const BUILTIN: Option<Builtin<E>> = {
                assert!(!($compares && E::IS_COMPLEX), "complex numbers have no order");
                // MPI sees an element as a row of words. That suits a sum, but no product of tangents or complex parts.
                let acts_by_word = matches!(Native::$op, Native::Sum) || (has_bare_words(&E::SIGNATURE) && !E::IS_COMPLEX);
                Some(Builtin {
                    op: Native::$op,
                    is_native: acts_by_word && !is_mishandled(Native::$op, E::SIGNATURE.basic),
                    is_nan: if $compares { Some(E::has_nan) } else { None },
                })
            };

            #[inline]
            fn combine(left: E, right: E) -> E {
                E::fold_pair(Fold::$op, left, right)
            }
        }

        // SAFETY: the handle is a live op until MPI is finalized.
        #[allow(unsafe_code)]
        unsafe impl AsRaw for $op {
            type Raw = mpi::ffi::MPI_Op;

            fn as_raw(&self) -> Self::Raw {
                op_for_rsmpi(Fold::$op)
            }
        }

        /// In rsmpi's reductions, it takes the place of a `SystemOperation`, and works on `Real` and `Dual` too.
        impl Operation for $op {}
    )*};
}

arithmetic_ops! {
    /// The sum.
    #[doc(alias = "MPI_SUM")]
    Sum, compares: false;
    /// The product. Its adjoint does not divide, so factors may be zero.
    #[doc(alias = "MPI_PROD")]
    Product, compares: false;
    /// The least. In a tie the lowest rank gets the derivative. A NaN among `Real`s poisons the recording.
    #[doc(alias = "MPI_MIN")]
    Min, compares: true;
    /// The greatest. In a tie the lowest rank gets the derivative. A NaN among `Real`s poisons the recording.
    ///
    /// Complex numbers have no order:
    ///
    /// ```compile_fail,E0080
    /// ampi::testing::on_ranks(1, |world| Ok(world.all_reduce(ampi::complex::Complex::new(1.0, 2.0), ampi::Max).map(drop)?));
    /// ```
    #[doc(alias = "MPI_MAX")]
    Max, compares: true;
}

/// The later operand. With it, a window's fetch-and-op is a swap.
#[doc(alias = "MPI_REPLACE")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Replace;

impl<E: Element> Op<E> for Replace {
    const COMMUTATIVE: bool = false;

    fn combine(_: E, right: E) -> E {
        right
    }
}

macro_rules! bit_ops {
    ($types:tt: $($(#[$doc:meta])* $op:ident $symbol:tt;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        bit_ops!(@each $types $op $symbol);
    )*};
    (@each [$($element:ty),*] $op:ident $symbol:tt) => {$(
        impl Op<$element> for $op {
            const COMMUTATIVE: bool = true;
            const BUILTIN: Option<Builtin<$element>> = Some(Builtin { op: Native::$op, is_native: true, is_nan: None });

            fn combine(left: $element, right: $element) -> $element {
                left $symbol right
            }
        }
    )*};
}

bit_ops! { [bool]:
    /// Whether all are true.
    #[doc(alias = "MPI_LAND")]
    LogicalAnd &;
    /// Whether any is true.
    #[doc(alias = "MPI_LOR")]
    LogicalOr |;
    /// Whether an odd number are true.
    #[doc(alias = "MPI_LXOR")]
    LogicalXor ^;
}

bit_ops! { [i8, i16, i32, i64, isize, u8, u16, u32, u64, usize]:
    /// The bits that all have.
    #[doc(alias = "MPI_BAND")]
    BitAnd &;
    /// The bits that any has.
    #[doc(alias = "MPI_BOR")]
    BitOr |;
    /// The bits that an odd number have.
    #[doc(alias = "MPI_BXOR")]
    BitXor ^;
}
