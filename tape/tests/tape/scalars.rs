//! The traits of the scalars, and shapes.

use ampi_tape::{Dual, Error, ErrorKind, Float, FloatConst, Gradient, Position, Real, Scalar, Statistics, Tape};
use approx::{assert_relative_eq, assert_relative_ne, assert_ulps_eq};
use num_traits::{NumCast, ToPrimitive};

use crate::modes::{assert_gradient, function};

/// Every form of every operator, on a concrete type.
macro_rules! all_operator_forms {
    ($x:expr) => {{
        let x = $x;
        let mut y = (&x + &x) + (x - &1.0) * (&3.0 * x) + (1.0 - &x) + 1.0 / x + 7.0 % (x + 1.0) - (-&x);
        y += &x;
        y -= 1.0;
        y *= x;
        y /= &2.0;
        y %= 100.0;
        y + (11.0 + x.powf(0.0) - x.max(1.0).min(1.0))
    }};
}

#[test]
#[allow(clippy::op_ref)]
fn operators_take_references_and_plain_numbers() {
    // Before the assignments y is 12.5 with the derivative 2 + 9 - 1 - 0.25 - 2 + 1 = 8.75.
    let (value, derivative) = (13.5 * 2.0 / 2.0 + 11.0, (9.75 * 2.0 + 13.5) / 2.0);
    let forward = all_operator_forms!(Dual::variable(2.0));
    assert_eq!((forward.value(), forward.tangent()), (value, derivative));
    let tape = Tape::new();
    let x = tape.input(&2.0);
    let y = all_operator_forms!(x);
    assert_eq!((y.value(), tape.gradient(y).unwrap().of(&x).unwrap()), (value, derivative));
}

#[test]
fn sums_and_products() {
    let f = function!(|x, y, z| [x, y, z].iter().product::<T>() + [x, y].into_iter().sum::<T>());
    assert_gradient(&f, [2.0, 0.0, 5.0], [1.0, 11.0, 0.0], "a product with a zero factor");
    let empty = function!(|x| [x; 0].iter().sum::<T>() * [x; 0].iter().product::<T>());
    assert_gradient(&empty, [1.0], [0.0], "the empty sum");
}

#[test]
fn scalar_code_can_call_float_code() {
    fn circle<F: Float + FloatConst>(radius: F) -> F {
        F::PI() * radius.powi(2) * F::from(radius).unwrap() / F::from(2).unwrap()
    }
    assert_gradient(&function!(|r| circle(r)), [2.0], [6.0 * std::f64::consts::PI], "`NumCast` from `Self`");
}

#[test]
fn comparisons_and_text_show_the_value_alone() {
    fn check<T: Scalar + approx::UlpsEq + approx::RelativeEq>(x: T) {
        assert!(x == T::constant(1.5) && x == 1.5 && x > 1.0 && x <= T::constant(1.5) && !x.is_zero());
        assert_eq!(x.partial_cmp(&T::nan()), None);
        assert_eq!(format!("{x} {x:>6.2} {x:e}"), "1.5   1.50 1.5e0");
        assert_eq!((x.to_i32(), x.to_f32(), T::from_usize(3)), (Some(1), Some(1.5), Some(x * 2.0)));
        assert_relative_eq!(x, T::constant(1.5 + f64::EPSILON));
        assert_ulps_eq!(x, T::constant(1.5 + 2.0 * f64::EPSILON));
        assert_relative_ne!(x, T::constant(1.5001));
    }
    check(Dual::new(1.5, [7.0, 8.0]));
    check(Tape::new().input(&1.5));
}

#[test]
fn a_cast_keeps_what_derivatives_it_can() {
    let x = Dual::variable(2.0);
    assert_eq!(<Real<Dual> as NumCast>::from(x).unwrap().primal().tangent(), 1.0);
}

#[test]
fn strict_mode_reports_a_cast_that_drops_a_derivative() {
    let stale = Tape::new().input(&1.0);
    let tape = Tape::new();
    tape.set_strict(true);
    let x = tape.input(&2.5);
    let harmless = (x.value(), x.floor().to_usize(), stale.to_f64(), <Real as NumCast>::from(x));
    assert_eq!(harmless, (2.5, Some(2), Some(1.0), Some(x)));
    tape.check().unwrap();
    assert_eq!(<f64 as NumCast>::from(x), Some(2.5));
    let error = tape.gradient(x).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DroppedDerivative);
    assert!(error.to_string().contains("2.5"), "{error}");
}

#[test]
fn gradients_have_the_shape_of_the_inputs() {
    let tape = Tape::new();
    let inputs = tape.input(&(Box::new(1.0), &[[2.0, 3.0], [4.0, 5.0]][..], Some(vec![6.0]), None::<f64>));
    let (a, rows, extra, _) = &inputs;
    let y = **a * rows[1][0] + rows[0][1] * extra.as_ref().unwrap()[0];
    let expected = (Box::new(4.0), vec![[0.0, 6.0], [1.0, 0.0]], Some(vec![3.0]), None);
    assert_eq!(tape.gradient(y).unwrap().of(&inputs).unwrap(), expected);
}

#[test]
fn what_may_cross_threads() {
    fn shared<T: Send + Sync + Clone + 'static>() {}
    shared::<(Real, Real<Dual>, Dual<f64, 3>, Gradient, Position, Statistics, Error)>();
    assert_eq!((size_of::<Real>(), size_of::<Dual>(), size_of::<Real<Dual>>()), (16, 16, 24));
}

/// The call is ambiguous, and so does not compile, if one of the guards is `Send` or `Sync`.
#[test]
fn guards_stay_on_their_thread() {
    trait Local<Why> {
        fn pin() {}
    }
    impl<T> Local<()> for T {}
    impl<T: Send> Local<u8> for T {}
    impl<T: Sync> Local<u16> for T {}
    <Tape>::pin();
    ampi_tape::Paused::pin();
    ampi_tape::Region::pin();
}
