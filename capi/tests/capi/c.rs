//! The library through `ampi.h` alone.

use crate::harness::Program;

#[test]
fn a_c_program_records_sweeps_and_reads_adjoints() {
    Program::compile("record.c", &[]).on(3).succeeds();
}
