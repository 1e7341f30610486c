//! Extremes with their locations.

use ampi_tape::hook::{Basic, Reader, Signature, Writer};
use ampi_tape::{__lone_data, Element, Number};

use super::definition::{Builtin, Op, has_bare_words};
use crate::ffi::Native;

/// A value and where it is: a rank, a cell's global index, or whatever else is ordered.
///
/// ```
/// use ampi::{Located, MaxLoc};
/// # ampi::testing::on_ranks(3, |world| {
/// let own = Located { value: [1.0, 5.0, 5.0][world.rank()], location: 100 - world.rank() };
/// assert_eq!(world.all_reduce(own, MaxLoc)?, Located { value: 5.0, location: 98 });
/// # Ok(()) });
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Located<T, L = usize> {
    /// What is compared.
    pub value: T,
    /// What is reported with it.
    pub location: L,
}

impl<T: Element, L: Element> Located<T, L> {
    /// Whether it travels as `MPI_DOUBLE_INT`, which ends in four bytes of padding.
    const IS_DOUBLE_INT: bool =
        matches!((T::SIGNATURE.basic, L::SIGNATURE.basic), (Some(Basic::F64), Some(Basic::I32)))
            && T::SIGNATURE.bytes + L::SIGNATURE.bytes == 12;
}

__lone_data!([T: Element, L: Element] Located<T, L> []);

// SAFETY: the signature lists what is written, with the true offsets. The padding gets an impossible offset, so MPI
// never writes straight into such a pair.
#[allow(unsafe_code)]
unsafe impl<T: Element, L: Element> Element for Located<T, L> {
    const SIGNATURE: Signature = {
        let pair = Signature::EMPTY
            .field::<T>(std::mem::offset_of!(Self, value))
            .field::<L>(std::mem::offset_of!(Self, location));
        if Self::IS_DOUBLE_INT { pair.field::<u32>(usize::MAX) } else { pair }
    };

    fn write_fields(this: &Self, writer: &mut impl Writer) {
        T::write_fields(&this.value, writer);
        L::write_fields(&this.location, writer);
        if Self::IS_DOUBLE_INT {
            writer.plain(0_u32);
        }
    }

    fn read_fields(reader: &mut impl Reader) -> Self {
        let located = Self { value: T::read_fields(reader), location: L::read_fields(reader) };
        if Self::IS_DOUBLE_INT {
            reader.plain::<u32>();
        }
        located
    }
}

macro_rules! located_ops {
    ($($(#[$doc:meta])* $op:ident, beats: $beats:tt;)*) => {$(
        $(#[$doc])*
        ///
        /// In a tie the lowest location wins, and gets the derivative; among equal locations, the lowest rank.
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $op;

        impl<T: Number + PartialOrd, L: Element + Ord> Op<Located<T, L>> for $op {
            const COMMUTATIVE: bool = false;
            const BUILTIN: Option<Builtin<Located<T, L>>> = Some(Builtin {
                op: Native::$op,
                is_native: Located::<T, L>::IS_DOUBLE_INT && has_bare_words(&T::SIGNATURE),
                is_nan: Some(|this| T::has_nan(&this.value)),
            });

            fn combine(left: Located<T, L>, right: Located<T, L>) -> Located<T, L> {
                let wins_tie = right.value == left.value && right.location < left.location;
                if right.value $beats left.value || wins_tie || T::has_nan(&left.value) { right } else { left }
            }
        }
    )*};
}

located_ops! {
    /// The least value, with its location.
    #[doc(alias = "MPI_MINLOC")]
    MinLoc, beats: <;
    /// The greatest value, with its location.
    #[doc(alias = "MPI_MAXLOC")]
    MaxLoc, beats: >;
}
