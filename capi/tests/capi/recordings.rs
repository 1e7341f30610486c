//! Recordings and drivers in C++, with and without threads.

use std::fs;
use std::process::Command;

use crate::harness::{PACKAGE, Program, succeed};

fn passes_on_one_and_three_threads(source: &str) {
    let program = Program::compile(source, &["-fopenmp"]);
    for threads in ["1", "3"] {
        program.on(3).env("OMP_NUM_THREADS", threads).succeeds();
    }
}

#[test]
fn seeds_positions_stops_preaccumulations_and_statistics_cover_all_threads() {
    passes_on_one_and_three_threads("recordings.cpp");
}

#[test]
fn drivers_give_the_gradient_of_a_complex_step() {
    passes_on_one_and_three_threads("drivers.cpp");
}

#[test]
fn headers_of_another_version_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    succeed(Command::new("cp").arg("-R").arg(PACKAGE.join("include/.")).arg(folder.path()));
    let header = folder.path().join("ampi.h");
    let text = fs::read_to_string(&header).unwrap();
    fs::write(header, text.replace("#define AMPI_ABI_VERSION ", "#define AMPI_ABI_VERSION 1 + ")).unwrap();
    Program::compile("other_version.cpp", &["-I", folder.path().to_str().unwrap(), "-fopenmp"]).on(1).succeeds();
}
