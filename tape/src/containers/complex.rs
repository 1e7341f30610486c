//! A complex number as an element, a shape and a number of reductions: its real part, then its imaginary part.

use std::mem::offset_of;

use num_complex::Complex;
use num_traits::Float;

use crate::__lone_data;
use crate::scalar::data::{Fold, Reader, SealedNumber, Signature, Writer};
use crate::scalar::{Element, Number, Scalar, Shape};

impl<S: Scalar> Shape for Complex<S> {
    type Scalar = S;
    type With<T: Scalar> = Complex<T>;

    #[inline]
    fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(S) -> T) -> Complex<T> {
        Complex::new(f(this.re), f(this.im))
    }

    #[inline]
    fn for_each_scalar(this: &Self, f: &mut impl FnMut(S)) {
        f(this.re);
        f(this.im);
    }
}

__lone_data!([E: Element] Complex<E> []);

// SAFETY: the signature lists the two fields that are written, with their true offsets.
#[allow(unsafe_code)]
unsafe impl<E: Element> Element for Complex<E> {
    const SIGNATURE: Signature = Signature::EMPTY.field::<E>(offset_of!(Self, re)).field::<E>(offset_of!(Self, im));

    #[inline]
    fn write_fields(this: &Self, writer: &mut impl Writer) {
        E::write_fields(&this.re, writer);
        E::write_fields(&this.im, writer);
    }

    #[inline]
    fn read_fields(reader: &mut impl Reader) -> Self {
        Self::new(E::read_fields(reader), E::read_fields(reader))
    }
}

impl<E: Number + Float> SealedNumber for Complex<E> {}

impl<E: Number + Float> Number for Complex<E> {
    const IS_COMPLEX: bool = true;

    #[inline]
    fn fold_pair(fold: Fold, left: Self, right: Self) -> Self {
        match fold {
            Fold::Sum => left + right,
            Fold::Product => left * right,
            Fold::Min | Fold::Max => unreachable!("`Min` and `Max` of complex numbers do not compile"),
        }
    }

    #[inline]
    fn has_nan(this: &Self) -> bool {
        this.re.is_nan() || this.im.is_nan()
    }
}
