//! The error function and the gamma function, for every scalar and inside kernels.
//!
//! ```
//! use ampi_tape::{Dual, special};
//!
//! assert_eq!(special::gamma(5.0), 24.0);
//! assert_eq!(special::erf(Dual::variable(0.0)).tangent(), std::f64::consts::FRAC_2_SQRT_PI);
//! ```

use crate::scalar::{Arithmetic, Elementary, rules};

macro_rules! functions {
    ($($(#[$attribute:meta])* $name:ident = $value:path;)*) => {$(
        $(#[$attribute])*
        #[inline]
        pub fn $name<A: Arithmetic>(x: A) -> A {
            struct Function;

            impl Elementary<1> for Function {
                fn value(&self, [x]: [f64; 1]) -> f64 {
                    $value(x)
                }

                fn partials<A: Arithmetic>(&self, [x]: [A; 1], value: A) -> [A; 1] {
                    [rules::$name(x, value)]
                }
            }

            Function.at([x])
        }
    )*};
}

functions! {
    /// The error function.
    erf = libm::erf;
    /// `1 - erf(x)`, which stays accurate for large `x`.
    erfc = libm::erfc;
    /// The gamma function.
    #[doc(alias = "tgamma")]
    gamma = libm::tgamma;
    /// The logarithm of the gamma function's magnitude.
    #[doc(alias = "lgamma")]
    ln_gamma = libm::lgamma;
}
