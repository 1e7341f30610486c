//! ndarray. Arrays and views of any strides are visited in logical order, the last index running fastest.

use std::ops::Range;

use ndarray::{Array, ArrayBase, ArrayRef, Dimension, ScalarOperand};

use crate::scalar::{Data, DataMut, Dual, Element, Real, Scalar, Shape, Value};

impl<V: Value, const N: usize> ScalarOperand for Dual<V, N> {}
impl<V: Value> ScalarOperand for Real<V> {}

macro_rules! array {
    ($array:ty, [$($readable:tt)*], [$($writable:tt)*]) => {
        impl<E: Shape, D: Dimension + 'static, $($readable)*> Shape for $array {
            type Scalar = E::Scalar;
            type With<T: Scalar> = Array<E::With<T>, D>;

            fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(E::Scalar) -> T) -> Self::With<T> {
                // The array's own `map` would follow the order of its memory.
                let items = this.iter().map(|item| E::map_scalars(item, f)).collect();
                Array::from_shape_vec(this.raw_dim(), items).expect("there is an item for every index")
            }

            fn for_each_scalar(this: &Self, f: &mut impl FnMut(E::Scalar)) {
                this.iter().for_each(|item| E::for_each_scalar(item, f));
            }
        }

        impl<E: Element, D: Dimension, $($readable)*> Data for $array {
            type Item = E;

            fn count(this: &Self) -> usize {
                this.len()
            }

            fn as_slice(this: &Self) -> Option<&[E]> {
                this.as_slice()
            }

            fn for_each(this: &Self, range: Range<usize>, mut visit: impl FnMut(&E)) {
                match range.len() {
                    1 => visit(&this[index_of(this.raw_dim(), range.start)]),
                    count => this.iter().skip(range.start).take(count).for_each(visit),
                }
            }
        }

        impl<E: Element, D: Dimension, $($writable)*> DataMut for $array {
            fn as_mut_slice(this: &mut Self) -> Option<&mut [E]> {
                this.as_slice_mut()
            }

            fn for_each_mut(this: &mut Self, range: Range<usize>, mut visit: impl FnMut(&mut E)) {
                match (range.len(), this.raw_dim()) {
                    (1, shape) => visit(&mut this[index_of(shape, range.start)]),
                    (count, _) => this.iter_mut().skip(range.start).take(count).for_each(visit),
                }
            }
        }
    };
}

array!(ArrayBase<S, D, E>, [S: ndarray::Data<Elem = E>], [S: ndarray::DataMut<Elem = E>]);
array!(ArrayRef<E, D>, [], []);

/// The index of the item at `position`. An indexed datatype asks for single items, and skipping to each with a strided
/// view's iterator would take quadratic time.
fn index_of<D: Dimension>(mut shape: D, mut position: usize) -> D {
    for axis in (0..shape.ndim()).rev() {
        (shape[axis], position) = (position % shape[axis], position / shape[axis]);
    }
    shape
}
