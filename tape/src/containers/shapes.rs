//! The standard containers as shapes.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use crate::__shape_methods;
use crate::scalar::{Scalar, Shape};

/// Holds items of one type, in an order that equal containers share.
pub trait Container {
    /// What it holds.
    type Item;
    /// The same container, holding `U`s.
    type Of<U>;

    /// The items, in order.
    fn items(this: &Self) -> impl Iterator<Item = &Self::Item>;

    /// The same container, holding `f` of each item, in order.
    fn map_items<U>(this: &Self, f: impl FnMut(&Self::Item) -> U) -> Self::Of<U>;
}

/// A hash map's entries by key. Its own order differs between equal maps, which would swap their derivatives.
pub(crate) fn sorted<'a, K: Ord + 'a, V>(
    entries: impl IntoIterator<Item = (&'a K, V)>,
) -> std::vec::IntoIter<(&'a K, V)> {
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_unstable_by_key(|&(key, _)| key);
    entries.into_iter()
}

macro_rules! container {
    ([$($generics:tt)*] $container:ty => $of:ty, |$this:ident, $f:ident| $items:expr, $map:expr) => {
        impl<S, $($generics)*> Container for $container {
            type Item = S;
            type Of<U> = $of;

            #[inline]
            fn items($this: &Self) -> impl Iterator<Item = &S> {
                $items
            }

            #[inline]
            fn map_items<U>($this: &Self, mut $f: impl FnMut(&S) -> U) -> $of {
                let $f = &mut $f;
                $map
            }
        }

        impl<S: Shape, $($generics)*> Shape for $container {
            type Scalar = S::Scalar;
            type With<T: Scalar> = <Self as Container>::Of<S::With<T>>;

            __shape_methods!(
                S::Scalar,
                |this, f, fields| Self::map_items(this, |item| S::map_leaves(item, f, fields)),
                Self::items(this).for_each(|item| S::for_each_leaf(item, f, fields))
            );
        }
    };
}

container!([] [S] => Vec<U>, |this, f| this.iter(), this.iter().map(f).collect());
container!([] Vec<S> => Vec<U>, |this, f| this.iter(), this.iter().map(f).collect());
container!([] VecDeque<S> => VecDeque<U>, |this, f| this.iter(), this.iter().map(f).collect());
container!([] Box<[S]> => Box<[U]>, |this, f| this.iter(), this.iter().map(f).collect());
container!([const N: usize] [S; N] => [U; N], |this, f| this.iter(), std::array::from_fn(|index| f(&this[index])));
container!([] Option<S> => Option<U>, |this, f| this.iter(), this.as_ref().map(f));
container!([] Box<S> => Box<U>, |this, f| std::iter::once(&**this), Box::new(f(this)));
container!([] PhantomData<S> => PhantomData<U>, |_this, _f| std::iter::empty(), PhantomData);
container!(
    [K: Clone + Ord + 'static] BTreeMap<K, S> => BTreeMap<K, U>,
    |this, f| this.values(),
    this.iter().map(|(key, item)| (key.clone(), f(item))).collect()
);
container!(
    [K: Clone + Ord + Hash + 'static, H: BuildHasher + Default + 'static] HashMap<K, S, H> => HashMap<K, U, H>,
    |this, f| sorted(this).map(|(_, item)| item),
    sorted(this).map(|(key, item)| (key.clone(), f(item))).collect()
);
