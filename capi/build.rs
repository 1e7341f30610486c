//! Compiles the parts of the library that are written in C, and finds out which functions the MPI library has.

use std::path::PathBuf;
use std::{env, fs};

/// Each `cfg`, with a function that shows it.
const FEATURES: [(&str, &str); 3] = [
    ("has_large_counts", "MPI_Allreduce_c"),
    ("has_persistent_collectives", "MPI_Allreduce_init"),
    ("has_mpix_collectives", "MPIX_Allreduce_init"),
];

fn main() {
    let sources = ["src/cursor.c", "src/mpi/constants.c"];
    for path in sources.iter().chain(&["include/ampi.h", "include/ampi_mpi.h", "include/ampi/detail/shortcuts.h"]) {
        println!("cargo::rerun-if-changed={path}");
    }
    let library = build_probe_mpi::probe().expect("`mpi-sys` has found this library before");
    let mut build = cc::Build::new();
    match library.mpicc {
        Some(wrapper) => build.compiler(wrapper),
        None => build.includes(library.include_paths),
    };
    detect_features(build.clone());
    // This way to a thread-local needs no call of the loader, and still lets `dlopen` load the library.
    build.flag_if_supported("-mtls-dialect=gnu2");
    build.include("include").define("AMPI_DETAIL_IN_LIBRARY", None).files(sources).compile("ampi_c");
}

fn detect_features(mut build: cc::Build) {
    let probe = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("probe.c");
    fs::write(&probe, "#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n")
        .expect("cargo made the folder");
    let declarations = build.file(probe).expand();
    for (feature, function) in FEATURES {
        println!("cargo::rustc-check-cfg=cfg({feature})");
        if String::from_utf8_lossy(&declarations).contains(&format!(" P{function}(")) {
            println!("cargo::rustc-cfg={feature}");
        }
    }
}
