//! Cargo wants a build script beside `links`, which keeps a second copy of the tape out of a program.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
