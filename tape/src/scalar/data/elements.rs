//! [`Element`] for numbers, arrays and tuples.

#![allow(unsafe_code)]

use std::marker::PhantomData;

use bytemuck::Pod;

use super::{Basic, DataMut, Signature};
use crate::__lone_data;
use crate::scalar::{Dual, Real, Structure, Value};

/// A value of fixed size that can be sent: a number, a `bool`, a scalar, an array or tuple of elements, or a struct
/// with [`#[derive(Element)]`](derive@crate::Element).
///
/// ```
/// use ampi_tape::{Element, Tape};
///
/// #[derive(Element, Clone, Copy, Debug, PartialEq)]
/// # #[ampi(crate = ampi_tape)]
/// struct Particle<T> {
///     id: u32,
///     position: [T; 2],
/// }
///
/// let tape = Tape::new();
/// let particle = tape.input(&Particle { id: 7, position: [2.0, 3.0] });
/// let gradient = tape.gradient(particle.position[0] * particle.position[1])?;
/// assert_eq!(gradient.of(&particle)?, Particle { id: 7, position: [3.0, 2.0] });
/// # Ok::<(), ampi_tape::Error>(())
/// ```
///
/// # Safety
/// Implement it with the derive only. MPI writes straight into an element whose signature allows that.
#[diagnostic::on_unimplemented(note = "a struct becomes sendable with `#[derive(ampi::Element)]`")]
pub unsafe trait Element: DataMut + Structure + Copy + Send + Sync + 'static {
    #[doc(hidden)]
    const SIGNATURE: Signature;

    #[doc(hidden)]
    fn write_fields(this: &Self, writer: &mut impl Writer);

    #[doc(hidden)]
    fn read_fields(reader: &mut impl Reader) -> Self;
}

/// Takes an element apart.
pub trait Writer {
    /// Takes a field that has no identifier.
    fn plain<P: Pod>(&mut self, field: P);
    /// Takes a `Real`.
    fn real<V: Value>(&mut self, field: Real<V>);
}

/// Supplies the fields of an element.
pub trait Reader {
    /// The next field, which has no identifier.
    fn plain<P: Pod>(&mut self) -> P;
    /// The next field, a `Real`.
    fn real<V: Value>(&mut self) -> Real<V>;
}

macro_rules! element {
    ([$($generics:tt)*] $element:ty, $signature:expr, |$this:ident, $writer:ident| $write:expr, |$reader:ident| $read:expr) => {
        // SAFETY: each use lists the fields that it writes, with their true offsets.
        unsafe impl<$($generics)*> Element for $element {
            const SIGNATURE: Signature = $signature;

            #[inline]
            fn write_fields($this: &Self, $writer: &mut impl Writer) {
                $write
            }

            #[inline]
            fn read_fields($reader: &mut impl Reader) -> Self {
                $read
            }
        }
    };
}

macro_rules! numbers {
    ($($number:ty: $basic:expr),*) => {$(
        __lone_data!([] $number []);
        element!([] $number, Signature::plain($basic), |this, writer| writer.plain(*this), |reader| reader.plain());
    )*};
}

numbers!(i8: Basic::I8, i16: Basic::I16, i32: Basic::I32, i64: Basic::I64, f32: Basic::F32);
numbers!(u8: Basic::U8, u16: Basic::U16, u32: Basic::U32, u64: Basic::U64, f64: Basic::F64);
numbers!(isize: if isize::BITS == 64 { Basic::I64 } else { Basic::I32 });
numbers!(usize: if usize::BITS == 64 { Basic::U64 } else { Basic::U32 });

__lone_data!([] bool []);
element!(
    [] bool,
    Signature::plain(Basic::Bool).validated(),
    |this, writer| writer.plain(u8::from(*this)),
    |reader| reader.plain::<u8>() != 0
);

__lone_data!([V: Value, const N: usize] Dual<V, N> []);
element!(
    [V: Value, const N: usize] Dual<V, N>,
    V::SIGNATURE.dual(N),
    |this, writer| writer.plain(*this),
    |reader| reader.plain()
);

__lone_data!([V: Value] Real<V> []);
element!([V: Value] Real<V>, V::SIGNATURE.real(), |this, writer| writer.real(*this), |reader| reader.real());

element!(
    [E: Element, const N: usize] [E; N],
    Signature::EMPTY.field::<E>(0).repeated(N),
    |this, writer| this.iter().for_each(|item| E::write_fields(item, writer)),
    |reader| std::array::from_fn(|_| E::read_fields(reader))
);

__lone_data!([] () []);
element!([](), Signature::EMPTY, |_this, _writer| (), |_reader| ());

__lone_data!([T: Send + Sync + 'static] PhantomData<T> []);
element!([T: Send + Sync + 'static] PhantomData<T>, Signature::EMPTY, |_this, _writer| (), |_reader| PhantomData);

macro_rules! tuples {
    ($(($($field:ident $index:tt),*))*) => {$(
        __lone_data!(own structure [$($field: Element),*] ($($field,)*) []);
        element!(
            [$($field: Element),*] ($($field,)*),
            Signature::EMPTY$(.field::<$field>(std::mem::offset_of!(Self, $index)))*,
            |this, writer| { $($field::write_fields(&this.$index, writer);)* },
            |reader| ($($field::read_fields(reader),)*)
        );
    )*};
}

tuples!((A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4) (A 0, B 1, C 2, D 3, E 4, F 5));
