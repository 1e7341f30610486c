//! Structures of scalars, whose scalar can be swapped for another.

use super::{Dual, Real, Scalar, Value};

/// A structure of scalars of one type: a scalar; a slice, `Vec`, array, tuple, `Option`, `Box` or map of shapes; or a
/// type that is generic over its scalar and derives [`Shape`](derive@crate::Shape), `Element` or `Structure`.
///
/// Inputs, seeds, adjoints and gradients all keep the shape in which they were given.
///
/// ```
/// use ampi_tape::Tape;
///
/// let tape = Tape::new();
/// let inputs = tape.input(&(2.0, vec![3.0, 4.0]));
/// let (scale, x) = &inputs;
/// let gradient = tape.gradient(scale * (x[0] + x[1]))?;
/// assert_eq!(gradient.of(&inputs)?, (7.0, vec![2.0, 2.0]));
/// # Ok::<(), ampi_tape::Error>(())
/// ```
pub trait Shape {
    /// The type of the scalars.
    type Scalar: Scalar;

    /// The same structure, holding `T`s.
    type With<T: Scalar>: 'static;

    /// Builds the same structure from `f` of each scalar, in the order of [`for_each_scalar`](Self::for_each_scalar).
    fn map_scalars<T: Scalar>(this: &Self, f: &mut impl FnMut(Self::Scalar) -> T) -> Self::With<T>;

    /// Visits each scalar, always in the same order.
    fn for_each_scalar(this: &Self, f: &mut impl FnMut(Self::Scalar));
}

/// The plain numbers of `shape`, without their derivatives: a `State<f64>` from a `State<Real>`.
pub fn values<S: Shape + ?Sized>(shape: &S) -> S::With<f64> {
    S::map_scalars(shape, &mut Scalar::value)
}

/// `shape` as constants of any scalar: a `State<T>` from a `State<f64>`.
pub fn constants<T: Scalar, S: Shape<Scalar = f64> + ?Sized>(shape: &S) -> S::With<T> {
    S::map_scalars(shape, &mut T::constant)
}

/// `f` of each scalar of `shape`, in a row.
pub fn flatten<S: Shape + ?Sized, T>(shape: &S, mut f: impl FnMut(S::Scalar) -> T) -> Vec<T> {
    let mut row = Vec::with_capacity(count(shape));
    S::for_each_scalar(shape, &mut |x| row.push(f(x)));
    row
}

/// The structure of `shape`, holding the scalars of `row`.
pub(crate) fn refill<S: Shape + ?Sized, T: Scalar>(shape: &S, row: impl IntoIterator<Item = T>) -> S::With<T> {
    let mut row = row.into_iter();
    S::map_scalars(shape, &mut |_| row.next().expect("a `Shape` maps as many scalars as it visits"))
}

/// The number of scalars in `shape`.
pub(crate) fn count<S: Shape + ?Sized>(shape: &S) -> usize {
    let mut count = 0;
    S::for_each_scalar(shape, &mut |_| count += 1);
    count
}

macro_rules! shape {
    ([$($generics:tt)*] $shape:ty, $scalar:ty, $with:ty, |$this:ident, $f:ident| $map:expr, $for_each:expr) => {
        impl<$($generics)*> Shape for $shape {
            type Scalar = $scalar;
            type With<T: Scalar> = $with;

            #[inline]
            fn map_scalars<T: Scalar>($this: &Self, $f: &mut impl FnMut($scalar) -> T) -> $with {
                $map
            }

            #[inline]
            fn for_each_scalar($this: &Self, $f: &mut impl FnMut($scalar)) {
                $for_each
            }
        }
    };
    (scalar $generics:tt $scalar:ty) => {
        shape!($generics $scalar, Self, T, |this, f| f(*this), f(*this));
    };
    (pointer $shape:ty) => {
        shape!([S: Shape + ?Sized] $shape, S::Scalar, S::With<T>, |this, f| S::map_scalars(this, f), S::for_each_scalar(this, f));
    };
    (tuple $($field:ident $index:tt)*) => {
        shape!(
            [S: Shape, $($field: Shape<Scalar = S::Scalar>),*] (S, $($field),*),
            S::Scalar,
            (S::With<T>, $($field::With<T>),*),
            |this, f| (S::map_scalars(&this.0, f), $($field::map_scalars(&this.$index, f)),*),
            {
                S::for_each_scalar(&this.0, f);
                $($field::for_each_scalar(&this.$index, f);)*
            }
        );
    };
}

shape!(scalar [] f64);
shape!(scalar [V: Value, const N: usize] Dual<V, N>);
shape!(scalar [V: Value] Real<V>);
shape!(pointer & S);
shape!(pointer &mut S);
shape!(tuple);
shape!(tuple B 1);
shape!(tuple B 1 C 2);
shape!(tuple B 1 C 2 D 3);
shape!(tuple B 1 C 2 D 3 E 4);
shape!(tuple B 1 C 2 D 3 E 4 F 5);
