//! [`Data`] for the standard containers, and for an element that stands alone.

use std::ops::Range;

use super::{Data, DataMut, Element};

/// Implements `Data` and `DataMut` for a type that can be seen as a slice.
#[doc(hidden)]
#[macro_export]
macro_rules! __contiguous_data {
    ([$($generics:tt)*] $container:ty [$($bounds:tt)*], $item:ty, $view:expr, $view_mut:expr) => {
        impl<$($generics)*> $crate::Data for $container where $($bounds)* {
            type Item = $item;

            #[inline]
            fn count(this: &Self) -> usize {
                <[$item]>::len($view(this))
            }

            #[inline]
            fn as_slice(this: &Self) -> ::core::option::Option<&[$item]> {
                ::core::option::Option::Some($view(this))
            }

            #[inline]
            fn for_each(this: &Self, range: ::core::ops::Range<usize>, visit: impl FnMut(&$item)) {
                $view(this)[range].iter().for_each(visit);
            }
        }

        impl<$($generics)*> $crate::DataMut for $container where $($bounds)* {
            #[inline]
            fn as_mut_slice(this: &mut Self) -> ::core::option::Option<&mut [$item]> {
                ::core::option::Option::Some($view_mut(this))
            }

            #[inline]
            fn for_each_mut(this: &mut Self, range: ::core::ops::Range<usize>, visit: impl FnMut(&mut $item)) {
                $view_mut(this)[range].iter_mut().for_each(visit);
            }
        }
    };
}

/// Implements `Data` and `DataMut` for an element, as a sequence of one, and `Structure` unless it has its own.
#[doc(hidden)]
#[macro_export]
macro_rules! __lone_data {
    ([$($generics:tt)*] $element:ty [$($bounds:tt)*]) => {
        $crate::__lone_structure!([$($generics)*] $element [$($bounds)*]);
        $crate::__lone_data!(own structure [$($generics)*] $element [$($bounds)*]);
    };
    (own structure [$($generics:tt)*] $element:ty [$($bounds:tt)*]) => {
        $crate::__contiguous_data!(
            [$($generics)*] $element [$($bounds)*], Self, ::core::slice::from_ref, ::core::slice::from_mut
        );
    };
}

__contiguous_data!([E: Element] [E] [], E, std::convert::identity::<&[E]>, std::convert::identity::<&mut [E]>);
__contiguous_data!([E: Element, const N: usize] [E; N] [], E, <[E; N]>::as_slice, <[E; N]>::as_mut_slice);
__contiguous_data!([E: Element] Vec<E> [], E, Vec::as_slice, Vec::as_mut_slice);

/// Lets a pointer stand for the data behind it.
macro_rules! pointer_data {
    (read: $($pointer:ty),*) => {$(
        impl<D: Data + ?Sized> Data for $pointer {
            type Item = D::Item;

            fn count(this: &Self) -> usize {
                D::count(this)
            }

            fn as_slice(this: &Self) -> Option<&[D::Item]> {
                D::as_slice(this)
            }

            fn for_each(this: &Self, range: Range<usize>, visit: impl FnMut(&D::Item)) {
                D::for_each(this, range, visit);
            }
        }
    )*};
    (write: $($pointer:ty),*) => {$(
        impl<D: DataMut + ?Sized> DataMut for $pointer {
            fn as_mut_slice(this: &mut Self) -> Option<&mut [D::Item]> {
                D::as_mut_slice(this)
            }

            fn for_each_mut(this: &mut Self, range: Range<usize>, visit: impl FnMut(&mut D::Item)) {
                D::for_each_mut(this, range, visit);
            }

            fn repeated_position(this: &Self) -> Option<usize> {
                D::repeated_position(this)
            }
        }
    )*};
}

pointer_data!(read: &D, &mut D, Box<D>, std::rc::Rc<D>, std::sync::Arc<D>);
pointer_data!(write: &mut D, Box<D>);
