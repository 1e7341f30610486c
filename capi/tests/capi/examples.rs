//! The C++ examples, each of which checks its own result.

use crate::harness::{PACKAGE, Program};

#[test]
fn springs() {
    let output = Program::compile(PACKAGE.join("../examples/springs.cpp"), &[]).on(3).succeeds();
    assert!(output.contains("rank 2: dE/dx = 7"), "{output}");
}

#[test]
fn shallow_water_on_one_block_and_on_uneven_ones() {
    let program = Program::compile(PACKAGE.join("../examples/shallow_water/main.cpp"), &["-O1"]);
    let [alone, split] = [1, 6].map(|ranks| program.on(ranks).succeeds());
    let depth = |output: &str| output.lines().find(|line| line.starts_with("depth")).unwrap().to_owned();
    assert_eq!(depth(&alone), depth(&split));
}

#[test]
fn ignition() {
    let output = Program::compile(PACKAGE.join("../examples/ignition.cpp"), &[]).on(3).succeeds();
    assert!(output.contains("the Jacobian of 119 points"), "{output}");
}
