//! Logs what users' own functions and tables give while a loop runs.
//!
//! Those functions may borrow, so the tape cannot keep them for the sweep. It keeps their results instead, in the order
//! in which the kernel calls them. [Tracing](super::program) numbers them in the same order.

use std::array::from_fn;
use std::cell::RefCell;
use std::ops::Neg;

use super::body::LoopBody;
use crate::scalar::function_names::{with_binary_functions, with_step_functions, with_unary_functions};
use crate::scalar::{Arithmetic, Elementary, Private, Value, numbers, operator, sealed};

thread_local! {
    /// A stack, since a user's function may run loops itself: each evaluation removes only the words that it pushed.
    static LOG: RefCell<Vec<f64>> = const { RefCell::new(Vec::new()) };
}

/// Evaluates `kernel`, and fills `log`.
pub fn evaluate<K: LoopBody + ?Sized, V: Value>(kernel: &K, input: K::Input<V>, log: &mut [f64]) -> K::Output<V> {
    let start = LOG.with_borrow(Vec::len);
    let output = kernel.compute::<Logging<V>>(numbers::convert(&input, Logging));
    LOG.with_borrow_mut(|words| {
        assert!(words.len() == start + log.len(), "a kernel must do the same each time it is called");
        log.copy_from_slice(&words[start..]);
        words.truncate(start);
    });
    numbers::convert(&output, |x: Logging<V>| x.0)
}

fn log<V: Value>(values: &[V]) {
    LOG.with_borrow_mut(|words| words.extend_from_slice(bytemuck::cast_slice(values)));
}

/// A number that computes as `V` does, and logs the results of users' own functions.
#[derive(Clone, Copy)]
struct Logging<V>(V);

operator!([V: Value] Logging<V>, Add add AddAssign add_assign, |a, b| Self(a.0 + b.0), Self(a.0 + b));
operator!([V: Value] Logging<V>, Sub sub SubAssign sub_assign, |a, b| Self(a.0 - b.0), Self(a.0 - b));
operator!([V: Value] Logging<V>, Mul mul MulAssign mul_assign, |a, b| Self(a.0 * b.0), Self(a.0 * b));
operator!([V: Value] Logging<V>, Div div DivAssign div_assign, |a, b| Self(a.0 / b.0), Self(a.0 / b));

impl<V: Value> Neg for Logging<V> {
    type Output = Self;

    fn neg(self) -> Self {
        Self(-self.0)
    }
}

macro_rules! functions {
    (unary $($name:ident)*) => {$(
        fn $name(self) -> Self {
            Self(Arithmetic::$name(self.0))
        }
    )*};
    (binary $($name:ident)*) => {$(
        fn $name(self, other: Self) -> Self {
            Self(Arithmetic::$name(self.0, other.0))
        }
    )*};
    (comparisons $($name:ident)*) => {$(
        fn $name(self, other: Self) -> bool {
            self.0.$name(other.0)
        }
    )*};
}

impl<V: Value> sealed::Arithmetic for Logging<V> {}

impl<V: Value> Arithmetic for Logging<V> {
    type Mask = bool;

    fn constant(value: f64) -> Self {
        Self(Arithmetic::constant(value))
    }

    fn select(mask: bool, if_true: Self, if_false: Self) -> Self {
        if mask { if_true } else { if_false }
    }

    fn look_up<const N: usize, const M: usize>(x: [Self; N], table: impl Fn([f64; N]) -> [f64; M]) -> [Self; M] {
        let found = V::look_up(x.map(|x| x.0), table);
        log(&found);
        found.map(Self)
    }

    fn elementary<const N: usize>(function: &impl Elementary<N>, x: [Self; N], _: Private) -> Self {
        let x = from_fn(|i| x[i].0);
        let value = function.at(x);
        let partials = function.partials(x, value);
        log(&[value]);
        log(&partials);
        Self(value)
    }

    fn powi(self, n: i32) -> Self {
        Self(Arithmetic::powi(self.0, n))
    }

    functions!(comparisons less less_equal equal);
    functions!(binary min max);
    with_unary_functions!(functions, unary);
    with_step_functions!(functions, unary);
    with_binary_functions!(functions, binary);
}
