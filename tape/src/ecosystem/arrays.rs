//! ndarray. Arrays and views of any strides are visited in logical order, the last index running fastest.

use std::ops::Range;

use ndarray::{Array, ArrayBase, ArrayRef, Dimension, ScalarOperand};

use crate::{Data, DataMut, Dual, Element, Real, Scalar, Shape, Value};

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

            fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&E)) {
                this.iter().skip(range.start).take(range.len()).for_each(visit);
            }
        }

        impl<E: Element, D: Dimension, $($writable)*> DataMut for $array {
            fn as_mut_slice(this: &mut Self) -> Option<&mut [E]> {
                this.as_slice_mut()
            }

            fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut E)) {
                this.iter_mut().skip(range.start).take(range.len()).for_each(visit);
            }
        }
    };
}

array!(ArrayBase<S, D, E>, [S: ndarray::Data<Elem = E>], [S: ndarray::DataMut<Elem = E>]);
array!(ArrayRef<E, D>, [], []);
