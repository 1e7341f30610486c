//! nalgebra's matrices and views, visited column by column.

use std::ops::Range;

use nalgebra::allocator::Allocator;
use nalgebra::{DefaultAllocator, Dim, Matrix, OMatrix, RawStorage, RawStorageMut, SMatrix};
use num_complex::Complex;

use crate::__lone_structure;
use crate::scalar::data::{Reader, Signature, Writer};
use crate::scalar::{Data, DataMut, Element, Scalar, Shape};

/// nalgebra bounds a matrix's entries, so they cannot be just any shape.
macro_rules! shape {
    ($entry:ty => $mapped:ty, |$item:ident, $f:ident| $map:expr) => {
        impl<E: Scalar, R: Dim, C: Dim, S: RawStorage<$entry, R, C>> Shape for Matrix<$entry, R, C, S>
        where
            DefaultAllocator: Allocator<R, C>,
        {
            type Scalar = E;
            type With<T: Scalar> = OMatrix<$mapped, R, C>;

            fn map_scalars<T: Scalar>(this: &Self, $f: &mut impl FnMut(E) -> T) -> OMatrix<$mapped, R, C> {
                let (rows, columns) = this.shape_generic();
                OMatrix::from_iterator_generic(rows, columns, this.iter().map(|$item| $map))
            }

            fn for_each_scalar(this: &Self, f: &mut impl FnMut(E)) {
                this.iter().for_each(|entry| <$entry>::for_each_scalar(entry, f));
            }
        }
    };
}

shape!(E => T, |entry, f| f(*entry));
shape!(Complex<E> => Complex<T>, |entry, f| Complex::map_scalars(entry, f));

#[allow(unsafe_code)]
impl<E: Element, R: Dim, C: Dim, S: RawStorage<E, R, C>> Data for Matrix<E, R, C, S> {
    type Item = E;

    fn count(this: &Self) -> usize {
        this.len()
    }

    fn as_slice(this: &Self) -> Option<&[E]> {
        // SAFETY: the storage has no gaps, so the slice holds just its own elements.
        is_dense(this).then(|| unsafe { this.data.as_slice_unchecked() })
    }

    fn for_each(this: &Self, range: Range<usize>, mut visit: impl FnMut(&E)) {
        range.for_each(|index| visit(&this[index]));
    }
}

#[allow(unsafe_code)]
impl<E: Element, R: Dim, C: Dim, S: RawStorageMut<E, R, C>> DataMut for Matrix<E, R, C, S> {
    fn as_mut_slice(this: &mut Self) -> Option<&mut [E]> {
        // SAFETY: as in `as_slice`.
        is_dense(this).then(|| unsafe { this.data.as_mut_slice_unchecked() })
    }

    fn for_each_mut(this: &mut Self, range: Range<usize>, mut visit: impl FnMut(&mut E)) {
        range.for_each(|index| visit(&mut this[index]));
    }
}

__lone_structure!([E: Element, const R: usize, const C: usize] SMatrix<E, R, C> []);

// SAFETY: the signature is that of the array of columns, which lies at the start of the matrix if it fills it.
#[allow(unsafe_code)]
unsafe impl<E: Element, const R: usize, const C: usize> Element for SMatrix<E, R, C> {
    const SIGNATURE: Signature = <[[E; R]; C]>::SIGNATURE;

    fn write_fields(this: &Self, writer: &mut impl Writer) {
        Element::write_fields(&this.data.0, writer);
    }

    fn read_fields(reader: &mut impl Reader) -> Self {
        Self::from_array_storage(nalgebra::ArrayStorage(Element::read_fields(reader)))
    }
}

/// Whether the columns lie one after another, without gaps.
fn is_dense<E, R: Dim, C: Dim, S: RawStorage<E, R, C>>(matrix: &Matrix<E, R, C, S>) -> bool {
    let (row_stride, column_stride) = matrix.strides();
    row_stride == 1 && (matrix.ncols() == 1 || column_stride == matrix.nrows())
}
