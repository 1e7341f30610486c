//! Users' own elementary functions.

use super::{Arithmetic, Private};

/// A function of `N` numbers that is given by its value and its partial derivatives.
///
/// It then works with every scalar, at every order and inside kernels.
///
/// ```
/// use ampi_tape::{Arithmetic, Dual, Elementary};
///
/// struct Softplus;
///
/// impl Elementary<1> for Softplus {
///     fn value(&self, [x]: [f64; 1]) -> f64 {
///         x.max(0.0) + (-x.abs()).exp().ln_1p()
///     }
///
///     fn partials<A: Arithmetic>(&self, _x: [A; 1], value: A) -> [A; 1] {
///         [-(-value).exp_m1()]
///     }
/// }
///
/// assert!((Softplus.at([Dual::variable(0.0)]).tangent() - 0.5).abs() < 1e-15);
/// ```
pub trait Elementary<const N: usize> {
    /// The value on plain numbers.
    fn value(&self, x: [f64; N]) -> f64;

    /// The partial derivatives at `x`, where the function has `value`.
    ///
    /// Higher derivatives come from differentiating this. It may call other elementary functions, and read tables
    /// through [`Arithmetic::look_up`].
    fn partials<A: Arithmetic>(&self, x: [A; N], value: A) -> [A; N];

    /// Applies the function, with derivatives.
    #[inline]
    fn at<A: Arithmetic>(&self, x: [A; N]) -> A
    where
        Self: Sized,
    {
        A::elementary(self, x, Private)
    }
}
