//! The lists of elementary functions, from which each number type generates its methods.

/// Calls `$callback!` with the names of the differentiable functions of one argument. Each has a rule in `rules.rs`.
macro_rules! with_unary_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! {
            $($extra)* abs recip sqrt cbrt exp exp2 exp_m1 ln log2 log10 ln_1p sin cos tan asin acos atan
            sinh cosh tanh asinh acosh atanh fract to_degrees to_radians
        }
    };
}

/// Calls `$callback!` with the names of the differentiable functions of two arguments. Each has a rule in `rules.rs`.
macro_rules! with_binary_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! { $($extra)* powf hypot atan2 copysign }
    };
}

/// Calls `$callback!` with the names of the functions whose derivative is zero.
macro_rules! with_step_functions {
    ($callback:ident $(, $extra:tt)*) => {
        $callback! { $($extra)* floor ceil round trunc signum }
    };
}

pub(crate) use {with_binary_functions, with_step_functions, with_unary_functions};
