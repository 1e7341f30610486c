//! The library through `ampi.h` alone.

use crate::harness::Program;

#[test]
fn a_c_program_records_sweeps_and_is_told_of_misuse() {
    let plugin = Program::compile("plugin.c", &["-shared", "-fPIC"]);
    Program::compile("record.c", &["-pthread", "-ldl", "-std=c99", "-pedantic"]).on(3).args([plugin.path()]).succeeds();
}

#[test]
fn a_module_brings_the_library_into_a_running_program() {
    let module = Program::compile("late.c", &["-shared", "-fPIC", "-DAMPI_LOADED_LATE"]);
    Program::compile("late.c", &["-Wl,--as-needed", "-ldl"]).on(3).args([module.path()]).succeeds();
}
