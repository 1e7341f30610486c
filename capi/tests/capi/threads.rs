//! Threads that share a recording in C++.

use crate::harness::Program;

#[test]
fn random_programs_and_ending_threads_pass_at_every_level_of_thread_support() {
    let program = Program::compile("threads.cpp", &["-fopenmp"]);
    program.on(3).args(["0", "1", "2"]).succeeds();
    // OpenMP then binds the thread that sweeps to one core.
    program.on(3).args(["1", "3", "4"]).env("OMP_PROC_BIND", "true").succeeds();
    program.on(3).args(["2", "5", "10"]).succeeds();
    program.on(3).args(["3", "11", "30"]).succeeds();
}
