//! The table of derivatives, for the functions of `<cmath>` that `ampi/scalar/math.hpp` does not inline.
//!
//! The tests compare the inlined ones with it too. These symbols are no part of the C interface.

use ampi::{Dual, special};

macro_rules! unary {
    ($($symbol:ident = $function:path;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(x: f64) -> f64 {
            $function(Dual::<f64>::variable(x)).tangent()
        }
    )*};
}

unary! {
    ampi_detail_partial_of_abs = Dual::abs;
    ampi_detail_partial_of_sqrt = Dual::sqrt;
    ampi_detail_partial_of_cbrt = Dual::cbrt;
    ampi_detail_partial_of_exp = Dual::exp;
    ampi_detail_partial_of_exp2 = Dual::exp2;
    ampi_detail_partial_of_expm1 = Dual::exp_m1;
    ampi_detail_partial_of_log = Dual::ln;
    ampi_detail_partial_of_log2 = Dual::log2;
    ampi_detail_partial_of_log10 = Dual::log10;
    ampi_detail_partial_of_log1p = Dual::ln_1p;
    ampi_detail_partial_of_sin = Dual::sin;
    ampi_detail_partial_of_cos = Dual::cos;
    ampi_detail_partial_of_tan = Dual::tan;
    ampi_detail_partial_of_asin = Dual::asin;
    ampi_detail_partial_of_acos = Dual::acos;
    ampi_detail_partial_of_atan = Dual::atan;
    ampi_detail_partial_of_sinh = Dual::sinh;
    ampi_detail_partial_of_cosh = Dual::cosh;
    ampi_detail_partial_of_tanh = Dual::tanh;
    ampi_detail_partial_of_asinh = Dual::asinh;
    ampi_detail_partial_of_acosh = Dual::acosh;
    ampi_detail_partial_of_atanh = Dual::atanh;
    ampi_detail_partial_of_erf = special::erf;
    ampi_detail_partial_of_erfc = special::erfc;
    ampi_detail_partial_of_tgamma = special::gamma;
    ampi_detail_partial_of_lgamma = special::ln_gamma;
}

#[repr(C)]
struct Partials {
    by_first: f64,
    by_second: f64,
}

macro_rules! binary {
    ($($symbol:ident = $function:path;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $symbol(first: f64, second: f64) -> Partials {
            let [by_first, by_second] = $function(Dual::new(first, [1.0, 0.0]), Dual::new(second, [0.0, 1.0])).tangents();
            Partials { by_first, by_second }
        }
    )*};
}

binary! {
    ampi_detail_partials_of_div = std::ops::Div::div;
    ampi_detail_partials_of_fmod = std::ops::Rem::rem;
    ampi_detail_partials_of_pow = Dual::powf;
    ampi_detail_partials_of_atan2 = Dual::atan2;
    ampi_detail_partials_of_hypot = Dual::hypot;
    ampi_detail_partials_of_copysign = Dual::copysign;
    ampi_detail_partials_of_fmin = Dual::min;
    ampi_detail_partials_of_fmax = Dual::max;
}
