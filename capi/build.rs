//! Compiles the parts of the library that are written in C.

fn main() {
    let sources = ["src/cursor.c"];
    for path in sources.iter().chain(&["include/ampi.h"]) {
        println!("cargo::rerun-if-changed={path}");
    }
    let library = build_probe_mpi::probe().expect("`mpi-sys` has found this library before");
    let mut build = cc::Build::new();
    match library.mpicc {
        Some(wrapper) => build.compiler(wrapper),
        None => build.includes(library.include_paths),
    };
    build.include("include").files(sources).compile("ampi_c");
}
