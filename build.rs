//! Compiles the few lines of C that reach what MPI defines only as macros.

fn main() {
    println!("cargo::rerun-if-changed=src/ffi/shim.c");
    let library = build_probe_mpi::probe().expect("`mpi-sys` has found this library before");
    let mut build = cc::Build::new();
    match library.mpicc {
        Some(wrapper) => build.compiler(wrapper),
        None => build.includes(library.include_paths),
    };
    build.file("src/ffi/shim.c").compile("ampi_shim");
}
