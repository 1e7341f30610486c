//! Structures of scalars, whose scalar can be swapped for another.

use super::{Dual, Real, Scalar, Value};
use crate::engine::any_field::AnyField;

/// A structure of scalars of one type: a scalar; a [`Field`](crate::Field); a slice, `Vec`, array, tuple, `Option`, `Box`
/// or map of shapes; or a type that is generic over its scalar and derives [`Shape`](derive@crate::Shape), `Element` or
/// `Structure`.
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

    /// As `map_scalars`, but each field goes to `fields` as a whole, if that is given.
    #[doc(hidden)]
    #[inline]
    fn map_leaves<T: Scalar>(
        this: &Self,
        f: &mut impl FnMut(Self::Scalar) -> T,
        _fields: &mut FieldMap<'_>,
    ) -> Self::With<T> {
        Self::map_scalars(this, f)
    }

    /// As `for_each_scalar`, but each field goes to `fields` as a whole, if that is given.
    #[doc(hidden)]
    #[inline]
    fn for_each_leaf(this: &Self, f: &mut impl FnMut(Self::Scalar), _fields: &mut FieldVisit<'_>) {
        Self::for_each_scalar(this, f);
    }
}

/// What becomes of each field of a shape.
pub type FieldMap<'a> = Option<&'a mut dyn FnMut(AnyField) -> AnyField>;
/// What sees each field of a shape.
pub type FieldVisit<'a> = Option<&'a mut dyn FnMut(AnyField)>;

/// The plain numbers of `shape`, without their derivatives: a `State<f64>` from a `State<Real>`.
pub fn values<S: Shape + ?Sized>(shape: &S) -> S::With<f64> {
    S::map_leaves(shape, &mut Scalar::value, &mut Some(&mut AnyField::passive))
}

/// `shape` as constants of any scalar: a `State<T>` from a `State<f64>`.
pub fn constants<T: Scalar, S: Shape<Scalar = f64> + ?Sized>(shape: &S) -> S::With<T> {
    S::map_leaves(shape, &mut T::constant, &mut Some(&mut AnyField::passive))
}

/// The scalars and the fields of a shape, each in their order.
#[derive(Clone)]
pub struct Leaves<T, F = AnyField> {
    /// Those outside the fields.
    pub scalars: Vec<T>,
    /// The fields, or something for each.
    pub fields: Vec<F>,
}

impl<T, F> Default for Leaves<T, F> {
    fn default() -> Self {
        Self { scalars: Vec::new(), fields: Vec::new() }
    }
}

impl<T> Leaves<T> {
    /// The leaves of `shape`. The fields are shared.
    pub fn of<S: Shape<Scalar = T> + ?Sized>(shape: &S) -> Self {
        Self::mapped(shape, |x| x)
    }

    /// As [`of`](Self::of), with `f` of each scalar.
    pub fn mapped<S: Shape + ?Sized>(shape: &S, mut f: impl FnMut(S::Scalar) -> T) -> Self {
        let (mut scalars, mut fields) = (Vec::with_capacity(count(shape)), Vec::new());
        S::for_each_leaf(shape, &mut |x| scalars.push(f(x)), &mut Some(&mut |field| fields.push(field)));
        Self { scalars, fields }
    }

    /// The structure of `shape`, holding these leaves.
    pub fn into_shape<S: Shape + ?Sized>(self, shape: &S) -> S::With<T>
    where
        T: Scalar,
    {
        const ENOUGH: &str = "a `Shape` maps as many scalars as it visits";
        let (mut scalars, mut fields) = (self.scalars.into_iter(), self.fields.into_iter());
        S::map_leaves(shape, &mut |_| scalars.next().expect(ENOUGH), &mut Some(&mut |_| fields.next().expect(ENOUGH)))
    }
}

/// The number of scalars in `shape`, outside its fields.
pub(crate) fn count<S: Shape + ?Sized>(shape: &S) -> usize {
    let mut count = 0;
    S::for_each_leaf(shape, &mut |_| count += 1, &mut Some(&mut drop));
    count
}

/// The methods of a `Shape`, from how it maps and visits its leaves.
#[doc(hidden)]
#[macro_export]
macro_rules! __shape_methods {
    ($scalar:ty, |$this:ident, $f:ident, $fields:ident| $map:expr, $for_each:expr) => {
        #[inline]
        fn map_scalars<__Other: $crate::__derive::Scalar>(
            $this: &Self,
            $f: &mut impl ::core::ops::FnMut($scalar) -> __Other,
        ) -> <Self as $crate::__derive::Shape>::With<__Other> {
            <Self as $crate::__derive::Shape>::map_leaves($this, $f, &mut ::core::option::Option::None)
        }

        #[inline]
        fn for_each_scalar($this: &Self, $f: &mut impl ::core::ops::FnMut($scalar)) {
            <Self as $crate::__derive::Shape>::for_each_leaf($this, $f, &mut ::core::option::Option::None);
        }

        #[inline]
        fn map_leaves<__Other: $crate::__derive::Scalar>(
            $this: &Self,
            $f: &mut impl ::core::ops::FnMut($scalar) -> __Other,
            $fields: &mut $crate::__derive::FieldMap<'_>,
        ) -> <Self as $crate::__derive::Shape>::With<__Other> {
            $map
        }

        #[inline]
        fn for_each_leaf(
            $this: &Self,
            $f: &mut impl ::core::ops::FnMut($scalar),
            $fields: &mut $crate::__derive::FieldVisit<'_>,
        ) {
            $for_each
        }
    };
}

macro_rules! shape {
    ([$($generics:tt)*] $shape:ty, $scalar:ty, $with:ty, $($methods:tt)*) => {
        impl<$($generics)*> Shape for $shape {
            type Scalar = $scalar;
            type With<T: Scalar> = $with;

            __shape_methods!($scalar, $($methods)*);
        }
    };
    (scalar $generics:tt $scalar:ty) => {
        shape!($generics $scalar, Self, T, |this, f, _fields| f(*this), f(*this));
    };
    (pointer $shape:ty) => {
        shape!(
            [S: Shape + ?Sized] $shape,
            S::Scalar,
            S::With<T>,
            |this, f, fields| S::map_leaves(this, f, fields),
            S::for_each_leaf(this, f, fields)
        );
    };
    (tuple $($field:ident $index:tt)*) => {
        shape!(
            [S: Shape, $($field: Shape<Scalar = S::Scalar>),*] (S, $($field),*),
            S::Scalar,
            (S::With<T>, $($field::With<T>),*),
            |this, f, fields| (S::map_leaves(&this.0, f, fields), $($field::map_leaves(&this.$index, f, fields)),*),
            {
                S::for_each_leaf(&this.0, f, fields);
                $($field::for_each_leaf(&this.$index, f, fields);)*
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
