//! The generator for x86-64 with AVX2.

mod assemble;
mod executable;
mod frame;
mod lower;
mod pinned;
mod registers;
mod stores;
mod vector;
mod writer;

pub use executable::Compiled;
