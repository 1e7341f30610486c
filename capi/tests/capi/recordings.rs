//! Recordings and drivers in C++, with and without threads.

use crate::harness::Program;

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
