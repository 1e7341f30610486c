//! Gives the code of a refusal the standard class that it stands for.

use super::intercept::intercept;
use super::refusal::{class_of, has_refused};

intercept! {
    "MPI_Error_class", (code: c_int, class: *mut c_int), if has_refused(),
    |next| next(class_of(code).unwrap_or(code), class)
}
