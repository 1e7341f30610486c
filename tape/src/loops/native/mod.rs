//! Machine code for a program, generated at run time. There is a generator for x86-64 with AVX2.
//!
//! The program is [`lower`]ed to operations on vectors of four items. These get their [`registers`], and are
//! [`assemble`]d into a loop over the lines of a tile, which is [`executable`].

mod wiring;

pub use wiring::{Address, Stream, Wiring};

cfg_select! {
    all(target_arch = "x86_64", unix) => {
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
    }
    _ => {
        mod absent;

        pub use absent::Compiled;
    }
}
