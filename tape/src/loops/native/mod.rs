//! Machine code for a program, generated at run time. README.md, beside this file, explains how.

#[cfg(not(all(target_arch = "x86_64", unix)))]
mod absent;
mod wiring;
#[cfg(all(target_arch = "x86_64", unix))]
mod x86_64;

#[cfg(not(all(target_arch = "x86_64", unix)))]
pub use absent::Compiled;
pub use wiring::{Address, Stream, Wiring};
#[cfg(all(target_arch = "x86_64", unix))]
pub use x86_64::Compiled;
