//! `ampi::Real` and `ampi::Dual` in C++.

use std::fs;

use crate::harness::{PACKAGE, Program, compiler};

#[test]
fn functions_have_the_bits_of_double_and_the_derivatives_of_the_table() {
    Program::compile("scalar/functions.cpp", &[]).on(1).succeeds();
}

#[test]
fn statements_serve_the_idioms_of_double_with_any_operands_constant() {
    Program::compile("scalar/statements.cpp", &["-O2", "-fopenmp"]).on(3).succeeds();
}

#[test]
fn eigen_solves_with_derivatives_even_for_a_zero_right_hand_side() {
    Program::compile("scalar/eigen.cpp", &["-isystem", "/usr/include/eigen3"]).on(1).succeeds();
}

#[test]
fn what_would_be_wrong_in_silence_does_not_compile() {
    let source = "scalar/mistakes.cpp";
    let output = compiler(source).args(["-DMISTAKES", "-fsyntax-only", "-Wno-error", "-Wno-unused"]).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let text = fs::read_to_string(PACKAGE.join("tests/programs").join(source)).unwrap();
    for (number, line) in (1..).zip(text.lines()) {
        let place = format!("mistakes.cpp:{number}:");
        let is_refused = errors.lines().any(|error| error.contains(&place) && error.contains("error:"));
        assert_eq!(is_refused, line.contains("  // "), "{line}\n{errors}");
    }
}
