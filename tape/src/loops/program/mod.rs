//! A kernel's adjoint, derived ahead of the sweep.
//!
//! The kernel is [`trace`]d once into a [`graph`], which is then extended by its [`adjoint`]. What the active inputs'
//! adjoints need of it is put in order as a straight-line [`Program`], which the [`machine`] runs on many items at once.

mod adjoint;
mod graph;
pub mod machine;
mod schedule;
mod traced;

pub use graph::LoadSource;
pub use machine::LANES;
pub use schedule::Program;
pub use traced::{KernelGraph, trace};
#[cfg(all(target_arch = "x86_64", unix))]
pub use {
    graph::{Operation, Unary},
    schedule::{Instruction, Register},
};
